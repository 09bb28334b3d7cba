//! One cell: admit the database, run the cases, record.

use std::cell::{OnceCell, RefCell};
use std::mem::take;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use super::bench::Bench;
use super::deployment::{Deployment, Needs, explain};
use super::servers::Ended;
use super::watch::{keep_samples, watch};
use super::{Run, case, guarantee, quorum, session};
use crate::database::opener;
use crate::evidence::{Folder, now};
use crate::image::Lock;
use crate::measure::cpu_quota;
use crate::model::*;
use crate::runtime::cpus::{self, Pinned};
use crate::runtime::node_name;

pub const CANCELLED: &str = "the run was cancelled by a signal";
/// After a failed case, how long the database may take to show that it can go on.
const RECOVERY: Duration = Duration::from_secs(10);

/// One repetition, on servers of its own.
#[derive(Clone, Copy)]
pub struct Turn {
    pub repetition: u32,
    /// Among those of the cell on all targets.
    pub number: u32,
}

pub struct Life<'a> {
    run: &'a Run<'a>,
    pub cell: &'a PlannedCell,
    folder: &'a RefCell<Folder>,
    pub record: CellRecord,
    pub results: Vec<CaseResult>,
    /// The case that waits for its next turn.
    begun: Option<CaseResult>,
    /// How many of the results are on disk.
    saved: usize,
}

