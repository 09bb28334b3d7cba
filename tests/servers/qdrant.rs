//! The Qdrant in the folder `$DBASSAY_QDRANT`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::bystander::{
    LOOKALIKE, MARKER, assert_unpublished, cancel_midway, expect_refusal, free_port, http,
};
use crate::common::conformance::SIZES;
use crate::common::{Running, Sandbox, wait_for};
use crate::conformance::{like_sqlite, weakened_fails_the_quorum_control};
use crate::crashes::survives;
use crate::docker::{image_folder, shared};
use crate::unpackaged::{Image, folder};

fn programs() -> String {
    format!("--programs {}", folder("DBASSAY_QDRANT").display())
}

/// A folder whose `qdrant` runs on the base image. It finds its libraries by itself, as Nix's does.
fn self_contained(sandbox: &Sandbox) -> PathBuf {
    let own = sandbox.path("own");
    fs::create_dir(&own).unwrap();
    fs::copy(folder("DBASSAY_QDRANT").join("qdrant"), own.join("real")).unwrap();
    sandbox.write("own/qdrant", "#!/bin/sh\nLD_LIBRARY_PATH=/opt/db/lib exec real \"$@\"\n");
    fs::set_permissions(own.join("qdrant"), fs::Permissions::from_mode(0o755)).unwrap();
    own
}

#[test]
fn one_process_conforms_and_searches_by_every_metric() {
    let (_engine, sandbox) = shared();
    assert_eq!(
        like_sqlite(&sandbox, "qdrant", 1, &programs())["guarantees"]["write"],
        "flushed-on-one"
    );
    let log = fs::read_to_string(sandbox.path("out/qdrant/doc-rf1/logs/n1.log")).unwrap();
    assert!(log.contains("Telemetry reporting disabled"), "{log}");
    for metric in ["l2", "dot"] {
        let options =
            format!("--cell vector --case exact,mixed --metric {metric} {SIZES} {}", programs());
        sandbox.run(&format!("--target qdrant {options}")).expect(0, "recall");
    }
}

#[test]
fn three_processes_conform() {
    let (_engine, sandbox) = shared();
    let cell = like_sqlite(&sandbox, "qdrant", 3, &programs());
    assert_eq!(cell["guarantees"]["write"], "flushed-on-two-of-three");
    assert_eq!(cell["membership"].as_array().unwrap().len(), 3);
    assert_eq!(cell["quorum_control"]["acknowledged_while_frozen"], false);
}

#[test]
fn a_collection_with_one_copy_fails_the_quorum_control() {
    weakened_fails_the_quorum_control("qdrant", &programs());
}

#[test]
fn three_containers_lose_nothing_in_any_fault() {
    let (_engine, sandbox) = shared();
    let faults = survives(
        &sandbox,
        "qdrant",
        3,
        &format!("--runtime docker --programs {}", self_contained(&sandbox).display()),
    );
    assert!(faults.as_object().unwrap().values().all(|fault| fault["lost"] == 0), "{faults}");
}

#[test]
fn an_image_that_is_laid_out_like_the_makers_runs() {
    let (_engine, sandbox) = shared();
    let certificates = "/etc/ssl/certs/ca-certificates.crt";
    let files = [
        (folder("DBASSAY_QDRANT").join("qdrant"), "/qdrant/qdrant"),
        ("/bin/bash".into(), "/bin/bash"),
        (certificates.into(), certificates),
    ];
    let image = Image::of(&sandbox, &files);
    sandbox
        .run(&format!("--target qdrant --image {} --cell doc --case create {SIZES}", image.0))
        .expect(0, "ops/s");
}

/// Its manifest is written here, since the offline set has no Qdrant.
#[test]
fn the_programs_of_a_bundle_are_the_stock_server() {
    let (_engine, sandbox) = shared();
    sandbox.run("image build base").expect(0, "sha256:");
    let base = image_folder(&sandbox, "base");
    let image: Value = serde_json::from_slice(&fs::read(base.join("image.json")).unwrap()).unwrap();
    let dry: Value = serde_json::from_str(&sandbox.run("--cell doc --dry-run").stdout).unwrap();
    let manifest = json!({
        "runner": { "path": "runner", "sha256": dry["provenance"]["binary_sha256"] },
        "images": { "base": { "path": base, "sha256": image["archive_sha256"], "digest": image["digest"] } },
        "programs": { "qdrant": self_contained(&sandbox) },
        "source": dry["provenance"]["source"],
        "nixpkgs": { "revision": "none", "nar_hash": "none" },
        "package_set": "offline",
    });
    sandbox.write("manifest.json", &manifest.to_string());
    let mut run =
        sandbox.command(&format!("--target qdrant --cell doc --case create {SIZES} --output out"));
    Running::start(run.env("DBASSAY_BUNDLE", sandbox.path("")))
        .finish()
        .expect(0, "runtime docker");
    assert!(sandbox.json("out/qdrant/doc-rf1/cell.json")["tuning"].is_null());
}

#[test]
fn a_users_server_conforms_and_is_left_as_it_was() {
    let (_engine, sandbox) = shared();
    let port = free_port();
    let mut server =
        sandbox.command_of(&folder("DBASSAY_QDRANT").join("qdrant"), "--disable-telemetry");
    let settings = [
        ("HOST", "127.0.0.1".into()),
        ("HTTP_PORT", port.to_string()),
        ("GRPC_PORT", free_port().to_string()),
        ("API_KEY", "hunter2/@".into()),
    ];
    let _server = Running::start(
        server.envs(settings.map(|(name, value)| (format!("QDRANT__SERVICE__{name}"), value))),
    );
    let call = |verb: &str, path: &str, body: Value| {
        let options =
            ["--header", "api-key: hunter2/@", "--request", verb, "--data", &body.to_string()];
        http(&format!("http://127.0.0.1:{port}/collections{path}"), &options)["result"].take()
    };
    wait_for("the server", || call("GET", "", json!({})).is_object());
    for name in [MARKER, LOOKALIKE] {
        call("PUT", &format!("/{name}"), json!({ "vectors": {} }));
        let points =
            json!({ "points": [{ "id": 1, "vector": {}, "payload": { "text": MARKER } }] });
        assert_eq!(
            call("PUT", &format!("/{name}/points?wait=true"), points)["status"],
            "completed"
        );
    }
    let contents = || {
        let points = [MARKER, LOOKALIKE]
            .map(|name| call("POST", &format!("/{name}/points/scroll"), json!({})));
        (call("GET", "", json!({}))["collections"].as_array().unwrap().len(), points)
    };
    let before = contents();

    let url = format!("--url http://:hunter2%2F%40@127.0.0.1:{port}");
    like_sqlite(&sandbox, "qdrant", 1, &url);
    assert_unpublished(&sandbox, "out");
    let there = format!("--target qdrant {url}");
    cancel_midway(
        &sandbox,
        &format!(
            "{there} --cell doc --case read-update-50 --profile smoke --records 200 --duration 100s"
        ),
        "cancelled",
    );
    expect_refusal(
        &sandbox,
        &format!("{there} --cell vector --case hnsw --records 100000000"),
        "spare memory",
    );
    let wrong = format!("{} --cell doc {SIZES}", there.replace("%40", ""));
    assert!(!sandbox.run(&wrong).expect(1, "check the API key").text.contains("hunter2"));
    assert_eq!(contents(), before);
}
