//! The lines that dbassay and a driver exchange. `dbassay schema driver` is made of these types.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::{Metric, Role};
use crate::workload::query::Group;

pub const VERSION: u64 = 1;
pub const LONGEST_LINE: usize = 16 << 20;

/// One line of version 1 of the protocol between dbassay and a driver.
#[derive(JsonSchema)]
#[serde(untagged, deny_unknown_fields)]
#[allow(dead_code, reason = "it only describes")]
pub enum Line<'a> {
    Request(Numbered<'a>),
    Success { seq: u64, ok: Success },
    Failure { seq: u64, error: String, happened: Option<Happening> },
}

/// Each request says which of these it gets.
#[derive(JsonSchema)]
#[serde(untagged)]
#[allow(dead_code, reason = "it only describes")]
pub enum Success {
    Nothing,
    Affected(u64),
    Accepted(bool),
    Description(Description),
    Hazards(Vec<String>),
    Document(Document),
    Documents(Vec<Document>),
    Groups(Vec<Group>),
    Ids(Vec<u64>),
    Events(Vec<Revision>),
    Hits(Vec<Neighbor>),
    DocumentPage(Page<Keyed>),
    VertexPage(Page<Vertex>),
    EventPage(Page<Event>),
    VectorPage(Page<Point>),
}

/// What a failed operation has done.
#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Happening {
    /// It surely had no effect, and never will.
    No,
    Maybe,
}

#[derive(Serialize, JsonSchema)]
pub struct Numbered<'a> {
    /// Counts from 1 on each connection. The answer repeats it.
    pub seq: u64,
    #[serde(flatten)]
    pub request: &'a Request<'a>,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "op")]
