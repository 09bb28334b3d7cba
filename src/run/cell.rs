//! One cell: its cases in order, and its files.

use std::cell::{OnceCell, RefCell};
use std::collections::VecDeque;
use std::mem::take;
use std::time::{Duration, Instant};

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::case;
use crate::database::opener;
use crate::deploy::{
    Deployed, Deployment, Needs, RunContext, admit, explain, guarantee, keep_samples, watch,
};
use crate::evidence::{Folder, now};
use crate::measure::cpu_quota;
use crate::model::*;
use crate::runtime::cpus::{self, Pinned};
use crate::runtime::node_name;
use crate::{judge, workload};

const CANCELLED: &str = "the run was cancelled by a signal";
/// After a failed case, how long the database may take to show that it can go on.
const RECOVERY: Duration = Duration::from_secs(10);

pub struct CellRun<'a> {
    run: &'a RunContext<'a>,
    cell: &'a PlannedCell,
    folder: &'a RefCell<Folder>,
    pub record: CellRecord,
    /// The cases that have no status yet. The first may have had some of its turns.
    waiting: VecDeque<CaseResult>,
    finished: Vec<CaseResult>,
    /// How many of those are on disk.
    saved: usize,
    logs: Vec<String>,
    has_ended: bool,
}

impl<'a> CellRun<'a> {
    pub fn new(
        run: &'a RunContext<'a>,
        cell: &'a PlannedCell,
        folder: &'a RefCell<Folder>,
    ) -> Self {
        let plan = run.plan;
        let record = CellRecord {
            format: FORMAT,
            run: plan.run.clone(),
            cell: cell.cell.clone(),
            target: cell.target.clone(),
            database: cell.database.clone(),
            runtime: cell.runtime,
            provenance: plan.provenance.clone(),
            machine: run.setup.machine.clone(),
            tuning: cell.tuning.clone(),
            ..CellRecord::default()
        };
        let waiting = cell.cases.iter().map(|case| CaseResult {
            format: FORMAT,
            run: plan.run.clone(),
            cell: cell.cell.clone(),
            target: cell.target.clone(),
            case: case.case.clone(),
            method_version: plan.method_version,
            parameters: case.parameters.clone(),
            provenance: plan.provenance.clone(),
            ..CaseResult::default()
        });
        let waiting = waiting.collect();
        CellRun {
            run,
            cell,
            folder,
            record,
            waiting,
            finished: Vec::new(),
            saved: 0,
            logs: Vec::new(),
            has_ended: false,
        }
    }

    /// Whether a visit would need the servers.
    pub fn has_work(&mut self, turn: Option<Turn>) -> bool {
        self.skip_cases();
        turn.map_or(!self.waiting.is_empty(), |turn| turn.case == self.finished.len())
    }

    /// Runs all waiting cases, or one turn. Returns why the database was lost, if it was.
    pub async fn visit(
        &mut self,
        deployment: &mut Deployment,
        needs: Needs,
        turn: Option<Turn>,
    ) -> Option<String> {
        let finished = self.finished.len();
        let had_failed = self.finished.iter().any(|result| result.status.is_failure());
        let error = self.deploy(deployment, needs, turn).await.err();
        let reason = error.filter(|_| !self.run.stop.is_cancelled()).map(|e| self.run.describe(&e));
        if let Some(reason) = &reason {
            // A database that ran earlier cells and is no longer ready was lost between them.
            let was_lost = !self.record.earlier_cells.is_empty() && self.record.server.is_none();
            let has_failed = self.finished.len() == finished && !was_lost;
            self.close(if has_failed { Status::Failed } else { Status::NotRun }, reason);
            self.record.errors.push(reason.clone());
        }
        // Those of the last turn are kept, or of the first case that failed.
        if !had_failed {
            self.logs = deployment.logs().await;
        }
        reason?.lines().next().map(String::from)
    }

