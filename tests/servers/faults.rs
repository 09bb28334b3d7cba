use std::fs;

use rustix::process::Signal;

use crate::common::{PROGRAM, Running, TINY, wait_for};
use crate::docker::{belongings, container, docker, psql, shared};
use crate::evidence::Mount;

fn make_asynchronous(primary: &str) {
    wait_for("the primary", || {
        psql(primary, "ALTER SYSTEM SET synchronous_standby_names = ''").is_ok()
    });
    psql(primary, "SELECT pg_reload_conf()").unwrap();
}

#[test]
fn asynchronous_replication_fails_the_quorum_control() {
    let (_engine, sandbox) = shared();
    let running = sandbox.start(&format!("--cell doc/rf3 {TINY} --output out"));
    let runner = running.id();
    let primary = container(&running, "n1", "running");
    running.signal(Signal::STOP);
    make_asynchronous(&primary);
    running.signal(Signal::CONT);
    sandbox.expect_failure(
        running.finish(),
        "out/postgres/doc-rf3/create.json",
        "acknowledged while both followers were frozen",
    );
    assert_eq!(
        sandbox.json("out/postgres/doc-rf3/cell.json")["quorum_control"]["acknowledged_while_frozen"],
        true
    );
    assert_eq!(belongings(runner), [""; 0]);
}

#[test]
fn a_guarantee_weakened_during_a_case_fails_it() {
    let (_engine, sandbox) = shared();
    let running = sandbox
        .start("--cell doc/rf3 --profile smoke --case create --repetitions 1 --output out")
        .until("phase=load");
    running.signal(Signal::STOP);
    make_asynchronous(&container(&running, "n1", "running"));
    running.signal(Signal::CONT);
    sandbox.expect_failure(
        running.finish(),
        "out/postgres/doc-rf3/create.json",
        "the guarantee changed",
    );
}

#[test]
fn a_follower_that_drops_out_and_returns_fails_the_case() {
    let (_engine, sandbox) = shared();
    let running = sandbox
        .start("--cell doc/rf3 --profile smoke --case create --repetitions 1 --output out")
        .until("phase=load");
    running.signal(Signal::STOP);
    let cut =
        "SELECT pg_terminate_backend(pid) FROM pg_stat_replication WHERE application_name = 'n3'";
    psql(&container(&running, "n1", "running"), cut).unwrap();
    running.signal(Signal::CONT);
    sandbox.expect_failure(
        running.finish(),
        "out/postgres/doc-rf3/create.json",
        "a follower dropped out",
    );
}

#[test]
fn a_follower_that_dies_ends_its_cells_and_finished_cases_stay() {
    let (_engine, sandbox) = shared();
    let cases = "--profile smoke --case random-read,create,delete,clients-1 --repetitions 1";
    let running = sandbox
        .start(&format!("--cell doc/rf3,ingest/rf3 {cases} --output out"))
        .until("doc/rf3 create");
    let runner = running.id();
    docker(&["kill", &container(&running, "n3", "running")]);
    let finished = running.finish().expect(1, "the log of n3 ends:").expect(1, "LOG:");
    sandbox.expect_failure(
        finished,
        "out/postgres/doc-rf3/create.json",
        "node n3 died (exit status: 137)",
    );
    sandbox.run("verify out").expect(0, "1 qualified, 1 failed, 2 not-run");
    assert_eq!(belongings(runner), [""; 0]);
}

#[test]
fn a_node_that_never_gets_ready_is_given_up() {
    let (_engine, sandbox) = shared();
    let running = sandbox.start(&format!("--cell doc/rf3 {TINY} --output out"));
    let runner = running.id();
    docker(&["pause", &container(&running, "n2", "running")]);
    let finished = running.finish().expect(1, "the log of n1 ends:");
    sandbox.expect_failure(
        finished,
        "out/postgres/doc-rf3/create.json",
        "was not ready within 120s",
    );
    assert_eq!(belongings(runner), [""; 0]);
}

#[test]
fn an_engine_whose_containers_cannot_be_reached_is_refused() {
    let (_engine, sandbox) = shared();
    // From a network namespace of its own the runner has the socket, but none of the bridges.
    let arguments = format!("--net {PROGRAM} --cell doc/rf1 --runtime docker");
    let running = Running::start(&mut sandbox.command_of("unshare".as_ref(), &arguments));
    let runner = running.id();
    running
        .finish()
        .expect(1, "cannot be reached by their own addresses")
        .expect(1, "--runtime process");
    assert_eq!(belongings(runner), [""; 0]);
}

#[test]
fn a_full_disk_is_named_even_when_the_results_share_it() {
    for (target, mebibytes, cause) in
        [("postgres", 56, "No space left on device"), ("sqlite", 16, "disk is full")]
    {
        let (_engine, sandbox) = shared();
        let small = format!("-t tmpfs -o size={mebibytes}m tmpfs");
        let disk = Mount::new(&sandbox, &small, sandbox.path("disk"));
        let cases = "--profile smoke --case random-read,create --records 100 --operations 20000 --repetitions 1";
        let finished = sandbox.run(&format!(
            "--cell doc/rf1 --target {target} {cases} --data-dir disk --output disk/out"
        ));
        sandbox.expect_failure(
            finished.expect(1, "tmpfs"),
            &format!("disk/out/{target}/doc-rf1/create.json"),
            cause,
        );
        sandbox.run("verify disk/out").expect(0, "1 qualified, 1 failed");
        assert_eq!(fs::read_dir(&disk.0).unwrap().count(), 1);
    }
}
