//! Thrift calls over one connection.

use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TCompactInputProtocol, TCompactOutputProtocol,
    TFieldIdentifier, TInputProtocol, TListIdentifier, TMessageIdentifier, TMessageType,
    TOutputProtocol, TStructIdentifier, TType,
};
use thrift::{ApplicationErrorKind, ProtocolErrorKind, TConfiguration, TransportErrorKind};

use super::{Limits, Scan};

const USUAL_PORT: u16 = 9090;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a wait looks whether it has been cancelled.
pub(super) const TICK: Duration = Duration::from_millis(100);

pub(super) type Input<'a> = dyn TInputProtocol + 'a;
pub(super) type Answer<T> = Result<T, Fault>;

/// Why a call has no answer. The connection is of no further use.
#[derive(Debug)]
pub(super) enum Fault {
    /// Nothing listens at the address.
    Unreachable(io::Error),
    /// The connection ended, or the gateway sent something that is not Thrift.
    Broken(String),
    /// The gateway said nothing for too long.
    Silent,
    /// A row is larger than the limit.
    TooLarge,
    /// The gateway reported an error that may pass.
    Failed(String),
    /// The gateway reported an error that will not, or broke its contract.
    Refused(String),
}

impl From<thrift::Error> for Fault {
    fn from(error: thrift::Error) -> Fault {
        use thrift::Error::{Protocol, Transport};
        match error {
            Transport(error) if error.kind == TransportErrorKind::TimedOut => Fault::Silent,
            Transport(error) if error.kind == TransportErrorKind::EndOfFile => {
                Fault::Broken("it hung up".into())
            }
            Transport(error) => Fault::Broken(error.message),
            Protocol(error) if error.kind == ProtocolErrorKind::SizeLimit => Fault::TooLarge,
            Protocol(error) => Fault::Broken(error.message),
            other => Fault::Broken(other.to_string()),
        }
    }
}

/// An argument of a call.
pub(super) enum Value<'a> {
    Bool(bool),
    I32(i32),
    I64(i64),
    Bytes(&'a [u8]),
    Struct(Vec<(i16, Value<'a>)>),
    /// Of structs.
    List(Vec<Value<'a>>),
}

impl Value<'_> {
    fn kind(&self) -> TType {
        match self {
            Value::Bool(_) => TType::Bool,
            Value::I32(_) => TType::I32,
            Value::I64(_) => TType::I64,
            Value::Bytes(_) => TType::String,
            Value::Struct(_) => TType::Struct,
            Value::List(_) => TType::List,
        }
    }

    fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Value::Bool(truth) => out.write_bool(*truth),
            Value::I32(number) => out.write_i32(*number),
            Value::I64(number) => out.write_i64(*number),
            Value::Bytes(bytes) => out.write_bytes(bytes),
            Value::Struct(fields) => {
                out.write_struct_begin(&TStructIdentifier::new(""))?;
                for (id, value) in fields {
                    out.write_field_begin(&TFieldIdentifier::new("", value.kind(), *id))?;
                    value.write(out)?;
                    out.write_field_end()?;
                }
                out.write_field_stop()?;
                out.write_struct_end()
            }
            Value::List(members) => {
                out.write_list_begin(&TListIdentifier::new(TType::Struct, members.len() as i32))?;
                members.iter().try_for_each(|member| member.write(out))?;
                out.write_list_end()
            }
        }
    }
}

/// Gives each field of a struct to `field`, which must read or skip it.
pub(super) fn read_struct<'a>(
    input: &mut Input<'a>,
    mut field: impl FnMut(&mut Input<'a>, i16, TType) -> Answer<()>,
) -> Answer<()> {
    input.read_struct_begin()?;
    loop {
        let TFieldIdentifier { field_type, id, .. } = input.read_field_begin()?;
        if field_type == TType::Stop {
            return Ok(input.read_struct_end()?);
        }
        field(input, id.unwrap_or_default(), field_type)?;
        input.read_field_end()?;
    }
}

pub(super) fn read_list<'a>(
    input: &mut Input<'a>,
    mut member: impl FnMut(&mut Input<'a>) -> Answer<()>,
) -> Answer<()> {
    (0..input.read_list_begin()?.size).try_for_each(|_| member(input))?;
    Ok(input.read_list_end()?)
}

/// The port is `None` if it is not a number.
pub(super) fn host_and_port(gateway: &str) -> (&str, Option<u16>) {
    let (host, port) = match gateway.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.parse().ok()),
        _ => (gateway, Some(USUAL_PORT)),
    };
    (host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host), port)
}

fn connect(gateway: &str) -> io::Result<TcpStream> {
    let (host, port) = host_and_port(gateway);
    let mut result = Err(ErrorKind::AddrNotAvailable.into());
    for address in (host, port.ok_or(ErrorKind::InvalidInput)?).to_socket_addrs()? {
        result = result.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    let socket = result?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(TICK))?;
    socket.set_write_timeout(Some(CONNECT_TIMEOUT))?;
    Ok(socket)
}

