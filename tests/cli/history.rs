//! Many runs of one case, on a real run whose timings are forged.

use serde_json::json;

use crate::common::{Sandbox, TINY};
use crate::forge::{forge, rewrite, set};
use crate::rivals::{MARKUP, as_optimised, fail, rename, retime, rival, with_base};

/// Up to 2% off, with no order to it.
fn noise(run: usize) -> f64 {
    1.0 + ((run * 7) % 5) as f64 / 100.0 - 0.02
}

fn date(sandbox: &Sandbox, out: &str, run: usize, field: &str, name: &str) {
    forge(&sandbox.path(out), "plan.json", |plan| {
        plan["created_at"] = json!(format!("2027-01-{:02}T00:00:00Z", run + 1));
        plan[field] = json!(name);
    });
}

/// Named with the newest first.
fn series(sandbox: &Sandbox, rates: &[f64], field: &str) -> String {
    let runs = rates.iter().enumerate().rev().map(|(run, rate)| {
        let out = format!("r{run}");
        rival(sandbox, &out, "alpha", &[rate * noise(run) - 1.0, rate * noise(run) + 1.0]);
        date(sandbox, &out, run, field, &format!("rev-{run}"));
        out
    });
    runs.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_step_is_marked_at_its_revision_and_only_the_latest_is_ranked() {
    let sandbox = with_base(2);
    let runs = series(&sandbox, &[[1000.0; 5], [800.0; 5]].concat(), "revision");
    fail(&sandbox, "r2", "a wrong answer");
    set(&sandbox.path("r5"), "cell.json", "/machine/kernel", json!("9.9"));
    date(&sandbox, "r1", 1, "revision", MARKUP);
    let said = "alpha doc/rf1 update: throughput fell by 20% (18% to 21%) at rev-5";
    sandbox.run(&format!("report {runs} --output site")).expect(0, said);
    let page = sandbox.text("site/index.html");
    for wanted in ["−20% at rev-5", "The run before was rev-4", "to 9.9)", "no figure in 1 run"] {
        assert!(page.contains(wanted), "{wanted}");
    }
    assert!(!page.contains("<b id=planted>") && page.contains("&lt;b id=planted&gt;"));
    assert!(sandbox.text("site/report.md").contains("fell by 20%"));
    assert_eq!(sandbox.columns("site/results.csv", "runs revision"), ["r9,rev-9"]);
    let lines = sandbox.columns("site/history.csv", "run status value level step");
    assert_eq!(lines[2], "r2,failed,,994.9372,");
    assert_eq!(lines[5], "r5,qualified,784,799.92,0.804");
    assert!(sandbox.columns("site/history.csv", "revision")[1].starts_with("'=1+1"));
    sandbox.run("verify site").expect(0, "were drawn again");

    // A site stands for the runs in it.
    rival(&sandbox, "r10", "alpha", &[799.0, 801.0]);
    date(&sandbox, "r10", 10, "label", "nightly");
    sandbox.run("report site r10 --output next").expect(0, "at rev-5");
    assert_eq!(sandbox.columns("next/history.csv", "label")[10], "nightly");
}

#[test]
fn runs_are_pooled_only_since_the_last_step_and_within_a_revision() {
    let sandbox = with_base(2);
    series(&sandbox, &[[1000.0; 5], [800.0; 5]].concat(), "label");
    let pooled = |runs: &str, out: &str, said: &str| {
        sandbox.run(&format!("report {runs} --output {out}")).expect(0, said);
        sandbox.columns(&format!("{out}/results.csv"), "runs")
    };
    assert_eq!(pooled("r0 r1 r2 r3 r4", "even", "on its own"), ["r0 r1 r2 r3 r4"]);
    assert!(sandbox.text("even/index.html").contains("too few runs"));
    pooled(
        "r0 r1 r2 r3 r4 r5",
        "soon",
        "throughput is −22% at rev-5, the latest run, which is too soon",
    );
    assert_eq!(pooled("r0 r1 r2 r3 r4 r5 r6 r7 r8", "step", "at rev-5"), ["r5 r6 r7 r8"]);
    fail(&sandbox, "r9", "a wrong answer");
    let all = "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9";
    assert_eq!(pooled(all, "failed", "No winner"), ["r5 r6 r7 r8", "r9"]);
    assert!(sandbox.text("failed/index.html").contains("outdated 5 results"));
    date(&sandbox, "r5", 5, "revision", "next");
    assert_eq!(pooled("r0 r1 r5", "few", "is fastest"), ["r0 r1", "r5"]);
    assert!(!sandbox.path("few/history.csv").exists());
}

#[test]
fn servers_of_the_users_are_one_only_by_their_revisions() {
    let sandbox = with_base(2);
    let runs = series(&sandbox, &[1000.0; 6], "label");
    for run in runs.split(' ') {
        forge(&sandbox.path(run), ".json", |json| rename(json, &[("runtime", "url")]));
    }
    sandbox.run(&format!("report {runs} --output apart")).expect(0, "No winner");
    assert_eq!(sandbox.columns("apart/results.csv", "runs").len(), 6);
    (0..6).for_each(|run| date(&sandbox, &format!("r{run}"), run, "revision", &run.to_string()));
    sandbox.run(&format!("report {runs} --output one")).expect(0, "No change found in 6 runs");
}

#[test]
fn each_of_many_contenders_keeps_its_baseline() {
    let sandbox = Sandbox::new();
    for name in ["b", "c", "d", "e", "f"] {
        let contenders = format!("'sqlite --name a' 'sqlite --name {name}'");
        sandbox
            .run(&format!("versus {contenders} --case update {TINY} --output {name}"))
            .expect(0, "");
    }
    sandbox.run("report b c d e f --output site").expect(0, "");
    let ratios = sandbox.columns("site/results.csv", "paired_ratio");
    assert_eq!(ratios.iter().filter(|ratio| !ratio.is_empty()).count(), 5);
}

#[test]
fn a_baseline_tells_a_slower_database_from_a_slower_machine() {
    let sandbox = Sandbox::new();
    let sizes = "--profile smoke --records 40 --operations 40 --clients 2 --repetitions 2";
    let contenders = "'sqlite --name a' 'sqlite --name b'";
    sandbox.run(&format!("versus {contenders} --case update {sizes} --output base")).expect(0, "");
    let runs = (0..12).map(|run| {
        let out = format!("r{run}");
        sandbox.copy(&sandbox.path("base"), &out);
        let machine = if run < 4 { 2000.0 } else { 1000.0 };
        let own = noise(run) * if run < 8 { 1.0 } else { 1.5 };
        forge(&sandbox.path(&out), ".json", |json| {
            rename(json, &[("profile", "standard"), ("run", &out)]);
            as_optimised(json);
            if json["summary"].is_object() {
                let rate = if json["target"] == "a" { machine } else { machine * own };
                retime(json, &[rate - 1.0, rate + 1.0], 100);
            }
        });
        rewrite(&sandbox.path(&out), "manifest.json", &|json| json["run"] = json!(out));
        date(&sandbox, &out, run, "revision", &format!("rev-{run}"));
        out
    });
    let runs = runs.collect::<Vec<_>>().join(" ");
    let said = sandbox.run(&format!("report {runs} --output site")).expect(0, ") at rev-8.").stdout;
    assert!(
        said.starts_with("b doc/rf1 update: speed against a rose by 49% (46% to 52%)"),
        "{said}"
    );
    assert!(sandbox.text("site/index.html").contains("b is 1.50 times as fast as a"));
    sandbox.run("verify site").expect(0, "were drawn again");
}

#[test]
fn a_revision_is_short_and_holds_no_secret() {
    let sandbox = Sandbox::new();
    let run = |revision: &str| {
        sandbox.run(&format!("--cell doc --target sqlite {TINY} --revision {revision} --dry-run"))
    };
    run("1a2b3c").expect(0, r#""revision": "1a2b3c""#);
    run(&"a".repeat(201)).expect(2, "--revision has at most 200");
    run("https://ci:hunter2@git.test/db").expect(2, "--revision seems to hold a secret");
}
