//! `--url`: one node's addresses, a login and a virtual host.

use anyhow::{Context, Result, ensure};

use crate::database::url::{self, decoded};

const SHAPE: &str = "--url must look like amqp://USER:PASSWORD@HOST:5672/VHOST?management=15672, \
                     with one host and no TLS, and any password percent-encoded";

pub struct AmqpEndpoint {
    pub host: String,
    pub port: u16,
    pub management: u16,
    pub user: String,
    pub password: String,
    pub virtual_host: String,
}

/// `password` serves where the URL has none.
pub fn parse(text: &str, password: Option<String>) -> Result<AmqpEndpoint> {
    let url = url::single_host(text, &["amqp"]).context(SHAPE)?;
    let path = url.path().strip_prefix('/').unwrap_or_default();
    ensure!(!path.contains('/') && url.fragment().is_none() && !url.username().is_empty(), SHAPE);

    let management = url::only_parameter(&url, "management", "a port", |_| true)?;
    // AMQP's names hold 255 bytes, and the driver panics beyond.
    ensure!(path.len() < 256, "the virtual host in --url is too long");
    let password = url::password(&url, password)?;
    Ok(AmqpEndpoint {
        host: url.host_str().context(SHAPE)?.into(),
        port: url.port().unwrap_or(5672),
        management: management.unwrap_or(15672),
        user: decoded(url.username())?,
        password: password.context("--url has no password, and RABBITMQ_PASSWORD is not set")?,
        virtual_host: if path.is_empty() { "/".into() } else { decoded(path)? },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::url::assert_refused;

    #[test]
    fn a_url_has_defaults_and_a_bad_one_is_not_repeated() {
        let found = parse(" AMQP://me@[::1]\r\n", Some("a/b".into())).unwrap();
        assert_eq!((&*found.host, found.port, found.management), ("[::1]", 5672, 15672));
        assert_eq!((&*found.password, &*found.virtual_host), ("a/b", "/"));
        let found = parse("amqp://me:a%2Fb@mq.test:1/x%2Fy?Management=2", None).unwrap();
        assert_eq!((&*found.password, &*found.virtual_host, found.management), ("a/b", "x/y", 2));
        let cases = [
            ("amqps://me:hunter2@mq.test", "no TLS"),
            ("amqp://me:12/hunter2@mq.test", "must look like"),
            ("amqp://hunter2@mq.test", "no password"),
            ("amqp://me:x@mq.test?heartbeat=hunter2", "no parameter"),
            ("amqp://me:x@mq.test?management=hunter2", "a port"),
            (&format!("amqp://me:x@mq.test/{}", "hunter2".repeat(40)), "too long"),
        ];
        assert_refused(|url| parse(url, None), &cases);
    }
}
