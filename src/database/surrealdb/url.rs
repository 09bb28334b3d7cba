//! `--url`: the server's address and a root user.

use anyhow::{Context, Result, ensure};

use super::connection::RpcEndpoint;
use crate::database::url::{self, decoded};

const SHAPE: &str = "--url must look like ws://USER:PASSWORD@HOST:8000, with a root user, one host, \
                     no TLS, and any password percent-encoded";

/// `password` serves where the URL has none.
pub fn parse(text: &str, password: Option<String>) -> Result<RpcEndpoint> {
    let url = url::single_host(text, &["ws", "http"]).context(SHAPE)?;
    let host = url.host_str().context(SHAPE)?;
    let is_bare = ["/", "/rpc"].contains(&url.path()) && url.query().or(url.fragment()).is_none();
    ensure!(is_bare && !url.username().is_empty(), SHAPE);
    let password = url::password(&url, password)?;
    Ok(RpcEndpoint {
        address: format!("{host}:{}", url.port().unwrap_or(80)),
        user: decoded(url.username())?,
        password: password.context("--url has no password, and SURREAL_PASS is not set")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::url::assert_refused;

    #[test]
    fn the_login_is_kept_apart_and_a_bad_url_is_not_repeated() {
        let found = parse(" WS://me@Db.test:8000/rpc\r\n", Some("a/b".into())).unwrap();
        assert_eq!([found.address, found.user, found.password], ["db.test:8000", "me", "a/b"]);
        let cases = [
            ("wss://me:hunter2@db.test", "no TLS"),
            ("ws://me:12/hunter2@db.test", "must look like"),
            ("ws://me:x@db.test?ns=hunter2", "must look like"),
            ("ws://hunter2@db.test", "no password"),
        ];
        assert_refused(|url| parse(url, None), &cases);
    }
}
