//! Connections: one socket each, to one server, with no retries. It is closed when it is dropped.

use anyhow::{Context, Result, bail, ensure};
use bson::raw::cstr;
use bson::{Document, RawDocument, RawDocumentBuf, doc, rawdoc};
use serde_json::Value;
use tokio::net::UnixStream;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::timeout;

use super::errors::{has_number, lost, refused};
use super::login::{Login, introduce};
use super::url::{self, Host, Options};
use super::wire::{Wire, cursor};
use crate::database::conventions::{operation_timeout, server_names};
use crate::database::socket::{self, Socket};
use crate::database::{Endpoints, is_weakened};

/// The user and the database on our own nodes, and the database if `--url` names none.
pub const OURS: &str = "dbassay";
const HARNESS: &str = "harness";
const NAMESPACE_NOT_FOUND: i32 = 26;
/// CommandNotFound, as 7.0 answers; CommandNotSupported; SearchNotEnabled.
const NO_SEARCH: [i32; 3] = [59, 115, 31082];

/// The primary, then the followers that can be reached.
pub struct MongoServers {
    pub names: Vec<String>,
    options: Options,
    /// The hosts with the primary first. A URL may list them in any order.
    ordered: OnceCell<Vec<Host>>,
    pub are_ours: bool,
}

pub struct MongoConnection {
    wire: Mutex<Wire>,
    database: String,
    /// A follower answers only those who say so. A client must never be answered by one.
    may_read_follower: bool,
    write_concern: RawDocumentBuf,
}

