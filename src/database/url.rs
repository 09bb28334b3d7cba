//! What the adapters' `--url` parsers share.
//!
//! No message here or there repeats a value: with one wrong character, any part may be the password.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use reqwest::Url;

/// The parts of `LOGIN@HOST,HOST/DATABASE`, still percent-encoded. No ordinary URL lists hosts.
pub struct HostList<'a> {
    pub login: &'a str,
    pub hosts: &'a str,
    pub database: &'a str,
}

impl HostList<'_> {
    pub fn split(text: &str) -> Result<HostList<'_>> {
        let (authority, database) = text.split_once('/').unwrap_or((text, ""));
        ensure!(
            !database.contains('@'),
            "--url has an @ after a /; percent-encode the password (/ is %2F)"
        );
        let (login, hosts) = authority.rsplit_once('@').unwrap_or(("", authority));
        Ok(HostList { login, hosts, database })
    }
}

/// The port may be empty.
pub fn host_and_port(address: &str) -> (&str, &str) {
    match address.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, port)) => (ipv6, port.trim_start_matches(':')),
        None => address.split_once(':').unwrap_or((address, "")),
    }
}

/// A URL with one of these schemes and one host.
pub fn single_host(text: &str, schemes: &[&str]) -> Option<Url> {
    let url = Url::parse(text.trim()).ok()?;
    (schemes.contains(&url.scheme()) && !url.host_str()?.contains(',')).then_some(url)
}

/// The one parameter that a URL may have. `expected` says what `is_valid` takes.
pub fn only_parameter<T: FromStr>(
    url: &Url,
    name: &str,
    expected: &str,
    is_valid: fn(&T) -> bool,
) -> Result<Option<T>> {
    let mut found = None;
    for (given, value) in url.query_pairs() {
        ensure!(given.eq_ignore_ascii_case(name), "--url takes no parameter but `{name}`");
        let value = value.trim().parse().ok().filter(is_valid);
        let value = value.with_context(|| format!("`{name}` in --url must be {expected}"))?;
        ensure!(found.replace(value).is_none(), "--url gives `{name}` twice");
    }
    Ok(found)
}

/// `fallback` serves where the URL has none.
pub fn password(url: &Url, fallback: Option<String>) -> Result<Option<String>> {
    Ok(url.password().map(decoded).transpose()?.or(fallback))
}

pub fn decoded(part: &str) -> Result<String> {
    let text = percent_encoding::percent_decode_str(part).decode_utf8().ok();
    text.map(String::from).context("a part of --url is not UTF-8")
}

/// Each URL is refused for its cause, in words that do not hold its password, `hunter2`.
#[cfg(test)]
pub fn assert_refused<T>(parse: impl Fn(&str) -> Result<T>, cases: &[(&str, &str)]) {
    for (url, cause) in cases {
        let error = format!("{:#}", parse(url).err().expect(url));
        assert!(error.contains(cause) && !error.contains("hunter2"), "{url}: {error}");
    }
}
