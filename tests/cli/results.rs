use std::fs;
use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::conformance::conform;
use crate::common::{Running, Sandbox, TINY};
use crate::forge::format_1;

#[test]
fn sqlite_conforms() {
    let sandbox = Sandbox::new();
    let digests = conform(&sandbox, "sqlite", 1, "");
    assert_eq!(digests["doc random-read"], digests["session load"]);
    assert_ne!(digests["doc random-read"], digests["doc update"], "an update changes the digest");
    assert_eq!(fs::metadata(sandbox.path("config/dbassay/key")).unwrap().mode() & 0o777, 0o600);
    let cell = sandbox.json("out/sqlite/doc-rf1/cell.json");
    assert_eq!(cell["guarantees"]["write"], "flushed-on-one");
    assert!(
        cell["limits"]["node_memory_bytes"].is_null()
            && cell["null_reasons"]["limits.node_memory_bytes"].is_string()
    );
    assert!(cell["provenance"]["ci"].is_null() && cell["provenance"]["store_paths"].is_null());
}

#[test]
fn the_corpus_still_gives_the_digests_of_the_first_release() {
    let sandbox = Sandbox::new();
    sandbox.copy(&format_1(), "old");
    let sizes = "--profile smoke --case mixed-crud --records 40 --operations 20 --repetitions 1";
    sandbox.run(&format!("--cell doc/rf1 --target sqlite {sizes} --output new")).expect(0, "");
    let digest =
        |file| sandbox.json(file)["repetitions"][0]["readback"]["actual_digest"].to_string();
    assert_eq!(
        digest("new/sqlite/doc-rf1/mixed-crud.json"),
        digest("old/postgres/doc-rf3/mixed-crud.json")
    );
}

#[test]
fn a_run_of_one_operation_and_a_gap_fit_the_schema() {
    let sandbox = Sandbox::new();
    let one = "--profile smoke --case create --records 1 --operations 1 --repetitions 1";
    sandbox
        .run(&format!("--cell doc/rf1 --cell doc/rf3 --target sqlite {one} --output out"))
        .expect(0, "unavailable");
    let fits = |kind: &str, file: &Value| sandbox.schema(kind)(file);
    for (kind, file) in [
        ("plan", "plan"),
        ("manifest", "manifest"),
        ("cell", "sqlite/doc-rf1/cell"),
        ("cell", "sqlite/doc-rf3/cell"),
        ("case", "sqlite/doc-rf1/create"),
        ("case", "sqlite/doc-rf3/create"),
    ] {
        assert_eq!(fits(kind, &sandbox.json(&format!("out/{file}.json"))), Ok(()), "{file}");
    }
    let mut case = sandbox.json("out/sqlite/doc-rf1/create.json");
    assert_eq!(case["summary"]["per_second"]["interval_95"], Value::Null);
    assert_eq!(case["summary"]["latency_us"]["few_samples"], json!(["p50", "p95", "p99"]));
    assert_eq!(
        (&case["repetitions"][0]["seconds"]["index"], &case["not_applicable"]),
        (&Value::Null, &json!(["index"]))
    );
    case["status"] = "fine".into();
    assert!(fits("case", &case).is_err());
}

#[test]
fn five_hundred_clients_each_open_the_database() {
    let sandbox = Sandbox::new();
    let sizes = "--profile smoke --case clients-500 --operations 600 --repetitions 1";
    sandbox.run(&format!("--cell ingest/rf1 --target sqlite {sizes} --output out")).expect(0, "");
    let repetition = &sandbox.json("out/sqlite/ingest-rf1/clients-500.json")["repetitions"][0];
    assert_eq!(
        (&repetition["clients"]["opened"], &repetition["readback"]["records"]),
        (&500.into(), &600.into())
    );
}