impl MongoServers {
    pub fn at(endpoints: &Endpoints) -> Result<MongoServers> {
        let (options, ordered) = match endpoints {
            Endpoints::Nodes { slots, password, .. } => {
                let hosts =
                    slots.iter().map(|slot| (slot.address.ip().to_string(), slot.address.port()));
                let hosts = Vec::from_iter(hosts);
                let login = Some(Login::new(OURS, "admin", password));
                (Options { hosts: hosts.clone(), login, ..Options::default() }, hosts.into())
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
        self.options.login = Some(Login::new("__system", "local", key));
        self
    }

    /// The name of one of our own nodes.
    pub fn name_of(&self, address: &str) -> Option<&String> {
        let position =
            self.options.hosts.iter().position(|(host, port)| {
                format!("{host}:{port}") == address.replace(['[', ']'], "")
            });
        position.filter(|_| self.are_ours).map(|server| &self.names[server])
    }

    pub fn uses_tls(&self) -> bool {
        self.options.tls.is_some()
    }

    /// A connection of the harness's own, which is not counted as a client.
    pub async fn admin(&self, server: usize) -> Result<MongoConnection> {
        self.connect(server, HARNESS).await
    }

    /// The server lists it with `|mark` after its driver's name.
    pub async fn connect(&self, server: usize, mark: &str) -> Result<MongoConnection> {
        let hosts = self.ordered.get_or_try_init(|| self.primary_first()).await?;
        let opened = self.open(&hosts[server], mark).await;
        opened.with_context(|| format!("cannot connect to {}", self.names[server]))
    }

    async fn primary_first(&self) -> Result<Vec<Host>> {
        let mut hosts = self.options.hosts.clone();
        for (index, host) in self.options.hosts.iter().enumerate() {
            let opened = self.open(host, HARNESS).await;
            let opened =
                opened.with_context(|| format!("cannot connect to host {} of --url", index + 1))?;
            let hello = opened.ask(doc! { "hello": 1 }).await?;
            ensure!(hello["msg"] != "isdbgrid", "--url names a mongos; name a mongod instead");
            ensure!(
                self.options.replica_set.as_deref().is_none_or(|name| hello["setName"] == name),
                "the server is not in the replica set that --url names"
            );
            if hello["isWritablePrimary"] == true {
                hosts[..=index].rotate_right(1);
                return Ok(hosts);
            }
        }
        bail!("no host of --url is the primary; name every member of the replica set")
    }

    async fn open(&self, (host, port): &Host, mark: &str) -> Result<MongoConnection> {
        let Options { database, login, tls, connect_timeout, .. } = &self.options;
        let opening = async {
            let socket = match port {
                0 => UnixStream::connect(host).await.map(|stream| Socket::new(Box::new(stream))),
                _ => socket::open(host, *port, tls.clone()).await,
            };
            let mut wire = Wire::new(socket.map_err(lost)?);
            introduce(&mut wire, mark, login.as_ref()).await.map(|()| wire)
        };
        Ok(MongoConnection {
            wire: timeout(connect_timeout.unwrap_or(operation_timeout()), opening).await??.into(),
            database: database.as_deref().filter(|name| *name != "admin").unwrap_or(OURS).into(),
            may_read_follower: mark == HARNESS,
            write_concern: write_concern(),
        })
    }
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
        json(&acknowledged(self.run_in("admin", (&command).try_into()?).await?)?)
    }

    /// The sizes of the oplog.
    pub async fn oplog(&self) -> Result<Value> {
        let pipeline = vec![doc! { "$collStats": { "storageStats": {} } }];
        let command = doc! { "aggregate": "oplog.rs", "pipeline": pipeline, "cursor": {} };
        let reply = json(&self.run_in("local", (&command).try_into()?).await?)?;
        Ok(reply["cursor"]["firstBatch"][0]["storageStats"].clone())
    }

    pub fn database(&self) -> &str {
        &self.database
    }

    pub fn write_concern(&self) -> Result<Document> {
        Ok(Document::try_from(self.write_concern.as_ref())?)
    }

    async fn run_in(&self, database: &str, mut command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        if self.may_read_follower {
            command.append(cstr!("$readPreference"), rawdoc! { "mode": "primaryPreferred" });
        }
        self.wire.lock().await.run(database, command).await
    }

    pub async fn run(&self, command: RawDocumentBuf) -> Result<Value> {
        json(&self.run_in(&self.database, command).await?)
    }

    pub async fn write(&self, mut command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        command.append(cstr!("writeConcern"), &self.write_concern);
        acknowledged(self.run_in(&self.database, command).await?)
    }

    /// Servers before 7.0 call a missing collection an error.
    pub async fn remove(&self, collection: &str) -> Result<()> {
        match self.run_in(&self.database, rawdoc! { "drop": collection }).await {
            Err(error) if has_number(&error, NAMESPACE_NOT_FOUND) => Ok(()),
            reply => acknowledged(reply?).map(drop),
        }
    }

    /// Asks for the search indexes of a collection that need not exist.
    pub async fn can_search(&self) -> Result<bool> {
        match self.run(rawdoc! { "listSearchIndexes": OURS }).await {
            Err(error) if NO_SEARCH.iter().any(|number| has_number(&error, *number)) => Ok(false),
            answer => answer.map(|_| true),
        }
    }

    /// Each reply to a `find`, until its cursor has ended.
    pub async fn batches(
        &self,
        collection: &str,
        mut command: RawDocumentBuf,
        mut visit: impl FnMut(RawDocumentBuf) -> Result<()>,
    ) -> Result<()> {
        loop {
            let batch = self.run_in(&self.database, command).await?;
            let id = cursor(&batch)?.get_i64("id")?;
            visit(batch)?;
            if id == 0 {
                return Ok(());
            }
            command = rawdoc! { "getMore": id, "collection": collection };
        }
    }

    /// The whole answer to a `find` or an `aggregate`, which must come in one round trip.
    pub async fn answer(&self, command: RawDocumentBuf) -> Result<RawDocumentBuf> {
        let batch = self.run_in(&self.database, command).await?;
        ensure!(cursor(&batch)?.get_i64("id")? == 0, "the answer did not fit in one reply");
        Ok(batch)
    }
}

fn json(reply: &RawDocumentBuf) -> Result<Value> {
    Ok(serde_json::to_value(Document::try_from(reply.as_ref())?)?)
}

pub fn documents_in(batch: &RawDocument) -> Result<impl Iterator<Item = Result<&RawDocument>>> {
    let cursor = cursor(batch)?;
    let all = cursor.get_array("firstBatch").or_else(|_| cursor.get_array("nextBatch"))?;
    Ok(all.into_iter().map(|value| value?.as_document().context("a batch holds something else")))
}

/// A write that failed, or that has too few copies, still comes back with `ok: 1`.
fn acknowledged(reply: RawDocumentBuf) -> Result<RawDocumentBuf> {
    let first = |errors: bson::RawBsonRef<'_>| {
        errors.as_array().and_then(|all| all.get_document(0).ok()).map(refused)
    };
    let failure = match (reply.get("writeErrors")?.and_then(first), reply.get("writeConcernError")?)
    {
        (Some(failure), _) => failure,
        (None, Some(error)) => refused(error.as_document().unwrap_or(&rawdoc! {})),
        (None, None) => return Ok(reply),
    };
    Err(failure.context("the write was not acknowledged"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_with_ok_is_not_enough() {
        assert!(acknowledged(rawdoc! { "ok": 1, "n": 1 }).is_ok());
        for reply in [
            rawdoc! { "ok": 1, "n": 1, "writeConcernError": { "code": 64, "errmsg": "the cause" } },
            rawdoc! { "ok": 1, "n": 0, "writeErrors": [{ "code": 11000, "errmsg": "the cause" }] },
        ] {
            let error = acknowledged(reply).unwrap_err();
            assert!(format!("{error:#}").ends_with("the cause"));
            assert!(has_number(&error, 64) != has_number(&error, 11000));
        }
    }
}
