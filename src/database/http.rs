//! HTTP connections: one HTTP/1.1 socket each, not replaced if it is lost, and closed when it is dropped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow};
use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Method, RequestBuilder, StatusCode, redirect, retry};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tower::BoxError;
use tower::util::MapFutureLayer;

use super::conventions::operation_timeout;

#[derive(Clone)]
pub struct HttpEndpoint {
    /// Scheme, host and port.
    pub origin: String,
    pub login: Option<(String, Option<String>)>,
    pub bearer_token: Option<String>,
    /// Set for a server that closes idle sockets. One that was idle for so long is then replaced.
    pub idle_limit: Option<Duration>,
    explain: Explain,
}

/// Finds the cause in an answer that is not a success.
type Explain = fn(&HttpReply) -> Error;

pub struct HttpConnection {
    http: Client,
    endpoint: HttpEndpoint,
    has_dialled: Arc<AtomicBool>,
    is_waiting: AtomicBool,
}

pub struct HttpReply {
    pub status: StatusCode,
    pub body: Bytes,
    explain: Explain,
}

impl HttpEndpoint {
    pub fn new(origin: String, explain: Explain) -> HttpEndpoint {
        HttpEndpoint { origin, login: None, bearer_token: None, idle_limit: None, explain }
    }

    pub fn has_tls(&self) -> bool {
        self.origin.starts_with("https:")
    }

    /// The socket is opened by the first request.
    pub fn connection(&self) -> Result<HttpConnection> {
        let has_dialled = Arc::new(AtomicBool::new(false));
        let used = has_dialled.clone();
        let may_redial = self.idle_limit.is_some();
        let one_socket = MapFutureLayer::new(move |connecting| {
            unless_again(used.swap(true, Ordering::Relaxed) && !may_redial, connecting)
        });
        let http = Client::builder()
            .http1_only()
            .no_proxy()
            .retry(retry::never())
            .redirect(redirect::Policy::none())
            .pool_idle_timeout(self.idle_limit)
            .tcp_user_timeout(None)
            .tcp_nodelay(true)
            .connect_timeout(operation_timeout())
            .tls_built_in_root_certs(self.has_tls())
            .connector_layer(one_socket);
        Ok(HttpConnection {
            http: http.build()?,
            endpoint: self.clone(),
            has_dialled,
            is_waiting: false.into(),
        })
    }
}

/// reqwest's pool silently replaces a socket that was closed, and has no setting against it.
async fn unless_again<T>(
    again: bool,
    connecting: impl Future<Output = Result<T, BoxError>>,
) -> Result<T, BoxError> {
    if !again {
        return connecting.await;
    }
    // The pool also dials while a good socket is on its way back, and takes whichever comes first.
    tokio::time::sleep(Duration::from_millis(250)).await;
    Err("the connection was lost, and a client does not reconnect".into())
}

impl HttpConnection {
    pub async fn send(
        &self,
        method: Method,
        path: &str,
        body: Option<String>,
    ) -> Result<HttpReply> {
        self.exchange(self.request(method, path, body)).await
    }

    pub fn request(&self, method: Method, path: &str, body: Option<String>) -> RequestBuilder {
        let mut request = self.http.request(method, format!("{}/{path}", self.endpoint.origin));
        if let Some((user, password)) = &self.endpoint.login {
            request = request.basic_auth(user, password.as_ref());
        }
        if let Some(token) = &self.endpoint.bearer_token {
            request = request.bearer_auth(token);
        }
        match body {
            Some(body) => request.header(CONTENT_TYPE, "application/json").body(body),
            None => request,
        }
    }

    pub async fn exchange(&self, request: RequestBuilder) -> Result<HttpReply> {
        let explain = self.endpoint.explain;
        let exchange = async {
            let response = request.send().await?;
            Ok(HttpReply { status: response.status(), body: response.bytes().await?, explain })
        };
        // Giving up on a request, as the quorum control does, closes its socket from our side.
        if self.is_waiting.swap(true, Ordering::Relaxed) {
            self.has_dialled.store(false, Ordering::Relaxed);
        }
        let reply = exchange.await;
        self.is_waiting.store(false, Ordering::Relaxed);
        // Results are published, and the user's host names are the user's own business.
        Ok(reply.map_err(reqwest::Error::without_url)?)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(Method::GET, path, None).await?.json()
    }

    /// A refusal is an answer too, with none of the fields that were asked for.
    pub async fn get_if_allowed(&self, path: &str) -> Result<Value> {
        Ok(self.send(Method::GET, path, None).await?.details())
    }

    pub async fn post(&self, path: &str) -> Result<Value> {
        self.send(Method::POST, path, None).await?.json()
    }

    pub async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T> {
        let body = (!body.is_null()).then(|| body.to_string());
        self.send(method, path, body).await?.json()
    }
}

impl HttpReply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        if !self.status.is_success() {
            return Err(self.refusal());
        }
        serde_json::from_slice(&self.body)
            .context("the answer is not what this database would send")
    }

    /// For the details of an answer that is not a success. Null unless it is JSON.
    pub fn details(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn refusal(&self) -> Error {
        let advice = match self.status.is_redirection() {
            true => anyhow!("give --url the node's own address"),
            false => (self.explain)(self),
        };
        advice.context(format!("the server answered {}", self.status))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use super::*;

    /// Gives every request but `/hang` the same answer, on as many sockets as are opened.
    fn answering(head: &'static str, body: &'static str) -> HttpConnection {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let mut lines = BufReader::new(&socket).lines().map_while(Result::ok);
                while let Some(request) = lines.next() {
                    if lines.all(|line| !line.is_empty()) || request.contains("/hang") {
                        continue;
                    }
                    let length = body.len();
                    let _ = write!(&socket, "HTTP/1.1 {head}\r\ncontent-length: {length}\r\n\r\n");
                    let _ = (&socket).write_all(body.as_bytes());
                }
            }
        });
        HttpEndpoint::new(origin, |_| anyhow!("refused")).connection().unwrap()
    }

    async fn error(connection: &HttpConnection, path: &str) -> String {
        format!("{:#}", connection.get::<Value>(path).await.unwrap_err())
    }

    #[tokio::test]
    async fn a_socket_is_kept_and_a_lost_one_is_not_replaced() {
        let kept = answering("200 OK", "1");
        let closed = answering("200 OK\r\nconnection: close", "1");
        for connection in [&kept, &kept, &kept, &closed] {
            assert_eq!(connection.get::<u8>("").await.unwrap(), 1);
        }
        let error = error(&closed, "").await;
        assert!(error.contains("does not reconnect") && !error.contains("127.0.0.1"), "{error}");
    }

    #[tokio::test]
    async fn a_request_can_follow_one_that_was_given_up() {
        let connection = answering("200 OK", "1");
        assert_eq!(connection.get::<u8>("").await.unwrap(), 1);
        let unanswered =
            tokio::time::timeout(Duration::from_millis(50), error(&connection, "hang"));
        assert!(unanswered.await.is_err());
        assert_eq!(connection.get::<u8>("").await.unwrap(), 1);
    }

    #[tokio::test]
    async fn a_redirect_is_not_followed() {
        let moved = error(&answering("307 Moved\r\nlocation: /", ""), "").await;
        assert!(moved.contains("own address"), "{moved}");
    }
}
