//! Against `valkey-benchmark`.

use anyhow::{Context, Result};
use bytes::BytesMut;
use rustix::process::Signal;

use crate::bare::{self, Protocol};
use crate::bench::{Bench, Started, free_port, output, timed};
use crate::pairs::{self, Sample};

const RANDOM: &str = "__rand_int__";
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
    let key = format!("{namespace}:{RANDOM}");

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
            Ok(Sample { cpu_us, per_second: figure(6)?, p50_us: Some(figure(3)? * 1e3) })
        };
        let packed = redis::Cmd::new().arg(request).get_packed_command();
        let digits = packed
            .windows(RANDOM.len())
            .position(|bytes| bytes == RANDOM.as_bytes())
            .context("no key")?;
        let with_key = |random: u64, out: &mut BytesMut| {
            out.extend_from_slice(&packed);
            let mut id = (random >> 20) % size;
            for digit in out[digits..][..RANDOM.len()].iter_mut().rev() {
                *digit = b'0' + (id % 10) as u8;
                id /= 10;
            }
        };
        let beginning: &[u8] = if case == "update" { b"+OK" } else { b"$1024" };
        let protocol = Protocol {
            port,
            greetings: Vec::new(),
            request: &with_key,
            beginning,
            ending: b"\r\n",
        };
        let floor = || bare::run(client, &protocol, 16, size);
        pairs::compare(
            title,
            bench.pairs,
            &[("valkey-benchmark", &theirs), ("dbassay", &ours), ("bare loop", &floor)],
        )?;
    }
    Ok(())
}
