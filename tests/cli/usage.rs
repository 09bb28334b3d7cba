use std::fs;

use crate::common::{Running, Sandbox};

#[test]
fn bad_input_exits_2_and_starts_nothing() {
    let sandbox = Sandbox::new();
    for (arguments, message) in [
        ("--cell doc/rf2", "one node or three"),
        ("--cell dco/rf1", "did you mean `doc`"),
        ("--cell doc/rf1 --target postgress", "did you mean `postgres`"),
        ("--cell doc/rf1 --case randon-read", "did you mean `random-read`"),
        ("--cell doc/rf1 --profile smok", "did you mean `smoke`"),
        ("--cell doc/rf1 --runtime dokcer", "did you mean `docker`"),
        ("--cell doc/rf1 --cell ingest/rf1 --case create", "no case of ingest/rf1"),
        ("--cell doc/rf1 --case delete --records 10 --operations 11", "needs at least 11 records"),
        ("--cell doc/rf1 --operations 30", "multiple of 20"),
        ("--cell doc/rf1 --operations 0", "--operations must be from 1"),
        ("--cell doc/rf1 --records 18446744073709551615", "--records must be from"),
        ("--cell doc/rf1 --clients 0", "--clients must be from 1"),
        ("--cell doc/rf1 --repetitions 1e3", "whole number"),
        ("--cell ingest/rf1 --case clients-500 --clients 7", "contradict"),
        ("--cell session/rf1 --case load", "runs whole"),
        ("--cell session/rf1 --repetitions 3", "one pass"),
        ("--cell session/rf1 --clients 1,2", "one --clients"),
        ("--cell session/rf1 --clients 201", "5 lanes"),
        ("--cell session/rf1 --records 500 --operations 100", "more than 500 records"),
        ("--cell session/rf1 --operations 18446744073709551615", "--operations must be from"),
        ("--cell vector/rf1 --case mixed --records 99 --operations 200", "at least 100 records"),
        ("--cell vector/rf1 --records 9", "at least 10 records"),
        ("--cell graph/rf1 --records 1", "at least 2 records"),
        ("--cell stream/rf1 --records 0", "at least 1 record"),
        ("--cell series/rf1 --records 0", "at least 1 record"),
        ("--cell queue/rf1 --operations 18446744073709551615", "--operations must be from"),
        ("--cell queue/rf1 --target rabbitmq --url amqps://h", "no TLS"),
        ("--cell doc/rf1 --memory 1M", "--memory must be from"),
        ("--cell doc/rf1 --client-cpus 0 --server-cpus 0", "CPU"),
        ("--cell doc/rf1 --data-dir absent", "not a folder"),
        ("--cell doc/rf1 --key absent", "cannot sign with absent"),
        ("--cell doc/rf1 --target sqlite --url postgres://h", "cannot be measured by --url"),
        ("--target sqlite", "--cell"),
        ("verify absent", "not a folder"),
        ("verify data", "has no plan.json"),
        ("verfy", "verify"),
        ("image build postgress", "did you mean `postgres`"),
        ("bundle", "not in a bundle"),
    ] {
        assert_eq!(sandbox.run(arguments).expect(2, message).stdout, "");
        assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 1, "{arguments}");
    }
}

#[test]
fn an_existing_output_folder_is_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.run("--cell doc/rf1 --target sqlite --output data").expect(2, "exists already");
    assert!(sandbox.data_is_gone());
}

#[test]
fn no_error_repeats_a_password() {
    for arguments in [
        "postgres://u:hunter2@h",
        "--cell doc/rf1 postgres://u:hunter2@h",
        "--cell postgres://u:hunter2@h",
        "--cell doc/rf1 --url host=h password=hunter2",
        "verify postgres://u:hunter2@h/db",
        "--cell doc/rf1 --target postgres://u:hunter2@h",
        "--cell doc/rf1 --url postgres://u:hunter2@h:port",
        "--cell doc/rf1 --url 'host=h password=hunter2'",
    ] {
        let text = Sandbox::new().run(arguments).expect(2, "error").text;
        assert!(!text.contains("hunter2"), "{text}");
    }
}

#[test]
fn names_are_taken_as_people_type_them() {
    let plan = |arguments: &str| {
        let text = Sandbox::new().run(&format!("{arguments} --dry-run")).expect(0, "").stdout;
        serde_json::from_str::<serde_json::Value>(&text).unwrap()["cells"].clone()
    };
    let clean = plan("run --cell doc/rf1 --target sqlite --case create,delete --clients 1,4");
    assert_eq!(
        plan(
            "--cell ' DOC/RF1' --cell doc/rf1 --target SQLite --case 'Delete, create' --clients '1, 4,4'"
        ),
        clean
    );
    assert_eq!(plan("--cell Doc --target sqlite --case create,delete --clients 1,4"), clean);
    assert_eq!(plan("--workload f"), plan("--cell ycsb/rf1 --case f"));
    assert_eq!(clean[0]["cases"][3]["case"], "delete-clients-4");
    assert_eq!(clean[0]["cases"][3]["parameters"]["custom"], true);
    let full = &plan("--cell ingest/rf1 --profile full")[0]["cases"][2]["parameters"];
    assert_eq!(
        (&full["operations"], &full["clients"], &full["custom"]),
        (&1_000_000.into(), &500.into(), &false.into())
    );
}

#[test]
fn a_machine_without_servers_is_told_what_works_and_what_to_get() {
    let sandbox = Sandbox::new();
    let bare = |arguments| {
        let socket = format!("unix://{}", sandbox.path("no-engine").display());
        Running::start(
            sandbox.command(arguments).env("PATH", sandbox.path("data")).env("DOCKER_HOST", socket),
        )
        .finish()
    };
    bare("").expect(0, "dbassay --cell doc --target sqlite --profile smoke");
    bare("--cell doc/rf1 --runtime docker")
        .expect(1, "no Docker engine answers")
        .expect(1, "--runtime process");
    assert!(!sandbox.path("results").exists());
    let auto =
        bare("--cell doc/rf1 --profile smoke --output out").expect(1, "using local processes");
    sandbox.expect_failure(auto, "out/postgres/doc-rf1/create.json", "micromamba program");
    assert!(sandbox.data_is_gone());
}

#[test]
fn the_manual_shows_what_list_prints() {
    let listed = Sandbox::new().run("list").expect(0, "sqlite is embedded").stdout;
    let page = format!(
        "# What can be measured\n\nThis page is what `dbassay list` prints. A test keeps it so.\n\n```text\n{listed}```\n"
    );
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/list.md");
    if std::env::var_os("DBASSAY_WRITE_DOCS").is_some() {
        fs::write(path, &page).unwrap();
    }
    assert!(
        fs::read_to_string(path).unwrap() == page,
        "DBASSAY_WRITE_DOCS=1 writes docs/list.md again"
    );
    let json: serde_json::Value =
        serde_json::from_str(&Sandbox::new().run("list --json").stdout).unwrap();
    assert_eq!(json["targets"][1]["gaps"]["doc/rf3"]["status"], "unavailable");
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        Sandbox::new().run(&format!("completions {shell}")).expect(0, "repetitions");
    }
}
