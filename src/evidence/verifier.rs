//! Reads a signed folder. It is a stranger's data: only the plain files found in it are read.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ssh_key::{HashAlg, PublicKey};
use walkdir::WalkDir;

use super::key::is_signed_by;
use super::limits::{LARGEST_FILE, LARGEST_RUN, MOST_FILES, check_density, check_length};
use super::names::{MANIFEST, PROGRESS, SIGNER, next_signature_of, signature_of};
use super::{Problems, Signers, Verification};
use crate::image::sha256_of_file;
use crate::model::FORMAT;

/// What a file of any format has.
#[derive(Deserialize)]
struct Head {
    format: u32,
}

/// How much of a folder is its own. What lies deeper than two levels belongs to an inner folder.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    All,
    /// The inner folders count towards its size.
    Top,
    /// Each inner folder has limits of its own.
    TopAlone,
}

#[derive(Default)]
pub(super) struct Verifier {
    /// The SHA-256 of every plain file that is not too large.
    pub files: BTreeMap<String, String>,
    pub folders: Vec<String>,
    pub read: BTreeSet<String>,
    signer: Option<PublicKey>,
    pub found: Verification,
}

impl Verifier {
    /// Lists `root`, and finds its signer.
    pub fn new(root: &Path, extent: Extent, signers: Option<&Signers>) -> Result<Verifier> {
        let mut verifier = Verifier::default();
        verifier.found.root = root.into();
        verifier.list(extent)?;
        verifier.identify(signers);
        Ok(verifier)
    }

    pub fn finish(mut self) -> Verification {
        self.found.reject(Problems::new());
        self.found.files.extend(self.files.into_iter().filter(|(name, _)| name != PROGRESS));
        self.found
    }

    /// Takes over the files of a folder inside this one, and what is wrong with them.
    pub fn inner(&mut self, name: &str, found: Result<Verification>) -> Option<Verification> {
        let found = found.map_err(|error| self.problem(name, format!("{error:#}"))).ok()?;
        self.found.sound_cases += found.sound_cases;
        self.files.extend(found.files_under(name));
        for (file, what) in &found.problems {
            self.problem(&format!("{name}/{file}"), what);
        }
        Some(found)
    }

    pub fn problem(&mut self, file: &str, what: impl Into<String>) {
        // It may quote a field of any length.
        self.found.problems.entry(file.into()).or_insert(format!("{:.2000}", what.into()));
    }

    /// Nothing is read until all sizes are known, since a sparse file costs its sender nothing.
    fn list(&mut self, extent: Extent) -> Result<()> {
        let depth = if extent == Extent::TopAlone { 2 } else { usize::MAX };
        let entries = WalkDir::new(&self.found.root).min_depth(1).max_depth(depth);
        let mut plain = Vec::new();
        let mut total = 0;
        for (count, entry) in entries.into_iter().enumerate() {
            ensure!(count < MOST_FILES, "the folder holds more than {MOST_FILES} files");
            let entry = entry?;
            let name = entry.path().strip_prefix(&self.found.root)?.to_string_lossy().into_owned();
            let metadata = entry.metadata()?;
            total += if metadata.len() <= LARGEST_FILE { metadata.len() } else { 0 };
            if extent != Extent::All && entry.depth() > 2 {
                continue;
            } else if metadata.is_dir() {
                self.folders.push(name);
            } else if !metadata.is_file() {
                self.problem(&name, "is not a plain file");
            } else if let Err(error) = check_length(metadata.len()) {
                self.problem(&name, error.to_string());
            } else {
                plain.push((name, entry.into_path()));
            }
        }
        ensure!(total <= LARGEST_RUN, "the folder holds more than {} GiB", LARGEST_RUN >> 30);
        for (name, path) in plain {
            self.files.insert(name, sha256_of_file(&path)?);
        }
        Ok(())
    }

    fn bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        let path = self.found.root.join(name);
        let read = || {
            ensure!(self.files.contains_key(name), "is missing");
            Ok(fs::read(&path)?)
        };
        read().map_err(|error| self.problem(name, error.to_string())).ok()
    }

    fn identify(&mut self, signers: Option<&Signers>) {
        let Some(bytes) = self.bytes(SIGNER) else { return };
        let key = PublicKey::from_openssh(&String::from_utf8_lossy(&bytes)).ok();
        let Some(key) = key.filter(|key| key.algorithm().is_ed25519()) else {
            return self.problem(SIGNER, "is not an Ed25519 public key");
        };
        self.found.fingerprint = Some(key.fingerprint(HashAlg::Sha256).to_string());
        self.found.principal =
            signers.and_then(|signers| signers.principal(&key)).map(String::from);
        if signers.is_some() && self.found.principal.is_none() {
            self.problem(SIGNER, "is not among the allowed signers");
        }
        self.signer = Some(key);
    }

    /// The content of a JSON file, if the folder's signer signed exactly these bytes.
    pub fn signed<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        self.read.insert(name.into());
        let bytes = self.bytes(name)?;
        let signature = self.bytes(&signature_of(name))?;
        // A run may have been killed while it signed the file again.
        let next = next_signature_of(name);
        let waits = self.files.contains_key(&next) && !self.files.contains_key(MANIFEST);
        let next = waits.then(|| self.bytes(&next)).flatten();
        let signer = self.signer.as_ref()?;
        let parse = || {
            ensure!(
                next.iter().chain([&signature]).any(|either| is_signed_by(signer, &bytes, either)),
                "does not match {} and {SIGNER}",
                signature_of(name)
            );
            check_density(&bytes)?;
            let Head { format } = serde_json::from_slice(&bytes)?;
            ensure!(format == FORMAT, "has format {format}, which needs a newer dbassay");
            Ok(serde_json::from_slice(&bytes)?)
        };
        parse().map_err(|error| self.problem(name, error.to_string())).ok()
    }

    /// Holds the files that `list` should have against the hashes in it.
    pub fn compare(
        &mut self,
        list: &str,
        hashes: &BTreeMap<String, String>,
        is_listed: impl Fn(&str) -> bool,
    ) {
        let names = hashes.keys().chain(self.files.keys().filter(|name| is_listed(name)));
        for name in names.cloned().collect::<BTreeSet<_>>() {
            match (hashes.get(&name), self.files.get(&name)) {
                (Some(_), None) => self.problem(&name, "is missing"),
                (None, _) => self.problem(&name, format!("is extra: {list} does not list it")),
                (listed, actual) if listed != actual => {
                    self.problem(&name, format!("is altered: {list} has another SHA-256"))
                }
                _ => {}
            }
        }
    }
}
