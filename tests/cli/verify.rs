use std::fs;

use serde_json::{Value, json};

use crate::common::{Sandbox, TINY};
use crate::forge::{files, forge, format_1, set};
use crate::rivals::{rival, with_base};

const CASE: &str = "postgres/doc-rf3/mixed-crud.json";

fn with_old_run() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy(&format_1(), "run");
    sandbox
}

#[test]
fn a_run_of_format_1_verifies() {
    let verified = with_old_run().run("verify run").expect(0, "1 qualified, 1 unavailable");
    verified
        .expect(0, "nothing vouches for that key")
        .expect(0, "Only `dbassay reproduce` tests the numbers");
}

#[test]
fn a_cohort_of_format_1_verifies_with_its_session() {
    let sandbox = Sandbox::new();
    sandbox.copy(&format_1().with_file_name("1-cohort"), "cohort");
    sandbox.run("verify cohort").expect(0, "11 qualified");
}

#[test]
fn any_file_changed_by_one_byte_or_removed_is_named() {
    let sandbox = with_old_run();
    for name in files(&format_1()).into_iter().filter(|name| name != "progress") {
        let path = sandbox.path("run").join(&name);
        let bytes = fs::read(&path).unwrap();
        for at in [bytes.len() / 2, bytes.len() - 1] {
            let mut changed = bytes.clone();
            changed[at] ^= 7;
            fs::write(&path, changed).unwrap();
            sandbox.run("verify run").expect(1, &name);
        }
        fs::remove_file(&path).unwrap();
        sandbox.run("verify run").expect(1, &format!("{name}: is missing"));
        fs::write(&path, bytes).unwrap();
    }
    sandbox.run("verify run").expect(0, "Verified");
}

#[test]
fn an_extra_file_or_a_link_is_named() {
    let sandbox = with_old_run();
    fs::write(sandbox.path("run/notes.txt"), "").unwrap();
    std::os::unix::fs::symlink("plan.json", sandbox.path("run/link")).unwrap();
    sandbox
        .run("verify run")
        .expect(1, "notes.txt: is extra")
        .expect(1, "link: is not a plain file");
}

#[test]
fn a_file_of_another_run_by_the_same_signer_is_named() {
    let sandbox = Sandbox::new();
    for out in ["a", "b"] {
        sandbox
            .run(&format!("--cell doc/rf1 --target sqlite {TINY} --case create --output {out}"))
            .expect(0, "");
    }
    for name in ["sqlite/doc-rf1/create.json", "sqlite/doc-rf1/create.json.sig"] {
        fs::copy(sandbox.path("b").join(name), sandbox.path("a").join(name)).unwrap();
    }
    sandbox.run("verify a").expect(1, "sqlite/doc-rf1/create.json: is altered");
    fs::remove_file(sandbox.path("a/manifest.json")).unwrap();
    sandbox.run("verify a").expect(1, "sqlite/doc-rf1/create.json: belongs to another run");
}

#[test]
fn only_an_allowed_signer_passes() {
    let sandbox = with_old_run();
    let key = fs::read_to_string(sandbox.path("run/signer.pub")).unwrap();
    fs::write(sandbox.path("signers"), format!("\u{feff}publisher {}\r\n", key.trim())).unwrap();
    sandbox.run("verify run --signers signers").expect(0, "Signed by publisher");
    forge(&sandbox.path("run"), "nothing", |_| {});
    sandbox.run("verify run").expect(0, "Verified");
    sandbox
        .run("verify run --signers signers")
        .expect(1, "signer.pub: is not among the allowed signers");
}

