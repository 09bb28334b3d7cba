//! SQLite in a process of its own, so that a fault can kill it. It is dbassay again, as a driver
//! with only the requests that a fault makes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result};
use rusqlite::Connection;
use serde::Deserialize;
use serde_json::{Value, json};

use super::documents::{CREATE, INSERT};
use super::files::{DATA, open};
use crate::runtime::{Driver, DriverCommand};

/// The hidden command that runs `serve`.
pub const COMMAND: &str = "sqlite-driver";
const PAGE: &str = "SELECT id, json(body) FROM documents WHERE id > ?1 ORDER BY id LIMIT 1000";

#[derive(Deserialize)]
#[serde(tag = "op")]
enum Request {
    #[serde(rename = "connect")]
    Connect { folder: PathBuf, namespace: String },
    #[serde(rename = "doc.init")]
    Init,
    #[serde(rename = "doc.create")]
    Create { id: u64, doc: Value },
    #[serde(rename = "doc.scan")]
    Scan { cursor: Option<u64> },
}

pub fn command() -> DriverCommand {
    // This very program, even if its file has been replaced.
    let program = "/proc/self/exe".into();
    DriverCommand { program, arguments: vec![COMMAND.into()], folder: "/".into() }
}

pub fn serve() -> Result<()> {
    let socket = env::var_os(Driver::SOCKET).context("only a run starts this command")?;
    for stream in UnixListener::bind(socket)?.incoming() {
        let stream = stream?;
        thread::Builder::new().spawn(move || converse(&stream))?;
    }
    Ok(())
}

fn converse(mut stream: &UnixStream) -> Result<()> {
    let mut connection = None;
    for (seq, line) in (1u64..).zip(BufReader::new(stream).lines()) {
        let answer = match answer(serde_json::from_str(&line?)?, &mut connection) {
            Ok(ok) => json!({ "seq": seq, "ok": ok }),
            Err(error) => json!({ "seq": seq, "error": format!("{error:#}") }),
        };
        stream.write_all(format!("{answer}\n").as_bytes())?;
    }
    Ok(())
}

fn answer(request: Request, connection: &mut Option<Connection>) -> Result<Value> {
    // As in `Files`: SQLite's own way of waiting for its lock would starve some clients.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let database = connection.as_ref().context("no connection");
    Ok(match request {
        Request::Connect { folder, namespace } => {
            let folder = folder.join(namespace);
            fs::create_dir_all(&folder)?;
            *connection = Some(open(&folder.join(DATA))?);
            Value::Null
        }
        Request::Init => database?.execute_batch(CREATE)?.into(),
        Request::Create { id, doc } => {
            database?.prepare_cached(INSERT)?.execute((id, doc.to_string()))?.into()
        }
        Request::Scan { cursor } => {
            let mut statement = database?.prepare_cached(PAGE)?;
            let mut rows = statement.query([cursor.unwrap_or(0)])?;
            let mut items = Vec::new();
            while let Some(row) = rows.next()? {
                let doc: Value = serde_json::from_slice(row.get_ref(1)?.as_bytes()?)?;
                items.push(json!({ "id": row.get::<_, u64>(0)?, "doc": doc }));
            }
            json!({ "next": items.last().map(|last| &last["id"]), "items": items })
        }
    })
}
