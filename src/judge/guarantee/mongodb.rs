use crate::model::WriteGuarantee::{self, *};
use crate::model::{ReplicaSet, Server, StorageEngine};

pub fn promised(server: &Server, set: &ReplicaSet) -> (WriteGuarantee, String) {
    let concern = if set.awaited { "majority" } else { "1" };
    let engine = server.setting("storageEngine");
    let basis = format!("w={concern}, j=true, writeMajorityCount={}", set.majority);
    let basis = format!("{basis}, storageEngine={engine}");
    if set.primary == StorageEngine::InMemory || engine == "inMemory" {
        return (NotFlushed, basis);
    }
    let awaited = if set.awaited { set.majority } else { 1 };
    let doubt = match doubt(&set.primary) {
        None if awaited <= 1 => None,
        None if server.setting("writeConcernMajorityJournalDefault") != "true" => {
            Some("writeConcernMajorityJournalDefault is off")
        }
        None => set.voters.iter().find_map(doubt),
        found => found,
    };
    match doubt {
        Some(why) => (Unknown, format!("{basis}, but {why}")),
        None => (WriteGuarantee::flushed_on(awaited, set.copies), basis),
    }
}

fn doubt(engine: &StorageEngine) -> Option<&'static str> {
    Some(match engine {
        StorageEngine::Persistent => return None,
        StorageEngine::RawOptions => "a member's configString concerns its log",
        StorageEngine::InMemory | StorageEngine::Unreported => {
            "a member's storage engine may keep nothing on disk"
        }
        StorageEngine::Unseen => "--url does not name every member that votes",
    })
}
