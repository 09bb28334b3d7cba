//! Fetches a lock's files. Each hash is checked before anything is unpacked.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::hash::sha256_of_file;
use super::lock::Package;
use super::micromamba;

const TIMEOUT: Duration = Duration::from_secs(120);

/// Returns the files' paths in `folder`, downloading those that it lacks.
pub async fn all(packages: impl Iterator<Item = &Package>, folder: &Path) -> Result<Vec<PathBuf>> {
    let folder = std::path::absolute(folder)?;
    let mut paths = Vec::new();
    let mut lacking = Vec::new();
    for package in packages {
        let path = folder.join(package.file_name());
        if path.exists() {
            check(package, &path)
                .with_context(|| format!("remove {} to fetch it again", path.display()))?;
        } else {
            lacking.push(package);
        }
        paths.push(path);
    }
    if !lacking.is_empty() {
        fetch_all(&lacking, &folder).await?;
    }
    Ok(paths)
}

#[cfg(not(feature = "servers"))]
async fn fetch_all(_: &[&Package], _: &Path) -> Result<()> {
    anyhow::bail!(crate::model::SQLITE_ONLY)
}

#[cfg(feature = "servers")]
async fn fetch_all(lacking: &[&Package], folder: &Path) -> Result<()> {
    let channel = micromamba::channel().await?;
    tracing::info!("downloading {} packages", lacking.len());
    let http = reqwest::Client::builder().connect_timeout(TIMEOUT).read_timeout(TIMEOUT).build()?;
    for package in lacking {
        let request = http.get(format!("{channel}/{}", package.path));
        fetch(request, package, folder).await.with_context(|| {
            let name = package.file_name();
            format!("cannot download {name} (check the network and micromamba's channel_alias)")
        })?;
    }
    Ok(())
}

#[cfg(feature = "servers")]
async fn fetch(request: reqwest::RequestBuilder, package: &Package, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    // A mirror's URL may hold a token.
    let hidden = reqwest::Error::without_url;
    let response = request.send().await.map_err(hidden)?;
    let mut response = response.error_for_status().map_err(hidden)?;
    while let Some(chunk) = response.chunk().await.map_err(hidden)? {
        file.write_all(&chunk)?;
    }
    check(package, file.path())?;
    file.as_file().sync_all()?;
    file.persist(folder.join(package.file_name()))?;
    Ok(())
}

fn check(package: &Package, path: &Path) -> Result<()> {
    let name = package.file_name();
    let pinned = &package.sha256;
    let actual = sha256_of_file(path)?;
    ensure!(
        actual == *pinned,
        "{name} has the wrong SHA-256: {actual}, where the lock pins {pinned}"
    );
    Ok(())
}
