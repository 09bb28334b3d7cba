//! How every adapter waits, names a user's servers and describes itself.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::Endpoints;
use crate::model::{INVENTORY, Storage};

pub fn operation_timeout() -> Duration {
    Duration::from_secs(INVENTORY.timing.operation_seconds)
}

/// Stands in for a host's name: results are published, and that is the user's own business.
/// `follower` is the database's word for one.
pub fn anonymous_name(copy: usize, follower: &str) -> String {
    if copy == 0 { "primary".into() } else { format!("{follower}-{copy}") }
}

/// What `count` servers are called, the primary first.
pub fn server_names(endpoints: &Endpoints, count: usize, follower: &str) -> Vec<String> {
    match endpoints {
        Endpoints::Nodes { slots, .. } => slots.iter().map(|slot| slot.name.clone()).collect(),
        _ => (0..count).map(|copy| anonymous_name(copy, follower)).collect(),
    }
}

impl Storage {
    /// An operation is one round trip.
    pub(super) fn served(form: &str, indexes: &[&str]) -> Storage {
        Storage { form: form.into(), indexes: Vec::new(), round_trips_per_operation: 1, note: None }
            .with_indexes(indexes)
    }

    pub(super) fn embedded(form: &str, indexes: &[&str]) -> Storage {
        Storage { round_trips_per_operation: 0, ..Storage::served(form, indexes) }
    }

    pub(super) fn with_indexes(mut self, more: &[&str]) -> Storage {
        self.indexes.extend(more.iter().map(ToString::to_string));
        self
    }

    pub(super) fn with_note(self, note: &str) -> Storage {
        Storage { note: Some(note.into()), ..self }
    }
}

/// Counts a store's clients, for a server that does not.
#[derive(Default)]
pub struct ClientCount(Arc<()>);

impl ClientCount {
    /// A client counts for as long as it holds this.
    pub fn one_more(&self) -> ClientCount {
        ClientCount(self.0.clone())
    }

    pub fn get(&self) -> u32 {
        Arc::strong_count(&self.0) as u32 - 1
    }
}

/// Up to `size` at a time, for bulk requests.
pub fn batches<T>(mut items: impl Iterator<Item = T>, size: usize) -> impl Iterator<Item = Vec<T>> {
    std::iter::from_fn(move || {
        Some(Vec::from_iter(items.by_ref().take(size))).filter(|some| !some.is_empty())
    })
}

/// An error of a server or a driver, with a code that holds no free text.
#[derive(Debug)]
pub struct CodedError {
    pub code: String,
    pub text: String,
}

impl fmt::Display for CodedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for CodedError {}

/// Those that a server has given.
#[cfg(feature = "servers")]
pub fn counters(
    all: impl IntoIterator<Item = (crate::model::Counter, Option<f64>)>,
) -> crate::model::Counters {
    all.into_iter().filter_map(|(counter, value)| Some((counter, value?))).collect()
}

/// A JSON value as a setting's text.
pub fn text_of(value: &serde_json::Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

/// An HTTP client for the harness's own questions, which go only where they are sent.
#[cfg(feature = "servers")]
pub fn plain_http() -> anyhow::Result<reqwest::Client> {
    let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    Ok(http.tls_built_in_root_certs(false).timeout(operation_timeout()).build()?)
}

/// Whether a test has asked for writes that wait for no follower, to see the quorum control fail.
/// A build without the `server-tests` feature cannot be asked.
pub fn is_weakened() -> bool {
    cfg!(feature = "server-tests") && std::env::var_os("DBASSAY_TEST_WEAKEN").is_some()
}
