//! A socket that the client's own task reads and writes.
//!
//! A driver keeps its socket in another task, behind two channels. With one request outstanding
//! that buys nothing, and costs CPU time.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, BytesMut};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_util::io::poll_read_buf;

/// With less room, an answer could take a second read.
const READ_BYTES: usize = 16 << 10;
/// A gateway may forget a connection that is silent for minutes, as during an index build.
const KEEPALIVE: Duration = Duration::from_secs(120);

/// With or without TLS.
pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub struct Socket {
    stream: Box<dyn Stream>,
    /// `receive` sends it.
    pub outgoing: BytesMut,
    pub incoming: BytesMut,
}

/// Without Nagle's algorithm.
pub async fn tcp(host: &str, port: u16) -> io::Result<TcpStream> {
    let stream = TcpStream::connect((host, port)).await?;
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
    Ok(stream)
}

/// With TLS from the first byte, if there is a configuration for it.
pub async fn open(host: &str, port: u16, tls: Option<Arc<ClientConfig>>) -> io::Result<Socket> {
    let stream = tcp(host, port).await?;
    let Some(config) = tls else { return Ok(Socket::new(Box::new(stream))) };
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    Ok(Socket::new(Box::new(TlsConnector::from(config).connect(name, stream).await?)))
}

impl Socket {
    pub fn new(stream: Box<dyn Stream>) -> Socket {
        Socket { stream, outgoing: BytesMut::new(), incoming: BytesMut::new() }
    }

    /// Waits for more bytes. It sends meanwhile, since a server may stop reading until it is
    /// heard. Nothing is lost if it is dropped.
    pub async fn receive(&mut self) -> io::Result<()> {
        self.incoming.reserve(READ_BYTES);
        let count = poll_fn(|context| {
            // A server that has hung up may have said why, and otherwise the read fails too.
            if let Poll::Ready(Err(_)) = self.poll_send(context) {
                self.outgoing.clear();
            }
            poll_read_buf(Pin::new(&mut self.stream), context, &mut self.incoming)
        });
        if count.await? == 0 { Err(ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
    }

    fn poll_send(&mut self, context: &mut Context) -> Poll<io::Result<()>> {
        while !self.outgoing.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(context, &self.outgoing))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                // The next request then goes where this one was, which the CPU still has at hand.
                all if all == self.outgoing.len() => self.outgoing.clear(),
                some => self.outgoing.advance(some),
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }
}
