//! What is particular to OpenSearch. A node is slow to start, so one serves every check.

use std::io::{Read, Write};
use std::net::TcpStream;

use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::bystander::{LOOKALIKE, MARKER, assert_unpublished, cancel_midway, expect_refusal};
use crate::common::conformance::conform;
use crate::common::{Sandbox, TINY, wait_for};
use crate::docker::{docker, load_image, shared, try_docker};

const START: &str = include_str!("../../src/database/opensearch/start.sh");
const PLUGIN: &str = include_str!("../../src/database/opensearch/Password.java");
const SETTINGS: &str = "
discovery.type: single-node
thread_pool.get.size: 2
thread_pool.get.queue_size: 100
http.host: 0.0.0.0
transport.host: 127.0.0.1
cluster.routing.allocation.disk.threshold_enabled: false
";

const THEIRS: [&str; 3] = ["orders", "dbassay", LOOKALIKE];
const ENDLESS: &str =
    "--cell doc/rf1 --case create --profile smoke --records 200 --operations 50000";

/// A node that dbassay did not start.
struct OwnNode {
    name: String,
    address: String,
}

impl OwnNode {
    fn start(sandbox: &Sandbox) -> OwnNode {
        sandbox.run("image build opensearch").expect(0, "sha256:");
        let tag = load_image(sandbox, "opensearch");
        let name = format!("own-node{}", sandbox.path("").file_name().unwrap().display());
        docker(&["network", "create", "--internal", &name]);
        let mut node = OwnNode { name: name.clone(), address: String::new() };
        let run = ["run", "--detach", "--name", &name, "--network", &name];
        let script = r#"echo "$0" >opensearch.yml; echo "$2" >Password.java; printf visitor:hunter2 >login
            exec timeout 1800 bash -c "$1" start 512m"#;
        let settings = format!("{SETTINGS}node.name: {MARKER}\ncluster.name: {MARKER}");
        let program = [tag.as_str(), "bash", "-c", script, &settings, START, PLUGIN];
        docker(&[&run[..], &program].concat());
        let inspect = |format| docker(&["inspect", "--format", format, &name]);
        wait_for("the node", || {
            std::thread::sleep(std::time::Duration::from_secs(1));
            assert_eq!(inspect("{{.State.Running}}"), "true", "{}", docker(&["logs", &name]));
            docker(&["logs", &name]).contains("indices into cluster_state")
        });
        node.address = inspect("{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}");
        node
    }

