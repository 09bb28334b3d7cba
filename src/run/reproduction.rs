//! What `reproduce` adds to a run: repetitions where noise prevents a verdict, and that verdict.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::case;
use crate::analysis::{Reproduction, is_too_noisy};
use crate::deploy::{Deployed, RunContext};
use crate::evidence::{FINDING, Folder};
use crate::judge;
use crate::model::{CaseResult, CellRecord};

/// `planned` is how long the case's repetitions have taken. A further one is taken to be like them.
pub async fn add_repetitions(
    deployed: &Deployed<'_>,
    record: &CellRecord,
    planned: Duration,
    result: &mut CaseResult,
) -> Result<()> {
    let RunContext { setup, plan, stop, .. } = deployed.run;
    let Some(rerun) = &setup.rerun else { return Ok(()) };
    let allowance = Allowance {
        numbers: result.parameters.repetitions + 1..=plan.most_repetitions(&result.parameters),
        each: planned / result.parameters.repetitions,
        budget: &rerun.budget,
        stop,
    };
    let is_wanted = |result: &CaseResult| {
        let mut so_far = result.clone();
        judge::qualify(record, &mut so_far, &[]).is_ok()
            && is_too_noisy(&rerun.original, plan, &(record.clone(), vec![so_far]))
    };
    let measure = async |number, result: &mut CaseResult| {
        tracing::info!("too noisy for a verdict, so repetition {number} is added");
        case::measure(deployed, record, None, None, number..=number, result).await
    };
    allowance.spend(result, is_wanted, measure).await
}

/// The repetitions that may be added to one case.
struct Allowance<'a> {
    numbers: RangeInclusive<u32>,
    each: Duration,
    /// What all cases have left.
    budget: &'a Cell<Duration>,
    stop: &'a CancellationToken,
}

impl Allowance<'_> {
    async fn spend(
        self,
        result: &mut CaseResult,
        is_wanted: impl Fn(&CaseResult) -> bool,
        measure: impl AsyncFn(u32, &mut CaseResult) -> Result<()>,
    ) -> Result<()> {
        for number in self.numbers {
            if self.each > self.budget.get() || !is_wanted(result) {
                break;
            }
            let before = result.repetitions.len();
            let began = Instant::now();
            let measured = measure(number, result).await;
            if measured.is_err() && self.stop.is_cancelled() && case::take_back(result, before) {
                break;
            }
            measured?;
            self.budget.set(self.budget.get().saturating_sub(began.elapsed()));
        }
        Ok(())
    }
}

pub fn sign_verdict(
    run: &RunContext,
    cells: &[(CellRecord, Vec<CaseResult>)],
    folder: &mut Folder,
) -> Result<()> {
    let Some(rerun) = &run.setup.rerun else { return Ok(()) };
    let found = Reproduction::of(&rerun.original, run.plan, cells);
    folder.sign(FINDING, &found.finding(&rerun.original, run.plan))
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;
    use crate::model::{Operations, Repetition};

    const EACH: Duration = Duration::from_millis(2);

    /// Of a case with three repetitions that may have six: how many it gets, and whether it stands.
    async fn spend(
        budget: Duration,
        wanted: usize,
        measure: impl Fn(&mut Repetition, &CancellationToken) -> Result<()>,
    ) -> (usize, bool) {
        let mut result = CaseResult::default();
        result.repetitions.resize(3, Repetition::default());
        let stop = &CancellationToken::new();
        let allowance = Allowance { numbers: 4..=6, each: EACH, budget: &budget.into(), stop };
        let add = async |_, result: &mut CaseResult| {
            std::thread::sleep(EACH);
            let mut done = Repetition::default();
            let outcome = measure(&mut done, stop);
            result.repetitions.push(done);
            outcome
        };
        let outcome = allowance.spend(&mut result, |of| of.repetitions.len() < wanted, add).await;
        (result.repetitions.len(), outcome.is_ok())
    }

    #[tokio::test]
    async fn repetitions_end_with_the_verdict_the_plans_bound_or_the_budget() {
        assert_eq!(spend(Duration::MAX, 5, |_, _| Ok(())).await, (5, true));
        assert_eq!(spend(Duration::MAX, 99, |_, _| Ok(())).await, (6, true));
        assert_eq!(spend(EACH, 99, |_, _| Ok(())).await, (4, true));
        assert_eq!(spend(EACH / 2, 99, |_, _| Ok(())).await, (3, true));
    }

    #[tokio::test]
    async fn a_signal_keeps_the_earlier_repetitions_and_hides_no_failure() {
        let signal = |_: &mut Repetition, stop: &CancellationToken| {
            stop.cancel();
            bail!("cancelled")
        };
        let both = |done: &mut Repetition, stop: &CancellationToken| {
            let mut reads = Operations::default();
            reads.outcomes.failed = 1;
            done.operations.insert("read".into(), reads);
            signal(done, stop)
        };
        assert_eq!(spend(Duration::MAX, 99, signal).await, (3, true));
        assert_eq!(spend(Duration::MAX, 99, both).await, (4, false));
        assert_eq!(spend(Duration::MAX, 99, |_, _| bail!("lost")).await, (4, false));
    }
}
