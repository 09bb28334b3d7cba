//! Runs the program as a user would, in a folder of its own.

#![allow(dead_code, reason = "each suite uses a part")]

pub mod agreement;
pub mod conformance;
pub mod loads;
pub mod records;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_dbassay");
pub const TINY: &str = "--profile smoke --records 200 --operations 100 --repetitions 1 --clients 4";

/// A working folder that is also the home, with the databases' files under `data`.
pub struct Sandbox {
    folder: TempDir,
    cache: PathBuf,
    program: PathBuf,
}

pub struct Finished {
    pub status: i32,
    /// Stdout, then stderr.
    pub text: String,
    pub stdout: String,
}

pub struct Running {
    child: Child,
    output: TempDir,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        fs::create_dir(folder.path().join("data")).unwrap();
        // Another build, to see that a new test fails on it.
        let program = std::env::var_os("DBASSAY_UNDER_TEST").unwrap_or(PROGRAM.into()).into();
        Sandbox { cache: folder.path().join("cache"), folder, program }
    }

    /// Shares downloads and images with other tests.
    pub fn with_shared_cache() -> Sandbox {
        Sandbox { cache: Path::new(env!("CARGO_TARGET_TMPDIR")).join("cache"), ..Sandbox::new() }
    }

    /// Runs one of `examples/`, which a plain `cargo test` builds.
    pub fn of_example(name: &str) -> Sandbox {
        let program = Path::new(PROGRAM).with_file_name("examples").join(name);
        assert!(program.exists(), "run `cargo build --examples` first");
        Sandbox { program, ..Sandbox::new() }
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A target's file, if the sandbox has one in a folder of that name, or else the name.
    pub fn target(&self, name: &str) -> String {
        let file = format!("{name}/target.toml");
        if self.path(&file).exists() { file } else { name.into() }
    }

    /// Replaces a text that must be in the file.
    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(name)).unwrap();
        assert!(text.contains(old), "{name} has no {old}");
        self.write(name, &text.replacen(old, new, 1));
    }

    /// Copies one of the folders in `examples/`.
    pub fn copy_example(&self, name: &str) {
        self.copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name), name);
    }

    /// Holds values against what `dbassay schema` prints for a kind.
    pub fn schema(&self, kind: &str) -> impl Fn(&Value) -> Result<(), String> + use<> {
        let schema = serde_json::from_str(&self.run(&format!("schema {kind}")).stdout).unwrap();
        let mut schemas = boon::Schemas::new();
        let mut compiler = boon::Compiler::new();
        compiler.add_resource("urn:schema", schema).unwrap();
        let index = compiler.compile("urn:schema", &mut schemas).unwrap();
        move |value| schemas.validate(value, index).map_err(|error| format!("{error:#}"))
    }

    pub fn program(&self) -> String {
        self.program.display().to_string()
    }

    pub fn cache(&self) -> &Path {
        &self.cache
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.command_of(&self.program, arguments)
    }

    pub fn command_of(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(shlex::split(arguments).unwrap())
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        for (name, _) in std::env::vars()
            .filter(|(name, _)| name.starts_with("PG") || name.starts_with("GITHUB_"))
        {
            command.env_remove(name);
        }
        command.env("XDG_CONFIG_HOME", self.path("config")).env("XDG_CACHE_HOME", &self.cache);
        command.env("TMPDIR", self.path("data"));
        command
    }

    pub fn start(&self, arguments: &str) -> Running {
        Running::start(&mut self.command(arguments))
    }

    /// Starts another program in the sandbox.
    pub fn tool(&self, program: &str, arguments: &str) -> Running {
        Running::start(&mut self.command_of(program.as_ref(), arguments))
    }

    pub fn run(&self, arguments: &str) -> Finished {
        self.start(arguments).finish()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).expect(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    /// These columns of each line of a CSV file.
    pub fn columns(&self, name: &str, heads: &str) -> Vec<String> {
        let reader = csv::Reader::from_path(self.path(name)).unwrap();
        let lines = reader.into_deserialize::<BTreeMap<String, String>>().map(Result::unwrap);
        let pick = |line: BTreeMap<String, String>| {
            heads.split(' ').map(|head| line[head].as_str()).collect::<Vec<_>>().join(",")
        };
        lines.map(pick).collect()
    }

    pub fn data_is_gone(&self) -> bool {
        fs::read_dir(self.path("data")).unwrap().next().is_none()
    }

    /// Copies a folder from anywhere into the sandbox.
    pub fn copy(&self, from: &Path, to: &str) {
        for entry in walkdir::WalkDir::new(from).into_iter().map(Result::unwrap) {
            let target = self.path(to).join(entry.path().strip_prefix(from).unwrap());
            if entry.file_type().is_dir() {
                fs::create_dir_all(target).unwrap();
            } else {
                fs::write(target, fs::read(entry.path()).unwrap()).unwrap();
            }
        }
    }

    /// Signals a run into `out`, and holds it to the method's deadlines.
    pub fn cancel(&self, running: Running, signal: Signal, out: &str) {
        let signalled = Instant::now();
        running.signal(signal);
        wait_for("the manifest", || self.path(out).join("manifest.json").exists());
        assert!(
            signalled.elapsed() < Duration::from_secs(5),
            "evidence took {:?}",
            signalled.elapsed()
        );
        let finished = running.finish().expect(128 + signal.as_raw(), "cancelled");
        assert!(
            signalled.elapsed() < Duration::from_secs(15),
            "the exit took {:?}",
            signalled.elapsed()
        );
        self.run(&format!("verify {out}")).expect(0, "cancelled");
        assert!(self.data_is_gone(), "{}", finished.text);
    }

    /// A case must have failed for the given cause, with no figures, in a run that still verifies.
    /// What a user's server said of it is in the unsigned file beside the run.
    pub fn expect_failure(&self, finished: Finished, case_file: &str, cause: &str) -> Value {
        finished.expect(1, cause);
        let case = self.json(case_file);
        assert_eq!((&case["status"], &case["summary"]), (&"failed".into(), &Value::Null));
        let run = Path::new(case_file).ancestors().nth(3).unwrap();
        let private = fs::read_to_string(self.path(&format!("{}.private.log", run.display())));
        let reasons = case["reason"].as_str().unwrap().to_owned() + &private.unwrap_or_default();
        assert!(reasons.contains(cause), "{reasons}");
        self.run(&format!("verify {}", run.display())).expect(0, "failed");
        case
    }
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let output = tempfile::tempdir().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        Running { child: command.stdout(file("out")).stderr(file("err")).spawn().unwrap(), output }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path().join(name)).unwrap()).into()
    }

    /// Waits until stderr has shown `text`.
    pub fn until(mut self, text: &str) -> Running {
        wait_for(text, || {
            let ended = self.child.try_wait().unwrap().is_some();
            let shown = self.read("err").contains(text);
            assert!(
                shown || !ended,
                "ended before {text}: {}{}",
                self.read("out"),
                self.read("err")
            );
            shown
        });
        self
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(mut self) -> Finished {
        wait_for("the exit", || self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap().code().unwrap_or(-1);
        Finished { status, text: self.read("out") + &self.read("err"), stdout: self.read("out") }
    }
}

impl Drop for Running {
    /// A test that fails must not leave a run behind.
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            self.signal(Signal::TERM);
            self.signal(Signal::CONT);
            let _ = self.child.wait();
        }
    }
}

impl Finished {
    #[track_caller]
    pub fn expect(self, status: i32, text: &str) -> Finished {
        assert!(
            self.status == status && self.text.contains(text),
            "wanted {status} and {text:?}, got {}:\n{}",
            self.status,
            self.text
        );
        self
    }
}

#[track_caller]
pub fn wait_for(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(600);
    while !done() {
        assert!(Instant::now() < deadline, "waited too long for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
