//! When a ratio is known well enough, and how many rounds it will take until it is.

use super::ratio::Ratio;
use crate::model::INVENTORY;

/// Nothing is projected beyond this many rounds.
const HORIZON: usize = 10_000;

/// What is to be known of a ratio.
#[derive(Clone, Copy)]
pub enum Goal {
    /// Its size within so many percent, and either its side of 1 or that it is as near to 1.
    Precision(f64),
    /// On which side of this value it lies.
    Side(f64),
}

pub fn is_alike([low, high]: [f64; 2], precision_percent: f64) -> bool {
    let factor = 1.0 + precision_percent / 100.0;
    (1.0 / factor..=1.0).contains(&low) && (1.0..=factor).contains(&high)
}

impl Goal {
    fn is_met(self, ratio: Ratio) -> bool {
        let Some([low, high]) = ratio.interval() else { return false };
        match self {
            Goal::Precision(percent) => {
                // More rounds do nothing for the slack, which may keep it from ever being alike.
                let width = high / ratio.value / ratio.slack;
                let factor = 1.0 + percent / 100.0;
                let is_decided = low > 1.0 || high < 1.0 || is_alike([low, high], percent);
                width <= factor && is_decided || width <= factor.sqrt()
            }
            Goal::Side(edge) => low >= edge || high < edge,
        }
    }

    /// The rounds in all that it would take, after `done` of them. Absent if that cannot be told.
    pub fn rounds(self, ratio: Ratio, done: usize) -> Option<usize> {
        if done >= INVENTORY.versus.least_rounds && self.is_met(ratio) {
            return Some(done);
        }
        let first = (done + 1).max(INVENTORY.versus.least_rounds);
        let all = std::iter::successors(Some(first), |rounds| Some(rounds + 1 + rounds / 10));
        all.take_while(|rounds| *rounds <= HORIZON)
            .find(|rounds| self.is_met(ratio.projected(*rounds)))
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;
    use crate::workload::Random;

    /// A machine whose speed wanders and sinks, and which now and then stalls a turn.
    struct Machine {
        random: Random,
        noise: f64,
        level: f64,
        slope: f64,
    }

    impl Machine {
        fn new(series: u64) -> Machine {
            let noise = [0.01, 0.03, 0.06, 0.12, 0.25][series as usize % 5];
            let mut machine =
                Machine { random: Random::new(&[1729, series]), noise, level: 0.0, slope: 0.0 };
            // Every other one has no trend, which would widen its intervals.
            machine.slope = machine.normal() * noise / 4.0 * (series % 2) as f64;
            machine
        }

        fn uniform(&mut self) -> f64 {
            1.0 - self.random.unit()
        }

        fn normal(&mut self) -> f64 {
            (-2.0 * self.uniform().ln()).sqrt() * (TAU * self.uniform()).cos()
        }

        fn turn(&mut self, has_stalls: bool) -> f64 {
            self.level += self.slope + self.normal() * self.noise / 3.0;
            let is_stalled = has_stalls && self.uniform() < 0.1;
            // A Pareto tail with no fourth moment.
            let stall =
                if is_stalled { 2.0 * self.noise * self.uniform().powf(-1.0 / 3.0) } else { 0.0 };
            (self.level + self.normal() * self.noise - stall).exp()
        }
    }

    /// The interval with which a run ends, where B is `truth` times as fast as A.
    fn run(series: u64, truth: f64, ratio_of: fn(&[f64]) -> Ratio, goals: &[Goal]) -> [f64; 2] {
        let mut machine = Machine::new(series);
        let budget = [5, 8, 12, 16, 24, 40, 100][series as usize % 7];
        let mut ratios = Vec::new();
        loop {
            let [first, second] = [(); 2].map(|()| machine.turn(!series.is_multiple_of(3)));
            ratios
                .push(truth * if ratios.len() % 2 == 0 { second / first } else { first / second });
            let done = ratios.len();
            let may_stop = done % 2 == 0 && done >= INVENTORY.versus.least_rounds;
            let is_known = || {
                let ratio = ratio_of(&ratios);
                goals.iter().all(|goal| goal.is_met(ratio))
            };
            if done == budget || may_stop && is_known() {
                return ratio_of(&ratios).interval().unwrap();
            }
        }
    }

    fn missed_percent(
        series: u64,
        truth: f64,
        ratio_of: fn(&[f64]) -> Ratio,
        goals: &[Goal],
    ) -> f64 {
        let misses = |series: &u64| {
            let [low, high] = run(*series, truth, ratio_of, goals);
            !(low..=high).contains(&truth)
        };
        let percent = 100.0 * (0..series).filter(misses).count() as f64 / series as f64;
        println!("{percent}% of {series} intervals miss {truth}");
        percent
    }

    const OURS: fn(&[f64]) -> Ratio = |ratios| Ratio::of_rounds(ratios, 1);

    #[test]
    fn a_contender_is_seldom_called_faster_or_slower_than_itself() {
        assert!(missed_percent(10_000, 1.0, OURS, &[Goal::Precision(10.0)]) <= 5.0);
    }

    #[test]
    fn a_gate_at_the_very_truth_is_seldom_decided_and_would_be_on_a_plain_interval() {
        // The worst case: it stops only when the interval has missed.
        let gate = [Goal::Side(0.8)];
        assert!(missed_percent(1_000, 0.8, OURS, &gate) <= 5.0);
        let plain = |ratios: &[f64]| Ratio::paired(ratios.iter().copied(), 1);
        assert!(missed_percent(300, 0.8, plain, &gate) > 10.0);
    }

    #[test]
    fn an_unsettled_ratio_says_how_many_rounds_it_needs() {
        let rounds = |spread: f64, count: usize| {
            let ratios =
                Vec::from_iter([2.0 * spread, 2.0 / spread].into_iter().cycle().take(count));
            Goal::Precision(10.0).rounds(OURS(&ratios), count)
        };
        assert_eq!([rounds(1.001, 2), rounds(1.001, 4)], [Some(4); 2]);
        let needed = rounds(1.2, 6).unwrap();
        assert!(rounds(1.2, needed / 2) > Some(needed / 2) && rounds(1.2, needed) == Some(needed));
        assert_eq!(rounds(1.2, 1), None);
    }
}
