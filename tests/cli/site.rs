//! `verify` on a site, and what it tells a reader.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::common::{Sandbox, TINY};
use crate::forge::{self, format_1, rewrite, set};
use crate::rivals::{flag, rival, with_base};

fn with_site() -> Sandbox {
    let sandbox = with_base(2);
    rival(&sandbox, "a", "alpha", &[999.0, 1001.0]);
    sandbox.copy(&format_1(), "old");
    sandbox.run("report a old --output site").expect(0, "");
    sandbox
}

fn change_a_digit(sandbox: &Sandbox, name: &str) {
    let mut bytes = fs::read(sandbox.path(name)).unwrap();
    *bytes.iter_mut().rfind(|byte| byte.is_ascii_digit()).unwrap() ^= 1;
    fs::write(sandbox.path(name), bytes).unwrap();
}

/// As a dishonest publisher would, after an edit of a file.
fn sign_again(sandbox: &Sandbox, site: &str, name: &str, edit: impl Fn(&mut Value)) {
    let root = sandbox.path(site);
    let hash = hex::encode(Sha256::digest(fs::read(root.join(name)).unwrap()));
    fs::write(root.join("signer.pub"), forge::key().public_key().to_openssh().unwrap()).unwrap();
    rewrite(&root, "site.json", &|json| {
        json["files"][name] = json!(hash);
        edit(json);
    });
}

#[test]
fn one_changed_digit_is_named_even_if_the_list_is_signed_again() {
    let sandbox = with_site();
    sandbox.run("verify site").expect(0, "were drawn again from the evidence, and are the same");
    sandbox.schema("site")(&sandbox.json("site/site.json")).unwrap();
    let mut pages = forge::files(&sandbox.path("site"));
    pages.retain(|name| [".html", ".csv", ".md"].iter().any(|end| name.ends_with(end)));
    assert_eq!(pages.len(), 7);
    for (number, page) in pages.iter().enumerate() {
        let site = format!("site-{number}");
        sandbox.copy(&sandbox.path("site"), &site);
        change_a_digit(&sandbox, &format!("{site}/{page}"));
        sandbox.run(&format!("verify {site}")).expect(1, &format!("{page}: is altered"));
        sign_again(&sandbox, &site, page, |_| {});
        let said = format!("{page}: is not what the evidence gives");
        sandbox.run(&format!("verify {site}")).expect(1, &said);
    }
}

#[test]
fn nothing_may_be_added_to_a_site_or_taken_from_it() {
    let sandbox = with_site();
    let broken = |name: &str, said: &str, harm: &dyn Fn(&str)| {
        sandbox.copy(&sandbox.path("site"), name);
        harm(name);
        sandbox.run(&format!("verify {name}")).expect(1, said);
    };
    let remove = |name: String| fs::remove_file(sandbox.path(&name)).unwrap();
    broken("a1", "run-1.html: is missing", &|site| remove(format!("{site}/run-1.html")));
    broken("a2", "site.json: is missing", &|site| remove(format!("{site}/site.json")));
    broken("a3", "evidence/1-a: is missing", &|site| {
        fs::remove_dir_all(sandbox.path(site).join("evidence/1-a")).unwrap()
    });
    broken("a4", "evidence/1-a/plan.json: is altered", &|site| {
        change_a_digit(&sandbox, &format!("{site}/evidence/1-a/plan.json"))
    });
    broken("a5", "evidence/3-b: is extra", &|site| {
        sandbox.copy(&sandbox.path("base"), &format!("{site}/evidence/3-b"))
    });
    // A sound run, but not the one that the pages were drawn from.
    broken("a6", "evidence/1-a/manifest.json: is altered", &|site| {
        set(&sandbox.path(site).join("evidence/1-a"), "plan.json", "/label", json!("other"))
    });
    for (site, name) in [("b1", "more.html"), ("b2", "evidence/more.html")] {
        broken(site, &format!("{name}: is extra"), &|site| {
            sandbox.write(&format!("{site}/{name}"), "1")
        });
        sign_again(&sandbox, site, name, |_| {});
        sandbox.run(&format!("verify {site}")).expect(1, &format!("{name}: is not what"));
    }
    // No manifest covers a run's own `progress`.
    broken("c1", "evidence/1-a/progress: is extra", &|site| {
        sandbox.write(&format!("{site}/evidence/1-a/progress"), "<h1>1</h1>")
    });
    sandbox.run("report a --output site/inner").expect(2, "would then no longer verify");
    sandbox.run("reproduce site").expect(2, "name a folder under its evidence/");
}

