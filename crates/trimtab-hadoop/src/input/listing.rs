//! Finds a job's files by Hadoop's rules, which are stricter than those of our other commands.

use std::path::{Component, Path, PathBuf};

use trimtab::{Error, Result};
use trimtab_io::hbase::is_table;
use trimtab_io::{InputFile, list_inputs};

use super::Reading;

/// The pieces between the commas that are outside all braces.
pub(crate) fn at_commas(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |char| {
        depth += i32::from(char == '{') - i32::from(char == '}');
        char == ',' && depth <= 0
    })
}

/// The patterns without braces that one of Hadoop's stands for.
pub(crate) fn alternatives(pattern: &str) -> Vec<String> {
    let mut depth = 0;
    let closes = |char| {
        depth += i32::from(char == '{') - i32::from(char == '}');
        depth < 0
    };
    let pieces =
        pattern.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once(closes)?)));
    match pieces {
        Some((head, (choices, tail))) => {
            at_commas(choices).flat_map(|one| alternatives(&format!("{head}{one}{tail}"))).collect()
        }
        None => vec![without_escapes(&pattern.replace("[^", "[!"))],
    }
}

/// The glob crate escapes with brackets, and takes `**` for any depth.
fn without_escapes(pattern: &str) -> String {
    let (mut chars, mut plain) = (pattern.chars(), String::new());
    while let Some(char) = chars.next() {
        match char {
            '\\' => plain += &glob::Pattern::escape(&chars.next().unwrap_or('\\').to_string()),
            '*' if plain.ends_with('*') => {}
            char => plain.push(char),
        }
    }
    plain
}

fn names(path: &Path) -> Vec<Component<'_>> {
    path.components().filter(|name| *name != Component::CurDir).collect()
}

impl Reading {
    pub fn list(&self, patterns: &[String]) -> Result<Vec<InputFile>> {
        let mut files = Vec::new();
        for pattern in patterns {
            if is_table(pattern) {
                files.extend(list_inputs(&[pattern.into()])?);
                continue;
            }
            let found = alternatives(pattern).into_iter().map(|one| self.matches(one.into()));
            let found: Vec<_> = found.collect::<Result<_>>()?;
            if found.iter().all(Option::is_none) {
                use trimtab_io::Error::{Missing, NoMatch};
                let is_pattern = pattern.contains(['*', '?', '[', '{']);
                return Err((if is_pattern { NoMatch } else { Missing })(pattern.into()).into());
            }
            files.extend(found.into_iter().flatten().flatten());
        }
        Ok(files)
    }

    /// `None` if nothing visible has that name.
    fn matches(&self, pattern: PathBuf) -> Result<Option<Vec<InputFile>>> {
        let wanted = names(&pattern);
        if let Some(Component::Normal(last)) = wanted.last()
            && let [b'.' | b'_', ..] = last.as_encoded_bytes()
        {
            return Ok(None);
        }
        let mut files = match list_inputs(std::slice::from_ref(&pattern)) {
            Err(trimtab_io::Error::Missing(_) | trimtab_io::Error::NoMatch(_)) => return Ok(None),
            listed => listed?,
        };
        let subfolder = |file: &InputFile| {
            let below = names(file.name.as_ref()).len().checked_sub(wanted.len() + 1)?;
            let folder = Path::new(&file.name).ancestors().nth(below);
            folder.filter(|_| below > 0 && !self.is_recursive).map(Path::to_owned)
        };
        files.retain(|file| !self.skips_subfolders || subfolder(file).is_none());
        let Some(folder) = files.iter().find_map(subfolder) else { return Ok(Some(files)) };
        let why = "it is a folder within an input; to read it too, add \
                   -D mapreduce.input.fileinputformat.input.dir.recursive=true";
        Err(Error::Io(trimtab_io::Error::on("read", &folder)(std::io::Error::other(why))))
    }
}
