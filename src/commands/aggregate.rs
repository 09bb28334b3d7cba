use std::path::PathBuf;

use clap::Args;

use super::launch::check_new;
use super::{Exit, Failure, print, quoted};
use crate::analysis;
use crate::database::Registry;
use crate::evidence::{self, Key, Signers};
use crate::plan::{PlanFile, check_label};
use crate::report;

#[derive(Args)]
pub struct Arguments {
    /// The run of each job
    #[arg(value_name = "DIR", required = true)]
    runs: Vec<PathBuf>,
    /// The plan that the runs must fulfil
    #[arg(long, value_name = "FILE")]
    plan: PathBuf,
    /// The cohort's folder, which must not exist
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// The keys whose runs are accepted [default: only the signing key]
    #[arg(long, value_name = "ALLOWED_SIGNERS")]
    signers: Option<PathBuf>,
    /// An OpenSSH Ed25519 key to sign with [default: one made on first use]
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// A note to keep with the cohort
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
}

pub fn aggregate(arguments: Arguments, registry: &Registry) -> Exit {
    let Arguments { runs, plan, output, signers, key, label } = arguments;
    let read = || {
        check_new(&output)?;
        label.as_deref().map_or(Ok(()), |label| check_label("--label", label))?;
        let jobs = PlanFile::read(&plan, registry)?.every_job();
        let signers = signers.as_deref().map(Signers::read).transpose()?;
        let key = Key::open(key.as_deref())?;
        let signers = signers.unwrap_or_else(|| Signers::only(&key));
        let verify = |run: &PathBuf| evidence::verify(run, Some(&signers));
        Ok((jobs, key, runs.iter().map(verify).collect::<Result<Vec<_>, _>>()?))
    };
    let (jobs, key, inputs) = read().map_err(Failure::BadInput)?;
    match analysis::aggregate(&inputs, &jobs, label) {
        Ok(cohort) => {
            evidence::write_cohort(&output, key, &cohort, &inputs)?;
            let said = report::cohort(&cohort);
            let word = quoted(&output);
            print(&format!("{said}Cohort: {word}\nCheck it: dbassay verify {word}\n"))
        }
        Err(problems) => print(&report::rejection(&problems)).and(Ok(1)),
    }
}
