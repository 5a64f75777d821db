//! Picks trimtab's own flags out of a Hadoop command line.

use std::ffi::OsString;

use clap::{CommandFactory, Parser};
use trimtab::console::Flags;
use trimtab::{Error, Result};

#[derive(Parser)]
#[command(name = "trimtab streaming", disable_help_flag = true, max_term_width = 100)]
struct Ours {
    #[command(flatten)]
    flags: Flags,
}

/// The words that are still to be read, and the flags that have been met.
pub(crate) struct Words<'a> {
    rest: &'a [OsString],
    flags: Vec<OsString>,
}

impl<'a> Words<'a> {
    pub fn new(rest: &'a [OsString]) -> Words<'a> {
        Words { rest, flags: Vec::new() }
    }

    pub fn next(&mut self) -> Result<Option<String>> {
        let Some(word) = self.rest.split_off_first() else { return Ok(None) };
        let text = word.to_str().ok_or_else(|| Error::Usage(format!("{word:?} is not UTF-8")))?;
        Ok(Some(text.into()))
    }

    pub fn value_of(&mut self, option: &str) -> Result<String> {
        self.next()?.ok_or_else(|| Error::Usage(format!("{option} needs a value")))
    }

    /// The next word, unless it is an option.
    pub fn next_value(&mut self) -> Result<Option<String>> {
        match self.rest.first().map(|word| word.as_encoded_bytes()) {
            Some([b'-', _, ..]) => Ok(None),
            _ => self.next(),
        }
    }

    pub fn skip(&mut self, word: &str) {
        self.rest = self.rest.strip_prefix(&[word.into()]).unwrap_or(self.rest);
    }

    /// Sets our flags aside until another word comes.
    pub fn next_after_flags(&mut self) -> Result<Option<String>> {
        while let Some(word) = self.next()? {
            let Some(takes_next) = as_flag(&word) else { return Ok(Some(word)) };
            self.flags.push(word.into());
            if takes_next {
                self.flags.extend(self.rest.split_off_first().cloned());
            }
        }
        Ok(None)
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().any(|word| word.to_string_lossy().split('=').next() == Some(flag))
    }

    pub fn flags(&self) -> Result<Flags> {
        let words = [OsString::new()].into_iter().chain(self.flags.iter().cloned());
        Ours::try_parse_from(words).map(|ours| ours.flags).map_err(|error| {
            let text = error.to_string();
            Error::Usage(text.lines().next().unwrap_or_default().replacen("error: ", "", 1))
        })
    }
}

/// If the word is one of our flags: whether the next word is its value.
fn as_flag(word: &str) -> Option<bool> {
    let long = if word == "-q" { "quiet" } else { word.strip_prefix("--")? };
    let (name, value) = long.split_once('=').map_or((long, None), |(name, v)| (name, Some(v)));
    let command = Ours::command();
    let flag = command.get_arguments().find(|flag| flag.get_long() == Some(name))?;
    Some(value.is_none() && flag.get_action().takes_values())
}

pub(crate) fn help() -> String {
    Ours::command().help_template("{all-args}").render_help().to_string()
}
