//! A disk that can lose power: a new ext4 filesystem, on a loop device, in a file of a run's folder.

use std::env;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::{Advice, SeekFrom, fadvise, major, minor, seek, syncfs};
use rustix::io::Errno;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use super::ioctl;
use super::procfs::device_writes;

/// The file is sparse.
const BYTES: u64 = 32 << 30;
const IMAGE: &str = "disk";
/// A file that is never flushed, and so must not outlast a cut.
const UNFLUSHED: &str = ".unflushed";
/// An engine unmounts a volume a moment after its container has ended.
const RELEASE: Duration = Duration::from_secs(30);

pub struct Disk {
    /// Where it is mounted.
    pub folder: PathBuf,
    pub device: PathBuf,
    /// While this is open, the device cannot be given another file.
    attached: File,
    image: File,
    /// The image as the cut left it.
    snapshot: File,
}

impl Disk {
    /// Fails with what this user or machine lacks. Otherwise, the program that formats.
    pub fn requirements() -> Result<PathBuf> {
        ensure!(rustix::process::geteuid().is_root(), "a power cut needs root");
        File::open("/dev/loop-control").context("a power cut needs loop devices")?;
        let path = env::var_os("PATH").unwrap_or_default();
        let folders = env::split_paths(&path).chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
        let mut programs = folders.map(|folder| folder.join("mkfs.ext4"));
        programs
            .find(|program| program.is_absolute() && program.is_file())
            .context("a power cut needs mkfs.ext4")
    }

    /// An empty disk at a new folder, directly in a scratch folder. It goes with that.
    pub fn new(folder: PathBuf) -> Result<Disk> {
        let format = Disk::requirements()?;
        let path = folder.with_extension(IMAGE);
        let image =
            File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
        image.set_len(BYTES)?;
        // It is given the open file, so that no name can lead it to another.
        let formatted = Command::new(format)
            .args(["-qF", "-b4096", "-Jsize=64", "-Elazy_itable_init,lazy_journal_init"])
            .arg("/proc/self/fd/0")
            .stdin(image.try_clone()?)
            .process_group(0)
            .output()?;
        let said = String::from_utf8_lossy(&formatted.stderr);
        ensure!(formatted.status.success(), "mkfs.ext4 failed: {}", said.trim());
        let snapshot = tempfile::tempfile_in(folder.with_file_name(""))?;
        let (device, attached) = attach(&image).context("cannot set up a loop device")?;
        let disk = Disk { folder, device, attached, image, snapshot };
        disk.mount()?;
        // A server may insist on an empty folder.
        fs::remove_dir(disk.folder.join("lost+found"))?;
        Ok(disk)
    }

    pub fn sync(&self) -> Result<()> {
        Ok(syncfs(self.root()?)?)
    }

    /// How many requests to write have reached the device.
    pub fn writes(&self) -> Result<u64> {
        device_writes(self.attached.metadata()?.rdev()).context("the device has no count")
    }

    /// Loses all that is only in the page cache. Nothing may be using the disk.
    pub fn cut(&self) -> Result<()> {
        let root = self.root()?;
        io::Write::write_all(&mut File::create_new(self.folder.join(UNFLUSHED))?, b"lost")?;
        ioctl::shut_down(&root).context("cannot shut the filesystem down")
    }

    /// After a cut. With `keep`, `roll_back` can return to this moment.
    pub async fn power_on(&self, keep: bool) -> Result<()> {
        self.unmount().await?;
        if keep {
            copy_sparse(&self.image, &self.snapshot)?;
        }
        self.recover()
    }

    pub async fn roll_back(&self) -> Result<()> {
        // What it has yet to write is of no use.
        ioctl::shut_down(&self.root()?)?;
        self.unmount().await?;
        copy_sparse(&self.snapshot, &self.image)?;
        fadvise(&self.attached, 0, None, Advice::DontNeed)?;
        self.recover()
    }

