//! Two things measured in turn, since only the ratio of neighbouring runs survives a machine's drift.

use anyhow::Result;

#[derive(Clone, Copy)]
pub struct Sample {
    pub cpu_us: f64,
    pub per_second: f64,
    pub p50_us: f64,
}

pub type Side<'a> = (&'a str, &'a dyn Fn() -> Result<Sample>);

pub fn compare(title: &str, pairs: u32, sides: [Side; 2]) -> Result<()> {
    let mut samples = Vec::new();
    for pair in 0..pairs as usize {
        // Each goes first in every other pair.
        let mut both = [sides[pair % 2].1()?, sides[1 - pair % 2].1()?];
        both.rotate_left(pair % 2);
        samples.push(both);
    }
    println!("\n{title:32}{:>18}{:>18}   ratio", sides[0].0, sides[1].0);
    let line = |name: &str, of: fn(&Sample) -> f64| {
        let [ours, theirs] =
            [0, 1].map(|side| median(samples.iter().map(|both| of(&both[side])).collect()));
        let ratios = || samples.iter().map(|[ours, theirs]| of(ours) / of(theirs));
        let least = ratios().fold(f64::MAX, f64::min);
        let most = ratios().fold(0.0, f64::max);
        let ratio = median(ratios().collect());
        let decimals = if ours < 100.0 { 2 } else { 0 };
        println!(
            "  {name:30}{ours:18.decimals$}{theirs:18.decimals$}   {ratio:.2} ({least:.2} to {most:.2})"
        );
    };
    line("client CPU an operation, µs", |sample| sample.cpu_us);
    line("operations a second", |sample| sample.per_second);
    line("p50, µs", |sample| sample.p50_us);
    Ok(())
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
