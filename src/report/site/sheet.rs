//! The answer of `versus`, on what prints as one sheet.

use maud::{Markup, html};

use super::chart::{Axis, Line, STYLES, brief, brief_microseconds, chart, swatch};
use super::page::table;
use crate::analysis::{Answer, CasePair, Entry, Performance};
use crate::model::List;
use crate::report::answer::{contenders, figures, setting, workload};
use crate::report::comparison::gate_words;
use crate::report::sentences::{
    case_name, causes, caveats, entries, headline, sentences, sureness, swept,
};

pub fn sheet(answer: &Answer) -> Markup {
    let caveats = caveats(answer);
    html! {
        div.sheet {
            h1 { (headline(answer)) }
            p.lede { (setting(answer)) }
            @for sentence in swept(answer) { p.verdict { (sentence) } }
            @if let Some(gate) = &answer.gate {
                @let (verdict, cases) = gate_words(gate);
                p.gate.failure[gate.exit_status() == 1] { b { (verdict) } @if !cases.is_empty() { ": " (cases.join("; ")) } "." }
            }
            @for case in answer.cases() {
                section {
                    header { h2 { (case_name(answer, &case[0])) } p { (workload(case).unwrap_or_default()) } }
                    @for sentence in sentences(case) { p.verdict { (sentence) } }
                    (table(&figures(case)))
                    @for sentence in causes(case) { p.note { (sentence) } }
                    @if let Some(list) = &answer.versus.list { (along(list, case)) }
                }
            }
            section.prose {
                header { h2 { "Contenders" } @if answer.cases().flat_map(entries).any(|entry| entry.stored_bytes().is_some()) {
                    p { "Sizes are of all of a server's files after the load, with its logs." }
                } }
                (table(&contenders(answer)))
            }
            @if !caveats.is_empty() {
                section { h2 { "Caveats" } ul.caveats { @for caveat in caveats { li { (caveat) } } } }
            }
            p.key { (sureness(answer).join(" ")) }
        }
    }
}

/// Throughput and p99 against the values of a list.
fn along(list: &List, case: &[CasePair]) -> Markup {
    let draw = |title: &str, unit: &str, label, height: fn(&Performance) -> Option<f64>| {
        let point = |(place, name): (u32, &String)| {
            let entry = entries(case).find(|entry: &&Entry| entry.result().target == *name)?;
            Some([f64::from(place), height(entry.total.as_ref()?)?])
        };
        let line = |(style, names): (usize, &Vec<String>)| {
            let points = (0..).zip(names).filter_map(point).collect();
            Line { name: names.join(", "), style: style % STYLES, points }
        };
        let lines: Vec<Line> = list.series.iter().enumerate().map(line).collect();
        let ticks = (0..)
            .zip(&list.values)
            .map(|(place, value)| (f64::from(place), format!("{value:.12}")));
        let title = format!("{title} by {}", list.name);
        chart(
            &title,
            unit,
            &Axis::with_ticks(ticks.collect()),
            &Axis::fitting(&lines, label),
            &lines,
        )
    };
    html! {
        @if entries(case).any(|entry| entry.total.is_some()) {
            @if list.series.len() > 1 {
                ul.legend { @for (style, names) in list.series.iter().enumerate() { li { (swatch(style % STYLES)) (names.join(", ")) } } }
            }
            div.charts {
                (draw("Throughput", "ops/s", brief, |of| Some(of.per_second.mean)))
                (draw("Latency", "p99", brief_microseconds, |of| Some(of.latency.as_ref()?.p99 as f64)))
            }
        }
    }
}
