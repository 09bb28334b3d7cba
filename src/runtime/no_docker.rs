//! Takes the place of `docker/` in a build that has only SQLite. No engine can be had.

use std::convert::Infallible;
use std::str::FromStr;

use anyhow::{Result, bail};

use super::node::{ContainerOptions, Runtime};
use super::owner::Leftover;
use super::scratch::Scratch;
use crate::image::Image;
use crate::model::{Host, SQLITE_ONLY};

#[derive(Clone)]
pub struct EngineUrl(Infallible);

#[derive(Clone)]
pub struct Engine {
    never: Infallible,
    pub host: Host,
    pub limits_memory: bool,
    pub limits_swap: bool,
    pub limits_cpus: bool,
}

pub fn containers(_: Vec<(Engine, String)>, _: Scratch, _: ContainerOptions) -> Box<dyn Runtime> {
    unreachable!("no database of this build has nodes")
}

impl FromStr for EngineUrl {
    type Err = &'static str;

    fn from_str(_: &str) -> Result<EngineUrl, &'static str> {
        Err(SQLITE_ONLY)
    }
}

impl EngineUrl {
    pub fn names(&self) -> Vec<String> {
        match self.0 {}
    }

    pub async fn connect(&self, _: usize) -> Result<Engine> {
        match self.0 {}
    }
}

impl Engine {
    pub async fn connect() -> Result<Engine> {
        bail!(SQLITE_ONLY)
    }

    pub async fn reachable() -> Result<Engine> {
        bail!(SQLITE_ONLY)
    }

    pub fn without_addresses<'a>(_: impl Iterator<Item = &'a Engine>, text: String) -> String {
        text
    }

    pub fn name(&self) -> String {
        match self.never {}
    }

    pub async fn image_id(&self, _: &str) -> Result<String> {
        match self.never {}
    }

    pub async fn load(&self, _: &Image) -> Result<String> {
        match self.never {}
    }

    pub async fn remove_orphans(&self) -> Result<Vec<Leftover>> {
        match self.never {}
    }
}
