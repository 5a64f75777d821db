//! A scan as a URL.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use super::{Column, Layout, Scan};
use crate::Error;

const SCHEME: &str = "hbase://";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b':').remove(b'*');
const OPTIONS: &str = "start, stop, prefix, families, columns, min-time, max-time, versions, \
                       layout, binary, transport, protocol, timeout, retries and order";
const LAYOUTS: [(&str, Layout); 3] =
    [("cells", Layout::Cells), ("columns", Layout::Columns), ("rows", Layout::Rows)];
/// HBase stores a key's length in 16 signed bits.
const LONGEST_KEY: usize = i16::MAX as usize;

type Parsed<T> = Result<T, String>;

/// Whether a path starts with `hbase://`.
pub fn is_table(path: impl AsRef<Path>) -> bool {
    path.as_ref().as_os_str().as_encoded_bytes().starts_with(SCHEME.as_bytes())
}

/// For what must be a file or a folder.
pub(crate) fn refuse(path: &Path, what: &'static str) -> crate::Result<()> {
    if is_table(path) { Err(Error::NotInHBase(what)) } else { Ok(()) }
}

/// Any bytes, as they are written in a URL.
pub fn encode(bytes: &[u8]) -> String {
    percent_encode(bytes, ESCAPED).to_string()
}

/// Undoes [`encode`]. It also takes `\xFF`, which is how HBase's shell shows a byte.
pub fn decode(text: &str) -> Parsed<Vec<u8>> {
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::new());
    let digit = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
    loop {
        let (byte, after) = match rest {
            [] => return Ok(bytes),
            [b'%', high, low, after @ ..] | [b'\\', b'x', high, low, after @ ..]
                if let Some((high, low)) = digit(high).zip(digit(low)) =>
            {
                (high << 4 | low, after)
            }
            [b'%' | b'\\', ..] => {
                return Err(format!(
                    "{text:?} has a bad escape; a byte is %FF or \\xFF, so % is %25 and \\ is %5C"
                ));
            }
            [byte, after @ ..] => (*byte, after),
        };
        bytes.push(byte);
        rest = after;
    }
}

fn key(text: &str) -> Parsed<Vec<u8>> {
    let key = Some(decode(text)?).filter(|key| key.len() <= LONGEST_KEY);
    key.ok_or(format!("a key has at most {LONGEST_KEY} bytes"))
}

fn family(text: &str) -> Parsed<Vec<u8>> {
    let family = Some(decode(text)?).filter(|name| !name.is_empty() && !name.contains(&b':'));
    family.ok_or(format!("{text:?} is not the name of a family"))
}

fn column(text: &str) -> Parsed<Column> {
    let name = decode(text)?;
    match name.iter().position(|&byte| byte == b':') {
        Some(at @ 1..) => {
            Ok(Column { family: name[..at].into(), qualifier: name[at + 1..].into() })
        }
        _ => Err(format!("{text:?} is not FAMILY:QUALIFIER; families= takes whole families")),
    }
}

fn field(text: &str) -> Parsed<String> {
    Ok(String::from_utf8(decode(text)?).unwrap_or_else(|name| encode(name.as_bytes())))
}

fn list<T: PartialEq>(text: &str, parse: fn(&str) -> Parsed<T>) -> Parsed<Vec<T>> {
    let mut members = Vec::new();
    for piece in text.split(',') {
        let member = parse(piece)?;
        if members.contains(&member) {
            return Err(format!("{piece:?} is there twice"));
        }
        members.push(member);
    }
    Ok(members)
}

fn number<T: FromStr + PartialOrd + fmt::Display>(text: &str, least: T) -> Parsed<T> {
    let number = text.parse().ok().filter(|number| *number >= least);
    number.ok_or(format!("expected a whole number from {least}, not {text:?}"))
}

fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Parsed<T> {
    let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
    let chosen = choices.iter().find(|choice| choice.0 == text);
    chosen.map(|choice| choice.1).ok_or(format!("expected {}, not {text:?}", names.join(" or ")))
}

fn is_gateway(text: &str) -> bool {
    let (host, port) = super::wire::host_and_port(text);
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    let is_name = !host.is_empty() && host.bytes().all(is_plain);
    let is_address = text.starts_with('[') && host.parse::<std::net::Ipv6Addr>().is_ok();
    port.is_some() && (is_name || is_address)
}

/// The gateway answers a name that breaks HBase's rules only by hanging up.
fn is_table_name(text: &str) -> bool {
    let (namespace, name) = text.split_once(':').unwrap_or(("default", text));
    let is_word = |text: &str, others: &str| {
        !text.is_empty() && text.chars().all(|one| one.is_alphanumeric() || others.contains(one))
    };
    is_word(namespace, "_") && is_word(name, "_-.") && !name.starts_with(['-', '.'])
}

impl Scan {
    /// The scan that an input names.
    pub fn of_path(path: impl AsRef<Path>) -> crate::Result<Scan> {
        let not_text = || Error::HBaseUrl("it is not UTF-8; write a byte as %FF".into());
        path.as_ref().to_str().ok_or_else(not_text)?.parse()
    }

