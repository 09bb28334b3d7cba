use super::{Exit, print};
use crate::evidence::Bundle;
use crate::image::check_micromamba;
use crate::model::SQLITE_ONLY;
use crate::runtime::Engine;

/// What works on this machine, and a first command to try.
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
    let first = if docker.is_ok() || process.is_ok() {
        "--cell doc/rf3"
    } else {
        "--cell doc/rf1 --target sqlite"
    };
    let state = |way: Result<String, String>| {
        way.map_or_else(|why| format!("no: {why}"), |with| format!("yes: {with}"))
    };
    print(&format!(
        "dbassay {}: measures databases, checks every answer and signs the result\n\n\
         On this machine\n  \
           SQLite and --url      yes\n  \
           servers in Docker     {}\n  \
           servers as processes  {}\n\n\
         Try\n  dbassay {first} --profile smoke\n\n\
         `dbassay list` shows what can be measured, and `dbassay --help` every option.\n",
        env!("CARGO_PKG_VERSION"),
        state(docker),
        state(process),
    ))
}
