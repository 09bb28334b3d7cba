use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::common::{Finished, PROGRAM, Running, Sandbox};
use crate::forge::{self, forge, rewrite, set};

const PLAN: &str = r#"targets = ["sqlite"]

[[measure]]
cells = ["doc/rf1", "doc/rf3"]
profile = "smoke"
cases = ["create", "delete"]
records = 20
operations = 20
repetitions = 1

[[measure]]
cells = ["ingest/rf1"]
profile = "smoke"
operations = 20
clients = [2]
repetitions = 1
"#;
const OPTIONS: &str = "--plan plan.toml --key key";

/// With the plan, and the forger's key as the user's own.
fn planned() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("plan.toml"), PLAN).unwrap();
    fs::write(sandbox.path("key"), forge::key().to_openssh(Default::default()).unwrap()).unwrap();
    sandbox
}

/// With the plan's two jobs run into `one` and `three`.
fn measured() -> Sandbox {
    let sandbox = planned();
    sandbox.run(&format!("{OPTIONS} --job sqlite-rf1 --output one")).expect(0, "clients-2");
    sandbox.run(&format!("{OPTIONS} --job sqlite-rf3 --output three")).expect(0, "unavailable");
    sandbox
}

fn aggregate(sandbox: &Sandbox, arguments: &str) -> Finished {
    sandbox.run(&format!("aggregate {arguments} {OPTIONS} --output cohort"))
}

#[test]
fn a_cohorts_label_may_hold_no_secret() {
    let finished = aggregate(&planned(), "one --label postgres://me:hunter2@db");
    assert!(!finished.expect(2, "seems to hold a secret").text.contains("hunter2"));
}

#[test]
fn a_job_cannot_go_without_the_flush_control_that_its_plan_requires() {
    let sandbox = measured();
    let hash = |arguments: &str| {
        let plan = sandbox.run(&format!("{OPTIONS} --job sqlite-rf1 --dry-run {arguments}"));
        serde_json::from_str::<Value>(&plan.expect(0, "").stdout).unwrap()["job"].take()
    };
    let free = hash("--flush-control off");
    sandbox.write("plan.toml", &format!("flush_control = ' ON'\n{PLAN}"));
    let strict = hash("");
    assert_ne!(free, strict);
    sandbox
        .run(&format!("{OPTIONS} --job sqlite-rf1 --flush-control auto"))
        .expect(2, "the plan sets flush_control to on");

    set(&sandbox.path("one"), "plan.json", "/job", strict);
    aggregate(&sandbox, "one three").expect(1, "has another `flush_control` than planned");
    set(&sandbox.path("one"), "plan.json", "/flush_control", json!("on"));
    sandbox.run("verify one").expect(1, "`flush_control.required` is not that of the plan");
    set(&sandbox.path("one"), "cell.json", "/flush_control/required", json!(true));
    sandbox.run("verify one").expect(1, "the flush control is required, and was not run");

    sandbox.write("plan.toml", &format!("flush_control = 'yes'\n{PLAN}"));
    sandbox.run("plan plan.toml").expect(2, "flush_control");
}

fn matrix(sandbox: &Sandbox, arguments: &str) -> Vec<Value> {
    let text = sandbox.run(&format!("plan {arguments} --json")).expect(0, "").stdout;
    assert_eq!(text.lines().count(), 1);
    serde_json::from_str::<Value>(&text).unwrap()["include"].as_array().unwrap().clone()
}

fn column<'a>(rows: impl IntoIterator<Item = &'a Value>, key: &str) -> Value {
    rows.into_iter().map(|row| row[key].clone()).collect()
}

/// A changed copy of a folder, as `other`.
fn changed(sandbox: &Sandbox, from: &str, change: impl Fn(&Path)) {
    let _ = fs::remove_dir_all(sandbox.path("other"));
    sandbox.copy(&sandbox.path(from), "other");
    change(&sandbox.path("other"));
}

