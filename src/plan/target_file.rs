//! A target file: how to start a database that dbassay does not know, and its driver.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rustix::fs::Access;
use serde_json::json;
use toml::Value;

use super::keys::Keys;
use super::values::{from_toml, read_text};
use crate::database::driver::{FAMILIES, NodeTemplate, Target, TargetServer, VERSION};
use crate::database::{Database, Registry, Stock};
use crate::evidence::read_small;
use crate::image::{Lock, LockFile, Stamps, checked_packages, hash_tree, sha256};
use crate::model::{BASELINE, Family, TargetFile, check_target_name, one_line};
use crate::runtime::DriverCommand;
use crate::workload::Feature;

/// What a file may say that its database lacks.
const LACKS: [(&str, Feature); 5] = [
    ("complex", Feature::Grouping),
    ("exact", Feature::ExactSearch),
    ("hnsw", Feature::Hnsw),
    ("filtered", Feature::FilteredSearch),
    ("metrics", Feature::MetricsBesideCosine),
];

/// Its tables, each with its keys checked.
struct File {
    name: String,
    driver: Keys,
    families: Keys,
    lacks: Keys,
    server: Option<Keys>,
    cluster: Option<Keys>,
    folder: PathBuf,
}

/// Reads and hashes it, and runs nothing.
pub fn read_target<'a>(path: &Path, registry: &'a Registry) -> Result<&'a dyn Database> {
    let target = File::read(path).and_then(|file| {
        ensure!(!registry.is_taken(&file.name), "{} is built in; choose another `name`", file.name);
        registry.add_file(file.target(path)?)
    });
    target.with_context(|| cannot_use(path))
}

pub fn read_packages(path: &Path) -> Result<Vec<String>> {
    let read = || {
        let server = File::read(path)?.server.context("it has no [server]")?;
        checked_packages(&server.words("packages")?)
    };
    read().with_context(|| cannot_use(path))
}

fn cannot_use(path: &Path) -> String {
    format!("cannot use {} as a target file", path.display())
}

impl File {
    fn read(path: &Path) -> Result<File> {
        let text = read_small(path)?.replace("\r\n", "\n");
        let top = Keys::of(
            from_toml(&text)?,
            &["name", "driver", "families", "lacks", "server", "cluster"],
        )?;
        let table = |key: &str, known: &[&'static str]| {
            let keys = top.table(key)?.map(|table| Keys::of(table, known)).transpose();
            keys.with_context(|| format!("[{key}]"))
        };
        let name = top.text("name")?.context("it needs a `name`")?.to_lowercase();
        ensure!(
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name.len() <= 30
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'),
            "its `name` begins with a letter, and has up to 30 letters, digits and hyphens"
        );
        ensure!(name != "all" && !name.ends_with(BASELINE), "{name} cannot name a target");
        check_target_name(&name)?;
        let server_keys = ["packages", "programs", "image", "command", "peer", "env", "files"];
        Ok(File {
            name,
            driver: table("driver", &["protocol", "command", "files"])?
                .context("it needs a [driver]")?,
            families: table("families", &FAMILIES.map(Family::name))?
                .filter(|families| !families.0.is_empty())
                .context(
                    "it needs [families], with a line such as: doc = \"how they are stored\"",
                )?,
            lacks: table("lacks", &LACKS.map(|(key, _)| key))?.unwrap_or_default(),
            server: table("server", &server_keys)?,
            cluster: table("cluster", &["elects", "arguments", "join"])?,
            folder: std::path::absolute(path)?.with_file_name("").canonicalize()?,
        })
    }

