//! What a person sees. It formats what `analysis/` found, and computes nothing.

mod catalogue;
mod cohort;
mod comparison;
mod conclusions;
mod findings;
mod progress;
mod reproduction;
mod results;
mod site;
mod table;
mod verification;
mod words;
mod ycsb;

pub use catalogue::Catalogue;
pub use cohort::{cohort, jobs, matrix, rejection};
pub use comparison::{comparison, comparison_json, paired};
pub use progress::{Display, log_to_stderr};
pub use reproduction::reproduction;
pub use results::results;
pub use site::StaticSite;
pub use verification::verification;
pub use words::signer;
pub use ycsb::ycsb;
