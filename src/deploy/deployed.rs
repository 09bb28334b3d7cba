//! A deployed database with its workload: readiness, deadlines and namespaces.

use std::cell::{Cell, OnceCell};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::context::RunContext;
use super::deployment::{Deployment, retry};
use crate::database::{Database, Endpoints, Observation, Topology, driver, opener};
use crate::measure::{ClientPool, Measured, Progress, Stage};
use crate::model::{INVENTORY, PlannedCell, Repetition};
use crate::runtime::cpus;
use crate::workload::{Trial, Workload};

pub struct Deployed<'a> {
    pub run: &'a RunContext<'a>,
    pub database: &'a dyn Database,
    pub deployment: &'a Deployment,
    pub workload: &'a Workload,
    pub endpoints: &'a Endpoints,
    /// Cancelled by a signal, or by the death of a node.
    pub stop: CancellationToken,
    /// How many CPUs the client has.
    pub cpus: usize,
    pub cell: &'a PlannedCell,
    /// The first reason found to doubt the guarantee.
    pub doubt: OnceCell<String>,
    /// Whether the server has yet to have its long first warm-up.
    pub is_cold: Cell<bool>,
}

impl<'a> Deployed<'a> {
    /// Of a deployment that has started, and has its workload.
    pub fn new(
        run: &'a RunContext<'a>,
        cell: &'a PlannedCell,
        deployment: &'a Deployment,
    ) -> Result<Deployed<'a>> {
        let workload = deployment.workload.as_ref().context("no workload")?;
        Ok(Deployed {
            run,
            database: run.setup.registry.of(cell)?,
            deployment,
            workload,
            endpoints: &deployment.started.as_ref().context("no database")?.0,
            stop: run.stop.child_token(),
            cpus: cpus::allowed()?.len(),
            cell,
            doubt: OnceCell::new(),
            is_cold: workload.is_on_jvm.into(),
        })
    }

    /// Unmeasured steps take longer with more data.
    fn largest_case(&self) -> u64 {
        let sizes =
            self.cell.cases.iter().map(|case| case.parameters.records + case.parameters.operations);
        sizes.max().unwrap_or(0)
    }

    pub fn step_timeout(&self) -> Duration {
        let topology = self.database.topology();
        let ready = topology.map_or(INVENTORY.timing.ready_seconds, Topology::ready_seconds);
        self.allowing(ready + self.largest_case() / 10_000)
    }

    /// An emulated machine gets longer.
    pub fn allowing(&self, seconds: u64) -> Duration {
        Duration::from_secs(if self.run.setup.machine.emulated { seconds * 10 } else { seconds })
    }

    /// An index build shows no progress, and may rewrite every record on every node.
    pub fn index_timeout(&self) -> Duration {
        self.step_timeout() + Duration::from_millis(self.largest_case() * 10)
    }

    /// Runs an unmeasured step, which a stop ends at once and a lack of progress in the end.
    pub async fn step<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.within(self.step_timeout(), work).await
    }

    pub async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            () = self.stop.cancelled() => bail!("stopped"),
            done = work => done,
            () = stalled(self.run.progress, limit) => bail!("no progress for {limit:?}"),
        }
    }

    pub async fn perform(
        &self,
        pool: &mut ClientPool,
        stage: Stage,
        record: &mut Repetition,
    ) -> Result<Measured> {
        ensure!(!self.stop.is_cancelled(), "stopped");
        pool.run(stage, record, self.run.progress, &self.stop).await
    }

    /// Waits for our own nodes to form their cluster.
    pub async fn ready(&self, limit: Duration) -> Result<()> {
        let Some(topology) = self.database.topology().filter(|_| self.deployment.nodes > 0) else {
            return Ok(());
        };
        self.until(limit, async || topology.ready(self.endpoints).await).await
    }

    /// Asks the nodes again and again, and in the end fails with their logs.
    pub async fn until(&self, limit: Duration, ask: impl AsyncFn() -> Result<()>) -> Result<()> {
        let asking = retry(limit, Duration::from_millis(100), ask);
        let answer = self.stop.run_until_cancelled(asking).await.context("stopped")?;
        let Err(last) = answer else { return Ok(()) };
        let mut logs = String::new();
        for node in 0..self.deployment.nodes {
            logs += &self.deployment.log_end(node).await;
        }
        bail!("the database was not ready within {limit:?}: {last:#}{logs}")
    }

    /// Whether the database can go on, whoever started it.
    pub async fn health(&self, limit: Duration) -> Result<()> {
        if let Some(how) = self.deployment.driver.as_ref().and_then(|driver| driver.ended()) {
            bail!(how);
        }
        self.ready(limit).await?;
        self.observe().await.map(drop).context("the database no longer answers")
    }

    pub async fn observe(&self) -> Result<Observation> {
        self.step(self.database.observe(self.endpoints)).await
    }

    /// The workload, with its clients on one of our nodes.
    pub fn through(&self, node: usize) -> Result<Workload> {
        if let (Some(own), None) = (&self.deployment.driver, self.database.driven()) {
            return driver::documents(own, self.endpoints);
        }
        let open = opener(self.database, &self.cell.cell).map_err(|gap| anyhow!(gap.reason))?;
        open(&self.endpoints.through(node))
    }

    /// A repetition in a namespace of its own, unless its cell shares one.
    pub fn trial(&self, repetition: u32, clients: u32, shared: Option<&str>) -> Trial {
        Trial {
            repetition,
            namespace: shared.map_or_else(|| self.new_namespace(), String::from),
            clients,
            cpus: self.cpus,
            progress: self.run.progress.clone(),
            stop: self.stop.clone(),
        }
    }

    /// A name that no other run and no other repetition uses.
    pub fn new_namespace(&self) -> String {
        let number = &self.deployment.namespaces;
        number.set(number.get() + 1);
        self.claim(format!("{}{}", self.run.namespace_prefix(), number.get()))
    }

    /// On a server of the user's, the namespace is then removed whatever happens.
    pub(super) fn claim(&self, namespace: String) -> String {
        if matches!(self.endpoints, Endpoints::Url(_)) {
            self.deployment.borrowed_namespaces.borrow_mut().push(namespace.clone());
        }
        namespace
    }

    pub async fn remove_namespace(&self, namespace: &str) -> Result<()> {
        self.step(self.workload.store.remove(namespace))
            .await
            .with_context(|| format!("cannot remove {namespace}"))?;
        self.deployment.borrowed_namespaces.borrow_mut().retain(|other| other != namespace);
        Ok(())
    }
}

/// Ends when the count has stood still for a whole `limit`.
async fn stalled(progress: &Progress, limit: Duration) {
    loop {
        let before = progress.read().completed;
        sleep(limit).await;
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
            let started = tokio::time::Instant::now();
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
