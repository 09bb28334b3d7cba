//! The static site: pages that open from disk, Markdown, CSV and the signed originals.

mod activity;
mod answer;
mod card;
mod chart;
mod conditions;
mod details;
mod evidence;
mod history;
mod markdown;
mod page;
mod plots;
mod recall;
mod reproductions;
mod sheet;
mod source;
mod spreadsheet;
mod sweeps;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use maud::{Markup, html};

use super::conclusions::{capacity_lines, fairness, headline};
use super::sentences;
use crate::analysis::Contest;
use crate::evidence::{Key, Problems, SITE, Verification, write_site};
use crate::image::sha256;
use crate::model::Release;
use page::page;
use source::Principals;
use view::{SiteView, cell_page};

/// Everything that a report holds, made before anything is written.
pub struct StaticSite<'a> {
    pub headline: String,
    pages: Vec<(String, String)>,
    sources: Vec<(String, &'a Verification)>,
    principals: Principals,
}

impl<'a> StaticSite<'a> {
    pub fn new(folders: &'a [Verification]) -> Result<StaticSite<'a>> {
        let named = |of: &Verification| of.fingerprint.clone().zip(of.principal.clone());
        StaticSite::draw(folders, folders.iter().filter_map(named).collect())
    }

    /// Nothing but the arguments may decide a page, or `verify` could not draw it again.
    fn draw(folders: &'a [Verification], principals: Principals) -> Result<StaticSite<'a>> {
        let sources = source::placed(folders)?;
        let runs = source::runs(folders, &principals);
        let cells = runs.iter().flat_map(|run| &run.verified.plan.cells);
        let targets: BTreeSet<_> = cells.map(|cell| &cell.target).collect();
        let repeats = reproductions::repeats(&runs);
        let repeats = Vec::from_iter(&repeats);
        let view = SiteView::of(&runs, &targets)?;
        let answer = view.answer();
        let headline = match &answer {
            _ if view.is_history() => super::history::headline(&view.histories),
            Some(answer) => sentences::headline(answer),
            None => headline(&view.contests),
        };
        let stamp = evidence::stamp(&view);
        // With several cells, each has its charts on a page of its own.
        let several = view.cells().count() > 1 && answer.is_none();
        let histories = |most, is_top| history::section(&runs, &view.histories, most, is_top);
        let index = html! {
            (reproductions::notices(&repeats))
            @if view.is_history() {
                h1 { (headline) }
                (histories(history::FEW, true))
                section { p.divider { "The latest results" } }
            }
            (body(&view, &view.contests, !several))
            @if !view.is_history() && !view.histories.is_empty() { (histories(history::FEW, false)) }
            (evidence::overview(&view))
        };
        let mut pages = vec![("index.html".into(), page(&headline, &stamp, index))];
        for cell in view.cells().filter(|_| several) {
            let title = cell[0].cell.to_string();
            pages.push((cell_page(cell), page(&title, &stamp, body(&view, cell, true))));
        }
        if view.histories.len() > history::FEW {
            pages.push((
                history::PAGE.into(),
                page("History", &stamp, histories(usize::MAX, false)),
            ));
        }
        for run in &runs {
            let own = SiteView::of(std::slice::from_ref(run), &targets)?;
            let title = format!("Run {}", run.verified.plan.run);
            let repeats = Vec::from_iter(repeats.iter().copied().filter(|of| of.concerns(run)));
            let all = html! {
                (reproductions::notices(&repeats))
                (body(&own, &own.contests, true))
                (reproductions::details(&repeats, run))
                (evidence::run(&own, run))
            };
            pages.push((run.page.clone(), page(&title, &format!("{title} alone"), all)));
        }
        pages.push(("report.md".into(), markdown::markdown(&view, &repeats)));
        pages.push(("results.csv".into(), spreadsheet::csv(&view.contests)?));
        if !view.histories.is_empty() {
            pages.push(("history.csv".into(), spreadsheet::history_csv(&view.histories)?));
        }
        Ok(StaticSite { headline, pages, sources, principals })
    }

    /// Makes `root`, which must not exist.
    pub fn write(self, root: &Path, key: Key) -> Result<()> {
        write_site(root, key, &self.pages, &self.sources, self.principals)
    }
}

/// Draws a sound site again from its evidence. One that says this release drew it must be the same.
pub fn check_pages(found: &mut Verification) {
    let Some(site) = found.site.as_ref().filter(|_| found.problems.is_empty()) else { return };
    let mut problems = Problems::new();
    match StaticSite::draw(&found.sources, site.principals.clone()) {
        Err(error) => drop(problems.insert(SITE.into(), format!("cannot be drawn: {error:#}"))),
        Ok(drawn) => {
            let pages = drawn.pages.iter().map(|(name, text)| (name, sha256(text.as_bytes())));
            let pages: BTreeMap<_, _> = pages.collect();
            let places: BTreeSet<_> =
                drawn.sources.iter().map(|(place, _)| Path::new(place)).collect();
            if !drawn.sources.iter().map(|(place, _)| place).eq(&site.sources) {
                problems.insert(SITE.into(), "has its evidence where the pages do not".into());
            }
            let is_original = |name: &str| {
                let mut folders = Path::new(name).ancestors();
                folders.any(|folder| places.contains(folder))
            };
            let stated = site.files.keys().filter(|name| !is_original(name));
            for name in stated.chain(pages.keys().copied()) {
                if site.files.get(name) != pages.get(name) {
                    problems.insert(name.clone(), "is not what the evidence gives".into());
                }
            }
        }
    }
    found.is_redrawn = problems.is_empty();
    if site.drawn_by == Release::current() {
        found.reject(problems);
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
        @if contests.iter().any(|contest| contest.rows.len() > 1) { p.lede { (fairness(contests)) } }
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