#[test]
fn the_jobs_of_a_plan_make_a_local_cohort_that_stands_alone() {
    let sandbox = measured();
    let shown = sandbox.run("plan plan.toml").expect(0, "unavailable: sqlite is embedded");
    assert_eq!(column(&matrix(&sandbox, "plan.toml"), "job"), json!(["sqlite-rf1", "sqlite-rf3"]));
    let job = &sandbox.json("one/plan.json")["job"];
    shown.expect(0, job["plan_sha256"].as_str().unwrap());

    forge(&sandbox.path("one"), "delete.json", |case| {
        case["status"] = "failed".into();
        case["reason"] = "broken".into();
        case["summary"] = Value::Null;
        case["flags"] = json!([]);
    });
    aggregate(&sandbox, "three one").expect(0, "local cohort");
    let cohort = sandbox.json("cohort/cohort.json");
    assert_eq!((&cohort["local"], &cohort["workflow"]), (&true.into(), &Value::Null));
    let cases = cohort["cases"].as_array().unwrap();
    let statuses = json!(["qualified", "failed", "qualified", "unavailable", "unavailable"]);
    assert_eq!(column(cases, "status"), statuses);
    let summary = &sandbox.json("one/sqlite/doc-rf1/create.json")["summary"];
    assert_eq!(cases[0]["per_second"], summary["per_second"]);
    for case in cases.iter().filter(|case| case["status"] != "qualified") {
        assert!(case["per_second"].is_null() && case["latency_us"].is_null());
        assert!(case["reason"].is_string());
    }

    let fits = sandbox.schema("cohort");
    assert!(fits(&cohort).is_ok() && fits(job).is_err());

    aggregate(&sandbox, "one three").expect(2, "exists already");
    ["one", "three"].iter().for_each(|run| fs::remove_dir_all(sandbox.path(run)).unwrap());
    sandbox.run("verify cohort").expect(0, "2 qualified, 1 failed, 2 unavailable");
    sandbox.run("reproduce cohort").expect(2, "is a cohort");
    sandbox.run("reproduce cohort/runs/sqlite-rf1 --dry-run").expect(0, r#""job": null"#);
}

#[test]
fn each_kind_of_bad_input_is_rejected_by_name() {
    let sandbox = measured();
    let rejected = |runs: &str, message: &str| {
        aggregate(&sandbox, runs).expect(1, message).expect(1, "No cohort was made");
        assert!(!sandbox.path("cohort").exists());
    };
    rejected("one", "job sqlite-rf3: is missing");
    changed(&sandbox, "three", |_| {});
    rejected("one three other", "other: is a duplicate: three is job sqlite-rf3 too");
    changed(&sandbox, "three", |run| fs::write(run.join("sqlite/doc-rf3/cell.json"), "").unwrap());
    rejected("one other", "other/sqlite/doc-rf3/cell.json: is altered");
    changed(&sandbox, "three", |run| fs::remove_file(run.join("manifest.json")).unwrap());
    rejected("one other", "other/manifest.json: is missing, so the run is incomplete");

    let bundle = json!({ "bundle": "b", "runner": "r", "image": null, "vm": null });
    let ci =
        json!({ "repository": "a/b", "workflow": "w", "run": "1", "attempt": "1", "job": "j" });
    for (pointer, value, message) in [
        ("/provenance/source/nar_hash", json!("x"), "is mixed in: its source is"),
        ("/provenance/content_hashes", bundle, "is mixed in: its bundle is"),
        ("/provenance/binary_sha256", json!("x"), "is mixed in: its runner is x"),
        ("/provenance/version", json!("9"), "is mixed in: its build is"),
        ("/provenance/ci", ci, "is mixed in: its workflow run is"),
        ("/method_version", json!(0), "is mixed in: its method version is 0"),
        ("/job", Value::Null, "is not a job of a plan"),
        ("/job/plan_sha256", json!("x"), "is job sqlite-rf3 of another plan"),
        ("/job/name", json!("sqlite-rf1"), "lacks the planned case sqlite doc/rf1 create"),
        ("/cells/0/gap/reason", json!("x"), "has sqlite doc/rf3 create with other parameters"),
    ] {
        changed(&sandbox, "three", |run| set(run, ".json", pointer, value.clone()));
        rejected("one other", &format!("other: {message}"));
    }
    let more = "create-clients-16";
    changed(&sandbox, "three", |run| {
        for name in ["json", "json.sig"].map(|end| format!("sqlite/doc-rf3/{more}.{end}")) {
            fs::copy(run.join(name.replace(more, "create")), run.join(name)).unwrap();
        }
        set(run, &format!("{more}.json"), "/case", json!(more));
        forge(run, "plan.json", |plan| {
            let cases = plan["cells"][0]["cases"].as_array_mut().unwrap();
            cases.push(cases[0].clone());
            cases[2]["case"] = more.into();
        });
    });
    rejected("one other", &format!("other: has sqlite doc/rf3 {more}, which is not in job"));

    sandbox.run(&format!("{OPTIONS} --job doc-rf3 --output by-cell")).expect(0, "");
    rejected("by-cell one three", "by-cell: is mixed in: its list of jobs is");

    sandbox.run("--plan plan.toml --job sqlite-rf3 --output foreign").expect(0, "");
    rejected("one foreign", "foreign/signer.pub: is not among the allowed signers");
    let key = |run: &str| fs::read_to_string(sandbox.path(run).join("signer.pub")).unwrap();
    fs::write(sandbox.path("own"), key("one")).unwrap();
    fs::write(sandbox.path("both"), key("one") + &key("foreign")).unwrap();
    aggregate(&sandbox, "one foreign --signers both").expect(0, "Cohort: cohort");
    sandbox.run("verify cohort --signers both").expect(0, "Signed by an allowed key");
    sandbox.run("verify cohort --signers own").expect(1, "runs/sqlite-rf3/signer.pub: is not");
}

#[test]
fn a_job_on_a_tuned_server_or_on_the_users_is_in_no_cohort() {
    let sandbox = measured();
    aggregate(&sandbox, "one three").expect(0, "");
    fs::rename(sandbox.path("cohort"), sandbox.path("sound")).unwrap();
    let tuning = json!({
        "settings": { "synchronous": "0" },
        "settings_sha256": null, "programs_sha256": null, "programs_store_path": null, "image_id": null,
    });
    for (field, value) in [("tuning", tuning), ("runtime", json!("url"))] {
        let edit = |run: &Path| {
            set(run, "plan.json", &format!("/cells/0/{field}"), value.clone());
            set(run, "doc-rf1/cell.json", &format!("/{field}"), value.clone());
            for case in ["create.json", "delete.json"].iter().filter(|_| field == "tuning") {
                forge(run, case, |case| case["flags"].as_array_mut().unwrap().push("tuned".into()));
            }
        };
        changed(&sandbox, "one", edit);
        sandbox.run("verify other").expect(0, "Verified");
        let named = format!("`{field}`");
        aggregate(&sandbox, "other three").expect(1, &named).expect(1, "no plan can ask for");

        changed(&sandbox, "sound", |cohort| {
            let run = cohort.join("runs/sqlite-rf1");
            edit(&run);
            let hash = hex::encode(Sha256::digest(fs::read(run.join("manifest.json")).unwrap()));
            rewrite(cohort, "cohort.json", &|json| {
                json["jobs"][0]["manifest_sha256"] = json!(hash)
            });
        });
        sandbox.run("verify other").expect(1, &named).expect(1, "no plan can ask for");
    }
}

#[test]
fn jobs_in_ci_share_a_bundle_and_disclose_a_second_attempt() {
    let sandbox = planned();
    let runner = hex::encode(Sha256::digest(fs::read(PROGRAM).unwrap()));
    let manifest = json!({
        "path": "/store/bundle",
        "runner": { "path": PROGRAM, "sha256": runner },
        "images": { "postgres": { "path": sandbox.path("absent"), "sha256": "" } },
        "source": {},
        "nixpkgs": { "revision": "", "nar_hash": "" },
        "package_set": "nixpkgs",
    });
    // Each job has its own copy of the bundle, without the images that it has no use for.
    let in_ci = |arguments: &str, workflow_run: &str, attempt: &str| {
        let bundle = sandbox.path(&format!("bundle-{attempt}"));
        fs::create_dir_all(&bundle).unwrap();
        fs::write(bundle.join("manifest.json"), manifest.to_string()).unwrap();
        let mut command = sandbox.command(arguments);
        command.env("DBASSAY_BUNDLE", bundle).env("GITHUB_ACTIONS", "true");
        command.envs([("GITHUB_REPOSITORY", "a/b"), ("GITHUB_WORKFLOW", "w"), ("GITHUB_JOB", "j")]);
        command.envs([("GITHUB_RUN_ID", workflow_run), ("GITHUB_RUN_ATTEMPT", attempt)]);
        Running::start(&mut command).finish()
    };
    in_ci("--cell doc/rf1 --dry-run", "7", "1").expect(2, "lacks the postgres image");
    let jobs = matrix(&sandbox, "plan.toml --split cell");
    assert_eq!(column(&jobs, "job"), json!(["doc-rf1", "doc-rf3", "ingest-rf1"]));
    for (job, workflow_run, attempt, out) in [
        ("doc-rf1", "7", "1", "a"),
        ("doc-rf3", "7", "2", "b"),
        ("ingest-rf1", "7", "1", "c"),
        ("doc-rf3", "8", "1", "later"),
    ] {
        in_ci(&format!("{OPTIONS} --job {job} --output {out}"), workflow_run, attempt)
            .expect(0, "");
    }
    aggregate(&sandbox, "later a c").expect(1, "later: is mixed in: its workflow run");
    aggregate(&sandbox, "a b c").expect(0, "this is attempt 2");
    sandbox.run("verify cohort").expect(0, "this is attempt 2").expect(0, "run 7 of the workflow");
    let cohort = sandbox.json("cohort/cohort.json");
    assert_eq!(column(cohort["jobs"].as_array().unwrap(), "attempt"), json!(["1", "2", "1"]));
    assert_eq!(cohort["local"], false);
    assert_eq!(cohort["provenance"]["store_paths"]["bundle"], "/store/bundle");
}

#[test]
fn a_changed_cohort_does_not_verify() {
    let sandbox = measured();
    aggregate(&sandbox, "one three").expect(0, "");
    let refused = |message: &str, change: &dyn Fn(&Path)| {
        changed(&sandbox, "cohort", change);
        sandbox.run("verify other").expect(1, message);
    };
    for (file, message) in [
        ("cohort.json", "cohort.json: does not match"),
        ("runs/notes", "runs/notes: is extra"),
        ("runs/sqlite-rf1/plan.json", "runs/sqlite-rf1/plan.json: is altered"),
    ] {
        refused(message, &|cohort| fs::write(cohort.join(file), "{}").unwrap());
    }
    refused("more: is extra", &|cohort| fs::create_dir(cohort.join("more")).unwrap());
    refused("runs/more: ", &|cohort| fs::create_dir(cohort.join("runs/more")).unwrap());
    refused("runs/sqlite-rf3: is not the run that cohort.json lists", &|cohort| {
        set(&cohort.join("runs/sqlite-rf3"), "plan.json", "/label", json!("another"))
    });
    let remove = |cohort: &Path| fs::remove_dir_all(cohort.join("runs/sqlite-rf3")).unwrap();
    refused("runs/sqlite-rf3: is missing", &remove);
    refused("job sqlite-rf3: is missing", &|cohort| {
        remove(cohort);
        rewrite(cohort, "cohort.json", &|json| {
            json["jobs"].as_array_mut().unwrap().truncate(1);
            json["cases"].as_array_mut().unwrap().truncate(3);
        });
    });
    for (pointer, value, field) in [
        ("/local", json!(false), "local"),
        ("/cases/0/per_second/mean", json!(1e9), "cases"),
        ("/jobs/0/attempt", json!("1"), "jobs"),
    ] {
        refused(&format!("its `{field}` does not follow from its runs"), &|cohort| {
            rewrite(cohort, "cohort.json", &|json| {
                *json.pointer_mut(pointer).unwrap() = value.clone()
            })
        });
    }
}

#[test]
fn the_repositorys_plans_put_the_session_first_and_name_each_jobs_images() {
    let sandbox = Sandbox::new();
    sandbox.copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("plans"), "plans");
    let listed: Value = serde_json::from_str(&sandbox.run("list --json").stdout).unwrap();
    // The published plan leaves out null, and names three that are not listed.
    let targets = listed["targets"].as_array().unwrap().len() + 2;
    let cells = |job: &Value, key| column(job["cells"].as_array().unwrap(), key);

    let jobs = matrix(&sandbox, "plans/published.toml");
    // Of `all`, SQLite and RabbitMQ have no gate.
    let (in_all, gates) = (7, 5);
    assert_eq!(jobs.len(), 2 * targets + gates);
    let names =
        json!(["postgres-rf1", "postgres-rf3", "gate-postgres", "sqlite-rf1", "sqlite-rf3"]);
    assert_eq!(column(&jobs[..5], "job"), names);
    assert_eq!(column(&jobs[1..4], "images"), json!([["postgres"], ["postgres"], []]));
    let families =
        "session ingest doc query open vector graph queue stream series ycsb fault".split(' ');
    let all: Value = families.map(|family| format!("{family}/rf3")).collect();
    assert_eq!(cells(&jobs[1], "cell"), all);
    assert_eq!(cells(&jobs[1], "profile"), json!(vec!["standard"; 12]));
    let by_cell = matrix(&sandbox, "plans/published.toml --split cell");
    assert_eq!(by_cell.len(), 24 + gates);
    assert!(by_cell[..24].iter().all(|job| job["cells"].as_array().unwrap().len() == targets));

    let jobs = matrix(&sandbox, "plans/full.toml");
    assert_eq!(jobs.len(), 4 * in_all + gates);
    assert_eq!(column(&jobs[..2], "job"), json!(["postgres-rf1", "postgres-rf1-standard"]));
    assert_eq!(cells(&jobs[0], "profile"), json!(vec!["full"; 12]));
    assert_eq!(cells(&jobs[1], "cell"), json!(["doc/rf1"]));

    let last =
        "targets = ['sqlite']\n[[measure]]\ncells = ['doc/rf1', 'session/rf1']\nprofile = 'smoke'";
    fs::write(sandbox.path("last.toml"), last).unwrap();
    assert_eq!(cells(&matrix(&sandbox, "last.toml")[0], "cell"), json!(["session/rf1", "doc/rf1"]));
}

