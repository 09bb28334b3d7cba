//! `--url`, completed from the environment and the password file as libpq does it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode};

use crate::database::url::{HostList, host_and_port};

pub type Keywords = BTreeMap<&'static str, String>;

const VARIABLES: [(&str, &str); 15] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    // Accepted and replaced: it is how the server counts our clients.
    ("application_name", "PGAPPNAME"),
];

const SSL_MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
/// Ignoring one of these would reach another server, or in another way than was asked for. Each
/// has the values that ask for what happens anyway.
const UNSUPPORTED: [(&str, &[&str]); 16] = [
    ("PGSERVICE", &[]),
    ("PGSSLCRL", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGREQUIREAUTH", &[]),
    ("PGREQUIREPEER", &[]),
    ("PGREQUIRESSL", &["0"]),
    ("PGCLIENTENCODING", &["utf8", "utf-8", "unicode", "auto"]),
    ("PGTARGETSESSIONATTRS", &["any"]),
    ("PGLOADBALANCEHOSTS", &["disable"]),
    ("PGGSSENCMODE", &["disable", "prefer"]),
    ("PGSSLNEGOTIATION", &["postgres"]),
    ("PGSSLCERTMODE", &["allow"]),
    ("PGSSLSNI", &["1"]),
    ("PGSSLMINPROTOCOLVERSION", &["tlsv1", "tlsv1.1", "tlsv1.2"]),
    ("PGSSLMAXPROTOCOLVERSION", &["tlsv1.3"]),
    ("PGMINPROTOCOLVERSION", &["3.0"]),
];
/// libpq makes each a setting of the session, which wins over `options`.
const SETTINGS: [(&str, &str); 3] =
    [("datestyle", "PGDATESTYLE"), ("timezone", "PGTZ"), ("geqo", "PGGEQO")];

pub fn keywords(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Keywords> {
    let variable = |name| variable(name).filter(|value| !value.is_empty());
    for (name, harmless) in UNSUPPORTED {
        let is_harmless = |value: String| harmless.contains(&value.to_lowercase().as_str());
        ensure!(variable(name).is_none_or(is_harmless), "{name} is not supported; unset it");
    }
    let (_, rest) = url.trim().split_once("://")
        .filter(|(scheme, _)| ["postgres", "postgresql"].contains(&scheme.to_lowercase().as_str()))
        .context("--url must look like postgres://USER@HOST:PORT/DATABASE; postgres:// alone uses the PG* variables")?;
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let HostList { login, hosts, database } = HostList::split(rest)?;
    let (user, password) = login.split_once(':').unwrap_or((login, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(host_and_port).unzip();
    let ports = if ports.concat().is_empty() { String::new() } else { ports.join(",") };
    let hosts = hosts.join(",");

    let mut given = vec![
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ];
    given.extend(
        query
            .split('&')
            .filter(|pair| !pair.is_empty())
            .map(|pair| pair.split_once('=').unwrap_or(("", ""))),
    );
    let mut keywords: Keywords =
        VARIABLES.iter().filter_map(|&(key, name)| Some((key, variable(name)?))).collect();
    for (key, value) in given {
        let known = VARIABLES.map(|(key, _)| key);
        let key = known.into_iter().find(|known| *known == key).with_context(|| {
            format!(
                "--url has an unknown parameter, or a ? in its password. Known: {}",
                known.join(", ")
            )
        })?;
        let value = percent_encoding::percent_decode_str(value).decode_utf8();
        let value = value.with_context(|| format!("the {key} in --url is not UTF-8"))?;
        keywords.extend((!value.is_empty()).then(|| (key, value.into())));
    }
    for (setting, name) in SETTINGS {
        if let Some(value) = variable(name).filter(|value| !value.eq_ignore_ascii_case("default")) {
            keywords.entry("options").or_default().push_str(&option(setting, &value));
        }
    }
    Ok(keywords)
}

/// A setting as a part of `options`.
pub fn option(name: &str, value: &str) -> String {
    format!(" -c {name}={}", value.replace('\\', "\\\\").replace(' ', "\\ "))
}

pub fn ssl_mode(keywords: &Keywords) -> Result<&str> {
    let default = if uses_system_roots(keywords) { "verify-full" } else { "prefer" };
    let mode = keywords.get("sslmode").map_or(default, String::as_str);
    ensure!(SSL_MODES.contains(&mode), "sslmode is one of {}", SSL_MODES.join(", "));
    ensure!(
        mode == "verify-full" || !uses_system_roots(keywords),
        "sslrootcert=system needs sslmode=verify-full"
    );
    Ok(mode)
}

pub fn uses_system_roots(keywords: &Keywords) -> bool {
    keywords.get("sslrootcert").is_some_and(|roots| roots == "system")
}

/// One for each host. Unlike libpq's, the list is not tried in turn: the first is measured and
/// the others are read back.
pub fn configs(keywords: &Keywords) -> Result<Vec<Config>> {
    let get = |key| keywords.get(key).map(String::as_str);
    let list = |key| get(key).map_or(Vec::new(), |list| list.split(',').map(str::trim).collect());
    let hosts = list("host");
    let addresses = list("hostaddr");
    let ports = list("port");
    let count = hosts.len().max(addresses.len()).max(1);
    ensure!(ports.len() <= 1 || ports.len() == count, "give one port, or one for each host");

    let mut shared = Config::new();
    let login = env::var("USER").or(env::var("LOGNAME")).ok();
    let user = get("user").or(login.as_deref()).context("name a user, in --url or PGUSER")?;
    let dbname = get("dbname").unwrap_or(user);
    shared.user(user).dbname(dbname);
    if let Some(options) = get("options") {
        shared.options(options);
    }
    if let Some(seconds) = get("connect_timeout").filter(|seconds| *seconds != "0") {
        let seconds: u32 =
            seconds.trim().parse().context("connect_timeout is a number of seconds")?;
        shared.connect_timeout(Duration::from_secs(seconds.into()));
    }
    shared.channel_binding(match get("channel_binding").unwrap_or("prefer") {
        "disable" => ChannelBinding::Disable,
        "prefer" => ChannelBinding::Prefer,
        "require" => ChannelBinding::Require,
        _ => bail!("channel_binding is disable, prefer or require"),
    });
    shared.ssl_mode(match ssl_mode(keywords)? {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        _ => SslMode::Require,
    });

    let config = |index: usize| {
        let mut config = shared.clone();
        let address = addresses.get(index).filter(|address| !address.is_empty());
        let host =
            *hosts.get(index).filter(|host| !host.is_empty()).or(address).unwrap_or(&"localhost");
        let port =
            *ports.get(index).or(ports.first()).filter(|port| !port.is_empty()).unwrap_or(&"5432");
        config.host(host).port(port.parse().context("a port is a number up to 65535")?);
        if let Some(address) = address {
            config.hostaddr(address.parse().context("hostaddr is a numeric address")?);
        }
        let socket = host.starts_with('/');
        if socket {
            // As in libpq, sslmode does not apply to a Unix socket.
            config.ssl_mode(SslMode::Disable);
        }
        let stored = |host| stored_password(keywords, [host, port, dbname, user]);
        let stored = || stored(host).or_else(|| stored("localhost").filter(|_| socket));
        if let Some(password) = get("password").map(String::from).or_else(stored) {
            config.password(password);
        }
        Ok(config)
    };
    (0..count).map(config).collect()
}

fn stored_password(keywords: &Keywords, wanted: [&str; 4]) -> Option<String> {
    let path = keywords
        .get("passfile")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".pgpass")))?;
    if fs::metadata(&path).ok()?.mode() & 0o077 != 0 {
        tracing::warn!("ignoring {}, which others may read; chmod 600 it", path.display());
        return None;
    }
    let text = fs::read_to_string(path).ok()?;
    let mut entries = text.trim_start_matches('\u{feff}').lines().map(password_fields);
    let matches = |fields: &Vec<String>| {
        fields.iter().zip(wanted).all(|(field, value)| field == "*" || field == value)
    };
    entries
        .find(|fields| fields.len() > 4 && matches(fields))
        .map(|mut fields| fields.swap_remove(4))
}

/// `host:port:database:user:password`, where a backslash escapes.
fn password_fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            _ => field.push(character),
        }
    }
    fields.push(field);
    fields
}

