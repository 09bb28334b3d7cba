//! A run held against its repetition, case by case, down to one verdict.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};

use super::answer::Answer;
use super::build::build_differences;
use super::comparison::Comparison;
use super::conditions::{noteworthy, unequal};
use super::difference::shown;
use super::entry::Entry;
use super::pairs::CasePair;
use super::ratio::Ratio;
use super::sameness::{Sameness, sameness};
use crate::evidence::Verified;
use crate::judge::follows;
use crate::model::*;

/// Repetitions within a run vary less than runs do, so throughput contradicts the original only
/// when it is sure to differ by more than this factor.
const TOLERANCE: f64 = 1.1;
/// Throughput agrees only when it is sure to lie within this factor.
const AGREEMENT: f64 = 1.5;

const NOISY: &str = "too noisy to tell";

pub struct Reproduction {
    pub cases: Vec<ReproducedCase>,
    /// Of a run of `versus`.
    pub ratios: Vec<ReproducedRatio>,
    /// How the machines and their conditions differ.
    pub differences: BTreeSet<String>,
    pub verdict: Agreement,
}

pub struct ReproducedCase {
    pub name: String,
    /// The counts and the digests. Absent unless both qualified.
    pub work: Option<[Sameness; 2]>,
    /// The repetition's speed over the original's.
    pub ratio: Option<Ratio>,
    /// The repetitions beyond the planned ones.
    pub added: usize,
    pub verdict: Agreement,
    pub reason: Option<String>,
}

/// A contender against its baseline.
pub struct ReproducedRatio {
    pub name: String,
    /// Then and now.
    pub ratios: [Option<Ratio>; 2],
    pub verdict: Agreement,
    pub reason: Option<&'static str>,
}

type CellResults = (CellRecord, Vec<CaseResult>);

/// Fails unless the verdict that `again` states is the one that the two runs give.
pub fn check_finding(original: &Verified, again: &Verified) -> Result<()> {
    let cases = |plan: &Plan| {
        let each = plan.cells.iter().flat_map(|cell| cell.cases.iter().map(move |of| (cell, of)));
        Vec::from_iter(each.map(|(cell, of)| {
            // The same records may have come from a file that was saved otherwise.
            let records = of.parameters.data.as_ref().map(|data| &data.records_sha256);
            let rest = Parameters { data: None, ..of.parameters.clone() };
            shown(&(cell.case_path(of), records, rest))
        }))
    };
    ensure!(
        cases(&original.plan) == cases(&again.plan),
        "its run has other cases than the original"
    );
    let derived = Reproduction::of(original, &again.plan, &again.cells);
    let stated = again.finding.as_ref().context("is missing")?;
    follows("", stated, &derived.finding(original, &again.plan))
}

/// Whether only noise prevents a verdict on the one case in `so_far`, and more of it could help.
pub fn is_too_noisy(original: &Verified, plan: &Plan, so_far: &CellResults) -> bool {
    let originals = Entry::of_run(&original.plan, &original.cells);
    let name = |entry: &Entry| entry.result().name();
    Entry::of_cell(so_far).iter().any(|now| {
        let then = originals.iter().find(|then| name(then) == name(now));
        let confidence = shared_confidence(&originals);
        let case = then
            .map(|then| ReproducedCase::of(then, now, is_same_build(original, plan), confidence));
        case.is_some_and(|case| case.reason.as_deref() == Some(NOISY))
    })
}

fn is_same_build(original: &Verified, plan: &Plan) -> bool {
    build_differences(&original.plan.provenance, &plan.provenance).is_empty()
}

/// Each case is another chance of a false alarm.
fn shared_confidence(originals: &[Entry]) -> f64 {
    let measured = originals.iter().filter(|entry| entry.total.is_some()).count();
    1.0 - 0.05 / measured.max(1) as f64
}

impl Reproduction {
    pub fn of(original: &Verified, plan: &Plan, cells: &[CellResults]) -> Reproduction {
        let same_build = is_same_build(original, plan);
        let originals: Vec<Entry> = original.cells.iter().flat_map(Entry::of_cell).collect();
        let confidence = shared_confidence(&originals);
        let mut cases = Vec::new();
        let mut differences = Vec::new();
        let mut all_confirmed = true;
        for (then, now) in originals.iter().zip(cells.iter().flat_map(Entry::of_cell)) {
            if then.record().server.is_some() && now.record().server.is_some() {
                differences.extend(unequal(then.record(), now.record()));
            }
            differences.extend(noteworthy(&then.parts[0], &now.parts[0]));
            let case = ReproducedCase::of(then, &now, same_build, confidence);
            // A session is one pass and the others have no speed, so only the work can be confirmed.
            let has_only_work = then.result().cell.is_session() || then.total.is_none();
            all_confirmed &= then.result().status != Status::Qualified
                || case.verdict == Agreement::Consistent
                || has_only_work && case.work.is_some();
            cases.push(case);
        }
        let verdict = match cases.iter().map(|case| case.verdict).max() {
            Some(Agreement::Inconsistent) => Agreement::Inconsistent,
            Some(Agreement::Consistent) if all_confirmed => Agreement::Consistent,
            _ => Agreement::NotComparable,
        };
        let differences = differences.iter().map(|found| found.then_and_now()).collect();
        let mut found = Reproduction { cases, ratios: Vec::new(), differences, verdict };
        let then = Entry::of_run(&original.plan, &original.cells);
        let now = Entry::of_run(plan, cells);
        if let Some((then, now)) = Answer::of(&original.plan, &then).zip(Answer::of(plan, &now)) {
            found.hold_to_ratios(&then, &now, same_build);
        }
        found
    }

