//! Where a series of figures moves to another level and stays there.

use std::ops::Range;

use super::ratio::Ratio;
use crate::judge::student_t;

/// A level must hold for so many figures. Fewer are a run or two that went wrong.
const LEAST_RUNS: usize = 3;
/// With fewer figures, no step can be found.
pub const FEWEST: usize = 2 * LEAST_RUNS;
/// That any of the series that are searched together gets a step which it does not have.
const FALSE_ALARM: f64 = 0.01;
/// In standard deviations from the median of its neighbours.
const OUTLIER: f64 = 4.0;
/// Figures that are all but equal do not make their last digits a step.
pub const LEAST_NOISE: f64 = 0.001;

pub struct Levels {
    /// Where each begins, and its geometric mean.
    pub levels: Vec<(usize, f64)>,
    /// Each level after the first, over the one before.
    pub steps: Vec<Ratio>,
    /// Whether the last figure is far from its level, as the first one of a new level would be.
    pub ends_apart: bool,
}

/// `figures` are above zero, and one of `series` that share the chance of a false alarm.
///
/// The series is first cut far too often, and then the weakest cut is taken out until all that are
/// left are sure. Cutting only while that is sure would miss a loss that was later mended.
pub fn levels(figures: &[f64], series: usize, least_noise: f64) -> Levels {
    let all: Vec<f64> = figures.iter().map(|figure| figure.ln()).collect();
    let kept = without_outliers(&all, least_noise);
    let values: Vec<f64> = kept.iter().map(|at| all[*at]).collect();
    let places = (values.len() + 1).saturating_sub(FEWEST).max(1);
    let mut cuts = vec![0];
    cut_often(&values, 0..values.len(), &mut cuts);
    cuts.push(values.len());
    loop {
        for at in 1..cuts.len() - 1 {
            cuts[at] = best_cut(&values, cuts[at - 1]..cuts[at + 1]).unwrap_or(cuts[at]);
        }
        let parts: Vec<&[f64]> = cuts.windows(2).map(|ends| &values[ends[0]..ends[1]]).collect();
        let degrees = values.len().saturating_sub(parts.len()).max(1);
        let squares: f64 = parts.iter().map(|part| squares(part)).sum();
        let noise = (squares / degrees as f64).sqrt().max(least_noise);
        let step = |pair: &[&[f64]]| {
            let error = noise * pair.iter().map(|part| 1.0 / part.len() as f64).sum::<f64>().sqrt();
            (mean(pair[1]) - mean(pair[0]), error)
        };
        let steps: Vec<(f64, f64)> = parts.windows(2).map(step).collect();
        // A level between two cuts may lie in many more places than one cut.
        let chances = series * if steps.len() > 1 { places * places } else { places };
        let confidence = 1.0 - FALSE_ALARM / chances as f64;
        let strengths = steps.iter().map(|(size, error)| size.abs() / error).enumerate();
        match strengths.min_by(|a, b| a.1.total_cmp(&b.1)) {
            Some((weakest, strength)) if strength < student_t(confidence, degrees) => {
                cuts.remove(weakest + 1);
            }
            _ => {
                let ratio = |(size, error): (f64, f64)| Ratio {
                    value: size.exp(),
                    error: Some((error, degrees)),
                    confidence: 0.95,
                    slack: 1.0,
                };
                let level = |(cut, part): (&usize, &[f64])| {
                    (if *cut == 0 { 0 } else { kept[*cut] }, mean(part).exp())
                };
                let levels = cuts.iter().zip(parts).map(level).collect();
                let ends_apart = kept.last() != Some(&(all.len() - 1));
                return Levels {
                    levels,
                    steps: steps.into_iter().map(ratio).collect(),
                    ends_apart,
                };
            }
        }
    }
}

/// The places of the values that are near their neighbours.
fn without_outliers(values: &[f64], least_noise: f64) -> Vec<usize> {
    let width = FEWEST - 1;
    if values.len() <= width {
        return (0..values.len()).collect();
    }
    // For normal noise, half of the moves from one value to the next are below 0.954 deviations.
    let moves = values.windows(2).map(|pair| (pair[1] - pair[0]).abs());
    let noise = (median(moves.collect()) / 0.954).max(least_noise);
    let is_near = |at: &usize| {
        let start = at.saturating_sub(width / 2).min(values.len() - width);
        (values[*at] - median(values[start..][..width].to_vec())).abs() <= OUTLIER * noise
    };
    (0..values.len()).filter(is_near).collect()
}

