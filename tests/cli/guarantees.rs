//! `verify` derives a cell's guarantees again from its facts.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Finished, Sandbox, TINY};
use crate::forge::{forge, format_1, set};

/// With a run of SQLite in `run`.
fn measured() -> Sandbox {
    let sandbox = Sandbox::new();
    let run = format!("--cell doc/rf1 --target sqlite {TINY} --case create --output run");
    sandbox.run(&run).expect(0, "flushed-on-one");
    sandbox
}

/// Verifies a copy of `run` as if `method` had made it on `target`, with its `cell.json` edited.
fn verify_as(sandbox: &Sandbox, method: u32, target: &str, edit: impl Fn(&mut Value)) -> Finished {
    let run = sandbox.path("forged");
    let _ = fs::remove_dir_all(&run);
    sandbox.copy(&sandbox.path("run"), "forged");
    fs::rename(run.join("sqlite"), run.join(target)).unwrap();
    forge(&run, ".json", |json| {
        if json.get("guarantees").is_some() {
            edit(json);
        }
        let runtime = json!("url");
        for (pointer, value) in [
            ("/method_version", json!(method)),
            ("/target", json!(target)),
            ("/cells/0/target", json!(target)),
            // Only a user's server has more members than its cell has nodes.
            ("/runtime", runtime.clone()),
            ("/cells/0/runtime", runtime),
        ] {
            json.pointer_mut(pointer).into_iter().for_each(|found| *found = value.clone());
        }
    });
    sandbox.run("verify forged")
}

fn members(count: usize) -> Value {
    json!(vec![json!({ "name": "n", "role": "follower", "state": null }); count])
}

fn merged(base: &Value, changes: Value) -> Value {
    let mut all = base.as_object().unwrap().clone();
    all.extend(changes.as_object().unwrap().clone());
    all.into()
}

/// Each row has changes to the settings and to `durability`, the members, and the guarantee.
fn rules(target: &str, settings: Value, durability: Value, rows: Value) {
    let sandbox = measured();
    for row in rows.as_array().unwrap() {
        println!("{row}");
        let verified = verify_as(&sandbox, 3, target, |cell| {
            cell["server"]["settings"] = merged(&settings, row[0].clone());
            cell["server"]["settings"].as_object_mut().unwrap().retain(|_, value| !value.is_null());
            cell["durability"] = merged(&durability, row[1].clone());
            cell["membership"] = members(row[2].as_u64().unwrap() as usize);
            cell["guarantees"]["basis"] = json!("hope");
        });
        verified.expect(1, &format!("its facts give {} (", row[3].as_str().unwrap()));
    }
}

#[test]
fn postgres_needs_the_flush_of_every_standby_that_can_confirm() {
    let settings = json!({
        "fsync": "on", "full_page_writes": "on", "synchronous_commit": "on",
        "synchronous_standby_names": "any 1(a,b)",
    });
    let facts = json!({ "kind": "postgres", "unseen": 0, "unflushed": 0, "subscribers": 0 });
    let names = |names| json!({ "synchronous_standby_names": names });
    let rows = json!([
        [{}, {}, 3, "flushed-on-two-of-three"],
        [{}, {}, 2, "flushed-on-all"],
        [{}, {}, 4, "flushed-on-one"],
        [{ "fsync": "off" }, {}, 3, "not-flushed"],
        [{ "synchronous_commit": "off" }, {}, 3, "not-flushed"],
        [{ "synchronous_commit": "local" }, {}, 3, "flushed-on-one"],
        [{ "synchronous_commit": "remote_write" }, {}, 3, "flushed-on-one"],
        [{ "synchronous_commit": "remote_apply" }, {}, 3, "flushed-on-two-of-three"],
        [names("a, b"), {}, 3, "flushed-on-two-of-three"],
        [names("2 (a,b)"), {}, 3, "flushed-on-all"],
        [names("2 of any"), { "subscribers": 1 }, 3, "flushed-on-two-of-three"],
        [names(""), { "unseen": 2 }, 3, "flushed-on-one"],
        [{}, { "unflushed": 1 }, 3, "flushed-on-one"],
        [{}, { "unseen": 1 }, 3, "unknown"],
        [{ "full_page_writes": "off" }, {}, 1, "flushed-may-tear"],
        [{ "full_page_writes": "off" }, {}, 3, "replicated-may-tear"],
    ]);
    rules("postgres", settings, facts, rows);
}

