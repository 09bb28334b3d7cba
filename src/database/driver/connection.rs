//! One connection to a driver: a line out, a line back. A driver that breaks that rule is stopped.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Error, Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use super::protocol::{Happening, LONGEST_LINE, Numbered, Request};
use crate::database::Endpoints;
use crate::measure::{Client, Purpose};
use crate::model::foreign;
use crate::runtime::Driver;
use crate::workload::NoEffect;

/// A process closes its sockets a moment before it is seen to have ended.
const DEATH_DELAY: Duration = Duration::from_millis(100);
const BOM: &[u8] = "\u{feff}".as_bytes();

pub struct Connection {
    driver: Arc<Driver>,
    /// For keeping its secrets out of errors.
    site: Option<Endpoints>,
    stream: BufReader<UnixStream>,
    seq: u64,
    /// Whether the caller gave up on the last request, as the quorum control does.
    is_owed: bool,
    sent: Vec<u8>,
    received: Vec<u8>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer<'a> {
    seq: u64,
    #[serde(borrow, default, deserialize_with = "even_null")]
    ok: Option<&'a RawValue>,
    error: Option<String>,
    happened: Option<Happening>,
}

fn even_null<'de, D: Deserializer<'de>>(json: D) -> Result<Option<&'de RawValue>, D::Error> {
    Deserialize::deserialize(json).map(Some)
}

impl Connection {
    pub async fn open(driver: &Arc<Driver>, site: Option<Endpoints>) -> Result<Connection> {
        let stream = BufReader::new(driver.connect().await?);
        let (sent, received) = Default::default();
        Ok(Connection {
            driver: driver.clone(),
            site,
            stream,
            seq: 0,
            is_owed: false,
            sent,
            received,
        })
    }

    /// For a request whose answer is null.
    pub async fn tell(&mut self, request: &Request<'_>) -> Result<()> {
        self.ask(request).await
    }

    pub async fn ask<T: DeserializeOwned>(&mut self, request: &Request<'_>) -> Result<T> {
        if self.is_owed {
            self.receive(request).await?;
        }
        self.seq += 1;
        self.sent.clear();
        self.received.clear();
        serde_json::to_writer(&mut self.sent, &Numbered { seq: self.seq, request })?;
        self.sent.push(b'\n');
        self.is_owed = true;
        if self.stream.write_all(&self.sent).await.is_err() {
            return Err(self.hung_up(request).await);
        }
        self.receive(request).await?;
        let value = self.value(request)?;
        serde_json::from_str(value.get()).map_err(|error| {
            self.breach(
                request,
                format!("a value of another shape: {}", self.quote(&error.to_string(), 300)),
            )
        })
    }

    async fn receive(&mut self, request: &Request<'_>) -> Result<()> {
        let room = (LONGEST_LINE - self.received.len()) as u64;
        // An error is a connection that was closed with our request unread.
        let _ = (&mut self.stream).take(room).read_until(b'\n', &mut self.received).await;
        if self.received.ends_with(b"\n") {
            self.is_owed = false;
            Ok(())
        } else if self.received.len() == LONGEST_LINE {
            Err(self.breach(request, format!("a line of more than {} MiB", LONGEST_LINE >> 20)))
        } else {
            Err(self.hung_up(request).await)
        }
    }

    fn value(&self, request: &Request) -> Result<&RawValue> {
        let line = self.received.strip_prefix(BOM).unwrap_or(&self.received);
        let rubbish = |why: String| {
            let start = self.quote(String::from_utf8_lossy(line).trim_end(), 100);
            self.breach(request, format!("a line that is no answer ({why}): {start}"))
        };
        let Answer { seq, ok, error, happened } = serde_json::from_slice(line)
            .map_err(|error| rubbish(self.quote(&error.to_string(), 200)))?;
        if seq > self.seq || seq == 0 {
            return Err(rubbish(format!("the request's `seq` was {}", self.seq)));
        }
        if seq < self.seq || !self.stream.buffer().is_empty() {
            return Err(
                self.stop(format!("the driver answered request {seq} of a connection twice"))
            );
        }
        match (ok, error) {
            (Some(value), None) => Ok(value),
            (None, Some(error)) => {
                let failed = anyhow!("`{}` failed: {}", request.op(), self.quote(&error, 500));
                Err(if happened == Some(Happening::No) { failed.context(NoEffect) } else { failed })
            }
            _ => Err(rubbish("it needs either `ok` or `error`".into())),
        }
    }

    fn quote(&self, text: &str, length: usize) -> String {
        let text = self.site.as_ref().map_or(text.into(), |site| site.without_secrets(text));
        foreign(format!("{text:.length$}"))
    }

    fn breach(&self, request: &Request, what: String) -> Error {
        self.stop(format!("the driver answered `{}` with {what}", request.op()))
    }

    /// So that it also counts under a fault, where errors are expected.
    fn stop(&self, cause: String) -> Error {
        self.driver.stop(&cause);
        anyhow!(cause)
    }

    async fn hung_up(&self, request: &Request<'_>) -> Error {
        tokio::time::sleep(DEATH_DELAY).await;
        let how = self.driver.ended().unwrap_or("the driver closed the connection".into());
        anyhow!("`{}` got no answer: {how}", request.op())
    }

    /// Its first request shows that the driver serves it.
    pub async fn greet(&mut self, request: &Request<'_>, limit: Duration) -> Result<()> {
        let Ok(answer) = tokio::time::timeout(limit, self.tell(request)).await else {
            let op = request.op();
            bail!(
                "the driver did not answer `{op}` within {limit:?}; it must serve all connections at once"
            );
        };
        answer
    }
}

/// Sends empty requests, which show what the hop to the driver costs.
impl Client for Connection {
    type Answer = ();

    fn prepare(&mut self, _: Purpose, _: u64) -> usize {
        0
    }

    async fn send(&mut self) -> Result<()> {
        self.tell(&Request::Ping).await
    }

    fn check(&mut self, (): ()) -> Result<()> {
        Ok(())
    }
}
