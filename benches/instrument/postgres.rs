//! Against `pgbench -M prepared`.

use std::fs;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use bytes::{BufMut, BytesMut};
use postgres_protocol::IsNull;
use postgres_protocol::message::frontend;
use rustix::process::{Signal, geteuid};

use crate::bare::{self, Protocol};
use crate::bench::{Bench, Started, free_port, output, timed};
use crate::pairs::{self, Sample, Side, median};

const NOBODY: u32 = 65534;
/// With no flush, checkpoint or vacuum, a shared disk's noise stays out of the ratios.
const SETTINGS: &str = "-c fsync=off -c autovacuum=off -c shared_buffers=1GB -c max_wal_size=16GB \
                        -c checkpoint_timeout=1h -c unix_socket_directories=";

pub fn compare(bench: &Bench) -> Result<()> {
    let programs = bench.install("postgres")?;
    let port = free_port()?;
    let [client, server] = &bench.cpus;
    fs::create_dir(bench.path("cluster"))?;
    let unprivileged = |program: &str, arguments: &str| {
        let mut command = bench.on(server, &programs.join(program), arguments);
        if geteuid().is_root() {
            std::os::unix::fs::chown(bench.path("cluster"), Some(NOBODY), Some(NOBODY))?;
            command.uid(NOBODY).gid(NOBODY);
        }
        anyhow::Ok(command)
    };
    output(&mut unprivileged("initdb", "-N -A trust -U bench -E UTF8 --locale=C cluster")?)?;
    let url = format!("postgres://bench@127.0.0.1:{port}/postgres?sslmode=disable");
    let psql = |sql: &str| {
        let mut command = bench.on(client, &programs.join("psql"), &format!("-XAt {url} -c"));
        command.arg(sql);
        command
    };
    let mut start = unprivileged("postgres", &format!("-D cluster -p {port} {SETTINGS}"))?;
    let _server = Started::server(&mut start, Signal::QUIT, &mut psql("SELECT 1"))?;

    let size = bench.size;
    let schema = bench.leave_records("postgres", &url)?;
    let body = output(&mut psql(&format!("SELECT body FROM {schema}.documents WHERE id = 1")))?;
    let body = body.trim().replace(": ", ":").replace(", ", ",");
    let fresh = format!(
        "CREATE SCHEMA peer; CREATE TABLE peer.documents (LIKE {schema}.documents INCLUDING ALL)"
    );
    let read =
        format!("\\set id random(1, {size})\nSELECT body FROM peer.documents WHERE id = :id");
    // dbassay's ids come in no order either. These are too sparse to collide.
    let insert =
        "\\set id random(1, 1000000000000000000)\nINSERT INTO peer.documents VALUES (:id, :body)";

    for (title, case, script, clients) in [
        ("PostgreSQL reads, 16 clients", "random-read", read.as_str(), 16),
        ("PostgreSQL inserts, 16 clients", "create", insert, 16),
        ("PostgreSQL reads, 1 client", "random-read", &read, 1),
    ] {
        let records = if case == "create" { 0 } else { size };
        let operations = size / 16 * clients.max(8);
        fs::write(bench.path("script"), format!("{script};\n"))?;
        let ours = || {
            let sizes =
                format!("--records {records} --operations {operations} --clients {clients}");
            bench.dbassay(client, "postgres", case, &format!("--url {url} {sizes}"))
        };
        // dbassay always meets a table that was just loaded and is not yet in the server's
        // buffers, so the others get one too.
        let on_table = |measure: &dyn Fn() -> Result<Sample>| {
            let prepare = match records {
                0 => fresh.clone(),
                _ => format!(
                    "ALTER SCHEMA {} RENAME TO peer",
                    bench.leave_records("postgres", &url)?
                ),
            };
            output(&mut psql(&prepare))?;
            let sample = measure();
            output(&mut psql("DROP SCHEMA peer CASCADE")).and(sample)
        };
        let pgbench = || {
            let (text, cpu_us) = timed(operations, |operations| {
                // The short run that times the start-up has a log of its own.
                let log = if operations > 16 { "log" } else { "start" };
                let arguments = format!(
                    "-n -M prepared -c {clients} -t {} -f script \
                     --log --sampling-rate 0.02 --log-prefix {log} {url}",
                    operations / clients
                );
                let mut command = bench.on(client, &programs.join("pgbench"), &arguments);
                command.args(["-D", &format!("body={body}")]);
                command
            })?;
            let tps = text.split("tps = ").nth(1).and_then(|rest| rest.split(' ').next());
            Ok(Sample {
                cpu_us,
                per_second: tps.context("no tps")?.parse()?,
                p50_us: Some(p50(bench)?),
            })
        };
        let floor = || bare(bench, port, (records == 0).then_some(&body), clients, operations);
        let sides: [Side; 3] = [
            ("pgbench", &|| on_table(&pgbench)),
            ("dbassay", &ours),
            ("bare loop", &|| on_table(&floor)),
        ];
        pairs::compare(title, bench.pairs, &sides)?;
    }
    Ok(())
}

/// Inserts if there is a body, and otherwise reads.
fn bare(
    bench: &Bench,
    port: u16,
    body: Option<&String>,
    clients: u64,
    operations: u64,
) -> Result<Sample> {
    let (sql, beginning): (_, &[u8]) = match body {
        Some(_) => ("INSERT INTO peer.documents VALUES ($1, $2)", b"2\0\0\0\x04C"),
        None => ("SELECT body FROM peer.documents WHERE id = $1", b"2\0\0\0\x04D"),
    };
    let [mut login, mut prepare] = Default::default();
    frontend::startup_message([("user", "bench"), ("database", "postgres")], &mut login)?;
    frontend::parse("s", sql, [], &mut prepare)?;
    frontend::sync(&mut prepare);
    // In binary, `jsonb` is its text after a version byte.
    let jsonb = body.map(|text| format!("\x01{text}").into_bytes());
    let size = bench.size;
    let request = |random: u64, out: &mut BytesMut| {
        let id = if body.is_some() { random } else { 1 + (random >> 20) % size }.to_be_bytes();
        let values = [&id[..]].into_iter().chain(jsonb.as_deref());
        let put = |value: &[u8], out: &mut BytesMut| {
            out.put_slice(value);
            Ok(IsNull::No)
        };
        // Neither can fail with these names and values.
        let _ = frontend::bind("", "s", [1], values, put, [1], out);
        let _ = frontend::execute("", 0, out);
        frontend::sync(out);
    };
    let greetings = vec![login, prepare];
    let protocol =
        Protocol { port, greetings, request: &request, beginning, ending: b"Z\0\0\0\x05I" };
    bare::run(&bench.cpus[0], &protocol, clients, operations)
}

/// From the sampled log, which is then removed.
fn p50(bench: &Bench) -> Result<f64> {
    let mut files = fs::read_dir(bench.path(""))?.flatten();
    let log = files.find(|file| file.file_name().to_string_lossy().starts_with("log."));
    let log = log.context("pgbench left no log")?.path();
    let latency = |line: &str| line.split(' ').nth(2)?.parse().ok();
    let latencies = fs::read_to_string(&log)?.lines().map(latency).collect::<Option<_>>();
    fs::remove_file(log)?;
    Ok(median(latencies.context("pgbench logged a failure")?))
}