#[test]
fn redis_needs_a_flushed_log_on_every_replica() {
    let always = json!({ "appendonly": "yes", "appendfsync": "always" });
    let lazy = json!({ "appendonly": "yes", "appendfsync": "everysec" });
    let facts =
        json!({ "kind": "redis", "awaited": true, "unseen": false, "settings": { "a": always } });
    let rows = json!([
        [{}, {}, 2, "flushed-on-all"],
        [{}, {}, 3, "flushed-on-two-of-three"],
        [{}, {}, 4, "flushed-on-one"],
        [{ "appendonly": "no" }, {}, 1, "not-flushed"],
        [lazy, {}, 3, "not-flushed"],
        [{ "appendonly": null }, {}, 3, "unknown"],
        [{}, { "unseen": true }, 3, "unknown"],
        [{}, { "awaited": false }, 3, "flushed-on-one"],
        [{}, { "settings": { "a": always, "b": lazy } }, 3, "flushed-on-one"],
    ]);
    rules("valkey", always, facts, rows);
}

#[test]
fn mongodb_needs_a_journal_on_every_voter() {
    let facts = json!({
        "kind": "mongodb", "awaited": true, "majority": 2, "copies": 3,
        "primary": "persistent", "voters": ["persistent"],
    });
    let rows = json!([
        [{}, {}, 3, "flushed-on-two-of-three"],
        [{}, { "copies": 2 }, 2, "flushed-on-all"],
        [{}, { "copies": 5, "majority": 3 }, 5, "flushed-on-one"],
        [{}, { "awaited": false }, 3, "flushed-on-one"],
        [{}, { "majority": 1, "voters": ["unseen"] }, 3, "flushed-on-one"],
        [{}, { "primary": "in-memory" }, 3, "not-flushed"],
        [{ "storageEngine": "inMemory" }, {}, 3, "not-flushed"],
        [{}, { "majority": 1, "primary": "raw-options" }, 1, "unknown"],
        [{}, { "voters": ["persistent", "in-memory"] }, 3, "unknown"],
        [{}, { "voters": ["unseen"] }, 3, "unknown"],
        [{ "writeConcernMajorityJournalDefault": "false" }, {}, 3, "unknown"],
    ]);
    rules("mongodb", json!({ "writeConcernMajorityJournalDefault": "true" }), facts, rows);
}

#[test]
fn opensearch_needs_a_flushed_translog_on_a_disk() {
    let settings =
        json!({ "index.translog.durability": "REQUEST", "index.number_of_replicas": "2" });
    let facts = json!({ "kind": "opensearch", "folders_in_memory": 0, "folders_on_disk": 3 });
    let rows = json!([
        [{}, {}, 3, "flushed-on-all"],
        [{ "index.number_of_replicas": "0" }, {}, 3, "flushed-on-one"],
        [{ "index.number_of_replicas": "0" }, {}, 1, "flushed-on-one"],
        [{ "index.translog.durability": "async" }, {}, 3, "not-flushed"],
        [{ "index.translog.durability": null }, {}, 3, "unknown"],
        [{}, { "folders_in_memory": 1 }, 3, "unknown"],
        [{}, { "folders_in_memory": 1, "folders_on_disk": 0 }, 3, "not-flushed"],
    ]);
    rules("opensearch", settings, facts, rows);
}

#[test]
fn what_a_users_server_does_not_show_is_unknown() {
    let rows = json!([
        [{}, { "flushes": true }, 1, "flushed-on-one"],
        [{}, { "flushes": true }, 3, "unknown"],
        [{}, { "flushes": false }, 3, "not-flushed"],
        [{}, { "flushes": null }, 1, "unknown"],
    ]);
    rules("rabbitmq", json!({}), json!({ "kind": "rabbitmq" }), rows);
    rules("surrealdb", json!({}), json!({ "kind": "surrealdb" }), json!([[{}, {}, 1, "unknown"]]));
    rules("helixdb", json!({}), json!({ "kind": "helixdb" }), json!([[{}, {}, 1, "unknown"]]));
}

