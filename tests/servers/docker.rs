//! Looks at the engine from outside, with its own command-line client.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Once, RwLock, RwLockReadGuard, RwLockWriteGuard};

use crate::common::{Running, Sandbox, wait_for};

/// Every run removes the remains of dead ones, so a test of those remains runs alone.
static ENGINE: RwLock<()> = RwLock::new(());

pub fn shared() -> (RwLockReadGuard<'static, ()>, Sandbox) {
    (ENGINE.read().unwrap_or_else(|poisoned| poisoned.into_inner()), sandbox())
}

pub fn alone() -> (RwLockWriteGuard<'static, ()>, Sandbox) {
    (ENGINE.write().unwrap_or_else(|poisoned| poisoned.into_inner()), sandbox())
}

fn sandbox() -> Sandbox {
    static BUILT: Once = Once::new();
    let sandbox = Sandbox::with_shared_cache();
    BUILT.call_once(|| _ = sandbox.run("image build postgres").expect(0, "sha256:"));
    sandbox
}

/// The folder of a built image.
pub fn image_folder(sandbox: &Sandbox, name: &str) -> PathBuf {
    let listed = sandbox.run("image list").stdout;
    listed
        .lines()
        .find(|line| line.split_whitespace().next() == Some(name))
        .unwrap()
        .rsplit("  ")
        .next()
        .unwrap()
        .into()
}

/// Gives the engine a built image, and returns its tag.
pub fn load_image(sandbox: &Sandbox, name: &str) -> String {
    let archive = image_folder(sandbox, name).join("image.tar");
    let loaded = docker(&["load", "--quiet", "--input", archive.to_str().unwrap()]);
    loaded.rsplit(' ').next().unwrap().into()
}

/// A sandbox with a cache of its own, which holds PostgreSQL's image and packages.
pub fn with_own_image(shared: &Sandbox) -> Sandbox {
    let sandbox = Sandbox::new();
    let image = image_folder(shared, "postgres");
    sandbox.copy(&image, &format!("cache/dbassay/images/{}", image.file_name().unwrap().display()));
    let downloads = "dbassay/downloads";
    let own = sandbox.cache();
    fs::create_dir(own.join(downloads)).unwrap();
    for file in fs::read_dir(shared.cache().join(downloads)).unwrap().map(Result::unwrap) {
        let name = file.file_name().into_string().unwrap();
        if include_str!("../../images/postgres.lock").contains(&name) {
            fs::copy(file.path(), own.join(downloads).join(name)).unwrap();
        }
    }
    sandbox
}

pub fn try_docker(arguments: &[&str]) -> Result<String, String> {
    let output = Command::new("docker").args(arguments).output().expect("docker");
    let text = |bytes| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

#[track_caller]
pub fn docker(arguments: &[&str]) -> String {
    try_docker(arguments).unwrap()
}

fn listed(list: &[&str], name: &str, runner: u32) -> Vec<String> {
    let format = format!(r#"{{{{.{name}}}}} {{{{.Label "dbassay.owner"}}}}"#);
    let all = docker(&[list, &["--filter", "label=dbassay.owner", "--format", &format]].concat());
    let owned = all.lines().filter(|line| line.contains(&format!(r#""id":{runner},"#)));
    owned.map(|line| line.split(' ').next().unwrap().into()).collect()
}

/// The containers, volumes and networks of a runner.
pub fn belongings(runner: u32) -> Vec<String> {
    let lists =
        [(["ps", "--all"], "Names"), (["volume", "ls"], "Name"), (["network", "ls"], "Name")];
    lists.iter().flat_map(|(list, name)| listed(list, name, runner)).collect()
}

/// Waits for a node's container to be in a state, and returns its name.
pub fn container(running: &Running, node: &str, state: &str) -> String {
    let find = || {
        let all = listed(&["ps", "--filter", &format!("status={state}")], "Names", running.id());
        all.into_iter().find(|name| name.ends_with(node))
    };
    let mut found = None;
    wait_for(node, || {
        found = find();
        found.is_some()
    });
    found.unwrap()
}

/// Runs SQL on a node that dbassay started.
pub fn psql(container: &str, sql: &str) -> Result<String, String> {
    let script = r#"PGPASSFILE=pgpass psql --host="$HOSTNAME" --port=7000 --username=dbassay --command="$0" postgres"#;
    try_docker(&["exec", container, "bash", "-c", script, sql])
}

/// The processes that work in a sandbox's data folder.
pub fn processes(sandbox: &Sandbox) -> usize {
    processes_in(&sandbox.path("data"))
}

pub fn processes_in(place: &Path) -> usize {
    let folders = fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| fs::read_link(entry.path().join("cwd")).ok());
    folders.filter(|folder| folder.starts_with(place)).count()
}
