//! The user's own build of a server, checked and named by its hash.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::stamps::Stamps;
use crate::database::Database;
use crate::image::{sha256, sha256_of_file};

const NIX_STORE: &str = "/nix/store";
const MOST_FILES: usize = 200_000;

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
        let (sha256, stamps) = hash_tree(&root)?;
        Ok(Programs { mount, bin, sha256, store_path, stamps })
    }
}

/// A link to a file counts with that file's content, which is what runs. So does a linked `bin`.
fn hash_tree(root: &Path) -> Result<(String, Stamps)> {
    let mut listing = Vec::new();
    let mut stamps = Stamps::default();
    stamps.add(root);
    let bin = Some(root.join("bin")).filter(|bin| bin.is_symlink() && bin.is_dir());
    let walk = |folder: &Path| WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
    for entry in walk(root).chain(bin.as_deref().into_iter().flat_map(walk)) {
        ensure!(listing.len() < MOST_FILES, "it holds more than {MOST_FILES} files");
        let path = entry?.into_path();
        stamps.add(&path);
        let file = fs::metadata(&path).ok().filter(fs::Metadata::is_file);
        let content = file.as_ref().map(|_| sha256_of_file(&path)).transpose()?;
        let is_program = file.is_some_and(|file| file.permissions().mode() & 0o100 != 0);
        listing.push((
            path.strip_prefix(root)?.to_owned(),
            fs::read_link(&path).ok(),
            content,
            is_program,
        ));
    }
    Ok((sha256(&serde_json::to_vec(&listing)?), stamps))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trees_hash_follows_its_content_and_not_its_place() {
        let hash = |name: &str, content: &str| {
            let root = tempfile::tempdir().unwrap();
            fs::write(root.path().join(name), content).unwrap();
            hash_tree(root.path()).unwrap().0
        };
        assert_eq!(hash("a", "1"), hash("a", "1"));
        assert!(hash("a", "1") != hash("a", "2") && hash("a", "1") != hash("b", "1"));

        let [root, real] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(real.path(), root.path().join("bin")).unwrap();
        let [before, after] = ["1", "2"].map(|content| {
            fs::write(real.path().join("server"), content).unwrap();
            hash_tree(root.path()).unwrap().0
        });
        assert_ne!(before, after);
    }

    #[test]
    fn a_tree_has_changed_if_a_name_is_added_by_anyone_but_the_run() {
        let root = tempfile::tempdir().unwrap();
        let [bin, output] = ["bin", "results/run"].map(|name| root.path().join(name));
        fs::create_dir(&bin).unwrap();
        let (_, stamps) = hash_tree(root.path()).unwrap();
        // Longer than a tick of the clock that dates files.
        std::thread::sleep(std::time::Duration::from_millis(20));
        fs::create_dir_all(&output).unwrap();
        let own = [output];
        assert_eq!(stamps.changed(&own), None);
        fs::write(bin.join("initdb"), "").unwrap();
        assert_eq!(stamps.changed(&own), Some(bin.as_path()));
    }
}
