use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;

use super::{Exit, Failure, print, print_json, quoted};
use crate::analysis::check_finding;
use crate::evidence::{self, FINDING, MOST_RUNS, Problems, Signers, Verification};
use crate::report;

#[derive(Args)]
pub struct Arguments {
    /// Runs, cohorts and sites. Given a run and its reproduction, that verdict is derived again
    #[arg(value_name = "DIR", required = true)]
    dirs: Vec<PathBuf>,
    #[command(flatten)]
    signers: AllowedSigners,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args, Default)]
pub struct AllowedSigners {
    /// Accept only these keys; the format is ssh-keygen's
    #[arg(long, value_name = "ALLOWED_SIGNERS")]
    signers: Option<PathBuf>,
}

impl AllowedSigners {
    pub fn read(&self) -> Result<Option<Signers>, Failure> {
        self.signers.as_deref().map(Signers::read).transpose().map_err(Failure::BadInput)
    }
}

pub fn verify(Arguments { dirs, signers, json }: Arguments) -> Exit {
    let mut all = examine(&dirs, &signers)?;
    all.iter_mut().for_each(report::check_pages);
    match json {
        true => print_json(&report::verification_json(&all))?,
        false => print(&report::verification(&all))?,
    };
    Ok(all.iter().any(|found| !found.problems.is_empty()).into())
}

/// The runs and cohorts, with those of sites. Fails unless every folder verifies.
pub fn open(dirs: &[PathBuf], signers: &AllowedSigners) -> Result<Vec<Verification>, Failure> {
    let mut folders = Vec::new();
    for found in examine(dirs, signers)? {
        if !found.problems.is_empty() {
            let problems = report::verification(std::slice::from_ref(&found));
            let why = "does not verify, so nothing is drawn from it";
            return Err(anyhow!("{} {why}:\n{}", quoted(&found.root), problems.trim_end()).into());
        }
        folders.extend(if found.site.is_some() { found.sources } else { vec![found] });
    }
    Ok(folders)
}

fn examine(dirs: &[PathBuf], signers: &AllowedSigners) -> Result<Vec<Verification>, Failure> {
    let signers = signers.read()?;
    let mut all = Vec::new();
    let mut runs = dirs.len();
    for dir in dirs {
        if runs <= MOST_RUNS {
            let found = evidence::open(dir, signers.as_ref()).map_err(Failure::BadInput)?;
            runs += found.all_runs().count().saturating_sub(1);
            all.push(found);
        }
    }
    if runs > MOST_RUNS {
        let why = anyhow!("there may be {MOST_RUNS} runs, with those of cohorts and sites");
        return Err(Failure::BadInput(why));
    }
    let problems = Vec::from_iter(all.iter().map(|found| false_verdicts(found, &all)));
    all.iter_mut().zip(problems).for_each(|(found, problems)| found.reject(problems));
    Ok(all)
}

/// Of the reproductions in `found` whose originals are at hand.
fn false_verdicts(found: &Verification, all: &[Verification]) -> Problems {
    let problems = found.all_runs().filter_map(|again| {
        let named = &again.finding.as_ref()?.original;
        let original = all.iter().flat_map(Verification::all_runs).find(|run| run.is(named))?;
        let error = check_finding(original, again).err()?;
        let file = again.root.strip_prefix(&found.root).ok()?.join(FINDING);
        Some((file.display().to_string(), format!("{error:#}")))
    });
    problems.collect()
}
