//! What all families share: where a connection goes, loading in batches and scanning in pages.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::connection::Connection;
use super::protocol::{Address, Page, Request, Scan, Site};
use crate::database::Endpoints;
use crate::database::conventions::{ClientCount, batches, operation_timeout, server_names};
use crate::image::sha256;
use crate::model::Storage;
use crate::runtime::{Driver, Slot};
use crate::workload::Store;

/// Items in one request of a load.
pub const BATCH: usize = 100;

/// What lasts from one opening of a store to the next.
#[derive(Default)]
pub struct Link {
    driver: Mutex<Weak<Driver>>,
    /// The name of the node that led when that was last asked.
    leader: Mutex<String>,
}

pub struct DriverStore {
    driver: Arc<Driver>,
    link: Arc<Link>,
    endpoints: Endpoints,
    site: Site,
    copies: Vec<String>,
    pub storage: Storage,
    clients: ClientCount,
}

pub struct DriverClient {
    pub connection: Connection,
    _counted: ClientCount,
}

impl Link {
    pub fn driver(&self) -> Result<Arc<Driver>> {
        self.driver.lock().expect("no holder can panic").upgrade().context("no driver runs")
    }

    pub fn set_driver(&self, driver: &Arc<Driver>) {
        *self.driver.lock().expect("no holder can panic") = Arc::downgrade(driver);
    }

    pub fn set_leader(&self, name: &str) {
        *self.leader.lock().expect("no holder can panic") = name.into();
    }
}

impl DriverStore {
    /// `form` is how the family is stored, in the target file's words.
    pub fn at(link: &Arc<Link>, endpoints: &Endpoints, form: &str) -> Result<DriverStore> {
        let address = |slot: &Slot| Address {
            name: slot.name.clone(),
            host: slot.address.ip().to_string(),
            port: slot.address.port(),
            peer_port: slot.peer_port,
            spare_port: slot.spare_ports[0],
        };
        let mut site = Site::default();
        match endpoints {
            Endpoints::Nodes { slots, password, .. } => {
                site.nodes.extend(slots.iter().map(address));
                site.password = Some(password.clone());
            }
            Endpoints::Url(url) => site.url = Some(url.trim().into()),
            Endpoints::Folder(folder) => site.folder = Some(folder.display().to_string()),
        }
        Ok(DriverStore {
            driver: link.driver()?,
            link: link.clone(),
            endpoints: endpoints.clone(),
            site,
            copies: server_names(endpoints, 1, "follower"),
            storage: Storage::served(form, &["the driver's choice"])
                .with_note("the round trips are those to the driver, whose own are not seen"),
            clients: ClientCount::default(),
        })
    }

    /// To one of the copies.
    pub async fn open(&self, namespace: Option<&str>, copy: usize) -> Result<Connection> {
        let mut connection = Connection::open(&self.driver, Some(self.endpoints.clone())).await?;
        let connect =
            Request::Connect { namespace, node: self.site.nodes.get(copy), site: &self.site };
        connection.greet(&connect, operation_timeout()).await?;
        Ok(connection)
    }

    /// To the node that takes writes.
    pub async fn admin(&self, namespace: &str) -> Result<Connection> {
        let leader = self.link.leader.lock().expect("no holder can panic").clone();
        // Under a fault the run says which node each client talks to.
        let follows_leader = matches!(self.endpoints, Endpoints::Nodes { under_fault: false, .. });
        let copy = self.copies.iter().position(|name| follows_leader && *name == leader);
        self.open(Some(namespace), copy.unwrap_or(0)).await
    }

    pub async fn client(&self, namespace: &str) -> Result<DriverClient> {
        Ok(DriverClient {
            connection: self.admin(namespace).await?,
            _counted: self.clients.one_more(),
        })
    }

    pub async fn fill<T>(
        &self,
        namespace: &str,
        init: Request<'_>,
        load: for<'a> fn(&'a [T]) -> Request<'a>,
        batch: usize,
        items: impl Iterator<Item = T>,
    ) -> Result<()> {
        let mut admin = self.admin(namespace).await?;
        admin.tell(&init).await?;
        for some in batches(items, batch) {
            admin.tell(&load(&some)).await?;
        }
        Ok(())
    }

    pub async fn each<T: DeserializeOwned + Serialize>(
        &self,
        namespace: &str,
        copy: usize,
        scan: fn(Scan) -> Request<'static>,
        catch_up: bool,
        mut visit: impl FnMut(T),
    ) -> Result<()> {
        let mut connection = self.open(Some(namespace), copy).await?;
        let mut firsts = HashSet::new();
        let mut cursor = Value::Null;
        loop {
            let request = scan(Scan { cursor: cursor.clone(), catch_up });
            let Page::<T> { items, next } = connection.ask(&request).await?;
            let first = items.first().map(serde_json::to_vec).transpose()?;
            let is_new = first.is_none_or(|first| firsts.insert(sha256(&first)));
            items.into_iter().for_each(&mut visit);
            if next.is_null() {
                return Ok(());
            }
            ensure!(
                is_new && next != cursor,
                "`{}` gave a page or a cursor again, and would never end",
                request.op()
            );
            cursor = next;
        }
    }
}

impl Store for DriverStore {
    fn copies(&self) -> Vec<String> {
        self.copies.clone()
    }

    /// Those to the driver. What it makes of them is not seen.
    async fn connections(&self, _namespace: &str) -> Result<u32> {
        Ok(self.clients.get())
    }

    async fn remove(&self, namespace: &str) -> Result<()> {
        self.admin(namespace).await?.tell(&Request::Remove).await
    }
}
