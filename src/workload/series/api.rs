//! What an adapter implements for this family.

use anyhow::Result;

use crate::model::{QueryPlan, Storage};
use crate::workload::Store;

/// The length of a window. Windows start at whole minutes.
pub const WINDOW_MS: i64 = 60_000;
/// No range holds more points.
pub const MOST_POINTS: usize = 200;

/// Times are milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    /// Counts arrivals, and breaks ties in time.
    pub id: i64,
    pub series: i64,
    pub time: i64,
    pub value: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub start: i64,
    pub count: i64,
    pub sum: i64,
    pub min: i64,
    pub max: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ask {
    /// The points, by time and id.
    Range,
    /// The last of those points.
    Latest,
    /// The windows that hold a point, by time.
    Window,
}

impl Ask {
    pub const ALL: [Ask; 3] = [Ask::Range, Ask::Latest, Ask::Window];
}

/// About the times from `from` up to, and without, `to`.
#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub ask: Ask,
    pub series: i64,
    pub from: i64,
    pub to: i64,
}

#[derive(Debug, PartialEq)]
pub enum Rows {
    Points(Vec<Point>),
    Windows(Vec<Window>),
}

pub trait SeriesClient: 'static {
    /// Returns the points that the acknowledgement says were stored.
    async fn append(&mut self, point: Point) -> Result<u64>;
    async fn query(&mut self, query: Query) -> Result<Rows>;
}

pub trait SeriesStore: Store {
    type Client: SeriesClient;

    fn storage(&self) -> Storage;
    /// Makes a new namespace and fills it, by any bulk path.
    async fn load(&self, namespace: &str, points: impl Iterator<Item = Point>) -> Result<()>;
    async fn connect(&self, namespace: &str) -> Result<Self::Client>;
    async fn explain(&self, namespace: &str, query: Query) -> Result<Option<QueryPlan>>;
    /// Streams what a copy holds, in any order, once it has caught up with the primary.
    async fn scan(&self, namespace: &str, copy: usize, visit: impl FnMut(Point)) -> Result<()>;
}