/// A socket whose reads give up after a long silence, or once they are cancelled.
struct Patient<'a> {
    socket: TcpStream,
    timeout: Duration,
    is_cancelled: &'a dyn Fn() -> bool,
}

impl Read for Patient<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let started = Instant::now();
        while !(self.is_cancelled)() && started.elapsed() < self.timeout {
            match self.socket.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
        }
        Err(ErrorKind::TimedOut.into())
    }
}

pub(super) struct Connection<'a> {
    socket: TcpStream,
    input: Box<Input<'a>>,
    is_framed: bool,
    is_compact: bool,
}

impl<'a> Connection<'a> {
    pub fn open(scan: &Scan, limits: Limits<'a>) -> Answer<Connection<'a>> {
        let socket = connect(&scan.gateway).map_err(Fault::Unreachable)?;
        let Limits { is_cancelled, row_bytes, .. } = limits;
        let reading = socket.try_clone().map_err(Fault::Unreachable)?;
        let reader = Patient { socket: reading, timeout: scan.timeout, is_cancelled };
        let reader = BufReader::with_capacity(64 << 10, reader);
        let bounds = TConfiguration::builder().max_string_size(Some(row_bytes)).build()?;
        let input: Box<Input> = match scan.is_compact {
            true => Box::new(TCompactInputProtocol::with_config(reader, bounds)),
            false => Box::new(TBinaryInputProtocol::with_config(reader, true, bounds)),
        };
        Ok(Connection { socket, input, is_framed: scan.is_framed, is_compact: scan.is_compact })
    }

    pub fn send(&mut self, method: &str, arguments: Vec<(i16, Value)>) -> Answer<()> {
        let mut message = Vec::new();
        let mut out: Box<dyn TOutputProtocol> = match self.is_compact {
            true => Box::new(TCompactOutputProtocol::new(&mut message)),
            false => Box::new(TBinaryOutputProtocol::new(&mut message, true)),
        };
        out.write_message_begin(&TMessageIdentifier::new(method, TMessageType::Call, 0))?;
        Value::Struct(arguments).write(&mut *out)?;
        out.write_message_end()?;
        drop(out);
        if self.is_framed {
            message.splice(..0, (message.len() as u32).to_be_bytes());
        }
        self.socket.write_all(&message).map_err(|cause| Fault::Broken(cause.to_string()))
    }

    /// Reads the reply of a method that returns a list or throws `TIOError`.
    pub fn receive(&mut self, mut member: impl FnMut(&mut Input<'a>) -> Answer<()>) -> Answer<()> {
        let input = &mut *self.input;
        // A message ends by itself, so a frame need not be held in memory.
        for _ in 0..if self.is_framed { size_of::<u32>() } else { 0 } {
            input.read_byte()?;
        }
        if input.read_message_begin()?.message_type == TMessageType::Exception {
            let error = thrift::Error::read_application_error_from_in_protocol(input)?;
            return Err(match error.kind {
                ApplicationErrorKind::UnknownMethod => Fault::Refused(
                    "the gateway does not speak Thrift2; start one with `hbase thrift2 start`"
                        .into(),
                ),
                _ => Fault::Failed(format!("{}; the gateway's log says more", error.message)),
            });
        }
        let mut has_list = false;
        read_struct(input, |input, id, kind| match (id, kind) {
            (0, TType::List) => read_list(input, &mut member).map(|()| has_list = true),
            (1, TType::Struct) => Err(read_error(input)?),
            _ => Ok(input.skip(kind)?),
        })?;
        // This must not pass for an empty list, which ends a scan.
        if has_list { Ok(input.read_message_end()?) } else { Err(unexpected("no result")) }
    }
}

pub(super) fn unexpected(what: &str) -> Fault {
    Fault::Refused(format!("the gateway sent {what}"))
}

fn read_error(input: &mut Input) -> Answer<Fault> {
    const LONGEST: usize = 600;
    // Older gateways do not say whether to try again.
    let (mut message, mut can_retry) = (Vec::from("HBase gave no reason"), true);
    read_struct(input, |input, id, kind| {
        match (id, kind) {
            (1, TType::String) => message = input.read_bytes()?,
            (2, TType::Bool) => can_retry = input.read_bool()?,
            _ => input.skip(kind)?,
        }
        Ok(())
    })?;
    // The message often holds a Java stack trace.
    let message = String::from_utf8_lossy(&message);
    let lines = message.lines().filter(|line| !line.starts_with('\t'));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let message = words.join(" ").chars().filter(|one| !one.is_control()).take(LONGEST).collect();
    Ok(if can_retry { Fault::Failed(message) } else { Fault::Refused(message) })
}
