//! A server that has no package, compiled by the user's Cargo from the sources that its lock pins.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::hash::sha256_of_file;
use super::lock::{Compiled, Lock};

/// Adds the lock's compiled program, if it has one, to an installed tree. It is kept under `cache`.
pub async fn add_program(lock: &Lock, cache: &Path, tree: &Path) -> Result<()> {
    let Some(compiled) = &lock.compiled else { return Ok(()) };
    let folder = cache.join(format!("{}-{}", lock.name, &lock.sha256[..16]));
    let program = folder.join(&compiled.program);
    let is_new = !program.exists();
    let noted = program.with_extension("sha256");
    if is_new {
        tracing::info!("compiling {} once, which takes over an hour of CPU time", lock.name);
        fs::rename(compile(compiled, &folder).await?, &program)?;
        fs::remove_dir_all(folder.join("target"))?;
    }
    let copy = tree.join("bin").join(&compiled.program);
    fs::copy(&program, &copy)?;
    let hash = sha256_of_file(&copy)?;
    if is_new || !noted.exists() {
        fs::write(&noted, &hash)?;
    }
    ensure!(
        fs::read_to_string(noted)? == hash,
        "{} has changed since it was compiled; remove it, so that it is compiled again",
        program.display()
    );
    Ok(())
}

/// A build that was cancelled goes on where it stopped.
async fn compile(compiled: &Compiled, folder: &Path) -> Result<PathBuf> {
    fs::create_dir_all(folder)?;
    for (name, text) in &compiled.sources {
        fs::write(folder.join(name), text)?;
    }
    let log = folder.join("build.log");
    let mut cargo = Command::new("cargo");
    cargo.args(["rustc", "--release", "--locked", "--target-dir", "target"]);
    // Linked statically, it runs on the image's C library and on any host's.
    cargo.args(["--", "-Ctarget-feature=+crt-static"]);
    cargo
        .current_dir(folder)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(fs::File::create(&log)?);
    let status = cargo
        .kill_on_drop(true)
        .status()
        .await
        .context("cannot run cargo, which compiles the server")?;
    ensure!(status.success(), "the server did not compile; see {}", log.display());
    Ok(folder.join("target/release").join(&compiled.program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_compiled_program_that_was_replaced_in_the_cache_is_refused() {
        let lock = Lock::named("surrealdb").unwrap();
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let name = &lock.compiled.as_ref().unwrap().program;
        let folder = root.join(format!("surrealdb-{}", &lock.sha256[..16]));
        fs::create_dir(&folder).and_then(|()| fs::create_dir(root.join("bin"))).unwrap();
        fs::write(folder.join(name), "compiled").unwrap();
        add_program(&lock, root, root).await.unwrap();
        fs::write(folder.join(name), "another").unwrap();
        let error = add_program(&lock, root, root).await.unwrap_err();
        assert!(error.to_string().contains("has changed since it was compiled"), "{error}");
    }
}
