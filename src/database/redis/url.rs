//! `--url`: the driver's own form, but with a list of hosts and no options.

use anyhow::{Context, Result, ensure};
use redis::{ConnectionInfo, IntoConnectionInfo};

use crate::database::url::HostList;

/// Where the servers' command-line clients look for a password.
const VARIABLES: [&str; 2] = ["VALKEYCLI_AUTH", "REDISCLI_AUTH"];
const SCHEMES: [&str; 4] = ["redis", "rediss", "valkey", "valkeys"];
const FORM: &str =
    "--url must look like redis://USER:PASSWORD@HOST:PORT/NUMBER, or rediss:// for TLS";

/// One for each host: the primary, then its replicas.
pub fn hosts(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Vec<ConnectionInfo>> {
    let (scheme, rest) = url.trim().split_once("://").context(FORM)?;
    ensure!(SCHEMES.contains(&scheme.to_lowercase().as_str()), FORM);
    ensure!(
        !rest.contains(['?', '#']),
        "--url takes no options here; in a password, write ? as %3F and # as %23"
    );
    let HostList { login, hosts, database } = HostList::split(rest)?;
    let stored = VARIABLES.into_iter().filter_map(variable).find(|value| !value.is_empty());

    let host = |address: &str| {
        let url = format!("{scheme}://{login}@{}/{database}", address.trim());
        let host = url.into_connection_info().ok().context(FORM)?;
        let mut settings = host.redis_settings().clone();
        ensure!(settings.db() >= 0, FORM);
        if let (None, Some(password)) = (settings.password(), &stored) {
            settings = settings.set_password(password);
        }
        // There would be no login at all, and the run would work as the default user.
        ensure!(
            settings.username().is_none() || settings.password().is_some(),
            "--url names a user, so give a password, there or in REDISCLI_AUTH"
        );
        Ok(host.set_redis_settings(settings))
    };
    hosts.split(',').map(host).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::database::url::assert_refused;

    #[test]
    fn all_hosts_share_the_login_and_the_database() {
        let all = hosts(" REDIS://me:a,b%2F@one, [::1]:7/3\r\n", |_| Some("other".into())).unwrap();
        let addresses: Vec<String> = all.iter().map(|host| host.addr().to_string()).collect();
        assert_eq!(addresses, ["one:6379", "::1:7"]);
        for login in all.iter().map(ConnectionInfo::redis_settings) {
            assert_eq!(
                (login.username(), login.password(), login.db()),
                (Some("me"), Some("a,b/"), 3)
            );
        }
        let stored = |name: &str| Some(if name == "REDISCLI_AUTH" { "stored" } else { "" }.into());
        let all = hosts("valkeys://one", stored).unwrap();
        assert_eq!(all[0].redis_settings().password(), Some("stored"));
    }

    #[test]
    fn a_bad_url_is_refused_and_not_repeated() {
        let cases = [
            ("hunter2", "must look like"),
            ("redis://", "must look like"),
            ("postgres://:hunter2@host", "must look like"),
            ("redis://:hunter2@one,,two", "must look like"),
            ("redis://me:hunter2", "must look like"),
            ("redis://host/hunter2", "must look like"),
            ("redis://:hunter2@host/-1", "must look like"),
            ("redis://me:1/hunter2@host", "percent-encode"),
            ("redis://host?protocol=hunter2", "no options"),
            ("rediss://:hunter2@host#insecure", "no options"),
            ("redis://hunter2@host", "give a password"),
        ];
        assert_refused(|url| hosts(url, |_| None), &cases);
    }
}
