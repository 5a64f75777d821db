//! Hadoop Streaming's command line, in any order.

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use trimtab::Result;

use crate::flags::Words;
use crate::log::log;
use crate::properties::Properties;
use crate::shipping::Named;
use crate::usage;

pub(crate) const HELP: &str = "\
Run a Hadoop Streaming job, with Hadoop's own arguments in any order

Usage: trimtab streaming -input PATH... -output OUT [-mapper CMD] [-reducer CMD] [OPTIONS]

  -input PATH...        Files, folders or patterns, also with commas between them
  -output OUT           The folder to create
  -mapper CMD           No shell reads a command [default: offsets and lines pass through]
  -combiner CMD
  -reducer CMD          Or NONE, or aggregate [default: sorted records pass through]
  -numReduceTasks N     [default: 1]
  -partitioner CLASS    HashPartitioner, KeyFieldBasedPartitioner or TotalOrderPartitioner
  -inputformat CLASS    Text, KeyValueText, NLine or CombineText, followed by InputFormat
  -outputformat CLASS   TextOutputFormat or NullOutputFormat
  -lazyOutput           Write no empty parts
  -files A,B#NAME       Put files in each task's folder; also -file and -cacheFile
  -archives A,B#NAME    The same, unpacked; also -cacheArchive
  -cmdenv NAME=VALUE    Set a variable for the programs
  -D NAME=VALUE         Set a property; also -jobconf, and -conf FILE
  -D trimtab.balance=true
                        Give the reducers equal loads, instead of the keys that Hadoop would
  -fs URL               The file system of paths that name none
  -verbose              Print the properties

Examples:
  trimtab streaming -files map.py,sum.py -input logs -output out -mapper map.py -reducer sum.py
  trimtab streaming -files map.py -input logs -mapper map.py --sample 100";

/// What the options say. Those that stand for a property have become that property.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Arguments {
    pub inputs: Vec<String>,
    pub output: Option<String>,
    pub mapper: Option<String>,
    pub combiner: Option<String>,
    pub reducer: Option<String>,
    pub partitioner: Option<String>,
    pub input_format: Option<String>,
    pub output_format: Option<String>,
    pub is_lazy: bool,
    pub environment: Vec<(String, String)>,
    pub properties: Properties,
    #[serde(skip)]
    pub named: Vec<Named>,
    #[serde(skip)]
    pub is_verbose: bool,
}

impl Arguments {
    /// `None` if they ask for help.
    pub fn parse(words: &mut Words) -> Result<Option<Arguments>> {
        let mut parsed = Arguments::default();
        let (mut reducers, mut io, mut defaults) = (None, None, Properties::default());
        while let Some(word) = words.next_after_flags()? {
            let Some(option) = word.strip_prefix("--").or(word.strip_prefix('-')) else {
                let word = without_value(&word);
                return usage(format!(
                    "unexpected argument {word:?}; a command with spaces needs quotes, and no Java \
                     main class can be run"
                ));
            };
            let once = |words: &mut Words, place: &mut Option<String>| {
                let value = words.value_of(&word)?;
                let first = place.get_or_insert(value.clone());
                if *first != value {
                    let why = format!("{word} is given twice; as in Hadoop, {first:?} wins");
                    log("WARN", "trimtab", &why);
                }
                Result::Ok(())
            };
            match option {
                "input" => parsed.inputs.extend(values(words, &word)?),
                "output" => once(words, &mut parsed.output)?,
                "mapper" => once(words, &mut parsed.mapper)?,
                "combiner" => once(words, &mut parsed.combiner)?,
                "reducer" => once(words, &mut parsed.reducer)?,
                "partitioner" => once(words, &mut parsed.partitioner)?,
                "inputformat" => once(words, &mut parsed.input_format)?,
                "outputformat" => once(words, &mut parsed.output_format)?,
                "numReduceTasks" => once(words, &mut reducers)?,
                "io" => once(words, &mut io)?,
                "lazyOutput" => parsed.is_lazy = true,
                "verbose" | "debug" => parsed.is_verbose = true,
                "cmdenv" => parsed.environment.push(pair(&words.value_of(&word)?, &word)?),
                "D" | "jobconf" => parsed.properties.assign(&words.value_of(&word)?)?,
                "fs" | "dfs" => parsed.properties.set("fs.defaultFS", &words.value_of(&word)?),
                "conf" | "additionalconfspec" => defaults.read(&words.value_of(&word)?)?,
                "file" => parsed.named.extend(values(words, &word)?.into_iter().map(Named::path)),
                "files" | "archives" | "cacheFile" | "cacheArchive" => {
                    let list = words.value_of(&word)?;
                    parsed.name(
                        &list,
                        matches!(option, "archives" | "cacheArchive"),
                        option.starts_with("cache"),
                    );
                }
                // Where the job runs is for our own flags to say, and jars matter only to classes.
                "jt" | "libjars" => drop(words.value_of(&word)?),
                "help" | "info" | "h" => return Ok(None),
                "inputreader" => {
                    return usage("-inputreader needs a Java class, which trimtab cannot run");
                }
                "mapdebug" | "reducedebug" => {
                    return usage(format!(
                        "{word} is not supported; a failed task's standard error is shown"
                    ));
                }
                "background" => {
                    return usage("-background is not supported; end the command with &");
                }
                _ if option.starts_with('D') => parsed.properties.assign(&option[1..])?,
                _ => {
                    let word = without_value(&word);
                    return usage(format!("unknown option {word}; see `trimtab streaming -help`"));
                }
            }
        }
        parsed.properties.fall_back_on(defaults);
        reducers.inspect(|count| parsed.properties.set("mapreduce.job.reduces", count));
        for end in ["map.input", "map.output", "reduce.input", "reduce.output"] {
            io.iter().for_each(|io| parsed.properties.set(&format!("stream.{end}"), io));
        }
        for (property, is_archive, is_cached) in [
            ("tmpfiles", false, false),
            ("tmparchives", true, false),
            ("mapreduce.job.cache.files", false, true),
            ("mapreduce.job.cache.archives", true, true),
        ] {
            let list = parsed.properties.get(property).unwrap_or_default().to_owned();
            parsed.name(&list, is_archive, is_cached);
        }
        Ok(Some(parsed))
    }

    /// Takes a list of URIs, each with an optional `#NAME`.
    fn name(&mut self, list: &str, is_archive: bool, is_on_default_fs: bool) {
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        self.named.extend(list.split(',').filter(|uri| !uri.is_empty()).map(|uri| {
            let (path, alias) = uri.split_once('#').unwrap_or((uri, ""));
            let alias = (!alias.is_empty()).then(|| decoded(alias));
            Named { path: decoded(path), alias, is_archive, is_on_default_fs }
        }));
    }
}

/// A word as an error may show it: what follows `=` may be a secret.
pub(crate) fn without_value(word: &str) -> &str {
    word.split_inclusive('=').next().unwrap_or_default()
}

fn values(words: &mut Words, option: &str) -> Result<Vec<String>> {
    let values = std::iter::from_fn(|| words.next_value().transpose());
    match values.collect::<Result<Vec<_>>>()? {
        values if values.is_empty() => usage(format!("{option} needs a value")),
        values => Ok(values),
    }
}

pub(crate) fn pair(setting: &str, option: &str) -> Result<(String, String)> {
    match setting.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), value.into())),
        // The word may be a secret that has lost its name.
        _ => usage(format!("{option} needs NAME=VALUE")),
    }
}
