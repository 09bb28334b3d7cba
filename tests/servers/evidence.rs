//! Evidence under a power cut and a kill, and what it says of a node's log, memory and disk.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use crate::builds::own_build;
use crate::common::{Sandbox, TINY};
use crate::docker::{docker, shared, with_own_image};

const PLAN: &str = r#"targets = ["sqlite"]
[[measure]]
cells = ["doc/rf1"]
profile = "smoke"
cases = ["create"]
records = 20
operations = 20
repetitions = 1
"#;

/// Unmounted when it is dropped.
pub struct Mount(pub PathBuf);

impl Mount {
    pub fn new(sandbox: &Sandbox, arguments: &str, at: PathBuf) -> Mount {
        fs::create_dir_all(&at).unwrap();
        assert!(
            sandbox.command_of("mount".as_ref(), arguments).arg(&at).status().unwrap().success()
        );
        Mount(at)
    }
}

impl Drop for Mount {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
fn runs_cohorts_and_the_key_are_on_the_disk_when_their_command_ends() {
    let _engine = shared().0;
    let sandbox = Sandbox::new();
    sandbox.write("plan.toml", PLAN);
    sandbox.tool("mkfs.ext4", "-q -F disk.img 16M").finish().expect(0, "");
    let _disk = Mount::new(&sandbox, "-o loop,commit=600 disk.img", sandbox.path("config"));
    // The device's file holds only what the filesystem has sent to it.
    let after_a_power_cut = |folder: &str, said: &str| {
        fs::copy(sandbox.path("disk.img"), sandbox.path("copy.img")).unwrap();
        let _copy = Mount::new(&sandbox, "-o loop copy.img", sandbox.path("copy"));
        sandbox.run(&format!("verify copy/{folder}")).expect(0, said);
        for key in ["dbassay/key", "dbassay/key.pub"] {
            let [was, is] = ["config", "copy"].map(|disk| fs::read(sandbox.path(disk).join(key)));
            assert_eq!(was.unwrap(), is.unwrap());
        }
        fs::remove_file(sandbox.path("copy.img")).unwrap();
    };
    sandbox.run("--plan plan.toml --job sqlite-rf1 --output config/new/run").expect(0, "");
    after_a_power_cut("new/run", "1 qualified");
    sandbox.run("aggregate config/new/run --plan plan.toml --output config/cohort").expect(0, "");
    after_a_power_cut("cohort", "");
    let timed = "--cell doc/rf1 --target sqlite --profile smoke --case read-update-50 \
                 --records 100 --duration 10min --output config/cancelled";
    sandbox.cancel(sandbox.start(timed).until("phase=load"), Signal::TERM, "config/cancelled");
    after_a_power_cut("cancelled", "1 cancelled");
}

#[test]
fn a_finished_case_verifies_wherever_the_run_is_killed_as_it_signs_its_cell_again() {
    // The record of a server's cell gains its samples at the end.
    let (_engine, sandbox) = shared();
    let traced = |options: &str, out: &str| {
        let run =
            format!("{} --cell doc/rf1 --case create {TINY} --output {out}", sandbox.program());
        sandbox.tool("strace", &format!("-o trace -e trace=rename {options} {run}")).finish()
    };
    traced("", "whole").expect(0, "");
    let trace = fs::read_to_string(sandbox.path("trace")).unwrap();
    let renames = (1..).zip(trace.lines().filter(|line| line.starts_with("rename(")));
    let late = renames.skip_while(|(_, line)| !line.contains("create.json"));
    let late: Vec<_> = late.filter(|(_, line)| line.contains("cell.json")).collect();
    assert!(late.len() >= 2, "{trace}");
    // Before the first of them, nothing has changed.
    for (number, _) in &late[1..] {
        traced(&format!("-e inject=rename:signal=KILL:when={number}"), &number.to_string());
        let found = sandbox.run(&format!("verify {number}")).expect(1, "add up: 1.");
        assert!(!found.text.contains("cell.json"), "{}", found.text);
    }
}

#[test]
fn a_long_log_keeps_its_start_and_its_end_and_says_that_it_is_cut() {
    let (_engine, sandbox) = shared();
    own_build(&sandbox, "seq -f 'line %0100g' 12000");
    for runtime in ["docker", "process"] {
        let options = format!("--programs build --runtime {runtime} --output {runtime}");
        sandbox.run(&format!("--cell doc/rf1 --case create {TINY} {options}")).expect(0, "");
        let log = sandbox.path(&format!("{runtime}/postgres/doc-rf1/logs/n1.log"));
        let log = fs::read_to_string(log).unwrap();
        let has = |line: u32| log.contains(&format!("line {line:0100}\n"));
        assert_eq!([1, 12000].map(has), [true; 2], "{runtime}");
        assert!(!(1..12000).step_by(100).all(has) && log.contains("its middle is cut out here"));
    }
}

#[test]
fn a_backend_that_is_killed_for_memory_is_named() {
    let (_engine, sandbox) = shared();
    let greedy =
        "SELECT length(string_agg(repeat('x', 1000000), '')) FROM generate_series(1, 900);";
    sandbox.write("greedy.sql", greedy);
    let finished = sandbox.run(
        "--cell sql/rf1 --script greedy.sql --runtime docker --memory 512M --profile smoke \
         --clients 1 --operations-per-client 1 --repetitions 1 --output out",
    );
    let cause = "the kernel has killed a process of node n1 for lack of memory";
    let plan = sandbox.json("out/plan.json");
    let case = plan["cells"][0]["cases"][0]["case"].as_str().unwrap();
    sandbox.expect_failure(finished, &format!("out/postgres/sql-rf1/{case}.json"), cause);
}

#[test]
fn a_user_who_cannot_enter_the_volumes_still_learns_their_filesystem() {
    let (_engine, first) = shared();
    let sandbox = with_own_image(&first);
    let _apart = Mount::new(&sandbox, "-t tmpfs tmpfs", sandbox.path("data"));
    fs::copy(sandbox.program(), sandbox.path("dbassay")).unwrap();
    sandbox.tool("chown", "-R 65534 .").finish().expect(0, "");
    let group = fs::metadata("/var/run/docker.sock").unwrap().gid();
    let run = format!("--cell doc/rf1 --case create {TINY} --runtime docker --output out");
    let as_nobody = format!("--reuid 65534 --regid {group} --clear-groups ./dbassay {run}");
    sandbox.tool("setpriv", &as_nobody).finish().expect(0, "");
    let root = docker(&["info", "--format", "{{.DockerRootDir}}"]);
    let kind = sandbox.tool("findmnt", &format!("-no FSTYPE -T {root}/volumes")).finish().stdout;
    let cell = sandbox.json("out/postgres/doc-rf1/cell.json");
    assert_eq!(cell["filesystem"].as_str(), kind.lines().last());
    assert!(cell["null_reasons"]["probe_before.flushes_per_second"].is_string());
}
