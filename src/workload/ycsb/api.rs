//! What an adapter implements for this family.

use anyhow::Result;

use crate::model::Storage;
use crate::workload::Store;

/// Names and values, in any order. Neither has a character that JSON escapes.
pub type Row = Vec<(String, String)>;

/// An answer in the driver's own form. Calling it decodes it.
type Undecoded<T> = Box<dyn FnOnce() -> Result<T>>;
pub type Found = Undecoded<Option<Row>>;
pub type Scanned = Undecoded<Vec<(String, Row)>>;

/// An answer that the timed call has decoded already.
pub fn decoded<T: 'static>(found: T) -> Undecoded<T> {
    Box::new(|| Ok(found))
}

/// A write returns the records that its acknowledgement says it affected. A `field` asks the
/// server for that one alone.
pub trait RowClient: 'static {
    async fn get(&mut self, key: &str, field: Option<&str>) -> Result<Found>;
    async fn add(&mut self, key: &str, row: &Row) -> Result<u64>;
    /// Replaces these fields of a record that exists, and keeps its others.
    async fn set(&mut self, key: &str, fields: &Row) -> Result<u64>;
    async fn erase(&mut self, key: &str) -> Result<u64>;
    /// The first `count` records from a key on, in the order of the keys' bytes.
    async fn range(&mut self, from: &str, count: u64, field: Option<&str>) -> Result<Scanned>;

    /// Comes before each `add` and `set`, with its fields, so that encoding them need not be timed.
    fn encode(&mut self, _fields: &Row) {}
}

pub type Rows<'a> = &'a mut dyn Iterator<Item = (String, Row)>;
pub type Visit<'a> = &'a mut dyn FnMut(&str, Result<Row>);

/// `ordered` says whether the workload scans, for a database that then needs an index of its own.
pub trait RowStore: Store {
    type Client: RowClient;

    fn storage(&self) -> Storage;
    async fn load(&self, namespace: &str, ordered: bool, rows: Rows<'_>) -> Result<()>;
    async fn connect(&self, namespace: &str, ordered: bool) -> Result<Self::Client>;
    /// Streams what a copy holds, each record once, when it has caught up with the primary.
    async fn scan(&self, namespace: &str, copy: usize, visit: Visit<'_>) -> Result<()>;
}

pub fn to_json(row: &Row) -> String {
    let fields: Vec<String> =
        row.iter().map(|(name, value)| format!(r#""{name}":"{value}""#)).collect();
    format!("{{{}}}", fields.join(","))
}

pub fn from_json<'a, D>(json: D) -> Result<Row>
where
    D: serde::Deserializer<'a, Error = serde_json::Error>,
{
    let fields: std::collections::BTreeMap<String, String> = serde::Deserialize::deserialize(json)?;
    Ok(fields.into_iter().collect())
}

pub fn from_text(json: &[u8]) -> Result<Row> {
    from_json(&mut serde_json::Deserializer::from_slice(json))
}
