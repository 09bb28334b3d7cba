//! The Nix bundle that this runner was started from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::image::{Image, Lock, sha256, sha256_of_file};
use crate::model::{BundleParts, Pin, Provenance, Source};

pub struct Bundle {
    path: String,
    sha256: String,
    manifest: Manifest,
}

#[derive(Deserialize)]
struct Manifest {
    /// Where Nix built it. A copy with only some of its images lies elsewhere.
    path: Option<String>,
    runner: Part,
    images: BTreeMap<String, Part>,
    /// The stock servers that no lock pins, by database.
    #[serde(default)]
    programs: BTreeMap<String, PathBuf>,
    source: Source,
    nixpkgs: Pin,
    package_set: String,
}

#[derive(Deserialize)]
struct Part {
    path: String,
    sha256: String,
    digest: Option<String>,
}

impl Bundle {
    /// The one that its wrapper names in `DBASSAY_BUNDLE`.
    pub fn current() -> Result<Option<Bundle>> {
        let Ok(path) = env::var("DBASSAY_BUNDLE") else { return Ok(None) };
        let read = || {
            let json = fs::read(Path::new(&path).join("manifest.json"))?;
            anyhow::Ok(Bundle {
                manifest: serde_json::from_slice(&json)?,
                sha256: sha256(&json),
                path: path.clone(),
            })
        };
        read().map(Some).with_context(|| format!("cannot read the manifest of the bundle {path}"))
    }

    pub fn image_names(&self) -> impl Iterator<Item = &str> {
        self.manifest.images.keys().map(String::as_str)
    }

    pub fn programs(&self, database: &str) -> Option<PathBuf> {
        self.manifest.programs.get(database).cloned()
    }

    /// The bundle's image of a lock. Its archive is checked when it is used.
    pub fn image(&self, lock: &Lock) -> Result<Image> {
        let name = lock.name;
        ensure!(
            lock.compiled.is_none(),
            "no bundle has a {name} image; use --url, or dbassay as Cargo builds it"
        );
        let part =
            self.manifest.images.get(name).with_context(|| {
                format!("this bundle has no {name} image; use the default bundle")
            })?;
        ensure!(
            Path::new(&part.path).exists(),
            "this copy of the bundle lacks the {name} image; give nix/join image-{name}.nar.gz too"
        );
        let image = Image::open(Path::new(&part.path), lock)?;
        ensure!(
            Some(&image.digest) == part.digest.as_ref() && image.archive_sha256 == part.sha256,
            "{} is not the {name} image of this bundle and runner",
            part.path
        );
        Ok(image)
    }

    pub(super) fn vouch_for(&self, provenance: &mut Provenance) -> Result<()> {
        let Manifest { path, runner, source, nixpkgs, package_set, .. } = &self.manifest;
        ensure!(
            provenance.binary_sha256 == runner.sha256,
            "this program is not the runner of the bundle {}; unset DBASSAY_BUNDLE or run the bundle's bin/dbassay",
            self.path
        );
        let vm = env::var("DBASSAY_VM").ok();
        let vm_hash = vm
            .as_ref()
            .map(|vm| sha256_of_file(&PathBuf::from(vm).join("manifest.json")))
            .transpose()?;
        let parts = |bundle: &String, runner: &String, vm| {
            Some(BundleParts { bundle: bundle.clone(), runner: runner.clone(), image: None, vm })
        };
        provenance.store_paths = parts(path.as_ref().unwrap_or(&self.path), &runner.path, vm);
        provenance.content_hashes = parts(&self.sha256, &runner.sha256, vm_hash);
        provenance.source = source.clone();
        provenance.nixpkgs = Some(nixpkgs.clone());
        provenance.package_set = Some(package_set.clone());
        Ok(())
    }
}
