//! Some runs, what follows from them, and where each thing lies in the site.

use std::collections::BTreeSet;

use anyhow::Result;

use super::chart::STYLES;
use super::source::{SiteRun, slug};
use crate::analysis::{
    Answer, Contest, Entry, History, Record, RunPart, Standing, contests, distinct,
};

pub struct SiteView<'a> {
    pub runs: &'a [SiteRun<'a>],
    pub contests: Vec<Contest<'a>>,
    pub histories: Vec<History<'a>>,
    /// The places of the runs that have a result in `contests`.
    pub current: BTreeSet<usize>,
    /// How many results are not in `contests`.
    pub outdated: usize,
    /// In the order of the plans.
    entries: Vec<Entry<'a>>,
    /// Of the whole site, so that a target looks the same on every page.
    targets: &'a BTreeSet<&'a String>,
}

impl<'a> SiteView<'a> {
    pub fn of(runs: &'a [SiteRun<'a>], targets: &'a BTreeSet<&'a String>) -> Result<SiteView<'a>> {
        let verified: Vec<_> = runs.iter().map(|run| run.verified).collect();
        let Record { histories, current: entries, outdated } = Record::of(&verified)?;
        let current = entries.iter().flat_map(|entry| &entry.parts).map(|part| part.run).collect();
        Ok(SiteView {
            contests: contests(entries.clone()),
            histories,
            current,
            outdated,
            entries,
            runs,
            targets,
        })
    }

    /// A run of `versus` on its own gives its answer. Among other runs, it is ranked like them.
    pub fn versus(&self) -> Option<&'a SiteRun<'a>> {
        let only = &self.runs[*self.current.first().filter(|_| self.current.len() == 1)?];
        only.verified.plan.versus.is_some().then_some(only)
    }

    pub fn answer(&self) -> Option<Answer<'_>> {
        Answer::of(&self.versus()?.verified.plan, &self.entries)
    }

    /// Whether the question is what changed, since no two targets are ranked against each other.
    /// A failure in the latest run is the greater news.
    pub fn is_history(&self) -> bool {
        let targets =
            self.entries.iter().filter(|entry| entry.total.is_some() && !entry.took_turns());
        self.histories.iter().any(History::can_show_a_change)
            && !self.entries.iter().any(|entry| entry.result().status.is_failure())
            && distinct(targets.map(|entry| &entry.result().target)).len() < 2
    }

    pub fn cells(&self) -> impl Iterator<Item = &[Contest<'a>]> {
        self.contests.chunk_by(|a, b| a.cell == b.cell)
    }

    /// The first run of each folder that was given.
    pub fn sources(&self) -> impl Iterator<Item = &'a SiteRun<'a>> {
        self.runs.chunk_by(|a, b| a.source_folder == b.source_folder).map(|runs| &runs[0])
    }

    pub fn style(&self, row: &Standing) -> usize {
        let target = &row.entry.result().target;
        let position = self.targets.iter().position(|name| *name == target).unwrap_or(0);
        // Two rows of one target must differ too.
        let shift = if row.name == *target { 0 } else { row.entry.parts[0].run };
        (position + shift * self.targets.len().min(STYLES - 1)) % STYLES
    }

    pub fn original(&self, RunPart { run, result, .. }: &RunPart) -> String {
        let cell = result.cell.folder();
        link(&format!("{}/{}/{cell}/{}.json", self.runs[*run].folder, result.target, result.case))
    }
}

pub fn cell_page(cell: &[Contest]) -> String {
    format!("cell-{}.html", slug(&cell[0].cell.to_string()))
}

pub fn anchor(contest: &Contest) -> String {
    slug(&format!("{}-{}", contest.cell, contest.case))
}

pub fn link(path: &str) -> String {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/-.".contains(&byte);
    path.bytes()
        .map(|b| if is_plain(b) { char::from(b).into() } else { format!("%{b:02X}") })
        .collect()
}
