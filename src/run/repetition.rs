//! One repetition: load, index, warm up, verify, measure, verify, clean up, less the phases that
//! its case does not have.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::FutureExt;

use super::bench::Bench;
use super::sweep::sweep;
use super::watch::{follow_memory, own_memory};
use crate::database::Site;
use crate::measure::{Crew, Fates, Measured, Stage, least_and_mean, overlap};
use crate::model::{
    Arrivals, NodeUse, Parameters, Phase, QueryPlan, Readback, Recall, Repetition, Trend, foreign,
};
use crate::workload::{Case, Trial, first_and_then};

struct Repeater<'a> {
    bench: &'a Bench<'a>,
    case: &'a dyn Case,
    parameters: &'a Parameters,
    trial: Trial,
    record: Repetition,
    plans: &'a mut BTreeMap<String, QueryPlan>,
}

/// Returns as much as was recorded, and whether it qualifies.
pub async fn run(
    bench: &Bench<'_>,
    case: &dyn Case,
    parameters: &Parameters,
    trial: Trial,
    plans: &mut BTreeMap<String, QueryPlan>,
) -> (Repetition, Result<()>) {
    let record = Repetition::default();
    let mut repeater = Repeater { bench, case, parameters, trial, record, plans };
    repeater.record.clients.requested = parameters.clients;
    let mut outcome = repeater.up_to_cleanup().await;
    if !bench.stop.is_cancelled() && repeater.has(Phase::Cleanup) {
        let started = repeater.enter(Phase::Cleanup, None);
        outcome = first_and_then(outcome, bench.remove_namespace(&repeater.trial.namespace).await);
        repeater.record.seconds.cleanup = since(started);
    }
    repeater.record.clients.peak_rss_bytes = own_memory("VmHWM");
    (repeater.record, outcome)
}

pub fn admit_clients(record: &mut Repetition, opened: u32) -> Result<()> {
    let requested = record.clients.requested;
    record.clients.opened = Some(opened);
    ensure!(opened == requested, "the server counts {opened} connections for {requested} clients");
    Ok(())
}

/// Moves a measured phase's figures into its record.
pub fn note(record: &mut Repetition, measured: &mut Measured) {
    let clients = &mut record.clients;
    clients.peak_in_flight = Some(measured.peak_in_flight);
    clients.threads = Some(measured.cpu_seconds.len() as u32);
    clients.cpu_seconds = Some(measured.cpu_seconds.iter().sum());
    clients.busiest_thread_cpu_seconds = measured.cpu_seconds.iter().copied().reduce(f64::max);
    clients.runner_cpu_seconds = Some(measured.runner_cpu_seconds);
    clients.lost = Some(measured.lost);
    record.seconds.measure = Some(measured.seconds);
    record.operations = std::mem::take(&mut measured.operations);
    record.timeline = Some(measured.timeline.clone());
    record.samples_us = measured.samples_us.take();
    record.overlap = overlap(record);
    (record.min_us, record.mean_us) = least_and_mean(record).unzip();
}

fn since(started: Instant) -> Option<f64> {
    Some(started.elapsed().as_secs_f64())
}

