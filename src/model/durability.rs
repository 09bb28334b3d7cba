//! What a write depends on, besides the primary's settings, the members and the filesystem.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Durability {
    Postgres(Standbys),
    /// Valkey too.
    Redis(Replicas),
    MongoDb(ReplicaSet),
    /// The data folders of a user's cluster. Those of our own nodes are in `filesystem`.
    OpenSearch {
        folders_in_memory: usize,
        folders_on_disk: usize,
    },
    /// Whether the first node flushes its Raft log before it confirms. Null if that was not seen.
    RabbitMq {
        flushes: Option<bool>,
    },
    Sqlite,
    SurrealDb,
    Qdrant {
        /// That of our collections: the copies that must have flushed a write.
        write_consistency_factor: usize,
    },
    HelixDb,
    Null,
    /// The word of a target file's driver.
    Driver {
        /// The nodes that have flushed a write when it is acknowledged. Null if it cannot tell.
        flushed_copies: Option<usize>,
        basis: String,
    },
    /// The word of an adapter from another crate.
    Stated {
        flushes: bool,
        basis: String,
    },
}

/// Who can confirm a commit in PostgreSQL.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Standbys {
    /// Standbys whose own settings were not read.
    pub unseen: usize,
    /// Standbys with `fsync=off`.
    pub unflushed: usize,
    /// Logical subscribers, which confirm a commit without keeping it.
    pub subscribers: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Replicas {
    /// Whether each write waits for one replica's flush.
    pub awaited: bool,
    /// Whether there may be one that was not asked.
    pub unseen: bool,
    /// `appendonly` and `appendfsync`, of each that was asked.
    pub settings: BTreeMap<String, BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ReplicaSet {
    /// Whether each write has `w: majority`, and not `w: 1`.
    pub awaited: bool,
    pub majority: usize,
    /// The members that hold data, even if they are down.
    pub copies: usize,
    pub primary: StorageEngine,
    /// Of each copy that votes.
    pub voters: Vec<StorageEngine>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StorageEngine {
    #[default]
    Persistent,
    /// Persistent, with a `configString` that may end its flushes.
    RawOptions,
    InMemory,
    Unreported,
    /// The member was not asked.
    Unseen,
}
