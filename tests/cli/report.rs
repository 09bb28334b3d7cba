use std::fs;

use serde_json::json;

use crate::common::Sandbox;
use crate::common::agreement::check;
use crate::forge::{self, forge, set};
use crate::rivals::{MARKUP, fail, flag, rival, weaken, with_base};

fn columns(sandbox: &Sandbox, site: &str, heads: &str) -> Vec<String> {
    sandbox.columns(&format!("{site}/results.csv"), heads)
}

#[test]
fn equals_are_ranked_and_the_rest_stand_aside() {
    let sandbox = with_base(2);
    rival(&sandbox, "a", "alpha", &[999.0, 1001.0]);
    rival(&sandbox, "b", "beta", &[1998.0, 2002.0]);
    rival(&sandbox, "c", "gamma", &[997.0, 1001.0]);
    for (out, target) in [("d", "drifting"), ("f", "failing"), ("w", "weak")] {
        rival(&sandbox, out, target, &[8990.0, 9010.0]);
    }
    flag(&sandbox, "d", "disk-drift");
    fail(&sandbox, "f", "a wrong answer");
    weaken(&sandbox, "w");

    sandbox.run("report w f d c b a --output site").expect(0, "beta is fastest at update.");
    assert_eq!(
        columns(&sandbox, "site", "target rank winner per_second"),
        [
            "beta,1,true,2000",
            "alpha,2,false,1000",
            "gamma,2,false,999",
            "drifting,,,9000",
            "weak,,,9000",
            "failing,,,"
        ]
    );
    for page in ["site/index.html", "site/report.md"].map(|name| sandbox.text(name)) {
        for wanted in [
            "beta is 2.00× as fast as alpha (95% interval 1.99–2.01)",
            "write guarantee: not-flushed against flushed-on-one",
            "disk-drift",
            "In 1 case, a figure that is not comparable is better",
            "failed: a wrong answer",
            "dbassay reproduce site/evidence/6-a",
        ] {
            assert!(page.contains(wanted), "{wanted}");
        }
    }
    // The failed run's repetitions still hold their rates.
    assert!(sandbox.text("site/run-1.html").contains("9,000"));
    assert!(!sandbox.text("site/run-2.html").contains("9,000"));
    sandbox.run("verify site/evidence/6-a").expect(0, "1 qualified");

    rival(&sandbox, "w2", "weaker", &[2999.0, 3001.0]);
    weaken(&sandbox, "w2");
    sandbox.run("report a b w w2 --output groups").expect(0, "");
    let ranks = columns(&sandbox, "groups", "target group rank");
    assert_eq!(ranks, ["beta,1,1", "alpha,1,2", "weak,2,1", "weaker,2,2"]);
    assert!(sandbox.text("groups/index.html").contains("Ranked apart (write guarantee"));

    for (runs, answer) in [
        ("a w", "No winner: no two of these results are comparable"),
        ("a c", "none is sure to be fastest"),
        ("a f", "No winner"),
        ("f", "No case gave a throughput"),
    ] {
        let site = runs.replace(' ', "-") + "-site";
        sandbox.run(&format!("report {runs} --output {site}")).expect(0, answer);
        assert!(!columns(&sandbox, &site, "winner").contains(&"true".into()));
    }
}

#[test]
fn an_error_in_a_cell_bars_a_rank_as_it_bars_a_verdict() {
    let sandbox = with_base(2);
    rival(&sandbox, "a", "alpha", &[999.0, 1001.0]);
    rival(&sandbox, "b", "beta", &[1998.0, 2002.0]);
    set(&sandbox.path("b"), "cell.json", "/errors", json!(["a node would not go"]));
    sandbox.run("compare a b").expect(0, "an error in B's cell: a node would not go");
    sandbox.run("report a b --output site").expect(0, "No winner");
    assert_eq!(columns(&sandbox, "site", "target rank per_second"), ["alpha,,1000", "beta,,2000"]);
    assert!(sandbox.text("site/index.html").contains("a node would not go"));
}