    async fn deploy(
        &mut self,
        deployment: &mut Deployment,
        needs: Needs,
        turn: Option<Turn>,
    ) -> Result<()> {
        let CellRun { run, cell, .. } = *self;
        let mode = cell.runtime.context("the cell has no runtime")?;
        tracing::info!("{} {}, runtime {mode}", cell.target, cell.cell);
        run.progress.enter(Phase::Ready, 0, None);
        let database = run.setup.registry.named(cell.database())?;
        let started = Instant::now();
        date(&mut self.record.started_at);
        if deployment.started.is_none() {
            deployment.start(run, cell, needs, &mut self.record).await?;
        }
        let (endpoints, first) = deployment.started.as_mut().context("no database")?;
        let started_at = take(&mut self.record.started_at);
        self.record = CellRecord { cell: cell.cell.clone(), started_at, ..first.clone() };
        first.earlier_cells.push(cell.cell.clone());
        let open = opener(database, &cell.cell).map_err(|gap| anyhow!(gap.reason))?;
        self.describe(deployment.workload.insert(open(endpoints)?))?;

        let _pinned = self.pin(mode)?;
        let workload = deployment.workload.as_ref().context("no workload")?;
        let deployed = Deployed {
            run,
            database,
            deployment,
            workload,
            endpoints: &deployment.started.as_ref().context("no database")?.0,
            stop: run.stop.child_token(),
            cpus: cpus::allowed()?.len(),
            cell,
            doubt: OnceCell::new(),
            is_cold: workload.is_on_jvm.into(),
        };
        let death = OnceCell::new();
        let mut samples = Vec::new();
        let work = async {
            admit(&deployed, needs, &mut self.record)
                .await
                .map_err(|error| or_death(error, &death))?;
            self.record.ready_seconds = Some(started.elapsed().as_secs_f64());
            // So that the cases of a killed run still have their conditions.
            self.save_record(&[])?;
            self.cases(&deployed, &death, turn).await
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = watch(&deployed, &death) => match never {},
            never = keep_samples(&deployed, &mut samples) => match never {},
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

    fn describe(&mut self, workload: &workload::Workload) -> Result<()> {
        let mut storage = workload.storage.clone();
        let shape = workload::shape(self.cell.cell.family, &self.cell.cases[0].parameters)?;
        storage.round_trips_per_operation *= shape.requests;
        self.record.storage = Some(storage);
        self.record.unconfirmed.clone_from(&workload.unconfirmed);
        Ok(())
    }

    /// Keeps the client off the servers' CPUs.
    fn pin(&mut self, mode: Mode) -> Result<Option<Pinned>> {
        let shares = self.run.setup.shares.cpus.as_ref().filter(|_| mode != Mode::Embedded);
        if shares.is_none() && mode != Mode::Embedded {
            explain(&mut self.record, &["limits.client_cpus"], "not enforced: there is one core");
        }
        self.record.limits.client_cpus = shares.map(|(client, _)| client.clone());
        self.record.limits.client_cpu_quota = cpu_quota();
        shares.map(|(client, _)| Pinned::to(client)).transpose()
    }

    /// An error means that no further case can run.
    async fn cases(
        &mut self,
        deployed: &Deployed<'_>,
        death: &OnceCell<String>,
        turn: Option<Turn>,
    ) -> Result<()> {
        if turn.is_some() {
            return self.case(deployed, death, None, turn).await;
        }
        let has_steps = self.cell.cases.iter().any(|case| case.parameters.is_step());
        let shared = has_steps.then(|| deployed.new_namespace());
        while self.has_work(None) {
            self.case(deployed, death, shared.as_deref(), None).await?;
        }
        match shared.zip(self.finished.last()) {
            // The last step would have removed it.
            Some((namespace, last)) if last.repetitions.is_empty() => {
                deployed.remove_namespace(&namespace).await
            }
            _ => Ok(()),
        }
    }

    /// Runs the next case, or in a turn one repetition of it.
    async fn case(
        &mut self,
        deployed: &Deployed<'_>,
        death: &OnceCell<String>,
        shared: Option<&str>,
        turn: Option<Turn>,
    ) -> Result<()> {
        let result = self.waiting.front_mut().context("no case is waiting")?;
        tracing::info!("{} {} {}", self.cell.target, self.cell.cell, result.case);
        date(&mut result.started_at);
        let measured = case::measure(deployed, &self.record, shared, turn, result).await;
        let is_whole = result.repetitions.len() == result.parameters.repetitions as usize;
        // What a fault did to the servers is no news.
        let is_fault = result.parameters.fault().is_some();
        // Its figures must not stand under the hash of other programs, even after a signal.
        let mut outcome = deployed.deployment.check_build(self.run, self.cell).and(measured);
        if deployed.doubt.get().is_some_and(|why| guarantee::doubt(&mut self.record, why)) {
            // Before the case, which must never stand beside a stronger guarantee than it had.
            self.save_record(&[])?;
        }
        if outcome.is_ok() && !is_whole {
            return Ok(());
        }
        outcome = outcome
            .and_then(|()| judge::qualify(&self.record, &mut self.waiting[0], &self.finished));
        let mut health = Ok(());
        if let Err(error) = outcome {
            if !is_fault || death.get().is_some() {
                health = deployed.health(RECOVERY).await.map_err(|error| or_death(error, death));
            }
            ensure!(!self.run.stop.is_cancelled(), CANCELLED);
            let memory = deployed.deployment.memory_kills().await;
            let lost = health.as_ref().err().map(|cause| self.run.describe(cause));
            let causes: Vec<_> =
                [self.run.describe(&error)].into_iter().chain(memory).chain(lost).collect();
            self.finish(Status::Failed, &causes.join("; "));
        } else {
            self.finished.extend(self.waiting.pop_front());
        }
        self.save_cases()?;
        health?;
        ensure!(!self.run.stop.is_cancelled(), CANCELLED);
        Ok(())
    }

    /// Records a result for each next case that is a gap, or lacks what an earlier one should have left.
    fn skip_cases(&mut self) {
        while let Some(next) = self.waiting.front() {
            let gap = self.cell.gap_of(&self.cell.cases[self.finished.len()]);
            match (gap, judge::unmet_prerequisite(next, &self.finished)) {
                (Some(gap), _) => self.finish(gap.status, &gap.reason),
                (None, Some(unmet)) => self.finish(Status::NotRun, &unmet),
                (None, None) => break,
            }
        }
    }

    /// Ends the next case without figures.
    fn finish(&mut self, status: Status, reason: &str) {
        if let Some(mut result) = self.waiting.pop_front() {
            date(&mut result.started_at);
            judge::disqualify(&mut result, self.cell.tuning.is_some(), status, reason);
            self.finished.push(result);
        }
    }

    /// Ends every waiting case in this way, unless it is a gap.
    pub fn close(&mut self, status: Status, reason: &str) {
        for planned in &self.cell.cases[self.finished.len()..] {
            match self.cell.gap_of(planned) {
                Some(gap) => self.finish(gap.status, &gap.reason),
                None => self.finish(status, reason),
            }
        }
    }

    pub fn save_cases(&mut self) -> Result<()> {
        for (planned, result) in self.cell.cases.iter().zip(&mut self.finished).skip(self.saved) {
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
        if self.record.provenance.lock_sha256.is_some() {
            folder.add_lock(&self.run.setup.registry.lock_of(self.cell)?.context("no lock")?)?;
        }
        judge::withhold_timings(&mut self.record);
        folder.sign(&self.cell.record_path(), &self.record)
    }

    /// Only a signal leaves cases waiting by now.
    pub fn end(&mut self) -> Result<()> {
        self.close(Status::Cancelled, CANCELLED);
        date(&mut self.record.started_at);
        self.has_ended = true;
        let logs = take(&mut self.logs);
        self.save_cases().and_then(|()| self.save_record(&logs))
    }

    pub fn into_results(self) -> Option<(CellRecord, Vec<CaseResult>)> {
        self.has_ended.then_some((self.record, self.finished))
    }
}

/// A node's death explains an error better than the error does.
fn or_death(error: Error, death: &OnceCell<String>) -> Error {
    death.get().map_or(error, |death| anyhow!("{death}"))
}

/// Only the first time counts.
fn date(started_at: &mut String) {
    if started_at.is_empty() {
        *started_at = now();
    }
}
