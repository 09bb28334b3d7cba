//! Line charts as inline SVG. A line is told by its marker and dashes as well as by its colour.

use maud::{Markup, html};

const SIZE: [f64; 2] = [340.0, 200.0];
const ACROSS: [f64; 2] = [54.0, 324.0];
const UP: [f64; 2] = [176.0, 10.0];
/// Values that spread wider than this get a logarithmic axis.
const WIDE: f64 = 20.0;
/// Around the origin: circle, square, triangle, diamond, inverted triangle, cross.
pub const MARKERS: [&str; 6] = [
    "m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
    "m-3-3h6v6h-6z",
    "m0-4.5l4 7.5h-8z",
    "m0-4.5l4.5 4.5l-4.5 4.5l-4.5-4.5z",
    "m0 4.5l4-7.5h-8z",
    "m-1.3-4h2.6v2.7h2.7v2.6h-2.7v2.7h-2.6v-2.7h-2.7v-2.6h2.7z",
];
pub const STYLES: usize = MARKERS.len();

pub struct Line {
    pub name: String,
    pub style: usize,
    pub points: Vec<[f64; 2]>,
}

pub struct Axis {
    logarithmic: bool,
    /// Rising, from one end of the axis to the other.
    ticks: Vec<(f64, String)>,
    /// Places that get a line across the chart, and a word.
    pub marks: Vec<(f64, &'static str)>,
}

impl Axis {
    pub fn with_ticks(ticks: Vec<(f64, String)>) -> Axis {
        Axis { logarithmic: false, ticks, marks: Vec::new() }
    }

    /// From zero, in round steps.
    pub fn linear(most: f64, label: fn(f64) -> String) -> Axis {
        Axis::between(0.0, most, label)
    }

    /// In round steps. `least` is well below `most`.
    pub fn between(least: f64, most: f64, label: fn(f64) -> String) -> Axis {
        let most = most.clamp(1e-3, 1e15);
        let least = least.min(0.9 * most);
        let span = most - least;
        let decade = 10f64.powf((span / 4.0).log10().floor());
        let steps = [1.0, 2.0, 5.0].map(|times| times * decade);
        let step = steps.into_iter().find(|step| span / step <= 5.0).unwrap_or(10.0 * decade);
        let indexes = (least / step) as u32..=(most / step).ceil() as u32;
        let ticks = indexes.map(|index| f64::from(index) * step);
        Axis::with_ticks(ticks.map(|value| (value, label(value))).collect())
    }

    /// For the lines' heights.
    pub fn fitting(lines: &[Line], label: fn(f64) -> String) -> Axis {
        let tops = lines.iter().map(|line| line.points.iter().map(|p| p[1]).fold(0.0, f64::max));
        let heights = || lines.iter().flat_map(|line| &line.points).map(|point| point[1]);
        let most = heights().fold(0.0, f64::max).min(1e15);
        let least = heights().filter(|height| *height > 0.0).fold(most, f64::min).max(1e-3);
        // A stall is best seen from zero, so only whole lines that lie far apart change the axis.
        let lowest = tops.fold(most, f64::min);
        if most <= WIDE * lowest.max(least) {
            Axis::linear(most, label)
        } else {
            Axis::decades(least, most, label)
        }
    }

    /// For the lines' heights, which are microseconds.
    pub fn of_latencies(lines: &[Line]) -> Axis {
        let heights = || lines.iter().flat_map(|line| &line.points).map(|point| point[1].max(1.0));
        let most = heights().fold(1.0, f64::max);
        Axis::decades(heights().fold(most, f64::min), most, brief_microseconds)
    }

    fn decades(least: f64, most: f64, label: fn(f64) -> String) -> Axis {
        let low = least.clamp(1e-3, 1e14).log10().floor() as i32;
        let high = (most.clamp(1e-3, 1e15).log10().ceil() as i32).max(low + 1);
        let ticks = (low..=high).map(|power| 10f64.powi(power)).map(|value| (value, label(value)));
        Axis { logarithmic: true, ..Axis::with_ticks(ticks.collect()) }
    }

