//! Real servers. Needs root, Docker, micromamba and ssh-keygen; without them it fails.

mod bystander;
#[path = "../common/mod.rs"]
mod common;
mod docker;
#[allow(dead_code, reason = "the other suite uses the rest")]
#[path = "../cli/forge.rs"]
mod forge;
mod own_server;
mod own_set;
#[allow(dead_code, reason = "the other suite uses the rest")]
#[path = "../cli/rivals.rs"]
mod rivals;
#[cfg(feature = "unpackaged-tests")]
mod unpackaged;

mod agreement;
mod browser;
mod builds;
mod cancel;
mod conformance;
mod crashes;
mod drivers;
mod engines;
mod etcd;
mod evidence;
mod faults;
mod gate;
mod guarantees;
mod harm;
#[cfg(feature = "unpackaged-tests")]
mod helixdb;
mod images;
mod leaks;
mod limits;
mod loads;
mod lost_time;
mod mongodb;
mod open;
mod opensearch;
mod oracles;
mod ordinary;
mod own_data;
mod own_vectors;
mod pgbench;
mod postgres;
mod power;
#[cfg(feature = "unpackaged-tests")]
mod qdrant;
mod rabbitmq;
mod rabbitmq_url;
mod redis;
mod scripts;
mod session;
#[cfg(feature = "surrealdb-tests")]
mod surrealdb;
mod tampering;
mod tuning;
mod url;
mod versus;
mod workflows;
mod wrong_runs;
