//! The `workflow` family on a real PostgreSQL, where `df_fixture.sql` stands in for pg_durable.

use std::net::TcpListener;

use rustix::process::Signal;
use serde_json::json;

use crate::bystander::expect_refusal;
use crate::common::loads::qualified;
use crate::common::{Sandbox, wait_for};
use crate::docker::{docker, load_image, shared, try_docker};
use crate::forge::set;
use crate::own_server::OwnServer;

const FIXTURE: &str = include_str!("df_fixture.sql");
const SIZES: &str = "--profile smoke --clients 2 --operations-per-client 3 --repetitions 1";

/// A server on this machine's own loopback.
struct Neighbour(String, u16);

impl Neighbour {
    fn start(sandbox: &Sandbox) -> Neighbour {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let start = format!(
            "initdb --no-sync --auth=trust db && exec postgres -D db -h 127.0.0.1 -p {port} -k /tmp"
        );
        let image = load_image(sandbox, "postgres");
        let server = Neighbour(
            docker(&["run", "--detach", "--network", "host", &image, "bash", "-c", &start]),
            port,
        );
        wait_for("the server", || server.try_sql("SELECT").is_ok());
        server
    }

    fn try_sql(&self, sql: &str) -> Result<String, String> {
        try_docker(&[
            "exec",
            &self.0,
            "psql",
            "--host=/tmp",
            &format!("--port={}", self.1),
            "-Atc",
            sql,
            "postgres",
        ])
    }

    fn sql(&self, sql: &str) -> String {
        self.try_sql(sql).unwrap()
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        let _ = try_docker(&["rm", "--force", &self.0]);
    }
}

