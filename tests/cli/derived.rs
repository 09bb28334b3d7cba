//! Whatever follows from a run's facts, `verify` derives again.

use std::collections::BTreeMap;
use std::fs;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::forge::{files, set};

const RUNS: [&str; 5] = [
    "--cell doc --case mixed-crud --operations 40 --repetitions 2 --baseline sqlite",
    "--cell stream --case mixed --rate 200 --duration 200ms --repetitions 1",
    "--cell series --case append --duration 2100ms --repetitions 1",
    "--cell graph --case neighbors --find-rate 300ms --rate 2000 --duration 100ms --repetitions 1",
    "--cell session --operations 10",
];
/// Every field that is, or lies within, one of these is derived.
const DERIVED: [&str; 19] = [
    "limit",
    "turn",
    "not_applicable",
    "status",
    "flags",
    "summary",
    "records",
    "custom",
    "guarantees",
    "error_rate",
    "per_second",
    "latency_us",
    "min_us",
    "mean_us",
    "overlap",
    "sustained",
    "service_us",
    "lag_us",
    "holds",
];
/// These are observed, although their names are among those.
const OBSERVED: [&str; 4] =
    ["timeline/mean_us", "readback/records", "parameters/records", "copies/"];

/// The pointers of all values that hold no others. A list of words counts as one.
fn leaves(json: &Value, pointer: String) -> Vec<String> {
    match json {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(name, value)| leaves(value, format!("{pointer}/{name}")))
            .collect(),
        Value::Array(items) if !items.iter().all(Value::is_string) => (0..)
            .zip(items)
            .flat_map(|(at, value)| leaves(value, format!("{pointer}/{at}")))
            .collect(),
        Value::Null => Vec::new(),
        _ => vec![pointer],
    }
}

fn is_derived(pointer: &str) -> bool {
    pointer == "/search/rate"
        || pointer.split('/').any(|name| DERIVED.contains(&name))
            && !OBSERVED.iter().any(|observed| pointer.contains(observed))
}

/// Without places in lists and without kinds of operation.
fn field(pointer: &str) -> String {
    let names: Vec<&str> = pointer.split('/').collect();
    let is_kept = |at: &usize| names[*at].parse::<u32>().is_err() && names[at - 1] != "operations";
    (1..names.len()).filter(is_kept).map(|at| names[at]).collect::<Vec<_>>().join(".")
}

fn changed(pointer: &str, value: &Value, by: u32) -> Value {
    match value {
        Value::Bool(was) => json!(!was),
        Value::Number(was) if was.is_u64() => json!(was.as_u64().unwrap() + u64::from(by)),
        Value::Number(was) => json!(was.as_f64().unwrap() + f64::from(by) / 100.0),
        Value::Array(words) if words.is_empty() => json!(["p50"]),
        Value::Array(words) => json!(words[1..]),
        _ if value == "qualified" => json!(["failed", "cancelled", "unavailable"][by as usize % 3]),
        _ if pointer.ends_with("/limit/kind") || pointer.ends_with("/limit/evidence") => {
            json!("lock")
        }
        _ => json!("not-flushed"),
    }
}

#[test]
fn any_one_derived_field_that_is_changed_and_signed_again_is_named() {
    let sandbox = Sandbox::new();
    let mut fields = BTreeMap::<String, Vec<(String, String, String)>>::new();
    for (number, options) in RUNS.iter().enumerate() {
        let run = format!("run-{number}");
        let sizes = "--target sqlite --profile smoke --records 60 --clients 2";
        sandbox.run(&format!("{options} {sizes} --output {run}")).expect(0, "");
        sandbox.run(&format!("verify {run}")).expect(0, "Verified");
        let mut names = files(&sandbox.path(&run));
        names.retain(|name| name.starts_with("sqlite/") && name.ends_with(".json"));
        names.sort();
        for name in names {
            let all = leaves(&sandbox.json(&format!("{run}/{name}")), String::new());
            for pointer in all.into_iter().filter(|pointer| is_derived(pointer)) {
                fields.entry(field(&pointer)).or_default().push((
                    run.clone(),
                    name.clone(),
                    pointer,
                ));
            }
        }
    }
    assert!(fields.len() > 80, "{:?}", fields.keys());

    // Every field is tried. Chance decides where, and by how much it changes.
    let config = Config {
        cases: 1,
        max_shrink_iters: 0,
        rng_seed: RngSeed::Fixed(1729),
        failure_persistence: None,
        ..Config::default()
    };
    let mut runner = TestRunner::new(config);
    for (field, places) in fields {
        let drawn = (prop::sample::select(places), 1..1000u32).new_tree(&mut runner).unwrap();
        let ((run, name, pointer), by) = proptest::strategy::ValueTree::current(&drawn);
        let value = changed(
            &pointer,
            sandbox.json(&format!("{run}/{name}")).pointer(&pointer).unwrap(),
            by,
        );
        sandbox.copy(&sandbox.path(&run), "forged");
        set(&sandbox.path("forged"), &name, &pointer, value);
        let named = if field.starts_with("guarantees") {
            "guarantees"
        } else {
            field.rsplit('.').next().unwrap()
        };
        let said = sandbox.run("verify forged").expect(1, &name).text;
        assert!(said.contains(named), "{pointer} is not named in {said}");
        fs::remove_dir_all(sandbox.path("forged")).unwrap();
    }
}