    fn parse(url: &str) -> Parsed<Scan> {
        let shape = "expected hbase://HOST[:PORT]/[NAMESPACE:]TABLE, and then any options";
        let url = url.strip_prefix(SCHEME).ok_or(shape)?;
        let (place, query) = url.split_once('?').unwrap_or((url, ""));
        // This comes before any error that quotes the URL.
        if place.contains('@') {
            return Err("it takes no user or password".into());
        }
        let (gateway, table) = place.split_once('/').ok_or(shape)?;
        if !is_gateway(gateway) {
            return Err(shape.into());
        } else if !is_table_name(table) {
            return Err(format!("{table:?} is not the name of a table"));
        }
        let (mut scan, mut seen) = (Scan::new(gateway, table), Vec::new());
        let mut prefix = Vec::new();
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').unwrap_or((option, ""));
            let result = match name {
                _ if seen.contains(&name) => Err("it is given twice".into()),
                _ if name == option => Err("expected NAME=VALUE".into()),
                "prefix" => key(value).map(|key| prefix = key),
                _ => scan.set(name, value),
            };
            result.map_err(|why| format!("{name}: {why}"))?;
            seen.push(name);
        }
        if scan.is_empty() && scan.start != scan.stop {
            return Err("start is after stop".into());
        }
        scan.clip_to_prefix(&prefix);
        scan.check().map(|()| scan)
    }

    fn set(&mut self, name: &str, value: &str) -> Parsed<()> {
        let is_second = |first, second| choice(value, &[(first, false), (second, true)]);
        match name {
            "start" => self.start = key(value)?,
            "stop" => self.stop = key(value)?,
            "families" => self.families = list(value, family)?,
            "columns" => self.columns = list(value, column)?,
            "min-time" => self.min_time = number(value, 0)?,
            "max-time" => self.max_time = number(value, 0)?,
            "versions" if value == "all" => self.versions = i32::MAX,
            "versions" => self.versions = number(value, 1)?,
            "layout" => self.layout = Some(choice(value, &LAYOUTS)?),
            "binary" => self.binary = list(value, field)?,
            "transport" => self.is_framed = is_second("plain", "framed")?,
            "protocol" => self.is_compact = is_second("binary", "compact")?,
            "timeout" => self.timeout = Duration::from_secs(number::<u32>(value, 1)?.into()),
            "retries" => self.retries = number(value, 0)?,
            "order" => self.is_in_table_order = is_second("round-robin", "table")?,
            _ => return Err(format!("there is no such option; there are {OPTIONS}")),
        }
        Ok(())
    }

    fn check(&self) -> Parsed<()> {
        let mut fields = self.fields();
        fields.retain(|field| !matches!(&field[..], "family" | "timestamp"));
        if self.min_time > self.max_time {
            Err("min-time is after max-time".into())
        } else if self.layout() == Layout::Columns && !self.fits_columns() {
            Err("layout=columns needs columns=, and takes neither families= nor versions=".into())
        } else if let Some(name) = self.binary.iter().find(|x| *x != "*" && !fields.contains(x)) {
            Err(format!("binary: expected * or some of {}, not {name:?}", fields.join(", ")))
        } else {
            Ok(())
        }
    }
}

impl FromStr for Scan {
    type Err = Error;

    fn from_str(url: &str) -> crate::Result<Scan> {
        Scan::parse(url).map_err(Error::HBaseUrl)
    }
}

/// Leaves out what is as in [`Scan::new`].
impl fmt::Display for Scan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fn joined<T>(members: &[T], bytes: impl Fn(&T) -> Vec<u8>) -> String {
            members.iter().map(|member| encode(&bytes(member))).collect::<Vec<_>>().join(",")
        }
        let options = |scan: &Scan| {
            let layout = LAYOUTS.iter().find(|layout| Some(layout.1) == scan.layout);
            let name = |one: &Column| [&one.family[..], &one.qualifier].join(&b':');
            let word = |is_set, word: &str| if is_set { word.into() } else { String::new() };
            [
                ("start", encode(&scan.start)),
                ("stop", encode(&scan.stop)),
                ("families", joined(&scan.families, Vec::clone)),
                ("columns", joined(&scan.columns, name)),
                ("min-time", scan.min_time.to_string()),
                ("max-time", scan.max_time.to_string()),
                ("versions", scan.versions.to_string()),
                ("layout", layout.map_or("", |layout| layout.0).into()),
                ("binary", joined(&scan.binary, |field| field.clone().into())),
                ("transport", word(scan.is_framed, "framed")),
                ("protocol", word(scan.is_compact, "compact")),
                ("timeout", scan.timeout.as_secs().to_string()),
                ("retries", scan.retries.to_string()),
                ("order", word(scan.is_in_table_order, "table")),
            ]
        };
        let usual = options(&Scan::new("", ""));
        let given = options(self).into_iter().filter(|option| !usual.contains(option));
        out.write_str(&self.name())?;
        given.enumerate().try_for_each(|(index, (name, value))| {
            write!(out, "{}{name}={value}", if index == 0 { '?' } else { '&' })
        })
    }
}

impl TryFrom<String> for Scan {
    type Error = Error;

    fn try_from(url: String) -> crate::Result<Scan> {
        url.parse()
    }
}

impl From<Scan> for String {
    fn from(scan: Scan) -> String {
        scan.to_string()
    }
}

impl From<&Scan> for PathBuf {
    fn from(scan: &Scan) -> PathBuf {
        scan.to_string().into()
    }
}
