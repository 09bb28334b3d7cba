//! The protocol of drivers, with one in Python that keeps every family in SQLite.

use std::collections::BTreeSet;
use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::{Finished, Running, Sandbox, wait_for};
use crate::conformance::like_sqlite;
use crate::docker::processes_in;
use crate::forge::set;

const FILE: &str = "driven/target.toml";
const TARGET: &str = "name = 'driven'
[driver]
protocol = 1
command = 'python3 driver.py'
[families]
doc = 'a row'
query = 'a row'
graph = 'a row for each vertex'
stream = 'a row for each event'
vector = 'a row, and no index'
";
/// The driver misbehaves at record 250.
const CREATE: &str = "--cell doc --case create --profile smoke --records 240 --operations 40 --repetitions 1 --clients 2";

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("driven")).unwrap();
    sandbox.write(FILE, TARGET);
    sandbox.write("driven/driver.py", include_str!("sqlite_driver.py"));
    sandbox
}

fn assert_reaped(sandbox: &Sandbox) {
    assert!(processes_in(&sandbox.path("driven")) == 0 && sandbox.data_is_gone());
}

fn with_trick(sandbox: &Sandbox, trick: &str, arguments: &str) -> Finished {
    let finished = Running::start(sandbox.command(arguments).env("TRICK", trick)).finish();
    assert_reaped(sandbox);
    finished
}

#[test]
fn every_family_conforms_through_a_driver_and_every_line_fits_the_schema() {
    let sandbox = sandbox();
    fs::create_dir(sandbox.path("lines")).unwrap();
    sandbox.edit(FILE, "'python3", "'env EXCHANGES=../lines python3");
    let cell = like_sqlite(&sandbox, "driven", 1, "");
    assert_eq!(cell["guarantees"]["write"], "not-flushed");
    assert_reaped(&sandbox);

    let fits = sandbox.schema("driver");
    let mut seen = BTreeSet::new();
    for file in fs::read_dir(sandbox.path("lines")).unwrap() {
        for line in fs::read_to_string(file.unwrap().path()).unwrap().lines() {
            let line: Value = serde_json::from_str(line).unwrap();
            fits(&line).unwrap();
            seen.extend(line["op"].as_str().map(String::from));
        }
    }
    assert!(
        fits(&json!({ "seq": 1, "op": "doc.read" })).is_err()
            && fits(&json!({ "seq": 1 })).is_err()
    );
    let manual = include_str!("../../docs/target-files.md");
    let is_described = |op: &&String| {
        let general = op.split_once('.').map(|(_, action)| format!("`FAMILY.{action}`"));
        manual.contains(&format!("`{op}`"))
            || general.is_some_and(|general| manual.contains(&general))
    };
    // All but `setup` and `hazards`, which are for servers.
    assert_eq!(seen.iter().filter(is_described).count(), 33, "{seen:?}");
}

fn fails(trick: &str, cause: &str) {
    let sandbox = sandbox();
    let finished = with_trick(&sandbox, trick, &format!("{CREATE} --target {FILE} --output out"));
    let case = sandbox.expect_failure(finished, "out/driven/doc-rf1/create.json", cause);
    let last = if trick == "never-listens" { "no module named mydb" } else { "about to misbehave" };
    let reason = case["reason"].as_str().unwrap();
    assert!(
        reason.split_once("the driver's stderr ends:").is_some_and(|(_, end)| end.contains(last)),
        "{reason}"
    );
}

#[test]
fn a_driver_that_misbehaves_fails_the_case_with_that_cause_and_is_reaped() {
    fails("dies", "the driver died (exit status: 3)");
    fails("never-listens", "the driver died (exit status: 1)");
    fails("rubbish", "answered `doc.create` with a line that is no answer");
    fails("twice", "of a connection twice");
    fails("long", "a line of more than 16 MiB");
    fails("shape", "a value of another shape");
    fails("seq", "the request's `seq` was");
}

#[test]
fn a_driver_that_hangs_fails_the_case_and_is_reaped() {
    fails("hangs", "no answer within 30s");
}

#[test]
fn a_driver_ends_with_a_cancelled_run_and_clean_ends_that_of_a_killed_one() {
    let sandbox = sandbox();
    let long = format!(
        "--cell doc --case random-read --profile smoke --records 50 --duration 100s --target {FILE}"
    );
    let start = |out| sandbox.start(&format!("{long} --output {out}")).until("phase=measure");
    sandbox.cancel(start("cancelled"), Signal::INT, "cancelled");
    assert_reaped(&sandbox);
    let running = start("killed");
    running.signal(Signal::KILL);
    running.finish();
    assert_eq!(processes_in(&sandbox.path("driven")), 1);
    sandbox.run("clean").expect(0, "removed process");
    wait_for("its end", || processes_in(&sandbox.path("driven")) == 0);
}

