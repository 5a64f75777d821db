//! What help and completions show of the commands that `trimtab_hadoop` parses for itself.

use std::ffi::OsString;

/// Run a Hadoop Streaming job, with Hadoop's own arguments
#[derive(clap::Args)]
#[command(after_help = "Example:
  trimtab streaming -files map.py,sum.py -input logs -output out -mapper map.py -reducer sum.py")]
pub struct Streaming {
    /// `trimtab streaming -help` lists them
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}

/// Stand in for the hadoop command, for mrjob and scripts
#[derive(clap::Args)]
#[command(after_help = "Examples:
  trimtab hadoop jar hadoop-streaming.jar -input logs -output out -mapper cat -reducer uniq
  trimtab hadoop fs -ls out")]
pub struct Hadoop {
    /// jar, fs or version, and its arguments
    #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
    arguments: Vec<OsString>,
}
