//! One repetition: load, index, warm up, verify, measure, verify, clean up, less the phases that
//! its case does not have.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::FutureExt;

use super::hop::measure_hop;
use crate::database::Endpoints;
use crate::deploy::{Deployed, Sampler, runner_memory};
use crate::judge::{check_readback, check_repetition, derive_figures};
use crate::measure::{ClientPool, Loop, Measured, Pacing, Purpose, Stage, WriteOutcomes};
use crate::model::*;
use crate::workload::{self, Case, Shape, Trial, first_and_then};

/// A case that is ready for its repetitions.
pub struct Work {
    pub parameters: Parameters,
    shape: Shape,
    case: Arc<dyn Case>,
    /// The most operations that a server of the user's has room for.
    room: Option<u64>,
}

struct Repeater<'a> {
    deployed: &'a Deployed<'a>,
    work: &'a Work,
    trial: Trial,
    result: &'a mut CaseResult,
    record: &'a mut Repetition,
}

impl Work {
    /// The oracle's phase.
    pub async fn prepare(
        deployed: &Deployed<'_>,
        parameters: Parameters,
        result: &mut CaseResult,
    ) -> Result<Work> {
        let shape = workload::shape(result.cell.family, &parameters)?;
        // Later steps use the room that the first has asked for.
        let room = match parameters.is_step() && shape.records.initial > 0 {
            true => None,
            false => deployed.room_for(&result.parameters, &parameters, &shape).await?,
        };
        deployed.run.progress.enter(Phase::Oracle, 0, None);
        let started = Instant::now();
        let case =
            deployed.step(deployed.workload.store.case(&parameters, deployed.run.progress)).await?;
        *result.oracle_seconds.get_or_insert(0.0) += started.elapsed().as_secs_f64();
        result.records = Some(shape.records).filter(|_| parameters.timed().is_none());
        result.not_applicable = case.skipped_phases();
        Ok(Work { parameters, shape, case, room })
    }
}

/// Leaves in `record` as much as was measured, and fails unless that may count.
pub async fn repeat(
    deployed: &Deployed<'_>,
    work: &Work,
    number: u32,
    shared: Option<&str>,
    result: &mut CaseResult,
    record: &mut Repetition,
) -> Result<()> {
    record.clients.requested = work.parameters.clients;
    let trial = deployed.trial(number, work.parameters.clients, shared);
    let mut repeater = Repeater { deployed, work, trial, result, record };
    let mut outcome = repeater.up_to_cleanup().await;
    if !deployed.stop.is_cancelled() && repeater.has(Phase::Cleanup) {
        let started = repeater.enter(Phase::Cleanup, None);
        outcome =
            first_and_then(outcome, deployed.remove_namespace(&repeater.trial.namespace).await);
        repeater.record.seconds.cleanup = since(started);
    }
    conclude(outcome, result, &work.parameters, record)
}

/// Derives the figures of whatever was measured, and judges them if nothing went wrong before.
pub fn conclude(
    outcome: Result<()>,
    result: &CaseResult,
    parameters: &Parameters,
    record: &mut Repetition,
) -> Result<()> {
    record.clients.peak_rss_bytes = runner_memory("VmHWM");
    first_and_then(outcome, derive_figures(record, parameters))?;
    check_repetition(result, parameters, record)
}

/// `workload` is the one that opened them: a server may list them late, and its store then waits.
pub async fn count_clients(
    deployed: &Deployed<'_>,
    workload: &workload::Workload,
    at: &Trial,
    record: &mut Repetition,
) -> Result<()> {
    let opened = deployed.step(workload.store.connections(&at.namespace)).await?;
    record.clients.opened = Some(opened);
    ensure!(
        opened == at.clients,
        "the server counts {opened} connections for {} clients",
        at.clients
    );
    Ok(())
}

fn since(started: Instant) -> Option<f64> {
    Some(started.elapsed().as_secs_f64())
}