pub enum Request<'a> {
    /// Answer null at once. It may come without `connect`.
    #[serde(rename = "ping")]
    Ping,
    /// Says whom this connection talks to, and in which namespace. Answer null.
    #[serde(rename = "connect")]
    Connect {
        namespace: Option<&'a str>,
        /// The one of `nodes` to talk to.
        node: Option<&'a Address>,
        #[serde(flatten)]
        site: &'a Site,
    },
    /// Prepare new nodes, such as by making a user. It may come often. Answer null.
    #[serde(rename = "setup")]
    Setup,
    /// Answer a `Description`.
    #[serde(rename = "describe")]
    Describe,
    /// Answer a sentence for each way in which so much work would harm the server.
    #[serde(rename = "hazards")]
    Hazards { connections: u32, records: u64, stored_bytes: u64, written_bytes: Option<u64> },
    /// Remove the namespace, if it exists. Answer null.
    #[serde(rename = "remove")]
    Remove,

    /// Make the namespace, for documents. Answer null.
    #[serde(rename = "doc.init")]
    DocInit,
    /// Answer null.
    #[serde(rename = "doc.load")]
    DocLoad { items: &'a [Keyed] },
    /// Answer the document, or null.
    #[serde(rename = "doc.read")]
    DocRead { id: u64 },
    /// Answer how many documents were written.
    #[serde(rename = "doc.create")]
    DocCreate {
        id: u64,
        #[schemars(with = "Document")]
        doc: &'a RawValue,
    },
    /// Answer how many documents were replaced.
    #[serde(rename = "doc.update")]
    DocUpdate {
        id: u64,
        #[schemars(with = "Document")]
        doc: &'a RawValue,
    },
    /// Answer how many documents were deleted.
    #[serde(rename = "doc.delete")]
    DocDelete { id: u64 },
    /// Answer a page of what `doc.load` takes.
    #[serde(rename = "doc.scan")]
    DocScan(Scan),

    /// Index `number` and `text`. Answer null.
    #[serde(rename = "query.index")]
    QueryIndex,
    /// Answer null once queries see every acknowledged write.
    #[serde(rename = "query.refresh")]
    QueryRefresh,
    /// Answer every document with this number.
    #[serde(rename = "query.lookup")]
    QueryLookup { number: u64 },
    /// Answer the first documents whose number is at least `from`, by number and then id.
    #[serde(rename = "query.range")]
    QueryRange { from: u64, limit: usize },
    /// Answer any documents whose text has all the words.
    #[serde(rename = "query.search")]
    QuerySearch { words: &'a [String], limit: usize },
    /// Answer the largest groups by category, of the documents with `from <= number < to`.
    #[serde(rename = "query.complex")]
    QueryComplex { from: u64, to: u64, limit: usize },

    /// Make the namespace, for a graph. Answer null.
    #[serde(rename = "graph.init")]
    GraphInit,
    /// An edge may lead to a vertex of a later request. Answer null.
    #[serde(rename = "graph.load")]
    GraphLoad { items: &'a [Vertex] },
    /// Answer the ids that the vertex's edges lead to.
    #[serde(rename = "graph.neighbors")]
    GraphNeighbors { id: u64 },
    /// Answer the ids up to `depth` edges away, each once.
    #[serde(rename = "graph.traverse")]
    GraphTraverse { id: u64, depth: u32 },
    /// Answer a page of what `graph.load` takes.
    #[serde(rename = "graph.scan")]
    GraphScan(Scan),

    /// Make the namespace, for streams. Answer null.
    #[serde(rename = "stream.init")]
    StreamInit,
    /// Answer null.
    #[serde(rename = "stream.load")]
    StreamLoad { items: &'a [Event] },
    /// Answer true, or false if the revision is taken.
    #[serde(rename = "stream.append")]
    StreamAppend { stream: u64, revision: u64, body: Cow<'a, str> },
    /// Answer the events from this revision on, in order.
    #[serde(rename = "stream.read")]
    StreamRead { stream: u64, revision: u64, limit: u64 },
    /// Answer a page of what `stream.load` takes.
    #[serde(rename = "stream.scan")]
    StreamScan(Scan),

    /// Make the namespace, for vectors. Answer null.
    #[serde(rename = "vector.init")]
    VectorInit { dimensions: u32, metric: Metric },
    /// Answer null.
    #[serde(rename = "vector.load")]
    VectorLoad { items: &'a [Point] },
    /// Answer null once an HNSW index holds every vector.
    #[serde(rename = "vector.index")]
    VectorIndex { metric: Metric, m: u32, ef_construction: u32, filtered: bool },
    /// Answer the `k` nearest. Without `ef` the search is exact.
    #[serde(rename = "vector.search")]
    VectorSearch {
        vector: &'a [f32],
        metric: Metric,
        k: u32,
        ef: Option<u32>,
        category: Option<u64>,
    },
    /// Answer how many items got the vector.
    #[serde(rename = "vector.update")]
    VectorUpdate { id: u64, category: u64, vector: &'a [f32] },
    /// Answer a page of what `vector.load` takes.
    #[serde(rename = "vector.scan")]
    VectorScan(Scan),
}

impl Request<'_> {
    pub fn op(&self) -> String {
        serde_json::to_value(self).unwrap_or_default()["op"].as_str().unwrap_or_default().into()
    }
}

/// It has `nodes` and `password`, or `url`, or `folder`.
#[derive(Default, Serialize, JsonSchema)]
pub struct Site {
    pub nodes: Vec<Address>,
    pub password: Option<String>,
    pub url: Option<String>,
    pub folder: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Address {
    pub name: String,
    pub host: String,
    pub port: u16,
    pub peer_port: u16,
    pub spare_port: u16,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Description {
    pub version: String,
    /// Those that are up. One is the primary.
    pub members: Vec<Peer>,
    /// How many nodes have flushed a write to disk when it is acknowledged. Null if not known.
    pub flushed_copies: Option<usize>,
    /// What that follows from.
    pub basis: String,
    #[serde(default)]
    pub settings: BTreeMap<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub name: String,
    pub role: Role,
}

#[derive(Serialize, JsonSchema)]
pub struct Scan {
    /// Null, and then the `next` of the page before.
    pub cursor: Value,
    /// Whether the node must first have every acknowledged write.
    pub catch_up: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "PageOf{T}")]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Null on the last page.
    #[serde(default)]
    pub next: Value,
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "it only describes")]
pub struct Document {
    id: u64,
    version: u64,
    number: u64,
    category: String,
    text: String,
    filler: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Keyed {
    pub id: u64,
    #[schemars(with = "Document")]
    pub doc: Box<RawValue>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Vertex {
    pub id: u64,
    /// The ids that its edges lead to.
    pub edges: Vec<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub stream: u64,
    pub revision: u64,
    pub body: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Revision {
    pub revision: u64,
    pub body: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Point {
    pub id: u64,
    pub category: u64,
    pub vector: Vec<f32>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Neighbor {
    pub id: u64,
    /// One less the cosine, the Euclidean distance, or the negated product.
    pub distance: f64,
}