    /// What is signed of it. It has no sentence, since a later release may word one otherwise.
    pub fn finding(&self, original: &Verified, plan: &Plan) -> Finding {
        let cases = self.cases.iter().filter(|case| self.ratios.is_empty() || case.is_other_work());
        let cases = cases.map(|case| CaseFinding {
            name: case.name.clone(),
            verdict: case.verdict,
            ratio: case.ratio.map(|ratio| ratio.value).filter(|ratio| ratio.is_finite()),
        });
        let ratios = self.ratios.iter().map(
            |ReproducedRatio { name, ratios: [then, now], verdict, .. }| {
                let ratio = now.zip(*then).map(|(now, then)| now.value / then.value);
                CaseFinding {
                    name: name.clone(),
                    verdict: *verdict,
                    ratio: ratio.filter(|ratio| ratio.is_finite()),
                }
            },
        );
        Finding {
            format: FORMAT,
            run: plan.run.clone(),
            original: original.name(),
            verdict: self.verdict,
            cases: cases.chain(ratios).collect(),
        }
    }

    /// What a run of `versus` claims is its ratios, so they take the place of its speeds.
    fn hold_to_ratios(&mut self, then: &Answer, now: &Answer, same_build: bool) {
        let pairs = then.pairs.iter().zip(&now.pairs).filter(|(then, _)| then.comparison.is_ok());
        self.ratios = pairs.map(|(then, now)| ReproducedRatio::of(then, now, same_build)).collect();
        let any = |verdict| self.ratios.iter().any(|ratio| ratio.verdict == verdict);
        self.verdict = if any(Agreement::Inconsistent)
            || self.cases.iter().any(ReproducedCase::is_other_work)
        {
            Agreement::Inconsistent
        } else if any(Agreement::NotComparable) || self.ratios.is_empty() {
            Agreement::NotComparable
        } else {
            Agreement::Consistent
        };
    }
}

impl ReproducedRatio {
    fn of(then: &CasePair, now: &CasePair, same_build: bool) -> ReproducedRatio {
        let ratios = [then.ratio(), now.ratio()];
        let mut sides = then.sides.iter().zip(now.sides).filter_map(|(a, b)| a.zip(b));
        let is_elsewhere = sides.any(|(a, b)| !unequal(a.record(), b.record()).is_empty());
        let is_open = |pair: &CasePair| pair.comparison.as_ref().ok().map(Comparison::is_open);
        let open = |why| (Agreement::NotComparable, Some(why));
        let (verdict, reason) = match ratios.map(|ratio| ratio?.interval()) {
            [None, _] | [_, None] => open("one has no interval"),
            _ if is_elsewhere => open("other conditions"),
            _ if !same_build => open("another build"),
            _ if is_open(then) != is_open(now) => open("the client was the limit in only one"),
            [Some([a_low, a_high]), Some([b_low, b_high])] => {
                let gap = (a_low / b_high).max(b_low / a_high);
                let width = (a_high / a_low).max(b_high / b_low).sqrt();
                match gap {
                    _ if gap > TOLERANCE => (Agreement::Inconsistent, Some("another ratio")),
                    _ if width < AGREEMENT => (Agreement::Consistent, None),
                    _ => open(NOISY),
                }
            }
        };
        ReproducedRatio { name: now.name(), ratios, verdict, reason }
    }
}

impl ReproducedCase {
    fn is_other_work(&self) -> bool {
        self.work.is_some_and(|work| work.contains(&Sameness::Different))
    }

