//! A RabbitMQ that dbassay did not start.

use std::process::Command;

use serde_json::{Value, json};

use crate::bystander::{LOOKALIKE, MARKER, assert_unpublished, cancel_midway, expect_refusal};
use crate::common::{Sandbox, TINY, wait_for};
use crate::conformance::like_sqlite;
use crate::docker::{docker, load_image, shared, try_docker};

const LONG: &str = "--profile smoke --operations 100000 --repetitions 1 --clients 2";

struct Broker {
    name: String,
    address: String,
}

impl Broker {
    /// It has a second user, `visitor`, who is no administrator.
    fn start(sandbox: &Sandbox) -> Broker {
        sandbox.run("image build rabbitmq").expect(0, "sha256:");
        let image = load_image(sandbox, "rabbitmq");
        let name = format!("own-rabbitmq{}", sandbox.path("").file_name().unwrap().display());
        docker(&["network", "create", "--internal", &name]);
        let mut broker = Broker { name: name.clone(), address: String::new() };
        let start = include_str!("../../src/database/rabbitmq/start.sh");
        let run = ["run", "--detach", "--name", &name, "--network", &name, &image];
        docker(
            &[&run[..], &["bash", "-c", include_str!("rabbitmq.sh"), "-", start, MARKER]].concat(),
        );
        let inspect = |format| docker(&["inspect", "--format", format, &name]);
        wait_for("the broker", || {
            std::thread::sleep(std::time::Duration::from_millis(500));
            let log = docker(&["logs", &name]);
            assert!(inspect("{{.State.Running}}") == "true", "{log}");
            log.contains("Time to start RabbitMQ")
        });
        broker.address = inspect("{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}");
        broker.put("users/visitor", json!({"password": "hunter2", "tags": "monitoring"}));
        let ours = "^dbassay_";
        broker
            .put("permissions/{}/visitor", json!({"configure": ours, "read": ours, "write": ours}));
        broker
    }

    /// `{}` stands for the virtual host.
    fn api(&self, method: &str, path: &str, body: Option<Value>) -> Value {
        let mut curl = Command::new("curl");
        curl.args(["--fail-with-body", "--silent", "--noproxy", "*", "--request", method]);
        curl.args(["--user", &format!("{MARKER}:hunter2")]);
        curl.args(["--header", "content-type: application/json"]);
        curl.args(body.iter().flat_map(|body| ["--data".into(), body.to_string()]));
        curl.arg(format!("http://{}:15672/api/{}", self.address, path.replace("{}", MARKER)));
        let output = curl.output().expect("curl");
        assert!(output.status.success(), "{path}: {}", String::from_utf8_lossy(&output.stdout));
        serde_json::from_slice(&output.stdout).unwrap_or_default()
    }

    fn put(&self, path: &str, body: Value) {
        self.api("PUT", path, Some(body));
    }

    fn delete(&self, path: &str) {
        self.api("DELETE", path, None);
    }

    /// Calls a function on the node, as `rabbitmqctl` does.
    fn call(&self, module: &str, function: &str, arguments: &str) {
        let call = format!(
            "ok = rpc:call('{MARKER}@127.0.0.1', {module}, {function}, [{arguments}]), halt()."
        );
        let erl = ["erl", "-noshell", "-hidden", "-name", "test@127.0.0.1", "-eval", &call];
        docker(&[&["exec", "--env", "HOME=/data", &self.name][..], &erl].concat());
    }

    /// Its definitions, and the messages of the user's queues.
    fn contents(&self) -> Value {
        let look = json!({"count": 9, "ackmode": "ack_requeue_true", "encoding": "auto"});
        let messages = [MARKER, LOOKALIKE].map(|queue| {
            let all = self.api("POST", &format!("queues/{{}}/{queue}/get"), Some(look.clone()));
            Vec::from_iter(all.as_array().unwrap().iter().map(|one| one["payload"].clone()))
        });
        json!([self.api("GET", "definitions", None), messages])
    }

    fn options(&self, user: &str) -> String {
        format!("--url amqp://{user}:hunter2@{}/{MARKER}", self.address)
    }

    fn command(&self, user: &str, sizes: &str) -> String {
        format!("--cell queue/rf1 --target rabbitmq {sizes} {}", self.options(user))
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let _ = try_docker(&["rm", "--force", &self.name]);
        let _ = try_docker(&["network", "rm", &self.name]);
    }
}

