//! Against `valkey-benchmark`.

use anyhow::{Context, Result};
use rustix::process::Signal;

use crate::bench::{Bench, Started, free_port, output, timed};
use crate::pairs::{self, Sample};

/// The peer's random keys have twelve digits and start at 0.
const RENAME: &str = "for id = 1, tonumber(ARGV[2]) do \
    redis.call('RENAME', ARGV[1] .. ':' .. id, string.format('%s:%012d', ARGV[1], id - 1)) end";

pub fn compare(bench: &Bench) -> Result<()> {
    let programs = bench.install("valkey")?;
    let port = free_port()?;
    let [client, server] = &bench.cpus;
    let ask = |arguments: &[&str]| {
        let mut command = bench.on(client, &programs.join("valkey-cli"), &format!("-e -p {port}"));
        command.args(arguments);
        command
    };
    // With no log there is no flush to wait for, so both send the same one command.
    let settings = format!("--bind 127.0.0.1 --port {port} --appendonly no --save");
    let mut start = bench.on(server, &programs.join("valkey-server"), &settings);
    let _server = Started::server(start.arg(""), Signal::KILL, &mut ask(&["PING"]))?;

    let url = format!("redis://127.0.0.1:{port}");
    let size = bench.size;
    let namespace = bench.leave_records("valkey", &url)?;
    let body = output(&mut ask(&["GET", &format!("{namespace}:1")]))?;
    output(&mut ask(&["EVAL", RENAME, "0", &namespace, &size.to_string()]))?;
    let key = format!("{namespace}:__rand_int__");

    for (title, case, request) in [
        ("Valkey GET, 16 clients", "random-read", &["GET", &key][..]),
        ("Valkey SET, 16 clients", "update", &["SET", &key, body.trim(), "XX"]),
    ] {
        let sizes = format!("--url {url} --records {size} --operations {size}");
        let ours = || bench.dbassay(client, "valkey", case, &sizes);
        let theirs = || {
            let (text, cpu_us) = timed(size, |operations| {
                let arguments = format!("-p {port} -c 16 -n {operations} -r {size} --csv");
                let mut command = bench.on(client, &programs.join("valkey-benchmark"), &arguments);
                command.args(request);
                command
            })?;
            // From the right, since the command's own quotes are not escaped: max, p99, p95, p50,
            // min, mean, rate.
            let figure = |place: usize| {
                let field = text.trim().rsplit(',').nth(place).context("no figures")?;
                anyhow::Ok(field.trim_matches('"').parse::<f64>()?)
            };
            Ok(Sample { cpu_us, per_second: figure(6)?, p50_us: figure(3)? * 1e3 })
        };
        pairs::compare(title, bench.pairs, [("dbassay", &ours), ("valkey-benchmark", &theirs)])?;
    }
    Ok(())
}
