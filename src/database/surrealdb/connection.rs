//! Connections: one WebSocket each, with one request in flight, in the protocol's JSON form.

use anyhow::{Context, Result, bail, ensure};
use futures_util::{SinkExt, StreamExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::client::ClientRequestBuilder;
use tokio_tungstenite::{WebSocketStream, client_async};

use crate::database::conventions::operation_timeout;
use crate::model::foreign;

pub struct RpcEndpoint {
    /// Host and port.
    pub address: String,
    pub user: String,
    pub password: String,
}

pub struct RpcConnection {
    socket: WebSocketStream<TcpStream>,
    requests: u64,
}

#[derive(Deserialize)]
struct RpcReply {
    id: Option<u64>,
    #[serde(default)]
    result: Value,
    error: Option<Value>,
}

/// What one statement came to. A request succeeds even if its statements fail.
#[derive(Deserialize)]
struct StatementResult {
    status: String,
    result: Value,
}

impl RpcEndpoint {
    pub async fn connect(&self) -> Result<RpcConnection> {
        let open = async {
            let socket = TcpStream::connect(&self.address).await?;
            socket.set_nodelay(true)?;
            let request = ClientRequestBuilder::new(format!("ws://{}/rpc", self.address).parse()?);
            let (socket, _) = client_async(request.with_sub_protocol("json"), socket).await?;
            let mut connection = RpcConnection { socket, requests: 0 };
            let login = json!([{ "user": self.user, "pass": self.password }]);
            connection
                .call("signin", &login.to_string())
                .await
                .context("cannot sign in as a root user")?;
            anyhow::Ok(connection)
        };
        tokio::time::timeout(operation_timeout(), open).await?.context("cannot connect")
    }
}

impl RpcConnection {
    /// `parameters` is a JSON array.
    pub async fn call(&mut self, method: &str, parameters: &str) -> Result<Value> {
        self.requests += 1;
        let request =
            format!(r#"{{"id":{},"method":"{method}","params":{parameters}}}"#, self.requests);
        self.socket.send(Message::text(request)).await?;
        loop {
            let Message::Text(text) =
                self.socket.next().await.context("the connection was lost")??
            else {
                continue;
            };
            let reply: RpcReply =
                serde_json::from_str(&text).context("the answer is not SurrealDB's")?;
            if let Some(error) = reply.error {
                let said = format!("{:.300}", error["message"].as_str().unwrap_or("an error"));
                let code = error["code"].as_i64().map(|code| format!(" ({code})"));
                bail!("the server answered: {}{}", foreign(said), code.unwrap_or_default());
            }
            ensure!(reply.id == Some(self.requests), "the answer is to another request");
            return Ok(reply.result);
        }
    }

    /// The result of the last statement, if all succeeded. `variables` prints as a JSON object.
    pub async fn query<T: DeserializeOwned>(
        &mut self,
        statements: &str,
        variables: impl std::fmt::Display,
    ) -> Result<T> {
        let answer =
            self.call("query", &format!("[{},{variables}]", Value::from(statements))).await?;
        let mut outcomes: Vec<StatementResult> = serde_json::from_value(answer)?;
        if let Some(failed) = outcomes.iter().find(|outcome| outcome.status != "OK") {
            bail!(
                "the statement failed: {}",
                foreign(format!("{:.300}", failed.result.to_string()))
            );
        }
        let last = outcomes.pop().context("no statement was run")?;
        serde_json::from_value(last.result).context("the statement's result has another shape")
    }

    /// Runs a write that returns a row for each record that it affected.
    pub async fn write(
        &mut self,
        statement: &str,
        variables: impl std::fmt::Display,
    ) -> Result<u64> {
        Ok(self.query::<Vec<Value>>(statement, variables).await?.len() as u64)
    }
}

/// The number in a record's id, which JSON gives as `table:7`. No record of ours has 0.
pub fn key(id: &Value) -> u64 {
    id.as_str().and_then(|id| id.split_once(':')?.1.parse().ok()).unwrap_or(0)
}
