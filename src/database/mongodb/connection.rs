//! Connections: a driver client each, with one working socket to one server.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures_util::StreamExt;
use mongodb::bson::raw::cstr;
use mongodb::bson::{Document, RawDocument, RawDocumentBuf, doc, rawdoc};
use mongodb::event::EventHandler;
use mongodb::event::sdam::SdamEvent;
use mongodb::options::{
    ClientOptions, Credential, DriverInfo, ServerAddress, ServerMonitoringMode,
};
use mongodb::raw_batch_cursor::{RawBatch, RawBatchCursor};
use mongodb::{Client, Database};
use serde_json::Value;
use tokio::sync::{OnceCell, mpsc};

use super::errors::{has_number, numbered, plain};
use super::url;
use crate::database::conventions::{operation_timeout, server_names};
use crate::database::{Endpoints, is_weakened};

/// The user and the database on our own nodes, and the database if `--url` names none.
pub const OURS: &str = "dbassay";
/// Longer than any case. A heartbeat that timed out would close the working socket.
const HEARTBEAT: Duration = Duration::from_secs(7 * 24 * 3600);
/// CommandNotFound, as 7.0 answers; CommandNotSupported; SearchNotEnabled.
const NO_SEARCH: [i32; 3] = [59, 115, 31082];

/// The primary, then the followers that can be reached.
pub struct MongoServers {
    pub names: Vec<String>,
    options: ClientOptions,
    /// The hosts with the primary first. A URL may list them in any order.
    ordered: OnceCell<Vec<ServerAddress>>,
    pub are_ours: bool,
}

pub struct MongoConnection {
    database: Database,
    write_concern: RawDocumentBuf,
}

impl MongoServers {
    pub fn at(endpoints: &Endpoints) -> Result<MongoServers> {
        let (options, ordered) = match endpoints {
            Endpoints::Nodes { slots, password, .. } => {
                let mut options = ClientOptions::default();
                options.hosts = slots.iter().map(|slot| slot.address.into()).collect();
                options.credential = Some(credential(OURS, "admin", password));
                let ordered = options.hosts.clone().into();
                (options, ordered)
            }
            Endpoints::Url(text) => (url::options(text)?, OnceCell::new()),
            Endpoints::Folder(_) => bail!("MongoDB is not embedded"),
        };
        let names = server_names(endpoints, options.hosts.len(), "follower");
        let are_ours = matches!(endpoints, Endpoints::Nodes { .. });
        Ok(MongoServers { names, options, ordered, are_ours })
    }

    /// Logs in with the key file, as the nodes do among themselves. That needs no user, and may do all.
    pub fn with_key(mut self, key: &str) -> MongoServers {
        self.options.credential = Some(credential("__system", "local", key));
        self
    }

    /// The name of one of our own nodes.
    pub fn name_of(&self, address: &str) -> Option<&String> {
        let position = self.options.hosts.iter().position(|host| host.to_string() == address);
        position.filter(|_| self.are_ours).map(|server| &self.names[server])
    }

    pub fn uses_tls(&self) -> bool {
        matches!(self.options.tls, Some(mongodb::options::Tls::Enabled(_)))
    }

    /// A connection of the harness's own, which is not counted as a client.
    pub async fn admin(&self, server: usize) -> Result<MongoConnection> {
        self.connect(server, "harness").await
    }

    /// The server lists the working socket, and no other, with `|mark` after its driver's name.
    pub async fn connect(&self, server: usize, mark: &str) -> Result<MongoConnection> {
        let hosts = self.ordered.get_or_try_init(|| self.primary_first()).await?;
        let opened = self.open(&hosts[server], mark).await;
        opened.with_context(|| format!("cannot connect to {}", self.names[server]))
    }

