use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::docker::shared;
use crate::forge::{self, forge, set};

const PLAN: &str = "targets = ['postgres']
[[measure]]
cells = ['doc/rf1']
profile = 'smoke'
cases = ['create']
records = 20
operations = 20
repetitions = 1
[gate]
profile = 'smoke'
records = 200
operations = 400
clients = 8
";
const OPTIONS: &str = "--plan plan.toml --key key";

fn rejected(sandbox: &Sandbox, change: impl Fn(&std::path::Path), cause: &str) {
    sandbox.copy(&sandbox.path("gate"), "other");
    change(&sandbox.path("other"));
    sandbox.run(&format!("aggregate one other {OPTIONS} --output no")).expect(1, cause);
}

#[test]
fn a_cohort_that_requires_the_gate_takes_only_one_that_passed_on_the_same_image() {
    let (_engine, sandbox) = shared();
    sandbox.write("plan.toml", PLAN);
    sandbox.write("key", &forge::key().to_openssh(Default::default()).unwrap());
    sandbox.run(&format!("{OPTIONS} --job postgres-rf1 --output one")).expect(0, "");

    // Even at this size, the gate waits for the machine.
    let lock =
        std::fs::File::options().create(true).append(true).open("/tmp/dbassay.lock").unwrap();
    lock.lock().unwrap();
    let running = sandbox
        .start(&format!("{OPTIONS} --job gate-postgres --output gate"))
        .until("waiting for another run");
    drop(lock);
    let finished = running.finish().expect(0, "400 records on each of 3 copies");
    assert!(
        !finished.stdout.contains("ops/s") && !finished.stdout.contains("seconds"),
        "{}",
        finished.stdout
    );
    let case = sandbox.json("gate/postgres/heavy-rf3/gate.json");
    let repetition = &case["repetitions"][0];
    let create = &case["repetitions"][0]["operations"]["create"];
    assert_eq!((&create["acknowledged"], &create["histogram"]), (&json!(200), &json!("")));
    assert!(
        [&case["summary"], &repetition["seconds"]["measure"], &repetition["timeline"]]
            .into_iter()
            .all(Value::is_null)
    );

    sandbox
        .run(&format!("aggregate one {OPTIONS} --output no"))
        .expect(1, "job gate-postgres: is missing");
    let fail = |case: &mut Value| {
        case["status"] = json!("failed");
        case["reason"] = json!("broken");
        case["flags"] = json!([]);
    };
    rejected(&sandbox, |run| forge(run, "gate.json", fail), "did not pass the heavy-load gate");
    rejected(
        &sandbox,
        |run| std::fs::write(run.join("postgres/heavy-rf3/gate.json"), "{}").unwrap(),
        "is altered",
    );
    rejected(
        &sandbox,
        |run| set(run, "gate.json", "/repetitions/0/seconds/measure", json!(1.0)),
        "seconds.measure is 1.0",
    );
    rejected(
        &sandbox,
        |run| set(run, "gate.json", "/repetitions/0/copies/0/missing", json!(1)),
        "1 missing",
    );
    rejected(
        &sandbox,
        |run| set(run, ".json", "/provenance/source/revision", json!("other")),
        "is mixed in",
    );
    let other_image = |json: &mut Value| {
        if json["cell"].is_string() {
            json["provenance"]["image_digest"] = json!("sha256:0");
        }
    };
    rejected(&sandbox, |run| forge(run, ".json", other_image), "is the gate of another image");

    sandbox
        .run(&format!("aggregate one gate {OPTIONS} --output cohort"))
        .expect(0, "Passed the heavy-load gate: postgres");
    sandbox.run("verify cohort").expect(0, "Passed the heavy-load gate");
    sandbox.run("report gate --output site").expect(0, "postgres passed the gate");
}
