//! The HelixDB in the folder `$DBASSAY_HELIXDB`.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::bystander::{LOOKALIKE, MARKER, assert_unpublished, free_port, http};
use crate::common::{Running, wait_for};
use crate::conformance::like_sqlite;
use crate::docker::shared;
use crate::power::survives_a_kill_and_not_a_power_cut;
use crate::unpackaged::{Image, folder};

/// Each write takes a tenth of a second, so the warm-up needs many clients.
const SIZES: &str = "--profile smoke --records 240 --operations 40 --repetitions 1 --clients 8";

#[test]
fn one_process_conforms_and_searches_by_l2() {
    let (_engine, sandbox) = shared();
    let programs = format!("--programs {}", folder("DBASSAY_HELIXDB").display());
    assert_eq!(
        like_sqlite(&sandbox, "helixdb", 1, &programs)["guarantees"]["write"],
        "not-flushed"
    );
    sandbox
        .run(&format!(
            "--target helixdb --cell vector --case filtered --metric l2 {SIZES} {programs}"
        ))
        .expect(0, "recall");
}

#[test]
fn a_higher_effort_finds_more() {
    let (_engine, sandbox) = shared();
    let sizes = SIZES.replace("240", "1500");
    let programs = folder("DBASSAY_HELIXDB");
    let run = format!(
        "--target helixdb --cell vector --case hnsw --k 100 {sizes} --programs {} --output out",
        programs.display()
    );
    sandbox.run(&run).expect(0, "recall");
    let sweep =
        &sandbox.json("out/helixdb/vector-rf1/hnsw.json")["repetitions"][0]["recall"]["sweep"];
    assert!(sweep[0]["recall"].as_f64() < sweep[5]["recall"].as_f64(), "{sweep}");
}

#[test]
fn an_image_without_a_shell_survives_a_kill_and_not_a_power_cut() {
    let (_engine, sandbox) = shared();
    let image = Image::of(
        &sandbox,
        &[(folder("DBASSAY_HELIXDB").join("helix-server"), "/bin/helix-server")],
    );
    survives_a_kill_and_not_a_power_cut(&sandbox, "helixdb", &format!("--image {}", image.0));
}

/// The guarantee `not-flushed` rests on this.
#[test]
fn a_users_server_never_flushes_and_is_left_as_it_was() {
    let (_engine, sandbox) = shared();
    let address = format!("127.0.0.1:{}", free_port());
    std::fs::create_dir(sandbox.path("store")).unwrap();
    let program = folder("DBASSAY_HELIXDB").join("helix-server");
    let traced = format!(
        "-I1 -f -y --seccomp-bpf -o flushes -e trace=fsync,fdatasync,syncfs,msync setpriv --pdeathsig KILL {}",
        program.display()
    );
    let mut server = sandbox.command_of("strace".as_ref(), &traced);
    server
        .env("HELIX_HTTP_ADDR", &address)
        .env("HELIX_GRPC_ADDR", "127.0.0.1:0")
        .env("HELIX_DATA_DIR", "store");
    let _server =
        Running::start(server.env("HELIX_TELEMETRY_LEVEL", "off").env("HOME", sandbox.path("")));
    wait_for("the server", || http(&format!("http://{address}/readyz"), &[])["ready"] == true);
    let ask = |kind: &str, root: Value| {
        let batch = json!({ "entries": [{ "query": { "name": "found", "root": root } }], "returns": ["found"] });
        let query = json!({ "request_type": kind, "query": { kind: batch } });
        http(&format!("http://{address}/v2/query"), &["--data", &query.to_string()])["found"].take()
    };
    for label in [MARKER, LOOKALIKE] {
        let properties =
            json!([["key", { "value": { "i64": 1 } }], ["doc", { "value": { "string": MARKER } }]]);
        ask("write", json!({ "add_n": { "label": label, "properties": properties } }));
    }
    let all =
        |of: &str| ask("read", json!({ "value_map": { "input": { of: { "reference": "all" } } } }));
    let before = ["nodes", "edges"].map(all);
    assert_eq!(before[0].as_array().unwrap().len(), 2);

    let there = format!("--target helixdb --url http://{address} {SIZES}");
    let cases = "--cell doc,graph,vector --case mixed-crud,neighbors,filtered";
    sandbox.run(&format!("{there} {cases} --output out")).expect(0, "writes unknown");
    assert_unpublished(&sandbox, "out");
    let indexing = sandbox
        .start(&format!("{there} --cell vector --case hnsw --output cancelled"))
        .until("phase=index");
    std::thread::sleep(std::time::Duration::from_millis(300));
    sandbox.cancel(indexing, Signal::INT, "cancelled");
    assert_eq!(["nodes", "edges"].map(all), before);
    let flushes = std::fs::read_to_string(sandbox.path("flushes")).unwrap();
    // It flushes a file of settings, which shows that the trace works.
    assert!(flushes.contains(".helix") && !flushes.contains("/store"), "{flushes}");
}
