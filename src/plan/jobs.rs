//! A plan file, and the jobs that it is split into.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Error, Result, ensure};
use serde::Deserialize;

use super::argument::beside;
use super::cells::{distinct, expand_all, select};
use super::selection::{LoadOptions, Selection};
use super::stock::stock_gap;
use super::values::{flush_choice, from_toml, profile, time};
use crate::database::Registry;
use crate::evidence::read_small;
use crate::image::{Lock, sha256};
use crate::model::{Cell, FlushChoice, Job, PlannedCell, PlannedJob, Profile};

const LONGEST_LIST: usize = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    targets: Vec<String>,
    measure: Vec<Measure>,
    gate: Option<Gate>,
    flush_control: Option<String>,
}

/// Requires the heavy-load gate of each target that has it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Gate {
    profile: String,
    records: Option<u64>,
    operations: Option<u64>,
    clients: Option<u32>,
}

/// The options of `run`, under the same names.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Measure {
    cells: Vec<Cell>,
    profile: String,
    #[serde(default)]
    cases: Vec<String>,
    #[serde(default)]
    clients: Vec<u32>,
    records: Option<u64>,
    operations: Option<u64>,
    repetitions: Option<u32>,
    seed: Option<u64>,
    #[serde(default)]
    rates: Vec<u64>,
    duration: Option<String>,
    backlog: Option<String>,
    find_rate: Option<String>,
}

#[derive(Clone, Copy)]
pub enum JobSplit {
    /// A job for each database and node count.
    Target,
    /// A job for each cell, so that all its databases meet the same machine.
    Cell,
}

pub struct PlanFile {
    entries: Vec<JobCell>,
    flush_control: Option<FlushChoice>,
    sha256: String,
}

struct JobCell {
    cell: PlannedCell,
    image: Option<&'static str>,
    /// A run holds a cell only once, so at a further profile it needs a job of its own.
    further: Option<Profile>,
}

impl PlanFile {
    pub fn read(path: &Path, registry: &Registry) -> Result<PlanFile> {
        read_small(path)
            .and_then(|text| PlanFile::parse(&text, &path.with_file_name(""), registry))
            .with_context(|| format!("cannot use {} as a plan", path.display()))
    }

    fn parse(text: &str, base: &Path, registry: &Registry) -> Result<PlanFile> {
        let file: File = from_toml(text)?;
        check_length("targets", file.targets.len(), 1)?;
        check_length("measure", file.measure.len(), 1)?;
        let targets = Vec::from_iter(file.targets.iter().map(|target| beside(base, target)));
        let mut entries = Vec::new();
        let mut seen = Vec::new();
        for (number, measure) in (1..).zip(&file.measure) {
            let added = measure.entries(&targets, &mut seen, registry);
            entries.extend(added.with_context(|| format!("[[measure]] number {number}"))?);
        }
        if let Some(gate) = &file.gate {
            let gates = gate.entries(&targets, registry).context("[gate]")?;
            entries.extend(gates);
        }
        // A session must have the servers to itself first.
        entries.sort_by_key(|entry| !entry.cell.cell.is_session());
        let cells: Vec<_> = entries.iter().map(|entry| &entry.cell).collect();
        let flush_control = file.flush_control.as_deref().map(flush_choice).transpose();
        let flush_control = flush_control.map_err(Error::msg).context("flush_control")?;
        let sha256 = sha256(&serde_json::to_vec(&(cells, flush_control))?);
        Ok(PlanFile { entries, flush_control, sha256 })
    }

    pub fn jobs(&self, split: JobSplit) -> Vec<PlannedJob> {
        let mut entries: Vec<&JobCell> = self.entries.iter().collect();
        if let JobSplit::Target = split {
            entries.sort_by_key(|JobCell { cell, .. }| {
                let target = self.entries.iter().position(|first| first.cell.target == cell.target);
                (target, cell.cell.nodes)
            });
        }
        let names = distinct(entries.iter().map(|entry| entry.job(split)).collect(), String::clone);
        let planned = |name: &String| {
            let own = entries.iter().filter(|entry| entry.job(split) == *name);
            let images: BTreeSet<_> = own.clone().filter_map(|entry| entry.image).collect();
            let name = name.clone();
            let plan_sha256 = self.sha256.clone();
            PlannedJob {
                job: Job { name, plan_sha256, jobs: names.clone() },
                images: images.into_iter().map(String::from).collect(),
                flush_control: self.flush_control,
                cells: own.map(|entry| entry.cell.clone()).collect(),
            }
        };
        names.iter().map(planned).collect()
    }