#[test]
fn a_database_that_cannot_run_is_a_signed_gap_which_the_site_shows() {
    let sandbox = planned();
    sandbox.edit("plan.toml", r#"["sqlite"]"#, r#"["sqlite", "qdrant", "neo4j"]"#);
    let jobs = ["doc-rf1", "doc-rf3", "ingest-rf1"];
    for job in jobs {
        sandbox.run(&format!("{OPTIONS} --job {job} --output {job}")).expect(0, "no package has");
    }
    aggregate(&sandbox, &jobs.join(" ")).expect(0, "2 qualified, 2 unavailable, 2 not-implemented");
    sandbox.run("report cohort --output site").expect(0, "index.html");
    let page = fs::read_to_string(sandbox.path("site/index.html")).unwrap();
    assert!(
        page.contains("no package has a server of qdrant")
            && page.contains("a target file can add it")
    );
    sandbox.run("reproduce doc-rf1 --dry-run").expect(0, "no package has");
    sandbox.run("--cell doc --target qdrant").expect(2, "--programs DIR with `qdrant` in it");
}

#[test]
fn a_plan_is_read_however_it_was_typed_or_the_cause_is_named() {
    let sandbox = planned();
    let shown = |text: &str| {
        fs::write(sandbox.path("typed.toml"), text).unwrap();
        sandbox.run("plan typed.toml")
    };
    let clean = shown(PLAN).expect(0, "Plan: ").stdout;
    let typed = PLAN.replace('\n', " \r\n").replace("sqlite", " SQLite").replace("doc/", "Doc/");
    assert_eq!(shown(&format!("\u{feff}# Ours\r\n{typed}")).stdout, clean);
    assert_ne!(shown(&PLAN.replace("[2]", "[4]")).expect(0, "").stdout, clean);
    for (from, to, message) in [
        ("records", "recods", "line 7: unknown field `recods`"),
        ("doc/rf3", "doc/rf2", "one node or three"),
        ("doc/rf3", "doc/rf1", "number 1: doc/rf1 is planned twice at smoke"),
        ("sqlite", "sqlit", "did you mean `sqlite`"),
        ("smoke", "smok", "did you mean `smoke`"),
        ("[2]", "[0]", "number 2: ingest/rf1: --clients must be from 1"),
        (r#"["sqlite"]"#, "[]", "`targets` must have from 1"),
        ("[2]", &format!("[{}]", "2,".repeat(101)), "`clients` must have from 0 to 100"),
        ("[2]", &" ".repeat(1 << 20), "larger than 1 MiB"),
    ] {
        shown(&PLAN.replace(from, to)).expect(2, message);
    }
    for (arguments, message) in [
        ("--plan plan.toml", "--job"),
        ("--job sqlite-rf1", "--plan"),
        ("--plan plan.toml --job sqlit-rf1", "did you mean `sqlite-rf1`"),
        ("--plan plan.toml --job sqlite-rf1 --profile full", "cannot be used with"),
        ("--plan plan.toml --job sqlite-rf1 --url postgres://127.0.0.1:1", "cannot be used with"),
        ("plan absent", "cannot use absent as a plan"),
        ("aggregate data --plan plan.toml --key key --output out", "has no plan.json"),
    ] {
        sandbox.run(arguments).expect(2, message);
    }
}
