use serde_json::json;

use crate::common::Sandbox;
use crate::forge::set;

const TIMED: &str = "--target sqlite --profile smoke --records 40 --clients 2 --repetitions 1";

#[test]
fn a_timed_case_goes_round_its_records_and_reports_its_trend() {
    let sandbox = Sandbox::new();
    let cells = "--cell doc/rf1,graph/rf1 --case mixed-crud,neighbors";
    sandbox
        .run(&format!("{cells} {TIMED} --duration 2500ms --output out"))
        .expect(0, "first to last fifth: ops/s");
    sandbox.run("verify out").expect(0, "2 qualified");
    let repetition = &sandbox.json("out/sqlite/doc-rf1/mixed-crud.json")["repetitions"][0];
    let counts = ["read", "create", "update", "delete"]
        .map(|kind| &repetition["operations"][kind]["acknowledged"]);
    assert!(
        counts.iter().all(|count| *count == counts[0]) && counts[0].as_u64() > Some(0),
        "{counts:?}"
    );
    assert_eq!(repetition["readback"]["records"], 40);
    assert!(repetition["trend"]["memory"][0]["runner_bytes"].is_u64());
    sandbox.run("reproduce out --dry-run").expect(0, r#""duration_us": 2500000"#);

    for (file, pointer, value, cause) in [
        ("mixed-crud.json", "/repetitions/0/trend/per_second/1", json!(1e9), "trend.per_second"),
        ("mixed-crud.json", "/repetitions/0/trend", json!(null), "or none with one"),
        ("mixed-crud.json", "/repetitions/0/mean_us", json!(0.5), "mean_us is 0.5"),
    ] {
        sandbox.copy(&sandbox.path("out"), "forged");
        set(&sandbox.path("forged"), file, pointer, value);
        sandbox.run("verify forged").expect(1, cause);
    }
}

#[test]
fn only_what_can_go_on_takes_a_duration() {
    let sandbox = Sandbox::new();
    let plan = sandbox
        .run(&format!("--cell doc/rf1 {TIMED} --duration 1min --dry-run"))
        .expect(0, "")
        .stdout;
    assert!(plan.matches(r#""case":"#).count() == 5 && !plan.contains(r#""create""#));
    for (options, cause) in [
        ("doc/rf1 --case delete", "delete does each thing once"),
        ("session/rf1", "one pass of fixed work"),
        ("doc/rf1 --operations 40", "give one"),
        ("doc/rf1 --raw-samples", "takes no --duration"),
        ("doc/rf1 --clients 16", "at least 64 records"),
    ] {
        sandbox
            .run(&format!("--cell {options} --target sqlite --records 40 --duration 1s"))
            .expect(2, cause);
    }
}