#[test]
fn workflows_are_checked_and_only_our_own_are_ever_cancelled() {
    let (_engine, sandbox) = shared();
    let server = Neighbour::start(&sandbox);
    let url = format!("--url postgres://visitor@127.0.0.1:{}/postgres", server.1);
    let arguments = |options: &str, out: &str| {
        format!("--cell workflow/rf1 {url} {SIZES} {options} --output {out}")
    };
    let fails = |options: &str, case: &str, cause: &str| {
        let _ = std::fs::remove_dir_all(sandbox.path("bad"));
        sandbox.expect_failure(
            sandbox.run(&arguments(options, "bad")),
            &format!("bad/postgres/workflow-rf1/{case}.json"),
            cause,
        )
    };
    server.sql("CREATE USER visitor; GRANT CREATE ON DATABASE postgres TO visitor");
    sandbox.run(&arguments("", "without")).expect(0, "unavailable: the server has no pg_durable");
    server.sql(FIXTURE);
    server.sql("SELECT df.start(df.sleep(1), 'theirs')");

    sandbox
        .run(&arguments("--request-bytes 10 --response-bytes 7", "out"))
        .expect(0, "pg_durable fixture, with 1 instances");
    sandbox.run("verify out").expect(0, "3 qualified");
    let http =
        &sandbox.json("out/postgres/workflow-rf1/http.json")["repetitions"][0]["workflow"]["http"];
    let counts = ["check", "warmup", "measure"].map(|phase| &http[phase]["requests"]);
    assert_eq!(
        json!([counts, http["measure"]["request_bytes"], http["measure"]["response_bytes"]]),
        json!([[1, 4, 6], 60, 42])
    );
    for (load, out) in [("--rate 20 --duration 300ms", "paced"), ("--duration 300ms", "timed")] {
        let what = "--cell workflow --case http --profile smoke --clients 2 --repetitions 1";
        let (_, case) = &qualified(&sandbox, &format!("{what} {url} {load}"), out)[0];
        assert_eq!(case["repetitions"][0]["readback"]["records"], case["summary"]["acknowledged"]);
    }
    server.sql(
        "UPDATE df.instances SET graph = graph - 'url'; INSERT INTO df.mischief VALUES ('late')",
    );
    let twice = arguments("--case http", "late").replace("--repetitions 1", "--repetitions 2");
    sandbox.run(&twice).expect(0, "HTTP requests");
    server.sql("DELETE FROM df.mischief");
    sandbox.copy(&sandbox.path("out"), "forged");
    set(&sandbox.path("forged"), "http.json", "/repetitions/0/workflow/http", json!({}));
    sandbox.run("verify forged").expect(1, "made 0 HTTP requests");
    sandbox.write("call.sql", r"SELECT df.start(df.http(:http_url, '', repeat('x', :request_bytes), NULL, :timeout_seconds), :run_label) AS instance_id \gset");
    sandbox
        .run(&arguments("--script call.sql -M prepared --response-bytes 0", "script"))
        .expect(0, "6 HTTP requests");

    let script = |graph: &str, label: &str| {
        sandbox
            .write("w.sql", &format!("SELECT df.start({graph}, '{label}') AS instance_id \\gset"))
    };
    let own = "--script w.sql --warmup-per-client 0";
    script("df.sql('SELECT 1 / 0')", ":run_label");
    fails(own, "script", "is failed: SQL node root: division by zero");
    script("df.sql('SELECT 1')", "not :run_label");
    fails(own, "script", "with the label :run_label");
    server.sql("DELETE FROM df.instances WHERE label LIKE 'not %'");
    sandbox.write(
        "w.sql",
        "SELECT df.start(df.sql('SELECT 1'), ':run_label') AS instance_id \\gset\n\\sleep 300 ms",
    );
    fails(&format!("{own} --timeout 200ms"), "script", "timed out after 200ms, and is completed");
    script("df.sleep(1)", ":run_label");
    let case =
        fails(&format!("{own} --timeout 200ms"), "script", "timed out after 200ms, and is running");
    assert!(case["repetitions"][0]["operations"]["w.sql"]["unfinished"].as_u64() > Some(0));
    let running = sandbox.start(&arguments(own, "stopped"));
    let unfinished =
        || server.sql("SELECT string_agg(label, ' ') FROM df.instances WHERE status = 'running'");
    wait_for("an instance", || unfinished().contains("dbassay"));
    sandbox.cancel(running, Signal::INT, "stopped");
    assert_eq!(unfinished(), "theirs");

    for (what, options, case, cause) in [
        ("output", "--case sql", "sql", "6 altered (instance 1 gave"),
        ("twice", "--case http", "http", "4 workflows made 8 HTTP requests"),
        ("cancel", &format!("{own} --timeout 200ms"), "script", "Failed to cancel: no worker"),
    ] {
        server.sql(&format!("TRUNCATE df.mischief; INSERT INTO df.mischief VALUES ('{what}')"));
        fails(options, case, cause);
    }
    server.sql("ALTER DATABASE postgres SET pg_durable.http_security = 'restricted'");
    fails("--case http", "http", "undo that with ALTER SYSTEM RESET");
    assert_eq!(server.sql("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'dbassay%'"), "0");
}

#[test]
fn workflows_that_would_push_out_the_users_history_are_refused() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.sql(FIXTURE);
    let run = format!("--cell workflow/rf1 --url {} --case sql", server.url(&[5432]));
    expect_refusal(&sandbox, &format!("{run} --profile full"), "would push out history");
    server.sql(
        "INSERT INTO df.instances SELECT n, 'theirs', 'completed' FROM generate_series(1, 9995) n",
    );
    expect_refusal(&sandbox, &format!("{run} {SIZES}"), "beside the 9995 there");
    server.sql("ALTER DATABASE shop SET pg_durable.reconcile_interval = 0");
    sandbox.run(&format!("{run} {SIZES}")).expect(0, "ops/s");
}

#[test]
fn a_server_in_another_network_namespace_runs_only_the_sql_case() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.sql(FIXTURE);
    let finished = sandbox
        .run(&format!("--cell workflow/rf1 --url {} {SIZES} --output out", server.url(&[5432])));
    sandbox.expect_failure(
        finished,
        "out/postgres/workflow-rf1/http.json",
        "not in dbassay's network namespace",
    );
    assert_eq!(sandbox.json("out/postgres/workflow-rf1/sql.json")["status"], "qualified");
}
