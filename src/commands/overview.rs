use super::{Exit, print};
use crate::evidence::Bundle;
use crate::image::check_micromamba;
use crate::model::SQLITE_ONLY;
use crate::runtime::{Disk, Engine};

/// What most people want, and what works on this machine.
pub async fn show() -> Exit {
    let text = |result: anyhow::Result<String>| result.map_err(|error| format!("{error:#}"));
    let engine = text(Engine::reachable().await.map(|engine| engine.host.engine));
    let (docker, process) = if Bundle::current()?.is_some() {
        (engine, Err("a bundle runs servers in Docker or with `nix run .#vm`".into()))
    } else {
        let installer = match cfg!(feature = "servers") {
            true => text(check_micromamba().await),
            false => Err(SQLITE_ONLY.into()),
        };
        (
            engine.and_then(|version| {
                installer.clone().map(|_| version).map_err(|_| "it needs micromamba too".into())
            }),
            installer,
        )
    };
    let target = if docker.is_ok() || process.is_ok() { "postgres" } else { "sqlite" };
    let state = |way: Result<String, String>| {
        way.map_or_else(|why| format!("no: {why}"), |with| format!("yes: {with}"))
    };
    print(&format!(
        "dbassay {}: measures databases, checks every answer and signs the result\n\n\
         {}\n\
         On this machine\n  \
           SQLite and --url      yes\n  \
           servers in Docker     {}\n  \
           servers as processes  {}\n  \
           power cuts            {}\n\n\
         `dbassay list` shows what can be measured, and `dbassay --help` every option.\n",
        env!("CARGO_PKG_VERSION"),
        examples(target),
        state(docker),
        state(process),
        state(text(Disk::requirements().map(|_| "on loop devices".into()))),
    ))
}

pub fn examples(target: &str) -> String {
    let mut all = vec![
        ("A first result", format!("--cell doc --target {target} --profile smoke")),
        (
            "How fast within a p99 of 10 ms?",
            format!("--workload b --target {target} --find-rate 10ms"),
        ),
        ("Check a result", "verify results/RUN".into()),
        ("Draw it", "report results/RUN --output site".into()),
    ];
    if target != "sqlite" {
        all.insert(1, ("Which is faster?", "versus postgres valkey mongodb".into()));
        all.insert(3, ("Your script, on your server", "--script order.sql --url URL".into()));
    }
    let lines =
        all.iter().map(|(question, options)| format!("  {question:<33}dbassay {options}\n"));
    format!("Start here\n{}", lines.collect::<String>())
}
