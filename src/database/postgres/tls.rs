//! libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey` on rustls.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use tokio::net::UnixStream;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config, Connection};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::handover::{Lent, Upgrade};
use super::url::{Keywords, ssl_mode, uses_system_roots};
use crate::database::socket::{Stream, tcp};
use crate::database::tls::{Roots, client_config};

const OLD_CERTIFICATE: &str = "certificate is of X.509 version 1, and only version 3 can be used; \
    issue it again with an extension, such as subjectAltName";

pub struct Connector {
    tls: MakeRustlsConnect,
    /// As `allow` does, where `prefer` tries TLS first.
    tries_plain_first: bool,
}

type Connected = (Client, Connection<Lent, Lent>, Lent);

impl Connector {
    pub fn new(keywords: &Keywords) -> Result<Connector> {
        let tls = rustls_for(keywords).map_err(|error| explained(error, "the client's"))?;
        Ok(Connector { tls, tries_plain_first: ssl_mode(keywords)? == "allow" })
    }

    /// Where TLS is optional, a connection that is turned away is tried again the other way.
    pub async fn connect(&self, mut config: Config) -> Result<Connected> {
        let (first, second) = match config.get_ssl_mode() {
            SslMode::Prefer if self.tries_plain_first => (SslMode::Disable, Some(SslMode::Prefer)),
            SslMode::Prefer => (SslMode::Prefer, Some(SslMode::Disable)),
            only => (only, None),
        };
        let error = match self.log_in(config.ssl_mode(first)).await {
            Ok(connected) => return Ok(connected),
            Err(error) => error,
        };
        // The driver tells its kinds of error apart only in words. libpq takes an old certificate,
        // so to go on without TLS would measure something else.
        let is_of_tls = error.to_string().contains("TLS") && !is_of_old_certificate(&error);
        let Some(second) = second.filter(|_| is_of_tls || is_turned_away(&error)) else {
            return Err(explained(error, "the server's"));
        };
        let again = self.log_in(config.ssl_mode(second)).await;
        let cause = |again| if is_turned_away(&again) { error } else { again };
        again.map_err(|again| explained(cause(again), "the server's"))
    }

    async fn log_in(&self, config: &Config) -> Result<Connected> {
        let port = config.get_ports()[0];
        let address = config.get_hostaddrs().first().map(ToString::to_string);
        let host = &config.get_hosts()[0];
        let stream: Box<dyn Stream> = match (host, &address) {
            (_, Some(host)) | (Host::Tcp(host), _) => Box::new(tcp(host, port).await?),
            (Host::Unix(folder), _) => {
                Box::new(UnixStream::connect(folder.join(format!(".s.PGSQL.{port}"))).await?)
            }
        };
        let lent = Lent::new(stream);
        let name = if let Host::Tcp(name) = host { name } else { "" };
        let upgrade = Upgrade::new(self.tls.clone(), name);
        let (client, connection) = config.connect_raw(lent.clone(), upgrade).await?;
        Ok((client, connection, lent))
    }
}

/// As by `pg_hba.conf`.
fn is_turned_away(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(tokio_postgres::Error::code);
    code == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

/// rustls hands on its parser's error without a type.
fn is_of_old_certificate(error: &anyhow::Error) -> bool {
    error.chain().any(|cause| format!("{cause:?}").contains("UnsupportedCertVersion"))
}

fn explained(error: anyhow::Error, whose: &str) -> anyhow::Error {
    if is_of_old_certificate(&error) { anyhow!("{whose} {OLD_CERTIFICATE}") } else { error }
}

fn rustls_for(keywords: &Keywords) -> Result<MakeRustlsConnect> {
    let mode = ssl_mode(keywords)?;
    let file = |key, default| {
        let usual = || {
            Some(std::env::home_dir()?.join(".postgresql").join(default))
                .filter(|path| path.exists())
        };
        keywords.get(key).map(PathBuf::from).or_else(usual).filter(|_| mode != "disable")
    };
    let roots = match file("sslrootcert", "root.crt") {
        _ if uses_system_roots(keywords) => Some(Roots::of_system()),
        path => path.as_deref().map(Roots::of_file).transpose()?,
    };
    ensure!(
        roots.is_some() || !mode.starts_with("verify"),
        "sslmode={mode} needs sslrootcert: a file of certificates, or `system`"
    );
    let certificate = file("sslcert", "postgresql.crt");
    let key = file("sslkey", "postgresql.key");
    ensure!(certificate.is_none() || key.is_some(), "sslcert needs sslkey");
    let identity = certificate.as_deref().zip(key.as_deref()).map(Into::into);
    // As in libpq, the chain is checked whenever there are roots, and the name only on request.
    client_config(roots.map(Roots::or_themselves), mode == "verify-full", identity)
        .map(MakeRustlsConnect::new)
}
