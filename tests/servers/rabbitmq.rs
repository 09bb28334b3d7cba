//! What is particular to RabbitMQ.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

use crate::docker::{belongings, container, docker, shared};

#[test]
fn a_node_is_closed_to_strangers_and_an_unroutable_publish_fails() {
    let (_engine, sandbox) = shared();
    let long = "--profile smoke --operations 1000000 --repetitions 1 --clients 2";
    let running = sandbox.start(&format!("--cell queue/rf1 --target rabbitmq {long} --output out"));
    let running = running.until("phase=measure");
    let runner = running.id();
    let node = container(&running, "n1", "running");
    let password = docker(&["exec", &node, "cat", ".erlang.cookie"]);
    let address = docker(&[
        "inspect",
        "--format",
        "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}",
        &node,
    ]);
    let api = |method: &str, path: &str| {
        let mut curl = Command::new("curl");
        curl.args([
            "--fail",
            "--silent",
            "--noproxy",
            "*",
            "--request",
            method,
            "--user",
            &format!("dbassay:{password}"),
        ]);
        let output = curl.arg(format!("http://{address}:7002/api/{path}")).output().expect("curl");
        assert!(output.status.success(), "{path}");
        serde_json::from_slice::<Value>(&output.stdout).unwrap_or_default()
    };
    let name = api("GET", "queues")[0]["name"].as_str().unwrap().to_owned();

    let listeners = api("GET", "overview")["listeners"].clone();
    let ports = listeners.as_array().unwrap().iter().map(|listener| listener["port"].as_u64());
    assert_eq!(ports.collect::<BTreeSet<_>>(), [7000, 7001, 7002].map(Some).into());
    // Anonymous AMQP logs in as `guest`, who must not exist.
    let users = api("GET", "users");
    assert_eq!((users.as_array().unwrap().len(), &users[0]["name"]), (1, &"dbassay".into()));
    api("DELETE", &format!("bindings/%2F/e/{name}/q/{name}/{name}"));

    let case = sandbox.expect_failure(
        running.finish(),
        "out/rabbitmq/queue-rf1/cycle.json",
        "unroutable (NO_ROUTE)",
    );
    assert!(case["repetitions"][0]["operations"]["publish"]["failed"].as_u64().unwrap() > 0);
    assert_eq!(belongings(runner), [""; 0]);
    assert_eq!(sandbox.json("out/rabbitmq/queue-rf1/cell.json")["unconfirmed"][0], "acknowledge");
}

#[test]
fn a_node_has_files_for_the_most_clients_whatever_the_engine_gives() {
    let (_engine, sandbox) = shared();
    let sizes = "--profile smoke --operations 1000 --repetitions 1 --clients 1000";
    let running = sandbox.start(&format!("--cell queue/rf1 --target rabbitmq {sizes}"));
    let node = container(&running, "n1", "running");
    assert_eq!(docker(&["exec", &node, "bash", "-c", "ulimit -Sn"]), "16384");
    running.finish().expect(0, "1,000 clients");
}
