//! The signed verdict of `reproduce`, in `verify` and `report`.

use std::fs;

use serde_json::{Value, json};

use crate::common::{Sandbox, TINY};
use crate::forge::{forge, format_1, set};

fn with_both() -> Sandbox {
    let sandbox = Sandbox::new();
    let what = "--cell doc --target sqlite --case update,create --revision v1";
    sandbox.run(&format!("{what} {TINY} --output run")).expect(0, "");
    // So that the two have different keys.
    fs::remove_dir_all(sandbox.path("config")).unwrap();
    sandbox.run("reproduce run --label audit --output again").expect(3, "verify run again");
    sandbox
}

#[test]
fn the_verdict_is_signed_with_the_originals_hash_and_derived_again() {
    let sandbox = with_both();
    let finding = sandbox.json("again/reproduction.json");
    sandbox.schema("reproduction")(&finding).unwrap();
    assert_eq!(sandbox.json("again/plan.json")["revision"], "v1");
    let runs = |folders: &str| {
        let said = sandbox.run(&format!("verify {folders} --json")).expect(0, "").stdout;
        serde_json::from_str::<Value>(&said).unwrap()["runs"].clone()
    };
    assert_eq!(finding["original"]["manifest_sha256"], runs("run")[0]["manifest_sha256"]);
    assert_eq!(runs("again")[0]["reproduces"]["derived"], false);
    assert_eq!(runs("again run")[0]["reproduces"]["derived"], true);
    sandbox.run("verify again").expect(0, ": not comparable. That is its own word");
    sandbox.run("verify run again").expect(0, "derived again from both");

    sandbox.run("report run again --output site").expect(0, "");
    let auditor = runs("again")[0]["signer"].as_str().unwrap().to_owned();
    for page in ["index.html", "run-1.html", "run-2.html", "report.md"] {
        let page = sandbox.text(&format!("site/{page}"));
        assert!(
            page.contains(": not comparable, with 0 of 2 cases")
                && page.contains("“audit”, by SHA256")
        );
    }
    assert!(sandbox.text("site/run-1.html").contains(&auditor));
    let original = finding["original"]["run"].as_str().unwrap();
    assert_eq!(sandbox.columns("site/results.csv", "runs"), [original; 2]);
    sandbox.run("verify site").expect(0, "derived again from both");
    sandbox.run("report again --output alone").expect(0, "");
    assert!(sandbox.text("alone/index.html").contains("this is its own word"));
}

#[test]
fn a_verdict_that_the_runs_do_not_give_is_found_out() {
    let sandbox = with_both();
    let forged = |out: &str, pointer: &str, value| {
        sandbox.copy(&sandbox.path("again"), out);
        set(&sandbox.path(out), "reproduction.json", pointer, value);
    };
    forged("kind", "/verdict", json!("consistent"));
    sandbox.run("verify kind").expect(0, "its own word");
    for command in ["verify run kind", "report run kind --output site"] {
        sandbox.run(command).expect(1, r#"reproduction.json: verdict is "consistent", where"#);
    }
    forged("ratio", "/cases/0/ratio", json!(77.0));
    sandbox.run("verify run ratio").expect(1, "cases.ratio is 77");
    forged("other", "/original/manifest_sha256", json!("0"));
    sandbox.run("verify other").expect(1, "belongs to other runs");

    sandbox.copy(&sandbox.path("again"), "seed");
    forge(&sandbox.path("seed"), ".json", |json| {
        for pointer in ["/parameters", "/cells/0/cases/0/parameters", "/cells/0/cases/1/parameters"]
        {
            json.pointer_mut(pointer).into_iter().for_each(|of| of["seed"] = json!(7));
        }
    });
    sandbox.run("verify run seed").expect(1, "other cases than the original");

    // Without the cases that would not suit.
    sandbox.copy(&sandbox.path("again"), "part");
    for file in ["update.json", "update.json.sig"] {
        fs::remove_file(sandbox.path("part/sqlite/doc-rf1").join(file)).unwrap();
    }
    forge(&sandbox.path("part"), "plan.json", |plan| {
        plan["cells"][0]["cases"].as_array_mut().unwrap().retain(|of| of["case"] != "update")
    });
    sandbox.run("verify run part").expect(1, "other cases than the original");

    for file in ["reproduction.json", "reproduction.json.sig"] {
        fs::remove_file(sandbox.path("again").join(file)).unwrap();
    }
    forge(&sandbox.path("again"), "", |_| {});
    sandbox.run("verify again").expect(1, "reproduction.json: is missing");
}

#[test]
fn only_a_reproduction_may_have_more_repetitions_than_planned() {
    let sandbox = Sandbox::new();
    let sizes = "--profile smoke --records 40 --operations 40 --clients 2";
    let what = format!("--cell doc --target sqlite --case update {sizes}");
    sandbox.run(&format!("{what} --repetitions 2 --output run")).expect(0, "");
    sandbox.run("reproduce run --output again").expect(3, "");
    for out in ["run", "again"] {
        set(&sandbox.path(out), "plan.json", "/cells/0/cases/0/parameters/repetitions", json!(1));
        set(&sandbox.path(out), "update.json", "/parameters/repetitions", json!(1));
    }
    sandbox.run("verify run").expect(1, "has 2 repetitions of 1");
    sandbox.run("verify again").expect(0, "1 qualified");
}

#[test]
fn an_earlier_site_and_its_verdict_still_verify() {
    let sandbox = Sandbox::new();
    sandbox.copy(&format_1().with_file_name("1-site"), "site");
    let said = ": consistent. That verdict was derived again from both";
    sandbox.run("verify site").expect(0, said).expect(0, "Another version of dbassay drew it");
    sandbox.run("report site --output new").expect(0, "");
    assert!(sandbox.text("new/run-2.html").contains("11 repetitions"));
}
