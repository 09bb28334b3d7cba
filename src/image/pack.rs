//! Packs a tree with sorted names and fixed times, owners and modes, so that a lock always gives
//! the same bytes. The layer is not compressed: no compressor's version can change the digest.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use serde_json::json;
use tar::{Builder, EntryType, Header};
use walkdir::WalkDir;

use super::archive::{DATA, Image, PREFIX, TREE, USER_ID, blob, digest_of, tag};
use super::hash::sha256_of_file;
use super::lock::Lock;

const SYSROOT: &str = "x86_64-conda-linux-gnu";
/// `conda-meta` names the folder and time of the installation. No server reads the others.
const LEFT_OUT: [&str; 7] = [
    "conda-meta",
    SYSROOT,
    "x86_64-conda_cos6-linux-gnu",
    "include",
    "share/doc",
    "share/man",
    "share/info",
];

/// An `/etc/passwd` in which the servers' user has the given id.
pub fn passwd(user: u32) -> String {
    format!("root:x:0:0::/:/bin/sh\ndb:x:{user}:{user}::{DATA}:/bin/sh\n")
}

pub fn pack(lock: &Lock, work: &Path, output: &Path) -> Result<Image> {
    let layer_path = work.join("layer.tar");
    layer(&work.join(TREE), File::create(&layer_path)?)?;
    let layer_size = fs::metadata(&layer_path)?.len();
    let layer_digest = format!("sha256:{}", sha256_of_file(&layer_path)?);
    let describe = |kind: &str, digest: &str, size: u64| json!({ "digest": digest, "mediaType": format!("application/vnd.oci.image.{kind}"), "size": size });
    let config = json!({
        "architecture": "amd64",
        "config": {
            "Cmd": ["/bin/sh"],
            "Env": [format!("PATH={PREFIX}/bin")],
            "User": format!("{USER_ID}:{USER_ID}"),
            "WorkingDir": DATA,
        },
        "created": "1970-01-01T00:00:01Z",
        "os": "linux",
        "rootfs": { "diff_ids": [layer_digest], "type": "layers" },
    })
    .to_string();
    let id = digest_of(&config);
    let manifest = json!({
        "config": describe("config.v1+json", &id, config.len() as u64),
        "layers": [describe("layer.v1.tar", &layer_digest, layer_size)],
        "mediaType": "application/vnd.oci.image.manifest.v1+json",
        "schemaVersion": 2,
    })
    .to_string();
    let digest = digest_of(&manifest);
    let tag = tag(lock.name, &digest);
    let mut entry = describe("manifest.v1+json", &digest, manifest.len() as u64);
    entry["annotations"] = json!({ "io.containerd.image.name": format!("docker.io/{tag}") });
    // Engines that predate OCI archives read `manifest.json`.
    let legacy =
        json!([{ "Config": blob(&id), "Layers": [blob(&layer_digest)], "RepoTags": [tag] }]);

    fs::create_dir_all(output)?;
    let archive_path = output.join("image.tar");
    let mut archive = Tar(Builder::new(BufWriter::new(File::create(&archive_path)?)));
    archive.text("oci-layout", r#"{"imageLayoutVersion":"1.0.0"}"#)?;
    archive.text("index.json", &json!({ "manifests": [entry], "schemaVersion": 2 }).to_string())?;
    archive.text("manifest.json", &legacy.to_string())?;
    archive.folder("blobs", 0o755, 0)?;
    archive.folder("blobs/sha256", 0o755, 0)?;
    archive.text(&blob(&digest), &manifest)?;
    archive.text(&blob(&id), &config)?;
    archive.file(blob(&layer_digest), 0o644, layer_size, File::open(&layer_path)?)?;
    // Or a power cut could leave the cache with an empty image.
    archive.0.into_inner()?.into_inner()?.sync_all()?;

    let image = Image {
        name: lock.name.into(),
        digest,
        id,
        archive_sha256: sha256_of_file(&archive_path)?,
        lock_sha256: lock.sha256.clone(),
        folder: output.into(),
    };
    let mut description = File::create(output.join("image.json"))?;
    writeln!(description, "{}", serde_json::to_string_pretty(&image)?)?;
    description.sync_all()?;
    Ok(image)
}

fn layer(tree: &Path, file: File) -> io::Result<()> {
    let mut tar = Tar(Builder::new(BufWriter::new(file)));
    for folder in ["bin", "etc", "opt", "usr", "usr/bin"] {
        tar.folder(folder, 0o755, 0)?;
    }
    tar.folder("tmp", 0o1777, 0)?;
    tar.folder(&DATA[1..], 0o700, USER_ID)?;
    tar.text("etc/passwd", &passwd(USER_ID))?;
    tar.text("etc/group", &format!("root:x:0:\ndb:x:{USER_ID}:\n"))?;
    for (link, program) in [("bin/bash", "bash"), ("bin/sh", "bash"), ("usr/bin/env", "env")] {
        tar.link(link, format!("{PREFIX}/bin/{program}"))?;
    }
    tar.tree(&tree.join(SYSROOT).join("sysroot/lib64"), "lib64")?;
    tar.tree(tree, &PREFIX[1..])?;
    tar.0.into_inner()?.flush()
}

struct Tar<W: Write>(Builder<W>);

impl<W: Write> Tar<W> {
    fn tree(&mut self, from: &Path, to: &str) -> io::Result<()> {
        let inside = |path: &Path| path.strip_prefix(from).unwrap_or(path).to_owned();
        let wanted = |path: &Path| !LEFT_OUT.iter().any(|name| inside(path) == Path::new(name));
        for entry in
            WalkDir::new(from).sort_by_file_name().into_iter().filter_entry(|e| wanted(e.path()))
        {
            let entry = entry?;
            let name = Path::new(to).join(inside(entry.path()));
            let metadata = entry.metadata()?;
            if entry.depth() == 0 || metadata.is_dir() {
                self.folder(name, 0o755, 0)?;
            } else if metadata.is_symlink() {
                self.link(name, fs::read_link(entry.path())?)?;
            } else if name.extension().is_none_or(|end| end != "a") {
                let mode = if metadata.mode() & 0o100 == 0 { 0o644 } else { 0o755 };
                self.file(name, mode, metadata.len(), File::open(entry.path())?)?;
            }
        }
        Ok(())
    }

    fn folder(&mut self, name: impl AsRef<Path>, mode: u32, owner: u32) -> io::Result<()> {
        self.0.append_data(&mut header(EntryType::Directory, mode, owner, 0), name, io::empty())
    }

    fn link(&mut self, name: impl AsRef<Path>, target: impl AsRef<Path>) -> io::Result<()> {
        self.0.append_link(&mut header(EntryType::Symlink, 0o777, 0, 0), name, target)
    }

    fn text(&mut self, name: &str, text: &str) -> io::Result<()> {
        self.file(name, 0o644, text.len() as u64, text.as_bytes())
    }

    fn file(
        &mut self,
        name: impl AsRef<Path>,
        mode: u32,
        size: u64,
        content: impl Read,
    ) -> io::Result<()> {
        self.0.append_data(&mut header(EntryType::Regular, mode, 0, size), name, content)
    }
}

pub fn header(kind: EntryType, mode: u32, owner: u32, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(owner.into());
    header.set_gid(owner.into());
    header.set_mtime(1);
    header.set_size(size);
    header
}
