//! `--url`: one node's address, and how many replicas our indexes get.

use anyhow::{Context, Result, ensure};

use super::errors::endpoint;
use crate::database::http::HttpEndpoint;
use crate::database::url::{self, decoded};

const SHAPE: &str = "--url must look like http://HOST:9200 or https://USER@HOST:9200/?replicas=2, \
                     with one host, and any password percent-encoded";

/// `password` serves where the URL has a user and no password.
pub fn parse(text: &str, password: Option<String>) -> Result<(HttpEndpoint, usize)> {
    let url = url::single_host(text, &["http", "https"]).context(SHAPE)?;
    ensure!(url.path() == "/" && url.fragment().is_none(), "{SHAPE}; it takes no path or index");

    let replicas = url::only_parameter(&url, "replicas", "0, 1 or 2", |count| *count <= 2)?;

    let login = match url.username() {
        "" => None,
        user => Some((decoded(user)?, url::password(&url, password)?)),
    };
    ensure!(login.is_some() || url.password().is_none(), "--url has a password and no user");
    Ok((endpoint(url.origin().ascii_serialization(), login), replicas.unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::url::assert_refused;

    #[test]
    fn the_login_is_kept_apart_from_the_address() {
        let (endpoint, replicas) =
            parse(" HTTPS://me:a%2Fb@Db.test:9200?Replicas=2\r\n", Some("other".into())).unwrap();
        assert_eq!((endpoint.origin.as_str(), replicas), ("https://db.test:9200", 2));
        assert_eq!(endpoint.login, Some(("me".into(), Some("a/b".into()))));
        let (endpoint, replicas) = parse("http://me@[::1]:9200/", Some("other".into())).unwrap();
        assert_eq!((endpoint.login, replicas), (Some(("me".into(), Some("other".into()))), 0));
    }

    #[test]
    fn a_bad_url_is_refused_and_not_repeated() {
        let cases = [
            ("hunter2:9200", "must look like"),
            ("postgres://me:hunter2@db.test", "must look like"),
            ("http://hunter2,b:9200", "one host"),
            ("http://me:12/hunter2@db.test", "no path"),
            ("http://me:12#hunter2@db.test", "no path"),
            ("http://db.test?wait_for_active_shards=hunter2", "no parameter"),
            ("http://db.test?replicas=hunter2", "0, 1 or 2"),
            ("http://db.test?replicas=3", "0, 1 or 2"),
            ("http://db.test?replicas=2&replicas=0", "twice"),
            ("http://:hunter2@db.test", "no user"),
            ("http://me:hunter2%ff@db.test", "UTF-8"),
        ];
        assert_refused(|url| parse(url, None), &cases);
    }
}
