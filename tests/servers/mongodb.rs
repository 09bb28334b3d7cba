//! What is particular to MongoDB: a replica set of the user's, and the adapter's guards.

use std::fs;
use std::net::Ipv4Addr;
use std::time::Duration;

use mongodb::bson::doc;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::bystander::{LOOKALIKE, MARKER, assert_unpublished, cancel_midway, expect_refusal};
use crate::common::conformance::conform;
use crate::common::{Finished, Running, Sandbox, TINY, wait_for};
use crate::docker::shared;
use crate::own_set::{OwnSet, PRIMARY};

const SIZES: &str = "--target mongodb --profile smoke --repetitions 1";
const FEW: &str = "--records 50 --operations 20 --clients 4";

/// One test, because starting the set takes longer than the rest.
#[test]
fn a_users_replica_set_is_measured_checked_and_left_as_it_was() {
    let (_engine, sandbox) = shared();
    let set = OwnSet::start(&sandbox, 3);
    let all = set.url(&[7002, 7003, PRIMARY]);
    crate::conformance::lacks(&sandbox, "mongodb", &["vector"], &format!("--url {all}"));
    let start = |cell: &str, sizes: &str, url: &str, out: &str| {
        let options = format!("{SIZES} {sizes} --case update --url {url} --output out/{out}");
        sandbox.start(&format!("--cell doc/{cell} {options}"))
    };
    let failed = |finished: Finished, cell: &str, out: &str, cause: &str| {
        assert!(!finished.text.contains("hunter2"));
        sandbox.expect_failure(
            finished,
            &format!("out/{out}/mongodb/doc-{cell}/update.json"),
            cause,
        );
    };
    let fails = |cell: &str, url: &str, out: &str, cause: &str| {
        failed(start(cell, FEW, url, out).finish(), cell, out, cause);
    };
    fails("rf3", &all, "no-votes", "replication is asynchronous");
    for voters in [2, 3] {
        set.admin(PRIMARY, doc! { "replSetReconfig": set.configuration(voters) });
    }

    // One follower lags until its readback has had time to go wrong.
    let lag =
        |mode| set.admin(7003, doc! { "configureFailPoint": "rsSyncApplyStop", "mode": mode });
    lag("alwaysOn");
    let verified = format!("{all}?replicaSet={MARKER}&tlsCAFile=authority.crt");
    let running = start("rf3", FEW, &verified, "good").until("total=150");
    std::thread::sleep(Duration::from_secs(2));
    lag("off");
    running.finish().expect(0, "flushed-on-two-of-three");
    let cell = sandbox.json("out/good/mongodb/doc-rf3/cell.json");
    assert_eq!(cell["server"]["settings"]["tls"], "true");
    assert_eq!(
        cell["membership"][2],
        json!({ "name": "follower-2", "role": "follower", "state": "SECONDARY" })
    );
    let repetition = &sandbox.json("out/good/mongodb/doc-rf3/update.json")["repetitions"][0];
    assert_eq!(repetition["clients"]["opened"], 4);
    assert_eq!(repetition["copies"][1]["actual_digest"], repetition["readback"]["expected_digest"]);

    let gate = format!("--cell heavy/rf3 {SIZES} --records 240 --operations 40 --clients 2");
    sandbox.run(&format!("{gate} --url {all} --output out/gate")).expect(0, "gate");

    let is_unknown = |out: &str, why: &str| {
        let found = &sandbox.json(&format!("out/{out}/mongodb/doc-rf3/cell.json"))["guarantees"];
        assert!(found["write"] == "unknown" && found["basis"].to_string().contains(why), "{found}");
    };
    start("rf3", FEW, &set.url(&[PRIMARY, 7002]), "unseen").finish().expect(0, "ops/s");
    is_unknown("unseen", "does not name every member");
    let mut unjournaled = set.configuration(4);
    unjournaled.insert("writeConcernMajorityJournalDefault", false);
    set.admin(PRIMARY, doc! { "replSetReconfig": unjournaled });
    // Its writes would be slow, and the guarantee is recorded before the first.
    set.fail_once("create", doc! { "errorCode": 8000 });
    fails("rf3", &all, "unjournaled", "(error 8000)");
    is_unknown("unjournaled", "writeConcernMajorityJournalDefault");
    set.admin(PRIMARY, doc! { "replSetReconfig": set.configuration(5) });

    let one = set.url(&[PRIMARY]);
    let alias = set.address.parse::<Ipv4Addr>().unwrap().to_bits();
    let with = |port| set.url(&[PRIMARY, 7002]).replace("7002/", &format!("7002,{alias}:{port}/"));
    let misnamed =
        format!("{}?tlsCAFile=authority.crt", one.replace(&set.address, &format!("{alias}")));
    for (url, out, cause) in [
        (set.url(&[7002]), "follower", "no host of --url is the primary"),
        (with(PRIMARY), "no-copy", "follower-2 is not a secondary"),
        (with(7002), "twice", "names a follower twice"),
        (format!("{one}?replicaSet=other"), "set", "not in the replica set"),
        (format!("{one}?tls=true"), "issuer", "unknown issuer"),
        (misnamed, "name", "host's name"),
        (one.replace("%40", "x"), "password", "authentication failed"),
        (one.replace("visitor", "clerk"), "roles", "the roles clusterMonitor"),
    ] {
        fails("rf1", &url, out, cause);
    }

    set.fail_once("find", doc! { "closeConnection": true });
    fails("rf1", &one, "no-retry", "I/O error");

    let paused = |running: &Running, meddle: &dyn Fn()| {
        running.signal(Signal::STOP);
        meddle();
        running.signal(Signal::CONT);
    };
    let many = "--records 1000 --operations 1000 --clients 4";
    let running = start("rf1", many, &one, "missing").until("phase=measure");
    paused(&running, &|| {
        let ours = set.collections().into_iter().find(|name| name != "orders").unwrap();
        // Only a few, and with no wait: a long pause would time the run's operations out.
        let few = doc! { "q": { "_id": { "$mod": [100, 0] } }, "limit": 0 };
        let delete = doc! { "delete": ours, "deletes": [few], "writeConcern": { "w": 1 } };
        set.run(PRIMARY, MARKER, delete);
    });
    failed(running.finish(), "rf1", "missing", "affected 0 records");

    let running = start("rf3", FEW, &all, "dropped").until("phase=load");
    paused(&running, &|| {
        let readers = || {
            set.admin(7003, doc! { "serverStatus": 1 })["metrics"]["repl"]["network"]["readersCreated"].clone()
        };
        let before = readers();
        set.admin(7003, doc! { "replSetSyncFrom": format!("{}:{PRIMARY}", set.address) });
        wait_for("the follower to reconnect", || readers() != before);
    });
    failed(running.finish(), "rf3", "dropped", "a follower dropped out");

    assert_eq!(set.collections(), ["orders"]);
    let orders = set.run(PRIMARY, MARKER, doc! { "find": "orders" });
    assert_eq!(orders["cursor"]["firstBatch"], json!([{ "_id": 42 }]));
    let files = walkdir::WalkDir::new(sandbox.path("out")).into_iter().map(Result::unwrap);
    let is_private = |entry: &walkdir::DirEntry| entry.depth() == 1;
    for file in files.filter(|entry| entry.file_type().is_file() && !is_private(entry)) {
        let text = fs::read_to_string(file.path()).unwrap();
        for private in ["hunter2", "visitor", MARKER, &set.address] {
            assert!(!text.contains(private), "{private} is in {file:?}");
        }
    }
}

