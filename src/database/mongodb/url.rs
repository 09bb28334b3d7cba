//! `--url`: a connection string, without the options that would change what is measured.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rustls::ClientConfig;

use super::login::{Login, SHA_1, SHA_256, X509};
use crate::database::tls::{Roots, client_config};
use crate::database::url::{HostList, decoded, host_and_port};

const FORM: &str = "mongodb://USER:PASSWORD@HOST:PORT[,HOST:PORT…]/DATABASE";
const DEFAULT_PORT: u16 = 27017;
const LARGEST_PEM: u64 = 1 << 20;

/// Each with the values that it may have, if not any.
const OPTIONS: [(&str, &[&str]); 19] = [
    ("authSource", &[]),
    ("authMechanism", &[SHA_256, SHA_1, X509]),
    ("replicaSet", &[]),
    ("tls", &["true", "false"]),
    ("ssl", &["true", "false"]),
    ("tlsCAFile", &[]),
    ("tlsCertificateKeyFile", &[]),
    ("tlsAllowInvalidCertificates", &["true", "false"]),
    ("tlsInsecure", &["true", "false"]),
    ("connectTimeoutMS", &[]),
    // Accepted and replaced.
    ("appName", &[]),
    ("directConnection", &["true", "false"]),
    // What dbassay does anyway.
    ("w", &["majority"]),
    ("journal", &["true"]),
    ("readPreference", &["primary"]),
    ("retryReads", &["false"]),
    ("retryWrites", &["false"]),
    ("maxAdaptiveRetries", &["0"]),
    ("maxPoolSize", &["1"]),
];

/// A name and a port, or the path of a Unix socket.
pub type Host = (String, u16);
type Given = BTreeMap<&'static str, String>;

#[derive(Default)]
pub struct Options {
    pub hosts: Vec<Host>,
    pub database: Option<String>,
    pub login: Option<Login>,
    pub replica_set: Option<String>,
    pub tls: Option<Arc<ClientConfig>>,
    pub connect_timeout: Option<Duration>,
}

pub fn options(url: &str) -> Result<Options> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    match scheme.to_lowercase().as_str() {
        "mongodb" => {}
        "mongodb+srv" => bail!("--url cannot be mongodb+srv; list the members as in {FORM}"),
        _ => bail!("--url must look like {FORM}"),
    }
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let pairs =
        query.split('&').filter(|pair| !pair.is_empty()).map(option).collect::<Result<Vec<_>>>()?;
    let given = Given::from_iter(pairs.iter().cloned());
    let options =
        parse(rest, &given).filter(|_| given.len() == pairs.len()).with_context(|| {
            format!(
                "--url is not a valid connection string. It must look like {FORM}, with any of \
             : / ? # [ ] @ % in the user and password percent-encoded, and options that agree"
            )
        })?;

    let hosts = &options.hosts;
    ensure!(
        (1..hosts.len()).all(|index| !hosts[..index].contains(&hosts[index])),
        "--url names a host twice"
    );
    ensure!(
        !matches!(options.database.as_deref(), Some("local" | "config")),
        "--url names one of the server's own databases; choose another"
    );
    Ok(Options { tls: tls(&given)?, ..options })
}

fn parse(rest: &str, given: &Given) -> Option<Options> {
    let HostList { login, hosts, database } = HostList::split(rest).ok()?;
    let database = Some(decoded(database).ok()?).filter(|name| !name.is_empty());
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let mechanism = given.get("authMechanism").cloned();
    let login = match (user, password, mechanism.as_deref()) {
        ("", "", None) => None,
        ("", _, None | Some(SHA_1 | SHA_256)) => return None,
        _ => {
            let source =
                given.get("authSource").or(database.as_ref()).map_or("admin", String::as_str);
            Some(Login {
                mechanism,
                ..Login::new(&decoded(user).ok()?, source, &decoded(password).ok()?)
            })
        }
    };
    let milliseconds = given.get("connectTimeoutMS").map(|text| text.parse()).transpose().ok()?;
    Some(Options {
        hosts: hosts.split(',').map(host).collect::<Option<_>>()?,
        database,
        login,
        replica_set: given.get("replicaSet").cloned(),
        tls: None,
        connect_timeout: milliseconds.filter(|ms| *ms > 0).map(Duration::from_millis),
    })
}

fn host(text: &str) -> Option<Host> {
    if text.ends_with(".sock") {
        return Some((decoded(text).ok()?, 0));
    }
    let (name, port) = host_and_port(text);
    let port =
        if port.is_empty() { DEFAULT_PORT } else { port.parse().ok().filter(|port| *port > 0)? };
    (!name.is_empty() && !name.starts_with('[')).then(|| (name.to_lowercase(), port))
}

