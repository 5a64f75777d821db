//! Ranged reads of one version of a file, from any datanode that has the block.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use serde::Deserialize;

use super::Place;
use super::datanode::{BlockName, BlockStream, read_block};
use super::request::{accepted, is_suspect, note, send};
use crate::buffers::Spares;
use crate::cache::{FileChanged, RemoteFile, Version, fill_from_pieces};
use crate::parallel::lock;
use crate::{Input, Result};

/// How far past a read the blocks are located with it.
const LOCATED_AHEAD: u64 = 256 << 20;
/// Before each round of a block's copies. All but the first ask the namenode where they are now.
const PAUSES: [Duration; 4] =
    [Duration::ZERO, Duration::ZERO, Duration::from_secs(1), Duration::from_secs(3)];
/// How often a file is looked at while a block streams. A block keeps its bytes when its file is
/// replaced or grows, and loses them only to a truncation, a recovery and then an append.
const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How a cluster that checks no tokens writes an empty one.
const NO_TOKEN: &str = "AAAAAA";

/// A piece of a file, and the datanodes that hold it.
#[derive(Clone, Debug)]
pub struct Block {
    /// Within the file.
    pub bytes: Range<u64>,
    /// The host name and the address of each.
    pub holders: Vec<[String; 2]>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Located {
    block: BlockName,
    block_token: Option<Token>,
    start_offset: u64,
    /// The nearest to whoever asked comes first.
    locations: Vec<Datanode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Token {
    url_string: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Datanode {
    host_name: String,
    ip_addr: String,
    xfer_port: u16,
}

impl Located {
    fn bytes(&self) -> Range<u64> {
        self.start_offset..self.start_offset + self.block.num_bytes
    }
}

impl Datanode {
    /// As the namenode knows it.
    fn name(&self) -> String {
        format!("{}:{}", self.ip_addr, self.xfer_port)
    }
}

impl Place {
    /// The file as it is now.
    pub fn open(&self) -> Result<Input> {
        let unreadable = self.failed_to("read");
        match self.status().map_err(&unreadable)? {
            Some(status) if status.is_folder() => Err(unreadable(ErrorKind::IsADirectory.into())),
            Some(status) => self.input_file(&status)?.open().map_err(unreadable),
            None => Err(unreadable(ErrorKind::NotFound.into())),
        }
    }

    /// The blocks of a file's first `size` bytes. A gateway, such as HttpFS, may name none.
    pub fn blocks(&self, size: u64) -> Result<Vec<Block>> {
        let located = self.locate(0..size).map_err(self.failed_to("read"))?.unwrap_or_default();
        let block = |located: Located| Block {
            bytes: located.bytes(),
            holders: located.locations.into_iter().map(|at| [at.host_name, at.ip_addr]).collect(),
        };
        Ok(located.into_iter().map(block).collect())
    }

    /// `None` from a gateway that does not tell.
    ///
    /// The documented GETFILEBLOCKLOCATIONS came only with Hadoop 3.4, and does not name the blocks.
    /// Hadoop's own client asks as this does.
    pub(super) fn locate(&self, bytes: Range<u64>) -> io::Result<Option<Vec<Located>>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Answer {
            is_under_construction: bool,
            located_blocks: Vec<Located>,
        }
        let range = [("offset", bytes.start), ("length", bytes.end - bytes.start)];
        let range = range.map(|(name, value)| (name, value.to_string()));
        match self.ask::<Answer>("GET", "GET_BLOCK_LOCATIONS", &range) {
            Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(None),
            Ok(answer) if answer.is_under_construction => Err(io::Error::other(
                "it is still open for writing, so its length is not known; wait for its writer, \
                 or close it with `hdfs debug recoverLease`",
            )),
            answer => Ok(Some(answer?.located_blocks)),
        }
    }

    pub(crate) fn remote_file(&self) -> Box<dyn RemoteFile> {
        let (known, spares) = Default::default();
        Box::new(OpenFile { place: self.clone(), identity: self.identity(), known, spares })
    }
}

struct OpenFile {
    place: Place,
    identity: String,
    known: Mutex<Vec<Arc<Located>>>,
    spares: Spares,
}

impl OpenFile {
    /// The block in which `bytes` start.
    fn block(&self, bytes: &Range<u64>, is_stale: bool) -> io::Result<Option<Arc<Located>>> {
        let mut known = lock(&self.known);
        let find = |known: &[Arc<Located>]| {
            known.iter().find(|block| block.bytes().contains(&bytes.start)).cloned()
        };
        if is_stale || find(&known).is_none() {
            let Some(located) = self.place.locate(bytes.start..bytes.end + LOCATED_AHEAD)? else {
                return Ok(None);
            };
            *known = located.into_iter().map(Arc::new).collect();
        }
        let lost = || io::Error::other(format!("no block holds byte {}", bytes.start));
        find(&known).map(Some).ok_or_else(lost)
    }

    /// The start of `bytes`, as far as one block goes.
    fn read_some(&self, bytes: Range<u64>) -> io::Result<Bytes> {
        let mut failures = Vec::new();
        for (round, pause) in PAUSES.into_iter().enumerate() {
            std::thread::sleep(pause);
            failures.clear();
            let Some(block) = self.block(&bytes, round > 0)? else {
                match self.read_by_web(bytes.clone(), String::new()) {
                    Ok(piece) => return Ok(piece),
                    Err(error) => failures.push(error.to_string()),
                }
                continue;
            };
            let mut datanodes: Vec<_> = block.locations.iter().collect();
            datanodes.sort_by_cached_key(|datanode| is_suspect(&datanode.name()));
            for datanode in datanodes {
                let read = self.read_from(datanode, &block, &bytes);
                note(&datanode.name(), read.is_err());
                match read {
                    Ok(piece) => return Ok(piece),
                    Err(error) => failures.push(format!("{}: {error}", datanode.host_name)),
                }
            }
        }
        let why = if failures.is_empty() { "none has it".into() } else { failures.join("; ") };
        Err(io::Error::other(format!("no datanode gave the block at byte {} ({why})", bytes.start)))
    }

    /// For the start of `bytes`, as far as the block goes. `None` if only the web port will do.
    fn connect(
        &self,
        from: &Datanode,
        block: &Located,
        bytes: &Range<u64>,
    ) -> Option<io::Result<BlockStream>> {
        // A cluster that checks tokens may want SASL too, which its web servers speak for us.
        let is_guarded = block.block_token.as_ref().is_some_and(|it| it.url_string != NO_TOKEN);
        let by_name = self.place.cluster.reaches_datanodes_by_name;
        let host = if by_name { &from.host_name } else { &from.ip_addr };
        let Range { start, end } = block.bytes();
        let within = bytes.start - start..end.min(bytes.end) - start;
        (self.place.is_direct && !is_guarded)
            .then(|| read_block((host, from.xfer_port), &block.block, within))
    }

    fn read_from(&self, from: &Datanode, block: &Located, bytes: &Range<u64>) -> io::Result<Bytes> {
        let end = block.bytes().end.min(bytes.end);
        if let Some(stream) = self.connect(from, block, bytes) {
            let mut buffer = self.spares.take((end - bytes.start) as usize)?;
            return stream?.read_exact(buffer.as_mut()).map(|()| Bytes::from_owner(buffer));
        }
        // The namenode chooses, so it is left one choice.
        let others = block.locations.iter().map(Datanode::name).filter(|name| *name != from.name());
        self.read_by_web(bytes.start..end, others.collect::<Vec<_>>().join(","))
    }

    fn read_by_web(&self, bytes: Range<u64>, excluded: String) -> io::Result<Bytes> {
        let length = bytes.end - bytes.start;
        let mut parameters =
            vec![("offset", bytes.start.to_string()), ("length", length.to_string())];
        parameters.extend((!excluded.is_empty()).then_some(("excludedatanodes", excluded)));
        let mut reply = self.place.call("GET", "OPEN", &parameters)?;
        if let Some(datanode) = reply.redirect {
            reply = accepted(send("GET", datanode)?)?;
        }
        match reply.body.len() as u64 {
            sent if sent == length && reply.status == 200 => Ok(reply.body.into()),
            sent => Err(io::Error::other(format!("it sent {sent} of {length} bytes"))),
        }
    }
}

/// A block's stream, which fails if the file changes.
struct Watched {
    stream: BlockStream,
    place: Place,
    version: Version,
    looked: Option<Instant>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.stream.read(buffer)?;
        if self.looked.is_none_or(|looked| looked.elapsed() > LOOK_EVERY) {
            if self.place.status()?.is_none_or(|now| now.version() != self.version) {
                return Err(FileChanged("it".into()).into());
            }
            self.looked = Some(Instant::now());
        }
        Ok(length)
    }
}

impl RemoteFile for OpenFile {
    fn stream(&self, version: &Version, bytes: Range<u64>) -> Option<Box<dyn Read + Send>> {
        let block = self.place.is_direct.then(|| self.block(&bytes, false))?.ok()??;
        let from = block.locations.iter().find(|datanode| !is_suspect(&datanode.name()))?;
        let stream = self.connect(from, &block, &bytes)?;
        let stream = stream.inspect_err(|_| note(&from.name(), true)).ok()?;
        let (place, version) = (self.place.clone(), version.clone());
        Some(Box::new(Watched { stream, place, version, looked: None }))
    }

    fn identity(&self) -> &str {
        &self.identity
    }

    fn version(&self) -> io::Result<Version> {
        Ok(self.place.status()?.ok_or_else(|| FileChanged("it".into()))?.version())
    }

    fn read_at(&self, version: &Version, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        fill_from_pieces(self, version, offset, buffer)
    }

    fn read_pieces(&self, version: &Version, mut bytes: Range<u64>) -> io::Result<Vec<Bytes>> {
        let mut read = || {
            let mut pieces = Vec::new();
            while !bytes.is_empty() {
                let piece = self.read_some(bytes.clone())?;
                bytes.start += piece.len() as u64;
                pieces.push(piece);
            }
            Ok(pieces)
        };
        // No request can be made on a condition, and even a block keeps its name when it is cut
        // short and written again. So the file is looked at afterwards.
        match (read(), self.place.status()) {
            (_, Ok(now)) if now.as_ref().is_none_or(|now| now.version() != *version) => {
                Err(FileChanged("it".into()).into())
            }
            (Ok(_), Err(error)) => Err(error),
            (read, _) => read,
        }
    }
}
