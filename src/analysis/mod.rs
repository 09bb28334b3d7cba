//! Every figure and verdict that is drawn from results. `report/` only puts them into words.

mod activity;
mod answer;
mod build;
mod capacity;
mod cohort;
mod comparison;
mod conditions;
mod contest;
mod details;
mod difference;
mod entry;
mod gate;
mod limit;
mod pairs;
mod part;
mod ratio;
mod reproduction;
mod stopping;

pub use activity::{Background, Cache, moments, rates, share_of};
pub use answer::Answer;
pub use build::{build_differences, command_for};
pub use capacity::{Along, Capacity, LEVEL, Point, capacities};
pub use cohort::aggregate;
pub use comparison::{Bound, Comparison, Verdict};
pub use contest::{Contest, Standing, contests, wins};
pub use details::{Bracket, SweepPoint, TimeSlice, phase_seconds, time_slices};
pub use difference::{distinct, grouped};
pub use entry::{Entry, Performance, entries};
pub use gate::Gate;
pub use limit::Cause;
pub use pairs::{CasePair, pairs};
pub use part::RunPart;
pub use ratio::Ratio;
pub use reproduction::{Agreement, ReproducedRatio, Reproduction, Sameness};