/// The user's data, collections, databases and parameters.
fn contents(set: &OwnSet) -> [Value; 5] {
    let hashes = |database| set.run(PRIMARY, database, doc! { "dbHash": 1 })["collections"].take();
    let databases = set.admin(PRIMARY, doc! { "listDatabases": 1, "nameOnly": true });
    let mut parameters = set.admin(PRIMARY, doc! { "getParameter": "*" });
    // The server works out one of them only when it first needs it.
    let is_lasting = |name: &str| {
        !["clusterTime", "operationTime", "failpoint.", "IdleBucket"]
            .iter()
            .any(|part| name.contains(part))
    };
    parameters.as_object_mut().unwrap().retain(|name, _| is_lasting(name));
    let mut collections = set.collections();
    collections.sort();
    [
        hashes(MARKER),
        hashes("dbassay"),
        collections.into(),
        databases["databases"].clone(),
        parameters,
    ]
}

#[test]
fn every_family_leaves_a_users_server_as_it_was_and_publishes_none_of_it() {
    let (_engine, sandbox) = shared();
    let set = OwnSet::start(&sandbox, 1);
    for (database, name) in [(MARKER, LOOKALIKE), (MARKER, "dbassay"), ("dbassay", LOOKALIKE)] {
        set.run(PRIMARY, database, doc! { "insert": name, "documents": [{ "_id": MARKER }] });
    }
    set.run(PRIMARY, MARKER, doc! { "create": MARKER, "viewOn": "orders", "pipeline": [] });
    let before = contents(&set);
    let url = format!("--url {}", set.url(&[PRIMARY]));

    conform(&sandbox, "mongodb", 1, &url);
    assert_unpublished(&sandbox, "out");
    // Joining arrays one by one takes the square of their number.
    let metrics = &set.admin(PRIMARY, doc! { "serverStatus": 1 })["metrics"];
    assert_eq!(metrics["operatorCounters"]["expressions"]["$reduce"], 0);
    assert!(metrics["aggStageCounters"]["$graphLookup"].as_u64() > Some(0));

    let case =
        |name: &str, sizes: &str| format!("--cell doc/rf1 --case {name} {SIZES} {sizes} {url}");
    set.fail_once("update", doc! { "writeConcernError": { "code": 64, "errmsg": MARKER } });
    let finished = sandbox.run(&format!("{} --output said", case("update", FEW))).expect(1, MARKER);
    sandbox.expect_failure(finished, "said/mongodb/doc-rf1/update.json", "(error 64)");
    assert_unpublished(&sandbox, "said");
    cancel_midway(&sandbox, &case("create", "--records 50 --operations 50000"), "cancelled");

    // The server takes up the load's first batch only after the run has been cancelled.
    let earlier = set.fail_once("insert", doc! { "blockConnection": true, "blockTimeMS": 3000 });
    let running = sandbox.start(&format!("{} --output overtaken", case("update", FEW)));
    let entered = doc! { "waitForFailPoint": "failCommand", "timesEntered": earlier + 1, "maxTimeMS": 600_000 };
    set.admin(PRIMARY, entered);
    sandbox.cancel(running, Signal::INT, "overtaken");
    wait_for("the batch", || {
        let ours = set.admin(PRIMARY, doc! { "currentOp": 1, "appName": "dbassay" });
        ours["inprog"] == json!([])
    });
    assert_eq!(contents(&set), before);
}