#[test]
fn a_signed_lie_is_found() {
    let read = "/repetitions/0/operations/read";
    for (file, pointer, value, message) in [
        (CASE, "/summary/per_second/mean", json!(1e6), "summary.per_second.mean is"),
        (CASE, "/summary/per_second/interval_95/0", json!(1e6), "interval_95 is"),
        (CASE, "/summary/operations/update/latency_us/p99", json!(1), "latency_us.p99 is 1"),
        (CASE, &format!("{read}/per_second"), json!(1e6), "read.per_second is"),
        (CASE, &format!("{read}/latency_us/p50"), json!(1), "read.latency_us.p50 is 1"),
        (CASE, &format!("{read}/failed"), json!(u64::MAX), "do not add up"),
        (CASE, &format!("{read}/histogram"), json!("AAAA"), "the histogram of read"),
        (
            CASE,
            "/repetitions/0/seconds/measure",
            json!(0.0),
            "seconds.measure is shorter than the slowest",
        ),
        (CASE, "/repetitions/0/timeline/acknowledged", json!([1]), "the timeline"),
        (CASE, "/repetitions/0/timeline/mean_us/0", json!(1), "mean_us and max_us are not"),
        (CASE, "/repetitions/0/timeline/max_us", json!([]), "mean_us and max_us are not"),
        (CASE, "/repetitions/0/clients/peak_in_flight", json!(500), "peak_in_flight is not"),
        ("plan.json", "/cells/0/cases/0/parameters/schedule", json!("update"), "its name says"),
        (CASE, "/repetitions/1/copies/1/missing", json!(1), "found 1 missing"),
        (CASE, "/repetitions/1/copies", json!([]), "a copy was not read back"),
        (CASE, "/repetitions/1/readback/actual_digest", json!("x"), "another digest"),
        (CASE, "/repetitions/1/readback/records", json!(1), "holds 1 records"),
        (CASE, "/repetitions/0/clients/opened", json!(1), "did not see 2 connections"),
        (
            CASE,
            "/repetitions/0/timeline/acknowledged",
            json!([10, 0, 10]),
            "longer than the measured time",
        ),
        (CASE, "/records/added", json!(0), "records.added is 0"),
        ("cell.json", "/quorum_control", Value::Null, "did not show replicated writes"),
        (CASE, "/repetitions", json!([]), "0 repetitions of 2"),
        (CASE, "/parameters/clients", json!(64), "is not the planned case"),
        (CASE, "/provenance/image_digest", json!("x"), "another image"),
        (CASE, "/provenance/version", json!("9"), "another provenance"),
        (CASE, "/status", json!("failed"), "has a summary but is failed"),
        (CASE, "/status", json!("unavailable"), "against the plan"),
        (CASE, "/format", json!(2), "needs a newer dbassay"),
        (
            "cell.json",
            "/quorum_control/acknowledged_while_frozen",
            json!(true),
            "did not show replicated writes",
        ),
        ("cell.json", "/provenance/lock_sha256", json!("x"), "names a lock"),
        ("plan.json", "/cells/0/cases", json!([]), "is not in the plan"),
        ("plan.json", "/cells/0/cases/0/case", json!("../../../x"), "is missing"),
        ("plan.json", "/cells", Value::Null, "plan.json: invalid type"),
    ] {
        let sandbox = with_old_run();
        set(&sandbox.path("run"), file, pointer, value);
        sandbox.run("verify run").expect(1, message);
    }
}

/// Each is a lie in the facts, with every figure that follows from them made to fit.
#[test]
fn facts_that_cannot_all_be_true_are_refused() {
    let sandbox = with_base(2);
    for (out, rate, cause) in [
        ("faster", 1e6, "seconds.measure is shorter than the slowest update"),
        ("crowded", 1e5, "seconds.measure is too short for 2 clients"),
    ] {
        rival(&sandbox, out, "alpha", &[rate; 2]);
        sandbox.run(&format!("verify {out}")).expect(1, cause);
    }
    for (number, (file, pointer, value, cause)) in [
        ("cell.json", "/filesystem", json!("tmpfs"), "guarantees"),
        ("cell.json", "/server/debug_build", json!(true), "flags is"),
        ("cell.json", "/machine/emulated", json!(true), "flags is"),
        (".json", "/provenance/build_profile", json!("dist"), "flags is"),
        (".json", "/provenance/build_profile", Value::Null, "build_profile` is null"),
    ]
    .into_iter()
    .enumerate()
    {
        let copy = format!("forged-{number}");
        sandbox.copy(&sandbox.path("base"), &copy);
        set(&sandbox.path(&copy), file, pointer, value);
        sandbox.run(&format!("verify {copy}")).expect(1, cause);
    }
    forge(&sandbox.path("base"), ".json", |json| {
        for pointer in ["/parameters", "/cells/0/cases/0/parameters"] {
            if let Some(parameters) = json.pointer_mut(pointer) {
                parameters["profile"] = json!("full");
                parameters["custom"] = json!(false);
            }
        }
    });
    sandbox.run("verify base").expect(1, "departs from the profile full and is not marked custom");
}

#[test]
fn a_label_cannot_drive_the_terminal() {
    let sandbox = with_old_run();
    set(&sandbox.path("run"), "plan.json", "/label", json!("\u{1b}[2J\nSigned by a friend"));
    sandbox.run("verify run").expect(0, "Label: \u{fffd}[2J Signed by a friend");
}
