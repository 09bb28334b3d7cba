//! The hash of files that no lock pins.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Result, ensure};
use walkdir::WalkDir;

use super::hash::{sha256, sha256_of_file};
use super::stamps::Stamps;

const MOST_FILES: usize = 200_000;

/// A link to a file counts with that file's content, which is what runs. So does a linked `bin`.
pub fn hash_tree(root: &Path, left_out: &[&str]) -> Result<(String, Stamps)> {
    let mut listing = Vec::new();
    let mut stamps = Stamps::default();
    stamps.add(root);
    if !fs::metadata(root)?.is_dir() {
        ensure!(root.is_file(), "it is neither a file nor a folder");
        return Ok((sha256_of_file(root)?, stamps));
    }
    let bin = Some(root.join("bin")).filter(|bin| bin.is_symlink() && bin.is_dir());
    let walk = |folder: &Path| {
        let entries = WalkDir::new(folder).min_depth(1).sort_by_file_name().into_iter();
        entries.filter_entry(|entry| left_out.iter().all(|name| entry.file_name() != *name))
    };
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
            hash_tree(root.path(), &[]).unwrap().0
        };
        assert_eq!(hash("a", "1"), hash("a", "1"));
        assert!(hash("a", "1") != hash("a", "2") && hash("a", "1") != hash("b", "1"));

        let [root, real] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(real.path(), root.path().join("bin")).unwrap();
        let [before, after] = ["1", "2"].map(|content| {
            fs::write(real.path().join("server"), content).unwrap();
            hash_tree(root.path(), &[]).unwrap().0
        });
        assert_ne!(before, after);
    }

    #[test]
    fn a_tree_has_changed_if_a_name_is_added_by_anyone_but_the_run() {
        let root = tempfile::tempdir().unwrap();
        let [bin, output] = ["bin", "results/run"].map(|name| root.path().join(name));
        fs::create_dir(&bin).unwrap();
        let (_, stamps) = hash_tree(root.path(), &[]).unwrap();
        // Longer than a tick of the clock that dates files.
        std::thread::sleep(std::time::Duration::from_millis(20));
        fs::create_dir_all(&output).unwrap();
        let own = [output];
        assert_eq!(stamps.changed(&own), None);
        fs::write(bin.join("initdb"), "").unwrap();
        assert_eq!(stamps.changed(&own), Some(bin.as_path()));
    }
}
