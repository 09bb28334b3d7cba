//! The static site: pages that open from disk, Markdown, CSV and the signed originals.

mod activity;
mod answer;
mod card;
mod chart;
mod conditions;
mod details;
mod evidence;
mod markdown;
mod page;
mod plots;
mod recall;
mod sheet;
mod source;
mod spreadsheet;
mod sweeps;
mod view;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use maud::{Markup, html};

use super::conclusions::{capacity_lines, fairness, headline};
use super::sentences;
use crate::analysis::Contest;
use crate::evidence::Verification;
use page::page;
use view::{SiteView, cell_page};

/// Everything that a report holds, made before anything is written.
pub struct StaticSite {
    pub headline: String,
    files: Vec<(String, String)>,
    /// From where, and to where in the site.
    originals: Vec<(PathBuf, PathBuf)>,
}

impl StaticSite {
    pub fn new(folders: &[Verification]) -> Result<StaticSite> {
        let runs = source::runs(folders);
        let view = SiteView::of(&runs, &runs)?;
        let answer = view.answer();
        let headline =
            answer.as_ref().map_or_else(|| headline(&view.contests), sentences::headline);
        let stamp = evidence::stamp(&view);
        // With several cells, each has its charts on a page of its own.
        let several = view.cells().count() > 1 && answer.is_none();
        let index = html! { (body(&view, &view.contests, !several)) (evidence::overview(&view)) };
        let mut pages = vec![("index.html".into(), page(&headline, &stamp, index))];
        for cell in view.cells().filter(|_| several) {
            let title = cell[0].cell.to_string();
            pages.push((cell_page(cell), page(&title, &stamp, body(&view, cell, true))));
        }
        for run in &runs {
            let own = SiteView::of(std::slice::from_ref(run), &runs)?;
            let title = format!("Run {}", run.verified.plan.run);
            let all = html! { (body(&own, &own.contests, true)) (evidence::run(&own, run)) };
            pages.push((run.page.clone(), page(&title, &format!("{title} alone"), all)));
        }
        pages.push(("report.md".into(), markdown::markdown(&view, answer.as_ref())));
        pages.push(("results.csv".into(), spreadsheet::csv(&view.contests)?));
        Ok(StaticSite { headline, files: pages, originals: source::originals(folders)? })
    }

    /// Makes `root`, which must not exist. After an error, nothing is left of it.
    pub fn write(&self, root: &Path) -> Result<()> {
        let parents = |path: &Path| path.parent().map_or(Ok(()), fs::create_dir_all);
        let failed = || format!("cannot write {}", root.display());
        parents(root).and_then(|()| fs::create_dir(root)).with_context(failed)?;
        let fill = || {
            for (from, to) in &self.originals {
                parents(&root.join(to)).and_then(|()| fs::copy(from, root.join(to)))?;
            }
            self.files.iter().try_for_each(|(name, text)| fs::write(root.join(name), text))
        };
        fill().inspect_err(|_| drop(fs::remove_dir_all(root))).with_context(failed)
    }
}

fn body(view: &SiteView, contests: &[Contest], with_details: bool) -> Markup {
    let cells: Vec<_> = contests.chunk_by(|a, b| a.cell == b.cell).collect();
    if let Some(answer) = view.answer() {
        return html! {
            (sheet::sheet(&answer))
            section #details { h2 { "Details" } }
            @for cell in cells {
                (sweeps::sweeps(view, cell))
                @for contest in cell { (details::case(view, contest)) }
                (conditions::storage(cell))
            }
            (conditions::guarantees_and_flags(view, contests))
        };
    }
    html! {
        h1 { (headline(contests)) }
        @for line in capacity_lines(contests) { p.verdict { (line) } }
        p.lede { (fairness(contests)) }
        @if cells.len() > 1 { (answer::contents(&cells)) }
        @for cell in cells {
            @if with_details {
                (answer::cell(view, cell, ""))
                (sweeps::sweeps(view, cell))
                @for contest in cell { (details::case(view, contest)) }
                (conditions::storage(cell))
            } @else {
                (answer::cell(view, cell, &cell_page(cell)))
            }
        }
        (conditions::guarantees_and_flags(view, contests))
    }
}
