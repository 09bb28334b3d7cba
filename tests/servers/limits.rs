//! Each limit that is planted is named. These run alone, since a neighbour would be the limit.

use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{major, minor};
use serde_json::{Value, json};

use crate::bystander::assert_unpublished;
use crate::common::{Running, Sandbox};
use crate::docker::{alone, container, docker, psql};
use crate::forge::set;
use crate::own_server::OwnServer;

const SHORT: &str = "--profile smoke --repetitions 1 --duration 3s";
const TABLE: &str = "CREATE TABLE t AS SELECT 1 AS id, 0 AS n;";
/// The row stays locked for so long that no disk and no CPU is the limit.
const HOT_ROW: &str = "BEGIN;\nUPDATE t SET n = n + 1;\nSELECT pg_sleep(0.004);\nCOMMIT;";

fn scripts(sandbox: &Sandbox, setup: &str, script: &str) -> String {
    sandbox.write("setup.sql", setup);
    sandbox.write("work.sql", script);
    format!("--setup setup.sql --script work.sql {SHORT}")
}

/// From now on, the first node may read, or write, only 300 times a second.
fn slow_disk(running: &Running, what: &str) {
    let node = container(running, "n1", "running");
    let said =
        docker(&["inspect", "--format", "{{.State.Pid}} {{(index .Mounts 0).Source}}", &node]);
    let (id, volume) = said.split_once(' ').unwrap();
    let device = fs::metadata(volume).unwrap().dev();
    let mut disk =
        fs::canonicalize(format!("/sys/dev/block/{}:{}", major(device), minor(device))).unwrap();
    if disk.join("partition").exists() {
        disk.pop();
    }
    let disk = fs::read_to_string(disk.join("dev")).unwrap();
    let groups = fs::read_to_string(format!("/proc/{id}/cgroup")).unwrap();
    let group = |controller| groups.lines().find_map(|line| Some(line.split_once(controller)?.1));
    let (file, limit) = match group(":blkio:") {
        Some(path) => (format!("blkio{path}/blkio.throttle.{what}_iops_device"), "300".into()),
        None => (format!("{}/io.max", group("::").unwrap()), format!("{what:.1}iops=300")),
    };
    fs::write(format!("/sys/fs/cgroup/{file}"), format!("{} {limit}", disk.trim())).unwrap();
}

/// Returns the repetition.
#[track_caller]
fn expect_limit(sandbox: &Sandbox, running: Running, file: &str, kind: &str, words: &str) -> Value {
    running.finish().expect(0, words);
    let repetition = sandbox.json(file)["repetitions"][0].take();
    assert_eq!(repetition["limit"]["kind"], kind, "{}", repetition["limit"]);
    sandbox.run(&format!("verify {}", file.split('/').next().unwrap())).expect(0, "qualified");
    repetition
}

