//! The machine-wide lock, so that two runs never measure at once.

use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use anyhow::{Context, Result};

use super::context::RunContext;
use crate::runtime::{self, Engine, Liveness};

/// The same for every user, whatever their TMPDIR.
const PATH: &str = "/tmp/dbassay.lock";

/// Waits for the machine, and rids it of what dead runs left.
pub async fn claim_machine(run: &RunContext<'_>) -> Result<Option<File>> {
    let lock = if run.plan.is_exclusive() { Some(lock().await?) } else { None };
    // Even if this run has no use for Docker: a dead run's containers would disturb it.
    let local = Engine::connect().await.ok();
    let setup = run.setup;
    let separate = setup.engines.iter().filter(|_| !setup.options.engines.is_empty());
    let found = runtime::clean(local.iter().chain(separate)).await;
    let found = found.inspect_err(|error| tracing::warn!("{error:#}"));
    for (what, liveness) in found.unwrap_or_default() {
        match liveness {
            Liveness::Alive => {}
            Liveness::Unseen => tracing::info!("{}", liveness.outcome(&what)),
            Liveness::Dead => tracing::info!("{}, left by a dead run", liveness.outcome(&what)),
        }
    }
    Ok(lock)
}

/// Waits for the lock. The kernel releases it when the file is closed or the process dies.
async fn lock() -> Result<File> {
    // Another user's file can be locked, but not opened for writing.
    if let Ok(made) = File::create_new(PATH) {
        made.set_permissions(Permissions::from_mode(0o644))?;
    }
    let file = File::open(PATH).with_context(|| format!("cannot open {PATH}"))?;
    let mut told = false;
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if std::mem::replace(&mut told, true) => {}
            Err(TryLockError::WouldBlock) => {
                tracing::info!("waiting for another run, which holds {PATH}")
            }
            locked => return locked.map(|()| file).with_context(|| format!("cannot lock {PATH}")),
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
