//! The two methods of `THBaseService` that are needed. The numbers are those of its `hbase.thrift`.

use std::io;
use std::time::{Duration, Instant};

use thrift::protocol::TType;

use super::wire::{Answer, Connection, Fault, Input, TICK, Value};
use super::wire::{read_list, read_struct, unexpected};
use super::{Cell, Limits, Row, Scan};
use crate::Error;

const PAUSES: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(10));
const SETTINGS: &str = "is it a Thrift2 gateway without SASL or HTTP, and do transport= and \
                        protocol= match its -framed and -compact?";

/// One copy of a region, as the table's catalogue has it.
#[derive(Default)]
pub(super) struct Location {
    pub start: Vec<u8>,
    pub server: String,
    /// It is a read replica, or has been split.
    pub is_spare: bool,
}

impl Connection<'_> {
    pub fn locate(&mut self, table: &str) -> Answer<Vec<Location>> {
        self.send("getAllRegionLocations", vec![(1, Value::Bytes(table.as_bytes()))])?;
        let mut locations = Vec::new();
        self.receive(|input| read_location(input).map(|location| locations.push(location)))?;
        Ok(locations)
    }

    /// Asks for the first rows of a scan. The gateway keeps nothing between two such calls.
    pub fn ask_for_rows(&mut self, scan: &Scan, count: i32) -> Answer<()> {
        use Value::{Bool, Bytes, I32, I64, List, Struct};
        let families = scan.families.iter().map(|family| Struct(vec![(1, Bytes(family))]));
        // To HBase, a column narrows its family.
        let columns = scan.columns.iter().filter(|one| !scan.families.contains(&one.family));
        let columns =
            columns.map(|one| Struct(vec![(1, Bytes(&one.family)), (2, Bytes(&one.qualifier))]));
        let (caching, cache_blocks, limit) = ((4, I32(count)), (12, Bool(false)), (15, I32(count)));
        let request = Struct(vec![
            (1, Bytes(&scan.start)),
            (2, Bytes(&scan.stop)),
            (3, List(families.chain(columns).collect())),
            caching,
            (5, I32(scan.versions)),
            (6, Struct(vec![(1, I64(scan.min_time)), (2, I64(scan.max_time))])),
            cache_blocks,
            limit,
        ]);
        let table = Bytes(scan.table.as_bytes());
        self.send("getScannerResults", vec![(1, table), (2, request), (3, I32(count))])
    }
}

fn read_location(input: &mut Input) -> Answer<Location> {
    let (mut location, mut port) = (Location::default(), None);
    read_struct(input, |input, part, kind| {
        if kind != TType::Struct {
            return Ok(input.skip(kind)?);
        }
        read_struct(input, |input, id, kind| {
            match (part, id, kind) {
                (1, 1, TType::String) => location.server = input.read_string()?,
                (1, 2, TType::I32) => port = Some(input.read_i32()?),
                (2, 3, TType::String) => location.start = input.read_bytes()?,
                (2, 6, TType::Bool) => location.is_spare |= input.read_bool()?,
                (2, 7, TType::I32) => location.is_spare |= input.read_i32()? != 0,
                _ => input.skip(kind)?,
            }
            Ok(())
        })
    })?;
    location.server.extend(port.map(|port| format!(":{port}")));
    Ok(location)
}

/// Reads a `TResult`. Its key comes first, and is in `row` even after a failure.
pub(super) fn read_row(input: &mut Input, row: &mut Row, limits: Limits) -> Answer<()> {
    let mut bytes = 0;
    read_struct(input, |input, id, kind| match (id, kind) {
        (1, TType::String) => Ok(input.read_bytes().map(|key| row.key = key)?),
        (2, TType::List) => read_list(input, |input| {
            let cell = read_cell(input)?;
            bytes += row.key.len() + cell.memory();
            row.cells.push(cell);
            (limits.growing)(bytes);
            if bytes > limits.row_bytes { Err(Fault::TooLarge) } else { Ok(()) }
        }),
        // We never allow it, and going on after its key would lose the rest.
        (4, TType::Bool) if input.read_bool()? => Err(unexpected("a part of a row")),
        (4, TType::Bool) => Ok(()),
        _ => Ok(input.skip(kind)?),
    })
}

fn read_cell(input: &mut Input) -> Answer<Cell> {
    let mut cell = Cell::default();
    read_struct(input, |input, id, kind| {
        match (id, kind) {
            (1, TType::String) => cell.family = input.read_bytes()?,
            (2, TType::String) => cell.qualifier = input.read_bytes()?,
            (3, TType::String) => cell.value = input.read_bytes()?,
            (4, TType::I64) => cell.timestamp = input.read_i64()?,
            _ => input.skip(kind)?,
        }
        Ok(())
    })?;
    Ok(cell)
}

impl Fault {
    /// Waits before the next try, or gives the error if there is to be none. `failures` came before
    /// this one, with no success in between.
    pub fn wait_out(self, failures: u32, scan: &Scan, limits: Limits) -> crate::Result<()> {
        let retries = match self {
            Fault::TooLarge => 0,
            // HBase also says "do not retry" of a scanner that it has lost, and a new one works.
            Fault::Refused(_) | Fault::Silent => scan.retries.min(1),
            _ => scan.retries,
        };
        // The first try is at once: most often the gateway has only closed an idle connection.
        let doublings = failures.checked_sub(1).filter(|_| failures < retries);
        let pause = doublings.map(|times| (PAUSES.0 * (1 << times.min(16))).min(PAUSES.1));
        let until = Instant::now() + pause.unwrap_or_default();
        while !(limits.is_cancelled)() {
            match until.checked_duration_since(Instant::now()) {
                Some(left) => std::thread::sleep(left.min(TICK)),
                None if failures < retries => return Ok(()),
                None => return Err(self.into_error(scan, limits)),
            }
        }
        Err(Error::Cancelled)
    }

    pub fn into_error(self, scan: &Scan, limits: Limits) -> Error {
        let why = match self {
            Fault::Unreachable(cause) => format!("cannot connect to the gateway: {cause}"),
            Fault::Broken(why) => format!("no answer from the gateway ({why}); {SETTINGS}"),
            Fault::Silent => format!(
                "the gateway was silent for {} s; a scan that passes over many rows may need a \
                 longer timeout=. Otherwise, {SETTINGS}",
                scan.timeout.as_secs()
            ),
            Fault::TooLarge => format!(
                "the row is larger than the limit of {} bytes (a quarter of --memory, and at most \
                 1 GiB); read fewer of its columns or versions",
                limits.row_bytes
            ),
            Fault::Failed(why) | Fault::Refused(why) => why,
        };
        let place = if scan.start.is_empty() { scan.name() } else { scan.place(&scan.start) };
        Error::on("read", place.as_ref())(io::Error::other(why))
    }
}
