//! Reads a scan a page at a time.
//!
//! Each page is a scan of its own, which starts just after the last whole row that arrived. So
//! resuming is the ordinary way forward, and no server holds a scanner that could expire, leak, or
//! advance past a reply that was lost. Only keys are relied on, so regions may move, split or merge.

use super::Scan;
use super::gateway::read_row;
use super::wire::{Answer, Connection, Fault, unexpected};
use crate::{Result, Route};

/// The gateway holds a page in memory and can only be told a number of rows. So the number starts
/// low, and follows the rows' size.
const FIRST_PAGE_ROWS: usize = 8;
const PAGE_GROWTH: usize = 8;
/// A reply that grows to this many times the size aimed at is abandoned, and the rest asked for again.
const OVERSIZE: usize = 4;

/// One version of one column.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names are HBase's")]
pub struct Cell {
    pub family: Vec<u8>,
    pub qualifier: Vec<u8>,
    pub timestamp: i64,
    pub value: Vec<u8>,
}

impl Cell {
    fn bytes(&self) -> usize {
        self.family.len() + self.qualifier.len() + size_of::<i64>() + self.value.len()
    }

    pub(super) fn memory(&self) -> usize {
        size_of::<Cell>() + self.bytes()
    }
}

/// All that a scan reads of one row.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row {
    /// Any bytes, and at least one.
    pub key: Vec<u8>,
    /// By family, then qualifier, then newest first.
    pub cells: Vec<Cell>,
}

impl Row {
    /// About what it takes, once each cell has a copy of the key.
    fn memory(&self) -> usize {
        size_of::<Row>() + self.cells.iter().map(|x| self.key.len() + x.memory()).sum::<usize>()
    }
}

/// What a [`Scanner`] may use.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    /// The memory that a page should take.
    pub page_bytes: usize,
    /// A larger row is an error.
    pub row_bytes: usize,
    /// Hears of the memory that a row is taking.
    pub growing: &'a dyn Fn(usize),
    /// Asked while it waits.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

impl Default for Limits<'_> {
    fn default() -> Self {
        Limits { page_bytes: 2 << 20, row_bytes: 1 << 30, growing: &drop, is_cancelled: &|| false }
    }
}

/// Gives each row of a scan once, whole and in order, in pages that are never empty.
pub struct Scanner<'a> {
    /// What has not arrived yet.
    rest: Scan,
    limits: Limits<'a>,
    route: Route,
    /// It has been asked for the next page, on which the gateway works while this one is used.
    asked: Option<Connection<'a>>,
    page_rows: usize,
    resumes: u64,
    is_over: bool,
}

impl<'a> Scanner<'a> {
    /// Makes no request yet. The route counts the bytes of keys and cells.
    pub fn new(scan: Scan, limits: Limits<'a>, route: Route) -> Scanner<'a> {
        let (is_over, page_rows) = (scan.is_empty(), FIRST_PAGE_ROWS);
        Scanner { rest: scan, limits, route, asked: None, page_rows, resumes: 0, is_over }
    }

    /// How often it has gone on after a failure.
    pub fn resumes(&self) -> u64 {
        self.resumes
    }

    fn ask(&self, mut connection: Connection<'a>) -> Answer<Connection<'a>> {
        connection.ask_for_rows(&self.rest, self.page_rows as i32).map(|()| connection)
    }

    /// Adds the rows that arrive whole, even if it then fails.
    fn receive(&mut self, page: &mut Vec<Row>) -> Answer<()> {
        let mut connection = match self.asked.take() {
            Some(connection) => connection,
            None => self.ask(Connection::open(&self.rest, self.limits)?)?,
        };
        let Scanner { rest, limits, route, .. } = self;
        let (mut memory, mut is_abandoned) = (0, false);
        let result = connection.receive(|input| {
            if memory > OVERSIZE * limits.page_bytes {
                is_abandoned = true;
                return Err(Fault::TooLarge);
            }
            let mut row = Row::default();
            read_row(input, &mut row, *limits).inspect_err(|fault| {
                // The error names the first key that is left.
                if matches!(fault, Fault::TooLarge) {
                    rest.clip(&row.key, &[]);
                }
            })?;
            if row.key.is_empty() || !rest.holds(&row.key) {
                return Err(unexpected("a row out of order"));
            }
            rest.start.clone_from(&row.key);
            rest.start.push(0);
            memory += row.memory();
            route.count(row.key.len() + row.cells.iter().map(Cell::bytes).sum::<usize>());
            page.push(row);
            Ok(())
        });
        if !is_abandoned {
            result?;
        }
        // The gateway promises no more than "between zero and numRows", so a short page is no end.
        self.is_over = page.is_empty() || self.rest.is_empty();
        let fitting = self.limits.page_bytes * page.len() / memory.max(1);
        self.page_rows = fitting.clamp(1, PAGE_GROWTH * self.page_rows);
        if !self.is_over && !is_abandoned {
            // If this fails, the next page connects again.
            self.asked = self.ask(connection).ok();
        }
        Ok(())
    }
}

impl Iterator for Scanner<'_> {
    type Item = Result<Vec<Row>>;

    fn next(&mut self) -> Option<Result<Vec<Row>>> {
        let (mut page, mut failures) = (Vec::new(), 0);
        while page.is_empty() && !self.is_over {
            let Err(fault) = self.receive(&mut page) else { break };
            if let Err(error) = fault.wait_out(failures, &self.rest, self.limits) {
                self.is_over = true;
                return Some(Err(error));
            }
            // A smaller page may succeed where this one ran into a time limit or a quota.
            self.page_rows = self.page_rows.div_ceil(2);
            self.is_over = self.rest.is_empty();
            self.resumes += 1;
            failures += 1;
        }
        (!page.is_empty()).then_some(Ok(page))
    }
}
