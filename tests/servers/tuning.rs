//! A server of the user's own making.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::common::{Sandbox, TINY};
use crate::docker::{belongings, docker, load_image, shared};

const ONE_CASE: &str = "--cell doc/rf1 --case update";

#[test]
fn settings_are_read_back_and_a_baseline_stays_stock_and_never_runs_beside_them() {
    let (_engine, sandbox) = shared();
    let set = r#"--set Shared_Buffers=16384kB --set synchronous_commit=off --set "log_line_prefix=it's \\ ""#;
    let running =
        sandbox.start(&format!("{ONE_CASE} {TINY} {set} --baseline postgres --output out"));
    let runner = running.id();
    let mut seen = 0;
    while !sandbox.path("out/manifest.json").exists() {
        let nodes = belongings(runner)
            .iter()
            .filter(|name| name.ends_with("-n1"))
            .cloned()
            .collect::<std::collections::BTreeSet<_>>();
        let alive = docker(&["ps", "--format", "{{.Names}}"]);
        seen = seen.max(alive.lines().filter(|name| nodes.contains(*name)).count());
        std::thread::sleep(std::time::Duration::from_millis(300));
    }
    running
        .finish()
        .expect(0, "not comparable: write guarantee: flushed-on-one against not-flushed");
    assert_eq!(seen, 1);

    let [stock, tuned] = ["postgres-baseline", "postgres"]
        .map(|target| sandbox.json(&format!("out/{target}/doc-rf1/cell.json")));
    assert!(stock["tuning"].is_null() && tuned["tuning"]["settings_sha256"].is_string());
    let settings = &tuned["server"]["settings"];
    assert_eq!(
        (&settings["Shared_Buffers"], &settings["log_line_prefix"]),
        (&json!("16MB"), &json!("it's \\"))
    );
    assert_ne!(stock["server"]["settings"]["shared_buffers"], "16MB");
    assert!(
        sandbox.json("out/postgres/doc-rf1/update.json")["flags"].to_string().contains("tuned")
    );
    sandbox.run("reproduce out").expect(2, "add --trust");
    sandbox.run("reproduce out --trust --dry-run").expect(0, "16384kB");
    std::fs::write(sandbox.path("one.sql"), "SELECT 1;").unwrap();
    let both = "--script one.sql --set jit=off --profile smoke --operations 20 --repetitions 1";
    sandbox.run(&format!("{both} --output both")).expect(0, "");
    sandbox.run("reproduce both").expect(2, "SQL scripts and server settings");

    let finished = sandbox.run(&format!("{ONE_CASE} {TINY} --set no.such=1 --output unknown"));
    sandbox.expect_failure(
        finished,
        "unknown/postgres/doc-rf1/update.json",
        "does not report the setting no.such",
    );
}

fn reported(sandbox: &Sandbox, target: &str, settings: &[(&str, &str, &str)], guarantee: &str) {
    let set: String =
        settings.iter().map(|(name, value, _)| format!(" --set {name}={value}")).collect();
    sandbox
        .run(&format!("{ONE_CASE} {TINY} --target {target} {set} --output {target}"))
        .expect(0, guarantee);
    let cell = sandbox.json(&format!("{target}/{target}/doc-rf1/cell.json"));
    settings
        .iter()
        .for_each(|(name, _, value)| assert_eq!(cell["server"]["settings"][name], *value));
}

#[test]
fn other_servers_report_their_settings_too() {
    let (_engine, sandbox) = shared();
    reported(
        &sandbox,
        "redis",
        &[("appendfsync", "no", "no"), ("maxmemory", "100mb", "104857600")],
        "writes not-flushed",
    );
    let settings =
        [("wiredTigerCacheSizeGB", "0.5", "0.5"), ("ttlMonitorEnabled", "false", "false")];
    reported(&sandbox, "mongodb", &settings, "writes flushed-on-one");
}

#[test]
#[ignore = "slow: a JVM"]
fn opensearch_takes_settings_of_nodes_and_of_indexes() {
    let (_engine, sandbox) = shared();
    let settings = [
        ("index.translog.durability", "async", "async"),
        ("thread_pool.write.queue_size", "99", "99"),
        ("heap", "512m", "536870912"),
    ];
    reported(&sandbox, "opensearch", &settings, "writes not-flushed");
}

/// A build that differs from the pinned one in what it says first.
const WRAPPER: &str = "#!/bin/sh\necho 'an own build' >&2\nPATH=${PATH#*:} exec postgres \"$@\"\n";

#[test]
fn own_programs_run_in_both_runtimes_and_are_known_by_their_hash() {
    let (_engine, sandbox) = shared();
    fs::create_dir_all(sandbox.path("build/bin")).unwrap();
    sandbox.write("build/bin/postgres", WRAPPER);
    fs::set_permissions(sandbox.path("build/bin/postgres"), fs::Permissions::from_mode(0o755))
        .unwrap();
    for (options, runtime) in [("", "process"), ("--runtime docker", "docker")] {
        let finished = sandbox
            .run(&format!("{ONE_CASE} {TINY} --programs build {options} --output {runtime}"));
        finished.expect(0, &format!("runtime {runtime} · tuned: programs "));
        let log =
            fs::read_to_string(sandbox.path(&format!("{runtime}/postgres/doc-rf1/logs/n1.log")))
                .unwrap();
        assert!(log.contains("an own build"), "{log}");
    }
    sandbox.run("reproduce docker").expect(2, "name it with --programs");
    sandbox.run("reproduce docker --programs build --dry-run").expect(0, "programs_sha256");
    sandbox.write("build/bin/postgres", &WRAPPER.replace("an own", "another"));
    sandbox.run("reproduce docker --programs build").expect(2, "not the build that the run used");
}

#[test]
fn an_own_image_runs_although_it_knows_neither_our_user_nor_our_folder() {
    let (_engine, sandbox) = shared();
    let base = load_image(&sandbox, "postgres");
    let name = format!("own-image-{}", std::process::id());
    docker(&[
        "run",
        "--name",
        &name,
        "--user",
        "0",
        "--workdir",
        "/",
        "--network",
        "none",
        &base,
        "bash",
        "-c",
        "rmdir /data; echo >/etc/passwd",
    ]);
    let id = docker(&[
        "commit",
        "--change",
        r#"ENTRYPOINT ["false"]"#,
        "--change",
        "VOLUME /tmp",
        &name,
        &name,
    ]);
    docker(&["rm", &name]);
    let finished = sandbox.run(&format!("{ONE_CASE} {TINY} --image {name} --output out"));
    docker(&["rmi", &name]);
    finished.expect(0, "tuned: image sha256:");
    let cell = sandbox.json("out/postgres/doc-rf1/cell.json");
    assert_eq!([&cell["tuning"]["image_id"], &cell["provenance"]["image_digest"]], [&json!(id); 2]);
    sandbox.run("verify out").expect(0, "1 qualified");
    sandbox.run(&format!("{ONE_CASE} --image {name}")).expect(1, "does not have the --image");
}
