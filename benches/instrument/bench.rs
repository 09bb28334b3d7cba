//! A working folder, a core each for client and server, and the programs run on them.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{CpuSet, sched_getaffinity};
use serde_json::Value;
use tempfile::TempDir;

use crate::Options;
use crate::pairs::Sample;

pub struct Bench {
    pub pairs: u32,
    pub size: u64,
    /// The client's and the server's.
    pub cpus: [String; 2],
    program: PathBuf,
    folder: TempDir,
}

/// Ends when it is dropped.
pub struct Started(Child, Signal);

impl Bench {
    pub fn new(options: &Options) -> Result<Bench> {
        let allowed = sched_getaffinity(None)?;
        let cpus: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|cpu| allowed.is_set(*cpu)).collect();
        ensure!(cpus.len() > 1, "client and server each need a CPU");
        let folder = tempfile::tempdir()?;
        // PostgreSQL does not run as root.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755))?;
        Ok(Bench {
            pairs: options.pairs,
            size: options.size,
            // Neighbouring or opposite numbers may be threads of one core; first and last are not.
            cpus: [cpus[0], cpus[cpus.len() - 1]].map(|cpu| cpu.to_string()),
            program: options.program.canonicalize().context("--program")?,
            folder,
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Installs the packages that an image's lock pins, and returns the folder of their programs.
    pub fn install(&self, image: &str) -> Result<PathBuf> {
        let lock = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("images/{image}.lock"));
        let lock: toml::Table = fs::read_to_string(lock)?.parse()?;
        let spec = |file: &toml::Value| {
            let name = file["path"].as_str()?.rsplit('/').next()?;
            let name = name.trim_end_matches(".conda").trim_end_matches(".tar.bz2");
            let (rest, build) = name.rsplit_once('-')?;
            let (name, version) = rest.rsplit_once('-')?;
            Some(format!("{name}={version}={build}")).filter(|_| !name.ends_with("_linux-64"))
        };
        let specs = lock["files"].as_array().context("the lock")?.iter().filter_map(spec);
        let mut create = Command::new("micromamba");
        create.args(["create", "-qy", "--always-copy", "--override-channels", "-c", "conda-forge"]);
        output(create.arg("-p").arg(self.path(image)).args(specs))?;
        Ok(self.path(image).join("bin"))
    }

    /// `arguments` are split at spaces.
    pub fn on(&self, cpus: &str, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new("taskset");
        command.args(["-c", cpus]).arg(program).args(arguments.split_whitespace());
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    fn command(&self, cpus: &str, arguments: &str) -> Command {
        let _ = fs::remove_dir_all(self.path("run"));
        // The smoke profile spares the 5 s of warm-up, which the peers do not get either.
        let all = format!("--profile smoke --output run {arguments}");
        let mut command = self.on(cpus, &self.program, &all);
        command.env("XDG_CONFIG_HOME", self.path("config"));
        command
    }

    /// The file of one qualified case on one node.
    pub fn result(
        &self,
        cpus: &str,
        [target, family, case]: [&str; 3],
        arguments: &str,
    ) -> Result<Value> {
        output(&mut self.command(
            cpus,
            &format!("--target {target} --cell {family} --case {case} {arguments}"),
        ))?;
        let file = fs::read(self.path(&format!("run/{target}/{family}-rf1/{case}.json")))?;
        Ok(serde_json::from_slice(&file)?)
    }

    /// One repetition on documents. Its CPU time is the whole process's during the measured phase.
    pub fn dbassay(&self, cpus: &str, target: &str, case: &str, arguments: &str) -> Result<Sample> {
        let result =
            self.result(cpus, [target, "doc", case], &format!("--repetitions 1 {arguments}"))?;
        let number = |at: &str| result.pointer(at).and_then(Value::as_f64).context(at.to_owned());
        Ok(Sample {
            cpu_us: 1e6 * number("/repetitions/0/clients/runner_cpu_seconds")?
                / number("/summary/acknowledged")?,
            per_second: number("/summary/per_second/mean")?,
            p50_us: Some(number("/summary/latency_us/p50")?),
        })
    }

    /// Has dbassay load its records, and kills it before it can remove them. So the peer meets the
    /// very same data. Returns the namespace.
    pub fn leave_records(&self, target: &str, url: &str) -> Result<String> {
        let size = self.size;
        let arguments = format!(
            "--target {target} --url {url} --cell doc --case random-read --records {size} --operations 100000000"
        );
        let mut command = self.command(&self.cpus[0], &arguments);
        let mut run = Started(command.stderr(Stdio::piped()).spawn()?, Signal::KILL);
        let mut namespace = None;
        for line in BufReader::new(run.0.stderr.take().context("no stderr")?).lines() {
            let line = line?;
            if let Some((_, prefix)) = line.split_once("names begin with ") {
                namespace = Some(format!("{prefix}1"));
            } else if line.contains("phase=measure") {
                return namespace.context("dbassay named no namespace");
            }
        }
        bail!("dbassay ended before it had loaded its records")
    }
}

impl Started {
    pub fn server(command: &mut Command, quit: Signal, probe: &mut Command) -> Result<Started> {
        let started = Started(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?, quit);
        let deadline = Instant::now() + Duration::from_secs(60);
        while let Err(error) = output(probe) {
            ensure!(Instant::now() < deadline, "the server did not start: {error:#}");
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(started)
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.0), self.1);
        let _ = self.0.wait();
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

pub fn output(command: &mut Command) -> Result<String> {
    let done =
        command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let [out, error] =
        [done.stdout, done.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(done.status.success(), "{command:?} failed:\n{out}{error}");
    Ok(out)
}

/// A peer's output, and its CPU time in µs for each of `operations`, less that of starting up.
pub fn timed(operations: u64, peer: impl Fn(u64) -> Command) -> Result<(String, f64)> {
    let first = children_cpu_us()?;
    output(&mut peer(16))?;
    let second = children_cpu_us()?;
    let text = output(&mut peer(operations))?;
    let spent = (children_cpu_us()? - second) - (second - first);
    Ok((text, spent / operations as f64))
}

fn children_cpu_us() -> Result<f64> {
    let stat = fs::read_to_string("/proc/self/stat")?;
    // cutime and cstime, counted from the state.
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ').skip(13).take(2);
    let ticks: f64 = fields.map(str::parse::<f64>).sum::<Result<_, _>>()?;
    Ok(ticks * 1e6 / rustix::param::clock_ticks_per_second() as f64)
}
