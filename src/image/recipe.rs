//! `images/<name>.toml` names packages, from which a lock is solved.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::lock::LockFile;
use super::micromamba;

/// What every image needs beside its database: a shell, its tools and a C library.
const BASE: [&str; 3] = ["bash", "coreutils", "sysroot_linux-64=2.34"];
const LARGEST_RECIPE: u64 = 64 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recipe {
    packages: Vec<String>,
}

pub fn read_recipe(recipe: &Path) -> Result<Vec<String>> {
    let read = || {
        ensure!(fs::metadata(recipe)?.len() <= LARGEST_RECIPE, "it is larger than 64 KiB");
        let Recipe { packages } = toml::from_str(&fs::read_to_string(recipe)?)?;
        checked_packages(&packages)
    };
    read().with_context(|| format!("cannot use {}", recipe.display()))
}

pub fn checked_packages(packages: &[String]) -> Result<Vec<String>> {
    ensure!(!packages.is_empty(), "it names no package");
    let packages: Vec<String> = packages.iter().map(|spec| spec.trim().to_lowercase()).collect();
    for spec in &packages {
        // Anything else would reach micromamba as an option, a file or another channel.
        let plain = spec.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
        ensure!(plain && !spec.contains([':', '/', '[']), "{spec:?} is not NAME or NAME=VERSION");
    }
    Ok(packages)
}

pub async fn solve(packages: &[String]) -> Result<LockFile> {
    let files = micromamba::solve(&[packages, &BASE.map(String::from)].concat()).await?;
    Ok(LockFile { packages: Vec::new(), files, compiled: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipe_cannot_pass_options_or_channels() {
        let recipe = tempfile::NamedTempFile::new().unwrap();
        for (text, valid) in [
            ("\u{feff}packages = [ ' Bash ' ]\r\n\r\n", true),
            ("packages = ['--file=x']", false),
            ("packages = ['other::bash']", false),
            ("package = ['bash']", false),
        ] {
            fs::write(&recipe, text).unwrap();
            assert_eq!(read_recipe(recipe.path()).is_ok(), valid, "{text}");
        }
    }
}
