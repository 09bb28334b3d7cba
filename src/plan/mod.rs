//! From options and files to a request and, with what the machine and live servers say, to a plan.
//! All bad input is found here, and the plan never changes afterwards.

mod bounds;
mod cases;
mod cells;
mod contender;
mod jobs;
mod limits;
mod preflight;
mod programs;
mod recorded;
mod request;
mod secrets;
mod selection;
mod settings;
mod setup;
mod sources;
mod stamps;
mod user_work;
mod values;

pub use cells::select;
pub use jobs::{JobSplit, PlanFile};
pub use preflight::{check_hazards, refuse_hazards};
pub use recorded::{check_recorded, foreign_code};
pub use request::{Request, RunId, RuntimeChoice};
pub use secrets::check_label;
pub use selection::{Selection, Turns};
pub use setup::Setup;
pub use sources::ServerOptions;
pub use stamps::Stamps;