/// Any option of TLS switches it on.
fn tls(given: &Given) -> Result<Option<Arc<ClientConfig>>> {
    let is = |name, value| given.get(name).is_some_and(|found| found == value);
    let is_off = is("tls", "false") || is("ssl", "false");
    let is_on = is("tls", "true")
        || is("ssl", "true")
        || given.keys().any(|name| name.starts_with("tls") && *name != "tls");
    ensure!(!(is_on && is_off), "the options of --url both ask for TLS and switch it off");
    if !is_on {
        return Ok(None);
    }
    let file = |option| {
        let path = given.get(option).map(Path::new);
        path.map(check_pem)
            .transpose()
            .with_context(|| format!("cannot use the {option} of --url"))?;
        anyhow::Ok(path)
    };
    let roots = file("tlsCAFile")?.map_or_else(|| Ok(Roots::built_in()), Roots::of_file)?;
    let checks = !is("tlsInsecure", "true") && !is("tlsAllowInvalidCertificates", "true");
    let identity = file("tlsCertificateKeyFile")?.map(|both| [both; 2]);
    Ok(Some(client_config(checks.then_some(roots), checks, identity)?.into()))
}

fn option(pair: &str) -> Result<(&'static str, String)> {
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    let Some((name, values)) = OPTIONS.iter().find(|(name, _)| name.eq_ignore_ascii_case(key))
    else {
        let known = OPTIONS.map(|(name, _)| name).join(", ");
        bail!(
            "--url has an option that dbassay does not take, or a ? in its password. It takes {known}"
        );
    };
    ensure!(
        values.is_empty() || values.contains(&value),
        "{name} in --url can only be {}; change it or leave it out",
        values.join(" or ")
    );
    Ok((name, decoded(value)?))
}

/// A PEM reader passes over what it cannot read, and the server's certificate is then blamed.
fn check_pem(path: &Path) -> Result<()> {
    let about = fs::metadata(path)?;
    ensure!(about.is_file() && about.len() <= LARGEST_PEM, "it is not a file of at most 1 MiB");
    let bytes = fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    ensure!(!text.contains('\u{feff}'), "it has a byte-order mark; save it without one");
    ensure!(
        text.lines().any(|line| line.starts_with("-----BEGIN CERTIFICATE-----")),
        "it holds no PEM certificate"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::url::assert_refused;

    fn refusal(url: &str) -> String {
        format!("{:#}", options(url).err().expect(url))
    }

    #[test]
    fn a_connection_string_gives_hosts_login_and_database() {
        let url =
            " MongoDB://u:a%40b@one:1,[::1]/shop?AuthSource=admin&w=majority&retrywrites=false ";
        let options = options(url).unwrap();
        let login = options.login.unwrap();
        assert_eq!(options.hosts, [("one".into(), 1), ("::1".into(), 27017)]);
        assert_eq!(
            [options.database.unwrap(), login.password, login.source],
            ["shop", "a@b", "admin"]
        );
    }

    #[test]
    fn a_bad_url_is_refused_without_being_repeated() {
        let cases = [
            ("hunter2", "must look like"),
            ("postgres://u:hunter2@h", "must look like"),
            ("mongodb+srv://u:hunter2@h", "list the members"),
            ("mongodb://", "not a valid"),
            ("mongodb://u:hunter2", "not a valid"),
            ("mongodb://u:x/hunter2@h", "percent-encoded"),
            ("mongodb://u:x?hunter2@h", "a ? in its password"),
            ("mongodb://u:hunter2@h,H:27017", "a host twice"),
            ("mongodb://u:hunter2@h/local", "own databases"),
            ("mongodb://h/?authMechanism=hunter2", "can only be SCRAM"),
            ("mongodb://h/?retryWrites=true", "retryWrites in --url can only be false"),
            ("mongodb://h/?W=1", "w in --url can only be majority"),
            ("mongodb://h/?journal=false", "can only be true"),
            ("mongodb://h/?readPreference=secondary", "can only be primary"),
            ("mongodb://h/?appName=a&APPNAME=hunter2", "not a valid"),
            ("mongodb://:hunter2@h", "not a valid"),
            ("mongodb://h/?tls=false&tlsInsecure=true", "switch it off"),
            ("mongodb://h/?wtimeoutMS=1", "does not take"),
            ("mongodb://h/?tlsCAFile=hunter2", "cannot use the tlsCAFile"),
        ];
        assert_refused(options, &cases);
    }

    #[test]
    fn a_certificate_file_that_would_be_misread_is_refused() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let url = format!("mongodb://h/?tlsCAFile={}", file.path().display());
        for (text, cause) in [
            ("\u{feff}-----BEGIN CERTIFICATE-----\n".into(), "byte-order mark"),
            ("text".into(), "no PEM certificate"),
            ("\n".repeat(2 << 20), "at most 1 MiB"),
        ] {
            fs::write(&file, text).unwrap();
            assert!(refusal(&url).contains(cause), "{cause}");
        }
        fs::write(
            &file,
            "\r\n-----BEGIN CERTIFICATE-----\r\nAAAA\r\n-----END CERTIFICATE-----\r\n",
        )
        .unwrap();
        assert!(options(&url).is_ok());
    }
}
