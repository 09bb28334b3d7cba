//! `--url`: one node's address, its API key, and how many replicas our collections get.

use anyhow::{Context, Result, ensure};

use crate::database::url;

const SHAPE: &str = "--url must look like http://HOST:6333 or https://:API_KEY@HOST:6333/?replicas=2, \
                     with one host, no path, and any key percent-encoded";

pub struct Address {
    pub origin: String,
    pub key: Option<String>,
    pub replicas: usize,
}

/// `key` serves where the URL has none.
pub fn parse(text: &str, key: Option<String>) -> Result<Address> {
    let url = url::single_host(text, &["http", "https"]).context(SHAPE)?;
    ensure!(url.path() == "/" && url.fragment().is_none() && url.username().is_empty(), SHAPE);
    let replicas = url::only_parameter(&url, "replicas", "0, 1 or 2", |count| *count <= 2)?;
    Ok(Address {
        origin: url.origin().ascii_serialization(),
        key: url::password(&url, key)?,
        replicas: replicas.unwrap_or(0),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::url::assert_refused;

    #[test]
    fn the_key_is_kept_apart_and_a_bad_url_is_not_repeated() {
        let found =
            parse(" HTTPS://:a%2Fb@Db.test:6333?Replicas=2\r\n", Some("other".into())).unwrap();
        assert_eq!(
            (&*found.origin, found.key, found.replicas),
            ("https://db.test:6333", Some("a/b".into()), 2)
        );
        let cases = [
            ("http://hunter2@db.test", "must look like"),
            ("http://db.test/collections/hunter2", "no path"),
            ("http://db.test?api-key=hunter2", "no parameter"),
        ];
        assert_refused(|url| parse(url, None), &cases);
    }
}
