//! What a run prints when it has ended.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::{Exit, print, print_json, quoted};
use crate::analysis::{Answer, Entry, Gate, pairs};
use crate::database::Registry;
use crate::evidence;
use crate::model::Plan;
use crate::plan::{Contender, is_toml};
use crate::report;
use crate::run::RunOutcome;

#[derive(Args, Default)]
#[command(next_help_heading = "The answer")]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Print a comment for a pull request, or write it to this file
    #[arg(long, value_name = "FILE")]
    markdown: Option<Option<PathBuf>>,
    #[arg(skip)]
    is_silent: bool,
}

impl Format {
    /// For a command that has its own way to tell the outcome.
    pub fn silent() -> Format {
        Format { is_silent: true, ..Format::default() }
    }

    pub fn file(&self) -> Option<&Path> {
        self.markdown.as_ref()?.as_deref()
    }

    /// So that minutes of measuring do not end in a file that cannot be written.
    pub fn check(&self, registry: &Registry) -> Result<()> {
        ensure!(
            !self.json || self.markdown != Some(None),
            "--json and --markdown both print; give --markdown a file"
        );
        let Some(file) = self.file() else { return Ok(()) };
        let text = file.to_string_lossy();
        let first = text.split_whitespace().next().unwrap_or_default();
        ensure!(
            !first.contains("://")
                && !is_toml(first)
                && Contender::of_target(first, registry).is_err(),
            "--markdown took a contender for its file; put it after the contenders"
        );
        let has_folder = std::path::absolute(file)?.parent().is_some_and(Path::is_dir);
        ensure!(has_folder && !file.is_dir(), "--markdown needs a file in a folder that exists");
        Ok(())
    }

    /// Returns the status of the gate, if there is one.
    pub fn show(
        &self,
        plan: &Plan,
        outcome: &RunOutcome,
        root: &Path,
        private: Option<&Path>,
    ) -> Exit {
        if self.is_silent {
            return Ok(0);
        }
        let entries = Entry::of_run(plan, &outcome.cells);
        let answer = Answer::of(plan, &entries).filter(|_| outcome.is_sealed);
        let folder = quoted(root);
        let mut text = match &answer {
            Some(answer) => format!("\n{}", report::answer(answer)),
            None => {
                let tables = report::results(&outcome.cells);
                format!(
                    "\n{tables}{}{}",
                    paired(plan, outcome, &entries),
                    report::capacities(&entries)
                )
            }
        };
        text += &format!("Results: {folder}\nCheck them: dbassay verify {folder}\n");
        if answer.is_some() {
            text += &format!("Draw them: dbassay report {folder} --output site\n");
        }
        if let Some(private) = private {
            text += &format!(
                "What the server said, unsigned and not for publishing: {}\n",
                quoted(private)
            );
        }
        if self.json || self.markdown == Some(None) {
            tracing::info!("{}", text.trim_end());
        } else {
            print(&text)?;
        }
        let Some(answer) = answer else { return Ok(0) };
        if self.json || self.markdown.is_some() {
            self.publish(root)?;
        }
        Ok(answer.gate.as_ref().map_or(0, Gate::exit_status))
    }

    /// From the signed files, which hold nothing that a server of the user's said.
    fn publish(&self, root: &Path) -> Exit {
        let found = evidence::verify(root, None)?;
        let run = found.verified().context("the new run does not verify")?;
        let entries = Entry::of_run(&run.plan, &run.cells);
        let answer = Answer::of(&run.plan, &entries).context("the run has no answer")?;
        let source = format!("Run {}, signed by {}", run.plan.run, run.fingerprint);
        if self.json {
            print_json(&report::answer_json(&answer, &source))?;
        }
        let comment = report::comment(&answer, &source);
        match &self.markdown {
            Some(Some(file)) => fs::write(file, comment)
                .with_context(|| format!("cannot write {}", file.display()))?,
            Some(None) => return print(&comment),
            None => {}
        }
        Ok(0)
    }
}

/// Each target that took turns, against the first.
fn paired(plan: &Plan, outcome: &RunOutcome, entries: &[Entry]) -> String {
    if !plan.interleaved || !outcome.is_sealed {
        return String::new();
    }
    let cells = &plan.cells;
    let others = cells[1..].iter().take_while(|cell| cell.cell == cells[0].cell);
    let targets: Vec<_> = others.map(|cell| [cells[0].target.as_str(), &cell.target]).collect();
    report::paired(&pairs([entries; 2], &targets))
}
