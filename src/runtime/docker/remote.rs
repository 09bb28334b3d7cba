//! `--engine URL`: reaching an engine by a socket, TLS or SSH.

use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::process::Stdio;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bollard::{API_DEFAULT_VERSION, Docker};
use reqwest::Url;
use tempfile::TempDir;
use tokio::process::{Child, Command};

/// Loading an image on an emulated machine takes minutes.
pub const REQUEST_SECONDS: u64 = 900;
const SHAPE: &str = "an engine is unix:///PATH, tcp://HOST:PORT with TLS, or ssh://USER@HOST:PORT, \
                     perhaps with ?address=IPV4 and, for TLS, ?certs=DIR";

#[derive(Clone)]
pub struct EngineUrl {
    url: Url,
    /// Where its node is to be reached, if the host has several addresses.
    pub(super) address: Option<Ipv4Addr>,
    certs: Option<PathBuf>,
    /// What the host calls itself, once it has answered. A node on its network has the same name.
    pub(super) host_name: Arc<OnceLock<String>>,
}

#[derive(Clone)]
pub(super) struct Remote {
    /// From 1. Results are published, and the user's host names are the user's own business.
    pub number: usize,
    pub url: EngineUrl,
    /// Its node's and the client's, once they are known, each with what stands in for it.
    pub addresses: Arc<OnceLock<Vec<(String, String)>>>,
    _tunnel: Option<Arc<(Child, TempDir)>>,
}

impl FromStr for EngineUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<EngineUrl, &'static str> {
        let url = Url::parse(text.trim()).map_err(|_| SHAPE)?;
        let mut address = None;
        let mut certs = None;
        for (name, value) in url.query_pairs() {
            match name.to_lowercase().as_str() {
                "address" => address = Some(value.trim().parse().map_err(|_| SHAPE)?),
                "certs" => certs = Some(PathBuf::from(&*value)),
                _ => return Err(SHAPE),
            }
        }
        let is_whole = match url.scheme() {
            "unix" => url.host().is_none() && url.path().len() > 1,
            "tcp" | "https" | "ssh" => url.host().is_some(),
            _ => false,
        };
        (is_whole && url.password().is_none())
            .then_some(EngineUrl { url, address, certs, host_name: Arc::default() })
            .ok_or(SHAPE)
    }
}

impl EngineUrl {
    pub(super) fn transport(&self) -> &'static str {
        match self.url.scheme() {
            "unix" => "socket",
            "ssh" => "ssh",
            _ => "tls",
        }
    }

    /// What it tells of the user's hosts and accounts.
    pub fn names(&self) -> Vec<String> {
        let user = Some(self.url.username()).filter(|user| *user != "root");
        let own = self.host_name.get().map(String::as_str);
        let short = own.and_then(|name| name.split('.').next());
        let names = [self.host(), own, short, user].into_iter().flatten().map(String::from);
        names.chain(self.address.map(|address| address.to_string())).collect()
    }

    pub(super) fn host(&self) -> Option<&str> {
        self.url.host_str()
    }

    fn path(&self) -> String {
        percent_encoding::percent_decode_str(self.url.path()).decode_utf8_lossy().into()
    }

    /// As Docker's own client does, it looks for `ca.pem`, `cert.pem` and `key.pem`.
    fn by_tls(&self) -> Result<Docker> {
        let folder =
            self.certs.clone().or_else(|| std::env::var_os("DOCKER_CERT_PATH").map(PathBuf::from));
        let folder =
            folder.or_else(|| Some(std::env::home_dir()?.join(".docker"))).unwrap_or_default();
        let [key, cert, ca] = ["key.pem", "cert.pem", "ca.pem"].map(|name| folder.join(name));
        for file in [&key, &cert, &ca] {
            ensure!(
                file.is_file(),
                "{} is missing; name its folder with ?certs=DIR",
                file.display()
            );
        }
        let address =
            format!("{}:{}", self.host().unwrap_or_default(), self.url.port().unwrap_or(2376));
        let docker = Docker::connect_with_ssl(
            &address,
            &key,
            &cert,
            &ca,
            REQUEST_SECONDS,
            API_DEFAULT_VERSION,
        );
        Ok(docker?)
    }

    /// Forwards a socket in the folder to the engine's.
    async fn tunnel(&self, folder: &TempDir) -> Result<(Child, String)> {
        let socket = folder.path().join("docker.sock");
        let far = Some(self.path())
            .filter(|path| path.len() > 1)
            .unwrap_or("/var/run/docker.sock".into());
        let mut ssh = Command::new("ssh");
        ssh.args(["-T", "-o", "BatchMode=yes", "-o", "ExitOnForwardFailure=yes"]);
        ssh.args(["-o", "ControlPath=none", "-L", &format!("{}:{far}", socket.display())]);
        // `cat` ends with our end of the pipe, so the tunnel goes even if we are killed.
        ssh.args(["--", &format!("ssh://{}", self.url.authority()), "cat"]);
        // Ctrl-C must leave it for the clean-up.
        ssh.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
        let mut child = ssh.kill_on_drop(true).spawn().context("cannot run ssh")?;
        while !socket.exists() {
            if child.try_wait()?.is_some() {
                let said = child.wait_with_output().await?.stderr;
                bail!("ssh failed: {}", String::from_utf8_lossy(&said).trim());
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        // A full pipe would stop it.
        child.stderr.take();
        Ok((child, socket.display().to_string()))
    }

    pub(super) async fn open(&self, number: usize) -> Result<(Docker, Option<Remote>)> {
        let mut _tunnel = None;
        let docker = match self.transport() {
            "socket" => by_socket(&self.path())?,
            "tls" => self.by_tls()?,
            _ => {
                let folder = tempfile::Builder::new().prefix("dbassay-ssh").tempdir_in("/tmp")?;
                let (child, socket) = self.tunnel(&folder).await?;
                _tunnel = Some(Arc::new((child, folder)));
                by_socket(&socket)?
            }
        };
        Ok((docker, Some(Remote { number, url: self.clone(), addresses: Arc::default(), _tunnel })))
    }
}

pub fn by_socket(path: &str) -> Result<Docker> {
    Ok(Docker::connect_with_unix(path, REQUEST_SECONDS, API_DEFAULT_VERSION)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_names_its_transport_and_holds_nothing_unknown() {
        let transport = |text: &str| text.parse::<EngineUrl>().map(|url| url.transport()).ok();
        assert_eq!(transport(" UNIX:///run/a.sock?Address=10.0.0.1\r\n"), Some("socket"));
        assert_eq!(transport("tcp://a.test:2376?certs=/a"), Some("tls"));
        assert_eq!(transport("ssh://me@a.test:22"), Some("ssh"));
        for text in [
            "/run/a.sock",
            "unix://a.sock",
            "http://a.test",
            "ssh://me:secret@a.test",
            "tcp://a.test?address=a",
            "tcp://a.test?b",
        ] {
            assert_eq!(transport(text), None, "{text}");
        }
    }
}
