//! Tries each message on a few items whose answers are plain to see, for `dbassay check`.

use anyhow::{Context, Result, ensure};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::connection::Connection;
use super::protocol::{Event, Keyed, Point, Request, Scan, Vertex};
use super::store::DriverStore;
use crate::database::conventions::operation_timeout;
use crate::model::{Family, Metric, foreign};
use crate::workload::vector::{HNSW_BUILD_EFFORT, HNSW_LINKS};
use crate::workload::{Feature, Store};

type Scanner = fn(Scan) -> Request<'static>;
/// Makes two answers equal if they differ only in what is free.
type Tidy = fn(Value) -> Value;

struct Trier<'a> {
    store: &'a DriverStore,
    connection: Connection,
    namespace: &'a str,
    lacks: &'a [(Feature, &'a str)],
}

/// The second namespace holds the same items, and must still do so when the first is gone.
pub async fn try_family(
    store: &DriverStore,
    family: Family,
    lacks: &[(Feature, &str)],
    [first, second]: [&str; 2],
) -> Result<()> {
    let trier = async |namespace| {
        anyhow::Ok(Trier { store, connection: store.admin(namespace).await?, namespace, lacks })
    };
    let mut bystander = trier(second).await?;
    bystander.expect(&Request::Ping, Value::Null, "as it has nothing to say").await?;
    let (scan, loaded) = bystander.load(family).await?;
    let mut tried = trier(first).await?;
    tried.load(family).await?;
    tried.expect_scan(scan, &loaded, "all that was loaded into its own namespace").await?;
    match family {
        Family::Query => tried.queries().await?,
        Family::Graph => tried.walks().await?,
        Family::Stream => tried.streams().await?,
        Family::Vector => tried.vectors().await?,
        _ => tried.documents().await?,
    }
    store.remove(first).await?;
    store.remove(first).await.context("`remove` must also succeed if the namespace is gone")?;
    let why = "all that it had, since another namespace was written to and removed";
    bystander.expect_scan(scan, &loaded, why).await?;
    store.remove(second).await?;
    tried.connection = store.admin(first).await?;
    tried.load(family).await.context("in a namespace that `remove` should have taken away")?;
    tried.expect_scan(scan, &loaded, "only what was loaded since `remove`").await?;
    store.remove(first).await
}

fn document(id: u64, version: u64) -> Value {
    let (number, category, text) = match id {
        1 => (20, "c01", "bababa kokoko"),
        2 => (10, "c02", "bababa dididi"),
        _ => (20, "c01", "fufufu"),
    };
    json!({ "id": id, "version": version, "number": number, "category": category, "text": text, "filler": "x" })
}

fn any_order(mut value: Value) -> Value {
    value.as_array_mut().into_iter().for_each(|all| all.sort_by_key(Value::to_string));
    value
}

/// With fractions to three places, and edges in any order.
fn loosely(value: Value) -> Value {
    match value {
        Value::Number(number) => json!((number.as_f64().unwrap_or(0.0) * 1e3).round() / 1e3 + 0.0),
        Value::Array(all) => all.into_iter().map(loosely).collect(),
        Value::Object(all) => {
            let tidy = |name: &str, of| if name == "edges" { any_order(of) } else { of };
            all.into_iter().map(|(name, of)| (name.clone(), tidy(&name, loosely(of)))).collect()
        }
        other => other,
    }
}

fn compare(asked: &str, found: Value, wanted: Value, tidy: Tidy, why: &str) -> Result<()> {
    ensure!(
        tidy(found.clone()) == tidy(wanted.clone()),
        "a wrong answer\n  asked:  {asked}\n  got:    {}\n  wanted: {wanted}, {why}",
        foreign(format!("{:.600}", found.to_string()))
    );
    Ok(())
}

