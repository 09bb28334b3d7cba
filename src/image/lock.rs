//! `images/<name>.lock` pins the files of an image's packages. It has no URL.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};

use super::hash::sha256;
use crate::model::lookup;

const EMBEDDED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/locks.rs"));
/// A lock with a program to compile. It is no file of `images/` itself, and so in no bundle.
const SURREALDB: &str = concat!(
    include_str!("../../images/surrealdb/base.lock"),
    "\n[compiled]\nprogram = 'surreal'\n\n[compiled.sources]\n'main.rs' = '''\n",
    include_str!("../../images/surrealdb/main.rs"),
    "'''\n'Cargo.toml' = '''\n",
    include_str!("../../images/surrealdb/package.toml"),
    "'''\n'Cargo.lock' = '''\n",
    include_str!("../../images/surrealdb/crates.lock"),
    "'''\n",
);

#[derive(Clone)]
pub struct Lock {
    pub name: &'static str,
    pub text: &'static str,
    pub sha256: String,
    /// In the order of installation.
    pub files: Vec<Package>,
    pub compiled: Option<Compiled>,
}

/// A Cargo package, by the names of its files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Compiled {
    pub program: String,
    pub sources: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Package {
    /// Below the channel, such as `linux-64/bash-5.2.37-h4be8908_0.conda`.
    pub path: String,
    pub sha256: String,
}

#[derive(Serialize, Deserialize)]
pub struct LockFile {
    pub files: Vec<Package>,
    pub compiled: Option<Compiled>,
}

impl Lock {
    pub fn names() -> impl Iterator<Item = &'static str> {
        embedded().into_iter().map(|(name, _)| name)
    }

    /// The lock that was compiled in.
    pub fn named(name: &str) -> Result<Lock> {
        let &(name, text) =
            lookup("image", name, &embedded(), |lock| lock.0).map_err(|e| anyhow!(e))?;
        let LockFile { files, compiled } =
            toml::from_str(text).with_context(|| format!("{name}.lock"))?;
        Ok(Lock { name, text, sha256: sha256(text.as_bytes()), files, compiled })
    }
}

fn embedded() -> Vec<(&'static str, &'static str)> {
    [EMBEDDED, &[("surrealdb", SURREALDB)]].concat()
}

impl Package {
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn is_sysroot(&self) -> bool {
        ["sysroot_", "kernel-headers_"].iter().any(|name| self.file_name().starts_with(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_embedded_lock_pins_each_file_and_holds_no_url_but_cargos() {
        assert!(Lock::names().any(|name| name == "postgres"));
        for lock in Lock::names().map(|name| Lock::named(name).unwrap()) {
            assert_eq!(lock.text.contains("://"), lock.compiled.is_some());
            assert!(lock.files.iter().any(Package::is_sysroot));
            assert!(lock.files.iter().all(|file| hex::decode(&file.sha256).unwrap().len() == 32));
        }
    }
}