    /// The only way to a descriptor that is synced or shut down.
    fn root(&self) -> Result<File> {
        let root = File::open(&self.folder)?;
        ensure!(
            root.metadata()?.dev() == self.attached.metadata()?.rdev(),
            "{} is not on the disk that this run made, and is left alone",
            self.folder.display()
        );
        Ok(root)
    }

    fn mount(&self) -> Result<()> {
        fs::create_dir(&self.folder)?;
        let flags = MountFlags::NODEV | MountFlags::NOSUID;
        // The file reads as zeros already.
        mount(&self.device, &self.folder, "ext4", flags, c"noinit_itable")
            .context("cannot mount a filesystem")?;
        self.root().map(drop)
    }

    /// Mounting replays the journal.
    fn recover(&self) -> Result<()> {
        self.mount()?;
        let marker = self.folder.join(UNFLUSHED);
        let Ok(found) = marker.symlink_metadata() else { return Ok(()) };
        ensure!(found.len() == 0, "a write that was never flushed outlasted the cut");
        Ok(fs::remove_file(marker)?)
    }

    /// Returns when no mount is left anywhere, or the next would get the stopped filesystem again.
    async fn unmount(&self) -> Result<()> {
        self.root()?;
        unmount(&self.folder, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)?;
        // This takes it from the mount namespaces that were copied meanwhile.
        fs::remove_dir(&self.folder)?;
        let began = Instant::now();
        while File::options().read(true).custom_flags(libc::O_EXCL).open(&self.device).is_err() {
            ensure!(began.elapsed() < RELEASE, "another program still has the disk open");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(())
    }
}

fn attach(image: &File) -> io::Result<(PathBuf, File)> {
    let control = File::open("/dev/loop-control")?;
    let attempt = || {
        let path = PathBuf::from(format!("/dev/loop{}", ioctl::free_loop(&control)?));
        let device = File::options().read(true).write(true).open(&path)?;
        ioctl::attach_loop(&device, image).map(|()| (path, device))
    };
    // Another program may take the free one first.
    let is_taken = |error: &io::Error| error.kind() == ErrorKind::ResourceBusy;
    let mut attempts = std::iter::repeat_with(attempt).take(100);
    attempts.find(|tried| !tried.as_ref().is_err_and(is_taken)).unwrap_or(Err(Errno::BUSY.into()))
}

fn copy_sparse(mut from: &File, mut to: &File) -> io::Result<()> {
    to.set_len(0)?;
    to.set_len(BYTES)?;
    let mut end = 0;
    loop {
        let start = match seek(from, SeekFrom::Data(end)) {
            Err(Errno::NXIO) => return Ok(()),
            start => start?,
        };
        end = seek(from, SeekFrom::Hole(start))?;
        from.seek(io::SeekFrom::Start(start))?;
        to.seek(io::SeekFrom::Start(start))?;
        io::copy(&mut from.take(end - start), &mut to)?;
    }
}

/// Unmounts the disks in a scratch folder, even of a dead run. It shuts nothing down, and fails
/// where another filesystem has a disk's place, since its files would be removed with the folder.
pub fn unmount_disks(scratch: &Path) -> Result<()> {
    let Ok(scratch) = scratch.canonicalize() else { return Ok(()) };
    let outer = scratch.metadata()?.dev();
    for entry in fs::read_dir(&scratch)?.flatten() {
        let Ok(found) = entry.metadata() else { continue };
        if !found.is_dir() || found.dev() == outer {
            continue;
        }
        let folder = entry.path();
        let device = format!("{}:{}", major(found.dev()), minor(found.dev()));
        let backing = fs::read(format!("/sys/dev/block/{device}/loop/backing_file"));
        let image = folder.with_extension(IMAGE);
        if !backing.is_ok_and(|path| path.starts_with(image.as_os_str().as_bytes())) {
            bail!("another filesystem is mounted at {}, and is left alone", folder.display());
        }
        unmount(&folder, UnmountFlags::DETACH | UnmountFlags::NOFOLLOW)
            .with_context(|| format!("cannot unmount {}", folder.display()))?;
    }
    Ok(())
}

/// They need root and loop devices.
#[cfg(all(test, feature = "server-tests"))]
mod tests {
    use super::*;

