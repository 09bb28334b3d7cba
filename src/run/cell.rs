//! One cell: its cases in order, and its files.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::mem::take;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::reproduction::add_repetitions;
use super::{case, flush_control};
use crate::deploy::{
    Deployed, Deployment, Needs, RunContext, admit, explain, guarantee, keep_samples, or_death,
    watch,
};
use crate::evidence::{Folder, now};
use crate::measure::cpu_quota;
use crate::model::*;
use crate::plan::why_no_flush_control;
use crate::runtime::cpus::Pinned;
use crate::runtime::node_name;
use crate::{judge, workload};

const CANCELLED: &str = "the run was cancelled by a signal";
/// After a failed case, how long the database may take to show that it can go on.
const RECOVERY: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct CellRun<'a> {
    run: &'a RunContext<'a>,
    cell: &'a PlannedCell,
    folder: &'a RefCell<Folder>,
    pub record: CellRecord,
    /// One for each planned case.
    results: Vec<CaseResult>,
    /// The places of those that have no status yet. They may have had some of their turns.
    waiting: BTreeSet<usize>,
    /// And of those that have one, but are not on disk.
    unsaved: BTreeSet<usize>,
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
            target_file: cell.target_file.clone(),
            runtime: cell.runtime,
            provenance: plan.provenance.clone(),
            machine: run.setup.machine.clone(),
            tuning: cell.tuning.clone(),
            flush_control: why_no_flush_control(run.setup, plan, cell)
                .map(|reason| flush_control::not_run(plan, reason)),
            ..CellRecord::default()
        };
        let results = cell.cases.iter().map(|case| CaseResult {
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
        CellRun {
            run,
            cell,
            folder,
            record,
            results: results.collect(),
            waiting: (0..cell.cases.len()).collect(),
            unsaved: BTreeSet::new(),
            logs: Vec::new(),
            has_ended: false,
        }
    }

    /// Whether a visit would need the servers.
    pub fn has_work(&mut self, turn: Option<&Turn>) -> bool {
        self.next_case(turn, 0).is_some()
    }

    pub fn awaits_flush_control(&self) -> bool {
        self.record.flush_control.is_none()
    }

    /// `tested` is the record of the control's own servers. If they failed, it stands for the
    /// servers that now never start.
    pub fn take_flush_control(&mut self, tested: &CellRecord, logs: &[String]) {
        self.record.flush_control.clone_from(&tested.flush_control);
        if let Err(error) = judge::check_flushes(tested) {
            self.record = CellRecord { cell: self.cell.cell.clone(), ..tested.clone() };
            if tested.flush_outcome() == FlushOutcome::Failed {
                guarantee::doubt(&mut self.record, "it failed the flush control");
            }
            self.logs = logs.into();
            self.close(Status::Failed, &error.to_string());
        }
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The first case of a visit that is to run, from a place on.
    fn next_case(&mut self, turn: Option<&Turn>, from: usize) -> Option<usize> {
        self.skip_cases();
        let is_due = |case: &usize| turn.is_none_or(|turn| turn.cases.contains(case));
        self.waiting.range(from..).copied().find(is_due)
    }

    /// The results before a place that have their status.
    fn finished(&self, before: usize) -> impl Iterator<Item = &CaseResult> {
        (0..before).filter(|case| !self.waiting.contains(case)).map(|case| &self.results[case])
    }

    /// Runs all waiting cases, or one turn. Returns why the database was lost, if it was.
    pub async fn visit(
        &mut self,
        deployment: &mut Deployment,
        needs: Needs,
        turn: Option<&Turn>,
    ) -> Option<String> {
        let waiting = self.waiting.len();
        let had_failed = self.finished(self.results.len()).any(|result| result.status.is_failure());
        let error = self.deploy(deployment, needs, turn).await.err();
        let reason = error
            .filter(|_| !self.run.stop.is_cancelled())
            .map(|error| self.run.describe(&error) + &deployment.driver_output());
        if let Some(reason) = &reason {
            // A database that ran earlier cells and is no longer ready was lost between them.
            let was_lost = !self.record.earlier_cells.is_empty() && self.record.server.is_none();
            let has_failed = self.waiting.len() == waiting && !was_lost;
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
        turn: Option<&Turn>,
    ) -> Result<()> {
        let CellRun { run, cell, .. } = *self;
        let mode = cell.runtime.context("the cell has no runtime")?;
        if self.is_news(turn) {
            tracing::info!("{} {}, runtime {mode}", cell.target, cell.cell);
        }
        run.progress.enter(Phase::Ready, 0, None);
        let started = Instant::now();
        date(&mut self.record.started_at);
        if deployment.started.is_none() {
            deployment.start(run, cell, needs, &mut self.record).await?;
        }
        let (_, first) = deployment.started.as_mut().context("no database")?;
        let started_at = take(&mut self.record.started_at);
        let flush_control = self.record.flush_control.take();
        self.record =
            CellRecord { cell: cell.cell.clone(), started_at, flush_control, ..first.clone() };
        first.earlier_cells.push(cell.cell.clone());
        self.describe(deployment.bind(run, cell)?)?;

        let _pinned = self.pin(mode)?;
        let deployed = Deployed::new(run, cell, deployment)?;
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

    /// Later rounds are told by their ratios alone.
    fn is_news(&self, turn: Option<&Turn>) -> bool {
        self.run.plan.versus.is_none() || turn.is_none_or(|turn| turn.repetition == 1)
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
        turn: Option<&Turn>,
    ) -> Result<()> {
        let has_steps = self.cell.cases.iter().any(|case| case.parameters.is_step());
        let shared = has_steps.then(|| deployed.new_namespace());
        let passes = |cell: &Self| cell.results.last().map(|last| last.repetitions.len());
        let before = passes(self);
        let mut next = 0;
        while let Some(case) = self.next_case(turn, next) {
            self.case(deployed, death, shared.as_deref(), turn, case).await?;
            next = case + 1;
        }
        match shared {
            // The last step would have removed it.
            Some(namespace) if passes(self) == before => {
                deployed.remove_namespace(&namespace).await
            }
            _ => Ok(()),
        }
    }

    /// Runs a case, or in a turn one repetition of it.
    async fn case(
        &mut self,
        deployed: &Deployed<'_>,
        death: &OnceCell<String>,
        shared: Option<&str>,
        turn: Option<&Turn>,
        case: usize,
    ) -> Result<()> {
        if self.is_news(turn) {
            tracing::info!("{}", self.results[case].name());
        }
        let result = &mut self.results[case];
        date(&mut result.started_at);
        let before = result.repetitions.len();
        let all = 1..=result.parameters.repetitions;
        let numbers = turn.map_or(all, |turn| turn.repetition..=turn.repetition);
        let began = Instant::now();
        let measured = async {
            case::measure(deployed, &self.record, shared, turn, numbers, result).await?;
            add_repetitions(deployed, &self.record, began.elapsed(), result).await
        };
        let measured = measured.await;
        judge::name_limits(&self.record, result);
        let is_whole = result.repetitions.len() >= result.parameters.repetitions as usize;
        // What a fault did to the servers is no news.
        let is_fault = result.parameters.fault().is_some();
        // Its figures must not stand under the hash of other programs, even after a signal.
        let mut outcome = deployed.deployment.check_build(self.run, self.cell).and(measured);
        let is_round = result.parameters.rounds;
        let is_cut_short = outcome.is_err() && self.run.stop.is_cancelled();
        if is_round {
            let spent = Some(self.run.clock.seconds());
            result.repetitions[before..].iter_mut().for_each(|round| round.spent_seconds = spent);
            if is_cut_short && (before == 0 || !case::take_back(result, before)) {
                self.finish(case, Status::Cancelled, CANCELLED);
            }
        }
        if deployed.doubt.get().is_some_and(|why| guarantee::doubt(&mut self.record, why)) {
            // Before the case, which must never stand beside a stronger guarantee than it had.
            self.save_record(&[])?;
        }
        if outcome.is_ok() && !is_whole {
            return Ok(());
        }
        outcome = outcome.and_then(|()| self.qualify(case));
        let mut health = Ok(());
        if let Err(error) = outcome {
            if !is_fault || death.get().is_some() {
                health = deployed.health(RECOVERY).await.map_err(|error| or_death(error, death));
            }
            // A round that failed before the signal must not be taken for a whole one.
            if is_round && !is_cut_short && self.run.stop.is_cancelled() {
                self.finish(case, Status::Failed, &self.run.describe(&error));
            }
            ensure!(!self.run.stop.is_cancelled(), CANCELLED);
            let memory = deployed.deployment.memory_kills().await;
            let lost = health.as_ref().err().map(|cause| self.run.describe(cause));
            let cause = self.run.describe(&error);
            let lost = lost.filter(|lost| !cause.contains(lost));
            let causes: Vec<_> = [cause].into_iter().chain(memory).chain(lost).collect();
            let reason = causes.join("; ") + &deployed.deployment.driver_output();
            self.finish(case, Status::Failed, &reason);
        }
        self.save_cases()?;
        health?;
        ensure!(!self.run.stop.is_cancelled(), CANCELLED);
        Ok(())
    }

    fn qualify(&mut self, case: usize) -> Result<()> {
        let (earlier, rest) = self.results.split_at_mut(case);
        judge::qualify(&self.record, &mut rest[0], earlier)?;
        self.waiting.remove(&case);
        self.unsaved.insert(case);
        Ok(())
    }

    /// Ends the waiting cases that have had enough rounds, with those that they have.
    pub fn conclude(&mut self, has_enough: impl Fn(&CaseResult) -> bool) {
        for case in self.waiting.clone() {
            if has_enough(&self.results[case])
                && let Err(error) = self.qualify(case)
            {
                self.finish(case, Status::Failed, &self.run.describe(&error));
            }
        }
    }

    /// What it would come to, if the rounds ended now.
    pub fn so_far(&self) -> (CellRecord, Vec<CaseResult>) {
        let mut copy = self.clone();
        copy.conclude(|_| true);
        (copy.record, copy.results)
    }

    /// Records a result for each case that is a gap, or lacks what an earlier one should have left.
    fn skip_cases(&mut self) {
        for case in self.waiting.clone() {
            let gap = self.cell.gap_of(&self.cell.cases[case]);
            match (gap, judge::unmet_prerequisite(&self.results[case], self.finished(case))) {
                (Some(gap), _) => self.finish(case, gap.status, &gap.reason),
                (None, Some(unmet)) => self.finish(case, Status::NotRun, &unmet),
                (None, None) => {}
            }
        }
    }

    /// Ends a case without figures.
    fn finish(&mut self, case: usize, status: Status, reason: &str) {
        let result = &mut self.results[case];
        date(&mut result.started_at);
        judge::disqualify(result, self.cell.tuning.is_some(), status, reason);
        self.waiting.remove(&case);
        self.unsaved.insert(case);
    }

    /// Ends every waiting case in this way, unless it is a gap.
    pub fn close(&mut self, status: Status, reason: &str) {
        for case in self.waiting.clone() {
            match self.cell.gap_of(&self.cell.cases[case]) {
                Some(gap) => self.finish(case, gap.status, &gap.reason),
                None => self.finish(case, status, reason),
            }
        }
    }

    pub fn save_cases(&mut self) -> Result<()> {
        while let Some(&case) = self.unsaved.first() {
            // A gap may have been entered before there was an image.
            self.results[case].provenance.clone_from(&self.record.provenance);
            let path = self.cell.case_path(&self.cell.cases[case]);
            self.folder.borrow_mut().sign(&path, &self.results[case])?;
            self.unsaved.remove(&case);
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

    /// Ends the waiting cases through no fault of theirs. In `versus` they keep their rounds so far.
    pub fn stop(&mut self, status: Status, reason: &str) {
        if self.run.plan.versus.is_some() {
            self.keep_whole_rounds();
        }
        self.close(status, reason);
    }

    /// A session's pass counts only with its last step, which reads everything back.
    fn keep_whole_rounds(&mut self) {
        let passes = self.results.last().map_or(0, |last| last.repetitions.len());
        let is_cut = |step: &CaseResult| step.status == Status::Cancelled;
        if self.cell.cell.is_session() && (passes == 0 || self.results.iter().any(is_cut)) {
            return;
        }
        for &step in self.waiting.iter().filter(|_| self.cell.cell.is_session()) {
            self.results[step].repetitions.truncate(passes);
        }
        self.conclude(|result| !result.repetitions.is_empty());
    }

    /// Only a signal leaves cases waiting by now.
    pub fn end(&mut self) -> Result<()> {
        self.stop(Status::Cancelled, CANCELLED);
        date(&mut self.record.started_at);
        let unstarted = flush_control::not_run(self.run.plan, "the cell ended first".into());
        self.record.flush_control.get_or_insert(unstarted);
        self.has_ended = true;
        let logs = take(&mut self.logs);
        self.save_cases().and_then(|()| self.save_record(&logs))
    }

    pub fn into_results(self) -> Option<(CellRecord, Vec<CaseResult>)> {
        self.has_ended.then_some((self.record, self.results))
    }
}

/// Only the first time counts.
fn date(started_at: &mut String) {
    if started_at.is_empty() {
        *started_at = now();
    }
}
