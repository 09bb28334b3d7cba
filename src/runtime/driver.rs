//! The process of a target file's driver: started, watched, and always reaped.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::net::UnixStream;
use tokio::time::sleep;

use super::cpus::Pinned;
use super::procfs::Process;
use super::scratch::Scratch;
use crate::model::INVENTORY;

/// How much of its output is kept.
const KEPT_BYTES: usize = 8 << 10;
/// Of a socket's path, as Linux has it.
const LONGEST_PATH: usize = 107;
const PAUSE: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct DriverCommand {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    /// Where it runs.
    pub folder: PathBuf,
}

pub struct Driver {
    command: DriverCommand,
    cpus: Option<Vec<usize>>,
    socket: PathBuf,
    scratch: Mutex<Scratch>,
    /// The end of what it has printed.
    output: Arc<Mutex<VecDeque<u8>>>,
    life: Mutex<Life>,
}

enum Life {
    Running {
        child: Child,
        process: Process,
        reader: JoinHandle<()>,
    },
    /// With how.
    Ended(String),
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().expect("no holder can panic")
}

impl Driver {
    /// The variable that tells it where to listen.
    pub const SOCKET: &str = "DBASSAY_SOCKET";

    /// It runs nothing yet.
    pub fn new(command: DriverCommand, cpus: Option<Vec<usize>>) -> Result<Driver> {
        let scratch = Scratch::new(&std::env::temp_dir())?;
        let private = scratch.path().join("s");
        let driver = Driver {
            command,
            cpus,
            socket: private.join("socket"),
            scratch: scratch.into(),
            output: Arc::default(),
            life: Life::Ended("the driver has not started".into()).into(),
        };
        ensure!(
            driver.socket.as_os_str().len() <= LONGEST_PATH,
            "TMPDIR is too long for the driver's socket"
        );
        // Whoever reaches the socket can give the driver orders.
        DirBuilder::new().mode(0o700).create(private)?;
        Ok(driver)
    }

    /// Starts it, or starts it anew, and waits until it listens.
    pub async fn start(&self) -> Result<()> {
        self.stop("the driver was started again");
        self.spawn().context("cannot start the driver")?;
        let limit = Duration::from_secs(INVENTORY.timing.ready_seconds);
        let began = Instant::now();
        while UnixStream::connect(&self.socket).await.is_err() {
            if began.elapsed() > limit {
                let socket = Driver::SOCKET;
                self.stop(&format!("the driver did not listen on ${socket} within {limit:?}"));
            }
            if let Some(how) = self.ended() {
                bail!(how);
            }
            sleep(PAUSE).await;
        }
        Ok(())
    }

    fn spawn(&self) -> Result<()> {
        let _inherited = self.cpus.as_deref().map(Pinned::to).transpose()?;
        let _ = fs::remove_file(&self.socket);
        let (mut printed, printing) = io::pipe()?;
        let DriverCommand { program, arguments, folder } = &self.command;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder).env(Driver::SOCKET, &self.socket);
        // Or Python would change the folders that were hashed.
        command.env("PYTHONDONTWRITEBYTECODE", "1");
        command.stdin(Stdio::null()).stdout(printing.try_clone()?).stderr(printing);
        // Ctrl-C must reach the runner alone, which needs the driver to clean up.
        let child = match command.process_group(0).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("{} is not on PATH, or its interpreter is missing", program.display())
            }
            child => child?,
        };
        let output = self.output.clone();
        let reader = thread::spawn(move || {
            let mut piece = [0; KEPT_BYTES];
            while let Ok(length @ 1..) = printed.read(&mut piece) {
                let mut output = locked(&output);
                output.extend(&piece[..length]);
                let surplus = output.len().saturating_sub(KEPT_BYTES);
                output.drain(..surplus);
            }
        });
        let process = Process::with_id(child.id() as i32).context("cannot read /proc")?;
        *locked(&self.life) = Life::Running { child, process, reader };
        locked(&self.scratch).track(process, Signal::KILL)
    }

    pub async fn connect(&self) -> Result<UnixStream> {
        match UnixStream::connect(&self.socket).await {
            Ok(stream) => Ok(stream),
            Err(_) if self.ended().is_some() => bail!("the driver is gone"),
            Err(error) => Err(error).context("the driver takes no connection"),
        }
    }

    fn process(&self) -> Option<Process> {
        match *locked(&self.life) {
            Life::Running { process, .. } => Some(process),
            Life::Ended(_) => None,
        }
    }

    /// How it ended, if it has.
    pub fn ended(&self) -> Option<String> {
        if self.process().is_some_and(|process| !process.is_alive()) {
            self.end(None);
        }
        match &*locked(&self.life) {
            Life::Running { .. } => None,
            Life::Ended(how) => Some(how.clone()),
        }
    }

    /// Kills it, with all that it has started. Only the first cause counts.
    pub fn stop(&self, cause: &str) {
        self.end(Some(cause));
    }

    fn end(&self, cause: Option<&str>) {
        let mut life = locked(&self.life);
        let Life::Running { child, process, reader } = &mut *life else { return };
        // Each way finds some that the others miss.
        let tree = [process.tree(), Process::with_variable(Driver::SOCKET, &self.socket)].concat();
        let _ = kill_process_group(Pid::from_child(child), Signal::KILL);
        tree.iter().for_each(|process| process.signal(Signal::KILL));
        let status = child.wait().map_or("unknown status".into(), |status| status.to_string());
        // The pipe closes with the last of them.
        let began = Instant::now();
        while !reader.is_finished() && began.elapsed() < Duration::from_secs(1) {
            thread::sleep(PAUSE / 10);
        }
        *life = Life::Ended(cause.map_or(format!("the driver died ({status})"), String::from));
    }

    /// The end of its stderr and stdout.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(locked(&self.output).make_contiguous()).into()
    }

    pub fn cpu_seconds(&self) -> Option<f64> {
        self.process()?.usage(String::new(), false, None).cpu_seconds
    }

    /// A client's thread may outlive the run, so this cannot be left to `drop` alone.
    pub fn remove(&self) -> Result<()> {
        self.stop("the driver was stopped");
        locked(&self.scratch).remove_files()
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = self.remove();
    }
}
