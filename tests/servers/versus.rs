//! `versus` on real servers: versions, settings, builds, scripts, URLs, three nodes and faults.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::builds::own_build;
use crate::bystander::{MARKER, assert_unpublished};
use crate::docker::{container, docker, shared};
use crate::own_server::OwnServer;

const SMALL: &str = "--profile smoke --records 200 --operations 100 --clients 2";

#[test]
fn a_version_and_a_setting_each_reach_their_own_server() {
    let (_engine, sandbox) = shared();
    let contenders = "postgres@17 postgres@18 'postgres --set synchronous_commit=off'";
    let run = format!(
        "versus {contenders} --case create {SMALL} --repetitions 2 --threshold 99 --output out"
    );
    sandbox.run(&run).expect(3, "PostgreSQL 17.").expect(3, "but promises less");
    let version = |name| {
        sandbox.json(&format!("out/{name}/doc-rf1/cell.json"))["server"]["version"].to_string()
    };
    assert!(version("postgres@17").contains(" 17.") && version("postgres@18").contains(" 18."));
    let stored =
        &sandbox.json("out/postgres@17/doc-rf1/create.json")["repetitions"][0]["stored_bytes"];
    // Its log alone has a file of 16 MiB.
    assert!(
        stored.as_u64() > Some(16 << 20) && sandbox.path("out/images/postgres-17.lock").exists()
    );
    sandbox.run("verify out").expect(0, "3 qualified");
}

#[test]
fn two_builds_run_apart_and_one_that_breaks_later_loses_only_its_own_figure() {
    let (_engine, sandbox) = shared();
    for build in ["main", "branch"] {
        own_build(&sandbox, &format!("echo built from {build}"));
        fs::rename(sandbox.path("build"), sandbox.path(build)).unwrap();
    }
    let contenders = "'postgres --programs main' 'postgres --programs branch' valkey";
    let options = format!("--runtime docker --case random-read {SMALL} --repetitions 3 --json");
    let running = sandbox.start(&format!("versus {contenders} {options} --output out"));
    let running = running.until("round 1, ");
    running.signal(Signal::STOP);
    sandbox.write("branch/bin/new", "");
    running.signal(Signal::CONT);
    let finished = running.finish().expect(1, "postgres-2 has no figure (failed)");
    let cases = &serde_json::from_str::<Value>(&finished.stdout).unwrap()["cases"];
    assert!(
        cases[0]["b"]["per_second"].is_null()
            && cases[1]["rounds"] == 3
            && cases[1]["ratio"].is_f64()
    );
    let log = fs::read_to_string(sandbox.path("out/postgres-1/doc-rf1/logs/n1.log")).unwrap();
    assert!(log.contains("built from main") && !log.contains("branch"));

    fs::remove_file(sandbox.path("branch/bin/new")).unwrap();
    let again = |builds: &str| sandbox.run(&format!("reproduce out {builds} --dry-run"));
    again("--programs main").expect(2, "once for each of postgres-1, postgres-2");
    again("--programs branch --programs main")
        .expect(2, "not the build that the run used for postgres-1");
    again("--programs main --programs branch").expect(0, "programs_sha256");
}

#[test]
fn a_users_server_is_spared_and_a_sure_regression_fails_the_gate() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.as_visitor(&format!("CREATE TABLE public.pause AS SELECT '{MARKER}' AS {MARKER}"));
    let before = server.contents();
    let url = server.url(&[5432]);
    sandbox.write("quick.sql", "CREATE TABLE pause AS SELECT 0.02 AS seconds;");
    sandbox.write("slow.sql", "CREATE TABLE pause AS SELECT 0.4 AS seconds;");
    sandbox.write("wait.sql", "SELECT pg_sleep(seconds) FROM pause;");
    let both = format!(
        "versus '{url} --setup quick.sql' '{url} --setup slow.sql' --script wait.sql --profile smoke"
    );
    let gated = sandbox.run(&format!(
        "{both} --clients 1 --operations 2 --precision 100 --threshold 10 --output out"
    ));
    gated
        .expect(1, "postgres+slow sql/rf1 script is more than 10% slower")
        .expect(1, "--url server");
    assert!(fs::read_to_string(sandbox.path("out/scripts/setup-2.sql")).unwrap().contains("0.4"));

    let running =
        sandbox.start(&format!("versus {url} {url} --profile smoke --duration 300ms --output cut"));
    let running = running.until("phase=measure repetition=2");
    running.signal(Signal::INT);
    running.finish().expect(130, "as fast as postgres-1");
    for out in ["out", "cut"] {
        assert_unpublished(&sandbox, out);
        let page = fs::read_to_string(sandbox.path(&format!("{out}-site/index.html"))).unwrap();
        assert!(!page.contains(&server.address) && !page.contains("hunter2"));
    }
    assert_eq!(server.contents(), before);

    // Its namespace cannot be removed, which keeps nobody else from going on.
    let sizes = "--case random-read --profile smoke --duration 1s --repetitions 3";
    let running = sandbox.start(&format!("versus sqlite sqlite {url} {sizes} --output lost"));
    let running = running.until("phase=measure repetition=2");
    docker(&["kill", &server.name]);
    running.finish().expect(1, "postgres has no figure").expect(1, "3 rounds of whole turns");
}

#[test]
fn three_nodes_and_a_fault_take_rounds_too() {
    let (_engine, sandbox) = shared();
    let cells = "--cell doc/rf3,fault/rf1 --case create,kill-all";
    let finished =
        sandbox.run(&format!("versus valkey redis {cells} {SMALL} --repetitions 1 --output out"));
    finished
        .expect(0, "redis lost no acknowledged write")
        .expect(0, "in one round, which decides nothing");
    assert_eq!(
        sandbox.json("out/redis/doc-rf3/cell.json")["quorum_control"]["acknowledged_while_frozen"],
        false
    );
    sandbox.run("report out --output site").expect(0, "Against valkey");
}

#[test]
fn a_signal_does_not_excuse_a_round_that_had_already_failed() {
    let (_engine, sandbox) = shared();
    let sizes = "--case random-read --profile smoke --clients 1 --duration 5s";
    let running = sandbox.start(&format!("versus sqlite postgres {sizes} --output out"));
    let running = running.until("phase=measure repetition=2");
    docker(&["kill", &container(&running, "n1", "running")]);
    running.signal(Signal::INT);
    running.finish().expect(130, "postgres has no figure");
    sandbox.run("verify out").expect(0, "1 qualified");
}
