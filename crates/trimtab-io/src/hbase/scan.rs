//! What to read of a table.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// A column's family and qualifier.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Column {
    /// Such as `info`.
    pub family: Vec<u8>,
    /// Any bytes, or none.
    pub qualifier: Vec<u8>,
}

impl Column {
    /// `family:qualifier`, as in a URL if that is not UTF-8.
    pub fn name(&self) -> String {
        String::from_utf8([&self.family[..], &self.qualifier].join(&b':'))
            .unwrap_or_else(|name| super::encode(name.as_bytes()))
    }
}

/// What a record is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// One version of one column: `row`, `family`, `qualifier`, `timestamp` and `value`.
    Cells,
    /// A row: `row`, and the newest value of each of [`Scan::columns`].
    Columns,
    /// A row: `row`, and a list of all its `cells`.
    Rows,
}

/// A range of a table's rows, and which of their cells to read.
///
/// It is parsed from a URL and displayed as one, and a job takes it wherever it takes a path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
#[non_exhaustive]
pub struct Scan {
    /// `HOST` or `HOST:PORT`.
    pub gateway: String,
    /// `TABLE` or `NAMESPACE:TABLE`.
    pub table: String,
    /// The first key.
    pub start: Vec<u8>,
    /// The key after the last. Empty means the end of the table.
    pub stop: Vec<u8>,
    /// Families to read whole. With neither these nor `columns`, all are read.
    pub families: Vec<Vec<u8>>,
    /// Single columns to read.
    pub columns: Vec<Column>,
    /// Only cells with at least this timestamp.
    pub min_time: i64,
    /// Only cells with a timestamp below this.
    pub max_time: i64,
    /// The most versions of each column, newest first.
    pub versions: i32,
    /// See [`Scan::layout`].
    pub layout: Option<Layout>,
    /// The fields of a record that hold bytes rather than text. `*` is all that can.
    pub binary: Vec<String>,
    /// Whether the gateway was started with `-framed`.
    pub is_framed: bool,
    /// Whether the gateway was started with `-compact`.
    pub is_compact: bool,
    /// How long the gateway may be silent.
    pub timeout: Duration,
    /// How often a request is made again without a row in between.
    pub retries: u32,
    /// Starts regions in key order and ignores their servers. This is for comparison.
    pub is_in_table_order: bool,
}

impl Scan {
    /// The newest version of everything.
    pub fn new(gateway: &str, table: &str) -> Scan {
        Scan {
            gateway: gateway.into(),
            table: table.into(),
            start: Vec::new(),
            stop: Vec::new(),
            families: Vec::new(),
            columns: Vec::new(),
            min_time: 0,
            max_time: i64::MAX,
            versions: 1,
            layout: None,
            binary: Vec::new(),
            is_framed: false,
            is_compact: false,
            timeout: Duration::from_secs(600),
            retries: 10,
            is_in_table_order: false,
        }
    }

    /// The one asked for, or else columns if they hold all that is read, or else cells.
    pub fn layout(&self) -> Layout {
        self.layout.unwrap_or(if self.fits_columns() { Layout::Columns } else { Layout::Cells })
    }

    pub(super) fn fits_columns(&self) -> bool {
        !self.columns.is_empty() && self.families.is_empty() && self.versions == 1
    }

    /// The names of a record's fields. For [`Layout::Rows`], of those of its key and its cells.
    pub fn fields(&self) -> Vec<String> {
        match self.layout() {
            Layout::Columns => {
                ["row".into()].into_iter().chain(self.columns.iter().map(Column::name)).collect()
            }
            _ => ["row", "family", "qualifier", "timestamp", "value"].map(String::from).into(),
        }
    }

    /// Whether one of [`Scan::fields`] holds bytes. A family's name is always text.
    pub fn is_binary(&self, field: &str) -> bool {
        let is_named = self.binary.iter().any(|name| name == field || name == "*");
        is_named && !matches!(field, "family" | "timestamp")
    }

    /// Whether a key is in its range.
    pub fn holds(&self, key: &[u8]) -> bool {
        *key >= *self.start && (self.stop.is_empty() || *key < *self.stop)
    }

    /// Whether its range has no keys. HBase must not be asked for such a range: where the bounds
    /// are equal, it gives the row with that key.
    pub(super) fn is_empty(&self) -> bool {
        !self.holds(&self.start)
    }

    /// Narrows its range to the keys that are in this one too. An empty `stop` is no bound.
    pub(super) fn clip(&mut self, start: &[u8], stop: &[u8]) {
        if *start > *self.start {
            self.start = start.into();
        }
        if !stop.is_empty() && (self.stop.is_empty() || *stop < *self.stop) {
            self.stop = stop.into();
        }
        if self.is_empty() {
            self.start.clone_from(&self.stop);
        }
    }

    /// Narrows its range to the keys that begin with `prefix`.
    pub fn clip_to_prefix(&mut self, prefix: &[u8]) {
        let raised = prefix.iter().rposition(|&byte| byte < u8::MAX);
        let stop = raised.map(|last| [&prefix[..last], &[prefix[last] + 1]].concat());
        self.clip(prefix, &stop.unwrap_or_default());
    }

    /// What messages call the table.
    pub fn name(&self) -> String {
        format!("hbase://{}/{}", self.gateway, self.table)
    }

    /// What messages call one of its rows.
    pub fn place(&self, key: &[u8]) -> String {
        const LONGEST: usize = 80;
        let dots = if key.len() > LONGEST { "..." } else { "" };
        format!("{}, row {}{dots}", self.name(), super::encode(&key[..key.len().min(LONGEST)]))
    }
}
