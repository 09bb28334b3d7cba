//! The mean of a few repetitions, and how sure it is.

use std::f64::consts::FRAC_PI_2;

use crate::model::Spread;

pub fn spread(values: &[f64]) -> Spread {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    let deviation = (values.len() > 1).then(|| (squares / (count - 1.0)).sqrt());
    let interval = |deviation: f64| {
        let half = student_t(0.95, values.len() - 1) * deviation / count.sqrt();
        [mean - half, mean + half]
    };
    Spread {
        count: values.len(),
        mean,
        min: values.iter().copied().fold(f64::INFINITY, f64::min),
        max: values.iter().copied().fold(0.0, f64::max),
        standard_deviation: deviation,
        interval_95: deviation.map(interval),
    }
}

/// The `t` for which Student's distribution lies within ±t with the given probability.
pub fn student_t(probability: f64, degrees: usize) -> f64 {
    let mut low = 0.0;
    let mut high = FRAC_PI_2;
    for _ in 0..60 {
        let middle = (low + high) / 2.0;
        *(if within(middle, degrees) < probability { &mut low } else { &mut high }) = middle;
    }
    (degrees as f64).sqrt() * low.tan()
}

/// P(|T| < √degrees · tan angle), which is a finite series for whole degrees of freedom.
fn within(angle: f64, degrees: usize) -> f64 {
    let (sine, cosine) = angle.sin_cos();
    let odd = degrees % 2;
    let mut term = cosine.powi(odd as i32);
    let mut sum = 0.0;
    for power in (odd..degrees - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * (power + 1) as f64 / (power + 2) as f64;
    }
    if odd == 1 { (angle + sine * sum) / FRAC_PI_2 } else { sine * sum }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_match_the_published_tables() {
        let table = [
            (0.95, 1, 12.706),
            (0.95, 2, 4.303),
            (0.95, 5, 2.571),
            (0.95, 30, 2.042),
            (0.99, 9, 3.250),
        ];
        for (probability, degrees, t) in table {
            assert!((student_t(probability, degrees) - t).abs() < 0.001, "{degrees}");
        }
    }

    #[test]
    fn three_values_have_an_interval_and_one_has_none() {
        let [low, high] = spread(&[90.0, 100.0, 110.0]).interval_95.unwrap();
        assert!((low - 75.159).abs() < 0.001 && (high - 124.841).abs() < 0.001);
        assert_eq!(spread(&[90.0]).interval_95, None);
    }
}