    async fn primary_first(&self) -> Result<Vec<ServerAddress>> {
        let mut hosts = self.options.hosts.clone();
        for (index, host) in self.options.hosts.iter().enumerate() {
            let opened = self.open(host, "harness").await;
            let opened =
                opened.with_context(|| format!("cannot connect to host {} of --url", index + 1))?;
            let hello = opened.ask(doc! { "hello": 1 }).await?;
            ensure!(hello["msg"] != "isdbgrid", "--url names a mongos; name a mongod instead");
            ensure!(
                self.options.repl_set_name.as_deref().is_none_or(|name| hello["setName"] == name),
                "the server is not in the replica set that --url names"
            );
            if hello["isWritablePrimary"] == true {
                hosts[..=index].rotate_right(1);
                return Ok(hosts);
            }
        }
        bail!("no host of --url is the primary; name every member of the replica set")
    }

    async fn open(&self, host: &ServerAddress, mark: &str) -> Result<MongoConnection> {
        let mut options = self.options.clone();
        options.hosts = vec![host.clone()];
        options.direct_connection = Some(true);
        options.repl_set_name = None;
        options.app_name = Some(OURS.into());
        options.max_pool_size = Some(1);
        options.retry_reads = Some(false);
        options.retry_writes = Some(false);
        options.max_adaptive_retries = Some(0);
        options.connect_timeout.get_or_insert(operation_timeout());
        options.server_selection_timeout = Some(operation_timeout());
        // The monitor cannot be switched off. This way it has one socket, and uses it once.
        options.server_monitoring_mode = Some(ServerMonitoringMode::Poll);
        options.heartbeat_freq = Some(HEARTBEAT);
        let (tell, mut heartbeats) = mpsc::channel(1);
        options.sdam_event_handler = Some(EventHandler::callback(move |event| match event {
            SdamEvent::ServerHeartbeatSucceeded(_) => _ = tell.try_send(Ok(())),
            SdamEvent::ServerHeartbeatFailed(failed) => _ = tell.try_send(Err(failed.failure)),
            _ => {}
        }));
        let name = options.default_database.clone().filter(|name| name != "admin");

        let client = Client::with_options(options).map_err(plain)?;
        // The driver itself would try a refused connection again and again.
        heartbeats.recv().await.context("the driver's monitor has ended")?.map_err(plain)?;
        // The monitor has introduced itself by now, so only the working socket gets the mark.
        client.append_metadata(DriverInfo::builder().name(mark).build()).map_err(plain)?;
        let database = client.database(name.as_deref().unwrap_or(OURS));
        let connection = MongoConnection { database, write_concern: write_concern() };
        connection.ask(doc! { "ping": 1 }).await?;
        Ok(connection)
    }
}

fn credential(user: &str, source: &str, password: &str) -> Credential {
    let [user, source, password] = [user, source, password].map(String::from);
    Credential::builder().username(user).source(source).password(password).build()
}

/// It has no `wtimeout`: the run owns the deadlines.
fn write_concern() -> RawDocumentBuf {
    if is_weakened() {
        rawdoc! { "w": 1, "j": true }
    } else {
        rawdoc! { "w": "majority", "j": true }
    }
}

impl MongoConnection {
    /// How many operations match, and how many of the idle things that `kinds` asks for.
    pub async fn count(&self, kinds: Document, matching: Document) -> Result<u64> {
        let mut options = doc! { "allUsers": true };
        options.extend(kinds);
        let pipeline = vec![
            doc! { "$currentOp": options },
            doc! { "$match": matching },
            doc! { "$count": "all" },
        ];
        let reply = self.ask(doc! { "aggregate": 1, "pipeline": pipeline, "cursor": {} }).await?;
        // Where there is nothing to count, there is no row.
        Ok(reply["cursor"]["firstBatch"][0]["all"].as_u64().unwrap_or(0))
    }

    /// Runs a command in the `admin` database.
    pub async fn ask(&self, command: Document) -> Result<Value> {
        let admin = self.database.client().database("admin");
        let reply = admin.run_command(command).await.map_err(plain)?;
        Ok(serde_json::to_value(acknowledged(reply)?)?)
    }

