//! A guarantee is claimed only where all that a write depends on was seen.

use serde_json::json;

use crate::common::{Sandbox, TINY, wait_for};
use crate::docker::{docker, shared};
use crate::forge::set;
use crate::own_server::OwnServer;

const ALL: [u16; 3] = [5432, 5433, 5434];

fn with_quorum(sandbox: &Sandbox) -> OwnServer {
    let server = OwnServer::start(sandbox);
    server.set(5432, "synchronous_standby_names", "ANY 1 (*)");
    server
}

/// The guarantee that a run records, which must verify.
#[track_caller]
fn recorded(sandbox: &Sandbox, arguments: &str, status: i32) -> String {
    let _ = std::fs::remove_dir_all(sandbox.path("out"));
    sandbox.run(&format!("{arguments} --output out")).expect(status, "");
    sandbox.run("verify out").expect(0, "Verified");
    let cell = &sandbox.json("out/plan.json")["cells"][0]["cell"];
    let record = format!("out/postgres/{}/cell.json", cell.as_str().unwrap().replace('/', "-"));
    sandbox.json(&record)["guarantees"]["write"].as_str().unwrap().into()
}

fn on_three(server: &OwnServer, ports: &[u16]) -> String {
    format!("--cell doc/rf3 {TINY} --case create --url {}", server.url(ports))
}

#[test]
fn standbys_that_do_not_flush_or_were_not_seen_count_for_nothing() {
    let (_engine, sandbox) = shared();
    let server = with_quorum(&sandbox);
    assert_eq!(recorded(&sandbox, &on_three(&server, &ALL), 0), "flushed-on-two-of-three");
    server.set(5433, "fsync", "off");
    server.set(5434, "fsync", "off");
    assert_eq!(recorded(&sandbox, &on_three(&server, &ALL), 1), "flushed-on-one");
    assert_eq!(recorded(&sandbox, &on_three(&server, &[5432]), 0), "unknown");
}

#[test]
fn a_logical_subscriber_that_can_confirm_a_commit_is_no_copy() {
    let (_engine, sandbox) = shared();
    let server = with_quorum(&sandbox);
    server.subscribe("TABLE orders");
    assert_eq!(recorded(&sandbox, &on_three(&server, &ALL), 1), "flushed-on-one");
}

#[test]
fn a_commit_that_gave_up_on_its_standbys_fails_though_the_role_hides_warnings() {
    let (_engine, sandbox) = shared();
    let server = with_quorum(&sandbox);
    server.sql("ALTER ROLE visitor SET client_min_messages = error");
    let receivers = [5433, 5434].map(|port| {
        server.sql_at(&format!("port={port} dbname=shop"), "SELECT pid FROM pg_stat_wal_receiver")
    });
    let signal = |name: &str| {
        let command = format!("kill -{name} {}", receivers.join(" "));
        docker(&["exec", &server.name, "bash", "-c", &command])
    };
    let sizes = "--profile smoke --case create --operations 8000 --clients 1 --repetitions 1";
    let running = sandbox
        .start(&format!("--cell doc/rf3 {sizes} --url {} --output out", server.url(&ALL)))
        .until("phase=measure");
    signal("STOP");
    let cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    wait_for("a commit that waits", || server.sql(cancel) == "t");
    signal("CONT");
    let case = "out/postgres/doc-rf3/create.json";
    sandbox.expect_failure(running.finish(), case, "a commit did not wait for a standby");
}

#[test]
fn a_script_or_a_table_that_can_skip_the_flush_makes_the_guarantee_unknown() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    let write = |setup, script| {
        recorded(&sandbox, &(server.scripts(&sandbox, setup, script) + " --operations 32"), 0)
    };
    let table = Some("CREATE TABLE t (n int);");
    let insert = "INSERT INTO t VALUES (1);";
    assert_eq!(write(table, insert), "flushed-on-one");
    assert_eq!(write(table, "SET synchronous_commit = off;\nINSERT INTO t VALUES (1);"), "unknown");
    assert_eq!(write(Some("CREATE UNLOGGED TABLE t (n int);"), insert), "unknown");
    server.sql("CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler");
    assert_eq!(write(Some("CREATE TABLE t (n int) USING other;"), insert), "unknown");
    server.as_visitor("CREATE UNLOGGED TABLE t (n int)");
    assert_eq!(write(None, insert), "unknown");
    server.as_visitor(
        "ALTER TABLE t SET LOGGED;
         CREATE FUNCTION hurry() RETURNS text RETURN set_config('synchronous_commit', 'off', false)",
    );
    assert_eq!(write(None, "INSERT INTO t VALUES (length(hurry()));"), "unknown");
}

#[test]
fn pages_that_may_tear_are_weaker_than_the_baseline() {
    let (_engine, sandbox) = shared();
    let change = "--baseline postgres --set full_page_writes=off --runtime process";
    let run = format!("--cell doc/rf1 {TINY} --case create {change}");
    assert_eq!(recorded(&sandbox, &run, 0), "flushed-may-tear");
    sandbox
        .run("compare out out --target postgres-baseline,postgres")
        .expect(0, "write guarantee: flushed-on-one against flushed-may-tear");
}

#[test]
fn each_servers_guarantee_is_derived_again_from_what_it_reported() {
    let (_engine, sandbox) = shared();
    for (target, family, pointer, value) in [
        ("postgres", "doc", "/durability/unflushed", json!(2)),
        ("valkey", "doc", "/server/settings/appendonly", json!("no")),
        ("mongodb", "doc", "/durability/voters/1", json!("in-memory")),
        ("rabbitmq", "queue", "/durability/flushes", json!(false)),
    ] {
        let case = if family == "doc" { "--case create" } else { "" };
        let run = format!("--cell {family}/rf3 --target {target} {TINY} {case} --runtime process");
        sandbox.run(&format!("{run} --output {target}")).expect(0, "flushed-on-two-of-three");
        sandbox.run(&format!("verify {target}")).expect(0, "Verified");
        set(&sandbox.path(target), "cell.json", pointer, value);
        sandbox.run(&format!("verify {target}")).expect(1, "`guarantees` are flushed-on-two-of");
    }
}
