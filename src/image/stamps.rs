//! Tells that files are still the ones that were hashed, without reading them again. No write leaves
//! a file's change time as it was, not even one that puts the old content back.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Stamps(Vec<(PathBuf, Stamp)>);

/// Of a name, and of what it leads to.
type Stamp = [Option<[i64; 4]>; 2];

fn stamp(path: &Path) -> Stamp {
    let of =
        |file: Metadata| [file.ino() as i64, file.size() as i64, file.ctime(), file.ctime_nsec()];
    [fs::symlink_metadata(path), fs::metadata(path)].map(|file| file.ok().map(of))
}

impl Stamps {
    /// A folder's stamp changes when a name is added to it.
    pub fn add(&mut self, path: &Path) {
        self.0.push((path.into(), stamp(path)));
    }

    pub fn extend(&mut self, more: Stamps) {
        self.0.extend(more.0);
    }

    /// One that has changed, the innermost first. The run itself writes to the paths in `own`.
    pub fn changed(&self, own: &[PathBuf]) -> Option<&Path> {
        let is_own = |path: &Path| own.iter().any(|own| own.starts_with(path));
        let found = self.0.iter().rfind(|(path, was)| stamp(path) != *was && !is_own(path));
        found.map(|(path, _)| path.as_path())
    }
}
