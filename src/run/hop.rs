//! What it costs to reach the driver of a target file, by empty requests.

use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::FutureExt;

use crate::deploy::Deployed;
use crate::judge::latency_of;
use crate::measure::Stage;
use crate::model::{DriverUse, INVENTORY, Repetition};
use crate::workload::Trial;

const LEAST_REQUESTS: u64 = 1000;
const REQUESTS_A_CLIENT: u64 = 10;

/// With as many clients as the case has. Absent where there is no driver.
pub async fn measure_hop(deployed: &Deployed<'_>, at: &Trial) -> Result<Option<DriverUse>> {
    let Some(file) = deployed.database.driven() else { return Ok(None) };
    let requests = LEAST_REQUESTS.max(REQUESTS_A_CLIENT * u64::from(at.clients));
    let stage =
        Stage::new(&["ping"], requests, Duration::from_secs(INVENTORY.timing.operation_seconds));
    let mut pool = deployed.step(file.pings(at)).await?;
    let mut done = Repetition::default();
    if let Some(error) = deployed.perform(&mut pool, stage, &mut done).await?.error {
        return Err(error);
    }
    deployed.step(pool.disconnect().map(Ok)).await?;
    Ok(Some(DriverUse {
        hop_us: latency_of(&done)?.p50,
        hops_per_second: requests as f64 / done.seconds.measure.context("it took no time")?,
        cpu_seconds: None,
    }))
}
