//! The user's own build of a server, checked and named by its hash.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::database::Database;
use crate::image::{Stamps, hash_tree};

const NIX_STORE: &str = "/nix/store";

/// `--programs`
pub struct Programs {
    /// What a container must see of this host.
    pub mount: PathBuf,
    pub bin: PathBuf,
    pub sha256: String,
    pub store_path: Option<String>,
    pub stamps: Stamps,
}

impl Programs {
    /// The server's program must be in the folder or in its `bin`, or the pinned one would run unseen.
    pub fn open(folder: &Path, database: &dyn Database) -> Result<Programs> {
        let program = database.topology().context("it is embedded")?.program();
        let root = folder.canonicalize()?;
        let bin =
            [root.join("bin"), root.clone()].into_iter().find(|bin| bin.join(program).is_file());
        let bin = bin.with_context(|| format!("there is no {program} in it, nor in its bin"))?;
        ensure!(!root.to_string_lossy().contains(':'), "its path has a colon");
        // A store path needs the others that it refers to.
        let store_path = root.starts_with(NIX_STORE).then(|| root.display().to_string());
        let mount = if store_path.is_some() { NIX_STORE.into() } else { root.clone() };
        let (sha256, stamps) = hash_tree(&root, &[])?;
        Ok(Programs { mount, bin, sha256, store_path, stamps })
    }
}