#[test]
fn a_users_broker_conforms_and_is_left_as_it_was() {
    let (_engine, sandbox) = shared();
    let broker = Broker::start(&sandbox);
    for name in [MARKER, LOOKALIKE] {
        broker.put(&format!("queues/{{}}/{name}"), json!({"durable": true}));
        broker.put(&format!("exchanges/{{}}/{name}"), json!({"durable": true, "type": "fanout"}));
        broker.api("POST", &format!("bindings/{{}}/e/{name}/q/{name}"), Some(json!({})));
        let message = json!({
            "properties": {}, "routing_key": "", "payload": MARKER, "payload_encoding": "string",
        });
        broker.api("POST", &format!("exchanges/{{}}/{name}/publish"), Some(message));
    }
    let catch = |more: (&str, u32)| {
        let all =
            json!({"dead-letter-exchange": MARKER, "alternate-exchange": MARKER, more.0: more.1});
        broker.put(
            "policies/{}/catch",
            json!({"pattern": "^dbassay_(?!20260101)", "definition": all}),
        );
    };
    catch(("delivery-limit", 20));
    let before = broker.contents();
    let guarantee = |out: &str| {
        sandbox.json(&format!("{out}/rabbitmq/queue-rf1/cell.json"))["guarantees"]["write"].clone()
    };

    // Every message expires at once, and the policy would hand it to the user.
    catch(("message-ttl", 0));
    sandbox.run(&format!("{} --output expired", broker.command(MARKER, TINY))).expect(1, "failed");
    catch(("delivery-limit", 20));
    assert_eq!(broker.contents(), before);
    assert_unpublished(&sandbox, "expired");

    // So it would each one that has lost its route.
    let running = sandbox.start(&format!("{} --output unbound", broker.command(MARKER, LONG)));
    let running = running.until("phase=measure");
    let queues = broker.api("GET", "queues/{}?disable_stats=true", None);
    let mut names = queues.as_array().unwrap().iter().map(|queue| queue["name"].as_str().unwrap());
    let ours = names.find(|name| ![MARKER, LOOKALIKE].contains(name)).unwrap();
    broker.delete(&format!("bindings/{{}}/e/{ours}/q/{ours}/{ours}"));
    sandbox.expect_failure(running.finish(), "unbound/rabbitmq/queue-rf1/cycle.json", "unroutable");
    assert_unpublished(&sandbox, "unbound");

    like_sqlite(&sandbox, "rabbitmq", 1, &broker.options(MARKER));
    assert_eq!(guarantee("out"), "flushed-on-one");
    assert_unpublished(&sandbox, "out");
    cancel_midway(&sandbox, &broker.command("visitor", LONG), "cancelled");
    assert_eq!(guarantee("cancelled"), "unknown");
    // As `advanced.config` would have it.
    broker.call("application", "set_env", "ra, wal_sync_method, none");
    sandbox.run(&format!("{} --output lax", broker.command(MARKER, TINY))).expect(0, "ops/s");
    assert_eq!(guarantee("lax"), "not-flushed");
    assert_eq!(broker.contents(), before);
}

#[test]
fn a_run_that_would_harm_a_users_broker_is_refused() {
    let (_engine, sandbox) = shared();
    let broker = Broker::start(&sandbox);
    let refused = |user, words| expect_refusal(&sandbox, &broker.command(user, TINY), words);

    for (limit, value, words) in [
        ("vhost-limits/{}/max-connections", 6, "virtual host's max-connections"),
        ("vhost-limits/{}/max-queues", 1, "max-queues"),
        ("user-limits/visitor/max-connections", 6, "user's max-connections"),
        ("user-limits/visitor/max-channels", 6, "max-channels"),
    ] {
        broker.put(limit, json!({ "value": value }));
        refused("visitor", words);
        broker.put(limit, json!({"value": 50}));
    }
    broker.call("application", "set_env", "rabbit, connection_max, 6");
    refused(MARKER, "connection_max");
    broker.call("application", "set_env", "rabbit, connection_max, 50");

    let collector = "rabbitmq_management_agent, disable_metrics_collector";
    broker.call("application", "set_env", &format!("{collector}, true"));
    refused("visitor", "its statistics are off");
    broker.call("application", "set_env", &format!("{collector}, false"));

    let federate = |pattern| {
        let definition = json!({"federation-upstream-set": "all"});
        broker.put("policies/{}/federate", json!({"pattern": pattern, "definition": definition}));
    };
    federate(r"^(?!amq\.)");
    refused("visitor", "a federation policy");
    federate(r"^(orders|billing)\.");
    broker.put("vhosts/{}", json!({"tracing": true}));
    refused("visitor", "is being traced");
    broker.put("vhosts/{}", json!({"tracing": false}));
    sandbox.run(&format!("{} --output fits", broker.command("visitor", TINY))).expect(0, "ops/s");

    let node = |figure: &str| broker.api("GET", "nodes", None)[0][figure].clone();
    let watermark = |bytes: u64| {
        let absolute = format!("{{absolute, {bytes}}}");
        broker.call("vm_memory_monitor", "set_vm_memory_high_watermark", &absolute);
        wait_for("the watermark", || node("mem_limit") == bytes);
    };
    watermark(node("mem_used").as_u64().unwrap() + (100 << 20));
    expect_refusal(&sandbox, &broker.command("visitor", LONG), "from its memory alarm");
    broker.call("rabbit_disk_monitor", "set_disk_free_limit", "1000000000000000");
    wait_for("the alarm", || node("disk_free_alarm") == true);
    refused("visitor", "alarm is on");
}
