//! The answer of `versus`: its tables, and the whole for a terminal, a pull request or a program.

use serde_json::{Value, json};

use super::comparison::{comparison_json, gate_text, gate_words, listing};
use super::findings;
use super::markup::{self, list};
use super::sentences::{
    case_name, causes, caveats, entries, headline, minutes, sentences, sureness, swept,
};
use super::table::{Field, Table, count, microseconds, number, table, text};
use super::words::{self, bytes, counted, joined, lines, mean_microseconds};
use crate::analysis::{Answer, Bound, CasePair, Entry};
use crate::model::{FROM_FILE, INVENTORY, Load, Mode, one_line};

const UNSEEN: &str = "–";

/// What was asked of each contender in a case, and how.
pub fn workload(case: &[CasePair]) -> Option<String> {
    let result = entries(case).next()?.result();
    let work = &result.parameters;
    let family = INVENTORY.family(result.cell.family);
    let scripts = work.scripts.iter().flat_map(|scripts| &scripts.files);
    let shares = work.ycsb.iter().flatten().filter(|_| work.schedule == FROM_FILE).filter_map(
        |(name, share)| {
            Some(format!("{} {share}", name.strip_suffix("proportion").filter(|_| share != "0")?))
        },
    );
    let mix = work.mix.iter().filter(|_| work.schedule == FROM_FILE).flat_map(|mix| {
        let total: f64 = mix.operations.iter().map(|operation| operation.share).sum();
        let percent = move |share: f64| (1000.0 * share / total).round() / 10.0;
        mix.operations
            .iter()
            .map(move |of| format!("{}% {}", percent(of.share), one_line(&of.label())))
    });
    let usual = family.case_of(work).map(|case| {
        let starts = ["M times: ", "M times ", "M operations: ", "M operations ", "M ", "N "];
        let rest = starts.iter().find_map(|start| case.about.strip_prefix(start));
        words::with_sizes(rest.unwrap_or(&case.about), result)
    });
    let what = joined(scripts.map(|script| &script.name), ", ")
        .or(joined(shares.chain(mix), ", "))
        .or(usual)?;
    let load = match work.load() {
        Load::Counted if work.operations == 0 => None,
        Load::Counted => Some(format!("{} a turn", counted(work.operations as usize, "operation"))),
        Load::Timed(time) => Some(format!("{} a turn", humantime::format_duration(time))),
        Load::Open(pace) => {
            Some(format!("{} arrivals at {} a second", count(work.operations), count(pace.rate)))
        }
        Load::Search(pace) => pace.p99_limit_us.map(|us| {
            format!(
                "the highest rate with a p99 within {}, found to 10% in each turn",
                microseconds(us)
            )
        }),
        Load::Fault(_) => None,
    };
    let records = (work.records > 0).then(|| counted(work.records as usize, "record"));
    let sizes = records.into_iter().chain([counted(work.clients as usize, "client")]).chain(load);
    Some(format!("{what}; {}", joined(sizes, ", ")?))
}

fn marked_ratio(pair: &CasePair) -> Option<String> {
    let mark = match pair.comparison.as_ref().ok()?.bound() {
        Some(Bound::AtLeast) => "≥",
        Some(Bound::AtMost) => "≤",
        None => "",
    };
    Some(format!("{mark}{}", words::with_interval(pair.ratio()?)))
}

/// A row for each contender that has a figure in a case.
pub fn figures(case: &[CasePair]) -> Table {
    let row = |entry: &Entry| {
        let total = entry.total.as_ref()?;
        let target = &entry.result().target;
        let ratio = case.iter().find(|pair| pair.targets[1] == target).and_then(marked_ratio);
        // An embedded database works in the client's threads.
        let is_embedded = entry.record().runtime == Some(Mode::Embedded);
        let with_client = entry.client_cpus().filter(|_| is_embedded);
        let with_client = with_client
            .map(|cpus| format!("≤{}", mean_microseconds(1e6 * cpus / total.per_second.mean)));
        let cpu = entry.server_us_per_operation().map(mean_microseconds).or(with_client);
        Some([
            text("contender", target.clone()),
            Field {
                size: Some(total.per_second.mean),
                ..number("ops/s", words::throughput(entry, total))
            },
            number("ratio", ratio),
            number("p99", total.latency.as_ref().map(|latency| words::percentile(latency, 99))),
            number("hop", entry.hop_us().map(words::mean_microseconds)),
            number("CPU an operation", cpu.unwrap_or(UNSEEN.into())),
            number("memory", entry.server_memory_bytes().map_or(UNSEEN.into(), bytes)),
        ])
    };
    entries(case).filter_map(row).collect()
}

/// A row for each contender in each cell. Only the first case loads into a server that is empty.
pub fn contenders(answer: &Answer) -> Table {
    let mut firsts = Vec::from_iter(answer.cases());
    firsts.dedup_by_key(|case| case[0].cell);
    let row = |entry: &Entry| {
        let record = entry.record();
        let tuning = record.tuning.iter().flat_map(|tuning| tuning.changes());
        let setup = entry.result().parameters.scripts.iter().flat_map(|scripts| &scripts.setup);
        let is_loaded = entry.result().parameters.records > 0 && !record.cell.is_session()
            || setup.clone().count() > 0;
        let runtime = record.runtime.map(|mode| mode.to_string());
        [
            text("contender", record.target.clone()),
            text("cell", (firsts.len() > 1).then(|| record.cell.to_string())),
            text("server", joined(words::server(record).into_iter().chain(runtime), ", ")),
            text("with", joined(tuning.chain(setup.map(|script| script.name.clone())), ", ")),
            text("writes are", words::writes(record).unwrap_or(UNSEEN.into())),
            number(
                "size on disk",
                is_loaded.then(|| entry.stored_bytes().map_or(UNSEEN.into(), bytes)),
            ),
            number(
                "load time",
                is_loaded.then(|| entry.load_seconds().map_or(UNSEEN.into(), words::seconds)),
            ),
        ]
    };
    firsts.iter().flat_map(|case| entries(case)).map(row).collect()
}