#[test]
fn progress_lines_hold_a_phase_and_numbers_only() {
    let sandbox = Sandbox::new();
    let run = sandbox
        .run(&format!("--cell doc/rf1 --target sqlite {TINY} --case update --output out"))
        .expect(0, "");
    assert!(!run.stdout.contains("dbassay-progress"));
    let lines: Vec<&str> =
        run.text.lines().filter_map(|line| line.strip_prefix("dbassay-progress phase=")).collect();
    let mut phases: Vec<&str> = lines.iter().map(|line| line.split(' ').next().unwrap()).collect();
    phases.dedup();
    assert_eq!(
        phases,
        ["ready", "oracle", "load", "warmup", "verify", "measure", "verify", "cleanup"]
    );
    for (name, value) in lines
        .iter()
        .flat_map(|line| line.split(' ').skip(1))
        .map(|pair| pair.split_once('=').unwrap())
    {
        assert!(
            ["repetition", "completed", "total", "failed", "elapsed"].contains(&name)
                && value.parse::<u64>().is_ok()
        );
    }
    assert!(
        fs::read_to_string(sandbox.path("out/progress"))
            .unwrap()
            .trim_end()
            .ends_with(lines.last().unwrap())
    );
}

#[test]
fn progress_that_cannot_be_written_changes_nothing() {
    let sandbox = Sandbox::new();
    let mut command = sandbox
        .command(&format!("--cell doc/rf1 --target sqlite {TINY} --case update --output out"));
    assert!(
        command.stderr(fs::File::create("/dev/full").unwrap()).output().unwrap().status.success()
    );
    sandbox.run("verify out").expect(0, "1 qualified");
}

#[test]
fn a_run_beyond_smoke_waits_for_the_machine() {
    let _ = fs::File::create_new("/tmp/dbassay.lock");
    let lock = fs::File::open("/tmp/dbassay.lock").unwrap();
    // If this fails, a real run holds the lock, which serves as well.
    let _ = lock.try_lock();
    let sandbox = Sandbox::new();
    let waiting = sandbox
        .start("--cell doc/rf1 --target sqlite --output out")
        .until("waiting for another run");
    sandbox.cancel(waiting, Signal::INT, "out");
    assert_eq!(sandbox.json("out/sqlite/doc-rf1/sequential-read.json")["repetitions"], json!([]));
}

#[test]
fn a_bundle_and_a_ci_job_are_recorded_and_a_foreign_runner_is_refused() {
    let sandbox = Sandbox::new();
    let with_runner = |sha256: &Value| {
        let manifest = json!({
            "runner": { "path": "/runner", "sha256": sha256 }, "images": {}, "source": { "revision": "r" },
            "nixpkgs": { "revision": "n", "nar_hash": "h" }, "package_set": "offline",
        });
        fs::write(sandbox.path("manifest.json"), manifest.to_string()).unwrap();
    };
    let run = |arguments: &str| {
        let mut command = sandbox.command(&format!("--cell doc/rf1 --dry-run {arguments}"));
        let job = ["REPOSITORY", "WORKFLOW", "RUN_ID", "RUN_ATTEMPT", "JOB"]
            .map(|name| (format!("GITHUB_{name}"), name));
        Running::start(
            command.env("DBASSAY_BUNDLE", sandbox.path("")).env("GITHUB_ACTIONS", "true").envs(job),
        )
        .finish()
    };
    with_runner(&"0".into());
    run("--target sqlite").expect(1, "not the runner of the bundle");
    let plain: Value =
        serde_json::from_str(&sandbox.run("--cell doc/rf1 --dry-run").stdout).unwrap();
    with_runner(&plain["provenance"]["binary_sha256"]);
    run("--target postgres").expect(2, "has no postgres image");
    let plan: Value = serde_json::from_str(&run("--target sqlite").expect(0, "").stdout).unwrap();
    assert_eq!(plan["provenance"]["store_paths"]["runner"], "/runner");
    assert_eq!(
        (&plan["provenance"]["source"]["revision"], &plan["provenance"]["ci"]["attempt"]),
        (&"r".into(), &"RUN_ATTEMPT".into())
    );
}

#[test]
fn a_flush_to_memory_is_no_flush() {
    let sandbox = Sandbox::new();
    let memory = tempfile::tempdir_in("/dev/shm").unwrap();
    let run = format!("--cell doc/rf1 --target sqlite {TINY} --case create --output out");
    sandbox.run(&format!("{run} --data-dir {}", memory.path().display())).expect(0, "tmpfs");
    let cell = sandbox.json("out/sqlite/doc-rf1/cell.json");
    assert_eq!(cell["guarantees"]["write"], "not-flushed");
}
