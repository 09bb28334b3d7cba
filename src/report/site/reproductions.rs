//! Who repeated a run, and what they found.

use maud::{Markup, html};

use super::page::table;
use super::source::SiteRun;
use super::view::link;
use crate::analysis::Reproduction;
use crate::model::{Agreement, Finding};
use crate::report::reproduction::tables;
use crate::report::words::counted;

pub struct Repeat<'a> {
    again: &'a SiteRun<'a>,
    finding: &'a Finding,
    /// Absent if the site lacks it.
    original: Option<&'a SiteRun<'a>>,
}

pub fn repeats<'a>(all: &'a [SiteRun<'a>]) -> Vec<Repeat<'a>> {
    let of = |again: &'a SiteRun<'a>| {
        let finding = again.verified.finding.as_ref()?;
        let original = all.iter().find(|run| run.verified.is(&finding.original));
        Some(Repeat { again, finding, original })
    };
    all.iter().filter_map(of).collect()
}

impl Repeat<'_> {
    pub fn concerns(&self, run: &SiteRun) -> bool {
        self.again.page == run.page || self.original.is_some_and(|of| of.page == run.page)
    }

    pub fn sentence(&self) -> String {
        let Repeat { again, finding, original } = self;
        let plan = &again.verified.plan;
        let is_own =
            original.is_some_and(|of| of.verified.fingerprint == again.verified.fingerprint);
        let who = if is_own { "its own publisher" } else { &again.signer };
        let label =
            plan.label.iter().map(|label| format!(", labelled “{label}”")).collect::<String>();
        let agreeing = finding.cases.iter().filter(|case| case.verdict == Agreement::Consistent);
        format!(
            "Reproduction of run {}: {}, with {} of {} found to agree. It was made on {:.10}{label}, by {who}.{}",
            finding.original.run,
            finding.verdict,
            agreeing.count(),
            counted(finding.cases.len(), "case"),
            plan.created_at,
            if original.is_some() {
                ""
            } else {
                " The original is not here, so this is its own word."
            },
        )
    }
}

/// For the top of a page.
pub fn notices(repeats: &[&Repeat]) -> Markup {
    html! {
        @for repeat in repeats {
            p.gate.failure[repeat.finding.verdict == Agreement::Inconsistent] {
                (repeat.sentence()) " " a href={ (repeat.again.page) "#reproduction" } { "Details" }
            }
        }
    }
}

/// Case by case, on the page of the new run.
pub fn details(repeats: &[&Repeat], run: &SiteRun) -> Markup {
    let Some(repeat) = repeats.iter().find(|of| of.again.page == run.page) else { return html! {} };
    html! {
        section #reproduction {
            h2 { "Reproduction" }
            p { (repeat.sentence()) }
            @if let Some(original) = repeat.original {
                @let found = Reproduction::of(original.verified, &run.verified.plan, &run.verified.cells);
                @for each in tables(&found) { (table(&each)) }
                ul.caveats { @for difference in &found.differences { li { (difference) } } }
            }
            p.key {
                @if let Some(original) = repeat.original { a href=(original.page) { "The original" } " " }
                a href={ (link(&run.folder)) "/reproduction.json" } { "The signed verdict" }
            }
        }
    }
}
