//! The label on everything that a run makes, from which another run can tell that it has died.
//! It holds no name: hosts share names, and change them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::names::cache_folder;
use super::procfs::Process;
use crate::image::sha256;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    boot: String,
    pid_namespace: String,
    /// It shifts the start time of every process. Older kernels have none.
    time_namespace: Option<String>,
    process: Process,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Liveness {
    Alive,
    Dead,
    /// On another machine or in another container, as far as can be told.
    Unseen,
}

/// What a clean-up found, in a few words, and the fate of its run.
pub type Leftover = (String, Liveness);

impl Liveness {
    /// What a clean-up has done with a thing of such a run.
    pub fn outcome(self, what: &str) -> String {
        match self {
            Self::Dead => format!("removed {what}"),
            Self::Alive => format!("spared {what}: its run is alive"),
            Self::Unseen => {
                format!("spared {what}: its run cannot be seen from here, and may be alive")
            }
        }
    }
}

impl Owner {
    pub fn me() -> Result<Owner> {
        static HELD: OnceLock<Option<File>> = OnceLock::new();
        let link = |path| fs::read_link(path).map(|target| target.display().to_string());
        let id = std::process::id();
        ensure!(
            link("/proc/self").is_ok_and(|shown| shown == id.to_string()),
            "/proc does not show this PID namespace; mount one that does"
        );
        let me = Owner {
            boot: fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().into(),
            pid_namespace: link("/proc/self/ns/pid")?,
            time_namespace: link("/proc/self/ns/time").ok(),
            process: Process::with_id(id as i32).context("cannot read /proc")?,
        };
        HELD.get_or_init(|| me.enter());
        Ok(me)
    }

    pub fn liveness(&self, me: &Owner) -> Liveness {
        if !self.shares_boot_with(me) {
            return if self.ran_here_earlier() { Liveness::Dead } else { Liveness::Unseen };
        }
        let same_clock = self.time_namespace.is_none() || self.time_namespace == me.time_namespace;
        match self.pid_namespace == me.pid_namespace && same_clock {
            true if self.process.is_gone() => Liveness::Dead,
            true => Liveness::Alive,
            false => Liveness::Unseen,
        }
    }

    pub fn shares_boot_with(&self, me: &Owner) -> bool {
        self.boot == me.boot
    }

    /// The list of this user's runs during one boot of this machine. A machine id alone would not
    /// do, since clones of one image share it. Nor would the cache: machines share home folders.
    fn register(&self) -> Option<PathBuf> {
        let machine =
            fs::read_to_string("/etc/machine-id").ok().filter(|id| id.trim().len() == 32)?;
        Some(cache_folder().ok()?.join("boots").join(sha256((machine + &self.boot).as_bytes())))
    }

    fn entry(&self) -> Option<String> {
        Some(serde_json::to_string(self).ok()? + "\n")
    }

    /// A live run holds a lock on the register, for the case that machines share id and cache.
    fn enter(&self) -> Option<File> {
        let path = self.register()?;
        fs::create_dir_all(path.parent()?).ok()?;
        let mut register = File::options().read(true).append(true).create(true).open(path).ok()?;
        register.lock_shared().ok()?;
        register.write_all(self.entry()?.as_bytes()).ok().map(|()| register)
    }

    fn ran_here_earlier(&self) -> bool {
        let look = || {
            let register = File::options().read(true).write(true).open(self.register()?).ok()?;
            register.try_lock().ok()?;
            Some(io::read_to_string(register).ok()?.contains(&self.entry()?))
        };
        look() == Some(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_owner_that_is_seen_to_be_gone_is_dead() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let owner = |id: u32| Owner {
            boot: "this".into(),
            pid_namespace: "host".into(),
            time_namespace: Some("host".into()),
            process: Process::with_id(id as i32).unwrap(),
        };
        let me = owner(std::process::id());
        let other = owner(child.id());
        assert_eq!(other.liveness(&me), Liveness::Alive);
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(other.liveness(&me), Liveness::Dead);
        for unseen in [
            Owner { boot: "another".into(), ..other.clone() },
            Owner { pid_namespace: "a container".into(), ..other.clone() },
            Owner { time_namespace: Some("a container".into()), ..other },
        ] {
            assert_eq!(unseen.liveness(&me), Liveness::Unseen);
        }
    }
}
