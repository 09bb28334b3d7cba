//! The fault `power-cut` and the flush control.

use std::fs;
use std::path::Path;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::builds::own_build;
use crate::common::{Running, Sandbox, TINY, wait_for};
use crate::crashes::survives;
use crate::docker::{alone, belongings, processes, shared};
use crate::drivers;
use crate::forge::set;

const FAULT: &str = "--profile smoke --clients 4";
const CREATE: &str = "--case create --flush-control on";

/// The mounts and the loop devices of a sandbox's runs.
pub fn disks(sandbox: &Sandbox) -> usize {
    let data = sandbox.path("data").display().to_string();
    let devices = fs::read_dir("/sys/block").unwrap().flatten();
    let files =
        devices.flat_map(|device| fs::read_to_string(device.path().join("loop/backing_file")));
    let all = fs::read_to_string("/proc/mounts").unwrap() + &files.collect::<String>();
    all.lines().filter(|line| line.contains(&data)).count()
}

/// A library that makes every flush call succeed at once.
fn no_flushes(sandbox: &Sandbox) -> String {
    sandbox.write("lie.c", "int fsync(int f) { return 0; }\nint fdatasync(int f) { return 0; }\n");
    sandbox.tool("cc", "-shared -fPIC -o lie.so lie.c").finish().expect(0, "");
    sandbox.path("lie.so").display().to_string()
}

pub fn survives_a_kill_and_not_a_power_cut(
    sandbox: &Sandbox,
    target: &str,
    options: &str,
) -> Value {
    let run = format!("--cell fault --target {} {FAULT} {options}", sandbox.target(target));
    let finished = sandbox.run(&format!("{run} --output {target}-weak"));
    let cell = format!("{target}-weak/{target}/fault-rf1");
    assert_eq!(
        sandbox.json(&format!("{cell}/kill-all.json"))["status"],
        "qualified",
        "{}",
        finished.text
    );
    let case =
        sandbox.expect_failure(finished, &format!("{cell}/power-cut.json"), "writes were lost");
    assert!(case["repetitions"][0]["fault"]["lost"].as_u64() > Some(0));
    sandbox.json(&format!("{cell}/cell.json"))
}

#[test]
fn postgres_without_fsync_survives_a_kill_and_not_a_power_cut() {
    let (_engine, sandbox) = shared();
    let weak = "--set fsync=off --flush-control on";
    let cell = survives_a_kill_and_not_a_power_cut(&sandbox, "postgres", weak);
    let control = &cell["flush_control"];
    assert_eq!(
        [&cell["guarantees"]["write"], &control["outcome"], &control["reason"]],
        ["not-flushed", "not-run", "the server promises no flush"]
    );
    wait_for("the disks to go", || disks(&sandbox) == 0);
}

