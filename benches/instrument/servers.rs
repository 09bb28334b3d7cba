//! On servers that dbassay starts: what each adapter costs, and what the sampling does.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::bench::Bench;
use crate::pairs::spread;

const SERVERS: [&str; 6] = ["postgres", "redis", "valkey", "mongodb", "opensearch", "rabbitmq"];

fn cases(target: &str) -> Vec<[&str; 3]> {
    match target {
        "rabbitmq" => vec![[target, "queue", "cycle"]],
        _ => vec![[target, "doc", "random-read"], [target, "doc", "create"]],
    }
}

/// One figure of each repetition.
fn each(
    bench: &Bench,
    case: [&str; 3],
    arguments: &str,
    of: impl Fn(&Value) -> Option<f64>,
) -> Result<String> {
    let result = bench.result(&bench.cpus.join(","), case, arguments)?;
    let repetitions = result["repetitions"].as_array().context("no repetitions")?;
    Ok(spread(repetitions.iter().map(of).collect::<Option<_>>().context("a figure is null")?))
}

pub fn adapters(bench: &Bench) -> Result<()> {
    println!("\nClient CPU an operation in µs, with 16 clients");
    let arguments = format!("--duration 2s --repetitions {}", bench.pairs);
    for case in SERVERS.into_iter().flat_map(cases) {
        let cost = each(bench, case, &arguments, |done| {
            let kinds = done["operations"].as_object()?.values();
            let operations: f64 = kinds.filter_map(|kind| kind["acknowledged"].as_f64()).sum();
            Some(1e6 * done["clients"]["runner_cpu_seconds"].as_f64()? / operations)
        })?;
        println!("  {:12}{:14}{cost}", case[0], case[2]);
    }
    Ok(())
}

/// With one request a second, nearly all that runner and server do is the sampling, or idling.
pub fn sampling(bench: &Bench) -> Result<()> {
    println!("\nRunner and server together at one request a second, in percent of a core");
    for case in SERVERS.map(|target| cases(target)[0]) {
        let cost = each(bench, case, "--rate 1 --duration 20s --repetitions 3", |done| {
            let beside_clients = done["clients"]["runner_cpu_seconds"].as_f64()?
                - done["clients"]["cpu_seconds"].as_f64()?;
            let all = beside_clients + done["servers"][0]["cpu_seconds"].as_f64()?;
            Some(100.0 * all / done["seconds"]["measure"].as_f64()?)
        })?;
        println!("  {:12}{cost}", case[0]);
    }
    Ok(())
}
