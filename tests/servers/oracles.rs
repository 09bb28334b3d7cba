//! The specialised families' oracles, against a real server that is made to misbehave.

use serde_json::json;

use crate::common::{Finished, Sandbox};
use crate::docker::shared;
use crate::forge::set;
use crate::own_server::OwnServer;

const SIZES: &str = "--profile smoke --records 400 --operations 100 --repetitions 1 --clients 2";

/// Whenever the runner makes an object of a name, the superuser runs some SQL in its schema.
pub const ARM: &str = "
    CREATE TABLE sabotage (name text, sql text);
    CREATE FUNCTION arm() RETURNS event_trigger SECURITY DEFINER LANGUAGE plpgsql AS $$
    DECLARE due record; BEGIN
        FOR due IN SELECT schema_name, sql FROM pg_event_trigger_ddl_commands()
            JOIN public.sabotage ON object_identity = schema_name || '.' || name
        LOOP
            PERFORM set_config('search_path', due.schema_name || ',extras', true);
            EXECUTE due.sql;
        END LOOP;
    END $$;
    CREATE EVENT TRIGGER arm ON ddl_command_end WHEN TAG IN ('CREATE TABLE', 'CREATE INDEX')
        EXECUTE FUNCTION arm()";

/// The index is swapped for one that holds nothing, and the planner is told that it holds all.
const EMPTY_INDEX: &str = "
    CREATE INDEX by_nothing ON vectors USING hnsw (embedding vector_cosine_ops) WHERE id < 0;
    UPDATE pg_index SET indpred = NULL WHERE indexrelid = 'by_nothing'::regclass;
    DROP INDEX by_embedding";
/// Writes then pass the index by.
const STALE_INDEX: &str =
    "UPDATE pg_index SET indisready = false WHERE indexrelid = 'by_embedding'::regclass";

pub fn trigger(table: &str, when: &str, condition: &str, action: &str) -> String {
    format!(
        "CREATE FUNCTION act() RETURNS trigger SET search_path FROM CURRENT LANGUAGE plpgsql AS $$
            BEGIN {action}; RETURN NEW; END $$;
         CREATE TRIGGER act {when} ON {table} FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION act()"
    )
}

fn run(sandbox: &Sandbox, server: &OwnServer, work: &str, out: &str) -> (Finished, String) {
    let (family, case) = work.split_once(' ').unwrap();
    let options =
        format!("--cell {family}/rf1 --case {case} {SIZES} --url {}", server.url(&[5432]));
    (
        sandbox.run(&format!("{options} --output {out}")),
        format!("{out}/postgres/{family}-rf1/{case}.json"),
    )
}

fn recall_is_shown_and_verified(sandbox: &Sandbox, server: &OwnServer) {
    run(sandbox, server, "vector hnsw", "sound").0.expect(0, " with hnsw.ef_search ");
    sandbox.run("report sound --output site").expect(0, "");
    let page = std::fs::read_to_string(sandbox.path("site/index.html")).unwrap();
    assert!(page.contains("Throughput against recall") && page.contains("index build"));
    let counts = |found, recall| json!({ "found": found, "wanted": 1000, "recall": recall, "parameter": "ef", "sweep": [] });
    for (recall, cause) in [
        (counts(949, 0.949), "the recall is 0.9490, below 0.95"),
        (counts(949, 0.99), "recall.recall is 0.99"),
        (json!(null), "does not have the recall of its kind of search"),
    ] {
        set(&sandbox.path("sound"), "hnsw.json", "/repetitions/0/recall", recall);
        sandbox.run("verify sound").expect(1, cause);
    }
}

#[test]
fn each_oracle_fails_a_server_that_misbehaves() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    let (bare, file) = run(&sandbox, &server, "vector hnsw", "bare");
    bare.expect(0, "does not have pgvector");
    assert_eq!(sandbox.json(&file)["status"], "unavailable");
    server.add_pgvector();
    recall_is_shown_and_verified(&sandbox, &server);
    server.sql(ARM);

    let vanish = |table| format!("DELETE FROM {table} WHERE id = NEW.id");
    let first_edge = "DELETE FROM edges WHERE source = NEW.source AND target = (SELECT min(target) FROM edges WHERE source = NEW.source)";
    let overwrite = "DELETE FROM events WHERE (stream, revision) = (NEW.stream, NEW.revision)";
    // The warm-up has the first 86 messages.
    let all = [
        (
            "vector hnsw",
            "by_embedding",
            EMPTY_INDEX.into(),
            "no hnsw.ef_search reaches a recall of 0.95; the best is 0.0000",
        ),
        (
            "vector mixed",
            "by_embedding",
            STALE_INDEX.into(),
            "the index is stale: it does not find 5 of 5 moved vectors",
        ),
        (
            "vector exact",
            "vectors",
            trigger("vectors", "AFTER INSERT", "NEW.id % 50 = 0", &vanish("vectors")),
            "of its 10 nearest vectors",
        ),
        (
            "vector mixed",
            "vectors",
            trigger("vectors", "BEFORE UPDATE", "NEW.id = 3", "RETURN OLD"),
            "vector 3 is stale or altered",
        ),
        (
            "graph traverse",
            "edges",
            trigger("edges", "AFTER INSERT", "NEW.source = 1 AND NEW.target < 40", first_edge),
            "does not lead to vertex",
        ),
        (
            "queue cycle",
            "messages",
            trigger("messages", "AFTER INSERT", "NEW.id = 100", &vanish("messages")),
            "a message was lost",
        ),
        (
            "queue cycle",
            "messages",
            trigger(
                "messages",
                "AFTER DELETE",
                "OLD.id = 100",
                "INSERT INTO messages (body) VALUES (OLD.body)",
            ),
            "was delivered twice",
        ),
        (
            "stream mixed",
            "events",
            trigger("events", "BEFORE INSERT", "NEW.revision > 20", overwrite),
            "a stale revision was accepted",
        ),
        (
            "series append",
            "points",
            trigger("points", "AFTER INSERT", "NEW.id = 450", &vanish("points")),
            "1 missing (point 450 is missing)",
        ),
        (
            "series window",
            "points",
            trigger("points", "AFTER INSERT", "NEW.id = 390", &vanish("points")),
            "in the place of Window",
        ),
    ];
    for (number, (work, name, sql, cause)) in all.into_iter().enumerate() {
        server.sql(&format!(
            "TRUNCATE sabotage; INSERT INTO sabotage VALUES ('{name}', $sql${sql}$sql$)"
        ));
        let (finished, file) = run(&sandbox, &server, work, &number.to_string());
        sandbox.expect_failure(finished, &file, cause);
    }
    assert_eq!(server.our_schemas(), "");
}
