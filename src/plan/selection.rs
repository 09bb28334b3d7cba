//! What the user asked for, and the options that cannot go together.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::values::{
    is_prepared, is_toml, number, pair, profile, time, timeout, weighted, ycsb_case,
};
use super::vector_options::VectorOptions;
use super::workload_file::WorkloadFile;
use crate::model::{Cell, Family, INVENTORY, Profile};

#[derive(Args, Default)]
#[command(next_help_heading = "What to measure")]
pub struct Selection {
    /// A family, such as doc, or doc/rf3 for three nodes; `dbassay list` shows them
    #[arg(long = "cell", value_name = "FAMILY[/rf3]", value_delimiter = ',')]
    pub cells: Vec<Cell>,
    /// How much: smoke, standard or full [default: standard]
    #[arg(long, value_parser = profile)]
    pub profile: Option<Profile>,
    /// Only these cases
    #[arg(long = "case", value_name = "NAME,…", value_delimiter = ',')]
    pub cases: Vec<String>,
    #[command(flatten)]
    pub load: LoadOptions,
    /// How many clients; each count in a list is a case of its own [default: 16]
    #[arg(long, value_name = "N,…", value_delimiter = ',', value_parser = number::<u32>)]
    pub clients: Vec<u32>,
    /// Say how many of those clients, or of the rates, keep this latency at p99, such as 10ms
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "find_rate")]
    pub p99: Option<Duration>,
    /// The operations to measure, in place of the profile's
    #[arg(long, value_name = "N", value_parser = number::<u64>)]
    pub operations: Option<u64>,
    /// The records to load, in place of the profile's
    #[arg(long, value_name = "N", value_parser = number::<u64>)]
    pub records: Option<u64>,
    /// How often each case is run [default: 3, or 6 where targets take turns]
    #[arg(long, value_name = "N", value_parser = number::<u32>)]
    pub repetitions: Option<u32>,
    /// Decides the records and their order [default: 1729]
    #[arg(long, value_name = "N", value_parser = number::<u64>)]
    pub seed: Option<u64>,
    /// A server setting, which marks the results as tuned; may be repeated
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = pair)]
    #[arg(help_heading = "Comparing")]
    pub settings: Vec<(String, String)>,
    #[command(flatten)]
    pub user_work: UserWork,
    #[command(flatten)]
    pub vectors: VectorOptions,
    #[arg(skip)]
    pub turns: Turns,
}

/// Whether the targets take turns.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Turns {
    #[default]
    None,
    /// For a number of repetitions.
    Fixed,
    /// Until the answer is known.
    Rounds,
}

#[derive(Args, Clone, Default, PartialEq)]
#[group(id = "load")]
#[command(next_help_heading = "The load")]
pub struct LoadOptions {
    /// Run each case, or each rate, for this long, such as 15min
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub duration: Option<Duration>,
    /// Arrivals a second, answered or not; each rate in a list is a case of its own
    #[arg(long = "rate", value_name = "N,…", value_delimiter = ',', value_parser = number::<u64>)]
    pub rates: Vec<u64>,
    /// Search for the highest rate that holds with this latency at p99, such as 10ms
    #[arg(long, value_name = "P99", value_parser = time)]
    pub find_rate: Option<Duration>,
    /// How long an arrival may wait for a client before it is rejected [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = time)]
    pub backlog: Option<Duration>,
}

