use std::io;
use std::path::{Path, PathBuf};

/// The result of reading or writing.
pub type Result<T> = std::result::Result<T, Error>;

/// Why input could not be read or output written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("cannot {action} {}: {cause}", path.display())]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("input {0} does not exist")]
    Missing(PathBuf),
    #[error("no file matches {0}")]
    NoMatch(PathBuf),
    #[error("{0} is not a file or a folder")]
    NotAFile(PathBuf),
    #[error("{0} became shorter while the job ran")]
    Shrunk(String),
    #[error("{0} is Parquet, which has no lines; read it as rows, with --format parquet")]
    NotLines(String),
    #[error("{place}: the {codec} data is truncated or damaged ({cause})")]
    Damaged { place: String, codec: crate::Codec, cause: io::Error },
    #[error(
        "{place}: a line is longer than the limit of {limit} bytes \
         (a quarter of --memory, and at most 1 GiB)"
    )]
    LineTooLong { place: String, limit: usize },
    #[error("output {0} already exists; choose another, or replace it with --overwrite")]
    OutputExists(PathBuf),
    #[error(
        "--overwrite replaces only an empty folder or an earlier job's output, but {path} {why}"
    )]
    NotAnOutput { path: PathBuf, why: String },
    #[error("output {output} contains the input {input}; choose another output")]
    OutputContainsInput { output: PathBuf, input: PathBuf },
    #[error("output {0} is not empty; choose another, or remove what it holds")]
    NotEmpty(PathBuf),
    #[error("{0} is the output of a job that has not finished writing it, or was killed")]
    Unfinished(String),
    #[error("{0} needs a file system, and does not work on an object store")]
    NotOnAStore(&'static str),
    #[error("{0} needs a local or mounted folder, and does not work on HDFS")]
    NotOnHdfs(&'static str),
    #[error(
        "this program was built without object stores and HDFS; enable trimtab's feature `stores`"
    )]
    NoStores,
    #[error("cannot use the HBase URL: {0}")]
    HBaseUrl(String),
    #[error("{0} cannot be in HBase, whose tables are only a job's input")]
    NotInHBase(&'static str),
    #[error("cancelled")]
    Cancelled,
}

impl Error {
    /// For `map_err`: says what could not be done to which path.
    pub fn on<E: Into<io::Error>>(action: &'static str, path: &Path) -> impl Fn(E) -> Error {
        move |cause| Error::File { action, path: path.into(), cause: cause.into() }
    }
}
