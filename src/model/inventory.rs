//! The typed form of `inventory.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::{Family, Pace, Parameters, Profile};

pub static INVENTORY: LazyLock<Inventory> = LazyLock::new(|| {
    toml::from_str(include_str!("inventory.toml")).expect("the embedded inventory is valid")
});

#[derive(Debug, Deserialize, Serialize)]
pub struct Inventory {
    pub method_version: u32,
    pub defaults: Defaults,
    pub versus: VersusDefaults,
    pub reproduce: Reproducing,
    pub bounds: Bounds,
    pub timing: Timing,
    pub flags: FlagThresholds,
    pub limit: LimitThresholds,
    pub open: OpenLoop,
    pub specialised: Searching,
    pub fault: FaultTiming,
    pub families: Vec<FamilyEntry>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Defaults {
    pub seed: u64,
    pub clients: u32,
    pub repetitions: u32,
    pub interleaved_repetitions: u32,
    pub node_memory_bytes: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct VersusDefaults {
    pub cases: Vec<String>,
    pub precision_percent: f64,
    pub budget_seconds: u64,
    pub least_rounds: usize,
    pub records: u64,
    pub operations: u64,
    pub measure_us: u64,
    pub warmup_us: u64,
    pub least_arrivals: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Reproducing {
    pub repetitions_factor: u32,
    pub budget_seconds: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Bounds {
    pub contenders: usize,
    pub records: u64,
    pub operations: u64,
    pub clients: u32,
    pub repetitions: u32,
    pub rate: u64,
    pub raw_samples: u64,
    pub backlog_seconds: u64,
    pub label_characters: usize,
    pub least_node_memory_bytes: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Timing {
    pub operation_seconds: u64,
    pub ready_seconds: u64,
    pub freeze_seconds: u64,
    pub warmup_operations: u64,
    pub warmup_read_seconds: u64,
    pub jvm_warmup_read_seconds: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct FlagThresholds {
    pub client_bound_share: f64,
    pub starved_share: f64,
    pub starved_seconds: f64,
    pub disk_drift_ratio: f64,
    pub short_window_seconds: f64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct LimitThresholds {
    pub least_seconds: f64,
    pub least_observations: f64,
    pub saturated_share: f64,
    pub running_share: f64,
    pub wait_share: f64,
    pub idle_cpu_share: f64,
    pub idle_wait_share: f64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct OpenLoop {
    pub backlog_seconds: u64,
    pub lag_limit_us: BTreeMap<Profile, u64>,
    pub search_first_rate: u64,
    pub search_least_arrivals: u64,
    pub search_precision: f64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Searching {
    pub questions: u64,
    pub least_recall: f64,
    pub recall_margin: f64,
    pub sweep_operations: u64,
    pub sweep_recall: f64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct FaultTiming {
    pub operation_seconds: u64,
    pub election_seconds: u64,
    pub settle_seconds: u64,
    pub glance_seconds: u64,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct FamilyEntry {
    pub name: Family,
    pub about: String,
    /// Set where it takes no `--duration`, `--rate` or `--find-rate`: the reason.
    pub fixed_load: Option<String>,
    /// Set where each of the M is several operations, timed apart.
    pub operations_each: Option<u64>,
    /// Set where the family departs from the defaults.
    pub clients: Option<u32>,
    pub repetitions: Option<u32>,
    pub sizes: BTreeMap<Profile, Size>,
    pub cases: Vec<CaseEntry>,
}

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Size {
    pub records: u64,
    pub operations: u64,
    /// For how long a rate runs, or each stretch of a fault.
    pub seconds: Option<u64>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct CaseEntry {
    pub name: String,
    pub about: String,
    /// Set where the number of clients is what the case is about.
    pub clients: Option<u32>,
    /// Set in an open loop.
    pub rate: Option<u64>,
    /// Whether `--duration` applies.
    #[serde(default)]
    pub timed: bool,
    /// Whether only three nodes have it.
    #[serde(default)]
    pub replicated: bool,
    /// The kinds of operation that it may have. Empty where the user's files decide.
    #[serde(default)]
    pub kinds: Vec<String>,
    /// Set in a session.
    pub step: Option<Step>,
}

/// A case's part in a session.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Step {
    /// Whether its operations create the base.
    pub loads: bool,
    /// Each lane has the session's number of clients.
    pub lanes: u32,
    pub queries: bool,
    pub needs: Vec<String>,
}

impl FamilyEntry {
    pub fn each(&self) -> u64 {
        self.operations_each.unwrap_or(1)
    }

    pub fn case(&self, name: &str) -> Option<&CaseEntry> {
        self.cases.iter().find(|entry| entry.name == name)
    }

    pub fn step(&self, case: &str) -> Option<&Step> {
        self.case(case)?.step.as_ref()
    }

    /// The one with this schedule. A workload from a file has none.
    pub fn case_of(&self, parameters: &Parameters) -> Option<&CaseEntry> {
        self.cases.iter().find(|case| self.schedule_of(case) == parameters.schedule)
    }

    /// Cases that differ only in their clients or their rate share the family's one schedule.
    fn schedule_of<'a>(&self, case: &'a CaseEntry) -> &'a str {
        if case.clients.is_some() || case.rate.is_some() { self.name.name() } else { &case.name }
    }
}

impl CaseEntry {
    /// A name has the rate and the clients only where they tell cases apart.
    pub fn case_name(
        &self,
        stem: &str,
        of: &Parameters,
        by_rate: bool,
        by_clients: bool,
    ) -> String {
        let rate = of.offered_rate().map_or("find-rate".into(), |rate| format!("rate-{rate}"));
        let clients = format!("clients-{}", of.clients);
        let parts = [
            Some(self.clients.and(Some(&*clients)).or(self.rate.and(Some(&*rate))).unwrap_or(stem)),
            (by_rate && self.rate.is_none()).then_some(&rate),
            (by_clients && self.clients.is_none()).then_some(&clients),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("-")
    }
}

impl Step {
    /// The whole step, from the operations and clients of one lane.
    pub fn of_lane(&self, lane: Parameters) -> Parameters {
        let in_lanes = lane.operations.saturating_mul(self.lanes.into());
        Parameters {
            operations: if self.loads { lane.records } else { in_lanes },
            clients: lane.clients.saturating_mul(self.lanes.max(1)),
            lane: Some(lane.operations),
            ..lane
        }
    }
}

impl Inventory {
    /// The sizes and thresholds by which the results of a method are judged. Methods 1 to 3 agree
    /// in all of them, and a test fails if today's depart from those.
    pub fn of_method(_version: u32) -> &'static Inventory {
        &INVENTORY
    }

    pub fn family(&self, name: Family) -> &FamilyEntry {
        self.families.iter().find(|family| family.name == name).expect("each family has an entry")
    }

    /// What the profile prescribes for a case, or for one lane of a step.
    pub fn usual(&self, family: Family, profile: Profile, case: &CaseEntry) -> Parameters {
        let family = self.family(family);
        let size = family.sizes[&profile];
        let counted = Parameters {
            schedule: family.schedule_of(case).into(),
            profile,
            seed: self.defaults.seed,
            records: size.records,
            operations: size.operations * family.each(),
            clients: case.clients.or(family.clients).unwrap_or(self.defaults.clients),
            repetitions: family.repetitions.unwrap_or(self.defaults.repetitions),
            ..Parameters::default()
        };
        match case.rate {
            Some(rate) => self.at_usual_pace(counted, rate),
            None => counted,
        }
    }

    /// The same work in an open loop, for as long as the profile gives a rate.
    pub fn at_usual_pace(&self, work: Parameters, rate: u64) -> Parameters {
        let size = self.family(Family::Open).sizes[&work.profile];
        let pace = Pace {
            rate,
            backlog_us: self.open.backlog_seconds * 1_000_000,
            lag_limit_us: self.open.lag_limit_us[&work.profile],
            p99_limit_us: None,
        };
        let operations = size.seconds.map_or(size.operations, |time| time.saturating_mul(rate));
        Parameters { operations, pace: Some(pace), ..work }
    }
}

#[cfg(test)]
impl Parameters {
    pub fn new(schedule: &str, profile: Profile, records: u64, operations: u64) -> Parameters {
        let usual = INVENTORY.usual(Family::Doc, profile, &INVENTORY.family(Family::Doc).cases[0]);
        Parameters { schedule: schedule.into(), records, operations, ..usual }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use sha2::{Digest, Sha256};

    use super::*;

    #[test]
    fn released_results_are_still_judged_by_the_rules_that_made_them() {
        let rules = Inventory::of_method(1);
        let mut judged = format!("{:?} {:?} {:?}", rules.flags, rules.open, rules.bounds.rate);
        judged += &json!([rules.bounds.operations, rules.specialised.least_recall]).to_string();
        for family in Family::ALL.iter().take(15).map(|name| rules.family(*name)) {
            let released = || family.cases.iter().filter(|case| case.name != "power-cut");
            for (profile, case) in Profile::ALL.iter().flat_map(|p| released().map(move |c| (p, c)))
            {
                let usual = rules.usual(family.name, *profile, case);
                let sizes = [usual.seed, usual.records, usual.operations];
                judged += &format!(
                    "{sizes:?} {} {} {:?} {:?}",
                    usual.clients, usual.repetitions, case.step, case.kinds
                );
            }
        }
        assert_eq!(
            hex::encode(&Sha256::digest(judged)[..8]),
            "aeea5cc58a6b1455",
            "keep the old inventory in a file of its own, and have `of_method` return it"
        );
    }
}
