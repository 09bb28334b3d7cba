//! A database made available for one or more cells, in any mode, and taken away again.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures_util::future::{join_all, try_join_all};
use tokio::time::{sleep, timeout};

use super::context::RunContext;
use super::guarantee;
use super::probe::{filesystem, mounted_at};
use crate::database::{Endpoints, opener};
use crate::image::{DATA, Stamps};
use crate::measure::Progress;
use crate::model::{CellRecord, FaultKind, Mode, NodeUse, Phase, PlannedCell, foreign};
use crate::runtime::{self, Disk, Driver, GRACE, Runtime, Scratch, Signals, graceful, node_name};
use crate::workload::{Workload, first_and_then};

const DROP_TIMEOUT: Duration = Duration::from_secs(8);
const MOUNTS_TIMEOUT: Duration = Duration::from_secs(60);
const LOG_LINES: usize = 12;
/// For reading a log. After a signal it is one second.
const LOG_SECONDS: u32 = 5;
/// An engine reports a kill a moment after the client has felt it.
const EVENT_DELAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Deployment {
    pub runtime: Option<Box<dyn Runtime>>,
    /// How many nodes have started.
    pub nodes: usize,
    pub workload: Option<Workload>,
    /// Set for a target file, and for SQLite under a fault.
    pub driver: Option<Arc<Driver>>,
    /// The namespaces that may exist on a server that will outlive the run.
    pub borrowed_namespaces: RefCell<Vec<String>>,
    /// How many namespaces have been named.
    pub namespaces: Cell<u32>,
    /// Where the database is, and what each of its cells' records begins as.
    pub started: Option<(Endpoints, CellRecord)>,
    /// The nodes that a fault has hit, whose death is no news.
    pub(super) faulted: RefCell<Vec<usize>>,
    pub(super) scratch: Option<Scratch>,
    /// One for each node, where they are to lose power.
    pub(super) disks: Vec<Disk>,
    /// The pinned programs of local processes.
    pub(super) installed: Stamps,
    /// This machine's count at the last look, if the nodes are on it.
    pub(super) memory_kills_seen: Cell<Option<u64>>,
}

/// What the servers must be ready for.
#[derive(Clone, Copy)]
pub struct Needs {
    pub clients: u32,
    pub fault: Option<FaultKind>,
    /// Never for a measurement, since the nodes are then on loop devices.
    pub loses_power: bool,
}