/// The families and the machine.
pub fn setting(answer: &Answer) -> String {
    let cells = answer.pairs.chunk_by(|a, b| a.cell == b.cell).filter_map(|pairs| {
        let result = entries(pairs).next()?.result();
        let about = words::with_sizes(&INVENTORY.family(result.cell.family).about, result);
        let about = findings::nearest(&result.parameters).unwrap_or(about);
        Some(format!("{about}, on {}.", counted(result.cell.nodes, "node")))
    });
    let machine = answer.cases().flat_map(entries).next().map(|entry| {
        let machine = &entry.record().machine;
        let cpu = machine.cpu_model.as_deref().unwrap_or("an unknown CPU");
        format!("Measured on {} of {cpu}.", counted(machine.physical_cores, "core"))
    });
    joined(cells.chain(machine), " ").unwrap_or_default()
}

/// For a terminal.
pub fn answer(answer: &Answer) -> String {
    let mut all = format!("{}\n\n{}\n", one_line(&setting(answer)), contenders(answer).aligned());
    for case in answer.cases() {
        let name = case_name(answer, &case[0]);
        all += &lines([format!("{name}: {}", workload(case).unwrap_or_default())]);
        all += &figures(case).aligned();
        let said = sentences(case).into_iter().chain(causes(case));
        all += &format!("\n{}\n", lines(said.map(|line| format!("  {line}"))));
    }
    all += &listing("How much each can take:", &swept(answer));
    all += &listing("Caveats:", &caveats(answer));
    all += &lines(sureness(answer));
    all += &lines((answer.pairs.len() > 1).then(|| headline(answer) + "."));
    all + &answer
        .gate
        .iter()
        .map(|gate| gate_text(gate).trim_end().to_owned() + "\n")
        .collect::<String>()
        + "\n"
}

/// What `verify` derives again.
pub fn verdicts(answer: &Answer) -> String {
    let each = |case: &[CasePair]| {
        let name = case_name(answer, &case[0]);
        lines(sentences(case).iter().map(|sentence| format!("{name}: {sentence}")))
    };
    answer.cases().map(each).collect::<String>()
        + &listing("Caveats:", &caveats(answer))
        + &answer.gate.iter().map(gate_text).collect::<String>()
}

/// While it runs.
pub fn round(number: u32, answer: &Answer) -> String {
    let budget = answer.versus.budget_seconds.map(|seconds| format!(" of {}", minutes(seconds)));
    let row = |pair: &CasePair| {
        let state = if answer.is_settled(pair) { "settled" } else { "" };
        let names = format!("{} over {}", pair.targets[1], pair.targets[0]);
        Some(vec![case_name(answer, pair), names, marked_ratio(pair)?, state.into()])
    };
    let rows: Vec<_> = answer.pairs.iter().filter_map(row).collect();
    let all = format!(
        "round {number}, {}{}\n{}",
        minutes(answer.seconds),
        budget.unwrap_or_default(),
        table(&rows, 0..0)
    );
    all.trim_end().into()
}

/// Markdown. `source` says which run it is, and who signed it.
pub fn comment(answer: &Answer, source: &str) -> String {
    let items = |all: Vec<String>| {
        Vec::from_iter(all.iter().map(|item| format!("- {}", markup::text(item))))
    };
    let mut blocks = vec![format!("### {}", markup::text(&headline(answer)))];
    if let Some((verdict, cases)) = answer.gate.as_ref().map(gate_words) {
        let verdict = format!("**{}**", markup::text(&verdict));
        blocks.push(list(&verdict, items(cases)).unwrap_or(verdict));
    }
    for case in answer.cases() {
        let about = markup::text(&workload(case).unwrap_or_default());
        let heading = format!("**{}**: {about}", markup::text(&case_name(answer, &case[0])));
        blocks.extend(list(&heading, items([sentences(case), causes(case)].concat())));
        blocks.push(markup::table(&figures(case)));
    }
    blocks.extend(list("**How much each can take**", items(swept(answer))));
    blocks.push(markup::table(&contenders(answer)));
    blocks.extend(list("**Caveats**", items(caveats(answer))));
    let footing =
        [setting(answer)].into_iter().chain(sureness(answer)).chain([format!("{source}.")]);
    blocks.extend(joined(footing, " ").map(|all| markup::text(&all)));
    blocks.retain(|block| !block.is_empty());
    blocks.join("\n\n") + "\n"
}

/// That of `compare`, and what only rounds have.
pub fn answer_json(answer: &Answer, source: &str) -> Value {
    let mut all = comparison_json(&[source.into()], &answer.pairs, answer.gate.as_ref());
    for (case, pair) in all["cases"].as_array_mut().into_iter().flatten().zip(&answer.pairs) {
        case["limits"] = json!(pair.sides.map(|side| Some(side?.cause()?.limit)));
        case["rounds"] = json!(pair.rounds());
        case["rounds_needed"] = json!(answer.rounds_needed(pair));
        case["settled"] = json!(pair.ratio().is_some() && answer.is_settled(pair));
    }
    all["contenders"] = json!(answer.contenders);
    all["seconds"] = json!(answer.seconds);
    all["turns"] = json!(answer.versus.turns);
    all
}
