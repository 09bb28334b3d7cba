use std::collections::BTreeMap;

use crate::model::WriteGuarantee::{self, *};
use crate::model::{Replicas, Server};

pub fn promised(server: &Server, members: usize, replicas: &Replicas) -> (WriteGuarantee, String) {
    let mut seen = format!("the primary {}", described(&server.settings));
    for (name, settings) in &replicas.settings {
        seen += &format!("; {name} {}", described(settings));
    }
    match flushes_each_write(&server.settings) {
        None => return (Unknown, format!("no WAITAOF; {seen}")),
        Some(false) => return (NotFlushed, format!("no WAITAOF; {seen}")),
        Some(true) => {}
    }
    let basis = format!("WAITAOF 1 {} with each write; {seen}", u8::from(replicas.awaited));
    // Any replica can confirm a write, so each of them matters.
    let all_flush = replicas.settings.values().all(|one| flushes_each_write(one) == Some(true));
    if !replicas.awaited || !all_flush {
        (FlushedOnOne, basis)
    } else if replicas.unseen {
        (Unknown, basis + "; a replica that was not asked may confirm a write")
    } else {
        (WriteGuarantee::flushed_on(2, members), basis)
    }
}

/// From `appendonly` and `appendfsync`. Absent if the server does not show them.
pub fn flushes_each_write(settings: &BTreeMap<String, String>) -> Option<bool> {
    Some(settings.get("appendonly")? == "yes" && settings.get("appendfsync")? == "always")
}

fn described(settings: &BTreeMap<String, String>) -> String {
    match (settings.get("appendonly"), settings.get("appendfsync")) {
        (Some(log), Some(flush)) => format!("has appendonly {log}, appendfsync {flush}"),
        (Some(log), None) => format!("has appendonly {log}"),
        (None, _) => "does not show its settings".into(),
    }
}