#[cfg(test)]
mod tests {
    use tokio_postgres::config::Host;

    use super::*;

    fn parse(url: &str, variables: &[(&str, &str)]) -> Result<Vec<Config>> {
        let variable =
            |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        configs(&keywords(url, variable)?)
    }

    #[test]
    fn the_url_wins_and_variables_fill_the_rest() {
        let variables =
            [("PGUSER", "env"), ("PGPORT", "6000"), ("PGPASSWORD", "p"), ("PGSSLMODE", "require")];
        let config = &parse(" PostgreSQL://a%40b@db/shop ", &variables).unwrap()[0];
        assert_eq!((config.get_user(), config.get_dbname()), (Some("a@b"), Some("shop")));
        assert_eq!((config.get_ports(), config.get_password()), (&[6000][..], Some(&b"p"[..])));
        assert_eq!(config.get_ssl_mode(), SslMode::Require);
    }

    #[test]
    fn each_host_is_a_server_of_its_own() {
        let all = parse("postgres://u:p@[::1]:1,b,%2Frun%2Fpg:3/d", &[]).unwrap();
        let found: Vec<_> =
            all.iter().map(|c| (c.get_hosts()[0].clone(), c.get_ports()[0])).collect();
        assert_eq!(
            found,
            [
                (Host::Tcp("::1".into()), 1),
                (Host::Tcp("b".into()), 5432),
                (Host::Unix("/run/pg".into()), 3)
            ]
        );
    }

    #[test]
    fn a_bad_url_is_refused_without_being_repeated() {
        for url in [
            "mysql://u:hunter2@h",
            "postgres://u:x/hunter2@h",
            "postgres://u:x?hunter2@h",
            "postgres://u:hunter2",
            "postgres://u@h?sslmode=hunter2",
        ] {
            let error = format!("{:#}", parse(url, &[("PGUSER", "u")]).unwrap_err());
            assert!(!error.contains("hunter2"), "{error}");
        }
    }

    #[test]
    fn a_variable_that_would_be_ignored_is_refused_by_name() {
        for pair in [("PGSERVICE", "a"), ("PGCLIENTENCODING", "LATIN1"), ("PGREQUIRESSL", "1")] {
            assert!(parse("postgres://u@h", &[pair]).unwrap_err().to_string().contains(pair.0));
        }
        assert!(parse("postgres://u@h", &[("PGCLIENTENCODING", "UTF8")]).is_ok());
    }

    #[test]
    fn the_password_file_is_read_however_it_was_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, "\u{feff}other:*:*:*:no\r\n\r\n# note\r\ndb:5432:*:u:a\\:b\r\n").unwrap();
        let all =
            parse("postgres://u@db", &[("PGPASSFILE", file.path().to_str().unwrap())]).unwrap();
        assert_eq!(all[0].get_password(), Some(&b"a:b"[..]));
    }
}