#[derive(Args, Default)]
#[group(id = "user_work")]
#[command(next_help_heading = "Your own work")]
pub struct UserWork {
    /// Your records as JSON Lines, a JSON array or CSV; for vector, a .npy or .fvecs file
    #[arg(long, value_name = "FILE")]
    pub data: Option<PathBuf>,
    /// A pgbench script for sql, or for workflow, which is published with the results; may be repeated
    #[arg(long = "script", value_name = "FILE[@WEIGHT]")]
    pub scripts: Vec<String>,
    /// A script that runs once before each repetition, in a schema of its own
    #[arg(long, value_name = "FILE")]
    pub setup: Option<PathBuf>,
    /// A variable for the scripts; may be repeated
    #[arg(long = "define", short = 'D', value_name = "NAME=VALUE", value_parser = pair)]
    pub defines: Vec<(String, String)>,
    /// simple or prepared [default: simple]
    #[arg(long = "protocol", short = 'M', value_name = "MODE", value_parser = is_prepared)]
    pub prepared: Option<bool>,
    /// How long a script or a workflow may take [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = timeout)]
    pub timeout: Option<Duration>,
    /// The operations of each client, in place of --operations
    #[arg(long, value_name = "N", value_parser = number::<u64>, conflicts_with = "operations")]
    pub operations_per_client: Option<u64>,
    /// Each client's unmeasured operations [default: 0 in sql, 2 in workflow]
    #[arg(long, value_name = "N", value_parser = number::<u64>)]
    pub warmup_per_client: Option<u64>,
    /// Keep every latency in the results
    #[arg(long)]
    pub raw_samples: bool,
    /// In workflow: the pause between two looks at an instance's status [default: 1]
    #[arg(long, value_name = "N", value_parser = number::<u32>)]
    pub poll_ms: Option<u32>,
    /// In workflow: the size of each HTTP request's body [default: 1024]
    #[arg(long, value_name = "N", value_parser = number::<u32>)]
    pub request_bytes: Option<u32>,
    /// In workflow: the size of each HTTP response's body [default: 1024]
    #[arg(long, value_name = "N", value_parser = number::<u32>)]
    pub response_bytes: Option<u32>,
    /// In workflow: how long the HTTP target waits before it answers [default: 0]
    #[arg(long, value_name = "N", value_parser = number::<u32>)]
    pub delay_ms: Option<u32>,
    /// A .toml file of operations on your records; for ycsb, a letter from a to f or a property file
    #[arg(long = "workload", value_name = "FILE|LETTER,…", value_delimiter = ',')]
    pub workloads: Vec<String>,
    /// In ycsb: a property, which takes the place of the file's; may be repeated
    #[arg(long = "property", short = 'p', value_name = "NAME=VALUE", value_parser = pair)]
    pub properties: Vec<(String, String)>,
}

impl LoadOptions {
    pub fn is_open(&self) -> bool {
        !self.rates.is_empty() || self.find_rate.is_some()
    }
}

impl UserWork {
    /// What these options have dbassay read.
    pub fn files(&self) -> Vec<PathBuf> {
        let scripts = self.scripts.iter().map(|given| weighted(given).0);
        let workloads =
            self.workloads.iter().filter(|given| ycsb_case(given).is_none()).map(String::as_str);
        let named = scripts.chain(workloads).map(PathBuf::from);
        // One that cannot be read is refused elsewhere.
        let of_workloads =
            self.workload_files().filter_map(|path| WorkloadFile::read(path).ok()?.data);
        let data = self.data.clone().map_or_else(|| of_workloads.collect(), |data| vec![data]);
        named.chain(self.setup.clone()).chain(data).collect()
    }

    pub fn workload_files(&self) -> impl Iterator<Item = &Path> {
        self.workloads.iter().filter(|given| is_toml(given)).map(Path::new)
    }

    /// The letters and the property files.
    pub fn ycsb_workloads(&self) -> impl Iterator<Item = &String> {
        self.workloads.iter().filter(|given| !is_toml(given))
    }

    /// The cells that need no `--cell`.
    pub fn implied_cells(&self) -> Vec<Cell> {
        let all = [
            (Family::Sql, !self.scripts.is_empty()),
            (Family::Ycsb, self.ycsb_workloads().next().is_some()),
            (Family::Custom, self.workload_files().next().is_some()),
        ];
        let mut families =
            Vec::from_iter(all.into_iter().filter(|family| family.1).map(|family| family.0));
        if let Some(data) = self.data.as_ref().filter(|_| families.is_empty()) {
            let end = data.extension().unwrap_or_default().to_ascii_lowercase();
            families.push(if end == "npy" || end == "fvecs" {
                Family::Vector
            } else {
                Family::Custom
            });
        }
        families.into_iter().map(|family| Cell { family, nodes: 1 }).collect()
    }
}

impl Selection {
    /// Whether the sizes are cut down, so that a round takes seconds.
    pub(super) fn is_quick(&self) -> bool {
        self.turns == Turns::Rounds && self.profile.is_none()
    }

    fn has(&self, family: Family) -> bool {
        self.cells.iter().any(|cell| cell.family == family)
    }

    fn has_only(&self, family: Family) -> bool {
        self.cells.iter().all(|cell| cell.family == family)
    }

