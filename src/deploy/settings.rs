//! Sees that the user's settings have taken effect.

use anyhow::{Result, ensure};

use super::deployed::Deployed;
use super::deployment::explain;
use crate::model::CellRecord;

/// Adds to the server's settings what it made of the user's.
pub async fn read_back(deployed: &Deployed<'_>, record: &mut CellRecord) -> Result<()> {
    let asked =
        record.tuning.as_ref().map(|tuning| &tuning.settings).filter(|asked| !asked.is_empty());
    let Some((asked, topology)) = asked.zip(deployed.database.topology()) else { return Ok(()) };
    let Some(reported) = deployed.step(topology.read_back(deployed.endpoints, asked)).await? else {
        explain(
            record,
            &["server.settings"],
            "the server checks the settings of --set, but does not report them",
        );
        return Ok(());
    };
    for name in asked.keys() {
        let is_known = reported.keys().any(|known| known.eq_ignore_ascii_case(name));
        ensure!(
            is_known,
            "the server does not report the setting {name}, so it may have had no effect"
        );
    }
    record.server.iter_mut().for_each(|server| server.settings.extend(reported.clone()));
    Ok(())
}
