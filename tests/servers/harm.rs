//! What was on a PostgreSQL of the user's is there afterwards, and nothing of dbassay's is.

use std::net::{TcpListener, TcpStream};

use crate::bystander::expect_refusal;
use crate::common::{Running, TINY, wait_for};
use crate::docker::shared;
use crate::own_server::{OwnServer, PASSWORD};

#[test]
fn a_setup_drops_no_table_of_the_users_by_its_bare_name() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.as_visitor("CREATE TABLE boxes AS SELECT 7 AS id; CREATE TABLE spare ()");
    let setup = "DROP TABLE IF EXISTS boxes; CREATE TABLE boxes (id int); DROP TABLE public.spare;";
    let run = server.scripts(&sandbox, Some(setup), "INSERT INTO boxes VALUES (1);");
    sandbox.run(&format!("{run} --operations 32")).expect(0, "unchecked");
    assert_eq!(server.sql("SELECT id, to_regclass('spare') IS NULL FROM boxes"), "7|t");

    let run = server.scripts(&sandbox, Some("SELECT;"), "DELETE FROM boxes;");
    sandbox.run(&run).expect(1, "needs a schema, as in public.orders");
    assert_eq!(server.sql("TABLE boxes"), "7");
}

#[test]
fn a_script_stays_in_its_schema_however_it_resets_its_session() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    let bins = "CREATE TABLE bins AS SELECT generate_series(1, 100) AS id;";
    server.as_visitor(bins);
    for reset in ["DISCARD ALL", "RESET ALL", "RESET search_path", "SET search_path TO DEFAULT"] {
        let run = server.scripts(&sandbox, Some(bins), &format!("DELETE FROM bins;\n{reset};"));
        sandbox.run(&format!("{run} --clients 1 --operations 3")).expect(0, "unchecked");
        assert_eq!(server.sql("SELECT count(*) FROM bins"), "100", "{reset}");
    }
}

#[test]
fn a_table_that_a_script_makes_goes_and_the_users_are_in_reach() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.as_visitor("CREATE TABLE theirs AS SELECT 0 AS n");
    let script =
        "CREATE TABLE IF NOT EXISTS made (n int);\nRESET ALL;\nUPDATE theirs SET n = n + 1;";
    let run = server.scripts(&sandbox, None, script);
    sandbox.run(&format!("{run} --clients 1 --operations 3")).expect(0, "unchecked");
    assert_eq!(server.sql("SELECT n, to_regclass('made') IS NULL FROM theirs"), "3|t");
    assert_eq!(server.our_schemas(), "");
}

#[test]
fn a_schema_goes_though_its_first_drop_lost_the_connection() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.sql(
        "CREATE SEQUENCE drops;
         CREATE FUNCTION hang_up() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER AS $$ BEGIN
             PERFORM pg_terminate_backend(pg_backend_pid()) WHERE nextval('public.drops') = 1;
         END $$;
         CREATE EVENT TRIGGER once ON ddl_command_start WHEN TAG IN ('DROP SCHEMA') EXECUTE FUNCTION hang_up()",
    );
    let url = server.url(&[5432]);
    sandbox
        .run(&format!("--cell doc/rf1 {TINY} --case create,update --url {url}"))
        .expect(1, "cannot remove dbassay_");
    assert_eq!(server.our_schemas(), "");
}

#[test]
fn a_schema_stays_if_a_column_of_the_users_would_go_with_it() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.as_visitor("CREATE TABLE theirs AS SELECT 1 AS id");
    let setup = "CREATE TYPE mood AS ENUM ('calm'); ALTER TABLE public.theirs ADD mood mood DEFAULT 'calm';";
    let run = server.scripts(&sandbox, Some(setup), "SELECT;");
    sandbox.run(&format!("{run} --operations 32")).expect(1, "tables that are not dbassay's");
    assert_eq!(server.sql("TABLE theirs"), "1|calm");
}

#[test]
fn a_publication_of_all_tables_is_refused_and_its_subscriber_goes_on() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    server.subscribe("ALL TABLES");
    let run = format!("--cell doc/rf1 {TINY} --case create --url {}", server.url(&[5432]));
    expect_refusal(&sandbox, &run, "a publication FOR ALL TABLES");
    server.sql("INSERT INTO orders VALUES (1)");
    wait_for("the row", || server.sql_at("mirror", "SELECT sum(total) FROM orders") == "43");
}

#[test]
fn slots_and_connections_that_a_run_would_exhaust_are_refused() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    let url = server.url(&[5432]);
    let run = |sizes| format!("--cell doc/rf1 --profile smoke --case create --url {url} {sizes}");
    expect_refusal(&sandbox, &run("--clients 95"), "the run needs 97 connections");

    server.sql("SELECT pg_create_logical_replication_slot('audit', 'test_decoding')");
    expect_refusal(&sandbox, &run(""), "which would get dbassay's rows");
    server.sql("SELECT pg_drop_replication_slot('audit'), pg_create_physical_replication_slot('away', true)");
    expect_refusal(&sandbox, &run("--operations 1000000"), "would stay on the disk");
    let timed = run("--duration 8h").replace("--case create", "--case read-update-50");
    expect_refusal(&sandbox, &timed, "would stay on the disk");
    server.set(5432, "max_slot_wal_keep_size", "32MB");
    expect_refusal(&sandbox, &run("--operations 20000"), "which ends it for good");
    sandbox.run(&run("--records 32 --operations 32 --repetitions 1")).expect(0, "ops/s");
}

#[test]
fn a_publication_that_appears_during_a_run_stops_its_next_case() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    let publish = "CREATE FUNCTION publish() RETURNS void SECURITY DEFINER LANGUAGE plpgsql
        AS $$ BEGIN CREATE PUBLICATION late FOR ALL TABLES; END $$";
    server.sql(publish);
    let run = server.scripts(&sandbox, Some("SELECT public.publish();"), "SELECT;");
    let finished = sandbox.run(&format!("{run} --clients 1,2 --operations 2 --output out"));
    let case = "out/postgres/sql-rf1/script-clients-2.json";
    sandbox.expect_failure(finished, case, "the case could harm this server");
}

#[test]
fn a_pooler_is_refused() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let address = &server.address;
    sandbox.write(
        "pooler.ini",
        &format!(
            "[databases]\nshop = host={address} user=visitor password={PASSWORD}\n[pgbouncer]\n\
             listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\nuser = nobody\n"
        ),
    );
    let _pooler =
        Running::start(&mut sandbox.command_of("/usr/sbin/pgbouncer".as_ref(), "pooler.ini"));
    wait_for("the pooler", || TcpStream::connect(("127.0.0.1", port)).is_ok());
    server.set(5432, "log_statement", "all");
    sandbox.write("script.sql", "SELECT;");
    for cell in ["doc/rf1", "vector/rf1", "workflow/rf1", "sql/rf1 --script script.sql"] {
        let run =
            format!("--cell {cell} --profile smoke --url postgres://visitor@127.0.0.1:{port}/shop");
        expect_refusal(&sandbox, &run, "a connection pooler");
    }
    // Nothing was prepared on its connections, and nothing set but the name, which it sets itself.
    let log = server.log();
    let mut sets = log.lines().filter(|line| line.contains("statement: SET"));
    assert!(log.contains("source = 'client'") && !log.contains("execute "), "{log}");
    assert!(sets.all(|line| line.contains("application_name")), "{log}");
}
