//! What a job's options and properties mean. Whatever cannot be honoured is refused here.

use std::time::Duration;

use trimtab::{Codec, Result};

use crate::arguments::Arguments;
use crate::classes::{choose, is_class};
use crate::input::{Format, Reading};
use crate::properties::Properties;
use crate::records::{Cut, Join};
use crate::usage;

pub(crate) const BALANCE: &str = "trimtab.balance";
const MOST_REDUCERS: u32 = 100_000;
const CODECS: [(&str, Codec); 7] = [
    ("DefaultCodec", Codec::Deflate),
    ("DeflateCodec", Codec::Deflate),
    ("GzipCodec", Codec::Gzip),
    ("BZip2Codec", Codec::Bzip2),
    ("SnappyCodec", Codec::Snappy),
    ("Lz4Codec", Codec::Lz4),
    ("ZStandardCodec", Codec::Zstd),
];

/// What a mapper, a combiner or a reducer is.
#[derive(Clone, PartialEq)]
pub(crate) enum Step {
    PassThrough,
    Aggregate,
    Program(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Parts {
    All,
    NotEmpty,
    None,
}

pub(crate) struct Settings {
    pub reading: Reading,
    pub mapper: Step,
    pub combiner: Step,
    pub reducer: Step,
    pub reducers: u32,
    pub map_input: Join,
    pub map_output: Cut,
    pub reduce_input: Join,
    pub reduce_output: Cut,
    pub output: Join,
    pub parts: Parts,
    pub codec: Option<Codec>,
    pub retries: [Option<u32>; 2],
    pub timeout: Option<Duration>,
    pub may_fail: bool,
    pub is_balanced: bool,
}

impl Settings {
    pub fn new(arguments: &Arguments) -> Result<Settings> {
        let properties = &arguments.properties;
        refuse_others(properties)?;
        let reducers = match arguments.reducer.as_deref() {
            Some("NONE") => 0,
            _ => properties.number("mapreduce.job.reduces")?.unwrap_or(1),
        };
        if reducers > MOST_REDUCERS {
            return usage(format!("a job can have at most {MOST_REDUCERS} reducers"));
        }
        let [mapper, combiner, reducer] = steps(arguments, reducers)?;
        let reading = Reading::new(arguments)?;
        let is_text = |end| is_text(properties, end);
        let separator = |end: &str| properties.separator(&format!("stream.{end}.field.separator"));
        let cut = |end| {
            let fields = properties.number::<i32>(&format!("stream.num.{end}.key.fields"))?;
            let fields = if is_text(end)? { fields.unwrap_or(1).max(1) as usize } else { 0 };
            Result::Ok(Cut { separator: separator(end), fields })
        };
        let (map_output, reduce_output) = (cut("map.output")?, cut("reduce.output")?);
        let ignores_key = properties.flag("stream.map.input.ignoreKey")?;
        let map_input = match ignores_key.unwrap_or(reading.format == Format::Text) {
            _ if !is_text("map.input")? => Join::KeyOnly,
            true => Join::ValueOnly,
            false => Join::With(separator("map.input")),
        };
        let has_values = mapper == Step::PassThrough || map_output.fields > 0;
        let reduce_input = match has_values {
            _ if !is_text("reduce.input")? => Join::KeyOnly,
            true => Join::With(separator("reduce.input")),
            // How Java prints a NullWritable.
            false => Join::With([separator("reduce.input"), b"(null)".into()].concat()),
        };
        let writes_values = match reducer {
            Step::PassThrough => has_values,
            Step::Aggregate => true,
            Step::Program(_) => reduce_output.fields > 0,
        };
        let output_separator = properties.separator("mapreduce.output.textoutputformat.separator");
        let retries = |stage| {
            let attempts = properties.number::<u32>(&format!("mapreduce.{stage}.maxattempts"))?;
            Result::Ok(attempts.map(|attempts| attempts.saturating_sub(1)))
        };
        let timeout = properties.number::<i64>("mapreduce.task.timeout")?.unwrap_or(600_000);
        Ok(Settings {
            reading,
            mapper,
            combiner,
            reducer,
            reducers,
            map_input,
            map_output,
            reduce_input,
            reduce_output,
            output: if writes_values { Join::With(output_separator) } else { Join::KeyOnly },
            parts: parts(arguments)?,
            codec: codec(properties)?,
            retries: [retries("map")?, retries("reduce")?],
            timeout: (timeout > 0).then(|| Duration::from_millis(timeout as u64)),
            may_fail: properties.flag("stream.non.zero.exit.is.failure")? == Some(false),
            is_balanced: properties.flag(BALANCE)? == Some(true),
        })
    }

    /// Those that will be run.
    pub fn commands(&self) -> impl Iterator<Item = &str> {
        [&self.mapper, &self.combiner, &self.reducer].into_iter().filter_map(|step| match step {
            Step::Program(command) => Some(&command[..]),
            _ => None,
        })
    }
}

fn steps(arguments: &Arguments, reducers: u32) -> Result<[Step; 3]> {
    let step = |role: &str, given: &Option<String>, known: &[(&str, bool)]| {
        let by_property = arguments.properties.get(&format!("mapred.{role}.class"));
        let class = match (given.as_deref(), by_property) {
            (None, None) => return Ok(Step::PassThrough),
            (Some(command), _) if command.trim().is_empty() => {
                return usage(format!("-{role} is empty"));
            }
            (Some(command), _) if !is_class(command) => return Ok(Step::Program(command.into())),
            (Some(class), _) | (None, Some(class)) => class,
        };
        let aggregates = choose(&format!("-{role}"), class, known)?;
        Ok(if aggregates { Step::Aggregate } else { Step::PassThrough })
    };
    let mapper = step("mapper", &arguments.mapper, &[("IdentityMapper", false)])?;
    if reducers == 0 {
        return Ok([mapper, Step::PassThrough, Step::PassThrough]);
    }
    let known = [("IdentityReducer", false), ("ValueAggregatorReducer", true)];
    let reducer = match &arguments.reducer {
        Some(name) if name.eq_ignore_ascii_case("aggregate") => {
            // Hadoop drops the job's own combiner too.
            return Ok([mapper, Step::PassThrough, Step::Aggregate]);
        }
        given => step("reducer", given, &known)?,
    };
    // A combiner may run zero times.
    let known = [("IdentityReducer", false), ("ValueAggregatorCombiner", false)];
    Ok([mapper, step("combiner", &arguments.combiner, &known)?, reducer])
}

/// Whether one end of a program has keys and values, or keys alone.
fn is_text(properties: &Properties, end: &str) -> Result<bool> {
    match properties.get(&format!("stream.{end}")).unwrap_or("text") {
        kind if kind.eq_ignore_ascii_case("text") => Ok(true),
        kind if kind.eq_ignore_ascii_case("keyonlytext") => Ok(false),
        kind => usage(format!(
            "-io or stream.{end} is {kind}, but programs here use only text or keyonlytext"
        )),
    }
}

fn parts(arguments: &Arguments) -> Result<Parts> {
    let text = if arguments.is_lazy { Parts::NotEmpty } else { Parts::All };
    let known = [("TextOutputFormat", text), ("NullOutputFormat", Parts::None)];
    let class = arguments.output_format.as_deref();
    class.map_or(Ok(text), |class| choose("-outputformat", class, &known))
}

fn codec(properties: &Properties) -> Result<Option<Codec>> {
    const CODEC: &str = "mapreduce.output.fileoutputformat.compress.codec";
    let compresses = properties.flag("mapreduce.output.fileoutputformat.compress")? == Some(true);
    let class = properties.get(CODEC).unwrap_or("DefaultCodec");
    compresses.then(|| choose(CODEC, class, &CODECS)).transpose()
}

/// Other properties are only handed to the programs, but ignoring these would change the result.
fn refuse_others(properties: &Properties) -> Result<()> {
    // Streaming groups by a key's bytes whichever of Hadoop's comparators is named.
    let comparators = [("KeyFieldBasedComparator", ()), ("Text$Comparator", ())];
    for (name, known) in [
        ("mapreduce.job.output.group.comparator.class", &comparators[..]),
        ("mapred.output.committer.class", &[("FileOutputCommitter", ())]),
        ("mapred.map.runner.class", &[("PipeMapRunner", ())]),
        ("mapreduce.job.inputformat.class", &[("TextInputFormat", ())]),
        ("mapreduce.job.outputformat.class", &[("TextOutputFormat", ())]),
        ("mapreduce.input.pathFilter.class", &[]),
        ("mapreduce.job.map.class", &[]),
        ("mapreduce.job.combine.class", &[]),
        ("mapreduce.job.reduce.class", &[]),
        ("stream.io.identifier.resolver.class", &[]),
        ("stream.recordreader.class", &[]),
    ] {
        properties.get(name).map(|class| choose(name, class, known)).transpose()?;
    }
    match properties.iter().find(|(name, _)| name.starts_with("trimtab.") && *name != BALANCE) {
        Some((name, _)) => usage(format!("there is no property {name}, only {BALANCE}")),
        None => Ok(()),
    }
}
