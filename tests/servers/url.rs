use std::fs;

use crate::common::{Running, TINY};

use crate::docker::shared;
use crate::own_server::{OwnServer, PASSWORD};

#[test]
fn a_server_that_cannot_do_the_cell_fails_it_and_the_password_is_kept_nowhere() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    let all = server.url(&[5432, 5433, 5434]);
    let asynchronous = sandbox.run(&format!("--cell doc/rf3 {TINY} --url {all} --output async"));
    sandbox.expect_failure(
        asynchronous,
        "async/postgres/doc-rf3/create.json",
        "replication is asynchronous",
    );

    let fails = |options: String, out: &str, cause: &str| {
        let finished =
            sandbox.run(&format!("--cell doc/rf1 {TINY} --case create {options} --output {out}"));
        assert!(!finished.text.contains("hunter2"));
        sandbox.expect_failure(finished, &format!("{out}/postgres/doc-rf1/create.json"), cause);
    };
    fails(format!("--url {}", server.url(&[5433])), "standby", "the server is a standby");
    fails(format!("--url {}", server.url(&[5432, 5432])), "no-copy", "it is not a standby");
    fails(
        format!("--url {}", server.url(&[5432, 5433, 5433])),
        "twice",
        "the same server as an earlier",
    );
    fails(
        format!("--url {}", all.replace("%40", "x")),
        "password",
        "password authentication failed",
    );
    server.sql("ALTER USER visitor CONNECTION LIMIT 3");
    fails(format!("--url {all}"), "limit", "was not admitted");
    for file in walkdir::WalkDir::new(sandbox.path(""))
        .into_iter()
        .map(Result::unwrap)
        .filter(|e| e.file_type().is_file())
    {
        assert!(!fs::read_to_string(file.path()).unwrap().contains("hunter2"), "{file:?}");
    }
}

#[test]
fn tls_and_the_environment_work_as_in_libpq() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    for file in ["authority.crt", "stranger.crt", "holder.crt", "holder.key"] {
        server.fetch(file, &sandbox);
    }
    let run = |variables: &str, out: &str| {
        let mut command = sandbox.command(&format!(
            "--cell doc/rf1 {TINY} --case create --url postgres:// --output {out}"
        ));
        command.envs([
            ("PGHOSTADDR", server.address.as_str()),
            ("PGUSER", "visitor"),
            ("PGPASSWORD", PASSWORD),
            ("PGDATABASE", "shop"),
        ]);
        Running::start(command.envs(variables.split(' ').filter_map(|pair| pair.split_once('='))))
            .finish()
    };
    let passes = |variables: &str, out: &str| {
        run(variables, out).expect(0, "");
        sandbox.json(&format!("{out}/postgres/doc-rf1/cell.json"))
    };
    let tls =
        |variables: &str, out: &str| passes(variables, out)["server"]["settings"]["tls"].clone();
    assert_eq!(tls("", "prefer"), "TLSv1.3");
    assert_eq!(tls("PGSSLMODE=disable", "disable"), "off");
    assert_eq!(
        tls("PGSSLMODE=verify-ca PGSSLROOTCERT=authority.crt PGCHANNELBINDING=require", "ca"),
        "TLSv1.3"
    );
    assert_eq!(
        tls("PGSSLMODE=verify-full PGSSLROOTCERT=authority.crt PGHOST=shop.test", "full"),
        "TLSv1.3"
    );
    assert_eq!(
        tls("PGUSER=holder PGSSLCERT=holder.crt PGSSLKEY=holder.key", "certificate"),
        "TLSv1.3"
    );
    assert_eq!(tls("PGSSLROOTCERT=stranger.crt", "fallback"), "off");
    let socket = format!("PGHOSTADDR= PGHOST={}", sandbox.path("sockets").display());
    assert_eq!(tls(&socket, "socket"), "off");
    run("PGSSLMODE=verify-full PGSSLROOTCERT=authority.crt", "name")
        .expect(1, "not valid for name");
    run("PGSSLMODE=require PGSSLROOTCERT=stranger.crt", "issuer").expect(1, "UnknownIssuer");
    assert_eq!(
        passes("PGOPTIONS=-csynchronous_commit=off", "unflushed")["guarantees"]["write"],
        "not-flushed"
    );

    server.sql("ALTER SYSTEM SET ssl_cert_file = '/data/stranger.crt'");
    server.sql("ALTER SYSTEM SET ssl_key_file = '/data/stranger.key'");
    server.sql("SELECT pg_reload_conf()");
    assert_eq!(tls("PGSSLMODE=verify-ca PGSSLROOTCERT=stranger.crt", "self-signed"), "TLSv1.3");
}

#[test]
fn a_users_server_that_dies_ends_its_cells() {
    let (_engine, sandbox) = shared();
    let server = OwnServer::start(&sandbox);
    let url = server.url(&[5432]);
    let cases = "--case create,update,clients-1 --profile smoke";
    let running = sandbox
        .start(&format!("--cell doc/rf1,ingest/rf1 {cases} --url {url} --output out"))
        .until("phase=measure");
    drop(server);
    running.finish().expect(1, "the database no longer answers");
    sandbox.run("verify out").expect(0, "1 failed, 2 not-run");
}
