//! Documents and queries through a driver.

use anyhow::Result;
use serde_json::value::RawValue;

use super::protocol::{Keyed, Request};
use super::store::{BATCH, DriverClient, DriverStore};
use crate::model::{QueryPlan, Storage};
use crate::workload::Fields;
use crate::workload::doc::{DocumentClient, DocumentStore};
use crate::workload::query::{GROUP_LIMIT, Query, QueryClient, QueryStore, RECORD_LIMIT, Rows};

impl DriverStore {
    async fn each_document(
        &self,
        namespace: &str,
        copy: usize,
        catch_up: bool,
        mut visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()> {
        let each = |Keyed { id, doc }| visit(id, DriverClient::fields(&doc));
        self.each(namespace, copy, Request::DocScan, catch_up, each).await
    }
}

impl DocumentStore for DriverStore {
    type Client = DriverClient;

    fn storage(&self) -> Storage {
        self.storage.clone()
    }

    async fn load(
        &self,
        namespace: &str,
        records: impl Iterator<Item = (u64, String)>,
    ) -> Result<()> {
        let keyed =
            |(id, json)| Keyed { id, doc: RawValue::from_string(json).expect("a record is JSON") };
        let items = records.map(keyed);
        self.fill(namespace, Request::DocInit, |items| Request::DocLoad { items }, BATCH, items)
            .await
    }

    async fn connect(&self, namespace: &str) -> Result<DriverClient> {
        self.client(namespace).await
    }

    async fn scan(
        &self,
        namespace: &str,
        copy: usize,
        visit: impl FnMut(u64, Result<Fields>),
    ) -> Result<()> {
        self.each_document(namespace, copy, true, visit).await
    }

    async fn salvage(&self, namespace: &str, visit: impl FnMut(u64, Result<Fields>)) -> Result<()> {
        self.each_document(namespace, 0, false, visit).await
    }
}

impl DocumentClient for DriverClient {
    type Found = Box<RawValue>;

    async fn read(&mut self, id: u64) -> Result<Option<Self::Found>> {
        self.connection.ask(&Request::DocRead { id }).await
    }

    async fn create(&mut self, id: u64, json: &str) -> Result<u64> {
        self.connection.ask(&Request::DocCreate { id, doc: serde_json::from_str(json)? }).await
    }

    async fn update(&mut self, id: u64, json: &str) -> Result<u64> {
        self.connection.ask(&Request::DocUpdate { id, doc: serde_json::from_str(json)? }).await
    }

    async fn delete(&mut self, id: u64) -> Result<u64> {
        self.connection.ask(&Request::DocDelete { id }).await
    }

    fn fields(found: &Self::Found) -> Result<Fields<'_>> {
        Fields::parse(found.get().as_bytes())
    }

    fn verbatim(found: &Self::Found) -> Option<&[u8]> {
        Some(found.get().as_bytes())
    }
}

impl QueryStore for DriverStore {
    fn indexed_storage(&self) -> Storage {
        self.storage.clone()
    }

    async fn index(&self, namespace: &str) -> Result<()> {
        self.admin(namespace).await?.tell(&Request::QueryIndex).await
    }

    async fn refresh(&self, namespace: &str) -> Result<()> {
        self.admin(namespace).await?.tell(&Request::QueryRefresh).await
    }

    async fn explain(&self, _: &str, _: &Query) -> Result<Option<QueryPlan>> {
        Ok(None)
    }
}

impl QueryClient for DriverClient {
    async fn query(&mut self, query: &Query) -> Result<Rows<Self::Found>> {
        let request = match *query {
            Query::Lookup { number } => Request::QueryLookup { number },
            Query::Range { from } => Request::QueryRange { from, limit: RECORD_LIMIT },
            Query::Search { ref words } => Request::QuerySearch { words, limit: RECORD_LIMIT },
            Query::Complex { from, to } => {
                let request = Request::QueryComplex { from, to, limit: GROUP_LIMIT };
                return self.connection.ask(&request).await.map(Rows::Groups);
            }
        };
        self.connection.ask(&request).await.map(Rows::Records)
    }
}
