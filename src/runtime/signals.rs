//! SIGINT, SIGTERM and SIGHUP, heard on a thread of their own so that no busy phase delays them.

use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::select_all;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::procfs::field;

/// After a signal, how long an engine's request may go on, so that what it makes can be found.
pub const GRACE: Duration = Duration::from_millis(2500);

/// The exit status for the first signal, which is the whole process's.
static HEARD: OnceLock<u8> = OnceLock::new();

#[derive(Clone, Default)]
pub struct Signals {
    pub stop: CancellationToken,
}

impl Signals {
    /// From now on, none of them ends the process by itself.
    pub fn listen() -> Result<Signals> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let mut kinds = vec![SignalKind::interrupt(), SignalKind::terminate()];
        // Under nohup, SIGHUP, the lowest bit of this mask, must stay ignored.
        let ignored = field("/proc/self/status", "SigIgn")
            .and_then(|mask| u64::from_str_radix(&mask, 16).ok());
        kinds.extend(ignored.is_some_and(|mask| mask & 1 == 0).then(SignalKind::hangup));
        let mut streams = {
            let _inside = runtime.enter();
            kinds.iter().copied().map(signal).collect::<Result<Vec<_>, _>>()?
        };
        let signals = Signals::default();
        let heard = signals.clone();
        let listen = async move {
            let (_, first, _) =
                select_all(streams.iter_mut().map(|stream| Box::pin(stream.recv()))).await;
            HEARD.get_or_init(|| 128 + kinds[first].as_raw_value() as u8);
            heard.stop.cancel();
        };
        std::thread::Builder::new().spawn(move || runtime.block_on(listen))?;
        Ok(signals)
    }

    pub fn exit_status(&self) -> Option<u8> {
        Signals::heard().filter(|_| self.stop.is_cancelled())
    }

    pub fn heard() -> Option<u8> {
        HEARD.get().copied()
    }
}

/// Runs `work` to its end, or for at most `grace` once there is a stop.
pub async fn graceful<T>(
    stop: &CancellationToken,
    grace: Duration,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let late = async {
        stop.cancelled().await;
        tokio::time::sleep(grace).await;
    };
    tokio::select! {
        done = work => done,
        () = late => anyhow::bail!("gave up waiting; `dbassay clean` removes what is left"),
    }
}
