//! What every target must pass.

use std::collections::BTreeMap;

use serde_json::json;

use super::Sandbox;

pub const SIZES: &str = "--profile smoke --records 240 --operations 40 --repetitions 1 --clients 2";

/// Family and case, the operations, the final records if they are sure, and whether it queries.
const CASES: [(&str, &str, u64, Option<u64>, bool); 46] = [
    ("doc", "sequential-read", 40, Some(240), false),
    ("doc", "random-read", 40, Some(240), false),
    ("doc", "create", 40, Some(280), false),
    ("doc", "update", 40, Some(240), false),
    ("doc", "delete", 40, Some(200), false),
    ("doc", "read-update-50", 40, Some(240), false),
    ("doc", "read-update-95", 40, Some(240), false),
    ("doc", "mixed-crud", 40, Some(240), false),
    ("ingest", "clients-2", 40, Some(40), false),
    ("open", "rate-100", 40, Some(240), false),
    ("query", "lookup", 40, Some(240), true),
    ("query", "range", 40, Some(240), true),
    ("query", "search", 40, Some(240), true),
    ("query", "complex", 40, Some(240), true),
    ("session", "load", 240, Some(240), false),
    ("session", "index", 0, None, true),
    ("session", "sequential-read", 40, None, false),
    ("session", "random-read", 40, None, false),
    ("session", "search", 40, None, true),
    ("session", "range", 40, None, true),
    ("session", "complex", 40, None, true),
    ("session", "update", 40, Some(240), false),
    ("session", "mixed-kv", 160, Some(240), false),
    ("session", "mixed", 200, Some(240), true),
    ("session", "verify", 0, Some(240), false),
    ("vector", "exact", 40, Some(240), false),
    ("vector", "hnsw", 40, Some(240), false),
    ("vector", "ivfflat", 40, Some(240), false),
    ("vector", "filtered", 40, Some(240), false),
    ("vector", "mixed", 40, Some(240), false),
    ("graph", "neighbors", 40, Some(240), false),
    ("graph", "traverse", 40, Some(240), false),
    ("queue", "cycle", 120, Some(0), false),
    ("stream", "append", 40, Some(280), false),
    ("stream", "read", 40, Some(240), false),
    ("stream", "mixed", 40, Some(256), false),
    ("series", "append", 40, Some(280), false),
    ("series", "range", 40, Some(240), false),
    ("series", "latest", 40, Some(240), false),
    ("series", "window", 40, Some(240), false),
    ("ycsb", "a", 40, None, false),
    ("ycsb", "b", 40, None, false),
    ("ycsb", "c", 40, Some(240), false),
    ("ycsb", "d", 40, None, false),
    ("ycsb", "e", 40, None, false),
    ("ycsb", "f", 40, None, false),
];

/// What a case must come to. By `--url`, the server itself says what its build lacks.
fn status(target: &str, family: &str, case: &str, asks: bool) -> &'static str {
    match (target, family) {
        ("sqlite" | "mongodb" | "surrealdb", "queue")
        | ("opensearch" | "surrealdb", "stream")
        | ("surrealdb", "series") => "not-implemented",
        ("qdrant", "graph" | "queue") | ("helixdb", "vector")
            if !["hnsw", "filtered", "mixed"].contains(&case) =>
        {
            "unavailable"
        }
        ("qdrant", _) if case == "complex" => "unavailable",
        ("qdrant" | "driven", "vector") if case == "ivfflat" => "unavailable",
        ("qdrant", "stream") | ("qdrant" | "helixdb" | "driven", "queue" | "series" | "ycsb") => {
            "not-implemented"
        }
        ("helixdb", _) if asks || family == "stream" => "not-implemented",
        ("shelf" | "etcd", _)
            if asks || !["doc", "ingest", "open", "session"].contains(&family) =>
        {
            "not-implemented"
        }
        ("opensearch", "ycsb") if case == "e" => "unavailable",
        ("rabbitmq", "queue") => "qualified",
        ("rabbitmq", _)
        | ("sqlite" | "valkey" | "mongodb" | "opensearch", "vector")
        | ("redis" | "valkey", "graph" | "series")
        | ("opensearch", "graph" | "queue") => "unavailable",
        ("redis" | "surrealdb", _) if case == "ivfflat" => "unavailable",
        ("redis" | "valkey", _) if asks => "unavailable",
        _ => "qualified",
    }
}

/// Runs every case of every family into `out`. Returns the final digests, by case.
pub fn conform(
    sandbox: &Sandbox,
    target: &str,
    nodes: usize,
    options: &str,
) -> BTreeMap<String, String> {
    let mut cells = CASES.map(|(family, ..)| format!("{family}/rf{nodes}")).to_vec();
    cells.dedup();
    sandbox
        .run(&format!(
            "--cell {} --target {} {SIZES} --rate 100 {options} --output out",
            cells.join(","),
            sandbox.target(target)
        ))
        .expect(0, "ops/s");
    sandbox.run("verify out").expect(0, "Verified");
    assert!(sandbox.data_is_gone());

    let queries = !["redis", "valkey", "shelf", "etcd", "helixdb"].contains(&target);
    let mut digests = BTreeMap::new();
    for (family, name, operations, records, asks) in CASES {
        let file = format!("out/{target}/{family}-rf{nodes}/{name}.json");
        let case = sandbox.json(&file);
        assert_eq!(case["status"], status(target, family, name, asks), "{file}");
        if case["status"] != "qualified" {
            continue;
        }
        assert_eq!(case["summary"]["acknowledged"].as_u64().unwrap_or(0), operations, "{file}");
        let Some(records) = records else { continue };
        let repetition = &case["repetitions"][0];
        let primary = &repetition["readback"];
        let copies = repetition["copies"].as_array();
        assert_eq!(copies.map_or(0, Vec::len), nodes - 1, "{file}");
        for readback in copies.into_iter().flatten().chain([primary]) {
            assert_eq!(readback["records"], records, "{file}");
            assert_eq!(readback["actual_digest"], primary["expected_digest"], "{file}");
        }
        let searches = match (family, name) {
            (_, "verify") if queries => Some(280),
            ("vector", "mixed") => Some(2),
            _ => None,
        };
        assert_eq!(primary["searches"].as_u64(), searches, "{file}");
        let recall = repetition["recall"]["recall"].as_f64();
        assert_eq!(recall.is_some_and(|recall| recall >= 0.95), family == "vector", "{file}");
        let mut plans = case["query_plans"].as_object().unwrap().values();
        // At this size, PostgreSQL may rightly prefer a scan wherever it has the choice.
        let is_free = target == "postgres" && family != "vector";
        assert!(is_free || plans.all(|plan| plan["uses_index"] == true), "{}", case["query_plans"]);
        digests.insert(format!("{family} {name}"), primary["actual_digest"].to_string());
    }
    let earlier = &sandbox.json(&format!("out/{target}/doc-rf{nodes}/cell.json"))["earlier_cells"];
    let session = (target != "rabbitmq").then(|| format!("session/rf{nodes}"));
    assert_eq!(earlier, &json!(session.as_slice()));
    digests
}
