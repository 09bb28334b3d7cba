//! `images/<name>.lock` pins the files of an image's packages. It has no URL.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::hash::sha256;
use crate::model::lookup;

const EMBEDDED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/locks.rs"));
/// A lock with a program to compile. It is no file of `images/` itself, and so in no bundle.
const SURREALDB: &str = concat!(
    include_str!("../../images/base.lock"),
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
    /// What a target file asked for, so that a stale lock shows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub packages: Vec<String>,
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
        let LockFile { files, compiled, .. } =
            toml::from_str(text).with_context(|| format!("{name}.lock"))?;
        Ok(Lock { name, text, sha256: sha256(text.as_bytes()), files, compiled })
    }

    /// A shell and a C library, for a server that no package has.
    pub fn base() -> Result<Lock> {
        Lock::named("base")
    }

    /// The lock beside a target file, whose text is taken as `image lock` would have written it.
    pub fn of_target(name: &str, file: LockFile) -> Result<Lock> {
        ensure!(file.compiled.is_none(), "it cannot have a program compiled");
        for Package { path, sha256 } in &file.files {
            let is_plain = |part: &str| {
                part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                    && part.chars().all(|c| c.is_ascii_alphanumeric() || "_.+!-".contains(c))
            };
            ensure!(
                path.split_once('/').is_some_and(|(a, b)| is_plain(a) && is_plain(b))
                    && hex::decode(sha256).is_ok_and(|hash| hash.len() == 32),
                "an entry is not a package with its SHA-256"
            );
        }
        let text = file.text()?.leak();
        let sha256 = sha256(text.as_bytes());
        // Two files may add one database, with different packages.
        let name = format!("{}-{sha256:.8}", name.trim_end_matches('-')).leak();
        Ok(Lock { name, text, sha256, files: file.files, compiled: None })
    }

    pub fn is_embedded(&self) -> bool {
        Lock::names().any(|name| name == self.name)
    }

    /// An image's usual lock, or that of a version. Other versions are named like `postgres-17`.
    pub fn of_version(image: &str, version: Option<&str>) -> Result<Lock> {
        let Some(wanted) = version else { return Lock::named(image) };
        let mut names: Vec<_> =
            Lock::names().filter(|name| name.split('-').next() == Some(image)).collect();
        names.sort_unstable();
        let mut known = Vec::new();
        for name in names {
            let lock = Lock::named(name)?;
            let Some(found) = lock.server_version(image) else { continue };
            if format!("{found}.").starts_with(&format!("{wanted}.")) {
                return Ok(lock);
            }
            known.push(format!("{image}@{found}"));
        }
        let known = if known.is_empty() { "none".into() } else { known.join(", ") };
        bail!(
            "that version of {image} is not pinned (pinned: {known}); leave the version out, and give --programs or --image"
        )
    }

    /// A package's file is called `NAME-VERSION-BUILD`, and the server's begins like its image.
    fn server_version(&self, image: &str) -> Option<&str> {
        let server = self.files.iter().find(|file| file.file_name().starts_with(image))?;
        server.file_name().rsplit('-').nth(1)
    }
}

fn embedded() -> Vec<(&'static str, &'static str)> {
    [EMBEDDED, &[("surrealdb", SURREALDB)]].concat()
}

impl LockFile {
    pub fn text(&self) -> Result<String> {
        Ok(format!("# Written by `dbassay image lock`.\n\n{}", toml::to_string(self)?))
    }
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
    fn a_version_finds_its_lock_by_whole_numbers() {
        let found = |version| Lock::of_version("postgres", version).map(|lock| lock.name).ok();
        let asked = [None, Some("18"), Some("18.6"), Some("17"), Some("1"), Some("18.60")];
        let usual = Some("postgres");
        assert_eq!(asked.map(found), [usual, usual, usual, Some("postgres-17"), None, None]);
    }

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