impl Repeater<'_> {
    fn enter(&self, phase: Phase, total: Option<u64>) -> Instant {
        self.bench.run.progress.enter(phase, self.trial.repetition, total);
        Instant::now()
    }

    fn has(&self, phase: Phase) -> bool {
        !self.case.not_applicable().contains(&phase)
    }

    async fn up_to_cleanup(&mut self) -> Result<()> {
        let (bench, records) = (self.bench, self.case.records());
        if self.has(Phase::Load) {
            let started = self.enter(Phase::Load, Some(records.initial));
            let load = self.case.prepare(&self.trial, bench.run.progress);
            bench.step(load).await.context("loading failed")?;
            self.record.seconds.load = since(started);
        }
        if self.has(Phase::Index) {
            let started = self.enter(Phase::Index, None);
            let build = bench.within(bench.index_patience(), self.case.index(&self.trial));
            build.await.context("indexing failed")?;
            self.record.seconds.index = since(started);
        }
        if self.has(Phase::Load) && records.initial > 0 && matches!(bench.site, Site::Nodes { .. })
        {
            let started = Instant::now();
            let settle = bench.within(bench.index_patience(), bench.database.settle(bench.site));
            settle.await.context("the server did not settle after the load")?;
            self.record.seconds.settle = since(started);
        }
        if let Some(efforts) = self.case.efforts() {
            let started = self.enter(Phase::Warmup, None);
            let recall = self.record.recall.insert(Recall::default());
            let swept = sweep(bench, self.case, &self.trial, &efforts, recall).await;
            self.record.seconds.sweep = since(started);
            self.trial.effort = Some(swept.context("in the sweep")?);
        }
        if self.has(Phase::Measure) {
            self.connected().await?;
        } else if self.has(Phase::Verify) {
            self.verify(&Fates::none()).await?;
        }
        self.record.fault(self.parameters, &records).map_or(Ok(()), |fault| bail!(fault))
    }

    /// From connecting the clients to the readback of what they did.
    async fn connected(&mut self) -> Result<()> {
        let (bench, warms) = (self.bench, self.has(Phase::Warmup));
        let started = self.enter(if warms { Phase::Warmup } else { Phase::Ready }, None);
        let mut crew = bench.step(self.case.connect(&self.trial, bench.cpus)).await?;
        if warms {
            for stage in self.case.warmup() {
                if let Some(error) =
                    bench.perform(&mut crew, stage, self.case.patience()).await?.error
                {
                    return Err(error.context("in the warm-up"));
                }
            }
            self.record.seconds.warmup = since(started);
        }
        if warms && self.has(Phase::Verify) {
            let started = self.enter(Phase::Verify, Some(self.case.records().initial));
            let initial = self.read_back(0, None).await?;
            self.record.seconds.verify = since(started);
            if let Some(fault) = self.record.initial_readback.insert(initial).fault() {
                bail!("before measuring, {fault}");
            }
        }

        let measured = self.measure(&mut crew).await?;
        // After a failure, what may go on depends on whether the data is still whole.
        let reads_back =
            self.has(Phase::Verify) || measured.error.is_some() && self.parameters.lane.is_some();
        let operations = measured.error.map_or(Ok(()), Err);
        let readback = async {
            bench.step(crew.disconnect().map(Ok)).await?;
            if reads_back {
                self.verify(&measured.fates).await?;
            }
            let plans = bench.step(self.case.plans(&self.trial)).await;
            *self.plans = plans.context("cannot ask for the query plans")?;
            self.plans.values_mut().for_each(|plan| plan.text = foreign(&plan.text));
            let scripts = self.parameters.scripts.as_ref();
            let doubt = bench.database.doubt(bench.site, &self.trial.namespace, scripts);
            if let Some(doubt) = bench.step(doubt).await.context("cannot confirm the guarantee")? {
                bench.doubt.get_or_init(|| doubt);
            }
            Ok(())
        };
        first_and_then(operations, readback.await)
    }

    async fn measure(&mut self, crew: &mut Crew) -> Result<Measured> {
        let (bench, Parameters { raw_samples, duration_us, .. }) = (self.bench, self.parameters);
        let (duration, raw_samples) = (self.parameters.timed(), *raw_samples);
        let stage = Stage { duration, raw_samples, ..self.case.measured() };
        admit_clients(&mut self.record, bench.step(self.case.connections(&self.trial)).await?)?;
        let before = bench.step(bench.deployment.sample()).await?;

        self.enter(Phase::Measure, duration.is_none().then_some(stage.operations));
        self.case.take_found();
        let (length, mut memory) = (duration_us.map(Duration::from_micros), Vec::new());
        let mut measured = tokio::select! {
            measured = bench.perform(crew, stage, self.case.patience()) => measured?,
            never = follow_memory(bench, length.unwrap_or_default(), &mut memory), if length.is_some() => match never {},
        };
        if let Some(counts) = self.case.take_found() {
            let recall = self.record.recall.get_or_insert_default();
            (recall.counts, recall.recall) = (counts, Some(counts.recall()));
        }
        note(&mut self.record, &mut measured);
        self.record.trend = length.map(|_| Trend::of(&self.record, memory));
        let sustained = self.record.is_sustained(self.parameters);
        self.record.open = measured.arrivals.take().map(|open| Arrivals { sustained, ..open });

        match bench.step(bench.deployment.sample()).await {
            Ok(after) => {
                self.record.servers =
                    before.zip(after).map(|(before, after)| NodeUse::between(&before, &after))
            }
            Err(error) => _ = measured.error.get_or_insert(error),
        }
        if let Err(error) = bench.step(self.case.annotate(&self.trial, &mut self.record)).await {
            measured.error.get_or_insert(error);
        }
        Ok(measured)
    }

    /// Reads back the primary, then each follower once it has caught up.
    async fn verify(&mut self, fates: &Fates) -> Result<()> {
        let copies = self.bench.workload.copies().len();
        let started = self.enter(Phase::Verify, Some(self.case.records().r#final * copies as u64));
        self.record.readback = Some(self.read_back(0, Some(fates)).await?);
        for copy in 1..copies {
            let readback = self.read_back(copy, Some(fates)).await?;
            self.record.copies.get_or_insert_default().push(readback);
        }
        *self.record.seconds.verify.get_or_insert(0.0) += started.elapsed().as_secs_f64();
        // After a failed operation the digest is bound to differ, and only named records are news.
        let mut named =
            self.record.final_readbacks().filter(|readback| !readback.examples.is_empty());
        named.find_map(Readback::fault).map_or(Ok(()), |fault| bail!(fault))
    }

    async fn read_back(&self, copy: usize, fates: Option<&Fates>) -> Result<Readback> {
        let verify = self.case.verify(&self.trial, copy, fates, self.bench.run.progress);
        self.bench.step(verify).await.context("the readback failed")
    }
}