impl Repeater<'_> {
    fn enter(&self, phase: Phase, total: Option<u64>) -> Instant {
        self.trial.progress.enter(phase, self.trial.repetition, total);
        Instant::now()
    }

    fn has(&self, phase: Phase) -> bool {
        !self.result.not_applicable.contains(&phase)
    }

    async fn up_to_cleanup(&mut self) -> Result<()> {
        self.set_up().await?;
        if self.has(Phase::Measure) {
            self.connected().await
        } else if self.has(Phase::Verify) {
            self.verify(&WriteOutcomes::None).await
        } else {
            Ok(())
        }
    }

    async fn set_up(&mut self) -> Result<()> {
        let Repeater { deployed, work: Work { case, shape, .. }, .. } = *self;
        if self.has(Phase::Load) {
            let started = self.enter(Phase::Load, Some(shape.records.initial));
            deployed.step(case.load(&self.trial)).await.context("loading failed")?;
            self.record.seconds.load = since(started);
        }
        if self.has(Phase::Index) {
            let started = self.enter(Phase::Index, None);
            let build = deployed.within(deployed.index_timeout(), case.index(&self.trial));
            build.await.context("indexing failed")?;
            self.record.seconds.index = since(started);
        }
        let has_loaded = self.has(Phase::Load) && shape.records.initial > 0;
        if has_loaded && matches!(deployed.endpoints, Endpoints::Nodes { .. }) {
            let started = Instant::now();
            let settle = deployed
                .within(deployed.index_timeout(), deployed.database.settle(deployed.endpoints));
            settle.await.context("the server did not settle after the load")?;
            self.record.seconds.settle = since(started);
        }
        if self.work.parameters.rounds && self.trial.repetition == 1 {
            self.record.stored_bytes =
                deployed.step(deployed.deployment.stored_bytes().map(Ok)).await?;
        }
        let started = Instant::now();
        let swept = deployed.step(case.clone().sweep(&self.trial, self.record)).await;
        self.record.seconds.sweep = self.record.recall.as_ref().and(since(started));
        swept.context("in the sweep")
    }

    /// From connecting the clients to the readback of what they did.
    async fn connected(&mut self) -> Result<()> {
        let Repeater { deployed, work: Work { case, shape, parameters, .. }, .. } = *self;
        let warms = self.has(Phase::Warmup);
        let started = self.enter(if warms { Phase::Warmup } else { Phase::Ready }, None);
        self.record.driver = measure_hop(deployed, &self.trial).await?;
        let stage = deployed.step(self.measured_stage().map(Ok)).await?;
        let mut pool = deployed.step(case.clone().connect(&self.trial)).await?;
        let mut sampler = Sampler::open(deployed, parameters, &self.trial.namespace).await;
        if warms {
            self.warm_up(&mut pool).await?;
            self.record.seconds.warmup = since(started);
        }
        if warms && self.has(Phase::Verify) {
            let started = self.enter(Phase::Verify, Some(shape.records.initial));
            let initial = self.read_back(0, &WriteOutcomes::None).await?;
            self.record.seconds.verify = since(started);
            let checked = check_readback(self.record.initial_readback.insert(initial));
            checked.map_err(|error| anyhow!("before measuring, {error}"))?;
        }

        let Measured { writes, error, .. } = self.measure(&mut pool, stage, &mut sampler).await?;
        // After a failure, which steps may go on depends on whether the data is still whole.
        let reads_back = self.has(Phase::Verify) || error.is_some() && parameters.is_step();
        let afterwards = async {
            deployed.step(pool.disconnect().map(Ok)).await?;
            deployed.step(sampler.close(self.record).map(Ok)).await?;
            if reads_back {
                self.verify(&writes).await?;
            }
            let plans = deployed.step(case.plans(&self.trial)).await;
            self.result.query_plans = plans.context("cannot ask for the query plans")?;
            let doubt = deployed.database.doubt(
                deployed.endpoints,
                &self.trial.namespace,
                parameters.scripts.as_ref(),
            );
            if let Some(doubt) =
                deployed.step(doubt).await.context("cannot confirm the guarantee")?
            {
                deployed.doubt.get_or_init(|| doubt);
            }
            Ok(())
        };
        first_and_then(error.map_or(Ok(()), Err), afterwards.await)
    }

    async fn warm_up(&self, pool: &mut ClientPool) -> Result<()> {
        let Work { shape, parameters, .. } = self.work;
        let mut stages = vec![shape.unmeasured(Purpose::Rehearse, shape.rehearsals)];
        if parameters.profile != Profile::Smoke && parameters.records > 0 {
            let usual = Duration::from_secs(INVENTORY.timing.warmup_read_seconds);
            let driven = Loop::Timed(match self.deployed.is_cold.replace(false) {
                true => Duration::from_secs(INVENTORY.timing.jvm_warmup_read_seconds),
                false => parameters.warmup_us.map_or(usual, Duration::from_micros),
            });
            stages.push(Stage { driven, ..shape.unmeasured(Purpose::Warm, u64::MAX) });
        }
        for stage in stages {
            if let Some(error) =
                self.deployed.perform(pool, stage, &mut Repetition::default()).await?.error
            {
                return Err(error.context("in the warm-up"));
            }
        }
        Ok(())
    }

    /// The workload's operations under the case's load.
    async fn measured_stage(&self) -> Stage {
        let Work { shape, parameters, case, room } = self.work;
        let mut stage = shape.stage.clone();
        if let Some(time) = parameters.timed() {
            stage.driven = Loop::Timed(time);
            stage.operations = room.unwrap_or(u64::MAX);
        }
        if let Some(Pace { rate, backlog_us, .. }) = parameters.pace {
            let mut planned = vec![0; stage.kinds.len()];
            for number in 0..stage.operations {
                planned[case.kind(&self.trial, number)] += 1;
                if number.is_multiple_of(1 << 14) {
                    tokio::task::yield_now().await;
                }
            }
            stage.driven =
                Loop::Open(Pacing { rate, backlog: Duration::from_micros(backlog_us), planned });
        }
        stage
    }

    async fn measure(
        &mut self,
        pool: &mut ClientPool,
        stage: Stage,
        sampler: &mut Sampler<'_>,
    ) -> Result<Measured> {
        let Repeater { deployed, work: Work { case, parameters, room, shape }, .. } = *self;
        count_clients(deployed, deployed.workload, &self.trial, self.record).await?;
        deployed.step(sampler.start()).await?;
        let driver_seconds = || deployed.deployment.driver.as_ref()?.cpu_seconds();
        let driver_before = driver_seconds();

        self.enter(Phase::Measure, parameters.timed().is_none().then_some(stage.operations));
        let mut measured = tokio::select! {
            measured = deployed.perform(pool, stage, self.record) => measured?,
            never = sampler.follow() => match never {},
        };
        if let Some(driver) = &mut self.record.driver {
            driver.cpu_seconds =
                driver_seconds().zip(driver_before).map(|(now, then)| (now - then).max(0.0));
        }
        self.record.trend =
            parameters.duration_us.map(|_| Trend { memory: sampler.memory(), ..Trend::default() });

        let mut afterwards = async || {
            let sampled = deployed.step(sampler.stop(self.record)).await;
            let findings = deployed.step(case.findings(&self.trial, self.record)).await;
            sampled.and(findings)?;
            // One client that runs out would leave the rest of the time to fewer.
            let last_round = shape.stage.split.group() * u64::from(parameters.clients);
            ensure!(
                room.is_none_or(|room| measured.writes.end() + last_round <= room),
                "it was stopped before its time, since more data could harm this server; run for less, or give a --rate"
            );
            Ok(())
        };
        let error = afterwards().await.err();
        measured.error = measured.error.or(error);
        Ok(measured)
    }

    /// Reads back the primary, then each follower once it has caught up.
    async fn verify(&mut self, writes: &WriteOutcomes) -> Result<()> {
        let copies = self.deployed.workload.copies.len();
        let total = self.result.records.map(|records| records.r#final * copies as u64);
        let started = self.enter(Phase::Verify, total);
        self.record.readback = Some(self.read_back(0, writes).await?);
        for copy in 1..copies {
            let readback = self.read_back(copy, writes).await?;
            self.record.copies.get_or_insert_default().push(readback);
        }
        *self.record.seconds.verify.get_or_insert(0.0) += started.elapsed().as_secs_f64();
        self.record.final_readbacks().try_for_each(check_readback)
    }

    async fn read_back(&self, copy: usize, writes: &WriteOutcomes) -> Result<Readback> {
        let readback = self.deployed.step(self.work.case.readback(&self.trial, copy, writes)).await;
        let copy = self.deployed.workload.copies[copy].clone();
        Ok(Readback { copy, ..readback.context("the readback failed")? })
    }
}