    #[tokio::main(flavor = "current_thread")]
    async fn try_send(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<Value, String> {
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let request = http.request(method, format!("http://{}:9200/{path}", self.address));
        let request = request.basic_auth("visitor", Some("hunter2"));
        let body = body.map(|body| body.to_string()).unwrap_or_default();
        let response = request.header("content-type", "application/json").body(body).send().await;
        let response = response.unwrap();
        let status = response.status();
        let text = response.text().await.unwrap();
        if status.is_success() { Ok(serde_json::from_str(&text).unwrap()) } else { Err(text) }
    }

    fn get(&self, path: &str) -> Value {
        self.try_send(Method::GET, path, None).expect(path)
    }

    fn put(&self, path: &str, body: Value) {
        self.try_send(Method::PUT, path, Some(body)).expect(path);
    }

    /// Applies to the indexes of every run from now on.
    fn set_template(&self, template: Value) {
        let body = json!({ "index_patterns": ["dbassay_*"], "priority": 1, "template": template });
        self.put("_index_template/ours", body);
    }

    fn statistics(&self, metric: &str) -> Value {
        let all = self.get(&format!("_nodes/stats/{metric}"));
        all["nodes"].as_object().unwrap().values().next().unwrap().clone()
    }

    fn runs_index(&self) -> String {
        let all = self.get("_alias?expand_wildcards=all");
        all.as_object()
            .unwrap()
            .keys()
            .find(|name| !THEIRS.contains(&name.as_str()))
            .unwrap()
            .clone()
    }

    fn contents(&self) -> [Value; 4] {
        let records = self.get("_search?sort=_index&filter_path=hits.hits");
        let [indexes, settings, pipelines] =
            ["*?expand_wildcards=all", "_cluster/settings", "_ingest/pipeline"]
                .map(|path| self.get(path));
        [records, indexes, settings, pipelines]
    }

    fn target(&self, parameters: &str) -> String {
        format!(
            "--target opensearch --url http://visitor:hunter2@{}:9200/{parameters}",
            self.address
        )
    }

    /// The arguments of a run.
    fn arguments(&self, options: &str, parameters: &str, out: &str) -> String {
        format!("{options} {} --output {out}", self.target(parameters))
    }
}

impl Drop for OwnNode {
    fn drop(&mut self) {
        let _ = try_docker(&["rm", "--force", &self.name]);
        let _ = try_docker(&["network", "rm", &self.name]);
    }
}

/// Without more groups from each slice than the answer has, counts lack a slice's part.
fn aggregations_are_right_on_two_slices(sandbox: &Sandbox, node: &OwnNode) {
    node.set_template(json!({ "settings": {
        "search.concurrent.max_slice_count": 2,
        "translog.flush_threshold_size": "256kb",
        "merge_on_flush.enabled": false,
    } }));
    // More records than one search may return.
    let complex = "--cell query/rf1 --case complex --profile smoke --records 10100 --operations 50 \
                   --repetitions 1 --clients 4";
    sandbox.run(&node.arguments(complex, "", "slices")).expect(0, "flushed-on-one");
    let repetition = &sandbox.json("slices/opensearch/query-rf1/complex.json")["repetitions"][0];
    assert_eq!(repetition["readback"]["records"], 10100);
    assert_eq!(repetition["clients"]["opened"], 4);
    assert_eq!(
        node.statistics("indices/search")["indices"]["search"]["concurrent_avg_slice_count"],
        2.0
    );
}

fn harm_is_refused(sandbox: &Sandbox, node: &OwnNode) {
    let update = format!("--cell doc/rf1 --case update --profile smoke {}", node.target(""));
    let refused =
        |options: &str, words| expect_refusal(sandbox, &format!("{update} {options}"), words);
    let with = |settings: Value, options: &str, words| {
        node.put("_cluster/settings", json!({ "transient": settings }));
        refused(options, words);
        node.put("_cluster/settings", json!({ "transient": { "*": null } }));
    };
    let free = node.statistics("fs")["fs"]["total"]["available_in_bytes"].as_u64().unwrap();
    let low = format!("{}b", free - (free / 2).min(100 << 30));
    let marks = json!({ "low": low, "high": "2mb", "flood_stage": "1mb" });
    let disk = json!({ "threshold_enabled": true, "watermark": marks });
    with(json!({ "cluster.routing.allocation.disk": disk }), "--records 50000000", "low watermark");
    with(json!({ "cluster.max_shards_per_node": 5 }), "", "3 of the 5 shards");
    with(json!({ "search.max_open_scroll_context": 1 }), "", "scrolls");
    refused("--clients 200", "the get pool holds 102 requests");
    node.set_template(json!({ "settings": {}, "aliases": { "orders-all": {} } }));
    refused("", "gives dbassay's indexes an alias");

    // The preflight cannot foresee a name's end.
    let aliased = json!({ "settings": {}, "aliases": { MARKER: {} } });
    let run = "--cell doc/rf1 --case update --profile smoke --records 20 --operations 20";
    node.put(
        "_index_template/ours",
        json!({ "index_patterns": ["dbassay_*_2"], "priority": 1, "template": aliased }),
    );
    let finished = sandbox.run(&node.arguments(run, "", "aliased"));
    sandbox.expect_failure(finished, "aliased/opensearch/doc-rf1/update.json", "an alias");
}

fn failures_are_found(sandbox: &Sandbox, node: &OwnNode) {
    let update = format!("--cell doc/rf1 --case update {TINY}");
    let failed = |finished, out: &str, cause: &str| {
        sandbox.expect_failure(finished, &format!("{out}/opensearch/doc-rf1/update.json"), cause);
        assert_unpublished(sandbox, out);
    };
    let finished = sandbox.run(&node.arguments(&update, "?replicas=2", "replicas"));
    failed(finished, "replicas", "needs 3 data nodes, and the cluster has 1");
    let stranger = node.arguments(&update, "", "stranger").replace("hunter2", "other");
    failed(sandbox.run(&stranger), "stranger", "check the user and password");
    sandbox
        .run(&node.arguments(&update.replace("rf1", "rf3"), "", "rf3"))
        .expect(1, "needs 3 nodes");

    let meddled = |out: &str, meddle: &dyn Fn(&str)| {
        let running = sandbox.start(&node.arguments(&update, "", out)).until("phase=warmup");
        running.signal(Signal::STOP);
        meddle(&node.runs_index());
        running.signal(Signal::CONT);
        running.finish()
    };
    let flushes = |index: &str, when: &str| {
        node.put(&format!("{index}/_settings"), json!({ "index.translog.durability": when }));
    };
    let finished = meddled("unflushed", &|index| flushes(index, "async"));
    failed(finished, "unflushed", "durability must be request");
    let finished = meddled("extra", &|index| {
        node.put(&format!("{index}/_doc/{MARKER}?refresh"), json!({ "total": 0 }));
        // Nor does a search of all indexes see the run's.
        assert_eq!(node.get("_count")["count"], 3);
    });
    failed(finished.expect(1, MARKER), "extra", "an extra record");

    // Every item of the bulk fails, and its status is 200.
    let category = json!({ "type": "date", "format": format!("'{MARKER}'yyyy") });
    node.set_template(
        json!({ "settings": {}, "mappings": { "properties": { "category": category } } }),
    );
    failed(sandbox.run(&node.arguments(&update, "", "bulk")), "bulk", "mapper_parsing_exception");
    node.set_template(json!({ "settings": {} }));

    let long = "--cell doc/rf1 --case update --profile smoke --records 1000 --operations 1000 --repetitions 1";
    let running = sandbox.start(&node.arguments(long, "", "for-a-while")).until("phase=measure");
    running.signal(Signal::STOP);
    ["async", "request"].iter().for_each(|when| flushes(&node.runs_index(), when));
    running.signal(Signal::CONT);
    running.finish().expect(0, "ops/s");
    let cell = sandbox.json("for-a-while/opensearch/doc-rf1/cell.json");
    assert_eq!(cell["guarantees"]["write"], "unknown");
}

/// An index build goes on without its client. This one is slowed, so that it outlasts the run.
fn a_late_write_leaves_no_index(sandbox: &Sandbox, node: &OwnNode) {
    let running = sandbox.start(&node.arguments(ENDLESS, "", "overtaken")).until("phase=measure");
    let build =
        format!("{}/_update_by_query?scroll_size=3&requests_per_second=1", node.runs_index());
    std::thread::scope(|scope| {
        scope.spawn(|| node.try_send(Method::POST, &build, None));
        wait_for("the build", || node.get("_tasks?actions=*byquery")["nodes"] != json!({}));
        sandbox.cancel(running, Signal::INT, "overtaken");
    });
}

#[test]
fn a_users_node_is_measured_checked_and_left_as_it_was() {
    let (_engine, sandbox) = shared();
    let node = OwnNode::start(&sandbox);
    for index in THEIRS {
        node.put(&format!("{index}/_doc/{MARKER}?refresh"), json!({ MARKER: MARKER }));
        node.put(&format!("{index}/_settings"), json!({ "number_of_replicas": 0 }));
    }
    let moved = json!({ "set": { "field": "_index", "value": THEIRS[0] } });
    node.put(&format!("_ingest/pipeline/{MARKER}"), json!({ "processors": [moved] }));
    let before = node.contents();
    let lint = "$(dirname $(command -v opensearch))/../lib/jvm/bin/javac -Xlint:all -Werror \
                -cp 'lib/*' -d tmp Password.java";
    docker(&["exec", &node.name, "bash", "-c", lint]);
    aggregations_are_right_on_two_slices(&sandbox, &node);

    let everything = json!({ "settings": {}, "aliases": { MARKER: {} } });
    node.put(
        "_index_template/all",
        json!({ "index_patterns": ["*"], "priority": 9, "template": everything }),
    );
    node.set_template(json!({ "settings": {} }));
    let url = format!("--url http://visitor:hunter2@{}:9200", node.address);
    crate::conformance::lacks(&sandbox, "opensearch", &["vector", "graph"], &url);

    cancel_midway(&sandbox, &format!("{ENDLESS} {}", node.target("")), "cancelled");
    a_late_write_leaves_no_index(&sandbox, &node);
    failures_are_found(&sandbox, &node);
    harm_is_refused(&sandbox, &node);

    let unsuited = json!({ "translog.durability": "async", "number_of_shards": 3, "default_pipeline": MARKER });
    node.set_template(json!({ "settings": unsuited }));
    conform(&sandbox, "opensearch", 1, &url);
    assert_unpublished(&sandbox, "out");
    assert_eq!(node.contents(), before);

    let files =
        walkdir::WalkDir::new(sandbox.path("")).min_depth(2).into_iter().map(Result::unwrap);
    for file in files.filter(|entry| entry.file_type().is_file()) {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned();
        for private in ["hunter2", "visitor", MARKER, &node.address] {
            assert!(!text.contains(private), "{private} in {file:?}");
        }
    }
}

/// A transport request for the node's identity, which is a new peer's first.
fn handshake(login: &str) -> Vec<u8> {
    let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    let headers = [vec![1], text("dbassay-login"), text(login), vec![0, 0]].concat();
    let head = [headers, text("internal:transport/handshake")].concat();
    let id_and_status = [0; 9];
    let version = (3_00_00_99_u32 | 1 << 27).to_be_bytes();
    let length = |bytes: &[u8]| (bytes.len() as u32).to_be_bytes();
    let message = [&id_and_status[..], &version, &length(&head), &head, &[0]].concat();
    [b"ES", &length(&message)[..], &message].concat()
}

#[test]
fn our_node_is_closed_to_strangers_on_both_its_ports() {
    let (_engine, sandbox) = shared();
    let run = format!("{ENDLESS} --target opensearch --runtime process --output out");
    let running = sandbox.start(&run).until("phase=measure");
    let mut files = walkdir::WalkDir::new(sandbox.path("data")).max_depth(3).into_iter().flatten();
    let settings = files.find(|file| file.file_name() == "opensearch.yml").unwrap();
    let settings = std::fs::read_to_string(settings.path()).unwrap();
    let answer = |port: &str, request: &[u8]| {
        let port = settings.lines().find_map(|line| line.strip_prefix(port)).unwrap();
        let mut socket = TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
        socket.write_all(request).unwrap();
        let mut start = [0; 150];
        socket.read_exact(&mut start).unwrap();
        String::from_utf8_lossy(&start).into_owned()
    };
    for login in ["", "authorization: Basic ZGJhc3NheTo=\r\n"] {
        let request = format!("GET /_search HTTP/1.1\r\nhost: node\r\n{login}\r\n");
        let answer = answer("http.port: ", request.as_bytes());
        assert!(answer.starts_with("HTTP/1.1 401"), "{answer}");
    }
    let answer = answer("transport.port: ", &handshake("Basic ZGJhc3NheTo="));
    assert!(answer.contains("wrong password"), "{answer}");
    sandbox.cancel(running, Signal::INT, "out");
}

#[test]
fn where_data_lives_cannot_be_set() {
    for name in ["path.data", "index.data_path", "node.attr.remote_store.translog.repository"] {
        let run = format!("--cell doc/rf1 --target opensearch --set {name}=/dev/shm --dry-run");
        Sandbox::new().run(&run).expect(2, "itself");
    }
}