#[test]
fn a_site_of_another_version_is_held_to_its_list_and_says_so() {
    let sandbox = with_site();
    let older = |json: &mut Value| json["drawn_by"]["source_sha256"] = json!("0");
    sign_again(&sandbox, "site", "index.html", older);
    sandbox.run("verify site").expect(0, "were drawn again");
    change_a_digit(&sandbox, "site/index.html");
    sandbox.run("verify site").expect(1, "index.html: is altered");
    sign_again(&sandbox, "site", "index.html", older);
    sandbox.run("verify site").expect(0, "Another version").expect(0, "NOT against the evidence");
    assert_eq!(verified(&sandbox, "site", 0)["folders"][0]["site"]["redrawn"], false);
    sandbox.run("report site --output new").expect(0, "");
    sandbox.run("verify new").expect(0, "were drawn again");
}

#[test]
fn the_names_on_its_pages_are_the_publishers_and_the_keys_must_be_the_auditors() {
    let sandbox = with_base(1);
    let key = sandbox.text("base/signer.pub");
    sandbox.write("ours", &format!("publisher {key}"));
    sandbox.write("theirs", &format!("them {key}"));
    sandbox.run("report base --signers ours --output site").expect(0, "");
    assert!(sandbox.text("site/index.html").contains("publisher (SHA256:"));
    sandbox.run("verify site").expect(0, "nothing vouches");
    sandbox.run("verify site --signers theirs").expect(0, "Signed by them");
    sign_again(&sandbox, "site", "index.html", |_| {});
    sandbox.run("verify site").expect(0, "Runs in it are signed by");
    sandbox.run("verify site --signers theirs").expect(1, "signer.pub: is not among");
}

fn verified(sandbox: &Sandbox, folders: &str, status: i32) -> Value {
    let finished = sandbox.run(&format!("verify {folders} --json")).expect(status, "");
    serde_json::from_str(&finished.stdout).unwrap()
}

#[test]
fn the_summary_names_what_a_reader_must_know() {
    let sandbox = with_base(2);
    rival(&sandbox, "a", "alpha", &[999.0, 1001.0]);
    flag(&sandbox, "a", "client-bound");
    let tuned = "--target sqlite --case update --revision ' v2 '";
    sandbox.run(&format!("--cell doc {TINY} {tuned} --output tuned")).expect(0, "");
    forge::forge(&sandbox.path("tuned"), ".json", |json| {
        let tuning = json!({ "settings": { "cache_size": "100" } });
        for pointer in ["/tuning", "/cells/0/tuning"] {
            json.pointer_mut(pointer).into_iter().for_each(|found| *found = tuning.clone());
        }
        if let Some(flags) = json.get_mut("flags").and_then(Value::as_array_mut) {
            flags.push(json!("tuned"));
        }
    });
    let said = sandbox.run("verify tuned a").expect(0, "").stdout;
    for wanted in [
        "Revision: v2\n",
        "Tuned: sqlite, with cache_size=100.",
        "Custom sizes or load: sqlite doc/rf1 update.",
        "Too small to time (smoke): sqlite doc/rf1 update.",
        "Flagged client-bound: alpha doc/rf1 update.",
        "Not tested: the guarantee of sqlite on 1 node, flushed-on-one (no power cut: at the",
    ] {
        assert!(said.contains(wanted), "{wanted}: {said}");
    }
    let all = verified(&sandbox, "tuned a", 0);
    assert_eq!((&all["verified"], &all["runs"][0]["revision"]), (&json!(true), &json!("v2")));
    assert_eq!(all["summary"]["tuning"], json!({ "sqlite": ["cache_size=100"] }));
    assert_eq!(all["summary"]["flags"]["client-bound"], json!(["alpha doc/rf1 update"]));
    assert_eq!(all["summary"]["smoke"], json!(["sqlite doc/rf1 update"]));

    change_a_digit(&sandbox, "a/plan.json");
    let all = verified(&sandbox, "tuned a", 1);
    assert_eq!(
        (&all["verified"], &all["problems"][0]["file"]),
        (&json!(false), &json!("plan.json"))
    );
}
