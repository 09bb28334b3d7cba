use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::common::agreement::{Line, check, number};
use crate::forge::forge;
use crate::rivals::{as_optimised, raise, rename};

const SIZES: &str = "--profile smoke --records 40 --operations 40 --clients 2";

#[test]
fn a_baseline_takes_turns_with_its_target_and_the_ratios_are_paired() {
    let sandbox = Sandbox::new();
    let what = "--cell doc/rf1 --case random-read,update --target sqlite --baseline sqlite";
    let finished = sandbox.run(&format!("{what} {SIZES} --repetitions 4 --output out"));
    finished
        .expect(0, "A is sqlite-baseline, B is sqlite")
        .expect(0, "97.5% interval")
        .expect(0, "not comparable: smoke profile");
    let repetitions = |target: &str| {
        sandbox.json(&format!("out/{target}/doc-rf1/update.json"))["repetitions"]
            .as_array()
            .unwrap()
            .clone()
    };
    let a = repetitions("sqlite-baseline");
    let b = repetitions("sqlite");
    let turns =
        |all: &[Value]| all.iter().map(|repetition| repetition["turn"].clone()).collect::<Value>();
    assert_eq!((turns(&a), turns(&b)), (json!([9, 12, 13, 16]), json!([10, 11, 14, 15])));
    assert!(sandbox.data_is_gone());
    sandbox.run("reproduce out --dry-run").expect(0, r#""interleaved": true"#);

    sandbox.run(&format!("--cell doc/rf1 --case update --target sqlite {SIZES} --output other"));

    // As from a release build, on a disk whose speed drifted.
    forge(&sandbox.path("out"), ".json", |json| {
        rename(json, &[("profile", "standard")]);
        as_optimised(json);
        if json["case"] == "update" {
            raise(json, "disk-drift");
        }
    });
    let compared = sandbox
        .run("compare out out --target sqlite-baseline,sqlite --case update --json")
        .expect(0, "");
    let case = &serde_json::from_str::<Value>(&compared.stdout).unwrap()["cases"][0];
    let rate =
        |repetition: &Value| repetition["operations"]["update"]["per_second"].as_f64().unwrap();
    let product: f64 = a.iter().zip(&b).map(|(a, b)| rate(b) / rate(a)).product();
    assert!((case["ratio"].as_f64().unwrap() / product.powf(0.25) - 1.0).abs() < 1e-9);
    assert_eq!((&case["paired"], &case["reason"]), (&json!(true), &Value::Null));

    // The site excuses the same drift, and has the same ratio, interval and verdict.
    let site = check(&sandbox, "out", None, "other");
    let is_update = |line: &&Line| line["case"] == "update" && line["target"] == "sqlite";
    let line = site.csv.iter().find(is_update).unwrap();
    assert_eq!(
        (&line["paired_verdict"][..], &line["reason"][..]),
        (case["verdict"].as_str().unwrap(), "")
    );
    assert_eq!((line["rank"].is_empty(), &line["ratio_confidence"][..]), (false, "0.975"));
    let of_json = [&case["ratio"], &case["interval"][0], &case["interval"][1]];
    for (column, value) in
        ["paired_ratio", "paired_ratio_low", "paired_ratio_high"].iter().zip(of_json)
    {
        assert!((number(&line[*column]) - value.as_f64().unwrap()).abs() < 1e-4, "{column}");
    }
    // Ranked, it is the slower's interval that is given, and at the same confidence.
    let slower = site.csv.iter().find(|l| l["case"] == "update" && !l["times_slower"].is_empty());
    let slower = slower.unwrap();
    let width = number(&slower["times_slower_high"]) / number(&slower["times_slower"]);
    let wanted = of_json[2].as_f64().unwrap() / of_json[0].as_f64().unwrap();
    assert!((width / wanted - 1.0).abs() < 1e-3, "{width} {wanted}");
    assert!(!site.pages.contains("not comparable"));

    // `compare` calls the cases of a cell with an error failed, so the site pairs none of them.
    forge(&sandbox.path("out"), "cell.json", |cell| cell["errors"] = json!(["a node was lost"]));
    sandbox.run("report out --output lost").expect(0, "");
    let csv = std::fs::read_to_string(sandbox.path("lost/results.csv")).unwrap();
    assert!(csv.contains("update") && !csv.contains("not-comparable"), "{csv}");
}

#[test]
fn a_target_with_a_gap_sits_its_turns_out() {
    let sandbox = Sandbox::new();
    let what = "--cell ycsb/rf1,doc/rf1 --case c,create --target null,sqlite --interleave";
    sandbox
        .run(&format!("{what} {SIZES} --repetitions 2 --output out"))
        .expect(0, "without baseline: unavailable in A");
    sandbox.run("verify out").expect(0, "3 qualified, 1 unavailable");
}

#[test]
fn what_cannot_be_paired_tuned_or_placed_is_refused() {
    let sandbox = Sandbox::new();
    for (options, cause) in [
        ("doc/rf1 --interleave", "two targets or more"),
        ("session/rf1 --baseline postgres", "no repetitions to pair"),
        ("doc/rf1 --target postgres,redis --set a=1", "name one --target"),
        ("doc/rf1 --target sqlite --set a=1", "no settings that --set could read back"),
        ("doc/rf1 --set Port=1", "dbassay sets Port itself"),
        ("doc/rf1 --set 'a b=1'", "only letters"),
        ("doc/rf1 --set 'a=1\nport=2'", "one line"),
        ("doc/rf1 --target redis --set requirepass=hunter2", "may hold a secret"),
        ("doc/rf1 --programs data", "there is no postgres in it"),
        ("doc/rf1 --image a --runtime process", "need Docker"),
        ("doc/rf3 --engine unix:///a.sock", "once for each node"),
        ("doc/rf1 --engine http://a.test", "tcp://HOST:PORT with TLS"),
        ("doc/rf1 --target sqlite --engine unix:///a.sock", "no node for an --engine"),
        ("fault/rf1 --records 10", "goes by the clock"),
        ("heavy/rf3,doc/rf3", "named alone"),
        ("heavy/rf3 --target all", "named alone"),
        ("heavy/rf1", "named alone"),
    ] {
        let finished = sandbox.run(&format!("--cell {options}")).expect(2, cause);
        assert!(!finished.text.contains("hunter2") && !sandbox.path("results").exists());
    }
    sandbox.write(
        "plan.toml",
        "targets = ['postgres']\n[[measure]]\ncells = ['heavy/rf3']\nprofile = 'smoke'",
    );
    sandbox.run("plan plan.toml").expect(2, "with a [gate] table");
}
