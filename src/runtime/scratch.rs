//! Folders, disks and processes that belong to a run. Each is claimed in the user's cache before
//! it exists, so that it can be found after a SIGKILL.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use super::disk::unmount_disks;
use super::names::{cache_folder, random_hex};
use super::owner::{Leftover, Liveness, Owner};
use super::procfs::Process;

#[derive(Serialize, Deserialize)]
pub struct Scratch {
    owner: Owner,
    folder: PathBuf,
    /// Each with the signal that makes it quit.
    processes: Vec<(Process, i32)>,
    #[serde(skip)]
    claim: PathBuf,
}

impl Scratch {
    pub fn new(parent: &Path) -> Result<Scratch> {
        let name = format!("dbassay-{}", random_hex::<6>());
        let claims = cache_folder()?.join("claims");
        fs::create_dir_all(&claims).with_context(|| format!("cannot make {}", claims.display()))?;
        let folder = std::path::absolute(parent)?.join(&name);
        let claim = claims.join(name + ".json");
        let scratch = Scratch { owner: Owner::me()?, folder, processes: Vec::new(), claim };
        scratch.save()?;
        // Others may pass through, since nodes may run as another user.
        let made = fs::create_dir_all(&scratch.folder)
            .and_then(|()| fs::set_permissions(&scratch.folder, fs::Permissions::from_mode(0o711)));
        if made.is_err() {
            fs::remove_file(&scratch.claim)?;
        }
        made.with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        Ok(scratch)
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    pub(super) fn track(&mut self, process: Process, quit: Signal) -> Result<()> {
        self.processes.push((process, quit.as_raw()));
        self.save()
    }

    fn save(&self) -> Result<()> {
        let draft = self.claim.with_extension("draft");
        fs::write(&draft, serde_json::to_vec(self)?)
            .and_then(|()| fs::rename(&draft, &self.claim))
            .with_context(|| format!("cannot write {}", self.claim.display()))
    }

    /// Ends the processes, then removes the folder and last the claim.
    pub async fn remove(&self) -> Result<()> {
        let all: Vec<Process> = self.processes.iter().flat_map(|(root, _)| root.tree()).collect();
        for &(root, quit) in &self.processes {
            root.signal(Signal::from_named_raw(quit).unwrap_or(Signal::KILL));
        }
        all.iter().for_each(|process| process.signal(Signal::CONT));
        if !ended(&all, Duration::from_secs(2)).await {
            let all: Vec<Process> = all.iter().flat_map(|process| process.tree()).collect();
            all.iter().for_each(|process| process.signal(Signal::KILL));
            ensure!(ended(&all, Duration::from_secs(30)).await, "a node's process cannot be ended");
        }
        self.remove_files()
    }

    pub fn remove_files(&self) -> Result<()> {
        unmount_disks(&self.folder)?;
        remove_folder(&self.folder)
            .and_then(|()| gone(fs::remove_file(&self.claim)))
            .with_context(|| format!("cannot remove {}", self.folder.display()))
    }
}

/// On a disk mounted with `discard`, each of a server's thousands of files is a wait. Threads that
/// race through the one tree wait together.
fn remove_folder(folder: &Path) -> io::Result<()> {
    std::thread::scope(|threads| {
        for _ in 0..16 {
            threads.spawn(|| fs::remove_dir_all(folder));
        }
    });
    // After a cancellation, an embedded database's threads may still be making files in it. They
    // can make none once it is gone.
    let deadline = Instant::now() + Duration::from_secs(5);
    loop {
        match fs::remove_dir_all(folder) {
            Err(e) if e.kind() == ErrorKind::DirectoryNotEmpty && Instant::now() < deadline => {}
            removed => return gone(removed),
        }
    }
}

fn gone(removed: io::Result<()>) -> io::Result<()> {
    removed.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub(super) async fn ended(processes: &[Process], timeout: Duration) -> bool {
    let wait = async {
        while processes.iter().any(|process| process.is_alive()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(timeout, wait).await.is_ok()
}

pub async fn remove_orphans() -> Result<Vec<Leftover>> {
    let me = Owner::me()?;
    let mut outcome = Ok(());
    let mut found = Vec::new();
    for entry in fs::read_dir(cache_folder()?.join("claims")).into_iter().flatten() {
        let claim = entry?.path();
        // Another run may be writing or removing it just now.
        let read =
            fs::read(&claim).ok().and_then(|json| serde_json::from_slice::<Scratch>(&json).ok());
        // A claim is only ever of the folder that has its own random name.
        let is_valid = |scratch: &Scratch| scratch.folder.file_name() == claim.file_stem();
        let Some(mut scratch) = read.filter(is_valid) else { continue };
        let folder = format!("folder {}", scratch.folder.display());
        let liveness = scratch.owner.liveness(&me);
        if liveness == Liveness::Dead {
            scratch.claim = claim;
            let this_boot = scratch.owner.shares_boot_with(&me);
            scratch.processes.retain(|(process, _)| this_boot && process.is_alive());
            outcome = outcome.and(scratch.remove().await);
            let ids = scratch.processes.iter().map(|(process, _)| process.id);
            found.extend(ids.map(|id| (format!("process {id}"), liveness)));
        }
        found.push((folder, liveness));
    }
    outcome.map(|()| found)
}

/// As `du` counts. A file that goes meanwhile counts as nothing.
pub fn allocated_bytes(folder: &Path) -> u64 {
    let files =
        walkdir::WalkDir::new(folder).into_iter().flatten().flat_map(|file| file.metadata());
    files.map(|file| file.blocks() * 512).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_is_removed_while_a_thread_makes_files_in_it() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("data");
        for _ in 0..20 {
            fs::create_dir(&folder).unwrap();
            let make = |number: &u32| fs::write(folder.join(number.to_string()), "").is_ok();
            assert_eq!((0..50).take_while(make).count(), 50);
            std::thread::scope(|threads| {
                threads.spawn(|| (0..500).take_while(make).count());
                remove_folder(&folder).unwrap();
            });
            assert!(!folder.exists());
        }
    }
}
