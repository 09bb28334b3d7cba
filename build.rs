//! Embeds the image locks and the identity of the source, so that an installed binary needs
//! no checkout.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

fn main() {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR").unwrap());
    for input in ["build.rs", "Cargo.toml", "Cargo.lock", "src", "images"] {
        println!("cargo::rerun-if-changed={input}");
    }
    embed_locks(&root.join("images"));
    println!("cargo::rustc-env=DBASSAY_PROFILE={}", profile());
    println!("cargo::rustc-env=DBASSAY_SOURCE_SHA256={}", sha256_of_tree(&root.join("src")));
    if let Some((revision, dirty)) = packaged(&root).or_else(|| checked_out(&root)) {
        println!("cargo::rustc-env=DBASSAY_REVISION={revision}");
        println!("cargo::rustc-env=DBASSAY_DIRTY={dirty}");
    }
}

/// Cargo names a custom profile only in the path `<profile>/build/<package>/out`.
fn profile() -> String {
    let out = PathBuf::from(env::var("OUT_DIR").unwrap());
    let mut folders = out.iter().rev().skip_while(|folder| *folder != "build");
    folders.nth(1).unwrap_or_default().to_string_lossy().into()
}

fn sha256_of_tree(root: &Path) -> String {
    let mut hash = Sha256::new();
    let entries = WalkDir::new(root).sort_by_file_name().into_iter().map(Result::unwrap);
    for file in entries.filter(|entry| entry.file_type().is_file()) {
        hash.update(file.path().strip_prefix(root).unwrap().as_os_str().as_encoded_bytes());
        hash.update(Sha256::digest(fs::read(file.path()).unwrap()));
    }
    format!("{:x}", hash.finalize())
}

fn embed_locks(images: &Path) {
    let mut paths: Vec<_> =
        fs::read_dir(images).unwrap().map(|file| file.unwrap().path()).collect();
    paths.sort();
    let mut table = String::from("&[");
    for path in paths.iter().filter(|path| path.extension().is_some_and(|end| end == "lock")) {
        let text = fs::read_to_string(path).unwrap();
        write!(table, "({:?}, {text:?}),", path.file_stem().unwrap()).unwrap();
    }
    fs::write(Path::new(&env::var("OUT_DIR").unwrap()).join("locks.rs"), table + "]").unwrap();
}

/// `cargo package` leaves the revision in a small JSON file.
fn packaged(root: &Path) -> Option<(String, bool)> {
    let info = fs::read_to_string(root.join(".cargo_vcs_info.json")).ok()?;
    let revision = info.split('"').skip_while(|part| *part != "sha1").nth(2)?;
    Some((revision.into(), info.contains(r#""dirty": true"#)))
}

fn checked_out(root: &Path) -> Option<(String, bool)> {
    let git = |arguments: &[&str]| {
        let mut command = Command::new("git");
        let output = command.arg("--no-optional-locks").args(arguments).current_dir(root).output();
        let output = output.ok().filter(|output| output.status.success())?;
        Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
    };
    // A copy that merely lies inside another repository does not have its revision.
    git(&["rev-parse", "--show-prefix"]).filter(String::is_empty)?;
    // A debug build goes without, or each commit would compile the library again.
    if env::var("PROFILE").ok()? == "debug" {
        return None;
    }
    for moved_by_a_commit in ["HEAD", "logs/HEAD"] {
        let path = git(&["rev-parse", "--git-path", moved_by_a_commit])?;
        if root.join(&path).exists() {
            println!("cargo::rerun-if-changed={path}");
        }
    }
    // Cargo marks its own checkouts with `.cargo-ok`.
    let changes = git(&["status", "--porcelain", "--untracked-files=normal", "--", ":!.cargo-ok"])?;
    Some((git(&["rev-parse", "HEAD"])?, !changes.is_empty()))
}