#[test]
fn nothing_below_a_lower_bound_is_called_fastest() {
    let sandbox = with_base(2);
    rival(&sandbox, "a", "alpha", &[1998.0, 2002.0]);
    rival(&sandbox, "b", "beta", &[999.0, 1001.0]);
    for (out, rates) in [("above", [5990.0, 6010.0]), ("below", [1499.0, 1501.0])] {
        rival(&sandbox, out, out, &rates);
        flag(&sandbox, out, "client-bound");
    }
    sandbox.run("report a b --output plain").expect(0, "alpha is fastest at update");
    // The means differ by 3.00, and their ratio's interval starts at 2.93.
    sandbox
        .run("report a b above --output site")
        .expect(0, "above is at least 2.93× as fast as alpha");
    let lines = columns(&sandbox, "site", "target rank winner bound");
    assert_eq!(lines, ["alpha,1,false,", "beta,2,false,", "above,,,at-least"]);
    for page in ["site/index.html", "site/report.md"].map(|name| sandbox.text(name)) {
        assert!(page.contains("≥6,000") && !page.contains("is fastest"), "{page}");
    }
    sandbox.run("compare a above").expect(0, "B is at least 2.93× as fast as A");
    // Its true speed may be any above its figure.
    sandbox.run("report a b below --output open").expect(0, "No winner");
}

#[test]
fn a_slow_and_unsteady_result_keeps_its_digits_and_no_interval_is_negative() {
    let sandbox = with_base(2);
    rival(&sandbox, "slow", "slow", &[1.0 / 42.0, 3.0 / 42.0]);
    let site = check(&sandbox, "slow", None, "base");
    assert_eq!(columns(&sandbox, "slow-site", "per_second per_second_low"), ["0.0476,0"]);
    assert!(site.markdown.contains("| slow | 0.048 | 0.0–0.35 |"), "{}", site.markdown);
}

