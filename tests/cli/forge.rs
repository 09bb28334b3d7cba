//! A dishonest publisher, who edits a run and signs it again.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::{Serializer, V2DeflateSerializer};
use serde_json::Value;
use sha2::{Digest, Sha256};
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey};

/// A run of PostgreSQL on three nodes, as the first release wrote it.
pub fn format_1() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats/1")
}

pub fn files(run: &Path) -> Vec<String> {
    let entries = walkdir::WalkDir::new(run).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| file.path().strip_prefix(run).unwrap().display().to_string()).collect()
}

pub fn key() -> PrivateKey {
    PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32]))
}

/// Edits one JSON file and signs it anew.
pub fn rewrite(folder: &Path, name: &str, edit: &dyn Fn(&mut Value)) {
    let mut json = serde_json::from_slice(&fs::read(folder.join(name)).unwrap()).unwrap();
    edit(&mut json);
    let bytes = serde_json::to_vec(&json).unwrap();
    let signature = key().sign("dbassay", HashAlg::Sha512, &bytes).unwrap();
    fs::write(folder.join(format!("{name}.sig")), signature.to_pem(LineEnding::LF).unwrap())
        .unwrap();
    fs::write(folder.join(name), bytes).unwrap();
}

/// Edits each JSON file whose name ends as given, then signs everything anew.
pub fn forge(run: &Path, ending: &str, edit: impl Fn(&mut Value)) {
    fs::write(run.join("signer.pub"), key().public_key().to_openssh().unwrap()).unwrap();
    let listed =
        files(run).into_iter().filter(|name| !name.starts_with("manifest") && name != "progress");
    let listed: Vec<String> = listed.collect();
    for name in listed.iter().filter(|name| name.ends_with(".json")) {
        rewrite(run, name, &|json| {
            if name.ends_with(ending) {
                edit(json)
            }
        });
    }
    let hash = |name: &String| {
        (name.clone(), hex::encode(Sha256::digest(fs::read(run.join(name)).unwrap())))
    };
    let hashes: BTreeMap<String, String> = listed.iter().map(hash).collect();
    rewrite(run, "manifest.json", &|json| json["files"] = serde_json::to_value(&hashes).unwrap());
}

/// Sets the value at a JSON pointer, in the files that have it.
pub fn set(run: &Path, ending: &str, pointer: &str, value: Value) {
    forge(run, ending, |json| {
        json.pointer_mut(pointer).into_iter().for_each(|found| *found = value.clone())
    });
}

/// So many operations of one latency, as a file has them.
pub fn histogram(us: u64, count: u64) -> String {
    let mut histogram = Histogram::<u64>::new_with_bounds(1, 120_000_000, 3).unwrap();
    histogram.record_n(us, count).unwrap();
    let mut bytes = Vec::new();
    V2DeflateSerializer::new().serialize(&histogram, &mut bytes).unwrap();
    BASE64_STANDARD.encode(bytes)
}
