//! A cell's cases as curves: latency against offered load, and throughput against clients.

use maud::{Markup, html};

use super::chart::{Axis, Line, brief, chart, swatch};
use super::view::SiteView;
use crate::analysis::{Contest, Standing, SweepPoint};
use crate::report::table::count;
use crate::report::words::{counted, distinct, joined};

/// A chart's title and unit, and a point's height in it.
type Plot = (&'static str, &'static str, fn(&SweepPoint) -> f64);

const BY_LOAD: [Plot; 3] = [
    ("Latency against offered load", "p99", |point| point.latency.p99 as f64),
    ("Latency against offered load", "p50", |point| point.latency.p50 as f64),
    ("Throughput against offered load", "ops/s", |point| point.per_second),
];
const BY_CLIENTS: [Plot; 2] = [
    ("Throughput against clients", "ops/s", |point| point.per_second),
    ("Latency against clients", "p99", |point| point.latency.p99 as f64),
];

/// One target's points, in order, and whatever qualifies them.
struct Curve<'a> {
    name: &'a str,
    style: usize,
    points: Vec<SweepPoint>,
    notes: String,
}

pub fn sweeps(view: &SiteView, cell: &[Contest]) -> Markup {
    // An open loop is swept by rate at each number of clients, and a closed one by clients.
    let series = |row: &Standing| {
        let of = &row.entry.result().parameters;
        let clients = of.pace.map(|_| format!(" with {}", counted(of.clients as usize, "client")));
        of.schedule.clone() + &clients.unwrap_or_default()
    };
    let all = || cell.iter().flat_map(Contest::measured);
    let section = |name: String| {
        let rows: Vec<&Standing> = all().filter(|row| series(row) == name).collect();
        let names = distinct(rows.iter().map(|row| &row.name)).into_iter();
        let curves: Vec<Curve> = names.map(|name| curve(view, name, &rows)).collect();
        let loads = distinct(curves.iter().flat_map(|c| &c.points).map(|p| p.load.max(1) as f64));
        let (plots, across) = match rows[0].entry.open {
            _ if loads.len() < 2 => return None,
            Some(_) => (&BY_LOAD[..], "arrivals a second"),
            None => (&BY_CLIENTS[..], "clients"),
        };
        let x = axis(loads);
        Some(html! {
            section.case {
                header { h3 { (cell[0].cell) " " (name) } p { "by " (across) ", on a log scale" } }
                ul.legend { @for c in &curves { li { (swatch(c.style)) (c.name) " " span.none { (c.notes) } } } }
                div.charts { @for plot in plots { (draw(plot, &x, &curves)) } }
            }
        })
    };
    html! { @for section in distinct(all().map(series)).into_iter().filter_map(section) { (section) } }
}

fn curve<'a>(view: &SiteView, name: &'a str, rows: &[&Standing]) -> Curve<'a> {
    let own: Vec<_> = rows.iter().filter(|row| row.name == name).collect();
    let mut points: Vec<SweepPoint> = own.iter().flat_map(|row| row.entry.sweep_points()).collect();
    points.sort_by_key(|point| point.load);
    let behind = points.iter().find(|point| !point.sustained);
    let mut notes =
        Vec::from_iter(behind.map(|point| format!("not sustained at {}", count(point.load))));
    let caveats = own.iter().flat_map(|row| &row.caveats).map(|caveat| caveat.name.clone());
    notes.extend(caveats.filter(|name| name != "not sustained"));
    notes.extend(
        points.iter().any(|p| !p.latency.few_samples.is_empty()).then(|| "few samples".into()),
    );
    notes.extend(own.iter().flat_map(|row| row.entry.flags()).map(|flag| flag.to_string()));
    Curve {
        name,
        style: view.style(own[0]),
        points,
        notes: joined(notes, ", ").unwrap_or_default(),
    }
}

fn draw((title, unit, height): &Plot, x: &Axis, curves: &[Curve]) -> Markup {
    let line = |curve: &Curve| {
        let points =
            curve.points.iter().map(|point| [(point.load.max(1) as f64).ln(), height(point)]);
        Line { name: curve.name.into(), style: curve.style, points: points.collect() }
    };
    let lines: Vec<Line> = curves.iter().map(line).collect();
    let y =
        if *unit == "ops/s" { Axis::fitting(&lines, brief) } else { Axis::of_latencies(&lines) };
    chart(title, unit, x, &y, &lines)
}

/// A tick at each of two values or more, as far as there is room.
fn axis(mut values: Vec<f64>) -> Axis {
    values.sort_by(f64::total_cmp);
    let first = values[0];
    let last = values[values.len() - 1];
    let room = (last / first).powf(1.0 / 6.0);
    let mut ticks = vec![first];
    for value in values {
        if value >= ticks[ticks.len() - 1] * room && value * room <= last {
            ticks.push(value);
        }
    }
    ticks.push(last);
    let label = |value: f64| brief(if value < 1e4 { value } else { (value / 1e3).round() * 1e3 });
    Axis::with_ticks(ticks.into_iter().map(|value| (value.ln(), label(value))).collect())
}
