use std::io;
use std::path::PathBuf;

/// The result of shuffling.
pub type Result<T> = std::result::Result<T, Error>;

/// Why records could not be shuffled.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say it")]
pub enum Error {
    #[error("cannot write the scratch file {path}: {cause}; --scratch chooses another place")]
    Write { path: PathBuf, cause: io::Error },
    #[error("cannot read the scratch file {path}: {cause}")]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot get memory to sort in: {0}; lower --memory")]
    Memory(io::Error),
    #[error(
        "a key or value of {size} bytes is over the limit of {limit} bytes \
         (a quarter of --memory, and at most 1 GiB)"
    )]
    RecordTooLarge { size: usize, limit: usize },
    #[error("cancelled")]
    Cancelled,
}
