use clap::ValueEnum;
use schemars::generate::SchemaSettings;

use super::{Exit, print_json};
use crate::database::driver::Line;
use crate::model::{CaseResult, CellRecord, Cohort, Finding, Manifest, Plan, Site};

#[derive(Clone, ValueEnum)]
pub enum File {
    Case,
    Cell,
    Plan,
    Manifest,
    Cohort,
    Reproduction,
    Site,
    /// A line of the protocol of a target file's driver
    Driver,
}

pub fn schema(file: File) -> Exit {
    // As written, a field that may be null is still required.
    let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    print_json(&match file {
        File::Case => generator.into_root_schema_for::<CaseResult>(),
        File::Cell => generator.into_root_schema_for::<CellRecord>(),
        File::Plan => generator.into_root_schema_for::<Plan>(),
        File::Manifest => generator.into_root_schema_for::<Manifest>(),
        File::Cohort => generator.into_root_schema_for::<Cohort>(),
        File::Reproduction => generator.into_root_schema_for::<Finding>(),
        File::Site => generator.into_root_schema_for::<Site>(),
        // A driver may leave out what has a default.
        File::Driver => {
            SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<Line>()
        }
    })
}
