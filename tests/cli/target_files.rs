//! Reading a target file. No driver runs here: `tests/servers/drivers.rs` has those.

use serde_json::Value;

use crate::common::Sandbox;

const FILE: &str = "etcd/target.toml";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_example("etcd");
    sandbox
}

fn planned(sandbox: &Sandbox, arguments: &str) -> Value {
    let printed = sandbox.run(&format!("{arguments} --dry-run")).expect(0, "cells").stdout;
    serde_json::from_str::<Value>(&printed).unwrap()["cells"].take()
}

fn hashes(sandbox: &Sandbox) -> Value {
    planned(sandbox, &format!("--cell doc --target {FILE}"))[0]["target_file"].take()
}

#[test]
fn the_hashes_follow_what_the_files_say_and_not_how_they_were_saved() {
    let sandbox = sandbox();
    let clean = hashes(&sandbox);
    for name in [FILE, "etcd/target.lock"] {
        let text = std::fs::read_to_string(sandbox.path(name)).unwrap();
        sandbox.write(name, &format!("\u{feff}\n{}", text.replace('\n', " \r\n")));
    }
    sandbox.edit(FILE, r#"name = "etcd""#, r#"NAME = " Etcd ""#);
    sandbox.edit(FILE, "[cluster]", "[Cluster]");
    sandbox.edit(FILE, "protocol = 1", "protocol = '1'");
    sandbox.edit(FILE, r#"["python3", "driver.py"]"#, "'python3  driver.py'");
    assert_eq!(hashes(&sandbox), clean);

    for (name, old, new, field) in [
        (FILE, "cost=4", "cost=5", "sha256"),
        ("etcd/driver.py", "limit=1000", "limit=999", "driver_sha256"),
        ("etcd/target.lock", "noarch/tzdata", "noarch/other", "server_sha256"),
    ] {
        let before = hashes(&sandbox);
        sandbox.edit(name, old, new);
        let after = hashes(&sandbox);
        let mut differing =
            after.as_object().unwrap().keys().filter(|key| before[key] != after[key]);
        assert_eq!((differing.next().unwrap().as_str(), differing.next()), (field, None));
    }
}

#[test]
fn a_wrong_file_is_refused_with_its_cause() {
    for (name, old, new, cause) in [
        (FILE, "\"etcd\"\n", "\"postgres\"\n", "postgres is built in"),
        (FILE, "\"etcd\"\n", "\"../etcd\"\n", "begins with a letter"),
        (FILE, "protocol = 1", "protocol = 2", "speaks protocol 1, and not 2"),
        (FILE, "protocol = 1", "protocol = 1\nfiles = '.'", "a folder of its own"),
        (FILE, "\"python3\", ", "", "not executable"),
        (FILE, "driver.py", "gone.py", "names no file"),
        (FILE, "doc =", "query =", "`query` needs `doc`"),
        (FILE, "doc =", "graph =", "the quorum control writes documents"),
        (FILE, "doc =", "docs =", "did you mean `doc`"),
        (FILE, "{peers}", "{pears}", "did you mean `peers`"),
        (FILE, "3.4.16", "3.5", "it pins other packages"),
        (FILE, "    \"etcd\",", "\"/usr/bin/etcd\",", "the bare name"),
        (FILE, "peer =", "image = 'etcd'\npeer =", "cannot have `packages`"),
        (FILE, "peer =", "files = { '../x' = '' }\npeer =", "only letters"),
        (FILE, "elects = true", "elects = 'yes'", "true or false"),
        ("etcd/target.lock", "noarch/", "../", "not a package"),
        (
            "etcd/target.lock",
            "[[files]]",
            "compiled = { program = 'a', sources = {} }\n[[files]]",
            "compiled",
        ),
    ] {
        let sandbox = sandbox();
        sandbox.edit(name, old, new);
        sandbox.run(&format!("check {FILE}")).expect(2, cause);
    }
    let sandbox = sandbox();
    sandbox.run("--cell doc --target etcd/").expect(2, "ends in .toml");
    sandbox.run(&format!("--cell doc --target {FILE} --set a=b")).expect(2, "no settings");
    sandbox.run(&format!("versus sqlite sqlite --markdown {FILE}")).expect(2, "took a contender");
}

#[test]
fn what_a_file_does_not_have_is_a_gap() {
    let sandbox = sandbox();
    sandbox.edit(FILE, "[cluster]\nelects = true", "[lacks]\nexact = 'it needs an index'");
    sandbox.edit(FILE, "doc =", "vector = 'points'\ndoc =");
    let cells = planned(&sandbox, &format!("--cell vector,graph,doc/rf3,queue --target {FILE}"));
    assert_eq!(cells[0]["cases"][0]["gap"]["reason"], "it needs an index");
    assert_eq!(cells[1]["gap"]["reason"], "the driver of etcd has no graph");
    assert_eq!(cells[3]["gap"]["reason"], "its target file has no [cluster]");
    assert_eq!(cells[2]["gap"]["reason"], "the protocol of drivers has no queue");
}

#[test]
fn two_files_of_one_name_are_two_contenders_and_a_plan_finds_a_file_beside_itself() {
    let sandbox = sandbox();
    sandbox.copy(&sandbox.path("etcd"), "private");
    let versus = "versus -L place etcd,private {place}/target.toml";
    sandbox.run(versus).expect(2, "name what differs");
    sandbox.edit("private/target.toml", "cost=4", "cost=5");
    let cells = planned(&sandbox, versus);
    assert_eq!([&cells[0]["target"], &cells[1]["target"]], ["etcd-1", "etcd-2"]);
    assert_ne!(cells[0]["target_file"], cells[1]["target_file"]);
    assert!(!sandbox.run(&format!("{versus} --dry-run")).stdout.contains("private"));
    sandbox.run(&format!("--cell doc --target {FILE},private/target.toml")).expect(2, "one name");

    let plan = "targets = ['target.toml']\n[[measure]]\ncells = ['doc/rf3']\nprofile = 'smoke'\n[gate]\nprofile = 'smoke'";
    sandbox.write("etcd/plan.toml", plan);
    sandbox.run("plan etcd/plan.toml").expect(0, "etcd-rf3").expect(0, "gate-etcd");
    sandbox.write("etcd/versus.toml", "contenders = ['sqlite', 'target.toml']");
    assert_eq!(planned(&sandbox, "versus --file etcd/versus.toml")[1]["target"], "etcd");
}
