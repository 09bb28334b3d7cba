//! Options' values, as people type them.

use std::ffi::OsStr;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use serde::de::DeserializeOwned;

use crate::evidence::read_small;
use crate::model::{CaseEntry, Family, FlushChoice, INVENTORY, Profile, lookup};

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

pub fn flush_choice(text: &str) -> Result<FlushChoice, String> {
    lookup("choice", text, FlushChoice::ALL, |choice| choice.name()).copied()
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

pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|percent| (0.0..=10_000.0).contains(percent))
        .ok_or("expected a percentage, such as 5")
}

/// A loss of all would be no threshold.
pub fn percent_lost(text: &str) -> Result<f64, &'static str> {
    let lost = percent(text).ok().filter(|percent| *percent < 100.0);
    lost.ok_or("expected a percentage from 0 to below 100, such as 5")
}

/// A script's path and its weight, from `FILE@WEIGHT`.
pub fn weighted(given: &str) -> (&str, u32) {
    let split = given.rsplit_once('@');
    let weighted = split.and_then(|(path, weight)| Some((path, weight.trim().parse().ok()?)));
    weighted.filter(|_| !Path::new(given).exists()).unwrap_or((given, 1))
}

/// The one of YCSB's own that `--workload` names. Anything else is a file.
pub fn ycsb_case(given: &str) -> Option<&'static CaseEntry> {
    INVENTORY.family(Family::Ycsb).case(&given.trim().to_lowercase())
}

/// An error has the line's number, and not the line, which in the wrong file may be a secret.
pub fn from_toml<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    toml::from_str(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|byte| *byte == b'\n').count() + 1;
        anyhow::anyhow!("line {line}: {}", error.message())
    })
}

/// Whether `--workload` or `--target` names a file of ours.
pub fn is_toml(given: &str) -> bool {
    Path::new(given.trim()).extension().is_some_and(|end| end.eq_ignore_ascii_case("toml"))
}

/// Whether a case may be named after a file like this.
pub fn is_file_case(name: &str) -> bool {
    let is_plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_plain && (1..=100).contains(&name.len()) && name != "cell" && ycsb_case(name).is_none()
}

/// What a workload's case is called.
pub fn file_case(path: &Path) -> String {
    // The end of `skew0.99` is no extension.
    let is_word = |end: &OsStr| end.as_encoded_bytes().iter().all(u8::is_ascii_alphabetic);
    let stem =
        if path.extension().is_some_and(is_word) { path.file_stem() } else { path.file_name() };
    let stem = stem.unwrap_or_default().to_string_lossy().to_lowercase();
    let name = format!("{:.50}", stem.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
    if is_file_case(&name) { name } else { format!("file-{name}") }
}

/// With line feeds, whatever ended its lines.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let text = read_small(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}
