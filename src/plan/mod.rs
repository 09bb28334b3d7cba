//! From options and files to a request and, with what the machine and live servers say, to a plan.
//! All bad input is found here, and the plan never changes afterwards.

mod argument;
mod bounds;
mod cases;
mod cells;
mod contender;
mod custom;
mod data;
mod jobs;
mod limits;
mod lineup;
mod options_file;
mod preflight;
mod programs;
mod properties;
mod recorded;
mod request;
mod secrets;
mod selection;
mod settings;
mod setup;
mod sources;
mod user_work;
mod values;
mod vector_options;
mod vectors;
mod versus;
mod workload_file;

pub use cells::select;
pub use contender::Contender;
pub use jobs::{JobSplit, PlanFile};
pub use options_file::read_options;
pub use preflight::{check_hazards, refuse_hazards};
pub use recorded::{attach_data, check_recorded, foreign_code};
pub use request::{Request, RunId, RuntimeChoice};
pub use secrets::check_label;
pub use selection::{Selection, Turns};
pub use setup::Setup;
pub use sources::ServerOptions;
pub use versus::{ThresholdOptions, VersusOptions, refuse_gaps};
