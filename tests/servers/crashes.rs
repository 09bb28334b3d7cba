//! The `fault` family. `faults` is about what goes wrong unasked.

use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::docker::{belongings, processes, shared};
use crate::forge::{forge, set};

const SIZES: &str = "--profile smoke --clients 4";

/// Every case that is no gap qualifies with nothing lost. Returns their faults, by case.
pub fn survives(sandbox: &Sandbox, target: &str, nodes: usize, options: &str) -> Value {
    let out = format!("{target}-{nodes}");
    let running = sandbox.start(&format!(
        "--cell fault/rf{nodes} --target {} {SIZES} {options} --output {out}",
        sandbox.target(target)
    ));
    let runner = running.id();
    running.finish().expect(0, "writes acknowledged, 0 lost");
    sandbox.run(&format!("verify {out}")).expect(0, "Verified");
    assert_eq!((belongings(runner).len(), processes(sandbox)), (0, 0));
    let mut faults = json!({});
    for planned in
        sandbox.json(&format!("{out}/plan.json"))["cells"][0]["cases"].as_array().unwrap()
    {
        let name = planned["case"].as_str().unwrap();
        let case = sandbox.json(&format!("{out}/{target}/fault-rf{nodes}/{name}.json"));
        let fault = &case["repetitions"][0]["fault"];
        assert!(
            case["summary"].is_null() && (planned["gap"].is_object() || fault["lost"] == 0),
            "{name}"
        );
        faults[name] = fault.clone();
    }
    faults
}

#[test]
fn postgres_loses_nothing_in_any_fault() {
    let (_engine, sandbox) = shared();
    let faults = survives(&sandbox, "postgres", 3, "");
    assert_eq!(faults["kill-all"]["nodes"], json!(["n1", "n2", "n3"]));
    assert!(faults["kill-all"]["unavailable_seconds"].as_f64() > Some(0.0));
    assert_eq!(
        (&faults["kill-follower"]["nodes"], &faults["kill-leader"]),
        (&json!(["n3"]), &Value::Null)
    );
    // It is cut off for a stretch of 2 s.
    assert!(faults["partition"]["unavailable_seconds"].as_f64() > Some(2.0));
    assert!(faults["lose-leader-disk"]["unavailable_seconds"].is_null());
    let case = sandbox.json("postgres-3/postgres/fault-rf3/lose-leader-disk.json");
    assert_eq!(case["repetitions"][0]["readback"]["copy"], "n2 and n3");

    let counts = faults["power-cut"]["writes_by_copies"].as_array().unwrap();
    assert!(counts.len() == 4 && counts[..2] == [0, 0], "{counts:?}");
    for (counts, cause) in
        [(json!([0, 1, 0, 9]), "1 of 10 acknowledged writes survived"), (Value::Null, "are null")]
    {
        sandbox.copy(&sandbox.path("postgres-3"), "forged");
        let pointer = "/repetitions/0/fault/writes_by_copies";
        set(&sandbox.path("forged"), "power-cut.json", pointer, counts);
        sandbox.run("verify forged").expect(1, cause);
    }

    for (pointer, value, cause) in [
        ("/repetitions/0/fault/unavailable_seconds", json!(0.0), "unavailable_seconds is 0"),
        ("/repetitions/0/fault/acknowledged", json!(1), "not its operations"),
        ("/repetitions/0/copies/1/missing", json!(1), "lost is 0"),
    ] {
        sandbox.copy(&sandbox.path("postgres-3"), "forged");
        set(&sandbox.path("forged"), "partition.json", pointer, value);
        sandbox.run("verify forged").expect(1, cause);
    }
}