impl Deployment {
    /// Makes the database available, and records what is and is not under the run's control.
    pub async fn start(
        &mut self,
        run: &RunContext<'_>,
        cell: &PlannedCell,
        needs: Needs,
        record: &mut CellRecord,
    ) -> Result<()> {
        let setup = run.setup;
        let parent = run.setup.data_parent();
        let database = setup.registry.of(cell)?;
        let is_embedded = cell.runtime == Some(Mode::Embedded);
        let cpus = setup.shares.cpus.clone().filter(|_| !is_embedded).map(|(client, _)| client);
        self.driver = match (database.driven(), database.fault_driver()) {
            (Some(file), _) => Some(file.new_driver(cpus)?),
            (_, Some(own)) if cell.cell.is_fault() => Some(Driver::new(own, cpus)?.into()),
            _ => None,
        };
        if let Some(driver) = &self.driver {
            run.stop.run_until_cancelled(driver.start()).await.context("cancelled")??;
        }
        let endpoints = match (setup.url(&cell.target), database.topology()) {
            (Some(url), _) => {
                record.network_path = Some("the host's network, to a server of the user's".into());
                let fields = [UNMANAGED, FLUSH_PROBES, &["filesystem"]].concat();
                explain(record, &fields, "dbassay did not start this server");
                tracing::info!(
                    "working in namespaces whose names begin with {}",
                    run.namespace_prefix()
                );
                url
            }
            (None, None) => {
                record.network_path = Some("none: calls within one process".into());
                explain(
                    record,
                    &[UNMANAGED, &["limits.client_cpus"]].concat(),
                    "the database is embedded, and has no node of its own",
                );
                let folder = self.scratch.insert(Scratch::new(&parent)?).path().to_owned();
                self.make_disks(&folder, needs, 1)?;
                Endpoints::Folder(self.disks.first().map_or(folder, |disk| disk.folder.clone()))
            }
            (None, Some(topology)) => {
                let began = Instant::now();
                let prepared = run
                    .stop
                    .run_until_cancelled(self.prepare(run, cell, topology, needs, record))
                    .await;
                // Only a first start may have to download and build.
                if record.server.is_none() {
                    run.clock.excuse(began.elapsed());
                }
                prepared.context("cancelled")??;
                graceful(run.stop, GRACE, self.start_nodes(run, topology, needs, record)).await?
            }
        };
        if needs.loses_power {
            // The cell's other cases ran on the machine's own disk, which stays on record.
            record.filesystem.get_or_insert("ext4".into());
        } else if !matches!(endpoints, Endpoints::Url(_)) {
            let kinds = run.stop.run_until_cancelled(self.filesystems()).await;
            record_filesystems(record, kinds.context("cancelled")?);
            if self.data_folder().is_none() {
                let reason = match setup.options.engines.is_empty() {
                    true => "this user cannot reach the disk of Docker's volumes; use --data-dir",
                    false => "the data is on other hosts",
                };
                explain(record, FLUSH_PROBES, reason);
            }
        }
        if self.driver.is_some() {
            let onward = record.network_path.iter().filter(|_| !is_embedded);
            let onward: String = onward.map(|path| format!(", and from there {path}")).collect();
            record.network_path = Some(format!("a Unix socket to the driver{onward}"));
        }
        self.started = Some((endpoints, record.clone()));
        Ok(())
    }

    /// Binds a cell's family to the database, which must have started.
    pub fn bind(&mut self, run: &RunContext, cell: &PlannedCell) -> Result<&Workload> {
        let database = run.setup.registry.of(cell)?;
        let open = opener(database, &cell.cell).map_err(|gap| anyhow!(gap.reason))?;
        let (endpoints, _) = self.started.as_ref().context("no database")?;
        Ok(self.workload.insert(open(endpoints)?))
    }

    /// Those under the data of all nodes, or none if any cannot be seen.
    async fn filesystems(&self) -> BTreeSet<String> {
        let inside = async {
            let mounts =
                timeout(MOUNTS_TIMEOUT, self.runtime.as_ref()?.mounts()).await.ok()?.ok()?;
            let kinds = mounts.iter().map(|mounts| mounted_at(DATA.as_ref(), mounts));
            kinds.collect::<Option<BTreeSet<_>>>().filter(|kinds| !kinds.is_empty())
        };
        inside.await.unwrap_or_else(|| {
            self.data_folder().as_deref().and_then(filesystem).into_iter().collect()
        })
    }

    pub fn is_empty(&self) -> bool {
        self.runtime.is_none()
            && self.scratch.is_none()
            && self.driver.is_none()
            && self.started.is_none()
    }

    pub fn data_folder(&self) -> Option<PathBuf> {
        match &self.runtime {
            Some(runtime) => runtime.data_folder(),
            None => self.scratch.as_ref().map(|scratch| scratch.path().into()),
        }
    }

    /// What the database's files take on the disk, if they can be seen.
    pub async fn stored_bytes(&self) -> Option<u64> {
        let Some(runtime) = &self.runtime else {
            return Some(runtime::allocated_bytes(self.scratch.as_ref()?.path()));
        };
        let each = join_all((0..self.nodes).map(|node| runtime.stored_bytes(node))).await;
        each.into_iter().map(Result::ok).sum()
    }

    /// What each node has used so far, if there are nodes.
    pub async fn sample(&self, with_memory: bool) -> Result<Option<Vec<NodeUse>>> {
        let Some(runtime) = &self.runtime else { return Ok(None) };
        let all = try_join_all((0..self.nodes).map(|node| runtime.sample(node, with_memory))).await;
        all.map(Some).context("cannot sample the nodes")
    }

