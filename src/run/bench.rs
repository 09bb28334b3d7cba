//! A deployed database with its workload: readiness, deadlines and namespaces.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::sync::CancellationToken;

use super::Run;
use super::deployment::{Deployment, namespace_prefix};
use crate::database::{Database, Observation, Site, Topology};
use crate::measure::{Crew, Measured, Progress, Stage};
use crate::model::INVENTORY;
use crate::workload::Workload;

pub struct Bench<'a> {
    pub run: &'a Run<'a>,
    pub database: &'a dyn Database,
    pub deployment: &'a Deployment,
    pub workload: &'a dyn Workload,
    pub site: &'a Site,
    /// Cancelled by a signal, or by the death of a node.
    pub stop: CancellationToken,
    /// How many CPUs the client has.
    pub cpus: usize,
    /// The size of the largest case, since unmeasured steps take longer with more data.
    pub records: u64,
    /// The first reason found to doubt the guarantee.
    pub doubt: OnceCell<String>,
}

impl Bench<'_> {
    pub fn patience(&self) -> Duration {
        let topology = self.database.topology();
        let ready = topology.map_or(INVENTORY.timing.ready_seconds, Topology::ready_seconds);
        let seconds = ready + self.records / 10_000;
        Duration::from_secs(if self.run.setup.machine.emulated { seconds * 10 } else { seconds })
    }

    /// An index build shows no progress, and may rewrite every record on every node.
    pub fn index_patience(&self) -> Duration {
        self.patience() + Duration::from_millis(self.records * 10)
    }

    /// Runs an unmeasured step, which a stop ends at once and a lack of progress in the end.
    pub async fn step<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.within(self.patience(), work).await
    }

    pub async fn within<T>(
        &self,
        patience: Duration,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            () = self.stop.cancelled() => bail!("stopped"),
            done = work => done,
            () = stalled(self.run.progress, patience) => bail!("no progress for {patience:?}"),
        }
    }

    pub async fn perform(
        &self,
        crew: &mut Crew,
        stage: Stage,
        patience: Duration,
    ) -> Result<Measured> {
        ensure!(!self.stop.is_cancelled(), "stopped");
        crew.run(stage, patience, self.run.progress, &self.stop).await
    }

    /// Waits for our own nodes to form their cluster.
    pub async fn ready(&self, patience: Duration) -> Result<()> {
        let Some(topology) = self.database.topology().filter(|_| self.deployment.nodes > 0) else {
            return Ok(());
        };
        self.until(patience, async || topology.ready(self.site).await).await
    }

    /// Asks the nodes again and again, and in the end fails with their logs.
    pub async fn until(&self, patience: Duration, ask: impl AsyncFn() -> Result<()>) -> Result<()> {
        let (deadline, mut last) = (Instant::now() + patience, anyhow!("no answer"));
        let poll = async {
            while let Err(error) = ask().await {
                last = error;
                sleep(Duration::from_millis(100)).await;
            }
        };
        if self
            .stop
            .run_until_cancelled(timeout_at(deadline, poll))
            .await
            .context("stopped")?
            .is_ok()
        {
            return Ok(());
        }
        let mut logs = String::new();
        for node in 0..self.deployment.nodes {
            logs += &self.deployment.log_end(node).await;
        }
        bail!("the database was not ready within {patience:?}: {last:#}{logs}")
    }

    /// Whether the database can go on, whoever started it.
    pub async fn health(&self, patience: Duration) -> Result<()> {
        self.ready(patience).await?;
        self.observe().await.map(drop).context("the database no longer answers")
    }

    pub async fn observe(&self) -> Result<Observation> {
        self.step(self.database.observe(self.site)).await
    }

    /// A name that no other run and no other repetition uses.
    pub fn new_namespace(&self) -> String {
        let number = &self.deployment.namespaces;
        number.set(number.get() + 1);
        let namespace = format!("{}{}", namespace_prefix(self.run), number.get());
        if matches!(self.site, Site::Url(_)) {
            self.deployment.borrowed_namespaces.borrow_mut().push(namespace.clone());
        }
        namespace
    }

    pub async fn remove_namespace(&self, namespace: &str) -> Result<()> {
        self.step(self.workload.remove(namespace))
            .await
            .with_context(|| format!("cannot remove {namespace}"))?;
        self.deployment.borrowed_namespaces.borrow_mut().retain(|other| other != namespace);
        Ok(())
    }
}

/// Ends when the count has stood still for a whole `patience`.
async fn stalled(progress: &Progress, patience: Duration) {
    loop {
        let before = progress.read().completed;
        sleep(patience).await;
        if progress.read().completed == before {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_slow_step_goes_on_and_a_stuck_one_is_given_up() {
        let progress = Progress::new().0;
        let timeout = Duration::from_millis(20);
        let busy = async {
            let started = Instant::now();
            while started.elapsed() < 5 * timeout {
                progress.advance();
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            () = busy => {}
            () = stalled(&progress, timeout) => panic!("a step that advances was given up"),
        }
        stalled(&progress, timeout).await;
    }
}
