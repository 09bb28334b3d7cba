//! Each limit that is planted is named. These run alone, since a neighbour would be the limit.

use serde_json::{Value, json};

use crate::bystander::assert_unpublished;
use crate::common::{Running, Sandbox};
use crate::docker::{alone, container, docker, psql};
use crate::forge::set;
use crate::own_server::OwnServer;

const SHORT: &str = "--profile smoke --repetitions 1 --duration 2s";
const TABLE: &str = "CREATE TABLE t AS SELECT 1 AS id, 0 AS n;";
/// The row stays locked for so long that no disk and no CPU is the limit.
const HOT_ROW: &str = "BEGIN;\nUPDATE t SET n = n + 1;\nSELECT pg_sleep(0.004);\nCOMMIT;";

fn scripts(sandbox: &Sandbox, setup: &str, script: &str) -> String {
    sandbox.write("setup.sql", setup);
    sandbox.write("work.sql", script);
    format!("--setup setup.sql --script work.sql {SHORT}")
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

    // The delay is a part of the flush, and makes any disk slow enough.
    let slow = "--clients 1 --set commit_delay=3000 --set commit_siblings=0";
    let running = planted("flush", TABLE, "INSERT INTO t VALUES (2, 0)", slow);
    let running = running.until("phase=measure");
    psql(&container(&running, "n1", "running"), "CHECKPOINT").unwrap();
    let done = named("flush", running, "flush", "waiting for the log's flush");
    let counters = &done["activity"].as_array().unwrap().last().unwrap()["counters"];
    let flushes = counters["log-flushes"].as_f64().unwrap()
        / done["operations"]["work.sql"]["acknowledged"].as_f64().unwrap();
    assert!((0.9..1.1).contains(&flushes), "{counters}");
    sandbox.run("report flush --output site").expect(0, "");
    let page = std::fs::read_to_string(sandbox.path("site/index.html")).unwrap();
    for words in [
        "the limit is flushing",
        "log flushes an operation",
        "fitted in the server",
        "made 1 checkpoint",
    ] {
        assert!(page.contains(words), "{words}");
    }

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
        format!("{work} --url {} --clients 1,40 --p99 100ms --output out", server.url(&[5432]));
    let answer = "up to 1 client keeps p99 under 100 ms";
    let said = sandbox.run(&run).expect(0, answer);
    said.expect(0, "beyond that, the limit is locking (at 40 clients, waiting for row locks");
    sandbox.run("report out --output site").expect(0, answer);
    assert_unpublished(&sandbox, "out");
    assert_eq!(server.contents(), before);
    assert!(!server.log().contains("ERROR"), "{}", server.log());
}

#[test]
fn the_cpu_of_mongodb_and_the_flush_of_valkey_are_seen() {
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

    // How much of the time that is depends on the disk.
    sandbox
        .run(&format!(
            "--target valkey --cell doc --case create --clients 1 {SHORT} --output flush"
        ))
        .expect(0, "the limit is");
    let shares =
        &sandbox.json("flush/valkey/doc-rf1/create.json")["repetitions"][0]["limit"]["shares"];
    assert!(shares["flush"].as_f64() > Some(0.02), "{shares}");
}