    /// Which node has died and how, with the end of its log. Or else how the driver has ended.
    pub async fn death(&self) -> Option<String> {
        let is_spared = |node: &usize| !self.faulted.borrow().contains(node);
        for node in (0..self.nodes).filter(is_spared) {
            let name = node_name(node);
            let ended = self.runtime.as_ref()?.ended(node).await;
            match ended {
                _ if !is_spared(&node) => {}
                Ok(None) => {}
                Ok(Some(how)) => {
                    let memory = self.memory_kills().await.map(|kills| format!("; {kills}"));
                    let memory = memory.unwrap_or_default();
                    let log = self.log_end(node).await;
                    return Some(format!("node {name} died ({how}){memory}{log}"));
                }
                Err(error) => return Some(format!("node {name} was lost ({error:#})")),
            }
        }
        // An embedded database's driver is its one node.
        self.driver.as_ref().filter(|_| self.runtime.is_some() || is_spared(&0))?.ended()
    }

    /// What the kernel has killed for lack of memory since the nodes started, or this was last asked.
    /// A node may outlive that, and its client sees only a closed connection.
    pub async fn memory_kills(&self) -> Option<String> {
        let runtime = self.runtime.as_ref()?;
        sleep(EVENT_DELAY).await;
        let nodes: Vec<String> = runtime.take_memory_kills().into_iter().map(node_name).collect();
        // Local processes have no limit of their own, so only the machine's count shows it.
        let now = self.memory_kills_seen.get().and_then(|_| runtime::memory_kills());
        let has_risen = self.memory_kills_seen.replace(now) < now;
        let place = match nodes.is_empty() {
            true => has_risen.then(|| "on this machine".to_owned())?,
            false => format!("of node {}", nodes.join(" and ")),
        };
        Some(format!("the kernel has killed a process {place} for lack of memory"))
    }

    pub async fn log_end(&self, node: usize) -> String {
        end_of(&format!("the log of {}", node_name(node)), &self.log(node).await)
    }

    /// To follow the cause of a failure. Empty unless there is a driver, and it has printed.
    pub fn driver_output(&self) -> String {
        let printed = self.driver.as_ref().map(|driver| self.without_secret(driver.output()));
        let printed = printed.filter(|printed| !printed.trim().is_empty());
        printed.map(|printed| end_of("the driver's stderr", &printed)).unwrap_or_default()
    }

    fn without_secret(&self, text: String) -> String {
        self.started.iter().fold(text, |text, (site, _)| site.without_secrets(&text))
    }

    pub async fn logs(&self) -> Vec<String> {
        join_all((0..self.nodes).map(|node| self.log(node))).await
    }

    async fn log(&self, node: usize) -> String {
        let read = async { self.runtime.as_ref().context("no runtime")?.log(node).await };
        let late = async {
            for _ in 0..LOG_SECONDS {
                sleep(Duration::from_secs(1)).await;
                if Signals::heard().is_some() {
                    break;
                }
            }
        };
        let log = tokio::select! {
            log = read => log,
            () = late => Err(anyhow!("it takes too long")),
        };
        match log {
            Ok(log) => self.without_secret(log),
            Err(error) => format!("(the log cannot be read: {error:#})\n"),
        }
    }

    pub async fn remove(mut self, progress: &Progress) -> Result<()> {
        progress.enter(Phase::Cleanup, 0, None);
        let borrowed = self.clear_users_server().await;
        let driver = self.driver.as_ref().map_or(Ok(()), |driver| driver.remove());
        // Each device goes when its scratch folder unmounts it.
        self.disks.clear();
        let nodes = match &mut self.runtime {
            Some(runtime) => runtime.remove().await,
            None => Ok(()),
        };
        let scratch = match &self.scratch {
            Some(scratch) => scratch.remove().await,
            None => Ok(()),
        };
        borrowed.and(driver).and(nodes).and(scratch)
    }

