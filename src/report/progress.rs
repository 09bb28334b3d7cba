//! Progress and logs on stderr: a bar on a terminal, lines elsewhere. No failure or delay in writing
//! them reaches the run.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::Receiver;
use std::sync::{Arc, LazyLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::measure::{Progress, Reading};
use crate::model::printable;
use crate::runtime::STDERR;

const TICK: Duration = Duration::from_millis(200);
const LINE_EVERY: Duration = Duration::from_secs(5);

/// Beyond this, a line of progress would be stale by the time that it is read.
const LONGEST_BACKLOG: usize = 1000;

/// Shared with the log, which must not write across it. Only stderr's thread touches it.
static BAR: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

pub fn log_to_stderr() {
    struct Log;
    impl Write for Log {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let text = printable(&String::from_utf8_lossy(bytes));
            STDERR.send(move || drop(BAR.suspend(|| io::stderr().write_all(text.as_bytes()))));
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let format = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
    // A program that embeds the library may have a subscriber already.
    let _ = format.with_writer(|| Log).try_init();
}

/// Shows progress until it is dropped.
pub struct Display {
    done: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Display {
    /// The latest line is also kept in `file`.
    pub fn start(
        progress: Progress,
        changes: Receiver<Reading>,
        file: PathBuf,
    ) -> io::Result<Display> {
        let done = Arc::new(AtomicBool::new(false));
        let finished = done.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            if io::stderr().is_terminal() {
                STDERR.send(|| BAR.set_draw_target(ProgressDrawTarget::stderr()));
            }
            let mut last_line = Instant::now();
            loop {
                let change = changes.recv_timeout(TICK).ok();
                if change.is_none() && finished.load(Relaxed) {
                    return;
                }
                let reading = change.unwrap_or_else(|| progress.read());
                if STDERR.backlog() == 0 {
                    STDERR.send(move || draw(&reading));
                }
                if change.is_some() || last_line.elapsed() >= LINE_EVERY {
                    write_line(&reading, &file);
                    last_line = Instant::now();
                }
            }
        })?;
        Ok(Display { done, thread: Some(thread) })
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        self.done.store(true, Relaxed);
        let _ = self.thread.take().map(JoinHandle::join);
        STDERR.send(|| {
            BAR.finish_and_clear();
            BAR.set_draw_target(ProgressDrawTarget::hidden());
        });
    }
}

fn write_line(reading: &Reading, file: &Path) {
    let line = format!("{reading}\n");
    let _ = fs::write(file, &line);
    if STDERR.backlog() < LONGEST_BACKLOG {
        STDERR.send(move || {
            if BAR.is_hidden() {
                let _ = io::stderr().write_all(line.as_bytes());
            }
        });
    }
}

fn draw(reading: &Reading) {
    if BAR.is_hidden() {
        return;
    }
    let Reading { phase, repetition, completed, total, failed, elapsed_seconds } = *reading;
    let counts = if total.is_some() { "{bar:24} {human_pos}/{human_len}" } else { "{human_pos}" };
    let repetition =
        if repetition > 0 { format!(" repetition {repetition}") } else { String::new() };
    let template =
        format!("  {phase:7}{repetition}  {counts}  {failed} failed  {elapsed_seconds} s");
    BAR.set_style(ProgressStyle::with_template(&template).expect("the template is valid"));
    BAR.update(|state| {
        state.set_len(total.unwrap_or(0));
        state.set_pos(completed);
    });
}
