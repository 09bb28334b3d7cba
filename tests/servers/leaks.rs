//! Nothing that a PostgreSQL of the user's holds or is called gets into a run or its report.

use std::fs;

use crate::bystander::{LOOKALIKE, MARKER, assert_unpublished, cancel_midway};
use crate::common::conformance::SIZES;
use crate::common::{Running, TINY};
use crate::conformance::like_sqlite;
use crate::docker::shared;
use crate::own_server::OwnServer;

/// Every family but those of scripts, with a case that lasts.
const FAMILIES: [(&str, &str); 11] = [
    ("doc", "--case create --operations 100000"),
    ("ingest", "--clients 2 --operations 100000"),
    ("open", "--rate 100 --duration 60s"),
    ("query", "--case lookup --operations 100000"),
    ("session", "--records 100000"),
    ("vector", "--case exact --operations 4000 --clients 1"),
    ("graph", "--case neighbors --operations 100000"),
    ("queue", "--operations 100000"),
    ("stream", "--case append --operations 100000"),
    ("series", "--case append --operations 100000"),
    ("ycsb", "--case a --operations 100000"),
];

/// Every table that is made from now on refuses its rows, and quotes one of the user's.
const SABOTAGE: &str = "
    CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
        RAISE EXCEPTION 'no, says %', (TABLE public.documents) USING DETAIL = (TABLE public.documents);
    END $$;
    CREATE FUNCTION arm() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
        EXECUTE format('CREATE TRIGGER refuse BEFORE INSERT ON %s FOR EACH ROW EXECUTE FUNCTION public.refuse()',
            (SELECT object_identity FROM pg_event_trigger_ddl_commands() WHERE object_type = 'table'));
    END $$;
    CREATE EVENT TRIGGER arm ON ddl_command_end WHEN TAG IN ('CREATE TABLE') EXECUTE FUNCTION arm()";

#[test]
fn every_family_conforms_and_spares_a_users_server_also_when_failing_or_cancelled() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.add_pgvector();
    server.sql(include_str!("df_fixture.sql"));
    server.as_visitor(&format!("CREATE SCHEMA {LOOKALIKE}; CREATE SCHEMA dbassay"));
    for schema in ["public", "dbassay", LOOKALIKE] {
        for table in ["documents", "usertable", "items", "edges", "messages", "events", "points"] {
            server.as_visitor(&format!(
                "CREATE TABLE {schema}.{table} AS SELECT '{MARKER}' AS {MARKER}"
            ));
        }
    }
    server.set(5432, "synchronous_standby_names", &format!("ANY 1 ({MARKER}_5433, {MARKER}_5434)"));
    server.sql(&format!("ALTER ROLE visitor SET search_path = {MARKER}, public"));
    // The history of finished workflows stays.
    let contents = || {
        server.sql("DELETE FROM df.instances WHERE status <> 'running'; TRUNCATE df.nodes");
        server.contents()
    };
    let before = contents();
    let url = format!("--url {}", server.url(&[5432, 5433, 5434]));

    let cell = like_sqlite(&sandbox, "postgres", 3, &url);
    assert_eq!(cell["guarantees"]["write"], "flushed-on-two-of-three");
    assert!(cell["null_reasons"]["quorum_control"].as_str().unwrap().contains("never frozen"));
    assert_unpublished(&sandbox, "out");
    let setup = "DROP TABLE IF EXISTS documents; CREATE TABLE documents (id int);";
    let script = server.scripts(&sandbox, Some(setup), "INSERT INTO documents VALUES (1);");
    let workflow = format!("--cell workflow/rf1 {url} --profile smoke --case sql");
    for (run, out) in [(&script, "script"), (&workflow, "workflow")] {
        sandbox.run(&format!("{run} --operations 16 --output {out}")).expect(0, "ops/s");
        assert_unpublished(&sandbox, out);
        cancel_midway(
            &sandbox,
            &format!("{run} --operations 3000 --clients 1"),
            &format!("{out}-cut"),
        );
    }
    for (family, lasting) in FAMILIES {
        let run = format!("--cell {family}/rf1 {url} --profile smoke {lasting}");
        cancel_midway(&sandbox, &run, &format!("{family}-cut"));
    }
    assert_eq!(contents(), before);

    server.sql(SABOTAGE);
    let before = contents();
    let cells = FAMILIES.map(|(family, _)| format!("{family}/rf1")).join(",");
    let all = format!("--cell {cells} {url} {SIZES} --rate 100");
    sandbox.write("w.sql", "SELECT df.start(df.sql('SELECT d::text::int FROM public.documents d'), ':run_label') AS instance_id \\gset");
    let workflow = format!("--cell workflow/rf1 {url} --profile smoke --script w.sql");
    for (run, out) in [(&all, "all-fail"), (&script, "script-fails"), (&workflow, "workflow-fails")]
    {
        sandbox.run(&format!("{run} --output {out}")).expect(1, MARKER);
        let verified = sandbox.run(&format!("verify {out}")).expect(0, "failed");
        assert!(!verified.stdout.contains("qualified"), "{}", verified.stdout);
        assert_unpublished(&sandbox, out);
    }
    assert_eq!(contents(), before);
}

#[test]
fn a_row_in_an_error_is_shown_and_not_signed() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.as_visitor(&format!(
        "CREATE TABLE accounts (name text, due int CHECK (due >= 0)); INSERT INTO accounts VALUES ('{MARKER}', 0);
         CREATE FUNCTION tell() RETURNS void LANGUAGE plpgsql AS $$ BEGIN
             RAISE WARNING '%', (SELECT name FROM accounts) USING ERRCODE = 'admin_shutdown'; END $$"
    ));
    for (out, script, shown, signed) in [
        ("check", "UPDATE accounts SET due = -1;", MARKER, "line 1: [withheld] (SQLSTATE 23514)"),
        (
            "value",
            "SELECT due + 77 d FROM accounts \\gset\n\\set n random(:d, 1)",
            "from 77",
            "line 2: [withheld]",
        ),
        ("warning", "SELECT tell();", MARKER, "[withheld] (SQLSTATE 57P01)"),
    ] {
        let run = server.scripts(&sandbox, None, script);
        sandbox.run(&format!("{run} --output {out}")).expect(1, shown).expect(1, ".private.log");
        let reason = &sandbox.json(&format!("{out}/postgres/sql-rf1/script.json"))["reason"];
        assert!(reason.as_str().unwrap().ends_with(signed), "{reason}");
        let private = fs::read_to_string(sandbox.path(&format!("{out}.private.log"))).unwrap();
        assert!(private.contains(shown), "{private}");
        assert_unpublished(&sandbox, out);
    }
}

#[test]
fn the_names_of_standbys_and_in_a_certificate_are_not_signed() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.set(5432, "synchronous_standby_names", &format!("{MARKER}_5433"));
    let run = format!("--cell doc/rf1 {TINY} --case create --url {}", server.url(&[5432]));
    sandbox.run(&format!("{run} --output standbys")).expect(0, "ops/s");
    assert_unpublished(&sandbox, "standbys");

    server.fetch("authority.crt", &sandbox);
    let mut command = sandbox.command(&format!("{run} --output name"));
    command.envs([("PGSSLMODE", "verify-full"), ("PGSSLROOTCERT", "authority.crt")]);
    Running::start(&mut command).finish().expect(1, MARKER);
    assert_unpublished(&sandbox, "name");
}
