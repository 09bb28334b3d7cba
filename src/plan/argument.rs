//! A contender as it is typed: a target or a URL, then options of its own.

use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, anyhow, ensure};

use super::contender::Contender;
use super::settings::check_once;
use super::sources::{Source, database_of_url};
use super::values::{is_toml, pair};
use crate::database::Registry;
use crate::model::lookup;

const OPTIONS: [&str; 6] = ["--set", "--programs", "--image", "--setup", "--url", "--name"];
const LONGEST: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Argument {
    /// Or a URL.
    target: String,
    options: Vec<(&'static str, String)>,
    /// How many of the options, at their start, are settings that all contenders have.
    shared: usize,
}

/// An argument, understood.
pub struct Parsed<'a> {
    pub contender: Contender<'a>,
    pub source: Source,
    /// From `--name`.
    pub name: Option<String>,
}

impl Argument {
    /// No error repeats a value, since any may be a misplaced URL. The `shared` settings come first,
    /// so that its own count.
    pub fn split(text: &str, shared: &[(String, String)]) -> Result<Argument> {
        ensure!(text.len() <= LONGEST, "it is longer than 64 KiB");
        let mut words = shlex::split(text).context("a quote is not closed")?.into_iter();
        let target = words.next().filter(|word| !word.starts_with('-'));
        let target = target.context("it must begin with a target or a URL")?;
        let mut options =
            Vec::from_iter(shared.iter().map(|(name, value)| ("--set", format!("{name}={value}"))));
        while let Some(word) = words.next() {
            let (typed, value) = word.split_once('=').map_or((&*word, None), |(a, b)| (a, Some(b)));
            ensure!(
                typed.starts_with('-') && typed.chars().all(|c| c.is_alphanumeric() || c == '-'),
                "only options can follow its target; quote a value that has spaces"
            );
            let option = *lookup("option", typed, &OPTIONS, |name| name)
                .map_err(|why| anyhow!("{why}. Any other goes outside, and applies to all"))?;
            let value = value.map(String::from).or_else(|| words.next());
            let value = value.filter(|value| !value.is_empty() && !value.starts_with("--"));
            ensure!(
                option == "--set" || options.iter().all(|given| given.0 != option),
                "it has {option} twice"
            );
            options.push((option, value.with_context(|| format!("{option} needs a value"))?));
        }
        Ok(Argument { target, options, shared: shared.len() })
    }

    /// With a value in each place where `{name}` stood. It stays one word.
    pub fn with(&self, name: &str, value: &str) -> Argument {
        let fill = |text: &String| text.replace(&format!("{{{name}}}"), value);
        let options = self.options.iter().map(|(option, text)| (*option, fill(text))).collect();
        Argument { target: fill(&self.target), options, ..*self }
    }

    pub fn uses(&self, name: &str) -> bool {
        let mut all = self.options.iter().map(|(_, text)| text).chain([&self.target]);
        all.any(|text| has_place(text, name))
    }

    /// Whether `{name}` stands in what no signed file may hold, once it has been `filled`.
    pub fn hides(&self, name: &str, filled: &Argument) -> bool {
        let private =
            self.options.iter().filter(|(option, _)| !["--set", "--name"].contains(option));
        let is_private = filled.url().is_some() || is_toml(&filled.target);
        let mut private = private.map(|(_, text)| text).chain(is_private.then_some(&self.target));
        private.any(|text| has_place(text, name))
    }

    fn url(&self) -> Option<&str> {
        Some(self.target.as_str()).filter(|target| target.contains("://"))
    }

    /// Its paths are relative to `base`.
    pub fn parse<'a>(&self, base: &Path, registry: &'a Registry) -> Result<Parsed<'a>> {
        let target =
            if self.url().is_some() { database_of_url(&self.target) } else { Some(&*self.target) };
        let target = target
            .context("its URL does not tell the database; write it like 'TARGET --url URL'")?;
        let contender = Contender::of_target(&beside(base, target), registry)?;
        let source = Source { url: self.url().map(String::from), ..Source::default() };
        let mut parsed = Parsed { contender, source, name: None };
        let mut settings = Vec::new();
        for (option, value) in self.options.iter().cloned() {
            match option {
                "--set" => settings.push(pair(&value).map_err(Error::msg).context(option)?),
                "--setup" => parsed.contender.setup = Some(path(base, &value)),
                "--programs" => parsed.source.programs = Some(path(base, &value)),
                "--image" => parsed.source.image = Some(value),
                "--url" => ensure!(parsed.source.url.replace(value).is_none(), "it has two URLs"),
                _ => parsed.name = Some(value.trim().into()),
            }
        }
        let own = settings.split_off(self.shared);
        check_once(&settings).and_then(|()| check_once(&own))?;
        settings.retain(|(name, _)| own.iter().all(|(other, _)| !other.eq_ignore_ascii_case(name)));
        parsed.contender.settings.extend(settings.into_iter().chain(own));
        Ok(parsed)
    }
}

fn has_place(text: &str, name: &str) -> bool {
    text.contains(&format!("{{{name}}}"))
}

/// A target as it is, or the path of its file.
pub fn beside(base: &Path, target: &str) -> String {
    if is_toml(target) { path(base, target.trim()).display().to_string() } else { target.into() }
}

/// Within quotes, no shell has put the home in the place of `~`.
fn path(base: &Path, typed: &str) -> PathBuf {
    let in_home = typed.strip_prefix("~/").zip(std::env::home_dir());
    in_home.map_or_else(|| base.join(typed), |(rest, home)| home.join(rest))
}
