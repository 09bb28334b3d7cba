//! What can be measured: cells, cases and targets, with the reason for each gap.

use std::collections::BTreeMap;

use serde::Serialize;

use super::table::{count, row, table};
use super::words::{distinct, listed};
use crate::database::{ABSENT, Info, Registry, case_gap, cell_gap, query_gap};
use crate::model::{Cell, Gap, INVENTORY, Inventory, Profile, Status};
use crate::workload;

#[derive(Serialize)]
pub struct Catalogue {
    #[serde(flatten)]
    inventory: &'static Inventory,
    cells: Vec<Cell>,
    targets: Vec<Target>,
}

#[derive(Serialize)]
struct Target {
    name: &'static str,
    about: &'static str,
    /// By cell. Every other cell can be run.
    gaps: BTreeMap<String, Gap>,
    /// Why the steps of a session that query are left out, if they are.
    query_gap: Option<Gap>,
    /// Single cases of other families, such as `vector ivfflat`.
    case_gaps: BTreeMap<String, Gap>,
}

impl Target {
    /// Each with the work that it concerns.
    fn reasons(&self) -> Vec<Vec<String>> {
        let cells = self.gaps.iter().map(|(cell, gap)| {
            let family = cell.split('/').next().unwrap_or_default();
            let shares =
                |cell: &str| self.gaps.get(cell).is_some_and(|other| other.reason == gap.reason);
            match (shares(&format!("{family}/rf1")), shares("doc/rf3") && !shares("doc/rf1")) {
                (true, _) => (family, gap),
                (_, true) => ("rf3", gap),
                _ => (cell.as_str(), gap),
            }
        });
        let all = cells.chain(self.case_gaps.iter().map(|(case, gap)| (case.as_str(), gap)));
        let all: Vec<_> = all.filter(|(_, gap)| gap.status == Status::Unavailable).collect();
        let line = |reason: &String| {
            let work =
                distinct(all.iter().filter(|found| found.1.reason == *reason).map(|found| found.0));
            row([self.name, &format!("{}: {reason}", work.join(", "))])
        };
        distinct(all.iter().map(|found| &found.1.reason)).into_iter().map(line).collect()
    }
}

impl Catalogue {
    pub fn of(registry: &Registry) -> Catalogue {
        let cells = INVENTORY
            .families
            .iter()
            .flat_map(|family| Cell::NODE_COUNTS.map(|nodes| Cell { family: family.name, nodes }));
        let cells: Vec<Cell> =
            cells.filter(|cell| cell.is_replicated() || !cell.is_gate()).collect();
        let targets = registry.listed().map(|database| {
            let gaps =
                cells.iter().filter_map(|cell| Some((cell.to_string(), cell_gap(database, cell)?)));
            let mut case_gaps = BTreeMap::new();
            for family in &INVENTORY.families {
                let runs = cell_gap(database, &Cell { family: family.name, nodes: 1 }).is_none()
                    || cell_gap(database, &Cell { family: family.name, nodes: 3 }).is_none();
                for case in family.cases.iter().filter(|case| runs && case.step.is_none()) {
                    let usual = workload::usual(family.name, Profile::Smoke, case);
                    let gap = case_gap(database, family.name, &usual);
                    case_gaps
                        .extend(gap.map(|gap| (format!("{} {}", family.name, case.name), gap)));
                }
            }
            let Info { name, about, .. } = database.info();
            Target { name, about, gaps: gaps.collect(), query_gap: query_gap(database), case_gaps }
        });
        Catalogue { inventory: &INVENTORY, targets: targets.collect(), cells }
    }

    pub fn text(&self) -> String {
        let targets: Vec<_> =
            self.targets.iter().map(|target| row([target.name, target.about])).collect();
        let absent = listed(ABSENT.iter().map(|absent| absent.0));
        let mut text = format!(
            "Targets\n{}\nA target file adds any other. {absent} may be named too, and are all gaps.\n\nCells\n",
            table(&targets, 0..0)
        );

        let names = self.targets.iter().map(|target| target.name.into());
        let mut rows = vec![[String::new()].into_iter().chain(names).collect::<Vec<_>>()];
        for cell in &self.cells {
            let name = cell.to_string();
            let states = self.targets.iter().map(|target| match target.gaps.get(&name) {
                Some(gap) => gap.status.name(),
                None if cell.is_session() && target.query_gap.is_some() => "by key only",
                None => "yes",
            });
            rows.push([name.as_str()].into_iter().chain(states).map(String::from).collect());
        }
        text += &table(&rows, 0..0);
        text +=
            "\nWhy a database is unavailable (not-implemented means that dbassay has no adapter)\n";
        text += &table(&self.targets.iter().flat_map(Target::reasons).collect::<Vec<_>>(), 0..0);

        for family in &self.inventory.families {
            let cases: Vec<_> =
                family.cases.iter().map(|case| row([&case.name, &case.about])).collect();
            let mut sizes = vec![row(["profile", "N records", "M operations"])];
            sizes.extend(family.sizes.iter().map(|(profile, size)| {
                let timed = size.seconds.map(|seconds| {
                    format!(
                        "{seconds} s {}",
                        if family.fixed_load.is_none() { "of the rate" } else { "a stretch" }
                    )
                });
                row([
                    profile.name(),
                    &count(size.records),
                    &timed.unwrap_or(count(size.operations)),
                ])
            }));
            text += &format!(
                "\n{}: {}\n{}\n{}",
                family.name,
                family.about,
                table(&cases, 0..0),
                table(&sizes, 1..3)
            );
        }
        text
    }
}
