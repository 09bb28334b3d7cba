use std::fs;

use serde_json::json;

use crate::common::{Running, Sandbox, TINY};
use crate::forge::{forge, set};

const REVISION: &str = "0123456789abcdef0123456789abcdef01234567";

fn with_run() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .run(&format!(
            "--cell doc/rf1 --target sqlite {TINY} --case update,mixed-crud --output run"
        ))
        .expect(0, "");
    sandbox
}

#[test]
fn a_smoke_run_repeats_with_identical_digests_and_no_word_on_speed() {
    let sandbox = with_run();
    let again = sandbox.run("reproduce run --output again").expect(3, "identical in 2 of 2 cases");
    assert!(
        again.stdout.contains("not comparable: smoke profile")
            && again.stdout.ends_with("Verdict: not comparable\n")
    );
    assert_eq!(sandbox.json("again/plan.json")["cells"], sandbox.json("run/plan.json")["cells"]);
}

#[test]
fn another_disk_is_named() {
    let sandbox = with_run();
    for probe in ["probe_before", "probe_after"] {
        set(&sandbox.path("run"), ".json", &format!("/{probe}/flushes_per_second"), json!(2.0));
    }
    forge(&sandbox.path("run"), ".json", |json| {
        let flags = json.get_mut("flags").and_then(|flags| flags.as_array_mut());
        flags.into_iter().for_each(|flags| flags.retain(|flag| flag != "disk-drift"));
    });
    let again = sandbox.run("reproduce run --output again").expect(3, "flushes a second: 2 then");
    assert!(!again.stdout.contains("alike"));
    sandbox.run("compare run again").expect(0, "disk flushes a second: 2 against");
}

#[test]
fn an_altered_run_is_refused() {
    let sandbox = with_run();
    fs::write(sandbox.path("run/sqlite/doc-rf1/update.json"), "{}").unwrap();
    sandbox.run("reproduce run --output again").expect(1, "update.json: is altered");
    assert!(!sandbox.path("again").exists());
}

#[test]
fn nothing_is_written_inside_a_signed_folder() {
    let sandbox = with_run();
    for arguments in ["reproduce .", &format!("--cell doc/rf1 --target sqlite {TINY}")] {
        Running::start(sandbox.command(arguments).current_dir(sandbox.path("run")))
            .finish()
            .expect(2, "would then no longer verify");
    }
    sandbox.run("verify run").expect(0, "2 qualified");
}

#[test]
fn invented_digests_are_inconsistent() {
    let sandbox = with_run();
    for digest in ["expected_digest", "actual_digest"] {
        set(
            &sandbox.path("run"),
            "update.json",
            &format!("/repetitions/0/readback/{digest}"),
            json!("sha256:0"),
        );
    }
    sandbox.run("reproduce run").expect(1, "DIFFERENT").expect(1, "Verdict: inconsistent");
}

#[test]
fn another_build_is_told_apart() {
    let sandbox = with_run();
    set(&sandbox.path("run"), ".json", "/provenance/binary_sha256", json!("other"));
    let source = |revision| json!({ "revision": revision, "dirty": false, "nar_hash": null });
    set(&sandbox.path("run"), ".json", "/provenance/source", source(REVISION));
    let command =
        format!("git checkout --detach {REVISION} && cargo run --release --locked -- reproduce /");
    sandbox.run("reproduce run").expect(2, "runner: other then").expect(2, &command);
    set(&sandbox.path("run"), ".json", "/provenance/source", source("main; echo"));
    assert!(
        !sandbox.run("reproduce run").expect(2, "no valid revision").text.contains("git checkout")
    );
    assert!(!sandbox.path("results").exists());
    sandbox.run("reproduce run --anyway").expect(3, "identical in 2 of 2 cases");
}

#[test]
fn a_strangers_plan_chooses_no_server_no_path_and_no_size_beyond_the_bounds() {
    let sandbox = with_run();
    sandbox.copy(&sandbox.path("run"), "url");
    set(&sandbox.path("url"), "plan.json", "/cells/0/runtime", json!("url"));
    set(&sandbox.path("url"), "cell.json", "/runtime", json!("url"));
    sandbox.run("reproduce url").expect(2, "name one of yours with --url");

    // A run with nothing measured verifies with sizes that no option gives.
    sandbox
        .run(
            "--cell doc/rf3 --target sqlite --case create --profile smoke --records 9 --output gap",
        )
        .expect(0, "");
    for (out, field, value, message) in [
        ("huge", "clients", json!(1_000_000), "--clients must be from"),
        ("empty", "operations", json!(0), "--operations must be from"),
    ] {
        sandbox.copy(&sandbox.path("gap"), out);
        set(
            &sandbox.path(out),
            "plan.json",
            &format!("/cells/0/cases/0/parameters/{field}"),
            value.clone(),
        );
        set(&sandbox.path(out), "create.json", &format!("/parameters/{field}"), value);
        sandbox.run(&format!("reproduce {out}")).expect(2, message);
    }

    let cell = sandbox.path("gap/sqlite/doc-rf3");
    fs::create_dir(cell.join("a")).unwrap();
    for name in ["create.json", "create.json.sig"] {
        fs::rename(cell.join(name), cell.join("a").join(name)).unwrap();
    }
    forge(&sandbox.path("gap"), "create.json", |case| case["case"] = json!("a/create"));
    set(&sandbox.path("gap"), "plan.json", "/cells/0/cases/0/case", json!("a/create"));
    sandbox.run("reproduce gap").expect(1, "does not do the work that its name says");
    assert!(!sandbox.path("results").exists());
}
