//! Options' values, as people type them.

use std::time::Duration;

use crate::model::{Profile, lookup};

pub fn pair(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.trim().into(), value.trim().into()))
}

pub fn number<T: std::str::FromStr>(text: &str) -> Result<T, &'static str> {
    text.trim()
        .replace('_', "")
        .parse()
        .map_err(|_| "expected a whole number, such as 100000 or 100_000")
}

pub fn profile(text: &str) -> Result<Profile, String> {
    lookup("profile", text, Profile::ALL, |profile| profile.name()).copied()
}

/// The unit must be there, since 10 may as well mean milliseconds as seconds.
pub fn time(text: &str) -> Result<Duration, String> {
    let parsed = humantime::parse_duration(&text.trim().to_lowercase()).ok();
    parsed
        .filter(|time| (Duration::from_micros(1)..=Duration::from_secs(86_400)).contains(time))
        .ok_or("expected a time from 1us to 24h with its unit, such as 10s or 5ms".into())
}

pub fn is_prepared(text: &str) -> Result<bool, String> {
    lookup("protocol", text, &["simple", "prepared"], |name| name).map(|name| *name == "prepared")
}

/// A bare number is of seconds, as `:timeout_seconds` is.
pub fn timeout(text: &str) -> Result<Duration, String> {
    time(text).or_else(|_| time(&format!("{}s", text.trim())))
}
