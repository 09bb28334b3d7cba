//! What a person sees. It formats what `analysis/` found, and computes nothing.

mod answer;
mod catalogue;
mod check;
mod cohort;
mod comparison;
mod conclusions;
mod findings;
mod history;
mod limits;
mod markup;
mod progress;
mod reproduction;
mod results;
mod sentences;
mod site;
mod table;
mod verification;
mod words;
mod ycsb;

pub use answer::{answer, answer_json, comment, round};
pub use catalogue::Catalogue;
pub use check::{stage, untried};
pub use cohort::{cohort, jobs, matrix, rejection};
pub use comparison::{comparison, comparison_json, paired};
pub use progress::{Display, log_to_stderr};
pub use reproduction::reproduction;
pub use results::{capacities, results};
pub use site::{StaticSite, check_pages};
pub use verification::{verification, verification_json};
pub use words::signer;
pub use ycsb::ycsb;
