use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::forge::{forge, set};

#[test]
fn a_session_has_lanes_and_cannot_be_forged_into_doing_less() {
    let sandbox = Sandbox::new();
    let sizes = "--profile smoke --records 60 --operations 10 --clients 1";
    sandbox
        .run(&format!("--cell session/rf1 --target sqlite {sizes} --output out"))
        .expect(0, "each lane ran under concurrent writes");
    let mixed = sandbox.json("out/sqlite/session-rf1/mixed.json");
    let pass = &mixed["repetitions"][0];
    for lane in ["create", "delete", "update", "read", "search"] {
        let seconds = pass["operations"][lane]["lane_seconds"].as_f64().unwrap();
        assert_eq!(mixed["summary"]["operations"][lane]["per_second"]["mean"], 10.0 / seconds);
    }
    assert_eq!((&pass["clients"]["opened"], &pass["seconds"]["warmup"]), (&json!(5), &Value::Null));
    assert_eq!(mixed["query_plans"]["search"]["uses_index"], true);
    sandbox.run("reproduce out --output again").expect(3, "identical in 11 of 11 cases");

    for (number, (file, pointer, value, problem)) in [
        ("mixed.json", "/repetitions/0/overlap", json!(2.0), "overlap is 2.0"),
        (
            "mixed.json",
            "/repetitions/0/operations/read/lane_seconds",
            json!(1e-9),
            "cannot have taken",
        ),
        (
            "mixed.json",
            "/repetitions/0/operations/read/lane_seconds",
            json!(1e9),
            "cannot have taken",
        ),
        ("update.json", "/repetitions/0/readback", Value::Null, "a readback is absent"),
        ("verify.json", "/repetitions/0/readback", Value::Null, "a readback is absent"),
        ("verify.json", "/repetitions/0/readback/searches", Value::Null, "search was not checked"),
        ("index.json", "/repetitions/0/seconds/index", Value::Null, "the build has no time"),
        ("cell.json", "/earlier_cells", json!(["doc/rf1"]), "did not have the servers first"),
        ("plan.json", "/cells/0/cases/1/case", json!("other"), "the method's steps"),
        ("plan.json", "/cells/0/cases/1/parameters/seed", json!(1), "differ in size or seed"),
    ]
    .into_iter()
    .enumerate()
    {
        sandbox.copy(&sandbox.path("out"), &number.to_string());
        set(&sandbox.path(&number.to_string()), file, pointer, value);
        sandbox.run(&format!("verify {number}")).expect(1, problem);
    }

    sandbox.copy(&sandbox.path("out"), "reads");
    forge(&sandbox.path("reads"), "update.json", |case| {
        for kinds in ["/summary/operations", "/repetitions/0/operations"] {
            let kinds = case.pointer_mut(kinds).unwrap();
            *kinds = json!({ "read": kinds["update"] });
        }
    });
    sandbox.run("verify reads").expect(1, "read is not among the case's operations");
    forge(&sandbox.path("out"), "index.json", |case| {
        case["status"] = json!("failed");
        case["reason"] = json!("no room");
        case["flags"] = json!([]);
    });
    sandbox.run("verify out").expect(1, "qualified: it needs index, which is failed");
}
