//! The example target files, copied elsewhere, on a real etcd.

use std::sync::RwLockReadGuard;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::bystander::{
    LOOKALIKE, MARKER, assert_unpublished, cancel_midway, expect_refusal, free_port, http,
};
use crate::common::conformance::SIZES;
use crate::common::{Sandbox, wait_for};
use crate::conformance::like_sqlite;
use crate::crashes::survives;
use crate::docker::shared;

const ETCD: &str = "--target etcd/target.toml";
const DRIVER: &str = "etcd/driver.py";
const CREATE: &str = r#"return self.put_if(request, "EQUAL")"#;

fn etcd() -> (RwLockReadGuard<'static, ()>, Sandbox) {
    let (engine, sandbox) = shared();
    sandbox.copy_example("etcd");
    (engine, sandbox)
}

#[test]
fn one_process_conforms() {
    let (_engine, sandbox) = etcd();
    let cell = like_sqlite(&sandbox, "etcd", 1, "--runtime process");
    assert_eq!(
        [&cell["guarantees"]["write"], &cell["server"]["version"]],
        ["flushed-on-one", "3.4.16"]
    );
    assert!(cell["tuning"].is_null());
}

#[test]
fn three_containers_qualify_with_sqlites_digests_and_lose_nothing_with_their_leader() {
    let (_engine, sandbox) = etcd();
    let run =
        format!("--cell doc/rf1,doc/rf3 --case mixed-crud {SIZES} --runtime docker --output out");
    sandbox.run(&format!("{run} {ETCD},sqlite")).expect(0, "flushed-on-two-of-three");
    let control = &sandbox.json("out/etcd/doc-rf3/cell.json")["quorum_control"];
    assert_eq!(control["acknowledged_while_frozen"], false);
    let done = |cell| sandbox.json(&format!("out/{cell}/mixed-crud.json"))["repetitions"][0].take();
    let (one, three) = (done("etcd/doc-rf1"), done("etcd/doc-rf3"));
    for readback in [&one["readback"], &three["readback"], &three["copies"][0], &three["copies"][1]]
    {
        assert_eq!(readback["actual_digest"], done("sqlite/doc-rf1")["readback"]["actual_digest"]);
    }
    let faults = survives(&sandbox, "etcd", 3, "--case kill-leader,power-cut");
    let counts = faults["power-cut"]["writes_by_copies"].as_array().unwrap();
    assert!(counts.len() == 3 && counts[..2] == [0, 0], "{counts:?}");
    assert!(
        faults["kill-leader"]["unavailable_seconds"].as_f64() > Some(0.0),
        "no election was needed"
    );
}

#[test]
#[ignore = "slow: every case and fault on three nodes"]
fn check_finds_nothing_to_mend() {
    let (_engine, sandbox) = etcd();
    sandbox
        .run("check etcd/target.toml")
        .expect(0, "was lost in 8 faults")
        .expect(0, "Nothing to mend");
}

#[test]
fn a_driver_that_drops_a_write_or_does_not_wait_for_replication_is_caught() {
    let (_engine, sandbox) = etcd();
    let run = |cell, out| {
        sandbox.run(&format!(
            "--cell {cell} --case create {ETCD} {SIZES} --runtime process --output {out}"
        ))
    };
    let dropping = r#"return 1 if request["id"] == 250 else self.put_if(request, "EQUAL")"#;
    sandbox.edit(DRIVER, CREATE, dropping);
    sandbox.expect_failure(
        run("doc/rf1", "dropped"),
        "dropped/etcd/doc-rf1/create.json",
        "record 250 is missing",
    );

    // It answers after half a second, whatever etcd has done by then.
    let hasty = r#"write = __import__("threading").Thread(target=self.put_if, args=(request, "EQUAL")); write.start(); write.join(0.5); return 1"#;
    sandbox.edit(DRIVER, dropping, hasty);
    let cause = "acknowledged while both followers were frozen";
    sandbox.expect_failure(run("doc/rf3", "hasty"), "hasty/etcd/doc-rf3/create.json", cause);
}

#[test]
fn a_write_that_is_said_not_to_have_happened_must_be_absent_after_a_fault() {
    let (_engine, sandbox) = etcd();
    // From the first real error on, every tenth write is made and then denied.
    sandbox.edit(DRIVER, "Json = dict", "HIT = []\nJson = dict");
    let denying = "done = self.put_if(request, 'EQUAL')\n        if HIT and request['id'] % 10 == 0:\n            raise EtcdError('denied')\n        return done";
    sandbox.edit(DRIVER, CREATE, denying);
    let verdict = r#""no" if "denied" in str(error) else (request["op"] == "doc.create" and HIT.append(1)) or "maybe""#;
    sandbox.edit(DRIVER, r#""maybe""#, verdict);
    let run = sandbox.run(&format!(
        "--cell fault --case kill-all {ETCD} --profile smoke --clients 2 --runtime process --output out"
    ));
    sandbox.expect_failure(run, "out/etcd/fault-rf1/kill-all.json", "extra");
}

#[test]
fn a_users_etcd_is_left_as_it_was_and_its_quota_is_respected() {
    let (_engine, sandbox) = etcd();
    sandbox
        .tool("micromamba", "create -q -y -p ./own -c conda-forge etcd=3.4.16")
        .finish()
        .expect(0, "");
    let [url, peer] = [(); 2].map(|()| format!("http://127.0.0.1:{}", free_port()));
    let addresses = format!(
        "--listen-client-urls {url} --advertise-client-urls {url} --listen-peer-urls {peer}"
    );
    let server = sandbox.path("own/bin/etcd");
    let _server = sandbox.tool(
        server.to_str().unwrap(),
        &format!("--name {MARKER} {addresses} --quota-backend-bytes 50000000"),
    );
    let call =
        |path: &str, body: Value| http(&format!("{url}/v3/{path}"), &["--data", &body.to_string()]);
    wait_for("etcd", || call("maintenance/status", json!({}))["leader"].is_string());
    for key in [MARKER.into(), format!("{LOOKALIKE}/1")] {
        call(
            "kv/put",
            json!({ "key": BASE64_STANDARD.encode(key), "value": BASE64_STANDARD.encode(MARKER) }),
        );
    }
    let contents = || call("kv/range", json!({ "key": "AA==", "range_end": "AA==" }))["kvs"].take();
    let before = contents();
    assert_eq!(before.as_array().unwrap().len(), 2);

    let there = format!("{ETCD} --url {url} --cell doc");
    sandbox
        .run(&format!("{there} --case mixed-crud {SIZES} --output out"))
        .expect(0, "writes unknown");
    assert_unpublished(&sandbox, "out");
    cancel_midway(
        &sandbox,
        &format!("{there} --case random-read --profile smoke --records 200 --duration 100s"),
        "cancelled",
    );
    expect_refusal(&sandbox, &format!("{there} --case create --records 20000"), "storage quota");
    assert_eq!(contents(), before);
}

#[test]
fn the_driver_in_go_runs_streams() {
    let (_engine, sandbox) = shared();
    sandbox.copy_example("etcd-streams");
    sandbox.tool("go", "build -C etcd-streams -buildvcs=false -o driver").finish().expect(0, "");
    sandbox.edit("etcd-streams/target.toml", "[cluster]\nelects = true", "");
    sandbox
        .run("check etcd-streams/target.toml --runtime process")
        .expect(0, "3 cases of stream qualified");
}
