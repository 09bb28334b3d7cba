//! Throughput and latency over time, in bounded space.

use std::time::Duration;

use crate::model::Timeline;

/// At this many steps, neighbours are joined and a step becomes twice as long.
const MOST_STEPS: u64 = 1024;

#[derive(Default)]
pub struct Steps {
    doublings: u32,
    steps: Vec<Step>,
}

#[derive(Clone, Copy, Default)]
struct Step {
    count: u64,
    total_us: u64,
    max_us: u64,
}

impl Step {
    fn join(self, other: Step) -> Step {
        Step {
            count: self.count + other.count,
            total_us: self.total_us + other.total_us,
            max_us: self.max_us.max(other.max_us),
        }
    }
}

impl Steps {
    pub fn record(&mut self, at: Duration, us: u64) {
        self.add(at.as_secs(), Step { count: 1, total_us: us, max_us: us });
    }

    pub fn merge(&mut self, other: &Steps) {
        while self.doublings < other.doublings {
            self.coarsen();
        }
        for (index, step) in (0u64..).zip(&other.steps) {
            self.add(index << other.doublings, *step);
        }
    }

    fn add(&mut self, second: u64, step: Step) {
        while second >> self.doublings >= MOST_STEPS {
            self.coarsen();
        }
        let index = (second >> self.doublings) as usize;
        if index >= self.steps.len() {
            self.steps.resize(index + 1, Step::default());
        }
        self.steps[index] = self.steps[index].join(step);
    }

    fn coarsen(&mut self) {
        let join = |pair: &[Step]| pair.iter().copied().fold(Step::default(), Step::join);
        self.steps = self.steps.chunks(2).map(join).collect();
        self.doublings += 1;
    }

    pub fn timeline(&self) -> Timeline {
        let steps = || self.steps.iter();
        Timeline {
            step_seconds: 1 << self.doublings,
            acknowledged: steps().map(|step| step.count).collect(),
            mean_us: steps().map(|step| step.total_us.checked_div(step.count)).collect(),
            max_us: steps().map(|step| (step.count > 0).then_some(step.max_us)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_run_keeps_every_count_in_bounded_space() {
        let mut long = Steps::default();
        let mut short = Steps::default();
        (0..5000).for_each(|second| long.record(Duration::from_secs(second), 10));
        short.record(Duration::from_secs(9), 910);
        short.merge(&long);
        let timeline = short.timeline();
        assert_eq!((timeline.step_seconds, timeline.acknowledged.len()), (8, 625));
        assert_eq!(timeline.acknowledged.iter().sum::<u64>(), 5001);
        assert_eq!((timeline.mean_us[1], timeline.max_us[1]), (Some(110), Some(910)));
    }

    #[test]
    fn an_idle_second_has_no_latency() {
        let mut steps = Steps::default();
        steps.record(Duration::from_millis(1500), 7);
        assert_eq!(steps.timeline().max_us, [None, Some(7)]);
    }
}