    /// The jobs of both splits. Their names tell them apart.
    pub fn every_job(&self) -> Vec<PlannedJob> {
        [JobSplit::Target, JobSplit::Cell].into_iter().flat_map(|split| self.jobs(split)).collect()
    }
}

impl Measure {
    /// `seen` holds the cells that the file has named so far.
    fn entries(
        &self,
        targets: &[String],
        seen: &mut Vec<(Cell, Profile)>,
        registry: &Registry,
    ) -> Result<Vec<JobCell>> {
        check_length("cells", self.cells.len(), 1)?;
        check_length("cases", self.cases.len(), 0)?;
        check_length("clients", self.clients.len(), 0)?;
        check_length("rates", self.rates.len(), 0)?;
        let time =
            |text: &Option<String>| text.as_deref().map(time).transpose().map_err(Error::msg);
        let load = LoadOptions {
            rates: self.rates.clone(),
            duration: time(&self.duration)?,
            backlog: time(&self.backlog)?,
            find_rate: time(&self.find_rate)?,
        };
        let profile = profile(&self.profile).map_err(Error::msg)?;
        let mut entries = Vec::new();
        for cell in &self.cells {
            ensure!(
                !cell.is_gate(),
                "the heavy-load gate runs alone; require it with a [gate] table"
            );
            ensure!(
                !seen.contains(&(cell.clone(), profile)),
                "{cell} is planned twice at {profile}"
            );
            let further = seen.iter().any(|(earlier, _)| earlier == cell).then_some(profile);
            seen.push((cell.clone(), profile));
            let selection = Selection {
                cells: vec![cell.clone()],
                profile: Some(profile),
                cases: self.cases.clone(),
                clients: self.clients.clone(),
                records: self.records,
                operations: self.operations,
                repetitions: self.repetitions,
                seed: self.seed,
                load: load.clone(),
                ..Selection::default()
            };
            for cell in
                select(&selection, targets, None, registry).with_context(|| cell.to_string())?
            {
                entries.push(JobCell::of(cell, further, registry)?);
            }
        }
        Ok(entries)
    }
}

impl Gate {
    fn entries(&self, targets: &[String], registry: &Registry) -> Result<Vec<JobCell>> {
        let selection = Selection {
            cells: vec!["heavy/rf3".parse().map_err(Error::msg)?],
            profile: Some(profile(&self.profile).map_err(Error::msg)?),
            records: self.records,
            operations: self.operations,
            clients: self.clients.into_iter().collect(),
            ..Selection::default()
        };
        let mut gates = Vec::new();
        // One at a time, since a gate runs alone.
        for target in distinct(expand_all(targets, registry), String::clone) {
            for cell in select(&selection, &[target], None, registry)? {
                gates.push(JobCell::of(cell, None, registry)?);
            }
        }
        gates.retain(|gate| gate.cell.gap.is_none());
        let gates = distinct(gates, |gate| gate.cell.target.clone());
        ensure!(!gates.is_empty(), "none of the targets has heavy/rf3");
        Ok(gates)
    }
}

impl JobCell {
    fn of(mut cell: PlannedCell, further: Option<Profile>, registry: &Registry) -> Result<JobCell> {
        // A plan can give no server of the user's.
        cell.gap = cell.gap.clone().or(stock_gap(registry, &cell)?);
        let image = registry.lock_of(&cell)?.filter(Lock::is_embedded).map(|lock| lock.name);
        Ok(JobCell { image: image.filter(|_| cell.gap.is_none()), cell, further })
    }

    fn job(&self, split: JobSplit) -> String {
        let PlannedCell { target, cell, .. } = &self.cell;
        let subject = match split {
            _ if cell.is_gate() => return format!("gate-{target}"),
            JobSplit::Target => target.as_str(),
            JobSplit::Cell => cell.family.name(),
        };
        let suffix = self.further.map(|profile| format!("-{profile}")).unwrap_or_default();
        format!("{subject}-rf{}{suffix}", cell.nodes)
    }
}

fn check_length(key: &str, length: usize, least: usize) -> Result<()> {
    ensure!(
        (least..=LONGEST_LIST).contains(&length),
        "`{key}` must have from {least} to {LONGEST_LIST} entries"
    );
    Ok(())
}
