//! From the options of `versus` to a request.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;

use super::argument::Argument;
use super::cells::cells_of;
use super::lineup::{Lineup, Values};
use super::request::Request;
use super::selection::{Selection, Turns};
use super::values::{percent, percent_lost, time};
use crate::database::Registry;
use crate::judge::check_versus;
use crate::model::{Cell, INVENTORY, PlannedCell, Thresholds, TurnKind, Versus};

#[derive(Args)]
#[command(next_help_heading = "Comparing")]
pub struct VersusOptions {
    /// A target, a target file or a URL, then any of --set, --programs, --image, --setup, --url and --name, all in
    /// one argument. The first is the baseline
    #[arg(value_name = "CONTENDER", help_heading = "Arguments")]
    pub contenders: Vec<String>,
    /// A contender that has {NAME} runs with each of the values in its place; may be repeated
    #[arg(long = "parameter-list", short = 'L', num_args = 2, value_names = ["NAME", "VALUE,…"])]
    #[arg(allow_hyphen_values = true)]
    lists: Vec<String>,
    /// Go on until each ratio is known within this much [default: 10]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    precision: Option<f64>,
    /// Or until this time is spent [default: 5min]
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "repetitions")]
    budget: Option<Duration>,
    #[command(flatten)]
    thresholds: ThresholdOptions,
}

#[derive(Args)]
pub struct ThresholdOptions {
    /// Exit 1 if a loss of more speed than this is sure, 0 if it is ruled out, and else 3
    #[arg(long, value_name = "PERCENT", value_parser = percent_lost)]
    threshold: Option<f64>,
    /// The same for a rise of the p99
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    p99_threshold: Option<f64>,
}

impl ThresholdOptions {
    pub fn get(&self) -> Thresholds {
        Thresholds { percent: self.threshold, p99_percent: self.p99_threshold }
    }
}

impl VersusOptions {
    /// The contenders' paths are relative to `base`.
    pub fn request(
        &self,
        mut selection: Selection,
        base: &Path,
        registry: &Registry,
    ) -> Result<Request> {
        let split = |(number, text): (usize, &String)| {
            Argument::split(text, &selection.settings)
                .with_context(|| format!("contender {number}"))
        };
        let arguments = (1..).zip(&self.contenders).map(split).collect::<Result<Vec<_>>>()?;
        let lists = self.lists.chunks(2).map(|pair| Values::of(&pair[0], &pair[1]));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        let Lineup { contenders, sources, list } = Lineup::of(&arguments, &lists, base, registry)?;

        let usual = &INVENTORY.versus;
        selection.turns = Turns::Rounds;
        if selection.cells.is_empty() {
            selection.cells = selection.user_work.implied_cells();
        }
        if selection.cells.is_empty() {
            selection.cells.push(Cell { nodes: 1, ..Cell::default() });
            if selection.cases.is_empty() {
                selection.cases.clone_from(&usual.cases);
            }
        }
        ensure!(
            !selection.cells.iter().any(Cell::is_gate),
            "the heavy-load gate publishes no timings, so there is nothing to compare"
        );
        let budget = self.budget.unwrap_or(Duration::from_secs(usual.budget_seconds));
        let versus = Versus {
            precision_percent: self.precision.unwrap_or(usual.precision_percent),
            budget_seconds: selection.repetitions.is_none().then_some(budget.as_secs_f64()),
            turns: TurnKind::Whole,
            thresholds: self.thresholds.get(),
            list,
        };
        check_versus(&versus)?;
        let cells = cells_of(&selection, &contenders)?;
        let setups = Vec::from_iter(contenders.into_iter().filter_map(|contender| contender.setup));
        let has_scripts =
            cells.iter().flat_map(|cell| &cell.cases).any(|case| case.parameters.scripts.is_some());
        ensure!(
            setups.is_empty() || has_scripts,
            "a contender's --setup is for a --script, or for workflows"
        );
        let files = [selection.user_work.files(), setups].concat();
        Ok(Request {
            cells,
            interleaved: true,
            versus: Some(versus),
            p99: selection.p99,
            files,
            sources,
            ..Request::default()
        })
    }
}

/// Every contender must do all of the work.
pub fn refuse_gaps<'a>(cells: impl Iterator<Item = &'a PlannedCell>) -> Result<()> {
    for cell in cells {
        let PlannedCell { target, cell: name, .. } = cell;
        if let Some(gap) = &cell.gap {
            bail!("{target} cannot run {name}: {}", gap.reason);
        }
        // Beside other faults, a power cut is left out where the machine cannot make one.
        let has_others = cell.cases.iter().any(|case| !case.parameters.cuts_power());
        let mut due =
            cell.cases.iter().filter(|case| !(has_others && case.parameters.cuts_power()));
        if let Some((case, gap)) = due.find_map(|case| Some((&case.case, case.gap.as_ref()?))) {
            let advice = if name.is_session() { "" } else { "; choose other cases with --case" };
            bail!("{target} cannot run {name} {case}: {}{advice}", gap.reason);
        }
    }
    Ok(())
}
