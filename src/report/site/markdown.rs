//! The answer and the figures as Markdown, for a pull request or a job's summary.

use super::reproductions::Repeat;
use super::view::{SiteView, link};
use super::{answer, conditions, details, evidence};
use crate::report::answer::comment;
use crate::report::conclusions::{capacity_lines, fairness, headline, verdicts};
use crate::report::findings::tables;
use crate::report::history;
use crate::report::markup::{list, table, text};

pub fn markdown(view: &SiteView, repeats: &[&Repeat]) -> String {
    let mut blocks = Vec::new();
    if view.is_history() {
        blocks.push(format!("# {}", text(&history::headline(&view.histories))));
        blocks.extend(changes(view));
    }
    blocks.extend(repeats.iter().map(|repeat| text(&repeat.sentence())));
    blocks.push(match view.answer().zip(view.versus()) {
        Some((answer, run)) => {
            comment(&answer, &format!("Run {}, signed by {}", run.verified.plan.run, run.signer))
        }
        None => ranking(view),
    });
    blocks.join("\n\n")
}

fn changes(view: &SiteView) -> Vec<String> {
    let changed = view.histories.iter().filter(|of| !history::changes(of).is_empty());
    let lines = changed.flat_map(|of| history::changes(of).into_iter().chain(history::caveats(of)));
    lines.map(|line| text(&line)).collect()
}

fn ranking(view: &SiteView) -> String {
    let contests = &view.contests;
    let mut blocks = vec![format!("# {}", text(&headline(contests)))];
    blocks.extend(capacity_lines(contests).iter().map(|line| text(line)));
    blocks.push(fairness(contests));
    let item = |name: &str, line: &str| format!("- **{}**: {}", text(name), text(line));
    for cell in view.cells() {
        blocks.extend([format!("## {}", cell[0].cell), text(&answer::setting(cell))]);
        blocks.extend(answer::index_note(cell).map(|note| text(&note)));
        for contest in cell {
            let rows = details::named(contest);
            blocks.push(format!("### {}", text(contest.case)));
            blocks.push(text(&verdicts(contest).join(". ")) + ".");
            blocks.extend(tables("target", &rows).iter().map(table));
            blocks.extend(details::notes(&rows).iter().map(|note| text(note)));
        }
        let exclusions = answer::exclusions(cell);
        let items = exclusions.iter().map(|(name, line)| item(name, line));
        blocks.extend(list("### What has no rank or no figure, and why", items.collect()));
    }
    if !view.histories.is_empty() && !view.is_history() {
        blocks.extend(["## History".into(), text(&history::headline(&view.histories)) + "."]);
        blocks.extend(changes(view));
    }
    blocks.extend(["## Guarantees".into(), table(&conditions::guarantees(contests))]);
    let flags = conditions::flag_lines(contests);
    blocks.extend(list("## Flags", flags.iter().map(|(flag, line)| item(flag, line)).collect()));
    blocks.push("## Evidence".into());
    blocks.extend(evidence::outdated(view));
    blocks.extend(view.sources().filter_map(evidence::disclosure).map(|line| text(&line)));
    for (number, run) in (1..).zip(view.runs) {
        let plan = &run.verified.plan;
        let label =
            plan.label.as_ref().map_or(String::new(), |label| format!(" Label: {}", text(label)));
        let manifest = format!("[Run {}]({}/manifest.json)", text(&plan.run), link(&run.folder));
        blocks.push(format!("{number}. {manifest}, signed by {}.{label}", text(&run.signer)));
    }
    let commands = evidence::commands(view).into_iter().map(|line| format!("    {line}"));
    blocks.extend(list("With a copy of this site in the folder `site`:", commands.collect()));
    blocks.join("\n\n") + "\n"
}