#[test]
fn writes_that_were_not_flushed_are_reported_as_lost() {
    let (_engine, sandbox) = shared();
    // The log is then written only every 10 s, so that the kill is sure to come first.
    let weak =
        "--case kill-all --set synchronous_commit=off --set wal_writer_delay=10s --repetitions 3";
    let finished = sandbox.run(&format!("--cell fault/rf1 {SIZES} {weak} --output out"));
    let case = sandbox.expect_failure(
        finished,
        "out/postgres/fault-rf1/kill-all.json",
        "acknowledged writes were lost",
    );
    let repetitions = case["repetitions"].as_array().unwrap();
    assert!(repetitions[repetitions.len() - 1]["fault"]["lost"].as_u64() > Some(0));
    sandbox.run("report out --output site").expect(0, "postgres lost acknowledged writes");
    forge(&sandbox.path("out"), "kill-all.json", |case| case["status"] = json!("qualified"));
    sandbox.run("verify out").expect(1, "is marked qualified");
}

#[test]
fn an_error_before_the_fault_is_no_finding() {
    let (_engine, sandbox) = shared();
    let full = "--case kill-all --target valkey --runtime process --set maxmemory=1";
    let finished = sandbox.run(&format!("--cell fault/rf1 {SIZES} {full} --output out"));
    sandbox.expect_failure(
        finished,
        "out/valkey/fault-rf1/kill-all.json",
        "failed before the fault",
    );
}

#[test]
fn local_processes_are_killed_and_started_again() {
    let (_engine, sandbox) = shared();
    let faults = survives(&sandbox, "valkey", 3, "--runtime process --case kill-all,partition");
    assert!(faults["kill-all"]["recovery_seconds"].is_f64() && faults["partition"].is_null());
}

#[test]
fn a_queue_keeps_its_messages_through_a_kill() {
    let (_engine, sandbox) = shared();
    let faults = survives(&sandbox, "rabbitmq", 1, "");
    assert!(faults["kill-all"]["acknowledged"].as_u64() > Some(0));
}

fn a_new_leader_takes_over(target: &str) {
    let (_engine, sandbox) = shared();
    let fault = &survives(&sandbox, target, 3, "--case kill-leader")["kill-leader"];
    // Writes resumed before the old leader was started again.
    let case = sandbox.json(&format!("{target}-3/{target}/fault-rf3/kill-leader.json"));
    let second = |name: &str| fault[name].as_f64().unwrap() as usize;
    let steps = case["repetitions"][0]["timeline"]["acknowledged"].as_array().unwrap();
    assert!(
        steps[second("at_seconds") + 1..=second("undone_seconds")].iter().any(|count| *count != 0)
    );
    assert!(
        fault["unavailable_seconds"].is_f64() && fault["unknown"].as_u64() > Some(0),
        "{fault}"
    );
    sandbox
        .run(&format!("report {target}-3 --output site"))
        .expect(0, "No acknowledged write was lost");
    let page = std::fs::read_to_string(sandbox.path("site/index.html")).unwrap();
    assert!(page.contains(">killed</text>") && page.contains(">restarted</text>"));
}

#[test]
fn mongodb_elects_a_new_leader() {
    a_new_leader_takes_over("mongodb");
}

#[test]
#[ignore = "slow: every fault on every other server"]
fn no_server_loses_an_acknowledged_write() {
    a_new_leader_takes_over("rabbitmq");
    for target in ["redis", "valkey", "mongodb", "rabbitmq"] {
        let (_engine, sandbox) = shared();
        survives(&sandbox, target, 1, "--runtime process");
        survives(&sandbox, target, 3, "");
    }
}

#[test]
#[ignore = "slow: three JVMs"]
fn opensearch_loses_no_acknowledged_write() {
    // Each fault starts new nodes, so one run of them all would outlast the wait for its exit.
    for (nodes, runtime, case) in [
        (1, "process", "kill-all"),
        (1, "process", "power-cut"),
        (3, "docker", "kill-all"),
        (3, "docker", "power-cut"),
        (3, "docker", "kill-follower"),
        (3, "docker", "kill-leader"),
        (3, "docker", "lose-leader-disk"),
    ] {
        let (_engine, sandbox) = shared();
        let options = format!("--runtime {runtime} --case {case}");
        let faults = survives(&sandbox, "opensearch", nodes, &options);
        assert_eq!(faults[case]["lost"], 0, "{case}");
    }
}
