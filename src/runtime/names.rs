//! Where a run keeps its files, and names that no other run has.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};

pub fn cache_folder() -> Result<PathBuf> {
    let set = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let base = set.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(base.context("there is no home folder; set XDG_CACHE_HOME")?.join("dbassay"))
}

/// `/var/tmp`, because `/tmp` is often in memory.
pub fn default_data_folder() -> PathBuf {
    env::var_os("TMPDIR").filter(|set| !set.is_empty()).map_or("/var/tmp".into(), PathBuf::from)
}

/// Random lower-case hexadecimal digits, two for each byte.
pub fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    rustix::rand::getrandom(&mut bytes[..], rustix::rand::GetRandomFlags::empty())
        .expect("the kernel gives up to 256 random bytes without fail");
    hex::encode(bytes)
}