#[test]
fn a_dead_driver_is_started_again_to_clear_a_users_server() {
    let sandbox = sandbox();
    let options = format!("{CREATE} --target {FILE} --url .. --output out");
    let finished = with_trick(&sandbox, "dies", &options).expect(1, "about to misbehave");
    let case =
        sandbox.expect_failure(finished, "out/driven/doc-rf1/create.json", "the driver died");
    assert!(!case.to_string().contains("about to misbehave"));
    let tables = "import sqlite3; print(sqlite3.connect('db').execute('SELECT * FROM sqlite_schema').fetchall())";
    sandbox.tool("python3", &format!("-c \"{tables}\"")).finish().expect(0, "[]");
}

#[test]
fn check_writes_nothing_to_a_server_whose_hazards_are_unknown_and_repeats_no_url() {
    let sandbox = sandbox();
    fs::create_dir(sandbox.path("driven/hunter2")).unwrap();
    let finished = with_trick(&sandbox, "cannot-tell", &format!("check {FILE} --url ./hunter2"));
    assert!(!finished.expect(1, "no way to [url]").text.contains("hunter2"));
    assert_eq!(fs::metadata(sandbox.path("driven/hunter2/db")).unwrap().len(), 0);
}

#[test]
fn check_says_what_to_mend_next() {
    let sandbox = sandbox();
    let check = |trick| with_trick(&sandbox, trick, &format!("check {FILE}"));
    check("never-listens")
        .expect(1, "must listen on the Unix socket")
        .expect(1, "no module named mydb");
    check("miscounts")
        .expect(1, r#""op":"doc.update""#)
        .expect(1, "wanted: 1, the count of documents replaced");
    check("removes-neighbours").expect(1, "since another namespace was written to and removed");
    check("scans-forever").expect(1, "would never end");
    check("repeats").expect(1, "would never end");
    check("has-followers").expect(1, "one member for a `folder`");
    check("shape").expect(1, "Mend this next: the case");
    sandbox
        .run(&format!("check {FILE}"))
        .expect(0, "each message is answered rightly")
        .expect(0, "Not tried: power-cut, since the driver promises no flush")
        .expect(0, "Nothing to mend");
    sandbox.edit("driven/driver.py", r#""flushed_copies": 0"#, r#""flushed_copies": 1"#);
    sandbox.run(&format!("check {FILE}")).expect(1, "a write must outlast a power cut");
}

#[test]
fn a_drivers_figure_is_a_lower_bound_with_its_hop_and_its_files_are_signed() {
    let sandbox = sandbox();
    let sizes = "--case random-read --records 50 --duration 200ms --repetitions 2 --clients 2";
    let versus =
        sandbox.run(&format!("versus sqlite {FILE} {sizes} --json --output out")).expect(0, "hop");
    let answer: Value = serde_json::from_str(&versus.stdout).unwrap();
    assert!(answer["cases"][0]["caveats"].to_string().contains("the hop to a driver"), "{answer}");
    let name = "driven/doc-rf1/random-read.json";
    let case = sandbox.json(&format!("out/{name}"));
    assert!(case["repetitions"][1]["driver"]["hop_us"].as_u64() > Some(0));
    assert!(case["flags"].as_array().unwrap().contains(&"driver".into()));

    for (number, (ending, pointer, value, cause)) in (1..).zip([
        (name, "/flags", json!([]), "flags"),
        (name, "/repetitions/0/driver", Value::Null, "`driver`"),
        ("cell.json", "/target_file/driver_sha256", json!("0"), "another `target_file`"),
        (
            "driven/doc-rf1/cell.json",
            "/guarantees/write",
            json!("flushed-on-one"),
            "its facts give not-flushed",
        ),
        ("driven/doc-rf1/cell.json", "/durability", json!({ "kind": "null" }), "`durability`"),
    ]) {
        let forged = format!("forged-{number}");
        sandbox.copy(&sandbox.path("out"), &forged);
        set(&sandbox.path(&forged), ending, pointer, value);
        sandbox.run(&format!("verify {forged}")).expect(1, cause);
    }

    sandbox.run("reproduce out").expect(2, "name the file with --target");
    sandbox.run(&format!("reproduce out --target {FILE} --dry-run")).expect(0, "driver_sha256");
    let running = sandbox.start(&format!("--cell doc --case random-read --profile smoke --records 50 --repetitions 1 --duration 3s --target {FILE} --output changed"));
    let running = running.until("phase=measure");
    sandbox.edit("driven/driver.py", "PAGE = 100", "PAGE = 99");
    sandbox.expect_failure(
        running.finish(),
        &format!("changed/{name}"),
        "driver.py changed during the run",
    );
    sandbox.run(&format!("reproduce out --target {FILE}")).expect(2, "another driver for driven");
}
