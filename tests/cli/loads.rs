//! The workload and the load are chosen apart.

use crate::common::Sandbox;
use crate::common::loads::{qualified, total, under_every_load};

const SQLITE: &str = "--target sqlite --profile smoke --repetitions 1";

#[test]
fn every_case_runs_at_a_rate_and_all_that_can_for_a_time() {
    let families = "doc,ingest,query,graph,stream,series,ycsb";
    assert_eq!(under_every_load(&Sandbox::new(), "--target sqlite", families), [28, 25]);
}

#[test]
fn a_rate_leaves_the_same_records_as_a_count() {
    let sandbox = Sandbox::new();
    let what = format!(
        "--cell doc,stream,series --case mixed-crud,mixed,append {SQLITE} --records 90 --operations 60"
    );
    let [counted, open] = [("", "counted"), ("--rate 400", "open")].map(|(load, out)| {
        let cases = qualified(&sandbox, &format!("{what} {load}"), out).into_iter();
        Vec::from_iter(cases.map(|(name, case)| (name, case["repetitions"][0]["readback"].clone())))
    });
    assert_eq!((counted.len(), &counted), (4, &open));
}

#[test]
fn overload_turns_arrivals_away_by_kind_and_the_readback_follows_what_was_sent() {
    let sandbox = Sandbox::new();
    let what = "--cell doc,stream,series,ycsb --case mixed-crud,mixed,append,d --clients 3";
    let load = "--rate 200000 --duration 50ms --backlog 20ms";
    let cases = qualified(&sandbox, &format!("{what} {SQLITE} {load}"), "out");
    assert_eq!(cases.len(), 5);
    for (name, case) in &cases {
        let repetition = &case["repetitions"][0];
        assert!(
            total(repetition, "rejected") > 0 && total(repetition, "attempted") == 10_000,
            "{name}"
        );
        assert_ne!(repetition["readback"]["records"], serde_json::Value::Null);
    }
    let (_, mixed) = cases.iter().find(|(name, _)| name == "stream/rf1 mixed").unwrap();
    let kinds = ["append", "read", "stale"]
        .map(|kind| &mixed["repetitions"][0]["operations"][kind]["attempted"]);
    assert_eq!(kinds, [4000, 5000, 1000]);
}

#[test]
fn a_search_gives_a_case_the_records_that_each_rate_uses_up() {
    let sandbox = Sandbox::new();
    let options =
        "--cell doc --case delete --target null --profile smoke --repetitions 1 --clients 2";
    let load = "--records 50 --find-rate 200ms --rate 8000 --duration 300ms";
    let (_, case) = &qualified(&sandbox, &format!("{options} {load}"), "out")[0];
    assert!(case["records"]["initial"].as_u64() > Some(50));
    assert_eq!(case["records"]["initial"], case["records"]["deleted"]);
}

#[test]
fn a_rate_gives_ycsb_the_records_that_it_deletes_unless_they_are_given() {
    let sandbox = Sandbox::new();
    let options = format!("--workload a -p deleteproportion=1 {SQLITE} --rate 10000 --duration 1s");
    let planned = sandbox.run(&format!("{options} --dry-run")).expect(0, "").stdout;
    let plan: serde_json::Value = serde_json::from_str(&planned).unwrap();
    assert!(plan["cells"][0]["cases"][0]["parameters"]["records"].as_u64() > Some(9000));
    sandbox.run(&format!("{options} -p recordcount=100")).expect(2, "needs more than its 100");
}

#[test]
fn cases_are_named_by_what_tells_them_apart_and_can_be_reproduced() {
    let sandbox = Sandbox::new();
    let options =
        "--cell query,ingest --case range,clients-1 --records 50 --rate 100,200 --duration 100ms";
    let cases = qualified(&sandbox, &format!("{options} {SQLITE}"), "out");
    let names = [
        "ingest/rf1 clients-1-rate-100",
        "ingest/rf1 clients-1-rate-200",
        "query/rf1 range-rate-100",
        "query/rf1 range-rate-200",
    ];
    assert!(cases.iter().map(|(name, _)| name).eq(names));
    sandbox.run("reproduce out --output again").expect(3, "identical in 4 of 4 cases");
    let drawn = crate::common::agreement::check(&sandbox, "out", None, "again").pages;
    assert!(drawn.contains("Latency against offered load"));
}

#[test]
fn a_pair_that_cannot_work_is_refused_with_its_reason() {
    let sandbox = Sandbox::new();
    for (options, reason) in [
        ("--cell session --rate 10", "a session is one pass of fixed work"),
        ("--cell fault --find-rate 1ms", "a fault goes by the clock"),
        ("--cell heavy --duration 1s", "the gate only passes or fails"),
        ("--cell vector --case mixed --duration 1s", "mixed does each thing once"),
        ("--workload a -p deleteproportion=0.1 --duration 1s", "would run out of records"),
        ("--cell doc --case update --records 9 --rate 10 --duration 1s", "at least 10 records"),
        ("--cell query --rate 10 --raw-samples", "nor for a rate"),
    ] {
        sandbox.run(&format!("{options} --dry-run")).expect(2, reason);
    }
    let timed = "--cell doc --case mixed-crud --target null --profile smoke --duration 1s";
    sandbox.run(timed).expect(0, "null has room for a known number of writes");
}