    struct Bench(tempfile::TempDir);

    impl Bench {
        fn new() -> Bench {
            Bench(tempfile::tempdir().unwrap())
        }

        fn disk(&self, name: &str) -> Disk {
            Disk::new(self.0.path().join(name)).unwrap()
        }
    }

    impl Drop for Bench {
        fn drop(&mut self) {
            unmount_disks(self.0.path()).unwrap();
        }
    }

    fn write(disk: &Disk, name: &str, is_flushed: bool) {
        let path = disk.folder.join(name);
        fs::write(&path, name).unwrap();
        if is_flushed {
            File::open(path).unwrap().sync_all().unwrap();
        }
    }

    fn has(disk: &Disk, name: &str) -> bool {
        fs::read_to_string(disk.folder.join(name)).is_ok_and(|text| text == name)
    }

    #[tokio::test]
    async fn a_cut_keeps_only_what_was_flushed_and_can_be_returned_to() {
        let bench = Bench::new();
        let disk = bench.disk("n1");
        write(&disk, "flushed", true);
        write(&disk, "cached", false);
        disk.cut().unwrap();
        disk.power_on(true).await.unwrap();
        assert!(has(&disk, "flushed") && !has(&disk, "cached"));
        for _ in 0..2 {
            write(&disk, "later", true);
            fs::remove_file(disk.folder.join("flushed")).unwrap();
            disk.sync().unwrap();
            disk.roll_back().await.unwrap();
            assert!(has(&disk, "flushed") && !has(&disk, "later"));
        }
    }

    #[tokio::test]
    async fn a_cut_that_loses_nothing_is_no_cut() {
        let bench = Bench::new();
        let disk = bench.disk("n1");
        write(&disk, UNFLUSHED, true);
        let error = disk.power_on(false).await.unwrap_err();
        assert!(error.to_string().contains("outlasted the cut"), "{error}");
    }

    #[tokio::test]
    async fn another_filesystem_is_neither_shut_down_nor_unmounted() {
        let [bench, elsewhere] = [Bench::new(), Bench::new()];
        let ours = bench.disk("n1");
        let other = elsewhere.disk("n1");
        write(&other, "cached", false);
        rustix::mount::mount_bind(&other.folder, &ours.folder).unwrap();
        let refusals = [
            ours.cut(),
            ours.sync(),
            ours.power_on(false).await,
            ours.roll_back().await,
            unmount_disks(bench.0.path()),
        ];
        let is_still_there = has(&ours, "cached");
        unmount(&ours.folder, UnmountFlags::empty()).unwrap();
        for refusal in refusals {
            assert!(refusal.unwrap_err().to_string().contains("is left alone"));
        }
        write(&other, "afterwards", true);
        assert!(is_still_there && has(&other, "afterwards"));
    }

    #[test]
    fn a_disk_without_power_leaves_no_loop_device() {
        let bench = Bench::new();
        let disk = bench.disk("n1");
        let number = disk.device.file_name().unwrap().display().to_string();
        let image = disk.folder.with_extension(IMAGE).canonicalize().unwrap();
        let is_attached = || {
            let backing = fs::read_to_string(format!("/sys/block/{number}/loop/backing_file"));
            backing.is_ok_and(|path| Path::new(path.trim()) == image)
        };
        disk.cut().unwrap();
        drop(disk);
        assert!(is_attached());
        unmount_disks(bench.0.path()).unwrap();
        let began = Instant::now();
        while is_attached() {
            assert!(began.elapsed() < RELEASE);
        }
    }
}