    async fn clear_users_server(&mut self) -> Result<()> {
        let Some(workload) = self.workload.take() else { return Ok(()) };
        let namespaces = self.borrowed_namespaces.take();
        // It may have died or hung, or still be writing what the run has given up on.
        if let Some(driver) = self.driver.as_ref().filter(|_| !namespaces.is_empty()) {
            // If it does not start, the removal says so and names what is left.
            let _ = driver.start().await;
        }
        let mut all = Ok(());
        for namespace in namespaces {
            all = first_and_then(all, remove_borrowed(&workload, &namespace).await);
        }
        all
    }
}

fn end_of(what: &str, text: &str) -> String {
    let lines: Vec<&str> = text.lines().filter(|line| !line.is_empty()).collect();
    let end = lines[lines.len().saturating_sub(LOG_LINES)..]
        .iter()
        .map(|line| format!("\n    {}", foreign(format!("{line:.300}"))));
    format!("\n  {what} ends:{}", end.collect::<String>())
}

/// Tries again while there is time, since a server that dropped a connection may be back.
async fn remove_borrowed(workload: &Workload, namespace: &str) -> Result<()> {
    let remove = async || workload.store.remove(namespace).await;
    let removed = retry(DROP_TIMEOUT, Duration::from_secs(1), remove).await;
    removed.with_context(|| format!("{namespace} may be left on the server; remove it by hand"))
}

/// Fails with the last error once `limit` has passed.
pub async fn retry(
    limit: Duration,
    pause: Duration,
    ask: impl AsyncFn() -> Result<()>,
) -> Result<()> {
    let mut last = anyhow!("no answer");
    let attempts = async {
        while let Err(error) = ask().await {
            last = error;
            sleep(pause).await;
        }
    };
    timeout(limit, attempts).await.map_err(|_| last)
}

/// One that ignores flushes stands for all, since any node may be a write's second copy.
fn record_filesystems(record: &mut CellRecord, kinds: BTreeSet<String>) {
    let ignores_flushes = |kind: &&String| {
        CellRecord { filesystem: Some(kind.to_string()), ..CellRecord::default() }.ignores_flushes()
    };
    let worst = kinds.iter().find(ignores_flushes).cloned();
    let seen = worst.or_else(|| kinds.into_iter().reduce(|all, kind| format!("{all} and {kind}")));
    // Cases may have been signed with what an earlier turn saw.
    if record.server.is_none() {
        record.filesystem.clone_from(&seen);
    }
    if record.filesystem.is_none() {
        const UNSEEN: &str = "the filesystem under the data could not be seen";
        explain(record, &["filesystem"], UNSEEN);
        guarantee::doubt(record, UNSEEN);
    } else if record.filesystem != seen {
        guarantee::doubt(record, "a later turn did not see the same filesystem under the data");
    }
}

const FLUSH_PROBES: &[&str] =
    &["probe_before.flushes_per_second", "probe_after.flushes_per_second"];

/// What is null where there is no runtime.
const UNMANAGED: &[&str] = &[
    "limits.server_cpus",
    "limits.node_memory_bytes",
    "limits.node_swap_bytes",
    "repetitions.servers",
    "runtime_version",
];

pub fn explain(record: &mut CellRecord, fields: &[&str], reason: &str) {
    record.null_reasons.extend(fields.iter().map(|field| (field.to_string(), reason.into())));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_turn_that_sees_another_filesystem_casts_doubt_and_changes_no_fact() {
        let file = include_str!("../../tests/formats/1/postgres/doc-rf3/cell.json");
        let first: CellRecord = serde_json::from_str(file).unwrap();
        let same = first.filesystem.clone().unwrap();
        for (seen, is_doubted) in
            [(vec![same], false), (vec!["tmpfs".into()], true), (vec![], true)]
        {
            let mut record = first.clone();
            record_filesystems(&mut record, BTreeSet::from_iter(seen));
            assert_eq!(record.filesystem, first.filesystem);
            assert_eq!(record.guarantee_doubt.is_some(), is_doubted);
        }
    }
}