impl<'a> Life<'a> {
    pub fn new(run: &'a Run<'a>, cell: &'a PlannedCell, folder: &'a RefCell<Folder>) -> Life<'a> {
        Life {
            run,
            cell,
            folder,
            record: blank_record(run, cell),
            results: Vec::new(),
            begun: None,
            saved: 0,
        }
    }

    pub async fn live(
        &mut self,
        deployment: &mut Deployment,
        clients: u32,
        turn: Option<Turn>,
    ) -> Result<()> {
        let (run, cell) = (self.run, self.cell);
        let mode = cell.runtime.context("the cell has no runtime")?;
        tracing::info!("{} {}, runtime {mode}", cell.target, cell.cell);
        run.progress.enter(Phase::Ready, 0, None);
        let database = run.setup.registry.named(cell.database())?;
        let started = Instant::now();
        if deployment.started.is_none() {
            let cuts = cell.cell.is_fault()
                && cell.cases[self.results.len()].parameters.schedule == "partition";
            deployment.start(run, database, Needs { clients, cuts }, &mut self.record).await?;
        }
        let (site, first) = deployment.started.as_mut().context("no database")?;
        let started_at = take(&mut self.record.started_at);
        self.record = CellRecord { cell: cell.cell.clone(), started_at, ..first.clone() };
        first.earlier_cells.push(cell.cell.clone());
        let open = opener(database, &cell.cell).map_err(|gap| anyhow!(gap.reason))?;
        let workload = deployment.workload.insert(open(site)?);
        self.record.storage = Some(workload.storage());
        self.record.unconfirmed = workload.unconfirmed();

        let client_cpus = run
            .setup
            .shares
            .cpus
            .clone()
            .filter(|_| mode != Mode::Embedded)
            .map(|(client, _)| client);
        let _pinned = client_cpus.as_deref().map(Pinned::to).transpose()?;
        if client_cpus.is_none() && mode != Mode::Embedded {
            explain(&mut self.record, &["limits.client_cpus"], "not enforced: there is one core");
        }
        self.record.limits.client_cpus = client_cpus;
        self.record.limits.client_cpu_quota = cpu_quota();
        let bench = Bench {
            run,
            database,
            deployment,
            workload: deployment.workload.as_deref().context("no workload")?,
            site: &deployment.started.as_ref().context("no database")?.0,
            stop: run.stop.child_token(),
            cpus: cpus::allowed()?.len(),
            records: cell
                .cases
                .iter()
                .map(|case| case.parameters.records + case.parameters.operations)
                .max()
                .unwrap_or(0),
            doubt: OnceCell::new(),
        };
        let (death, mut samples) = (OnceCell::new(), Vec::new());
        let outcome = tokio::select! {
            outcome = self.cases(&bench, started, &death, turn) => outcome,
            never = watch(&bench, &death) => match never {},
            never = keep_samples(&bench, &mut samples) => match never {},
        };
        if samples
            .first()
            .is_some_and(|sample| sample.nodes.iter().any(|node| node.disk_written_bytes.is_none()))
        {
            let fields =
                ["repetitions.servers.disk_read_bytes", "repetitions.servers.disk_written_bytes"];
            let reason = "this user cannot see the nodes' disk use, or their device has no count";
            explain(&mut self.record, &fields, reason);
        } else if !samples.is_empty() {
            let reason = "where it is null, others wrote over a fifth of what the device counted";
            explain(&mut self.record, &["repetitions.servers.disk_written_bytes"], reason);
        }
        self.record.samples = samples;
        outcome
    }

    /// An error means that no further case can run.
    async fn cases(
        &mut self,
        bench: &Bench<'_>,
        started: Instant,
        death: &OnceCell<String>,
        turn: Option<Turn>,
    ) -> Result<()> {
        let admitted = quorum::admit(bench, &mut self.record).await;
        admitted.map_err(|error| death.get().map_or(error, |death| anyhow!("{death}")))?;
        self.record.ready_seconds = Some(started.elapsed().as_secs_f64());
        // So that the cases of a killed run still have their conditions.
        self.save_record(&[])?;
        if turn.is_some() {
            return self.case(bench, death, None, turn).await;
        }
        let shared = self.cell.cell.is_session().then(|| bench.new_namespace());
        while self.results.len() < self.cell.cases.len() {
            match self.skips() {
                true => self.save_cases()?,
                false => self.case(bench, death, shared.as_deref(), None).await?,
            }
        }
        match shared.zip(self.results.last()) {
            // The last step would have removed it.
            Some((namespace, last)) if last.repetitions.is_empty() => {
                bench.remove_namespace(&namespace).await
            }
            _ => Ok(()),
        }
    }

    /// Gives the next case its result, if it is not to run.
    pub fn skips(&mut self) -> bool {
        let planned = &self.cell.cases[self.results.len()];
        let gap = self.cell.gap_of(planned).map(|gap| (gap.status, gap.reason.clone()));
        let unmet = || session::unmet(&self.cell.cell, &planned.case, &self.results);
        let Some((status, reason)) = gap.or_else(|| Some((Status::NotRun, unmet()?))) else {
            return false;
        };
        self.results.push(case::blank(self.run, &self.record, planned, status, &reason));
        true
    }

    /// Runs the next case, or in a turn one repetition of it.
    async fn case(
        &mut self,
        bench: &Bench<'_>,
        death: &OnceCell<String>,
        shared: Option<&str>,
        turn: Option<Turn>,
    ) -> Result<()> {
        let planned = &self.cell.cases[self.results.len()];
        tracing::info!("{} {} {}", self.cell.target, self.cell.cell, planned.case);
        let blank = || case::blank(self.run, &self.record, planned, Status::Cancelled, CANCELLED);
        let (mut result, mut health) = (self.begun.take().unwrap_or_else(blank), Ok(()));
        let measured = case::measure(bench, &self.record, shared, turn, &mut result).await;
        if bench.doubt.get().is_some_and(|why| guarantee::doubt(&mut self.record, why)) {
            // Before the case, which must never stand beside a stronger guarantee than it had.
            self.save_record(&[])?;
        }
        let build = bench.deployment.check_build(self.run);
        if build.is_err() {
            // Its figures must not stand under the hash of other programs, even after a signal.
            (result.status, result.reason, result.summary) =
                (Status::Cancelled, Some(CANCELLED.into()), None);
        }
        match build.and(measured) {
            Ok(()) if result.status != Status::Qualified => {
                self.begun = Some(result);
                return Ok(());
            }
            Ok(()) => {}
            Err(error) => {
                if !self.cell.cell.is_fault() || death.get().is_some() {
                    let found = bench.health(RECOVERY).await;
                    health = found
                        .map_err(|error| death.get().map_or(error, |death| anyhow!("{death}")));
                }
                if !self.run.stop.is_cancelled() {
                    let cause = health
                        .as_ref()
                        .err()
                        .map(|cause| format!("; {}", self.run.describe(cause)))
                        .unwrap_or_default();
                    let memory = bench.deployment.memory_kills().await;
                    let cause =
                        memory.map(|kills| format!("; {kills}")).unwrap_or_default() + &cause;
                    (result.status, result.reason) =
                        (Status::Failed, Some(self.run.describe(&error) + &cause));
                }
            }
        }
        self.results.push(if self.cell.cell.is_gate() { result.without_timings() } else { result });
        self.save_cases()?;
        health?;
        anyhow::ensure!(!self.run.stop.is_cancelled(), CANCELLED);
        Ok(())
    }

    /// Gives every case that has no result yet this one, unless it is a gap.
    pub fn close_cases(&mut self, status: Status, reason: &str) {
        let begun = self.begun.take().map(|begun| CaseResult {
            status,
            reason: Some(reason.into()),
            ..begun
        });
        self.results.extend(begun);
        for planned in &self.cell.cases[self.results.len()..] {
            let gap = self.cell.gap_of(planned).map(|gap| (gap.status, gap.reason.as_str()));
            let (status, reason) = gap.unwrap_or((status, reason));
            self.results.push(case::blank(self.run, &self.record, planned, status, reason));
        }
    }

    pub fn save_cases(&mut self) -> Result<()> {
        for (planned, result) in self.cell.cases.iter().zip(&mut self.results).skip(self.saved) {
            // A gap may have been entered before there was an image.
            result.provenance.clone_from(&self.record.provenance);
            self.folder.borrow_mut().sign(&self.cell.case_path(planned), result)?;
            self.saved += 1;
        }
        Ok(())
    }

    fn save_record(&mut self, logs: &[String]) -> Result<()> {
        let mut folder = self.folder.borrow_mut();
        for (node, log) in logs.iter().enumerate() {
            folder
                .write_log(&format!("{}/logs/{}.log", self.cell.folder(), node_name(node)), log)?;
        }
        let topology = self.run.setup.registry.named(self.cell.database())?.topology();
        if let Some(topology) = topology.filter(|_| self.record.provenance.lock_sha256.is_some()) {
            folder.add_lock(&Lock::named(topology.image())?)?;
        }
        if self.cell.cell.is_gate() {
            (self.record.ready_seconds, self.record.samples) = (None, Vec::new());
        }
        folder.sign(&self.cell.record_path(), &self.record)
    }

    pub fn end(mut self, logs: &[String]) -> Ended {
        let saved = self.save_cases().and_then(|()| self.save_record(logs));
        Ended { record: self.record, results: self.results, saved }
    }
}

fn blank_record(run: &Run, cell: &PlannedCell) -> CellRecord {
    CellRecord {
        format: FORMAT,
        run: run.plan.run.clone(),
        cell: cell.cell.clone(),
        target: cell.target.clone(),
        started_at: now(),
        runtime: cell.runtime,
        runtime_version: None,
        network_path: None,
        filesystem: None,
        provenance: run.plan.provenance.clone(),
        machine: run.setup.machine.clone(),
        hosts: Vec::new(),
        limits: Limits::default(),
        tuning: cell.tuning.clone(),
        sizing: Vec::new(),
        storage: None,
        server: None,
        membership: None,
        durability: None,
        guarantees: None,
        guarantee_doubt: None,
        unconfirmed: Vec::new(),
        quorum_control: None,
        earlier_cells: Vec::new(),
        ready_seconds: None,
        samples: Vec::new(),
        null_reasons: Default::default(),
        errors: Vec::new(),
    }
}
