//! The driver's commands and values, on a socket in the client's own task. It speaks RESP2.

use bytes::{Buf, BufMut, BytesMut};
use redis::{Arg, Cmd, ErrorKind, RedisResult, Value};

use crate::database::socket::Socket;

/// No command has answers that nest so deeply.
const DEEPEST: usize = 32;

pub struct Wire {
    socket: Socket,
    /// The commands that have had no answer. Some may have been given up.
    unanswered: usize,
    /// The arrays of an answer that has partly arrived, each with its length.
    open: Vec<(Vec<Value>, usize)>,
}

impl Wire {
    pub fn new(socket: Socket) -> Wire {
        Wire { socket, unanswered: 0, open: Vec::new() }
    }

    /// It goes out when an answer is next awaited.
    pub fn queue(&mut self, command: &Cmd) {
        self.unanswered += 1;
        let out = &mut self.socket.outgoing;
        let head = |out: &mut BytesMut, kind: u8, count: usize| {
            out.put_u8(kind);
            out.put_slice(itoa::Buffer::new().format(count).as_bytes());
            out.put_slice(b"\r\n");
        };
        head(out, b'*', command.args_iter().len());
        for argument in command.args_iter() {
            let bytes = if let Arg::Simple(bytes) = argument { bytes } else { b"0" };
            head(out, b'$', bytes.len());
            out.put_slice(bytes);
            out.put_slice(b"\r\n");
        }
    }

    /// The answer to the queued command that has so many behind it. Earlier ones are dropped.
    pub async fn answer(&mut self, behind: usize) -> RedisResult<Value> {
        loop {
            let Some(value) = self.parse()? else {
                self.socket.receive().await?;
                continue;
            };
            self.unanswered -= 1;
            if self.unanswered <= behind {
                return Ok(value);
            }
        }
    }

    /// The next whole answer, if it has arrived.
    fn parse(&mut self) -> RedisResult<Option<Value>> {
        loop {
            let bytes = &self.socket.incoming[..];
            let Some(end) = bytes.iter().position(|byte| *byte == b'\n') else { return Ok(None) };
            let mut length = end + 1;
            let [kind, line @ .., b'\r'] = &bytes[..end] else { return Err(malformed()) };
            let number = || str::from_utf8(line).ok().and_then(|text| text.parse::<i64>().ok());
            let count = || number().and_then(|number| usize::try_from(number).ok());
            let value = match (kind, line) {
                (b'+', b"OK") => Some(Value::Okay),
                (b'+' | b'-', _) => Some(redis::parse_redis_value(&bytes[..length])?),
                (b':', _) => Some(Value::Int(number().ok_or_else(malformed)?)),
                (b'$' | b'*', b"-1") => Some(Value::Nil),
                (b'$', _) => {
                    let count = count().ok_or_else(malformed)?;
                    let Some(text) = bytes[length..].get(..count + 2) else { return Ok(None) };
                    length += text.len();
                    Some(Value::BulkString(
                        text.strip_suffix(b"\r\n").ok_or_else(malformed)?.into(),
                    ))
                }
                (b'*', b"0") => Some(Value::Array(Vec::new())),
                (b'*', _) if self.open.len() < DEEPEST => {
                    self.open.push((Vec::new(), count().ok_or_else(malformed)?));
                    None
                }
                _ => return Err(malformed()),
            };
            self.socket.incoming.advance(length);
            if let Some(whole) = value.and_then(|value| self.nest(value)) {
                return Ok(Some(whole));
            }
        }
    }

    /// Adds a value to its array. Returns the whole answer, if that was its last.
    fn nest(&mut self, mut value: Value) -> Option<Value> {
        while let Some((values, length)) = self.open.last_mut() {
            values.push(value);
            if values.len() < *length {
                return None;
            }
            value = Value::Array(self.open.pop()?.0);
        }
        Some(value)
    }
}

fn malformed() -> redis::RedisError {
    (ErrorKind::Parse, "the answer is not what Redis would send").into()
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    /// The answer to the second of two commands, from bytes that arrive one by one.
    async fn second(sent: &'static [u8]) -> RedisResult<Value> {
        let (near, mut far) = tokio::io::duplex(1);
        let mut wire = Wire::new(Socket::new(Box::new(near)));
        wire.unanswered = 2;
        tokio::spawn(async move { far.write_all(sent).await });
        wire.answer(0).await
    }

    #[tokio::test]
    async fn an_answer_that_was_given_up_is_dropped_and_the_next_is_the_drivers_value() {
        let sent =
            b"*1\r\n+OK\r\n*5\r\n*0\r\n*2\r\n$2\r\n\r\n\r\n:-7\r\n$-1\r\n+PONG\r\n-OOM full\r\n";
        assert_eq!(second(sent).await.unwrap(), redis::parse_redis_value(&sent[9..]).unwrap());
    }

    #[tokio::test]
    async fn what_is_no_answer_is_an_error() {
        for sent in [&b"HTTP/1.1 400\r\n"[..], b"\n", b"$1\r\nab\r\n", b"$-2\r\n", b":x\r\n"] {
            assert_eq!(second(sent).await.unwrap_err().kind(), ErrorKind::Parse);
        }
        assert!(second(b"+OK\r\n$9\r\ncut").await.unwrap_err().is_connection_dropped());
    }
}
