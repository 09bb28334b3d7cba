//! A real server that goes wrong just once, or puts its owner's data in our rows.

use crate::common::Sandbox;
use crate::docker::shared;
use crate::oracles::{ARM, trigger};
use crate::own_server::OwnServer;

const SMALL: &str = "--records 200 --operations 100";
const TIMED: &str = "--records 8 --duration 1s";
const SECRET: &str = "4111222233";

/// The cell and case, further options, the object that sets off some SQL, that SQL, and the cause.
type Row<'a> = (&'a str, &'a str, &'a str, String, &'a str);

/// Hides rows from the statements that have some words, as an index that has gone wrong would.
fn hide(table: &str, rows: &str, words: &str) -> String {
    policy(table, &format!("current_query() NOT LIKE '%{words}%' OR NOT ({rows})"))
}

fn policy(table: &str, shown: &str) -> String {
    format!(
        "ALTER TABLE {table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
         CREATE POLICY hide ON {table} USING ({shown}) WITH CHECK (true)"
    )
}

fn lost_writes() -> Vec<Row<'static>> {
    let lose_update = |condition| trigger("documents", "BEFORE UPDATE", condition, "RETURN OLD");
    let once = || lose_update("NEW.id = 1 AND NEW.body->>'version' = '2'");
    let undo = "DELETE FROM documents WHERE id = NEW.id";
    let redo = "INSERT INTO documents VALUES (OLD.id, OLD.body)";
    let stale = "record 1 is at version 1, not 2";
    let rehearsed = lose_update("NEW.id = 1::bigint << 40");
    let created = trigger("documents", "AFTER INSERT", "NEW.id = 9", undo);
    let deleted = trigger("documents", "AFTER DELETE", "OLD.id = 7", redo);
    vec![
        ("doc/rf1 read-update-50", TIMED, "documents", once(), stale),
        ("doc/rf1 read-update-95", TIMED, "documents", once(), stale),
        ("doc/rf1 mixed-crud", TIMED, "documents", once(), stale),
        ("doc/rf1 mixed-crud", TIMED, "documents", created, "record 9"),
        ("doc/rf1 mixed-crud", TIMED, "documents", deleted, "record 7 should not exist"),
        ("doc/rf1 update", SMALL, "documents", rehearsed, "is at version 1, not 2"),
    ]
}

fn wrong_answers() -> Vec<Row<'static>> {
    let one_empty = trigger("vectors", "AFTER UPDATE", "NEW.id = 2", "SET lie.due = 'yes'")
        + ";"
        + &policy(
            "vectors",
            "(SELECT CASE WHEN current_setting('lie.due', true) = 'yes'
                THEN set_config('lie.due', 'no', false) = '' ELSE true END)",
        );
    let hidden = |rows| hide("vectors", rows, "<=>");
    let many_moving = "--records 100 --operations 200";
    let unindexed = hide("documents", "id = 250", "tsquery");
    vec![
        ("vector/rf1 mixed", SMALL, "by_embedding", one_empty, "has 0 hits, not 10"),
        ("vector/rf1 mixed", SMALL, "by_embedding", hidden("id <= 2"), "not find 2 of 5 moved"),
        ("vector/rf1 mixed", many_moving, "by_embedding", hidden("id > 93"), "a recall of 0.95"),
        ("heavy/rf3 gate", SMALL, "by_words", unindexed, "not reflect version 1 of record 250"),
    ]
}

/// Two updates of one field overlap, so either may be the last. The standbys show the other.
fn differing_follower() -> Row<'static> {
    let split =
        "ALTER TABLE usertable DROP CONSTRAINT usertable_pkey, ADD former bool DEFAULT false;
        ALTER TABLE usertable RENAME TO kept;
        CREATE VIEW usertable AS SELECT key, body FROM kept WHERE former = pg_is_in_recovery();
        GRANT ALL ON usertable TO PUBLIC;
        CREATE FUNCTION pass() RETURNS trigger SET search_path FROM CURRENT LANGUAGE plpgsql AS $$
            BEGIN INSERT INTO kept VALUES (NEW.key, NEW.body); RETURN NEW; END $$;
        CREATE TRIGGER pass INSTEAD OF INSERT ON usertable FOR EACH ROW EXECUTE FUNCTION pass();";
    let keep = "PERFORM pg_sleep(0.5); DELETE FROM kept WHERE former;
        INSERT INTO kept VALUES (OLD.key, OLD.body, true)";
    let sql = split.to_owned() + &trigger("kept", "AFTER UPDATE", "NEW.key = 'user0'", keep);
    let options = "--records 1 --operations 2 -p fieldcount=1 -p insertorder=ordered \
                   -p readproportion=0 -p updateproportion=1";
    ("ycsb/rf3 a", options, "usertable", sql, "readback of standby-1 found 1 altered")
}

