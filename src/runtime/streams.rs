//! Stdout and stderr, each written by a thread of its own. A reader that has stalled then holds up
//! neither the run nor, after a signal, the exit.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError, SendError, Sender};
use std::time::Duration;

use super::Signals;

pub static STDOUT: LazyLock<Stream> = LazyLock::new(Stream::start);
pub static STDERR: LazyLock<Stream> = LazyLock::new(Stream::start);

const TIMEOUT: Duration = Duration::from_secs(1);

type Job = Box<dyn FnOnce() + Send>;

pub struct Stream {
    jobs: Sender<Job>,
    backlog: AtomicUsize,
    given_up: AtomicBool,
}

impl Stream {
    fn start() -> Stream {
        let (jobs, queue) = mpsc::channel::<Job>();
        let _ = std::thread::Builder::new().spawn(|| queue.into_iter().for_each(|job| job()));
        Stream { jobs, backlog: AtomicUsize::new(0), given_up: AtomicBool::new(false) }
    }

    /// Does not wait for `write`.
    pub fn send(&'static self, write: impl FnOnce() + Send + 'static) {
        self.backlog.fetch_add(1, Relaxed);
        let job = move || {
            write();
            self.backlog.fetch_sub(1, Relaxed);
        };
        // There is no thread.
        if let Err(SendError(job)) = self.jobs.send(Box::new(job)) {
            job();
        }
    }

    pub fn backlog(&self) -> usize {
        self.backlog.load(Relaxed)
    }

    /// Waits for `write` and all before it, unless a signal has come and the reader has stalled.
    pub fn wait_for<T: Send + 'static>(
        &'static self,
        write: impl FnOnce() -> T + Send + 'static,
    ) -> Option<T> {
        let (sender, outcome) = mpsc::channel();
        self.send(move || drop(sender.send(write())));
        while !self.given_up.load(Relaxed) {
            let is_last = Signals::heard().is_some();
            match outcome.recv_timeout(TIMEOUT) {
                Err(RecvTimeoutError::Timeout) => self.given_up.store(is_last, Relaxed),
                outcome => return outcome.ok(),
            }
        }
        None
    }

    /// Gives what was sent a moment to be written, so that the other stream's text comes after it.
    pub fn settle(&'static self) {
        if !self.given_up.load(Relaxed) {
            let (sender, written) = mpsc::channel();
            self.send(move || _ = sender.send(()));
            let is_late = written.recv_timeout(TIMEOUT).is_err();
            self.given_up.store(is_late && Signals::heard().is_some(), Relaxed);
        }
    }
}