    pub fn place(&self, value: f64, [from, to]: [f64; 2]) -> f64 {
        let warp = |value: f64| if self.logarithmic { value.ln() } else { value };
        let end = |tick: Option<&(f64, String)>| tick.map_or(0.0, |tick| warp(tick.0));
        let low = end(self.ticks.first());
        let high = end(self.ticks.last());
        let share = if high > low { (warp(value) - low) / (high - low) } else { 0.5 };
        ((from + (to - from) * share.clamp(0.0, 1.0)) * 10.0).round() / 10.0
    }
}

/// The lines and the labels of both axes.
pub fn grid(x: &Axis, y: &Axis, across: [f64; 2], up: [f64; 2]) -> Markup {
    html! {
        @for (value, label) in &y.ticks {
            @let at = y.place(*value, up);
            line x1=(across[0]) x2=(across[1]) y1=(at) y2=(at) {}
            text x=(across[0] - 8.0) y=(at) dy="4" text-anchor="end" { (label) }
        }
        @for (value, label) in &x.ticks {
            text x=(x.place(*value, across)) y=(up[0] + 18.0) text-anchor="middle" { (label) }
        }
    }
}

pub fn chart(title: &str, unit: &str, x: &Axis, y: &Axis, lines: &[Line]) -> Markup {
    let place =
        |point: &[f64; 2]| format!("{} {}", x.place(point[0], ACROSS), y.place(point[1], UP));
    let path = |line: &Line| line.points.iter().map(place).collect::<Vec<_>>().join("L");
    let markers = |line: &Line| {
        let every = line.points.len().div_ceil(8).max(1);
        let marked = line.points.iter().rev().step_by(every);
        marked.map(|p| format!("M{}{}", place(p), MARKERS[line.style])).collect::<String>()
    };
    html! {
        figure {
            figcaption { b { (title) } " " (unit) @if y.logarithmic { ", log scale" } }
            svg.chart viewBox={ "0 0 " (SIZE[0]) " " (SIZE[1]) } role="img" aria-label=(title) {
                (grid(x, y, ACROSS, UP))
                @for (row, (value, label)) in (1..).zip(&x.marks) {
                    @let at = x.place(*value, ACROSS);
                    @let (anchor, dx) = if at > ACROSS[1] - 60.0 { ("end", -4) } else { ("start", 4) };
                    g.mark {
                        line x1=(at) x2=(at) y1=(UP[0]) y2=(UP[1]) {}
                        text x=(at) y=(UP[1] + 12.0 * f64::from(row)) dx=(dx) text-anchor=(anchor) { (label) }
                    }
                }
                @for line in lines.iter().filter(|line| !line.points.is_empty()) {
                    g.{ "s" (line.style) } {
                        title { (line.name) }
                        path.line d={ "M" (path(line)) } {}
                        path.marker d=(markers(line)) {}
                    }
                }
            }
        }
    }
}

/// A short piece of a line, for a legend.
pub fn swatch(style: usize) -> Markup {
    html! {
        svg.swatch.{ "s" (style) } viewBox="0 0 34 12" aria-hidden="true" {
            path.line d="M0 6H34" {}
            path.marker d={ "M17 6" (MARKERS[style]) } {}
        }
    }
}

/// A round number, briefly: 2.5k.
pub fn brief(value: f64) -> String {
    scaled(value, [(1e6, "M"), (1e3, "k"), (1.0, "")])
}

pub fn brief_microseconds(us: f64) -> String {
    if us == 0.0 { "0".into() } else { scaled(us, [(1e6, " s"), (1e3, " ms"), (1.0, " µs")]) }
}

fn scaled(value: f64, units: [(f64, &str); 3]) -> String {
    let (size, unit) = units.into_iter().find(|unit| value >= unit.0).unwrap_or(units[2]);
    format!("{}{unit}", (value / size * 1e4).round() / 1e4)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(heights: &[f64]) -> Vec<String> {
        let line = |y: &f64| Line { name: "".into(), style: 0, points: vec![[0.0, *y]] };
        let axis = Axis::fitting(&heights.iter().map(line).collect::<Vec<_>>(), brief);
        assert!(heights.iter().all(|y| (UP[1]..=UP[0]).contains(&axis.place(*y, UP))));
        axis.ticks.into_iter().map(|tick| tick.1).collect()
    }

    #[test]
    fn an_axis_has_round_ticks_that_hold_every_value() {
        assert_eq!(labels(&[900.0, 2100.0]), ["0", "500", "1k", "1.5k", "2k", "2.5k"]);
        assert_eq!(labels(&[150.0, 90_000.0]), ["100", "1k", "10k", "100k"]);
        for odd in [&[][..], &[0.0], &[0.0, 1.0, 1e300]] {
            assert!((2..20).contains(&labels(odd).len()));
        }
    }
}
