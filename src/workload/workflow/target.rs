//! The HTTP/1.1 server that workflows call. It keeps connections alive, and no body.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::model::{Traffic, WorkflowOptions};

const LONGEST_HEAD: u64 = 64 << 10;
const REFUSAL: &[u8] =
    b"HTTP/1.1 411 Length Required\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";

pub struct HttpTarget {
    pub url: String,
    shared: Arc<TargetState>,
    _stop: DropGuard,
}

struct TargetState {
    options: WorkflowOptions,
    response: Vec<u8>,
    counts: Mutex<TrafficCounts>,
}

#[derive(Default)]
struct TrafficCounts {
    phase: &'static str,
    serving: u64,
    by_phase: BTreeMap<&'static str, Traffic>,
}

pub fn body(bytes: u32) -> String {
    "x".repeat(bytes as usize)
}

impl HttpTarget {
    /// It has a thread of its own, which inherits the client's CPUs.
    pub fn start(options: WorkflowOptions) -> Result<HttpTarget> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let url = format!("http://{}/", listener.local_addr()?);
        let length = options.response_bytes;
        let response = format!(
            "HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\ncontent-length: {length}\r\n\r\n{}",
            body(length)
        );
        let counts = Mutex::new(TrafficCounts { phase: "check", ..TrafficCounts::default() });
        let shared = Arc::new(TargetState { options, response: response.into(), counts });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let stop = CancellationToken::new();
        let serving = stop.clone().run_until_cancelled_owned(shared.clone().accept(listener));
        std::thread::Builder::new().spawn(move || runtime.block_on(serving))?;
        Ok(HttpTarget { url, shared, _stop: stop.drop_guard() })
    }

    /// What arrives from now on counts for this phase.
    pub fn enter(&self, phase: &'static str) {
        let mut counts = self.shared.counts();
        counts.phase = phase;
        counts.by_phase.entry(phase).or_default();
    }

    /// In this phase.
    pub fn was_called(&self) -> bool {
        self.shared.counts().now().new_connections > 0
    }

    /// Since the last call.
    pub fn take_traffic(&self) -> BTreeMap<String, Traffic> {
        let taken = std::mem::take(&mut self.shared.counts().by_phase);
        taken.into_iter().map(|(phase, traffic)| (phase.into(), traffic)).collect()
    }
}

impl TrafficCounts {
    fn now(&mut self) -> &mut Traffic {
        self.by_phase.entry(self.phase).or_default()
    }
}

impl TargetState {
    fn counts(&self) -> MutexGuard<'_, TrafficCounts> {
        self.counts.lock().expect("no holder can panic")
    }

    async fn accept(self: Arc<Self>, listener: tokio::net::TcpListener) {
        while let Ok((socket, _)) = listener.accept().await {
            self.counts().now().new_connections += 1;
            let shared = self.clone();
            tokio::spawn(async move {
                let mut socket = BufReader::new(socket);
                if shared.serve(&mut socket).await.is_err() {
                    shared.counts().now().errors += 1;
                }
            });
        }
        self.counts().now().errors += 1;
    }

    async fn serve(&self, socket: &mut BufReader<TcpStream>) -> Result<()> {
        socket.get_ref().set_nodelay(true)?;
        while !socket.fill_buf().await?.is_empty() {
            {
                let mut counts = self.counts();
                counts.serving += 1;
                let serving = counts.serving;
                let traffic = counts.now();
                traffic.peak_concurrency = traffic.peak_concurrency.max(serving);
            }
            let received = self.receive(socket).await;
            // Counted before the answer, after which the workflow may be seen to end.
            {
                let mut counts = self.counts();
                counts.serving -= 1;
                let traffic = counts.now();
                traffic.request_bytes += received?;
                traffic.response_bytes += u64::from(self.options.response_bytes);
                traffic.requests += 1;
            }
            socket.write_all(&self.response).await?;
        }
        Ok(())
    }

    /// Reads one request and waits for the delay. Returns the length of its body.
    async fn receive(&self, socket: &mut BufReader<TcpStream>) -> Result<u64> {
        let mut head = Vec::new();
        let mut limited = (&mut *socket).take(LONGEST_HEAD);
        while !head.ends_with(b"\r\n\r\n") {
            ensure!(limited.read_until(b'\n', &mut head).await? > 0, "the head does not end");
        }
        let mut headers = [httparse::EMPTY_HEADER; 100];
        httparse::Request::new(&mut headers).parse(&head)?;
        let header =
            |name: &str| headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
        if header("transfer-encoding").is_some() {
            socket.write_all(REFUSAL).await?;
            bail!("the request is chunked");
        }
        let length =
            header("content-length").map_or(Ok("0"), |header| str::from_utf8(header.value))?;
        let length: u64 = length.trim().parse().context("a bad length")?;
        let read = io::copy(&mut socket.take(length), &mut io::sink()).await?;
        ensure!(read == length, "the body is cut short");
        if self.options.delay_ms > 0 {
            tokio::time::sleep(Duration::from_millis(self.options.delay_ms.into())).await;
        }
        Ok(length)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::net::{Shutdown, TcpStream};

    use super::*;

    /// Sends the bytes on a new connection, and returns what came back with what was counted.
    fn exchange(response_bytes: u32, request: &[u8]) -> (String, Traffic) {
        let options = WorkflowOptions { poll_ms: 1, request_bytes: 0, response_bytes, delay_ms: 1 };
        let target = HttpTarget::start(options).unwrap();
        let mut socket = TcpStream::connect(target.url[7..].trim_end_matches('/')).unwrap();
        let _ = socket.write_all(request).and_then(|()| socket.shutdown(Shutdown::Write));
        let mut answer = String::new();
        let _ = socket.read_to_string(&mut answer);
        (answer, target.take_traffic()["check"])
    }

    #[test]
    fn requests_share_a_connection_and_are_counted() {
        let (answer, traffic) =
            exchange(3, b"POST / HTTP/1.1\r\nContent-Length: 5\r\n\r\nhelloGET / HTTP/1.1\r\n\r\n");
        assert_eq!(answer.matches("content-length: 3\r\n\r\nxxx").count(), 2);
        let expected = Traffic {
            requests: 2,
            request_bytes: 5,
            response_bytes: 6,
            new_connections: 1,
            peak_concurrency: 1,
            errors: 0,
        };
        assert_eq!(traffic, expected);
        assert!(exchange(0, b"GET / HTTP/1.1\r\n\r\n").0.ends_with("content-length: 0\r\n\r\n"));
    }

    #[test]
    fn a_chunked_short_endless_or_garbled_request_is_an_error() {
        let chunked = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
        assert!(exchange(1, chunked).0.starts_with("HTTP/1.1 411"));
        let short = b"POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nhi";
        for request in [&chunked[..], short, &[b'a'; 70_000], b"\x00\xff\r\n\r\n"] {
            let (_, traffic) = exchange(1, request);
            assert_eq!((traffic.requests, traffic.errors), (0, 1));
        }
    }
}