    fn target(self, path: &Path) -> Result<Target> {
        ensure!(self.cluster.is_none() || self.server.is_some(), "[cluster] needs a [server]");
        let mut stamps = Stamps::default();
        let (command, driver_sha256) = self.driver(&mut stamps).context("[driver]")?;
        let server = self.server.as_ref().map(|keys| self.server(keys, path, &mut stamps));
        let (server, server_sha256) = server.transpose().context("[server]")?.unzip();
        let (families, lacks) =
            (self.families().context("[families]")?, self.lacks().context("[lacks]")?);
        let image = self.server.as_ref().map(|keys| keys.text("image")).transpose()?;
        let nodes = server.as_ref().map(|server| (&server.template, server.elects));
        let lacked =
            Vec::from_iter(LACKS.map(|(_, feature)| {
                lacks.iter().find(|lack| lack.0 == feature).map(|lack| lack.1)
            }));
        let said = json!([
            self.name,
            self.driver.words("command")?,
            families,
            lacked,
            image,
            nodes,
            self.cluster.is_some()
        ]);
        Ok(Target {
            hashes: TargetFile {
                sha256: sha256(said.to_string().as_bytes()),
                driver_sha256,
                server_sha256: server_sha256.flatten(),
            },
            families,
            lacks: lacks.leak(),
            name: self.name.leak(),
            stamps,
            command,
            server,
            link: Default::default(),
        })
    }

    /// With the hash of the files that its command names, and of those in `files`.
    fn driver(&self, stamps: &mut Stamps) -> Result<(DriverCommand, String)> {
        match self.driver.count("protocol")? {
            Some(VERSION) => {}
            Some(other) => bail!("this dbassay speaks protocol {VERSION}, and not {other}"),
            None => bail!("it needs `protocol = {VERSION}`"),
        }
        let words = self.driver.words("command")?;
        let (program, arguments) = words.split_first().context("it needs a `command`")?;
        // An interpreter's hash would tie the run to one machine.
        let is_file =
            |word: &&String| Path::new(word).is_relative() && self.folder.join(word).is_file();
        let mut hashes = BTreeMap::new();
        for name in words.iter().filter(is_file).chain(&self.driver.words("files")?) {
            hashes.insert(name.clone(), self.hash(name, stamps)?);
        }
        ensure!(
            !hashes.is_empty(),
            "its `command` names no file in the target file's folder; build the driver, or name what it is made of in `files`"
        );
        let is_here = program.contains('/') || self.folder.join(program).is_file();
        let program = if is_here { self.folder.join(program) } else { program.into() };
        let is_runnable = rustix::fs::access(&program, Access::EXEC_OK).is_ok();
        ensure!(
            !is_here || is_runnable,
            "{} does not exist, or is not executable",
            one_line(&words[0])
        );
        let command =
            DriverCommand { program, arguments: arguments.into(), folder: self.folder.clone() };
        Ok((command, sha256(&serde_json::to_vec(&hashes)?)))
    }

    fn hash(&self, name: &str, stamps: &mut Stamps) -> Result<String> {
        let cannot_read = || format!("cannot read {}", one_line(name));
        let path = self.folder.join(name);
        ensure!(
            !self.folder.starts_with(path.canonicalize().with_context(cannot_read)?),
            "{} holds the target file, and so perhaps results; name a folder of its own",
            one_line(name)
        );
        // Python leaves these wherever it has run.
        let (hash, more) = hash_tree(&path, &["__pycache__"]).with_context(cannot_read)?;
        stamps.extend(more);
        Ok(hash)
    }

    fn families(&self) -> Result<BTreeMap<Family, String>> {
        let mut all = BTreeMap::new();
        for family in FAMILIES {
            all.extend(sentence(&self.families, family.name())?.map(|form| (family, form)));
        }
        let has = |family| all.contains_key(&family);
        ensure!(has(Family::Doc) || !has(Family::Query), "`query` needs `doc`");
        ensure!(
            has(Family::Doc) || !has(Family::Graph) || self.cluster.is_none(),
            "in a cluster `graph` needs `doc`, since the quorum control writes documents"
        );
        Ok(all)
    }

    fn lacks(&self) -> Result<Vec<(Feature, &'static str)>> {
        let mut all = vec![(Feature::IvfFlat, "the protocol of drivers has no IVFFlat index")];
        all.extend(
            self.cluster
                .is_none()
                .then_some((Feature::Replication, "its target file has no [cluster]")),
        );
        for (key, feature) in LACKS {
            all.extend(sentence(&self.lacks, key)?.map(|reason| (feature, &*reason.leak())));
        }
        Ok(all)
    }

