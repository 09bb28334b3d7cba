//! A workload file: the operations on the user's records.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use toml::Value;

use super::keys::Keys;
use super::values::from_toml;
use crate::evidence::read_small;
use crate::model::{KeyDistribution, Mix, MixKind, MixOperation};
use crate::workload::custom::Spec;

pub struct WorkloadFile {
    pub data: Option<PathBuf>,
    pub records: Option<u64>,
    /// It has no sample yet.
    pub mix: Mix,
}

impl Default for WorkloadFile {
    /// What `--data` alone means.
    fn default() -> WorkloadFile {
        let shares = [(MixKind::Read, 80.0), (MixKind::Update, 15.0), (MixKind::Insert, 5.0)];
        let operations = shares.map(|(kind, share)| MixOperation::new(kind, share)).into();
        WorkloadFile {
            data: None,
            records: None,
            mix: Mix { keys: KeyDistribution::Uniform, operations, sample: 0 },
        }
    }
}

impl WorkloadFile {
    pub fn read(path: &Path) -> Result<WorkloadFile> {
        let read = || {
            let keys = Keys::of(
                from_toml(&read_small(path)?)?,
                &["data", "records", "keys", "operation"],
            )?;
            let tables = keys.0.get("operation").and_then(Value::as_array);
            let tables =
                tables.context("it needs an [[operation]], with two brackets on each side")?;
            let mut operations = Vec::new();
            for (number, table) in (1..).zip(tables) {
                operations.push(
                    operation(table, tables.len() == 1)
                        .with_context(|| format!("operation {number}"))?,
                );
            }
            operations.retain(|operation| operation.share != 0.0);
            let distribution = keys.word("keys", KeyDistribution::ALL, KeyDistribution::name)?;
            let mix = Mix { keys: distribution.unwrap_or_default(), operations, sample: 0 };
            Spec::read(&mix)?;
            let data = keys.text("data")?.map(|name| path.with_file_name("").join(name));
            anyhow::Ok(WorkloadFile { data, records: keys.count("records")?, mix })
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }
}

fn operation(table: &Value, is_alone: bool) -> Result<MixOperation> {
    let table = table.as_table().context("it is not a table")?;
    let keys = Keys::of(table.clone(), &["do", "share", "field", "order", "limit"])?;
    let share = match keys.0.get("share") {
        Some(Value::Integer(share)) => Some(*share as f64),
        Some(Value::String(share)) => share.trim().trim_end_matches('%').trim().parse().ok(),
        Some(share) => share.as_float(),
        None => is_alone.then_some(1.0),
    };
    Ok(MixOperation {
        kind: keys
            .word("do", MixKind::ALL, MixKind::name)?
            .context("it needs a `do`, such as \"read\"")?,
        share: share.context("it needs a number as its `share`")?,
        field: keys.text("field")?,
        order: keys.text("order")?,
        limit: keys.count("limit")?,
    })
}
