//! One run's result in one case, with what its cell and its run say about it.

use crate::judge::writes;
use crate::model::{CaseResult, CellRecord, Plan, PlannedCase, Status, Versus};

#[derive(Clone, Copy)]
pub struct RunPart<'a> {
    /// The run's place among those that were given.
    pub run: usize,
    pub label: Option<&'a str>,
    pub revision: Option<&'a str>,
    pub record: &'a CellRecord,
    pub result: &'a CaseResult,
    /// Whether its writes also kept up secondary indexes that an earlier step had built.
    pub(super) keeps_indexes: bool,
    /// The median of its cell's probes of the disk.
    pub(super) flushes_per_second: Option<f64>,
    pub(super) turns: Option<Turns<'a>>,
    /// From `--p99`.
    pub(super) p99_us: Option<u64>,
}

/// Of a run whose targets took turns.
#[derive(Clone, Copy)]
pub struct Turns<'a> {
    /// The target that the others are held against.
    pub baseline: &'a str,
    /// How many verdicts the run has to give.
    pub comparisons: usize,
    pub versus: Option<&'a Versus>,
}

impl<'a> RunPart<'a> {
    pub(super) fn of_cell(record: &'a CellRecord, results: &'a [CaseResult]) -> Vec<RunPart<'a>> {
        let probes = results.iter().flat_map(|case| [&case.probe_before, &case.probe_after]);
        let mut flushes: Vec<f64> = probes.flatten().filter_map(|p| p.flushes_per_second).collect();
        flushes.sort_by(f64::total_cmp);
        let mut is_indexed = false;
        let mut parts = Vec::new();
        for result in results {
            parts.push(RunPart {
                run: 0,
                label: None,
                revision: None,
                record,
                result,
                keeps_indexes: is_indexed
                    && result.repetitions.iter().any(|done| writes(done, &result.parameters)),
                flushes_per_second: flushes.get(flushes.len() / 2).copied(),
                turns: None,
                p99_us: None,
            });
            is_indexed |= result.case == "index" && result.status == Status::Qualified;
        }
        parts
    }

    /// With what its run's plan says about it.
    pub(super) fn planned(self, plan: &'a Plan) -> RunPart<'a> {
        RunPart {
            label: plan.label.as_deref(),
            revision: plan.revision.as_deref(),
            turns: Turns::of(plan),
            p99_us: plan.p99_us,
            ..self
        }
    }

    /// Where these differ, so does the work, and nothing else need be compared.
    pub(super) fn sizes(&self) -> (u64, u64, u64, u32) {
        let of = &self.result.parameters;
        (of.seed, of.records, of.operations, of.clients)
    }

    pub(super) fn is_baseline(&self) -> bool {
        self.turns.is_some_and(|turns| turns.baseline == self.result.target)
    }

    pub(super) fn server_version(&self) -> Option<&'a String> {
        self.record.server.as_ref().map(|server| &server.version)
    }
}

impl<'a> Turns<'a> {
    pub fn of(plan: &'a Plan) -> Option<Turns<'a>> {
        let baseline = &plan.cells.first().filter(|_| plan.interleaved)?.target;
        let others = plan.cells.iter().filter(|cell| cell.target != *baseline);
        let compared = others.flat_map(|cell| {
            let has_speed = |case: &&PlannedCase| case.parameters.operations > 0;
            cell.cases.iter().filter(has_speed).filter(|case| cell.gap_of(case).is_none())
        });
        Some(Turns { baseline, comparisons: compared.count(), versus: plan.versus.as_ref() })
    }
}