#[test]
fn a_guarantee_that_is_missing_or_disproved_is_refused_in_every_method() {
    let sandbox = measured();
    for method in 1..=3 {
        let refused = |message, edit: &dyn Fn(&mut Value)| {
            verify_as(&sandbox, method, "sqlite", edit).expect(1, message);
        };
        verify_as(&sandbox, method, "sqlite", |_| {}).expect(0, "Verified");
        refused("`guarantees` are null", &|cell| cell["guarantees"] = Value::Null);
        refused("`guarantees` are null or missing", &|cell| {
            cell["guarantes"] = cell.as_object_mut().unwrap().remove("guarantees").unwrap();
        });
        refused("qualified: its cell has no `guarantees`", &|cell| {
            cell["guarantees"] = Value::Null;
            cell["server"] = Value::Null;
        });
        refused("`guarantees`: unknown variant", &|cell| cell["guarantees"]["write"] = json!("ok"));
        refused("`guarantees.write` is flushed-on-two-of-three on one node", &|cell| {
            cell["guarantees"]["write"] = json!("flushed-on-two-of-three");
        });
        refused("has `guarantees`, but no server", &|cell| cell["server"] = Value::Null);
        refused("not-flushed", &|cell| cell["server"]["settings"]["synchronous"] = json!("1"));
        let unlogged = verify_as(&sandbox, method, "redis", |cell| {
            cell["server"]["settings"] = json!({ "appendonly": "no", "appendfsync": "always" });
            cell["durability"] =
                json!({ "kind": "redis", "awaited": false, "unseen": false, "settings": {} });
        });
        unlogged.expect(1, "cell.json: `guarantees").expect(1, "not-flushed");
    }
}

#[test]
fn an_older_method_is_held_to_its_own_rules() {
    let sandbox = measured();
    let safe = json!({ "fsync": "on", "synchronous_commit": "on", "full_page_writes": "on" });
    let torn = merged(&safe, json!({ "full_page_writes": "off" }));
    for (target, settings, filesystem, most) in [
        ("postgres", &safe, "ext4 without flushes", "not-flushed"),
        ("postgres", &torn, "ext4", "flushed-may-tear"),
        ("surrealdb", &safe, "ext4", "unknown"),
    ] {
        let verify = |method, write: &str| {
            verify_as(&sandbox, method, target, |cell| {
                cell.as_object_mut().unwrap().remove("durability");
                cell["server"]["settings"] = settings.clone();
                cell["filesystem"] = json!(filesystem);
                cell["guarantees"]["write"] = json!(write);
            })
        };
        verify(1, "flushed-on-one").expect(0, "Verified");
        verify(2, "flushed-on-one").expect(1, &format!("its facts give at most {most}"));
        verify(2, most).expect(0, "Verified");
        verify(3, most).expect(1, &format!("`durability` is not that of {target}"));
    }
}

#[test]
fn a_released_run_cannot_claim_more_copies_than_its_commits_waited_for() {
    let sandbox = Sandbox::new();
    sandbox.copy(&format_1(), "run");
    set(&sandbox.path("run"), "cell.json", "/guarantees/write", json!("flushed-on-all"));
    sandbox.run("verify run").expect(1, "its facts give at most flushed-on-two-of-three");
}

#[test]
fn only_an_adapter_from_another_crate_is_taken_at_its_word() {
    let sandbox = measured();
    let stated = |cell: &mut Value| {
        cell["durability"] = json!({ "kind": "stated", "flushes": true, "basis": "trust" });
        cell["guarantees"]["basis"] = json!("trust");
    };
    verify_as(&sandbox, 3, "shelf", stated).expect(0, "Verified");
    for target in ["redis", "redis-baseline"] {
        verify_as(&sandbox, 3, target, stated).expect(1, "`durability` is not that of redis");
    }
    verify_as(&sandbox, 3, "shelf", |cell| cell["guarantees"]["write"] = json!("flushed-on-all"))
        .expect(1, "`guarantees.write` is flushed-on-all on one node");
}

#[test]
fn members_that_were_never_started_make_no_copies() {
    let sandbox = measured();
    forge(&sandbox.path("run"), "cell.json", |cell| {
        cell["membership"] = members(3);
        cell["guarantees"]["write"] = json!("flushed-on-two-of-three");
    });
    sandbox.run("verify run").expect(1, "flushed-on-two-of-three on one node");
}

#[test]
fn a_negated_or_revoked_signer_is_not_trusted() {
    let sandbox = Sandbox::new();
    sandbox.copy(&format_1(), "run");
    let key = fs::read_to_string(sandbox.path("run/signer.pub")).unwrap();
    let verify = |lines: &str| {
        sandbox.write("signers", &lines.replace("KEY", key.trim()));
        sandbox.run("verify run --signers signers")
    };
    verify("pub@example.org KEY").expect(0, "Signed by pub@example.org");
    for lines in ["!pub KEY", "pub,\"!pub\" KEY", "@revoked KEY", "pub KEY\n@revoked KEY"] {
        verify(lines).expect(2, "`!NAME` and markers such as `@revoked` are not supported");
    }
}
