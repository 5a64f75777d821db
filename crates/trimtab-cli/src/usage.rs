//! The command line's shape, for parsing, help and shell completions.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, CommandFactory, FromArgMatches};
use clap_complete::Shell;

use crate::Cli;

/// The commands that run no job in this process, and those of the shared flags that they take.
const NOT_JOBS: [(&str, &[&str]); 5] = [
    ("completions", &[]),
    ("report", &[]),
    ("simulate", &["placement"]),
    ("submit", &["cluster"]),
    ("unit", &["quiet"]),
];

/// Print a shell's completions for this command
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab completions bash > ~/.local/share/bash-completion/completions/trimtab
  trimtab completions zsh > ~/.zfunc/_trimtab
  trimtab completions fish > ~/.config/fish/completions/trimtab.fish")]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn print(self) -> trimtab::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command(), "trimtab", &mut script);
        crate::print(script)
    }
}

fn flags_without_effect(top: &clap::Command, name: &str) -> Vec<Arg> {
    let Some((_, taken)) = NOT_JOBS.iter().find(|(one, _)| *one == name) else { return Vec::new() };
    let is_idle = |flag: &&Arg| flag.is_global_set() && !taken.contains(&flag.get_id().as_str());
    top.get_arguments().filter(is_idle).cloned().collect()
}

fn command() -> clap::Command {
    NOT_JOBS.iter().fold(Cli::command(), |top, (name, _)| {
        let hidden = flags_without_effect(&top, name).into_iter().map(|flag| flag.hide(true));
        top.mut_subcommand(name, |command| command.args(hidden))
    })
}

/// Exits if the arguments are wrong, or ask for help.
pub fn parse(arguments: &[OsString]) -> Cli {
    try_parse(arguments).unwrap_or_else(|error| error.exit())
}

fn try_parse(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    let mut top = command();
    let matches = top.try_get_matches_from_mut(arguments)?;
    let name = matches.subcommand_name().unwrap_or_default();
    let is_given =
        |flag: &Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    if let Some(flag) = flags_without_effect(&top, name).into_iter().find(is_given) {
        let flag = flag.get_long().unwrap_or_default();
        let why = match name {
            "submit" => format!("--{flag} is for the job, so it goes after JOB\n"),
            _ => format!("--{flag} does not apply to `{name}`\n"),
        };
        return Err(clap::Error::raw(ErrorKind::ArgumentConflict, why));
    }
    Cli::from_arg_matches(&matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_examples(command: &clap::Command, path: &str) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let examples: Vec<_> = help.replace("\\\n", "").lines().map(String::from).collect();
        let examples: Vec<_> =
            examples.iter().filter(|line| line.starts_with(&format!("  {path} "))).collect();
        assert!(!examples.is_empty(), "the help of `{path}` has no example");
        for example in examples {
            let words = shlex::split(example).unwrap().into_iter().take_while(|word| word != ">");
            if let Err(error) = try_parse(&words.map(OsString::from).collect::<Vec<_>>()) {
                panic!("{example}\n{error}");
            }
        }
        for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            check_examples(inner, &format!("{path} {}", inner.get_name()));
        }
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        check_examples(&command(), "trimtab");
    }
}