fn leaks() -> Vec<Row<'static>> {
    let plant = |work, table, condition, action: &str| {
        let sql = trigger(table, "BEFORE INSERT", condition, &action.replace('?', SECRET));
        (work, SMALL, table, sql, SECRET)
    };
    let version = "NEW.body = jsonb_set(NEW.body, '{version}', '?')";
    // The readback would find these before any query did.
    let strangers = format!(
        r#"INSERT INTO documents SELECT id + 1000, body || '{{"id": {SECRET}, "category": "{SECRET}"}}'
           FROM documents; {}"#,
        hide("documents", "id > 1000", "SELECT body, id")
    );
    let body = "NEW.body = convert_to(jsonb_set(convert_from(NEW.body, 'UTF8')::jsonb, '{id}', '?')::text, 'UTF8')";
    let field = "NEW.body = jsonb_set(NEW.body, '{field0}', '?')";
    vec![
        plant("doc/rf1 create", "documents", "NEW.id = 7", version),
        plant("doc/rf1 create", "documents", "NEW.id = 7", "NEW.id = ?"),
        ("query/rf1 complex", SMALL, "by_words", strangers.clone(), SECRET),
        ("query/rf1 range", SMALL, "by_words", strangers, SECRET),
        plant("vector/rf1 exact", "vectors", "NEW.id = 7", "NEW.id = ?"),
        plant(
            "graph/rf1 neighbors",
            "edges",
            "NEW.target = 1",
            "INSERT INTO edges VALUES (NEW.source, ?)",
        ),
        plant("queue/rf1 cycle", "messages", "NEW.id = 7", body),
        plant("stream/rf1 read", "events", "NEW.revision = 20", "NEW.revision = ?"),
        plant("series/rf1 range", "points", "true", "NEW.value = ?"),
        plant("series/rf1 append", "points", "NEW.id = 250", "NEW.value = ?"),
        plant("ycsb/rf1 c", "usertable", "NEW.key = 'user6284781860667377211'", field),
    ]
}

fn run(
    sandbox: &Sandbox,
    server: &OwnServer,
    work: &str,
    options: &str,
    out: &str,
) -> (i32, String) {
    let (cell, case) = work.split_once(' ').unwrap();
    let url = server.url(if cell.ends_with('3') { &[5432, 5433, 5434] } else { &[5432] });
    let finished = sandbox.run(&format!(
        "--cell {cell} --case {case} {options} --profile smoke --repetitions 1 --clients 2 \
         --url {url} --output {out}"
    ));
    (finished.status, finished.text)
}

fn holds_secret(sandbox: &Sandbox, out: &str) -> bool {
    let files = walkdir::WalkDir::new(sandbox.path(out)).into_iter().map(Result::unwrap);
    let mut texts = files.filter_map(|file| std::fs::read_to_string(file.path()).ok());
    texts.any(|text| text.contains(SECRET))
}

fn start(sandbox: &Sandbox) -> OwnServer {
    let server = OwnServer::start(sandbox);
    server.add_pgvector();
    server.sql(ARM);
    server
}

fn arm(server: &OwnServer, name: &str, sql: &str) {
    server.sql(&format!(
        "TRUNCATE sabotage; INSERT INTO sabotage VALUES ('{name}', $sql${sql}$sql$)"
    ));
}

fn each_fails(sandbox: &Sandbox, server: &OwnServer, rows: Vec<Row>) {
    let mut faults = Vec::new();
    for (number, (work, options, name, sql, cause)) in rows.into_iter().enumerate() {
        arm(server, name, &sql);
        let out = number.to_string();
        let (status, text) = run(sandbox, server, work, options, &out);
        let has_leaked = holds_secret(sandbox, &out);
        if status != 1 || !text.contains(cause) || has_leaked {
            faults.push(format!("{number}, {work}: exit {status}, leaked {has_leaked}\n{text}"));
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert_eq!(server.our_schemas(), "");
}

#[test]
fn one_lost_write_or_wrong_answer_fails_the_case() {
    let (_engine, sandbox) = shared();
    let server = start(&sandbox);
    server.sql("ALTER SYSTEM SET synchronous_standby_names = 'ANY 1 (*)'");
    server.sql("SELECT pg_reload_conf()");
    let rows = [lost_writes(), wrong_answers(), vec![differing_follower()]];
    each_fails(&sandbox, &server, rows.concat());
}

#[test]
fn no_oracle_signs_what_a_users_server_held() {
    let (_engine, sandbox) = shared();
    each_fails(&sandbox, &start(&sandbox), leaks());
}

/// Searches through HNSW are slowed, and then those through the category's index.
#[test]
fn a_filter_takes_the_faster_plan() {
    let (_engine, sandbox) = shared();
    let server = start(&sandbox);
    for (slowed, index) in [("NOT LIKE", "by_category"), ("LIKE", "by_embedding")] {
        let pause = format!("current_query() {slowed} '%) + 0%' AND current_query() LIKE '%<=>%'");
        let shown = format!("(SELECT pg_sleep(CASE WHEN {pause} THEN 0.3 ELSE 0 END)::text = '')");
        arm(&server, "by_embedding", &policy("vectors", &shown));
        let sizes = "--records 400 --operations 10";
        let (status, text) = run(&sandbox, &server, "vector/rf1 filtered", sizes, index);
        assert_eq!(status, 0, "{text}");
        sandbox.run(&format!("verify {index}")).expect(0, "1 qualified");
        let case = sandbox.json(&format!("{index}/postgres/vector-rf1/filtered.json"));
        let recall = &case["repetitions"][0]["recall"];
        assert_eq!(recall["effort"] == 0, index == "by_category", "{recall}");
        assert_eq!(text.contains("with hnsw.ef_search"), index == "by_embedding", "{text}");
        assert_eq!(text.contains("with an exact search"), index == "by_category", "{text}");
        assert_eq!(case["query_plans"]["search"]["uses_index"], true);
    }
}