fn logs_in_by_each_mechanism(sandbox: &Sandbox, set: &OwnSet) {
    let roles = vec![
        doc! { "role": "readWrite", "db": MARKER },
        doc! { "role": "clusterMonitor", "db": "admin" },
    ];
    let old =
        doc! { "createUser": "o=l,d", "pwd": "p", "mechanisms": ["SCRAM-SHA-1"], "roles": &roles };
    set.run(PRIMARY, MARKER, old);
    // SASLprep drops the soft hyphen.
    set.admin(PRIMARY, doc! { "createUser": "new", "pwd": "ä\u{ad}b", "roles": &roles });
    set.run(PRIMARY, "$external", doc! { "createUser": "CN=holder", "roles": &roles });
    let certified = "authMechanism=MONGODB-X509&tlsCAFile=authority.crt";
    for (number, (login, options, status)) in [
        ("o%3Dl%2Cd:p@", String::new(), 0),
        ("o%3Dl%2Cd:p@", "authMechanism=SCRAM-SHA-256".into(), 1),
        ("new:%C3%A4%C2%ADb@", "authSource=admin&tlsInsecure=true".into(), 0),
        ("", format!("{certified}&tlsCertificateKeyFile=holder.pem"), 0),
        ("", certified.into(), 1),
    ]
    .into_iter()
    .enumerate()
    {
        let url = format!("mongodb://{login}{}:{PRIMARY}/{MARKER}?{options}", set.address);
        let run =
            format!("--cell doc --case update {SIZES} {FEW} --url '{url}' --output login{number}");
        sandbox
            .run(&run)
            .expect(status, if status == 0 { "ops/s" } else { "authentication failed" });
    }
}

