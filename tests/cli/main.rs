//! The program from outside, with nothing but Rust installed: SQLite is the database.

#[path = "../common/mod.rs"]
mod common;
mod forge;
mod rivals;

mod agreement;
mod bounds;
mod cancel;
mod capacity;
mod cohort;
mod compare;
mod derived;
mod endurance;
mod example;
mod guarantees;
mod history;
mod layout;
mod loads;
mod null;
mod open;
mod ordinary;
mod own_data;
mod own_vectors;
mod own_work;
mod report;
mod reproduce;
mod reproductions;
mod results;
mod secrets;
mod session;
mod site;
mod target_files;
mod turns;
mod usage;
mod verify;
mod versus;
mod versus_input;
mod versus_verdicts;
