use std::fs;

use serde_json::{Value, json};

use crate::common::{Sandbox, TINY};
use crate::forge::set;
use crate::rivals::{fail, flag, rival, weaken, with_base};

fn first_case(sandbox: &Sandbox, arguments: &str) -> Value {
    let text = sandbox.run(&format!("compare {arguments} --json")).expect(0, "").stdout;
    serde_json::from_str::<Value>(&text).unwrap()["cases"][0].clone()
}

#[test]
fn the_verdict_and_the_gate_follow_the_interval() {
    let sandbox = with_base(2);
    rival(&sandbox, "a", "alpha", &[999.0, 1001.0]);
    rival(&sandbox, "slow", "alpha", &[799.0, 801.0]);
    rival(&sandbox, "noisy", "alpha", &[500.0, 1100.0]);
    rival(&sandbox, "other", "beta", &[1998.0, 2002.0]);

    let case = first_case(&sandbox, "a other");
    assert_eq!((&case["verdict"], &case["ratio"]), (&json!("faster"), &json!(2.0)));
    // Each mean is off by 0.1%, with two degrees of freedom between them: 2 · e^(±4.303 · √2 / 1000).
    let interval = [0, 1].map(|end| (case["interval_95"][end].as_f64().unwrap() * 1e3).round());
    assert_eq!(interval, [1988.0, 2012.0]);
    assert_eq!(first_case(&sandbox, "a noisy")["verdict"], "inconclusive");

    sandbox.run("compare a slow").expect(0, "1 case: 1 slower");
    sandbox.run("compare a slow --threshold 15").expect(1, "update is more than 15% slower");
    sandbox.run("compare a slow --threshold 15 --json").expect(1, "\"passed\": false");
    sandbox.run("compare a slow --threshold 25%").expect(0, "Passed");
    sandbox.run("compare slow a --threshold 0").expect(0, "Passed");
    sandbox.run("compare a noisy --threshold 5").expect(3, "may be more than 5% slower");
}

#[test]
fn what_cannot_be_checked_never_passes() {
    let sandbox = with_base(2);
    rival(&sandbox, "a", "alpha", &[999.0, 1001.0]);
    for out in ["weak", "failed", "flagged", "cpu", "seed", "hasty"] {
        rival(&sandbox, out, "alpha", &[1998.0, 2002.0]);
    }
    weaken(&sandbox, "weak");
    fail(&sandbox, "failed", "a wrong answer");
    flag(&sandbox, "flagged", "client-bound");
    set(&sandbox.path("hasty"), "cell.json", "/unconfirmed", json!(["update"]));
    set(&sandbox.path("cpu"), "cell.json", "/machine/cpu_model", json!("Z80"));
    set(&sandbox.path("seed"), "update.json", "/parameters/seed", json!(1));
    set(&sandbox.path("seed"), "plan.json", "/cells/0/cases/0/parameters/seed", json!(1));
    for (b, why) in [
        ("weak", "write guarantee: flushed-on-one against not-flushed"),
        ("failed", "failed in B: a wrong answer"),
        ("flagged", "not comparable: client-bound"),
        ("cpu", "against Z80"),
        ("hasty", "unconfirmed writes: none against update"),
        ("seed", "seed: 1729 against 1"),
        ("base", "smoke profile"),
    ] {
        let gated = sandbox.run(&format!("compare a {b} --threshold 50"));
        let status = if b == "failed" { 1 } else { 3 };
        gated.expect(status, why).expect(status, "nothing was comparable");
        assert_eq!(first_case(&sandbox, &format!("a {b}"))["ratio"], Value::Null);
    }
}

#[test]
fn single_repetitions_get_a_verdict_only_when_runs_are_pooled() {
    let sandbox = with_base(1);
    for (out, rate) in [("a1", 999.0), ("a2", 1001.0), ("b1", 1998.0), ("b2", 2002.0)] {
        rival(&sandbox, out, "alpha", &[rate]);
    }
    assert_eq!(first_case(&sandbox, "a1 b1")["reason"], "one repetition");
    let case = first_case(&sandbox, "a1 b1 --pool-a a2 --pool-b b2");
    assert_eq!((&case["verdict"], &case["b"]["runs"]), (&json!("faster"), &json!(["b1", "b2"])));
    sandbox.run("compare a1 b1 --pool-a a1 --pool-b b2").expect(2, "run a1 is given twice");
    weaken(&sandbox, "b2");
    sandbox.run("compare a1 b1 --pool-a a2 --pool-b b2").expect(0, "cannot be pooled");
}

#[test]
fn bad_choices_and_altered_runs_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.copy(&crate::forge::format_1(), "two");
    sandbox.run(&format!("--cell doc/rf1 --target sqlite --case create {TINY} --output one"));
    sandbox.run("compare two two").expect(2, "the same results");
    sandbox
        .run("compare two two --target Postgres,sqlite --threshold 5")
        .expect(1, "missing: unavailable in B")
        .expect(1, "has no figure, and its baseline has one");
    sandbox.run("compare two one --threshold 5").expect(1, "postgres doc/rf3 mixed-crud has no");
    sandbox.run("compare two one --target postgres").expect(2, "unknown target in B");
    sandbox.run("compare two one --case creat").expect(2, "did you mean `create`");
    sandbox.run("compare two one --cell ingest/rf1").expect(2, "neither A nor B has ingest/rf1");
    sandbox.run("compare two one --threshold NaN").expect(2, "expected a percentage");
    fs::write(sandbox.path("one/sqlite/doc-rf1/create.json"), "{}").unwrap();
    assert_eq!(sandbox.run("compare two one").expect(1, "create.json: is altered").stdout, "");
}
