//! A socket that the client's own task reads and writes.
//!
//! A driver keeps its socket in another task, behind two channels. With one request outstanding
//! that buys nothing, and costs a fifth of the client's time.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use rustls::{ClientConfig, ConfigBuilder, WantsVerifier};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_util::io::{poll_read_buf, poll_write_buf};

/// With less room, an answer could take a second read.
const READ_BYTES: usize = 16 << 10;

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
    Ok(stream)
}

pub fn tls_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    // Deprecated for lacking post-quantum key exchange; the other provider is a long C build.
    #[allow(deprecated)]
    let provider = rustls::crypto::ring::default_provider();
    ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()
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
            if ready!(poll_write_buf(Pin::new(&mut self.stream), context, &mut self.outgoing))? == 0
            {
                return Poll::Ready(Err(ErrorKind::WriteZero.into()));
            }
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }
}
