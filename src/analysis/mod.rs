//! Every figure and verdict that is drawn from results. `report/` only puts them into words.

mod build;
mod cohort;
mod comparison;
mod conditions;
mod contest;
mod details;
mod difference;
mod entry;
mod pairs;
mod part;
mod ratio;
mod reproduction;

pub use build::{build_differences, command_for};
pub use cohort::aggregate;
pub use comparison::Comparison;
pub use contest::{Contest, Standing, contests, wins};
pub use details::{Bracket, SweepPoint, TimeSlice, phase_seconds, time_slices};
pub use difference::{distinct, grouped};
pub use entry::{Entry, Performance, entries};
pub use pairs::{CasePair, Threshold, pairs};
pub use part::RunPart;
pub use ratio::Ratio;
pub use reproduction::{Agreement, Reproduction, Sameness};
