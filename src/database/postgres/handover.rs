//! A stream that the driver uses to log in and set up, and that can then be taken from it.

use std::io;
use std::mem::replace;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_postgres::tls::{ChannelBinding, MakeTlsConnect, TlsConnect, TlsStream};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::database::socket::Stream;

#[derive(Clone)]
pub struct Lent(Arc<Mutex<Shared>>);

struct Shared {
    stream: Box<dyn Stream>,
    binding: ChannelBinding,
}

/// Puts TLS under every holder of the stream.
pub struct Upgrade(<MakeRustlsConnect as MakeTlsConnect<Box<dyn Stream>>>::TlsConnect);

impl Lent {
    pub fn new(stream: Box<dyn Stream>) -> Lent {
        Lent(Arc::new(Shared { stream, binding: ChannelBinding::none() }.into()))
    }

    /// The driver is left with one that has ended.
    pub fn take(&self) -> Box<dyn Stream> {
        replace(&mut self.shared().stream, Box::new(tokio::io::empty()))
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.0.lock().expect("no holder can panic")
    }
}

impl Upgrade {
    pub fn new(mut tls: MakeRustlsConnect, host: &str) -> Upgrade {
        let Ok(connect) = MakeTlsConnect::<Box<dyn Stream>>::make_tls_connect(&mut tls, host);
        Upgrade(connect)
    }
}

impl TlsConnect<Lent> for Upgrade {
    type Stream = Lent;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Lent>>;

    fn connect(self, lent: Lent) -> Self::Future {
        Box::pin(async move {
            let secured = self.0.connect(lent.take()).await?;
            *lent.shared() =
                Shared { binding: secured.channel_binding(), stream: Box::new(secured) };
            Ok(lent)
        })
    }
}

impl TlsStream for Lent {
    /// It cannot be cloned, and the driver asks once.
    fn channel_binding(&self) -> ChannelBinding {
        replace(&mut self.shared().binding, ChannelBinding::none())
    }
}

impl AsyncRead for Lent {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        to: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.shared().stream).poll_read(context, to)
    }
}

impl AsyncWrite for Lent {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.shared().stream).poll_write(context, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.shared().stream).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.shared().stream).poll_shutdown(context)
    }
}
