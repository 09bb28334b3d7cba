//! Each family under each load, on servers.

use crate::common::loads::{qualified, total, under_every_load};
use crate::docker::shared;

#[test]
fn postgres_takes_every_family_under_every_load() {
    let (_engine, sandbox) = shared();
    let families = "doc,query,vector,graph,queue,stream,series,ycsb";
    assert_eq!(under_every_load(&sandbox, "--target postgres", families), [33, 29]);
    let cycle = &sandbox.json("open/postgres/queue-rf1/cycle.json")["summary"]["operations"];
    assert!(cycle.as_object().unwrap().keys().eq(["cycle"]));
}

#[test]
fn valkey_takes_them_on_three_nodes() {
    let (_engine, sandbox) = shared();
    let families = "queue/rf3,stream/rf3,ycsb/rf3";
    assert_eq!(under_every_load(&sandbox, "--target valkey", families), [10, 10]);
}

#[test]
fn an_overloaded_queue_loses_no_message() {
    let (_engine, sandbox) = shared();
    let load = "--rate 100000 --duration 100ms --backlog 50ms --clients 4";
    let options = format!("--cell queue --profile smoke --repetitions 1 {load}");
    let (_, case) = &qualified(&sandbox, &options, "out")[0];
    assert!(total(&case["repetitions"][0], "rejected") > 0);
    assert_eq!(case["repetitions"][0]["readback"]["records"], 0);
}

#[test]
#[ignore = "slow"]
fn the_other_servers_take_every_load() {
    for (target, families, cases) in [
        ("mongodb", "doc,query,graph,stream,series,ycsb", [27, 24]),
        ("opensearch", "doc,query,series,ycsb", [21, 18]),
        ("redis", "doc,vector,queue,stream,ycsb", [22, 18]),
        ("rabbitmq", "queue", [1, 1]),
    ] {
        let (_engine, sandbox) = shared();
        assert_eq!(under_every_load(&sandbox, &format!("--target {target}"), families), cases);
    }
}