#[test]
fn a_run_that_would_harm_a_users_server_is_refused() {
    let (_engine, sandbox) = shared();
    let set = OwnSet::start(&sandbox, 1);
    let url = set.url(&[PRIMARY]);
    let case = |name: &str, sizes: &str| {
        format!("--cell doc/rf1 --case {name} {SIZES} {sizes} --url {url}")
    };

    let refused =
        |sizes: &str, words: &str| expect_refusal(&sandbox, &case("update", sizes), words);
    refused("--records 200000", "oplog of primary");
    refused("--records 3000000", "a full disk");
    refused("--clients 300", "other clients would be turned away");
    let timed = case("read-update-50", "--duration 60s");
    expect_refusal(&sandbox, &timed, "oplog of primary");
    set.run(PRIMARY, MARKER, doc! { "profile": 2 });
    refused(FEW, "profiler");
    set.run(PRIMARY, MARKER, doc! { "profile": 0 });

    logs_in_by_each_mechanism(&sandbox, &set);

    let _context = set.runtime.enter();
    let database = set.runtime.block_on(set.client(PRIMARY)).database(MARKER);
    let orders = database.collection::<Value>("orders");
    let _unconcerned = set.runtime.block_on(orders.watch().into_future()).unwrap();
    sandbox.run(&format!("{} --output beside", case("update", FEW))).expect(0, "ops/s");
    let _watching = set.runtime.block_on(database.watch().into_future()).unwrap();
    refused(FEW, "a change stream on primary");
}

#[test]
fn the_pinned_server_is_a_release_build_and_its_log_names_no_host() {
    let (_engine, sandbox) = shared();
    let run = format!("--cell doc/rf1 --case update --target mongodb {TINY}");
    sandbox.run(&format!("{run} --runtime process --output out")).expect(0, "flushed-on-one");
    let case = sandbox.json("out/mongodb/doc-rf1/update.json");
    assert!(!case["flags"].to_string().contains("debug-server"), "{}", case["flags"]);
    let log = fs::read_to_string(sandbox.path("out/mongodb/doc-rf1/logs/n1.log")).unwrap();
    let started = log.lines().find(|line| line.contains("MongoDB starting")).unwrap();
    let hosts = [r#""host":"[host]""#, r#""host":"localhost""#];
    assert!(hosts.iter().any(|host| started.contains(host)), "{started}");
    assert!(log.contains(r#""enableLocalhostAuthBypass":{"default":true,"value":false}"#));
}

#[test]
fn where_data_lives_cannot_be_set() {
    for name in ["storage.dbPath", "dbpath", "failpoint.pauseJournalFlusherThread"] {
        let run = format!("--cell doc/rf1 --target mongodb --set {name}=x --dry-run");
        Sandbox::new().run(&run).expect(2, "itself");
    }
}
