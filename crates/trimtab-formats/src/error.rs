use std::fmt::Display;

use arrow_schema::ArrowError;

/// The result of reading or writing rows.
pub type Result<T> = std::result::Result<T, Error>;

/// Why rows could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The bytes could not be had, or stored.
    #[error(transparent)]
    Io(#[from] trimtab_io::Error),
    /// The options make no sense.
    #[error("{0}")]
    Options(String),
    /// What is wrong with a file, or with a line of it, which the first member names.
    #[error("{0}: {1}")]
    At(String, String),
    /// What is wrong with a batch.
    #[error("{0}")]
    Batch(String),
    /// What is wrong with the row of a batch that has this index.
    #[error("{1}")]
    Row(usize, String),
}

impl Error {
    pub(crate) fn at(place: impl Display, why: impl Display) -> Error {
        Error::At(place.to_string(), why.to_string())
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Error {
        Error::Batch(error.to_string())
    }
}

/// The start of a user's bytes, quoted and escaped for a message.
pub(crate) fn excerpt(bytes: impl AsRef<[u8]>) -> String {
    const LONGEST: usize = 80;
    let bytes = bytes.as_ref();
    let dots = if bytes.len() > LONGEST { "..." } else { "" };
    format!("{:?}{dots}", String::from_utf8_lossy(&bytes[..bytes.len().min(LONGEST)]))
}

/// Names for a message, and not too many of them.
pub(crate) fn listed(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    const MOST: usize = 20;
    let mut shown: Vec<_> = names.into_iter().take(MOST + 1).map(excerpt).collect();
    shown.iter_mut().skip(MOST).for_each(|more| *more = "...".into());
    if shown.is_empty() { "none".into() } else { shown.join(", ") }
}
