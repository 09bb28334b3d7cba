use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Error, Result, bail, ensure};
use clap::Args;

use super::verify::{AllowedSigners, open};
use super::{Exit, Failure, print, print_json, quoted};
use crate::analysis::{CasePair, Entry, Gate, entries, pairs};
use crate::evidence::Verification;
use crate::model::{Cell, lookup, one_line};
use crate::plan::ThresholdOptions;
use crate::report::{self, signer};

#[derive(Args)]
pub struct Arguments {
    /// The baseline: a run or a cohort
    a: PathBuf,
    /// What is held against it
    b: PathBuf,
    /// One target for both sides, or A's and B's [default: each side's only one, or each with itself]
    #[arg(long, value_name = "NAME[,NAME]", value_delimiter = ',')]
    target: Vec<String>,
    /// Only these cells
    #[arg(long, value_name = "FAMILY/rfN", value_delimiter = ',')]
    cell: Vec<Cell>,
    /// Only these cases
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    case: Vec<String>,
    #[command(flatten)]
    thresholds: ThresholdOptions,
    /// More runs, to pool with A as repetitions
    #[arg(long, value_name = "DIR", num_args = 1..)]
    pool_a: Vec<PathBuf>,
    /// More runs, to pool with B as repetitions
    #[arg(long, value_name = "DIR", num_args = 1..)]
    pool_b: Vec<PathBuf>,
    #[command(flatten)]
    signers: AllowedSigners,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn compare(arguments: Arguments) -> Exit {
    let with_pool = |first: &PathBuf, pool: &[PathBuf]| {
        open(&[std::slice::from_ref(first), pool].concat(), &arguments.signers)
    };
    let a = with_pool(&arguments.a, &arguments.pool_a)?;
    let b = with_pool(&arguments.b, &arguments.pool_b)?;
    let sides = [side(&a)?, side(&b)?];
    let pairs = arguments.select([&sides[0], &sides[1]]).map_err(Failure::BadInput)?;
    let gate = Gate::of(&pairs, arguments.thresholds.get());

    let mut signed = Vec::new();
    for (name, folders) in [("A", &a), ("B", &b)] {
        let line =
            |of: &Verification| format!("{name}: {}, signed by {}", quoted(&of.root), signer(of));
        signed.extend(folders.iter().map(line));
    }
    if arguments.json {
        print_json(&report::comparison_json(&signed, &pairs, gate.as_ref()))?;
    } else {
        print(&report::comparison(&signed, &pairs, gate.as_ref()))?;
    }
    Ok(gate.as_ref().map_or(0, Gate::exit_status))
}

fn side(folders: &[Verification]) -> Result<Vec<Entry<'_>>, Failure> {
    let runs = folders.iter().flat_map(|folder| &folder.runs);
    entries(&runs.collect::<Vec<_>>()).map_err(Failure::BadInput)
}

impl Arguments {
    fn select<'a>(&self, sides: [&'a [Entry<'a>]; 2]) -> Result<Vec<CasePair<'a>>> {
        let targets = self.targets(sides)?;
        let mut all = pairs(sides, &targets);
        let names = Vec::from_iter(all.iter().map(|pair| pair.case).collect::<BTreeSet<_>>());
        let cases =
            self.case.iter().map(|typed| lookup("case", typed, &names, |name| name).copied());
        let cases: Vec<&str> = cases.collect::<Result<_, _>>().map_err(Error::msg)?;
        for cell in &self.cell {
            ensure!(all.iter().any(|pair| pair.cell == cell), "neither A nor B has {cell}");
        }
        all.retain(|pair| self.cell.is_empty() || self.cell.contains(pair.cell));
        all.retain(|pair| cases.is_empty() || cases.contains(&pair.case));
        ensure!(!all.is_empty(), "none of these cases is in these cells");
        ensure!(
            !all.iter().any(CasePair::is_with_itself),
            "A and B hold the same results; name two runs, or two targets with --target A,B"
        );
        Ok(all)
    }

    fn targets<'a>(&self, sides: [&'a [Entry<'a>]; 2]) -> Result<Vec<[&'a str; 2]>> {
        let [a, b] = sides.map(|side| {
            let names = side.iter().map(|entry| entry.result().target.as_str());
            Vec::from_iter(names.collect::<BTreeSet<_>>())
        });
        let find = |what, typed: &str, names: &[&'a str]| {
            lookup(what, typed, names, |name| name)
                .copied()
                .map_err(|why| Error::msg(one_line(&why)))
        };
        Ok(match (self.target.as_slice(), a.as_slice(), b.as_slice()) {
            ([of_a @ of_b] | [of_a, of_b], ..) => {
                vec![[find("target in A", of_a, &a)?, find("target in B", of_b, &b)?]]
            }
            ([], [of_a], [of_b]) => vec![[*of_a, *of_b]],
            // A target that only one side has must not go unnoticed.
            ([], ..) if a.iter().any(|name| b.contains(name)) => {
                BTreeSet::from_iter(a.iter().chain(&b)).into_iter().map(|name| [*name; 2]).collect()
            }
            ([], ..) => bail!(
                "A has {} and B has {}; pick one of each with --target A,B",
                one_line(&a.join(", ")),
                one_line(&b.join(", "))
            ),
            _ => bail!("--target takes one name for both sides, or A's and B's"),
        })
    }
}
