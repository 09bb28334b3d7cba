use std::path::PathBuf;

use anyhow::anyhow;
use clap::Args;

use super::verify::{AllowedSigners, open};
use super::{Exit, Failure, print};
use crate::analysis::Entry;
use crate::model::one_line;
use crate::report;

#[derive(Args)]
pub struct Arguments {
    /// A run or a cohort
    dir: PathBuf,
    /// Only this target
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// Only this case
    #[arg(long, value_name = "NAME")]
    case: Option<String>,
}

/// Where there are several cases, a line that begins with `#` names each.
pub fn export(Arguments { dir, target, case }: Arguments) -> Exit {
    let folders = open(&[dir], &AllowedSigners::default())?;
    let cells = folders.iter().flat_map(|folder| &folder.runs).flat_map(|run| &run.cells);
    let fits = |wanted: &Option<String>, name: &str| {
        wanted.as_ref().is_none_or(|wanted| wanted.trim().eq_ignore_ascii_case(name))
    };
    let mut entries: Vec<Entry> = cells.flat_map(Entry::of_cell).collect();
    entries.retain(|entry| entry.total.is_some());
    entries.retain(|e| fits(&target, &e.result().target) && fits(&case, &e.result().case));
    if entries.is_empty() {
        return Err(Failure::BadInput(anyhow!("no such case has figures")));
    }
    let mut text = String::new();
    for entry in &entries {
        let result = entry.result();
        let name = one_line(&result.name());
        text.extend((entries.len() > 1).then(|| format!("# {name}\n")));
        text += &report::ycsb(entry);
    }
    print(&text)
}
