//! The ratio of two speeds, and how sure it is.

use crate::judge::{spread, student_t};
use crate::model::Spread;

#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    pub value: f64,
    /// The standard error of its logarithm, with Welch's degrees of freedom, rounded down.
    pub(super) error: Option<(f64, usize)>,
    /// Of its verdict, and of the interval that is shown with it.
    pub confidence: f64,
    /// A factor by which every round may be off in the same way, and so its interval is wider.
    pub(super) slack: f64,
}

impl Ratio {
    pub fn of(top: &Spread, bottom: &Spread) -> Ratio {
        let variance = |s: &Spread| {
            Some(((s.standard_deviation? / s.mean).powi(2) / s.count as f64, s.count as f64 - 1.0))
        };
        let error = variance(top).zip(variance(bottom)).map(|((a, a_degrees), (b, b_degrees))| {
            let degrees = (a + b).powi(2) / (a * a / a_degrees + b * b / b_degrees);
            ((a + b).sqrt(), ((degrees + 1e-9) as usize).max(1))
        });
        Ratio { value: top.mean / bottom.mean, error, confidence: 0.95, slack: 1.0 }
    }

    /// From the ratios of repetitions that ran side by side. Each of a run's `comparisons` is
    /// another chance of a false alarm, so they share the 5%.
    pub fn paired(ratios: impl Iterator<Item = f64>, comparisons: usize) -> Ratio {
        let logarithms = spread(&ratios.map(f64::ln).collect::<Vec<_>>());
        let Spread { count, standard_deviation: deviation, .. } = logarithms;
        let error = deviation.map(|deviation| (deviation / (count as f64).sqrt(), count - 1));
        Ratio {
            value: logarithms.mean.exp(),
            error,
            confidence: 1.0 - 0.05 / comparisons.max(1) as f64,
            slack: 1.0,
        }
    }

    /// The same where the rounds so far decided when to stop. Whoever looks after each round gets
    /// another chance of a false alarm each time, so the chance shrinks with the rounds.
    pub fn of_rounds(ratios: &[f64], comparisons: usize) -> Ratio {
        Ratio::paired(ratios.iter().copied(), comparisons * ratios.len())
    }

    /// What `of_rounds` would give after so many in all, if they went on as they have.
    pub fn projected(self, rounds: usize) -> Ratio {
        let Some((error, degrees)) = self.error else { return self };
        let share = (degrees + 1) as f64 / rounds as f64;
        Ratio {
            error: Some((error * share.sqrt(), rounds - 1)),
            confidence: 1.0 - (1.0 - self.confidence) * share,
            ..self
        }
    }

    pub fn inverse(self) -> Ratio {
        Ratio { value: 1.0 / self.value, ..self }
    }

    /// The one that decides its verdict. Absent if either side has a single repetition.
    pub fn interval(&self) -> Option<[f64; 2]> {
        self.interval_at(self.confidence)
    }

    pub fn interval_at(&self, confidence: f64) -> Option<[f64; 2]> {
        let (error, degrees) = self.error?;
        let factor = (student_t(confidence, degrees) * error).exp() * self.slack;
        Some([self.value / factor, self.value * factor])
    }

    /// The low end of its interval, if that lies above 1.
    pub fn sure_lead(&self) -> Option<f64> {
        self.interval().map(|[low, _]| low).filter(|low| *low > 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spread(mean: f64, standard_deviation: Option<f64>) -> Spread {
        Spread { count: 3, mean, min: mean, max: mean, standard_deviation, interval_95: None }
    }

    #[test]
    fn pairs_cancel_a_drift_and_many_comparisons_need_more_proof() {
        // The machine halves its speed, and B stays about 4% ahead.
        let a = [100.0, 80.0, 60.0, 50.0];
        let b = [106.0, 82.0, 63.0, 51.5];
        let paired = |comparisons| {
            Ratio::paired(b.iter().zip(a).map(|(b, a)| b / a), comparisons).sure_lead()
        };
        assert_eq!(Ratio::of(&super::spread(&b), &super::spread(&a)).sure_lead(), None);
        assert!(paired(1).is_some() && paired(8).is_none());
    }

    #[test]
    fn the_interval_is_welchs_on_the_logarithm() {
        // Both vary by 10%: an error of 0.0816 with 4 degrees of freedom, for which t is 2.776.
        let ratio = Ratio::of(&spread(200.0, Some(20.0)), &spread(100.0, Some(10.0)));
        let [low, high] = ratio.interval().unwrap();
        assert!((low - 1.594).abs() < 0.001 && (high - 2.509).abs() < 0.001, "{low} {high}");
        assert_eq!(Ratio::of(&spread(2.0, None), &spread(1.0, Some(0.1))).interval(), None);
    }
}