#[test]
fn planted_limits_of_postgresql_are_named() {
    let (_engine, sandbox) = alone();
    let planted = |out: &str, setup: &str, script: &str, options: &str| {
        sandbox.start(&format!("{} {options} --output {out}", scripts(&sandbox, setup, script)))
    };
    let named = |out: &str, running, kind, words| {
        expect_limit(&sandbox, running, &format!("{out}/postgres/sql-rf1/script.json"), kind, words)
    };
    let heavy = "SELECT sum(i) FROM generate_series(1, 100000) i";
    named(
        "cpu",
        planted("cpu", TABLE, heavy, "--clients 4"),
        "server-cpu",
        "the server's CPU (busy",
    );

    let running = planted("flush", TABLE, "INSERT INTO t VALUES (2, 0)", "--clients 1")
        .until("phase=measure");
    slow_disk(&running, "write");
    psql(&container(&running, "n1", "running"), "CHECKPOINT").unwrap();
    let done = named("flush", running, "flush", "waiting for the log's flush");
    let counters = &done["activity"].as_array().unwrap().last().unwrap()["counters"];
    let flushes = counters["log-flushes"].as_f64().unwrap()
        / done["operations"]["work.sql"]["acknowledged"].as_f64().unwrap();
    assert!((0.9..1.1).contains(&flushes), "{counters}");
    sandbox.run("report flush --output site").expect(0, "");
    let page = fs::read_to_string(sandbox.path("site/index.html")).unwrap();
    for words in ["the limit is flushing", "log bytes", "fitted in the server", "made 1 checkpoint"]
    {
        assert!(page.contains(words), "{words}");
    }

    // Each row has a page, which neither the server's small cache nor the kernel's keeps.
    let large = "CREATE TABLE t (id int PRIMARY KEY, pad char(900)) WITH (fillfactor = 10);
        INSERT INTO t SELECT generate_series(1, 3000), '';";
    let read = "\\set id random(1, 3000)\nSELECT pad FROM t WHERE id = :id";
    let uncached = "--clients 4 --set shared_buffers=1MB --set debug_io_direct=data";
    let running = planted("read", large, read, uncached).until("phase=measure");
    slow_disk(&running, "read");
    named("read", running, "disk-read", "waiting for reads from disk");

    let idle = "SELECT 1;\n\\sleep 2 ms";
    named("idle", planted("idle", TABLE, idle, "--clients 2"), "round-trip", "add clients");
    let asleep = "SELECT pg_sleep(0.01)";
    named(
        "asleep",
        planted("asleep", TABLE, asleep, "--clients 2"),
        "unknown",
        "waiting for something else",
    );

    for (pointer, value, cause) in [
        ("/repetitions/0/limit/kind", json!("lock"), "limit.kind is"),
        ("/repetitions/0/limit", json!(null), "limit is null"),
        ("/repetitions/0/servers/0/cpu_seconds", json!(0.1), "does not end with its `servers`"),
    ] {
        sandbox.copy(&sandbox.path("cpu"), "forged");
        set(&sandbox.path("forged"), "script.json", pointer, value);
        sandbox.run("verify forged").expect(1, cause);
    }
}

#[test]
fn a_slowed_standby_is_named() {
    let (_engine, sandbox) = alone();
    let running = sandbox
        .start(&format!("--cell doc/rf3 --case create --clients 4 {SHORT} --output out"))
        .until("phase=load");
    for standby in ["n2", "n3"] {
        docker(&["update", "--cpu-quota=2000", &container(&running, standby, "running")]);
    }
    expect_limit(
        &sandbox,
        running,
        "out/postgres/doc-rf3/create.json",
        "replication",
        "waiting for a follower",
    );
}

#[test]
fn a_sweep_on_a_users_server_ends_in_what_it_can_take_and_why() {
    let (_engine, sandbox) = alone();
    let server = OwnServer::start(&sandbox);
    let before = server.contents();
    let work = scripts(&sandbox, TABLE, HOT_ROW);
    let run =
        format!("{work} --url {} --clients 1,60 --p99 200ms --output out", server.url(&[5432]));
    let answer = "up to 1 client keeps p99 under 200 ms";
    let said = sandbox.run(&run).expect(0, answer);
    said.expect(0, "beyond that, the limit is locking (at 60 clients, waiting for row locks");
    sandbox.run("report out --output site").expect(0, answer);
    assert_unpublished(&sandbox, "out");
    assert_eq!(server.contents(), before);
    assert!(!server.log().contains("ERROR"), "{}", server.log());
}

#[test]
fn servers_without_wait_events_have_their_limits_named_too() {
    let (_engine, sandbox) = alone();
    let running = sandbox.start(&format!(
        "--target mongodb --cell query --case complex --records 20000 {SHORT} --output cpu"
    ));
    let done = expect_limit(
        &sandbox,
        running,
        "cpu/mongodb/query-rf1/complex.json",
        "server-cpu",
        "the server's CPU",
    );
    assert!(
        done["activity"][0]["counters"]["page-reads"].as_f64() > Some(0.0),
        "{}",
        done["activity"]
    );

    for target in ["valkey", "mongodb"] {
        let run = format!(
            "--target {target} --cell doc --case create --clients 1 {SHORT} --output {target}"
        );
        let running = sandbox.start(&run).until("phase=warmup");
        slow_disk(&running, "write");
        let file = format!("{target}/{target}/doc-rf1/create.json");
        expect_limit(&sandbox, running, &file, "flush", "the limit is flushing");
    }
}