fn cut_often(values: &[f64], part: Range<usize>, cuts: &mut Vec<usize>) {
    if let Some(cut) = best_cut(values, part.clone()) {
        cut_often(values, part.start..cut, cuts);
        cuts.push(cut);
        cut_often(values, cut..part.end, cuts);
    }
}

/// The one that leaves the least sum of squares.
fn best_cut(values: &[f64], part: Range<usize>) -> Option<usize> {
    let count = part.len();
    let mean = mean(&values[part.clone()]);
    let mut before = 0.0;
    let gains = (1..count).map(|length| {
        before += values[part.start + length - 1] - mean;
        (length, before * before / (length * (count - length)) as f64)
    });
    let allowed = gains.filter(|(length, _)| LEAST_RUNS <= *length.min(&(count - length)));
    allowed.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(length, _)| part.start + length)
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn squares(values: &[f64]) -> f64 {
    let mean = mean(values);
    values.iter().map(|value| (value - mean).powi(2)).sum()
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;

    use super::*;
    use crate::workload::Random;

    /// So many runs with 5% of noise around their levels.
    fn history(seed: u64, runs: usize, level: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut random = Random::new(&[1729, seed]);
        let mut normal =
            || (-2.0 * (1.0 - random.unit()).ln()).sqrt() * (TAU * random.unit()).cos();
        (0..runs).map(|run| level(run) * (1.0 + 0.05 * normal())).collect()
    }

    fn marks(figures: &[f64]) -> Vec<usize> {
        levels(figures, 1, LEAST_NOISE).levels[1..].iter().map(|(start, _)| *start).collect()
    }

    /// How many steps of 15% are marked within two runs and alone, and how many intervals cover it.
    fn found(histories: u64) -> [usize; 2] {
        let mut counts = [0; 2];
        for seed in 0..histories {
            let at = 3 + seed as usize % 35;
            let size = [0.85, 1.15][seed as usize % 2];
            let figures = history(seed, 40, |run| if run < at { 1.0 } else { size });
            if matches!(marks(&figures)[..], [mark] if mark.abs_diff(at) <= 2) {
                let [low, high] = levels(&figures, 1, LEAST_NOISE).steps[0].interval().unwrap();
                counts[0] += 1;
                counts[1] += usize::from((low..high).contains(&size));
            }
        }
        println!("of {histories} steps, {} are marked and {} covered", counts[0], counts[1]);
        counts
    }

    fn false_alarms(histories: u64, runs: usize, level: fn(u64, usize) -> f64) -> usize {
        let figures = |seed| history(1 << 32 | seed, runs, |run| level(seed, run));
        let count = (0..histories).filter(|seed| !marks(&figures(*seed)).is_empty()).count();
        println!("of {histories} histories of {runs} runs, {count} get a false mark");
        count
    }

    #[test]
    fn a_step_of_three_times_the_noise_is_marked_in_its_place() {
        assert!(found(60)[0] >= 54);
        let [marked, covered] = found(2000);
        assert!(marked >= 1800 && covered * 100 >= marked * 93);
    }

    #[test]
    fn noise_alone_is_seldom_marked() {
        assert!(false_alarms(60, 40, |_, _| 1.0) <= 3);
        for (histories, runs) in [(1000, 6), (1000, 10), (2000, 40), (100, 300)] {
            assert!(false_alarms(histories, runs, |_, _| 1.0) * 100 <= histories as usize * 3);
        }
    }

    #[test]
    fn a_run_or_two_that_went_wrong_are_no_step() {
        let stall = |seed, run| if run / 2 == seed as usize % 20 { 0.3 } else { 1.0 };
        assert!(false_alarms(200, 40, stall) <= 6);
    }

    #[test]
    fn a_loss_that_was_mended_has_two_marks() {
        let figures = history(1, 100, |run| if (50..56).contains(&run) { 0.7 } else { 1.0 });
        assert_eq!(marks(&figures), [50, 56]);
    }

    #[test]
    fn figures_on_a_grid_need_more_than_a_move_to_the_next_line() {
        let rates = [1.0, 1.0, 1.0, 1.1, 1.0, 1.0, 1.1, 1.1, 1.1, 1.0, 1.0, 1.0];
        assert_eq!([LEAST_NOISE, 0.05].map(|noise| levels(&rates, 1, noise).steps.len()), [2, 0]);
    }

    #[test]
    fn a_short_or_an_even_series_has_one_level() {
        for figures in [&[1.0][..], &[1.0, 1.0, 1.0, 9.0, 9.0], &[0.1; 50]] {
            assert!(marks(figures).is_empty());
        }
    }
}