    /// Beside `open`, the options of the load are for that alone.
    pub(super) fn load_of(&self, family: Family) -> LoadOptions {
        let applies = family == Family::Open || !self.has(Family::Open);
        if applies { self.load.clone() } else { LoadOptions::default() }
    }

    pub(super) fn is_counted(&self) -> bool {
        self.operations.or(self.user_work.operations_per_client).is_some()
    }

    /// Refuses an option that no cell would heed, or that one could not.
    pub(super) fn check(&self) -> Result<()> {
        self.check_load()?;
        self.check_user_work()?;
        ensure!(
            self.records.or(self.operations).is_none() || !self.has_only(Family::Fault),
            "a fault goes by the clock, so it takes no --records or --operations"
        );
        ensure!(
            self.p99.is_none()
                || self.cells.iter().any(|cell| INVENTORY.family(cell.family).fixed_load.is_none()),
            "--p99 is not for session, fault or heavy"
        );
        if self.has(Family::Session) {
            ensure!(self.cases.is_empty(), "a session runs whole, so it takes no --case");
            ensure!(
                self.clients.len() < 2,
                "a session is one pass, so it takes one --clients count"
            );
            // Beside other cells, --repetitions is for those.
            ensure!(
                self.repetitions.is_none_or(|count| count == 1)
                    || self.turns == Turns::Rounds
                    || !self.has_only(Family::Session),
                "a session is one pass, so it takes no --repetitions; run it again and report both runs"
            );
        }
        Ok(())
    }

    fn check_load(&self) -> Result<()> {
        let load = &self.load;
        for cell in &self.cells {
            if let Some(reason) = &INVENTORY.family(cell.family).fixed_load {
                ensure!(
                    self.load_of(cell.family) == LoadOptions::default(),
                    "{reason}, so {cell} takes no --duration, --rate or --find-rate"
                );
            }
        }
        ensure!(
            load.backlog.is_none() || load.is_open() || self.has(Family::Open),
            "--backlog is for --rate and --find-rate"
        );
        // Where `open` takes the time, --operations is for the other cells.
        let has_each = self.has(Family::Open) && !self.has_only(Family::Open);
        ensure!(
            load.duration.is_none() || !self.is_counted() || has_each,
            "--duration and --operations both say how long a case runs; give one"
        );
        ensure!(
            load.find_rate.is_none() || load.rates.len() < 2,
            "--find-rate starts from one --rate"
        );
        Ok(())
    }

    fn check_user_work(&self) -> Result<()> {
        let work = &self.user_work;
        let of_scripts = !work.scripts.is_empty()
            || work.setup.is_some()
            || !work.defines.is_empty()
            || work.prepared.is_some()
            || work.timeout.is_some()
            || work.warmup_per_client.is_some();
        ensure!(
            self.has(Family::Sql) || self.has(Family::Workflow) || !of_scripts,
            "--script, --setup, --define, --protocol, --timeout and --warmup-per-client are for --cell sql/rf1 or workflow/rf1"
        );
        let of_workflows = [work.poll_ms, work.request_bytes, work.response_bytes, work.delay_ms];
        ensure!(
            self.has(Family::Workflow) || of_workflows == [None; 4],
            "--poll-ms, --request-bytes, --response-bytes and --delay-ms are for --cell workflow/rf1"
        );
        ensure!(
            self.has(Family::Ycsb)
                || work.ycsb_workloads().next().is_none() && work.properties.is_empty(),
            "--workload and -p are for --cell ycsb/rf1 or ycsb/rf3, unless the workload is a .toml file"
        );
        ensure!(
            self.has(Family::Custom) || work.workload_files().next().is_none(),
            "a .toml --workload is for --cell custom/rf1 or custom/rf3"
        );
        ensure!(
            self.has(Family::Custom) || self.has(Family::Vector) || work.data.is_none(),
            "--data is for --cell custom or vector"
        );
        ensure!(
            self.has(Family::Vector) || self.vectors == VectorOptions::default(),
            "--metric and --k are for --cell vector"
        );
        let is_fixed = |cell: &Cell| INVENTORY.family(cell.family).fixed_load.is_some();
        ensure!(
            !(self.load.is_open() || self.has(Family::Open) || self.cells.iter().any(is_fixed))
                || work.operations_per_client.is_none() && !work.raw_samples,
            "--operations-per-client and --raw-samples are not for session, open, fault or heavy, nor for a rate"
        );
        Ok(())
    }
}