#[test]
#[ignore = "slow: the other servers' unsafe settings"]
fn so_does_each_other_server_with_its_own_unsafe_setting() {
    let (_engine, sandbox) = shared();
    for target in ["redis", "valkey"] {
        survives_a_kill_and_not_a_power_cut(&sandbox, target, "--set appendfsync=no");
    }

    // No key of rabbitmq.conf has this setting.
    let launcher = "#!/bin/sh\necho '[{ra, [{wal_sync_method, none}]}].' >advanced.config\n\
                    exec \"${PATH#*:}/../lib/rabbitmq/sbin/rabbitmq-server\"\n";
    for folder in ["build/bin", "build/lib/rabbitmq/sbin"] {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
        sandbox.write(&format!("{folder}/rabbitmq-server"), launcher);
    }
    sandbox.tool("chmod", "-R a+rx build").finish().expect(0, "");
    survives_a_kill_and_not_a_power_cut(&sandbox, "rabbitmq", "--programs build");

    sandbox.copy_example("etcd");
    sandbox.edit("etcd/target.toml", r#""--name="#, r#""--unsafe-no-fsync", "--name="#);
    survives_a_kill_and_not_a_power_cut(&sandbox, "etcd", "");

    // It then holds writes in its own memory, so a kill loses them too.
    let weak = "--target opensearch --set index.translog.durability=async --case power-cut";
    let finished = sandbox.run(&format!("--cell fault {FAULT} {weak} --output out"));
    sandbox.expect_failure(finished, "out/opensearch/fault-rf1/power-cut.json", "were lost");
}

#[test]
fn a_server_whose_flush_calls_do_nothing_fails_the_control_and_is_never_measured() {
    let (_engine, sandbox) = shared();
    own_build(&sandbox, &format!("export LD_PRELOAD={}", no_flushes(&sandbox)));
    let run = format!("--cell doc,ingest {TINY} --programs build --flush-control on --output out");
    let finished = sandbox.run(&run).expect(1, "writes unknown (failed its test)");
    assert_eq!(finished.text.matches(", flush control\n").count(), 1);
    let case = sandbox.expect_failure(finished, "out/postgres/doc-rf1/create.json", "were lost");
    assert_eq!(case["repetitions"], json!([]));
    let cell = sandbox.json("out/postgres/ingest-rf1/cell.json");
    let control = &cell["flush_control"];
    assert!(control["outcome"] == "failed" && control["lost"].as_u64() > Some(0), "{control}");
    assert_eq!(cell["server"]["settings"]["fsync"], "on");
    sandbox.run("report out --output site").expect(0, "");
    assert!(fs::read_to_string(sandbox.path("site/report.md")).unwrap().contains("FAILED"));
    wait_for("the disks to go", || disks(&sandbox) == 0 && sandbox.data_is_gone());
}

#[test]
fn standbys_whose_flush_calls_do_nothing_fail_it_though_the_primary_repairs_them() {
    let (_engine, sandbox) = shared();
    let library = no_flushes(&sandbox);
    own_build(&sandbox, &format!("[ -f cluster/standby.signal ] && export LD_PRELOAD={library}"));
    let run = format!("--cell doc/rf3 {TINY} {CREATE} --programs build --output out");
    let cause = "survived on fewer than two copies, where writes are flushed-on-two-of-three";
    sandbox.expect_failure(sandbox.run(&run), "out/postgres/doc-rf3/create.json", cause);
    let control = &sandbox.json("out/postgres/doc-rf3/cell.json")["flush_control"];
    assert!(control["lost"] == 0 && control["writes_by_copies"][1].as_u64() > Some(0), "{control}");
}

#[test]
fn sqlite_loses_nothing_unless_its_flush_calls_do_nothing() {
    let sandbox = Sandbox::new();
    let faults = survives(&sandbox, "sqlite", 1, "");
    assert!(faults["power-cut"]["recovery_seconds"].is_f64());
    let library = no_flushes(&sandbox);
    let lying = |options: &str| {
        let mut run = sandbox.command(&format!("--cell doc --target sqlite {TINY} {options}"));
        Running::start(run.env("LD_PRELOAD", &library)).finish()
    };
    lying("--case create").expect(0, "flushed-on-one (from the settings)");
    let mut versus = sandbox.command(&format!("versus sqlite sqlite --cell fault {FAULT}"));
    Running::start(versus.env("LD_PRELOAD", &library))
        .finish()
        .expect(1, "sqlite-1 and sqlite-2 lost acknowledged writes.");
    let finished = lying(&format!("{CREATE} --output out"));
    sandbox.expect_failure(finished, "out/sqlite/doc-rf1/create.json", "the flush control failed");
}

#[test]
fn a_target_whose_data_is_elsewhere_is_not_called_tested() {
    let sandbox = drivers::sandbox();
    sandbox.edit("driven/driver.py", r#""flushed_copies": 0"#, r#""flushed_copies": 1"#);
    sandbox.edit("driven/driver.py", "{r['folder'] or r['url']}/db", "../db");
    // Servers that a smoke cell shares must not start before the control.
    let measure = |cell, profile| {
        format!(
            "[[measure]]\ncells = ['{cell}']\nprofile = '{profile}'\nclients = [2]\nrecords = 20\noperations = 20\nrepetitions = 1\n"
        )
    };
    let cells = measure("doc", "smoke") + &measure("ingest", "standard");
    sandbox.write("plan.toml", &format!("targets = ['driven/target.toml']\n{cells}"));
    let cause = "must keep its data in its node's folder";
    let finished = sandbox.run("--plan plan.toml --job driven-rf1").expect(0, cause);
    assert!(!finished.text.contains("(tested)"));
    let place = |line| finished.text.find(line).unwrap();
    assert!(place("ingest/rf1, flush control") < place("doc/rf1, runtime"));
    let required = format!("--cell doc --target driven/target.toml {TINY} {CREATE} --output out");
    sandbox.expect_failure(sandbox.run(&required), "out/driven/doc-rf1/create.json", cause);
}

#[test]
fn each_contender_is_tested_once_beyond_smoke_and_then_measured_on_the_real_disk() {
    let (_engine, sandbox) = shared();
    let sizes = "--case random-read --records 100 --repetitions 2 --duration 500ms";
    let running = sandbox.start(&format!("versus postgres sqlite {sizes} --output out"));
    let running = running.until("phase=measure");
    running.signal(Signal::STOP);
    let while_measuring = disks(&sandbox);
    running.signal(Signal::CONT);
    let finished = running.finish().expect(0, "");
    assert_eq!(while_measuring, 0);
    assert_eq!(finished.text.matches(", flush control\n").count(), 2);
    assert_eq!(finished.stdout.matches("flushed-on-one (tested)").count(), 2);
    sandbox.run("report out --output site").expect(0, "");
    assert!(fs::read_to_string(sandbox.path("site/index.html")).unwrap().contains("(tested)"));

    for (file, pointer, value, cause) in [
        ("cell.json", "/flush_control/lost", json!(1), "not by its counts"),
        ("cell.json", "/flush_control/outcome", json!("failed"), "the flush control failed"),
        ("cell.json", "/flush_control", Value::Null, "`flush_control` is null"),
        ("plan.json", "/flush_control", json!("off"), "where none can have run"),
    ] {
        sandbox.copy(&sandbox.path("out"), "forged");
        set(&sandbox.path("forged"), file, pointer, value);
        sandbox.run("verify forged").expect(1, cause);
    }
}

#[test]
fn without_root_a_power_cut_is_unavailable_and_a_plan_that_requires_one_does_not_start() {
    let sandbox = Sandbox::new();
    let plan = "targets = ['sqlite']\n[[measure]]\ncells = ['fault']\nprofile = 'smoke'\ncases = ['power-cut']\n";
    sandbox.write("free.toml", plan);
    sandbox.write("strict.toml", &format!("flush_control = 'on'\n{plan}"));
    fs::copy(sandbox.program(), sandbox.path("dbassay")).unwrap();
    sandbox.tool("chown", "-R 65534 .").finish().expect(0, "");
    let as_nobody = |arguments: &str| {
        let command = format!("--reuid 65534 --regid 65534 --clear-groups ./dbassay {arguments}");
        sandbox.tool("setpriv", &command).finish()
    };
    as_nobody("--plan free.toml --job sqlite-rf1 --output free")
        .expect(0, "unavailable: a power cut needs root");
    as_nobody("aggregate free --plan free.toml --output cohort").expect(0, "");
    as_nobody("--plan strict.toml --job sqlite-rf1 --output strict").expect(2, "needs root");
    assert!(!sandbox.path("strict").exists());
    as_nobody("versus sqlite 'sqlite --name again' --cell fault --profile smoke")
        .expect(0, "again lost no acknowledged write")
        .expect(0, "a power cut needs root");
    let small = "--cell doc --target sqlite --case create --records 20 --operations 20";
    as_nobody(small).expect(0, "no flush control: a power cut needs root");
    as_nobody("versus sqlite sqlite --case create --records 20 --duration 100ms --repetitions 1")
        .expect(0, "sqlite-1 and sqlite-2: no flush control: a power cut needs root");

    sandbox
        .run("--cell doc --url postgres://me@127.0.0.1:1/none --flush-control on --dry-run")
        .expect(2, "never loses power");

    // Root in a container has the devices, and may not mount.
    let confined = format!("--bounding-set -sys_admin ./dbassay {small} --flush-control on");
    sandbox.tool("setpriv", &confined).finish().expect(2, "cannot mount");
    wait_for("the loop device to go", || disks(&sandbox) == 0 && sandbox.data_is_gone());
}

#[test]
fn no_disk_outlives_a_signal_or_a_kill_and_clean() {
    let (_engine, sandbox) = alone();
    let is_gone = || disks(&sandbox) == 0 && processes(&sandbox) == 0 && sandbox.data_is_gone();
    for (number, options) in
        ["--runtime docker", "--runtime process", "--target sqlite"].iter().enumerate()
    {
        let fault =
            format!("--cell fault --case power-cut {FAULT} {options} --output killed-{number}");
        let running = sandbox.start(&fault).until("phase=measure");
        let runner = running.id();
        running.signal(Signal::KILL);
        running.finish();
        assert_eq!(disks(&sandbox), 2);
        sandbox.run("clean").expect(0, "removed folder");
        wait_for("the disks to go", is_gone);
        assert_eq!(belongings(runner), [""; 0]);
    }
    let running = sandbox.start(&format!("--cell doc/rf3 {TINY} {CREATE} --output out"));
    let running = running.until("flush control");
    wait_for("three disks", || disks(&sandbox) == 6);
    sandbox.cancel(running, Signal::TERM, "out");
    wait_for("the disks to go", is_gone);
    assert_eq!(
        sandbox.json("out/postgres/doc-rf3/cell.json")["flush_control"]["outcome"],
        "not-run"
    );
}

#[test]
fn a_filesystem_that_is_put_in_the_place_of_a_nodes_disk_is_left_alone() {
    let (_engine, sandbox) = shared();
    let tool =
        |program, arguments: &str| _ = sandbox.tool(program, arguments).finish().expect(0, "");
    tool("mkfs.ext4", "-q -F theirs.img 16M");
    let fault = format!("--cell fault --case power-cut {FAULT} --target sqlite --output out");
    let running = sandbox.start(&fault).until("phase=measure");
    running.signal(Signal::STOP);
    let folders = fs::read_dir(sandbox.path("data")).unwrap().flatten();
    let node = folders.map(|scratch| scratch.path().join("n1")).find(|node| node.exists()).unwrap();
    tool("mount", &format!("-o loop theirs.img {}", node.display()));
    fs::write(node.join("unflushed"), "theirs").unwrap();
    running.signal(Signal::CONT);
    let finished = running.finish();
    let is_kept =
        |node: &Path| fs::read(node.join("unflushed")).is_ok_and(|text| text == b"theirs");
    let works = is_kept(&node) && fs::write(node.join("later"), "too").is_ok();
    tool("umount", &node.display().to_string());
    assert!(works);
    finished
        .expect(1, "is not on the disk that this run made")
        .expect(1, "another filesystem is mounted");
    sandbox.run("clean").expect(0, "");
    wait_for("the disk to go", || disks(&sandbox) == 0);
}