    /// With the hash of its lock and its programs.
    fn server(
        &self,
        keys: &Keys,
        path: &Path,
        stamps: &mut Stamps,
    ) -> Result<(TargetServer, Option<String>)> {
        let packages = keys.words("packages")?;
        let programs = keys.text("programs")?;
        let stock = match (keys.text("image")?, &programs, packages.is_empty()) {
            (Some(image), None, true) => Stock::Image(image),
            (Some(_), ..) => bail!("an `image` cannot have `packages` or `programs` beside it"),
            (None, Some(folder), _) => Stock::Programs(self.folder.join(folder)),
            (None, None, false) => Stock::Pinned,
            (None, None, true) => Stock::Unpackaged,
        };
        let lock = (!packages.is_empty()).then(|| self.lock(&packages, path)).transpose()?;
        let programs = programs.map(|folder| self.hash(&folder, stamps)).transpose()?;
        let hashes = Vec::from_iter(lock.iter().map(|lock| lock.sha256.clone()).chain(programs));
        let template = self.template(keys)?;
        ensure!(
            !template.program.contains('/') || matches!(stock, Stock::Image(_)),
            "its `command` begins with the bare name of a program in its `packages` or `programs`"
        );
        let elects = self.cluster.as_ref().map(|keys| keys.flag("elects")).transpose()?.flatten();
        let lock = lock.map_or_else(Lock::base, Ok)?;
        let server = TargetServer { stock, lock, template, elects: elects.unwrap_or(false) };
        Ok((server, (!hashes.is_empty()).then(|| sha256(hashes.concat().as_bytes()))))
    }

    fn lock(&self, packages: &[String], target: &Path) -> Result<Lock> {
        let packages = checked_packages(packages)?;
        let path = target.with_extension("lock");
        let read = || {
            let file: LockFile = from_toml(&read_text(&path)?)?;
            ensure!(file.packages == packages, "it pins other packages");
            Lock::of_target(&self.name, file)
        };
        read().with_context(|| {
            format!(
                "{} must be written by `dbassay image lock {}`",
                path.display(),
                target.display()
            )
        })
    }

    fn template(&self, keys: &Keys) -> Result<NodeTemplate> {
        let words = keys.words("command")?;
        let (program, arguments) = words.split_first().context("it needs a `command`")?;
        let clustered = |key| self.cluster.as_ref().map_or(Ok(Vec::new()), |keys| keys.words(key));
        let files =
            pairs(keys, "files")?.into_iter().map(|(name, content)| (&*name.leak(), content));
        let template = NodeTemplate {
            program: program.clone().leak(),
            arguments: arguments.into(),
            cluster_arguments: clustered("arguments")?,
            join_arguments: clustered("join")?,
            environment: pairs(keys, "env")?,
            files: files.collect(),
            peer: keys.text("peer")?.unwrap_or("{host}:{peer_port}".into()),
        };
        template.check().map(|()| template)
    }
}

/// It is published with the results.
fn sentence(keys: &Keys, key: &str) -> Result<Option<String>> {
    let text = keys.text(key)?.map(|text| one_line(&text));
    ensure!(
        text.iter().all(|text| (1..=300).contains(&text.chars().count())),
        "`{key}` is a few words, of up to 300 characters"
    );
    Ok(text)
}

/// A table of variables or of files, whose names must stay within a node's folder.
fn pairs(keys: &Keys, key: &str) -> Result<Vec<(String, String)>> {
    let pair = |(name, value): (String, Value)| {
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            && name.len() <= 100
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        ensure!(
            is_plain,
            "a name in `{key}` has only letters, digits, dots, hyphens and underscores"
        );
        match value {
            Value::String(text) if !text.contains('\0') => Ok((name, text)),
            Value::Integer(_) | Value::Boolean(_) => Ok((name, value.to_string())),
            _ => bail!("{name} in `{key}` is a text; a name with a dot in it needs quotes"),
        }
    };
    keys.table(key)?.unwrap_or_default().into_iter().map(pair).collect()
}
