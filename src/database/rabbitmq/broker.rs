//! The node that all clients talk to: by AMQP, and for the harness also by its management API.

use std::sync::Arc;

use amqprs::connection::{Connection, OpenConnectionArguments};
use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;

use super::url::{self, AmqpEndpoint};
use crate::database::conventions::operation_timeout;
use crate::database::{Endpoints, plain_http};
use crate::model::foreign;

pub const USER: &str = "dbassay";

pub struct Broker {
    pub endpoint: AmqpEndpoint,
    /// The nodes that dbassay started, the one above first. Empty with `--url`.
    pub own_nodes: Vec<String>,
    /// Every client holds one.
    pub clients: Arc<()>,
    /// Held by a request that changes something, until it is answered.
    pub changing: Arc<Mutex<()>>,
}

impl Broker {
    pub fn at(endpoints: &Endpoints) -> Result<Broker> {
        let mut own_nodes = Vec::new();
        let endpoint = match endpoints {
            Endpoints::Nodes { slots, password, .. } => {
                own_nodes.extend(slots.iter().map(|slot| slot.name.clone()));
                AmqpEndpoint {
                    host: slots[0].address.ip().to_string(),
                    port: slots[0].address.port(),
                    management: slots[0].spare_ports[0],
                    user: USER.into(),
                    password: password.clone(),
                    virtual_host: "/".into(),
                }
            }
            Endpoints::Url(text) => url::parse(text, std::env::var("RABBITMQ_PASSWORD").ok())?,
            Endpoints::Folder(_) => bail!("RabbitMQ is not embedded"),
        };
        Ok(Broker { endpoint, own_nodes, clients: Arc::default(), changing: Arc::default() })
    }

    /// The server lists it under `name`.
    pub async fn connect(&self, name: &str) -> Result<Connection> {
        let AmqpEndpoint { host, port, user, password, virtual_host, .. } = &self.endpoint;
        let mut arguments = OpenConnectionArguments::new(host, *port, user, password);
        arguments.virtual_host(virtual_host).connection_name(name);
        let opened =
            tokio::time::timeout(operation_timeout(), Connection::open(&arguments)).await?;
        opened.context(
            "cannot open an AMQP connection; check the address, the login and the virtual host",
        )
    }

    /// A path in the management API, in which `{}` stands for the virtual host.
    pub async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<(StatusCode, String)> {
        let AmqpEndpoint { host, management, user, password, virtual_host, .. } = &self.endpoint;
        let path = path.replace("{}", &encoded(virtual_host));
        let url = format!("http://{host}:{management}/api/{path}");
        let turn = match method {
            Method::GET => None,
            _ => Some(self.changing.clone().lock_owned().await),
        };
        let request = plain_http()?.request(method, url).basic_auth(user, Some(password));
        let request = request
            .header("content-type", "application/json")
            .body(body.map_or(String::new(), Value::to_string));
        // It outlives a cancellation, so that a removal cannot overtake a declaration.
        let exchange = tokio::spawn(async move {
            let _turn = turn;
            let response = request.send().await?;
            Ok((response.status(), response.text().await?))
        });
        exchange
            .await?
            .map_err(reqwest::Error::without_url)
            .context("the management plugin does not answer")
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<T> {
        let (status, answer) = self.request(method.clone(), path, body).await?;
        ensure!(
            status != StatusCode::UNAUTHORIZED,
            "the management plugin wants a user with the tag monitoring and all permissions on the virtual host"
        );
        let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
        ensure!(
            status.is_success() || method == Method::DELETE && status == StatusCode::NOT_FOUND,
            "the management plugin answered {status} {}",
            foreign(format!("{:.300}", answer["reason"].as_str().unwrap_or_default()))
        );
        serde_json::from_value(answer).context("the answer is not what RabbitMQ would send")
    }

    pub async fn status(&self, path: &str) -> Result<StatusCode> {
        Ok(self.request(Method::GET, path, None).await?.0)
    }

    /// Empty if the server keeps the list from this user.
    pub async fn listed(&self, path: &str) -> Result<Vec<Value>> {
        let (status, answer) = self.request(Method::GET, path, None).await?;
        if status.is_client_error() {
            return Ok(Vec::new());
        }
        serde_json::from_str(&answer)
            .with_context(|| format!("the management plugin answered {status}, and no list"))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, None).await
    }
}

/// A name as a part of a path.
pub fn encoded(name: &str) -> String {
    utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
}
