//! The same tests for every server. PostgreSQL has its own beside these, which look closer.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::common::conformance::conform;
use crate::common::{Running, Sandbox, TINY};
use crate::docker::{belongings, processes, shared};

static SQLITE: LazyLock<BTreeMap<String, String>> =
    LazyLock::new(|| conform(&Sandbox::new(), "sqlite", 1, ""));

/// Every case qualifies, with SQLite's digests. Returns the record of one cell.
pub fn like_sqlite(sandbox: &Sandbox, target: &str, nodes: usize, options: &str) -> Value {
    for (case, digest) in conform(sandbox, target, nodes, options) {
        assert!(SQLITE.get(&case).is_none_or(|same| *same == digest), "{case}");
    }
    assert_eq!(processes(sandbox), 0);
    sandbox.json(&format!("out/{target}/{}-rf{nodes}/cell.json", first_case(target).0))
}

/// The pinned build, run as a server of the user's, itself says that it cannot do these families.
pub fn lacks(sandbox: &Sandbox, target: &str, families: &[&str], url: &str) {
    for family in families {
        let options = format!("--cell {family}/rf1 --target {target} {url} --output no-{family}");
        sandbox.run(&options).expect(0, "unavailable: the server has no ");
    }
    let closed = url.rsplit_once(':').unwrap().0.to_owned() + ":1";
    sandbox
        .run(&format!("--cell {}/rf1 --target {target} {closed}", families[0]))
        .expect(1, "cannot ask the server");
}

/// A family that the target runs, and a case of it.
fn first_case(target: &str) -> (&str, &str) {
    if target == "rabbitmq" { ("queue", "cycle") } else { ("doc", "create") }
}

fn conforms(target: &str, nodes: usize, runtime: &str, guarantee: &str) {
    let (_engine, sandbox) = shared();
    let cell = like_sqlite(&sandbox, target, nodes, &format!("--runtime {runtime}"));
    assert_eq!(cell["guarantees"]["write"], guarantee);
    assert_eq!(cell["server"]["debug_build"], false);
    assert_eq!(cell["membership"].as_array().unwrap().len(), nodes);
    assert_eq!(
        cell["quorum_control"]["acknowledged_while_frozen"].as_bool(),
        (nodes == 3).then_some(false)
    );
    assert!(
        cell["sizing"][0]["source"].as_str().unwrap().contains("https://"),
        "{}",
        cell["sizing"]
    );
}

pub fn weakened_fails_the_quorum_control(target: &str, options: &str) {
    let (_engine, sandbox) = shared();
    let (family, case) = first_case(target);
    let mut command = sandbox.command(&format!(
        "--cell {family}/rf3,ingest/rf3 --target {target} {TINY} {options} --output out"
    ));
    let running = Running::start(command.env("DBASSAY_TEST_WEAKEN", "1"));
    let runner = running.id();
    sandbox.expect_failure(
        running.finish(),
        &format!("out/{target}/{family}-rf3/{case}.json"),
        "acknowledged while both followers were frozen",
    );
    assert_eq!(
        sandbox.json(&format!("out/{target}/ingest-rf3/clients-4.json"))["status"],
        if family == "doc" { "not-run" } else { "unavailable" }
    );
    assert_eq!(belongings(runner), [""; 0]);
}

/// Each runtime and each node count once. Either test of three containers can be marked as slow.
macro_rules! suite {
    ($target:ident, $replicated:literal $(, cases: $cases:meta)? $(, quorum: $quorum:meta)?) => {
        mod $target {
            const TARGET: &str = stringify!($target);

            #[test]
            fn one_process_conforms() {
                super::conforms(TARGET, 1, "process", "flushed-on-one");
            }

            #[test]
            $(#[$cases])?
            fn three_containers_conform() {
                super::conforms(TARGET, 3, "docker", $replicated);
            }

            #[test]
            #[ignore = "slow: the other runtime"]
            fn one_container_and_three_processes_conform() {
                super::conforms(TARGET, 1, "docker", "flushed-on-one");
                super::conforms(TARGET, 3, "process", $replicated);
            }

            #[test]
            $(#[$quorum])?
            fn a_weakened_acknowledgement_fails_the_quorum_control() {
                super::weakened_fails_the_quorum_control(TARGET, "");
            }
        }
    };
}

suite!(redis, "flushed-on-two-of-three");
suite!(valkey, "flushed-on-two-of-three");
suite!(mongodb, "flushed-on-two-of-three", cases: ignore = "slow: three replicas");
suite!(rabbitmq, "flushed-on-two-of-three");
suite!(opensearch, "flushed-on-all", cases: ignore = "slow: three JVMs", quorum: ignore = "slow: three JVMs");
