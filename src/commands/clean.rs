use futures_util::future::try_join_all;

use super::{Exit, print};
use crate::model::one_line;
use crate::runtime::{self, Engine, EngineUrl, Liveness};

pub async fn clean(urls: &[EngineUrl]) -> Exit {
    let separate = try_join_all((1..).zip(urls).map(|(number, url)| url.connect(number))).await?;
    let local = Engine::connect()
        .await
        .inspect_err(|error| tracing::info!("not looking for containers: {error:#}"));
    let found = runtime::clean(local.iter().chain(&separate)).await?;
    let mut lines = Vec::from_iter(found.iter().map(|(what, liveness)| liveness.outcome(what)));
    let has_removed = found.iter().any(|(_, liveness)| *liveness == Liveness::Dead);
    lines.extend((!has_removed).then(|| "nothing to remove".into()));
    print(&lines.iter().map(|line| one_line(line) + "\n").collect::<String>())
}
