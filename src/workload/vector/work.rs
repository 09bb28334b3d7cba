//! What follows from a vector case's parameters alone.

use anyhow::{Result, bail, ensure};

use super::Method;
use super::distance::Ruler;
use crate::model::{INVENTORY, Metric, Parameters, RecordCounts, Vectors};
use crate::workload::case::QuestionOrder;
use crate::workload::shape::require_records;
use crate::workload::{Feature, Shape};

pub const KINDS: &[&str] = &["search", "update"];
/// In `mixed`, the last of every so many operations moves the next vector.
const ROUND: u64 = 20;
/// At most one vector in so many moves.
const MOVING_ONE_IN: u64 = 10;
/// The right answers of all questions together, which are in memory.
const MOST_NEIGHBOURS: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub struct Work {
    pub method: Method,
    pub filtered: bool,
    pub vectors: Vectors,
    pub items: u64,
    pub questions: u64,
    /// The items up to this id get a new vector at some time during the case.
    pub moving: u64,
    /// The operations from one move to the next.
    pub round: u64,
}

impl Work {
    pub fn of(parameters: &Parameters) -> Result<Work> {
        let (method, filtered, moves) = match parameters.schedule.as_str() {
            "exact" => (Method::Exact, false, false),
            "hnsw" => (Method::Hnsw, false, false),
            "ivfflat" => (Method::IvfFlat, false, false),
            "filtered" => (Method::Hnsw, true, false),
            "mixed" => (Method::Hnsw, false, true),
            other => bail!("vector has no case {other}"),
        };
        let vectors = checked_vectors(parameters)?;
        let Parameters { records: items, operations, .. } = *parameters;
        let most = MOST_NEIGHBOURS / u64::from(vectors.k);
        let mut questions = QuestionOrder::questions(operations).min(most);
        let mut round = ROUND;
        if let Some(data) = &parameters.data {
            questions = questions.min(Vectors::held_out(data.records));
            // A file cannot be made larger, so the moves become rarer.
            round = round.max(operations.div_ceil((items / MOVING_ONE_IN).max(1)));
        }
        let moving = if moves { operations / round } else { 0 };
        Ok(Work { method, filtered, vectors, items, questions, moving, round })
    }

    /// The item that a measured operation moves, if it does.
    pub fn moved_by(&self, number: u64) -> Option<u64> {
        (self.moving > 0 && number % self.round == self.round - 1).then(|| 1 + number / self.round)
    }

    pub fn ruler(&self) -> Ruler {
        let is_unforgiving = self.method == Method::Exact || self.filtered;
        Ruler { metric: self.vectors.metric, is_unforgiving }
    }

    fn needs(&self) -> Vec<Feature> {
        let Work { method, vectors, .. } = *self;
        let all = [
            (method == Method::Exact, Feature::ExactSearch),
            (method == Method::Hnsw, Feature::Hnsw),
            (self.filtered, Feature::FilteredSearch),
            (method == Method::IvfFlat, Feature::IvfFlat),
            (vectors.metric != Metric::Cosine, Feature::MetricsBesideCosine),
            (vectors.metric == Metric::Dot, Feature::InnerProduct),
            (
                method != Method::Exact && vectors.dimensions > 2000,
                Feature::IndexOver2000Dimensions,
            ),
            (method == Method::Hnsw && vectors.k > 1000, Feature::HnswOver1000Hits),
        ];
        all.into_iter().filter_map(|(needed, feature)| needed.then_some(feature)).collect()
    }
}

pub fn check_search(Vectors { dimensions, k, .. }: Vectors) -> Result<()> {
    ensure!((1..=Vectors::MOST_K).contains(&k), "--k must be from 1 to {}", Vectors::MOST_K);
    let most = Vectors::MOST_DIMENSIONS;
    ensure!((1..=most).contains(&dimensions), "a vector must have from 1 to {most} dimensions");
    Ok(())
}

/// A recorded plan may say anything.
fn checked_vectors(parameters: &Parameters) -> Result<Vectors> {
    let vectors = parameters.vectors.unwrap_or(Vectors::USUAL);
    check_search(vectors)?;
    let Some(data) = &parameters.data else {
        let usual = Vectors::USUAL.dimensions;
        ensure!(vectors.dimensions == usual, "the generated vectors have {usual} dimensions");
        return Ok(vectors);
    };
    ensure!(
        parameters.vectors.is_some()
            && data.largest_record_bytes == vectors.bytes()
            && data.records <= INVENTORY.bounds.records,
        "the data is not a file of such vectors"
    );
    let most = Vectors::loadable(data.records);
    ensure!(parameters.records <= most, "the file has only {most} vectors to load");
    Ok(vectors)
}

pub fn enough_records(parameters: &Parameters) -> u64 {
    Work::of(parameters).map_or(0, |work| MOVING_ONE_IN * work.moving)
}

pub fn shape(parameters: &Parameters) -> Result<Shape> {
    let work = Work::of(parameters)?;
    let least = enough_records(parameters).max(work.vectors.least_records());
    require_records(&parameters.schedule, parameters.records, least)?;
    Ok(Shape {
        record_bytes: work.vectors.bytes(),
        writes: work.moving > 0,
        needs: work.needs(),
        ..Shape::new(KINDS, parameters, RecordCounts::growing(parameters.records, 0))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Data;

    fn own() -> Parameters {
        let data = Some(Data { records: 1000, largest_record_bytes: 512, ..Data::default() });
        let (schedule, vectors) = ("mixed".into(), Some(Vectors::USUAL));
        Parameters { schedule, records: 900, operations: 400, data, vectors, ..Default::default() }
    }

    #[test]
    fn a_recorded_plan_is_held_to_what_the_options_could_make() {
        let refusal = |change: fn(&mut Parameters, &mut Vectors)| {
            let (mut plan, mut vectors) = (own(), Vectors::USUAL);
            change(&mut plan, &mut vectors);
            plan.vectors = plan.vectors.and(Some(vectors));
            shape(&plan).err().map(|error| error.to_string()).unwrap_or_default()
        };
        assert_eq!(refusal(|_, _| {}), "");
        for (found, cause) in [
            (refusal(|_, of| of.k = 0), "--k must be"),
            (refusal(|_, of| of.k = u32::MAX), "--k must be"),
            (refusal(|_, of| of.k = 901), "at least 901 records"),
            (refusal(|_, of| of.dimensions = u32::MAX), "from 1 to 8192"),
            (refusal(|_, of| of.dimensions = 3), "not a file of such"),
            (refusal(|plan, _| plan.vectors = None), "not a file of such"),
            (refusal(|plan, _| plan.records = 901), "only 900"),
            (refusal(|plan, of| (plan.data, of.dimensions) = (None, 3)), "have 128 dimensions"),
        ] {
            assert!(found.contains(cause), "{found}");
        }
    }

    #[test]
    fn on_a_file_no_number_of_operations_moves_more_than_a_tenth() {
        for (operations, moving) in [(400, 20), (1800, 90), (1801, 85), (1_000_000, 89)] {
            let work = Work::of(&Parameters { operations, ..own() }).unwrap();
            assert_eq!(work.moving, moving);
            assert!((0..operations).filter_map(|number| work.moved_by(number)).eq(1..=moving));
        }
    }
}
