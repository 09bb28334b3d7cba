//! A built image: where things are in it, and the checks of its archive.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use super::hash::{sha256, sha256_of_file};
use super::lock::Lock;

/// Where an image keeps its programs.
pub const PREFIX: &str = "/opt/db";
/// Where an image's user may write.
pub const DATA: &str = "/data";
/// The folder, inside a work folder, in which a lock is installed.
pub const TREE: &str = "programs";
pub const USER_ID: u32 = 1000;
/// Of a manifest or a configuration.
const LARGEST_BLOB: u64 = 1 << 20;

/// A folder with `image.tar`, and this as `image.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    /// Of the OCI manifest.
    pub digest: String,
    /// Of the configuration, by which most engines know the image.
    pub id: String,
    pub archive_sha256: String,
    pub lock_sha256: String,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Image {
    /// Fails unless it is the image of this lock, and what is said of it holds.
    pub fn open(folder: &Path, lock: &Lock) -> Result<Image> {
        let path = folder.join("image.json");
        let read = || anyhow::Ok(serde_json::from_slice::<Image>(&fs::read(&path)?)?);
        let image = read().with_context(|| format!("cannot read {}", path.display()))?;
        let image = Image { folder: folder.into(), ..image };
        image.check(lock).with_context(|| {
            format!("{} is altered; remove it, so that it is built again", folder.display())
        })?;
        Ok(image)
    }

    /// The digest is signed, and the id is run. They belong together if the manifest that has this
    /// digest names the configuration that has this id, and both name the same layer.
    fn check(&self, lock: &Lock) -> Result<()> {
        ensure!(
            self.name == lock.name && self.lock_sha256 == lock.sha256,
            "it is the image of another lock"
        );
        let manifest = self.blob(&self.digest)?;
        let config = self.blob(&self.id)?;
        ensure!(
            manifest["config"]["digest"] == self.id
                && manifest["layers"][0]["digest"] == config["rootfs"]["diff_ids"][0],
            "its digest and its id are not those of one image"
        );
        Ok(())
    }

    fn blob(&self, digest: &str) -> Result<serde_json::Value> {
        let mut archive = tar::Archive::new(File::open(self.folder.join("image.tar"))?);
        for entry in archive.entries_with_seek()? {
            let entry = entry?;
            if entry.path()? == Path::new(&blob(digest)) {
                let json = io::read_to_string(entry.take(LARGEST_BLOB))?;
                ensure!(digest_of(&json) == digest, "{digest} has the wrong SHA-256");
                return Ok(serde_json::from_str(&json)?);
            }
        }
        bail!("its archive does not hold {digest}")
    }

    pub fn tag(&self) -> String {
        tag(&self.name, &self.digest)
    }

    /// The path of the archive, once its content is checked.
    pub async fn archive(&self) -> Result<PathBuf> {
        let path = self.folder.join("image.tar");
        let checked = path.clone();
        ensure!(
            tokio::task::spawn_blocking(move || sha256_of_file(&checked)).await??
                == self.archive_sha256,
            "{} has the wrong SHA-256; remove its folder, so that it is built again",
            path.display()
        );
        Ok(path)
    }
}

pub fn tag(name: &str, digest: &str) -> String {
    let short: String = digest.trim_start_matches("sha256:").chars().take(12).collect();
    format!("dbassay/{name}:{short}")
}

pub fn digest_of(text: &str) -> String {
    format!("sha256:{}", sha256(text.as_bytes()))
}

/// Where an archive keeps the content that has this digest.
pub fn blob(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}