    /// The sizes of the oplog.
    pub async fn oplog(&self) -> Result<Value> {
        let pipeline = vec![doc! { "$collStats": { "storageStats": {} } }];
        let command = doc! { "aggregate": "oplog.rs", "pipeline": pipeline, "cursor": {} };
        let local = self.database.client().database("local");
        let reply = serde_json::to_value(local.run_command(command).await.map_err(plain)?)?;
        Ok(reply["cursor"]["firstBatch"][0]["storageStats"].clone())
    }

    pub fn database(&self) -> &str {
        self.database.name()
    }

    pub fn write_concern(&self) -> Result<Document> {
        Ok(Document::try_from(self.write_concern.as_ref())?)
    }

    pub async fn run(&self, command: RawDocumentBuf) -> Result<Document> {
        self.database.run_raw_command(command).await.map_err(plain)
    }

    pub async fn write(&self, mut command: RawDocumentBuf) -> Result<Document> {
        command.append(cstr!("writeConcern"), &self.write_concern);
        acknowledged(self.run(command).await?)
    }

    /// Servers before 7.0 call a missing collection an error, and the driver's own call does not.
    pub async fn remove(&self, collection: &str) -> Result<()> {
        self.database.collection::<Document>(collection).drop().await.map_err(plain)
    }

    /// Asks for the search indexes of a collection that need not exist.
    pub async fn can_search(&self) -> Result<bool> {
        match self.run(rawdoc! { "listSearchIndexes": OURS }).await {
            Err(error) if NO_SEARCH.iter().any(|number| has_number(&error, *number)) => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    pub async fn batches(&self, command: RawDocumentBuf) -> Result<RawBatchCursor> {
        self.database.run_raw_cursor_command(command).batch().await.map_err(plain)
    }

    /// The whole answer to a `find` or an `aggregate`, which must come in one round trip.
    pub async fn answer(&self, command: RawDocumentBuf) -> Result<RawBatch> {
        let first = self.batches(command).await?.next().await;
        let batch = first.context("the server sent no batch")?.map_err(plain)?;
        let cursor = batch.as_raw_document().get_document("cursor")?;
        ensure!(cursor.get_i64("id")? == 0, "the answer did not fit in one reply");
        Ok(batch)
    }
}

pub fn documents_in(batch: &RawBatch) -> Result<impl Iterator<Item = Result<&RawDocument>>> {
    let all = batch.doc_slices().map_err(plain)?.into_iter();
    Ok(all.map(|value| value?.as_document().context("a batch holds something else")))
}

/// A write that failed, or that has too few copies, still comes back with `ok: 1`.
fn acknowledged(reply: Document) -> Result<Document> {
    let refused = reply.get("writeErrors").and_then(|errors| errors.as_array()?.first());
    match refused.or(reply.get("writeConcernError")) {
        Some(error) => {
            let error = error.as_document().cloned().unwrap_or_default();
            let text = error.get_str("errmsg").unwrap_or("no reason was given");
            let failure = numbered(error.get_i32("code").unwrap_or(0), text);
            Err(failure).context("the write was not acknowledged")
        }
        None => Ok(reply),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_with_ok_is_not_enough() {
        assert!(acknowledged(doc! { "ok": 1, "n": 1 }).is_ok());
        for reply in [
            doc! { "ok": 1, "n": 1, "writeConcernError": { "code": 64, "errmsg": "the cause" } },
            doc! { "ok": 1, "n": 0, "writeErrors": [{ "code": 11000, "errmsg": "the cause" }] },
        ] {
            let error = acknowledged(reply).unwrap_err();
            assert!(format!("{error:#}").ends_with("the cause"));
            assert!(has_number(&error, 64) != has_number(&error, 11000));
        }
    }
}
