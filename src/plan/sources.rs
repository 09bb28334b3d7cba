//! Where each target's server comes from, if it is not the pinned one. None of this is in a plan.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::cells::distinct;
use crate::model::{Mode, Plan, PlannedCell, Tuning, one_line};
use crate::runtime::EngineUrl;

#[derive(Clone, Default, PartialEq)]
pub struct Source {
    pub url: Option<String>,
    pub programs: Option<PathBuf>,
    pub image: Option<String>,
    /// Whether a target file or a bundle gave it, so that it is no tuning.
    pub is_stock: bool,
}

/// By target.
pub type Sources = BTreeMap<String, Source>;

/// Where the servers come from and where they run, as the user said it.
#[derive(Args, Clone, Default)]
pub struct ServerOptions {
    /// Measure a server that is already running
    #[arg(long)]
    url: Vec<String>,
    /// Run your own build of the server, from this folder or its bin
    #[arg(long, value_name = "DIR")]
    programs: Vec<PathBuf>,
    /// Run your own image of the server, which Docker must have
    #[arg(long, value_name = "REF")]
    image: Vec<String>,
    /// A Docker engine for one node: unix://, tcp:// with TLS, or ssh://. Give it for each node
    #[arg(long = "engine", value_name = "URL", conflicts_with = "data_dir")]
    pub engines: Vec<EngineUrl>,
    /// Keep the databases' files under this folder [default: Docker volumes, or /var/tmp]
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

impl ServerOptions {
    pub fn has_url(&self) -> bool {
        !self.url.is_empty()
    }

    /// The target where none is named.
    pub fn implied_target(&self) -> Result<&'static str> {
        let url = self.url.first().filter(|url| url.contains("://"));
        url.map_or(Some("postgres"), |url| database_of_url(url))
            .context("--url does not tell the database; name it with --target")
    }

    /// Each target's own source, or else that of the options. A stock baseline has none.
    pub(super) fn sources(&self, cells: &[PlannedCell], mut own: Sources) -> Result<Sources> {
        let shared = Source {
            url: once("--url", &self.url)?,
            programs: once("--programs", &self.programs)?,
            image: once("--image", &self.image)?,
            is_stock: false,
        };
        let mut sharing = None;
        for cell in cells.iter().filter(|cell| !cell.is_baseline()) {
            let source = own.entry(cell.target.clone()).or_default();
            if *source == Source::default() && shared != Source::default() {
                let what = if shared.url.is_some() {
                    "--url is one server"
                } else {
                    "a build is of one database"
                };
                ensure!(
                    *sharing.get_or_insert(cell.database()) == cell.database(),
                    "{what}, so name one --target, or give it inside a contender"
                );
                source.clone_from(&shared);
            }
            source.check(cell, !self.engines.is_empty())?;
        }
        ensure!(
            sharing.is_some() || shared == Source::default(),
            "every contender has a server of its own, so none would take the --url, --programs or --image outside"
        );
        Ok(own)
    }

    /// For repeating a run: hands the options, in order, to the targets that had such a source.
    pub fn hand_out(&mut self, plan: &Plan) -> Result<Sources> {
        let has =
            |cell: &PlannedCell, of: fn(&Tuning) -> bool| cell.tuning.as_ref().is_some_and(of);
        let mut all = Sources::new();
        let by_url = |cell: &PlannedCell| cell.runtime == Some(Mode::Url);
        let what = "measured a server of its publisher's; name one of yours with --url";
        for (target, url) in in_order(plan, by_url, &mut self.url, what)? {
            all.entry(target).or_default().url = Some(url);
        }
        let built = |cell: &PlannedCell| has(cell, |own| own.programs_sha256.is_some());
        let what = "used its publisher's build; name it with --programs";
        for (target, folder) in in_order(plan, built, &mut self.programs, what)? {
            all.entry(target).or_default().programs = Some(folder);
        }
        let packed = |cell: &PlannedCell| has(cell, |own| own.image_id.is_some());
        let what = "used its publisher's image; name it with --image";
        for (target, image) in in_order(plan, packed, &mut self.image, what)? {
            all.entry(target).or_default().image = Some(image);
        }
        Ok(all)
    }
}

impl Source {
    pub(super) fn check(&self, cell: &PlannedCell, has_engines: bool) -> Result<()> {
        let given = [
            ("--url", self.url.is_some()),
            ("--programs", self.programs.is_some()),
            ("--image", self.image.is_some()),
            ("--engine", has_engines && self.image.is_none()),
            ("a pinned version", cell.version.is_some() && *self != Source::default()),
        ];
        let given: Vec<_> = given.iter().filter(|(_, is)| *is).map(|(name, _)| *name).collect();
        ensure!(given.len() < 2, "{} cannot be used with {}", given[0], given[1]);
        ensure!(
            self.url.is_none() || cell.tuning.is_none(),
            "--url cannot be used with --set: dbassay never changes a server that it did not start"
        );
        Ok(())
    }
}

/// Also by a scheme that the database's adapter will refuse, since that can say why.
pub(super) fn database_of_url(url: &str) -> Option<&'static str> {
    Some(match url.trim().split_once("://")?.0.to_lowercase().as_str() {
        "postgres" | "postgresql" => "postgres",
        "redis" | "rediss" => "redis",
        "valkey" | "valkeys" => "valkey",
        "mongodb" | "mongodb+srv" => "mongodb",
        "http" | "https" => "opensearch",
        "amqp" | "amqps" => "rabbitmq",
        "ws" | "wss" => "surrealdb",
        _ => return None,
    })
}

fn once<T: Clone>(option: &str, given: &[T]) -> Result<Option<T>> {
    ensure!(
        given.len() < 2,
        "{option} cannot be used multiple times; `dbassay versus` compares servers"
    );
    Ok(given.first().cloned())
}

/// Where no target needs one, `given` stays as it is.
fn in_order<T>(
    plan: &Plan,
    needs: impl Fn(&PlannedCell) -> bool,
    given: &mut Vec<T>,
    what: &str,
) -> Result<Vec<(String, T)>> {
    let targets = plan.cells.iter().filter(|cell| needs(cell)).map(|cell| cell.target.clone());
    let targets = distinct(targets.collect(), String::clone);
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let order = format!(", once for each of {}", one_line(&targets.join(", ")));
    ensure!(
        given.len() == targets.len(),
        "the run {what}{}",
        if targets.len() > 1 { &order } else { "" }
    );
    Ok(targets.into_iter().zip(take(given)).collect())
}
