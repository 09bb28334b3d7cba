//! The state of the data's disk and of the machine, beside a case.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::model::{NO_FLUSH, Probe};

const DURATION: Duration = Duration::from_millis(250);
const MOST_FLUSHES: usize = 500;

pub async fn probe(folder: Option<PathBuf>) -> Result<Probe> {
    let flushes =
        tokio::task::spawn_blocking(|| folder.map(|folder| flush_rate(&folder)).transpose());
    let flushes_per_second = flushes.await?.context("the disk probe failed")?;
    let load = fs::read_to_string("/proc/loadavg")?;
    Ok(Probe {
        flushes_per_second,
        load_average: load.split(' ').next().unwrap_or_default().parse()?,
    })
}

/// Overwrites one block again and again, as a database does in its preallocated log.
fn flush_rate(folder: &Path) -> std::io::Result<f64> {
    let file = tempfile::tempfile_in(folder)?;
    let flush = |byte: u8| {
        let started = Instant::now();
        file.write_all_at(&[byte; 4096], 0)?;
        file.sync_data().map(|()| started.elapsed())
    };
    flush(0)?;
    let started = Instant::now();
    let mut times = vec![flush(1)?];
    while started.elapsed() < DURATION && times.len() < MOST_FLUSHES {
        times.push(flush(times.len() as u8)?);
    }
    times.sort_unstable();
    Ok(1.0 / times[times.len() / 2].as_secs_f64().max(1e-9))
}

/// The type of the filesystem that holds a folder.
pub fn filesystem(folder: &Path) -> Option<String> {
    let folder = folder.canonicalize().ok()?;
    let mounts = fs::read("/proc/self/mounts").ok()?;
    mounted_at(&folder, &String::from_utf8_lossy(&mounts))
}

/// The same by a list in the form of `/proc/mounts`.
pub fn mounted_at(folder: &Path, mounts: &str) -> Option<String> {
    let holding = mounts.lines().filter_map(|line| {
        let mut fields = line.split(' ');
        let device = fields.next()?;
        let point = fields.next()?.replace("\\040", " ");
        folder.starts_with(&point).then_some((point.len(), device, fields.next()?, fields.next()?))
    });
    // Of equally deep mounts, the last hides the others.
    let (_, device, kind, options) = holding.max_by_key(|(depth, ..)| *depth)?;
    let skips = |option| ["nobarrier", "barrier=0", "volatile", "fsync=volatile"].contains(&option);
    let is_memory =
        kind == "devtmpfs" || ["/dev/ram", "/dev/zram"].iter().any(|disk| device.starts_with(disk));
    Some(format!(
        "{kind}{}",
        if is_memory || options.split(',').any(skips) { NO_FLUSH } else { "" }
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mount_that_skips_flushes_is_told_apart() {
        let mounts = "a / ext4 rw 0 0\nb /my\\040disk ext4 rw,nobarrier 0 0\n";
        let found =
            ["/my disk/x", "/my"].map(|folder| mounted_at(folder.as_ref(), mounts).unwrap());
        assert_eq!(found, ["ext4 without flushes", "ext4"]);
        let in_memory = mounted_at("/data".as_ref(), "/dev/zram1 /data xfs rw 0 0\n");
        assert_eq!(in_memory.unwrap(), "xfs without flushes");
    }
}
