//! Things measured in turn, since only the ratio of neighbouring runs survives a machine's drift.

use anyhow::Result;

#[derive(Clone, Copy)]
pub struct Sample {
    pub cpu_us: f64,
    pub per_second: f64,
    pub p50_us: Option<f64>,
}

pub type Side<'a> = (&'a str, &'a dyn Fn() -> Result<Sample>);

/// Each side is held against the first.
pub fn compare(title: &str, rounds: u32, sides: &[Side]) -> Result<()> {
    let mut samples = vec![Vec::new(); sides.len()];
    for round in 0..rounds as usize {
        // Each goes first in its turn.
        for side in (0..sides.len()).map(|place| (round + place) % sides.len()) {
            samples[side].push(sides[side].1()?);
        }
    }
    println!("\n{title}");
    let lines = |figure: &str, of: fn(&Sample) -> Option<f64>| {
        for (place, ((name, _), own)) in sides.iter().zip(&samples).enumerate() {
            let Some(values) = own.iter().map(of).collect::<Option<Vec<_>>>() else { continue };
            let ratios =
                values.iter().zip(&samples[0]).filter_map(|(own, first)| Some(own / of(first)?));
            let ratios = if place == 0 { String::new() } else { spread(ratios.collect()) };
            println!("  {figure:30}{name:18}{:12.2}   {ratios}", median(values));
        }
    };
    lines("client CPU an operation, µs", |sample| Some(sample.cpu_us));
    lines("operations a second", |sample| Some(sample.per_second));
    lines("p50, µs", |sample| sample.p50_us);
    Ok(())
}

/// The median, with the range.
pub fn spread(values: Vec<f64>) -> String {
    let least = values.iter().copied().fold(f64::MAX, f64::min);
    let most = values.iter().copied().fold(0.0, f64::max);
    format!("{:.2} ({least:.2} to {most:.2})", median(values))
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