    fn of(then: &Entry, now: &Entry, same_build: bool, confidence: f64) -> ReproducedCase {
        let a = then.result();
        let b = now.result();
        let both_qualified = a.status == Status::Qualified && b.status == Status::Qualified;
        let work = both_qualified.then(|| sameness(then, now));
        let comparison = Comparison::of(then, now);
        let ratio = comparison.as_ref().map(|comparison| comparison.ratio);
        // Each added repetition was another chance of a false alarm.
        let added = b.repetitions.len().saturating_sub(b.parameters.repetitions as usize);
        let confidence = 1.0 - (1.0 - confidence) / (added + 1) as f64;
        let interval = |confidence| ratio?.interval_at(confidence);
        let beyond = |[low, high]: [f64; 2]| low > TOLERANCE || high < 1.0 / TOLERANCE;
        let near = |[low, high]: [f64; 2]| low > 1.0 / AGREEMENT && high < AGREEMENT;
        let open = |why: &str| (Agreement::NotComparable, Some(why.to_owned()));
        let inconsistent = |why: &str| (Agreement::Inconsistent, Some(why.to_owned()));
        let (verdict, reason) = match (work, &comparison) {
            (None, _) => open(&format!("{} then, {} now", a.status, b.status)),
            _ if a.method_version != b.method_version => open("another version of the method"),
            (Some(work), _) if work.contains(&Sameness::Different) => {
                inconsistent("not the same work")
            }
            (_, None) => open("this case measures no throughput"),
            (_, Some(found)) if !found.is_fair() => open(&found.reasons().join("; ")),
            _ if !same_build => open("another build"),
            _ if interval(confidence).is_some_and(beyond) => {
                inconsistent(if then.is_judged_by_p99() {
                    "another p99"
                } else {
                    "another throughput"
                })
            }
            _ if interval(0.95).is_some_and(|found| near(found) && !beyond(found)) => {
                (Agreement::Consistent, None)
            }
            _ if is_vague(then) => open("the original is too noisy, however often it is repeated"),
            _ => open(NOISY),
        };
        ReproducedCase { name: b.name(), work, ratio, added, verdict, reason }
    }
}

/// Whether even a speed without any noise could not be shown to agree with it.
fn is_vague(original: &Entry) -> bool {
    original.speed.as_ref().is_none_or(|speed| {
        let steady = Spread { standard_deviation: Some(0.0), ..speed.clone() };
        Ratio::of(&steady, speed).interval().is_none_or(|[_, high]| high >= AGREEMENT)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::evidence::verify;

    /// A run of the standard profile, at so many thousands a second.
    fn steady(speed: f64, deviation: f64) -> Verified {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1");
        let mut run = verify(folder.as_ref(), None).unwrap().verified().unwrap().clone();
        let case = &mut run.cells[0].1[0];
        case.parameters.profile = Profile::Standard;
        let rate = &mut case.summary.as_mut().unwrap().all.per_second;
        rate.mean = 1000.0 * speed;
        rate.standard_deviation = Some(deviation);
        run
    }

    /// The verdict on such a run, against a changed copy of itself.
    fn verdict(speed: f64, change: fn(&mut CellRecord, &mut CaseResult)) -> Agreement {
        let mut again = steady(speed, 10.0);
        let (record, cases) = &mut again.cells[0];
        change(record, &mut cases[0]);
        Reproduction::of(&steady(1.0, 10.0), &again.plan, &again.cells).verdict
    }

    #[test]
    fn throughput_contradicts_only_beyond_the_tolerance() {
        let verdicts = [0.5, 0.92, 1.0, 1.08, 2.0].map(|speed| verdict(speed, |_, _| {}));
        let yes = Agreement::Consistent;
        let no = Agreement::Inconsistent;
        assert_eq!(verdicts, [no, yes, yes, yes, no]);
    }

    #[test]
    fn repetitions_are_wanted_only_where_they_could_bring_a_verdict() {
        let wanted = |then: f64, now: f64, flag: Option<Flag>| {
            let original = steady(1.0, then);
            let mut again = steady(1.0, now);
            again.cells[0].1[0].flags.extend(flag);
            is_too_noisy(&original, &again.plan, &again.cells[0])
        };
        assert!(wanted(10.0, 400.0, None));
        assert!(!wanted(10.0, 10.0, None) && !wanted(400.0, 10.0, None));
        assert!(!wanted(10.0, 400.0, Some(Flag::DiskDrift)));
    }

    #[test]
    fn at_an_offered_rate_the_p99_decides() {
        let run = |p99| {
            let mut run = steady(1.0, 10.0);
            let case = &mut run.cells[0].1[0];
            case.parameters.pace =
                Some(Pace { rate: 1, backlog_us: 1, lag_limit_us: 1, p99_limit_us: None });
            case.repetitions = vec![case.repetitions[0].clone(); 3];
            case.summary.as_mut().unwrap().all.latency_us.p99 = p99;
            run
        };
        let against = |again: Verified| Reproduction::of(&run(1000), &again.plan, &again.cells);
        let slower = against(run(4000));
        assert_eq!(slower.cases[0].ratio.unwrap().value, 0.25);
        assert_eq!(slower.verdict, Agreement::Inconsistent);
        assert_eq!(against(run(1050)).verdict, Agreement::Consistent);
    }

    #[test]
    fn unequal_or_noisy_runs_get_no_verdict() {
        let changes: [fn(&mut CellRecord, &mut CaseResult); 7] = [
            |_, case| {
                case.summary.as_mut().unwrap().all.per_second.standard_deviation = Some(200.0)
            },
            |record, _| record.machine.cpu_model = None,
            |record, _| record.limits.node_memory_bytes = Some(1),
            |record, _| record.guarantees = None,
            |_, case| case.flags.push(Flag::DiskDrift),
            |_, case| case.repetitions.truncate(1),
            |_, case| (case.status, case.summary) = (Status::Failed, None),
        ];
        for change in changes {
            assert_eq!(verdict(0.5, change), Agreement::NotComparable);
        }
    }
}