#[test]
fn every_repetition_is_drawn_alike_over_time() {
    let sandbox = with_base(2);
    rival(&sandbox, "a", "alpha", &[500.0, 1500.0]);
    sandbox.run("report a --output site").expect(0, "");
    let page = sandbox.text("site/index.html");
    let chart = page.split("<figure>").find(|chart| chart.contains("Throughput over time"));
    let lines: Vec<&str> = chart.unwrap().split(r#"<g class="s0">"#).skip(1).collect();
    assert!(lines.len() == 2 && lines.iter().all(|line| line.contains("marker")), "{lines:?}");
}

#[test]
fn unknown_guarantees_are_not_equal() {
    let sandbox = with_base(2);
    for (out, rates) in [("a", [1998.0, 2002.0]), ("b", [999.0, 1001.0])] {
        rival(&sandbox, out, out, &rates);
        set(&sandbox.path(out), "cell.json", "/guarantees/write", json!("unknown"));
    }
    sandbox.run("report a b --output site").expect(0, "No winner");
    assert_eq!(columns(&sandbox, "site", "rank"), ["", ""]);
    sandbox.run("compare a b --threshold 5").expect(3, "unknown guarantee");
}

#[test]
fn runs_are_pooled_only_under_the_same_conditions() {
    let sandbox = with_base(1);
    for (out, target, rate) in [
        ("a1", "alpha", 999.0),
        ("a2", "alpha", 1001.0),
        ("b1", "beta", 499.0),
        ("b2", "beta", 501.0),
    ] {
        rival(&sandbox, out, target, &[rate]);
    }
    sandbox.run("report a1 b1 --output single").expect(0, "No winner");
    sandbox.run("report a1 b1 a2 b2 --output pooled").expect(0, "alpha is fastest");
    assert_eq!(columns(&sandbox, "pooled", "runs per_second"), ["a1 a2,1000", "b1 b2,500"]);
    sandbox.run("report a1 a1 b1 b2 --output twice").expect(2, "run a1 is given twice");
    weaken(&sandbox, "a2");
    sandbox.run("report a1 b1 a2 b2 --output apart").expect(0, "No winner");
    assert_eq!(columns(&sandbox, "apart", "runs"), ["a1", "a2", "b1 b2"]);
}

#[test]
fn markup_and_formulas_stay_text() {
    let sandbox = with_base(2);
    rival(&sandbox, "run", "@<b id=planted>", &[999.0, 1001.0]);
    fail(&sandbox, "run", MARKUP);
    set(&sandbox.path("run"), "plan.json", "/label", json!(MARKUP));
    sandbox.run("report run --output site").expect(0, "");
    for name in ["index.html", "run-1.html", "report.md"] {
        let page = sandbox.text(&format!("site/{name}"));
        assert!(page.contains("=1+1 &lt;b id=planted&gt;") && !page.contains("<b id="), "{name}");
    }
    assert!(sandbox.text("site/report.md").contains(r"\| \[a\](b)"));
    let expected = format!("'@<b id=planted>,'{MARKUP},failed: {MARKUP}");
    assert_eq!(columns(&sandbox, "site", "target label reason"), [expected]);
}

#[test]
fn only_verified_evidence_is_drawn_and_only_into_a_new_folder() {
    let sandbox = Sandbox::new();
    for copy in ["run", "altered", "page"] {
        sandbox.copy(&forge::format_1(), copy);
    }
    fs::write(sandbox.path("altered/postgres/doc-rf3/logs/n1.log"), "").unwrap();
    fs::write(sandbox.path("page/notes.html"), "<p>").unwrap();
    forge(&sandbox.path("page"), "", |_| {});
    fs::write(sandbox.path("others"), forge::key().public_key().to_openssh().unwrap()).unwrap();
    for (arguments, status, why) in [
        ("run altered --output site", 1, "n1.log: is altered"),
        ("run --signers others --output site", 1, "is not among the allowed signers"),
        ("page --output site", 2, "notes.html is no kind of file"),
        ("data --output site", 2, "has no plan.json"),
        ("run --output data", 2, "exists already"),
        ("run --output run/new/site", 2, "would then no longer verify"),
    ] {
        sandbox.run(&format!("report {arguments}")).expect(status, why);
        assert!(!sandbox.path("site").exists());
    }
    sandbox.run("report run --signers run/signer.pub --output site").expect(0, "index.html");
    assert!(sandbox.text("site/index.html").contains("unavailable: sqlite is embedded"));
}

#[test]
fn a_cohort_with_a_session_is_drawn_with_what_a_reader_must_know() {
    let sandbox = Sandbox::new();
    let plan = "targets = ['sqlite']\n[[measure]]\ncells = ['session/rf1']\nprofile = 'smoke'\n\
                records = 300\noperations = 20\nclients = [1]\n";
    fs::write(sandbox.path("plan.toml"), plan).unwrap();
    sandbox.run("--plan plan.toml --job sqlite-rf1 --output job").expect(0, "");
    sandbox.run("aggregate job --plan plan.toml --output cohort").expect(0, "");
    sandbox.run("report cohort --output site").expect(0, "sqlite on its own");
    sandbox.run("verify site/evidence/1-cohort").expect(0, "11 qualified");
    sandbox.run("compare cohort job").expect(2, "the same results");
    let page = sandbox.text("site/index.html");
    for wanted in [
        "This is a local cohort",
        "under concurrent writes",
        "all lanes ran for",
        "Timed as a whole",
        "Query plan of sqlite for range",
        "href=\"evidence/1-cohort/runs/sqlite-rf1/sqlite/session-rf1/mixed.json\"",
    ] {
        assert!(page.contains(wanted), "{wanted}");
    }

    sandbox.copy(&sandbox.path("job"), "base");
    rival(&sandbox, "plain", "plain", &[]);
    for step in ["index", "search", "range", "complex", "mixed", "verify"] {
        forge(&sandbox.path("plain"), &format!("/{step}.json"), |case| {
            case["status"] = json!("failed");
            case["reason"] = json!("no room");
            case["summary"] = serde_json::Value::Null;
            case["flags"] = json!([]);
        });
    }
    sandbox.run("report job plain --output two").expect(0, "No winner");
    assert!(sandbox.text("two/index.html").contains("indexes; those of plain do not"));
    let compared = sandbox.run("compare job plain --target sqlite,plain --json").stdout;
    assert_eq!(compared.matches(" indexes: its writes").count(), 2, "update and mixed-kv");

    let ci = json!({ "repository": "r", "workflow": "w", "run": "9", "attempt": "2", "job": "j" });
    set(&sandbox.path("job"), ".json", "/provenance/ci", ci);
    sandbox
        .run("aggregate job --plan plan.toml --signers job/signer.pub --output ci")
        .expect(0, "");
    sandbox.run("report ci --output again").expect(0, "");
    for name in ["index.html", "run-1.html", "report.md"] {
        let page = sandbox.text(&format!("again/{name}"));
        assert!(page.contains("run again: this is attempt 2"), "{name}");
        assert!(!page.contains("local cohort"), "{name}");
    }
}
