//! Commands as `OP_MSG`, on a socket in the client's own task.

use anyhow::{Context, Result, ensure};
use bson::raw::cstr;
use bson::{RawBsonRef, RawDocument, RawDocumentBuf};
use bytes::{Buf, BufMut};

use super::errors::{lost, refused};
use crate::database::socket::Socket;

const OP_MSG: i32 = 2013;
/// Its length, its number, the number that it answers, its kind, its flags and its section's kind.
const HEADER_BYTES: usize = 21;
/// A server's `maxMessageSizeBytes`.
const MOST_BYTES: usize = 48_000_000;
const FOREIGN: &str = "the answer is not what MongoDB would send";

pub struct Wire {
    socket: Socket,
    /// The number of the latest request.
    request: i32,
}

impl Wire {
    pub fn new(socket: Socket) -> Wire {
        Wire { socket, request: 0 }
    }

    /// Fails unless the reply has `ok`. The replies to requests that were given up are dropped.
    pub async fn run(
        &mut self,
        database: &str,
        mut command: RawDocumentBuf,
    ) -> Result<RawDocumentBuf> {
        command.append(cstr!("$db"), database);
        self.request = self.request.wrapping_add(1);
        let length = i32::try_from(HEADER_BYTES + command.as_bytes().len())?;
        let out = &mut self.socket.outgoing;
        [length, self.request, 0, OP_MSG, 0].into_iter().for_each(|field| out.put_i32_le(field));
        out.put_u8(0);
        out.put_slice(command.as_bytes());
        loop {
            match self.parse()? {
                Some((request, reply)) if request == self.request => return succeeded(reply),
                Some(_) => {}
                None => self.socket.receive().await.map_err(lost)?,
            }
        }
    }

    /// The next whole reply, if it has arrived, and which request it answers.
    fn parse(&mut self) -> Result<Option<(i32, RawDocumentBuf)>> {
        let incoming = &mut self.socket.incoming;
        let Some(mut header) = incoming.get(..HEADER_BYTES) else { return Ok(None) };
        let [length, _, request, kind, flags] = [(); 5].map(|()| header.get_i32_le());
        let length = usize::try_from(length)
            .ok()
            .filter(|length| (HEADER_BYTES..=MOST_BYTES).contains(length));
        // A server adds a checksum, or further replies, only if it is asked to.
        ensure!(kind == OP_MSG && flags & 0xffff == 0 && header == [0], FOREIGN);
        let length = length.context(FOREIGN)?;
        let Some(body) = incoming.get(HEADER_BYTES..length) else { return Ok(None) };
        let reply = RawDocumentBuf::from_bytes(body.into()).context(FOREIGN)?;
        incoming.advance(length);
        Ok(Some((request, reply)))
    }
}

fn succeeded(reply: RawDocumentBuf) -> Result<RawDocumentBuf> {
    match reply.get("ok")? {
        Some(RawBsonRef::Double(1.0) | RawBsonRef::Int32(1) | RawBsonRef::Int64(1)) => Ok(reply),
        _ => Err(refused(&reply)),
    }
}

/// The part of a reply to a `find`, an `aggregate` or a `getMore` that has its documents.
pub fn cursor(reply: &RawDocument) -> Result<&RawDocument> {
    reply.get_document("cursor").context("the server sent no batch")
}

#[cfg(test)]
mod tests {
    use bson::rawdoc;
    use tokio::io::AsyncWriteExt;

    use super::*;

    fn message(request: i32, reply: RawDocumentBuf) -> Vec<u8> {
        let length = (HEADER_BYTES + reply.as_bytes().len()) as i32;
        [
            [length, 9, request, OP_MSG, 0].map(i32::to_le_bytes).as_flattened(),
            &[0],
            reply.as_bytes(),
        ]
        .concat()
    }

    /// The reply to the second request, from bytes that arrive one by one.
    async fn second(sent: Vec<u8>) -> Result<RawDocumentBuf> {
        let (near, mut far) = tokio::io::duplex(1);
        let mut wire = Wire { socket: Socket::new(Box::new(near)), request: 1 };
        tokio::spawn(async move { far.write_all(&sent).await });
        wire.run("admin", rawdoc! { "ping": 1 }).await
    }

    #[tokio::test]
    async fn only_a_whole_reply_to_this_request_with_ok_counts() {
        let late = message(1, rawdoc! { "n": 1, "ok": 1.0 });
        let right = message(2, rawdoc! { "n": 2, "ok": 1.0 });
        assert_eq!(second([&late[..], &right].concat()).await.unwrap().get_i32("n").unwrap(), 2);
        for (sent, cause) in [
            (late, "end of file"),
            (right[..30].into(), "end of file"),
            (message(2, rawdoc! { "ok": 0.0, "code": 7, "errmsg": "why" }), "why"),
            (message(2, rawdoc! { "n": 1 }), "no reason"),
            (b"HTTP/1.1 400 Bad Request\r\n\r\n".into(), FOREIGN),
        ] {
            let error = format!("{:#}", second(sent).await.unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
