//! What the server promises, less what its filesystem, its sessions and its tables take away.

use super::{mongodb, postgres, redis};
use crate::model::WriteGuarantee::{self, *};
use crate::model::{CellRecord, Durability, Guarantees, Mode, ReadConsistency, Server};

/// Absent until the server has been observed.
pub fn guarantees(record: &CellRecord) -> Option<Guarantees> {
    let (mut write, mut basis) = promised(record)?;
    if let Some(filesystem) = record.filesystem.as_ref().filter(|_| record.ignores_flushes()) {
        write = NotFlushed;
        basis += &format!(", on {filesystem}");
    }
    if let Some(doubt) = &record.guarantee_doubt {
        write = Unknown;
        basis += &format!(", but {doubt}");
    }
    Some(Guarantees { write, read: ReadConsistency::Primary, basis })
}

/// Whether the record leaves it open that a write needs a second node.
pub fn may_replicate(record: &CellRecord) -> bool {
    if matches!(&record.durability, Some(Durability::Redis(replicas)) if !replicas.awaited) {
        return false;
    }
    let write = record.guarantees.as_ref().map(|guarantees| guarantees.write);
    write.is_some_and(|write| write.is_replicated() || write == Unknown)
        || record.ignores_flushes() && record.quorum_control.is_some()
}

fn promised(record: &CellRecord) -> Option<(WriteGuarantee, String)> {
    let server = record.server.as_ref()?;
    let members = record.membership.as_ref()?.len();
    let is_ours = record.runtime != Some(Mode::Url);
    Some(match record.durability.as_ref()? {
        Durability::Postgres(standbys) => postgres::promised(server, members, standbys),
        Durability::Redis(replicas) => redis::promised(server, members, replicas),
        Durability::MongoDb(set) => mongodb::promised(server, set),
        &Durability::OpenSearch { folders_in_memory, folders_on_disk } => {
            opensearch(server, members, folders_in_memory, folders_on_disk)
        }
        Durability::RabbitMq { flushes } => rabbitmq(*flushes, members, is_ours),
        Durability::Sqlite => sqlite(server),
        Durability::SurrealDb if is_ours => {
            let basis =
                "started on SurrealKV with sync=every, which the server does not report back";
            (FlushedOnOne, basis.into())
        }
        Durability::SurrealDb => {
            (Unknown, "the server reports neither its storage engine nor whether it flushes".into())
        }
        &Durability::Qdrant { write_consistency_factor: copies } => (
            WriteGuarantee::flushed_on(copies, members),
            format!("wait=true, write_consistency_factor={copies}"),
        ),
        Durability::HelixDb if is_ours => (
            NotFlushed,
            "x-helix-await-durable=true, but the disk store of version 3.1 never flushes".into(),
        ),
        Durability::HelixDb => (
            Unknown,
            "the server does not report whether it keeps its data in memory, on disk or in S3"
                .into(),
        ),
        Durability::Null => (NotFlushed, "nothing is stored".into()),
        Durability::Driver { flushed_copies, basis } => {
            let write = match *flushed_copies {
                None => Unknown,
                Some(0) => NotFlushed,
                Some(copies) => WriteGuarantee::flushed_on(copies, members),
            };
            (write, format!("its driver's word: {basis}"))
        }
        Durability::Stated { flushes: true, basis } => (FlushedOnOne, basis.clone()),
        Durability::Stated { flushes: false, basis } => (NotFlushed, basis.clone()),
    })
}

fn sqlite(server: &Server) -> (WriteGuarantee, String) {
    let write = match (server.setting("journal_mode"), server.setting("synchronous")) {
        // 2 is FULL and 3 is EXTRA.
        ("wal", "2" | "3") => FlushedOnOne,
        _ => NotFlushed,
    };
    (write, listed(server, &["journal_mode", "synchronous"]))
}

/// The server waits only for the copies that are live, so it is the client that refuses an
/// acknowledgement by fewer than all.
fn opensearch(
    server: &Server,
    members: usize,
    in_memory: usize,
    on_disk: usize,
) -> (WriteGuarantee, String) {
    const DURABILITY: &str = "index.translog.durability";
    const REPLICAS: &str = "index.number_of_replicas";
    let basis = listed(server, &[DURABILITY, REPLICAS, "index.replication.type"]);
    // The cluster may put a copy on any of its data nodes.
    if in_memory > 0 {
        let write = if on_disk == 0 { NotFlushed } else { Unknown };
        return (write, basis + ", but a node keeps its data in memory");
    }
    let replicas: usize = server.setting(REPLICAS).parse().unwrap_or(0);
    let write = match server.setting(DURABILITY).to_lowercase().as_str() {
        "" => Unknown,
        "request" if members > 1 && replicas >= members - 1 => FlushedOnAll,
        "request" => FlushedOnOne,
        _ => NotFlushed,
    };
    (write, basis)
}

/// Only the first node is asked, but our own are all configured alike.
fn rabbitmq(flushes: Option<bool>, voters: usize, is_ours: bool) -> (WriteGuarantee, String) {
    let (write, remark) = match flushes {
        Some(false) => (NotFlushed, ", which do not wait for its log's flush"),
        None => (Unknown, "; only an administrator sees if its log is flushed"),
        Some(true) if voters > 1 && !is_ours => {
            (Unknown, "; the followers' settings were not seen")
        }
        Some(true) => (WriteGuarantee::flushed_on(voters / 2 + 1, voters), ""),
    };
    (write, format!("publisher confirms from a quorum queue with {voters} voters{remark}"))
}

fn listed(server: &Server, names: &[&str]) -> String {
    let pairs = names.iter().map(|name| format!("{name}={}", server.setting(name)));
    pairs.collect::<Vec<_>>().join(", ")
}
