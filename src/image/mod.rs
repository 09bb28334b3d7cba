//! From a lock file to an installed tree to an OCI archive. Runs no server.

mod archive;
mod compile;
mod download;
mod hash;
mod lock;
mod micromamba;
mod pack;
mod recipe;
mod stamps;
mod tree;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

pub use archive::{DATA, Image, PREFIX, TREE, USER_ID};
pub use hash::{sha256, sha256_of_file};
pub use lock::{Lock, LockFile};
pub use micromamba::check as check_micromamba;
pub use pack::{header as tar_header, passwd};
pub use recipe::{checked_packages, read_recipe, solve};
pub use stamps::Stamps;
pub use tree::hash_tree;

/// Part of a cached image's name. It rises when the same lock would be packed differently.
const PACKING: u32 = 1;

/// Where packages come from and built images stay.
pub struct Cache {
    pub downloads: PathBuf,
    folder: PathBuf,
}

impl Cache {
    pub fn under(folder: &Path) -> Cache {
        Cache { downloads: folder.join("downloads"), folder: folder.into() }
    }

    pub fn folder_of(&self, lock: &Lock) -> PathBuf {
        self.folder.join(format!("images/{}-{}-{PACKING}", lock.name, &lock.sha256[..16]))
    }

    /// Installs a lock under `work`. Unless it is to be moved, it runs there on the host's C library.
    pub async fn install(&self, lock: &Lock, work: &Path, moved_to: Option<&str>) -> Result<()> {
        let wanted = lock.files.iter().filter(|file| moved_to.is_some() || !file.is_sysroot());
        let packages = download::all(wanted, &self.downloads).await?;
        let tree = micromamba::install(&packages, work, moved_to).await?;
        compile::add_program(lock, &self.folder.join("programs"), &tree).await?;
        open_to_all(&tree)
    }

    /// The cached image of a lock, built in `work` if need be, which must be on the cache's disk.
    pub async fn image(&self, lock: &Lock, work: &Path) -> Result<Image> {
        let folder = self.folder_of(lock);
        if !folder.exists() {
            tracing::info!("building the {} image", lock.name);
            let built = self.build(lock, work, &work.join("image")).await?;
            fs::create_dir_all(self.folder.join("images"))?;
            // Another run may have been first, with the same bytes.
            fs::rename(built.folder, &folder)
                .or_else(|error| if folder.exists() { Ok(()) } else { Err(error) })?;
        }
        Image::open(&folder, lock)
    }

    /// Builds an image in `work`, an empty folder, and leaves it in the folder `output`.
    pub async fn build(&self, lock: &Lock, work: &Path, output: &Path) -> Result<Image> {
        self.install(lock, work, Some(PREFIX)).await?;
        let lock = lock.clone();
        let work = work.to_owned();
        let output = output.to_owned();
        let packed = tokio::task::spawn_blocking(move || pack::pack(&lock, &work, &output));
        packed.await?.context("cannot pack the image")
    }
}

/// Under root the servers run as another user, whom a umask such as 027 would keep out.
fn open_to_all(tree: &Path) -> Result<()> {
    for entry in WalkDir::new(tree) {
        let entry = entry?;
        let mode = entry.metadata()?.permissions().mode();
        let open = mode | if mode & 0o100 == 0 { 0o044 } else { 0o055 };
        // A link has all permissions, so none is followed.
        if open != mode {
            fs::set_permissions(entry.path(), fs::Permissions::from_mode(open))?;
        }
    }
    Ok(())
}
