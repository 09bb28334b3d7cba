//! Whether the guarantees that a record states follow from its facts.

use std::mem::discriminant;

use anyhow::{Context, Result, ensure};

use super::derive::guarantees;
use crate::model::WriteGuarantee::{self, *};
use crate::model::{CellRecord, Durability, Mode, ReplicaSet, Replicas, Standbys, namesake_of};

/// By the rules of the method that wrote the record. The error names the field.
pub fn check_guarantees(method_version: u32, record: &CellRecord) -> Result<()> {
    let namesake = &namesake_of(&record.target).to_lowercase();
    ensure!(
        namesake == record.database() || best_durability(method_version, namesake, 0).is_none(),
        "its `database` is not the one that its target is named after"
    );
    let Some(stated) = &record.guarantees else {
        ensure!(record.server.is_none(), "has a server, but its `guarantees` are null or missing");
        return Ok(());
    };
    let write = stated.write;
    let members = record.membership.as_ref().map_or(0, Vec::len);
    // Only a user's server can have more nodes than its cell.
    let is_alone = members < 2 || record.cell.nodes < 2 && record.runtime != Some(Mode::Url);
    ensure!(!(is_alone && write.is_replicated()), "`guarantees.write` is {write} on one node");
    let is_driven = matches!(record.durability, Some(Durability::Driver { .. }));
    ensure!(
        is_driven == record.target_file.is_some(),
        "`durability` is not that of {}",
        record.target
    );
    let driven = record.durability.clone().filter(|_| is_driven);
    let Some(best) = best_durability(method_version, record.database(), members).or(driven) else {
        return Ok(());
    };
    if method_version < 3 {
        return check_older(method_version, record, best, write);
    }
    let kind = record.durability.as_ref().map(discriminant);
    ensure!(kind == Some(discriminant(&best)), "`durability` is not that of {}", record.target);
    let derived = guarantees(record).context("has `guarantees`, but no server or membership")?;
    ensure!(
        *stated == derived,
        "`guarantees` are {write} ({}), where its facts give {} ({})",
        stated.basis,
        derived.write,
        derived.basis
    );
    Ok(())
}

/// Methods 1 and 2 recorded no `durability`. Their claim must hold if that was at its best.
fn check_older(
    method: u32,
    record: &CellRecord,
    best: Durability,
    write: WriteGuarantee,
) -> Result<()> {
    let mut record = CellRecord { durability: Some(best), ..record.clone() };
    if method < 2 {
        // It heeded neither the filesystem nor torn pages.
        record.filesystem = None;
        if let Some(server) = &mut record.server {
            server.settings.insert("full_page_writes".into(), "on".into());
        }
    }
    let most = guarantees(&record).context("has `guarantees`, but no server or membership")?.write;
    // Nor had it a word for what it did not see.
    let is_excused = method < 2 && most == Unknown;
    ensure!(
        is_excused || implies(most, write),
        "`guarantees.write` is {write}, where its facts give at most {most}"
    );
    Ok(())
}

fn implies(stronger: WriteGuarantee, weaker: WriteGuarantee) -> bool {
    match weaker {
        Unknown | NotFlushed => true,
        FlushedMayTear => !matches!(stronger, Unknown | NotFlushed),
        FlushedOnOne => matches!(stronger, FlushedOnOne | FlushedOnTwoOfThree | FlushedOnAll),
        ReplicatedMayTear => stronger.is_replicated(),
        FlushedOnTwoOfThree => matches!(stronger, FlushedOnTwoOfThree | FlushedOnAll),
        FlushedOnAll => stronger == FlushedOnAll,
    }
}

/// The facts that take nothing away from a built-in database. Absent for any other.
fn best_durability(method: u32, database: &str, members: usize) -> Option<Durability> {
    Some(match database {
        "postgres" => Durability::Postgres(Standbys::default()),
        "redis" | "valkey" => Durability::Redis(Replicas { awaited: true, ..Replicas::default() }),
        "mongodb" => Durability::MongoDb(ReplicaSet {
            awaited: true,
            majority: members,
            copies: members,
            ..ReplicaSet::default()
        }),
        "opensearch" => Durability::OpenSearch { folders_in_memory: 0, folders_on_disk: 0 },
        "rabbitmq" => Durability::RabbitMq { flushes: Some(true) },
        "sqlite" => Durability::Sqlite,
        "surrealdb" => Durability::SurrealDb,
        // Before, only an adapter of the user's could have these names.
        "qdrant" if method >= 3 => Durability::Qdrant { write_consistency_factor: members },
        "helixdb" if method >= 3 => Durability::HelixDb,
        "null" => Durability::Null,
        _ => return None,
    })
}