impl Trier<'_> {
    fn has(&self, feature: Feature) -> bool {
        self.lacks.iter().all(|(lacked, _)| *lacked != feature)
    }

    async fn expect_like(
        &mut self,
        request: &Request<'_>,
        wanted: Value,
        tidy: Tidy,
        why: &str,
    ) -> Result<()> {
        let asked = serde_json::to_string(request)?;
        let answer = timeout(operation_timeout(), self.connection.ask(request)).await;
        let found = answer.with_context(|| {
            format!("{asked} got no answer; end each with a line feed, and flush it")
        })?;
        compare(&asked, found?, wanted, tidy, why)
    }

    async fn expect(&mut self, request: &Request<'_>, wanted: Value, why: &str) -> Result<()> {
        self.expect_like(request, wanted, |value| value, why).await
    }

    async fn expect_scan(&self, scan: Scanner, wanted: &Value, why: &str) -> Result<()> {
        let mut found: Vec<Value> = Vec::new();
        self.store.each(self.namespace, 0, scan, true, |item| found.push(item)).await?;
        let asked =
            format!("all pages of {}", scan(Scan { cursor: Value::Null, catch_up: true }).op());
        compare(&asked, found.into(), wanted.clone(), |items| any_order(loosely(items)), why)
    }

    /// Returns how the items are scanned, and the items.
    async fn load(&mut self, family: Family) -> Result<(Scanner, Value)> {
        let keyed = |id| Keyed { id, doc: to_raw_value(&document(id, 1)).expect("it is JSON") };
        let documents = [1, 2, 3].map(keyed);
        let edges = [vec![2, 3], vec![3], vec![4], vec![5], vec![6], vec![2]];
        let vertices = Vec::from_iter((1..).zip(edges).map(|(id, edges)| Vertex { id, edges }));
        let event =
            |(stream, revision)| Event { stream, revision, body: format!("\"{revision}\"") };
        let events = [(1, 1), (1, 2), (1, 3), (11, 1)].map(event);
        let point = |(id, category, vector): (_, _, [f32; 2])| Point {
            id,
            category,
            vector: vector.into(),
        };
        let points = [(1, 7, [2.0, 0.0]), (2, 8, [3.0, 4.0]), (3, 8, [0.0, 1.0])].map(point);
        let (init, load, scan): (_, _, Scanner) = match family {
            Family::Graph => {
                (Request::GraphInit, Request::GraphLoad { items: &vertices }, Request::GraphScan)
            }
            Family::Stream => {
                (Request::StreamInit, Request::StreamLoad { items: &events }, Request::StreamScan)
            }
            Family::Vector => (
                Request::VectorInit { dimensions: 2, metric: Metric::Cosine },
                Request::VectorLoad { items: &points },
                Request::VectorScan,
            ),
            _ => (Request::DocInit, Request::DocLoad { items: &documents }, Request::DocScan),
        };
        for request in [&init, &load] {
            self.expect(request, Value::Null, "once it is done").await?;
        }
        Ok((scan, serde_json::to_value(&load)?["items"].take()))
    }

    async fn documents(&mut self) -> Result<()> {
        // As large as those of the warm-up.
        let id = 1 << 40;
        let (first, second) = (document(id, 1), document(id, 2));
        let (created, updated) = (&to_raw_value(&first)?, &to_raw_value(&second)?);
        let steps = [
            (Request::DocRead { id: 2 }, document(2, 1), "which was loaded"),
            (Request::DocRead { id }, Value::Null, "as there is no such document"),
            (Request::DocCreate { id, doc: created }, json!(1), "the count of documents written"),
            (Request::DocRead { id }, first, "which was just created"),
            (Request::DocUpdate { id, doc: updated }, json!(1), "the count of documents replaced"),
            (Request::DocRead { id }, second, "as it was just updated"),
            (Request::DocDelete { id }, json!(1), "the count of documents deleted"),
            (Request::DocRead { id }, Value::Null, "as it was just deleted"),
            (Request::DocDelete { id: 3 }, json!(1), "the count of documents deleted"),
        ];
        for (request, wanted, why) in steps {
            self.expect(&request, wanted, why).await?;
        }
        Ok(())
    }

    async fn queries(&mut self) -> Result<()> {
        let documents = |ids: &[u64]| ids.iter().map(|id| document(*id, 1)).collect();
        self.connection.tell(&Request::QueryIndex).await?;
        self.connection.tell(&Request::QueryRefresh).await?;
        let lookup = Request::QueryLookup { number: 20 };
        self.expect_like(&lookup, documents(&[1, 3]), any_order, "in any order").await?;
        let range = Request::QueryRange { from: 10, limit: 2 };
        self.expect(&range, documents(&[2, 1]), "by number, and then by id").await?;
        let search = Request::QuerySearch { words: &["bababa".into(), "dididi".into()], limit: 10 };
        self.expect(&search, documents(&[2]), "the only one with both words").await?;
        if self.has(Feature::Grouping) {
            let groups = json!([{ "category": "c01", "count": 2, "sum": 40 }, { "category": "c02", "count": 1, "sum": 10 }]);
            let complex = Request::QueryComplex { from: 10, to: 21, limit: 5 };
            self.expect(&complex, groups, "the largest group first").await?;
        }
        Ok(())
    }

    async fn walks(&mut self) -> Result<()> {
        let neighbors = Request::GraphNeighbors { id: 1 };
        self.expect_like(&neighbors, json!([2, 3]), any_order, "in any order").await?;
        let without_start = |mut ids: Value| {
            ids.as_array_mut().into_iter().for_each(|ids| ids.retain(|id| id != 1));
            any_order(ids)
        };
        let traverse = Request::GraphTraverse { id: 1, depth: 3 };
        self.expect_like(&traverse, json!([2, 3, 4, 5]), without_start, "each once, in any order")
            .await
    }

    async fn streams(&mut self) -> Result<()> {
        let append = |revision| Request::StreamAppend { stream: 1, revision, body: "new".into() };
        self.expect(&append(3), json!(false), "as that revision is taken").await?;
        self.expect(&append(4), json!(true), "as that is the next revision").await?;
        let read = |revision| Request::StreamRead { stream: 1, revision, limit: 2 };
        let event = |revision, body| json!({ "revision": revision, "body": body });
        let only_those = |mut events: Value| {
            let each = events.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
            each.for_each(|event| drop(event.remove("stream")));
            events
        };
        let (early, late) =
            (json!([event(2, "\"2\""), event(3, "\"3\"")]), json!([event(4, "new")]));
        self.expect_like(&read(2), early, only_those, "in order, up to the limit").await?;
        self.expect_like(&read(4), late, only_those, "where the stream ends").await
    }

    async fn vectors(&mut self) -> Result<()> {
        let metric = Metric::Cosine;
        let has_index = self.has(Feature::Hnsw);
        let filtered = has_index && self.has(Feature::FilteredSearch);
        let search = |k, ef, category| Request::VectorSearch {
            vector: &[1.0, 0.0],
            metric,
            k,
            ef,
            category,
        };
        let hit = |id, distance| json!({ "id": id, "distance": distance });
        let tidy: Tidy = |hits| any_order(loosely(hits));
        let nearest = json!([hit(1, 0.0), hit(2, 0.4)]);
        let why = "in any order, with one less the cosine";
        if self.has(Feature::ExactSearch) {
            self.expect_like(&search(2, None, None), nearest.clone(), tidy, why).await?;
        }
        if has_index {
            let (m, ef_construction) = (HNSW_LINKS, HNSW_BUILD_EFFORT);
            self.connection
                .tell(&Request::VectorIndex { metric, m, ef_construction, filtered })
                .await?;
            self.expect_like(&search(2, Some(100), None), nearest, tidy, why).await?;
        }
        if filtered {
            let why = "the nearest of that category";
            self.expect_like(&search(1, Some(100), Some(8)), json!([hit(2, 0.4)]), tidy, why)
                .await?;
        }
        let update = Request::VectorUpdate { id: 3, category: 8, vector: &[1.0, 1.0] };
        self.expect(&update, json!(1), "the count of items updated").await
    }
}
