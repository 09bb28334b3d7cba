//! `versus` from its first round to its reproduction.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::forge::{files, forge, set};

const TWO: &str = "versus sqlite 'sqlite --name other' --profile smoke --records 100 --clients 2";

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn each(sandbox: &Sandbox, file: &str, field: &str) -> Vec<Value> {
    let case = sandbox.json(file);
    case["repetitions"].as_array().unwrap().iter().map(|round| round[field].clone()).collect()
}

#[test]
fn every_command_gives_the_answer_that_the_run_printed() {
    let sandbox = Sandbox::new();
    let run = format!("{TWO} --operations 40 --repetitions 4 --json --markdown c.md --output out");
    let finished = sandbox.run(&run).expect(0, "round 3, ");
    let answer = parsed(&finished.stdout);
    let cases = answer["cases"].as_array().unwrap();
    assert_eq!(Vec::from_iter(cases.iter().map(|c| &c["case"])), ["random-read", "read-update-50"]);

    // Both cases share a turn, and every other round is reversed.
    for case in ["random-read", "read-update-50"] {
        let turns = |name| each(&sandbox, &format!("out/{name}/doc-rf1/{case}.json"), "turn");
        assert_eq!(
            (turns("sqlite"), turns("other")),
            (
                vec![json!(1), json!(4), json!(5), json!(8)],
                vec![json!(2), json!(3), json!(6), json!(7)]
            )
        );
    }
    let file = |name| format!("out/{name}/doc-rf1/random-read.json");
    let of = |name, pointer| {
        let all = each(&sandbox, &file(name), "operations");
        all.iter().map(|kinds| kinds.pointer(pointer).unwrap().as_f64().unwrap()).product::<f64>()
    };
    for (field, pointer) in [("ratio", "/read/per_second"), ("p99_ratio", "/read/latency_us/p99")] {
        let wanted = (of("other", pointer) / of("sqlite", pointer)).powf(0.25);
        assert!((cases[0][field].as_f64().unwrap() / wanted - 1.0).abs() < 1e-9, "{field}");
    }
    assert_eq!(cases[0]["verdict_confidence"], 1.0 - 0.05 / 8.0);
    assert!(cases[0]["caveats"].to_string().contains("other: smoke profile"));
    assert!(each(&sandbox, &file("other"), "stored_bytes")[0].as_u64() > Some(100 * 1024));

    let compared = sandbox.run("compare out out --target sqlite,other --json").expect(0, "").stdout;
    for (field, value) in parsed(&compared)["cases"][0].as_object().unwrap() {
        assert_eq!(&cases[0][field], value, "{field}");
    }
    let verified = sandbox.run("verify out").expect(0, "4 qualified").stdout;
    let sentence = verified.lines().find_map(|line| line.strip_prefix("random-read: ")).unwrap();
    sandbox.run("report out --output site").expect(0, "Against sqlite, other");
    for name in ["c.md", "site/report.md", "site/index.html"] {
        assert!(fs::read_to_string(sandbox.path(name)).unwrap().contains(sentence), "{name}");
    }
    assert!(finished.text.contains(sentence) && sandbox.data_is_gone());
    let again = sandbox.run("reproduce out --output again");
    assert!(
        again.text.contains("identical in 4 of 4") && again.text.contains("against the baseline")
    );
    sandbox.run("report out again --output both").expect(0, "Against sqlite, other is");
    // Among other runs, the rules of a ranking apply.
    sandbox.run("reproduce out --output third");
    sandbox.run("report again third --output ranked").expect(0, "No winner");
    sandbox
        .run("export out --target other --case random-read")
        .expect(0, "[READ], Operations, 160");
}

#[test]
fn it_stops_when_it_knows_or_when_the_budget_is_spent() {
    let sandbox = Sandbox::new();
    let first = |options: &str| {
        let run = format!("{TWO} --case random-read --duration 100ms --json {options}");
        let finished = sandbox.run(&run).expect(0, "");
        (parsed(&finished.stdout)["cases"][0].clone(), finished.text)
    };
    let (case, text) = first("--budget 1ms");
    assert_eq!((&case["rounds"], &case["settled"]), (&json!(2), &json!(false)));
    assert!(text.contains("Not settled to 10%: other at random-read."), "{text}");

    let (case, text) = first("--precision 100 --budget 1h");
    let rounds = case["rounds"].as_u64().unwrap();
    assert!(case["settled"] == true && (4..100).contains(&rounds) && rounds % 2 == 0, "{text}");
}

#[test]
fn a_signal_leaves_the_rounds_so_far_signed_and_answered() {
    let sandbox = Sandbox::new();
    for (out, work) in [("doc", "--duration 300ms"), ("session", "--cell session --operations 10")]
    {
        let running = sandbox.start(&format!("{TWO} {work} --repetitions 100 --output {out}"));
        let running = running.until("phase=measure repetition=3");
        running.signal(Signal::INT);
        let finished = running.finish().expect(130, "as fast as sqlite");
        let said = finished.expect(130, "rounds of whole turns").stdout;
        assert_eq!(said.contains("four lanes of 10 at once"), out == "session", "{said}");
        let verified = sandbox.run(&format!("verify {out}")).expect(0, "as fast as sqlite").stdout;
        assert!(!verified.contains("cancelled") && sandbox.data_is_gone(), "{verified}");
    }
    // No step counts without the readback that ends its pass.
    let passes =
        |step| each(&sandbox, &format!("session/sqlite/session-rf1/{step}.json"), "turn").len();
    assert_eq!(passes("load"), passes("verify"));

    let running =
        sandbox.start(&format!("{TWO} --duration 1min --output early")).until("phase=measure");
    sandbox.cancel(running, Signal::INT, "early");
}

#[test]
fn a_contender_that_fails_has_no_figure_and_shows_no_secret() {
    let sandbox = Sandbox::new();
    let url = "postgres://ann:hunter2@127.0.0.1:1/shop";
    let options = "--case random-read --operations 40 --repetitions 2 --threshold 5";
    let run = format!("{TWO} {url} {options} --json --markdown c.md --output out");
    let finished = sandbox.run(&run).expect(1, "postgres has no figure (failed)");
    let cases = &parsed(&finished.stdout)["cases"];
    assert!(cases[0]["ratio"].is_f64() && cases[1]["b"]["per_second"].is_null());
    assert!(cases[1]["verdict"] == "failed" && cases[1]["settled"] == false);
    sandbox.run("report out --output site").expect(0, "postgres has no ratio");
    let site = files(&sandbox.path("site")).into_iter().map(|name| format!("site/{name}"));
    let texts =
        site.chain(["c.md".into()]).map(|name| fs::read_to_string(sandbox.path(&name)).unwrap());
    for text in texts.chain([finished.stdout]) {
        assert!(!text.contains("hunter2") && !text.contains("127.0.0.1"), "{text}");
    }
    sandbox.run("reproduce out").expect(2, "name one of yours with --url");

    let baseless = sandbox.run(&format!("versus {url} sqlite --profile smoke {options}"));
    baseless.expect(1, "postgres doc/rf1 random-read failed").expect(1, "with no baseline");
}

#[test]
fn contenders_with_the_same_verdicts_share_a_clause() {
    let sandbox = Sandbox::new();
    let more = "'sqlite --name third' postgres://ann@127.0.0.1:1/shop";
    sandbox
        .run(&format!("{TWO} {more} --operations 40 --repetitions 1"))
        .expect(1, "Against sqlite, other and third are undecided; postgres has no ratio.");
}

#[test]
fn rates_searches_and_several_cells_go_in_rounds_too() {
    let sandbox = Sandbox::new();
    let rate = "--cell stream,graph --case read,neighbors --rate 200 --duration 200ms";
    sandbox
        .run(&format!("{TWO} {rate} --repetitions 2 --output rate"))
        .expect(0, "as fast as sqlite at p99")
        .expect(0, "A directed graph of 100 vertices");
    let spent = |cell| each(&sandbox, &format!("rate/sqlite/{cell}.json"), "spent_seconds");
    assert!(spent("graph-rf1/neighbors")[0].as_f64() < spent("stream-rf1/read")[1].as_f64());
    sandbox.run("verify rate").expect(0, "4 qualified");

    let search = "--case random-read --find-rate 300ms --rate 4000 --duration 50ms";
    sandbox
        .run(&format!("{TWO} {search} --repetitions 2 --output search"))
        .expect(0, "a second keep p99 under 300 ms");
    let searches = each(&sandbox, "search/other/doc-rf1/random-read.json", "search");
    assert!(searches.len() == 2 && searches.iter().all(|search| search["rate"].is_u64()));
    let compared =
        sandbox.run("compare search search --target sqlite,other --p99-threshold 5 --json");
    let case = &parsed(&compared.expect(3, "no ratio of p99s").stdout)["cases"][0];
    assert!(case["interval"][1].as_f64().unwrap() >= 1.0999 * case["ratio"].as_f64().unwrap());
    sandbox.run("report search --output site").expect(0, "the capacity of sqlite");
    forge(&sandbox.path("search"), "random-read.json", |case| {
        case["repetitions"][1]["search"]["trials"].as_array_mut().unwrap().remove(0);
    });
    sandbox.run("verify search").expect(1, "round 2: search.rate");
}

#[test]
fn a_publisher_cannot_pass_off_one_database_as_another_or_drop_rounds() {
    let sandbox = Sandbox::new();
    sandbox
        .run(&format!("{TWO} --case create --operations 40 --repetitions 3 --output out"))
        .expect(0, "");
    let forged = |name: &str, edit: &dyn Fn(&std::path::Path), cause: &str| {
        sandbox.copy(&sandbox.path("out"), name);
        edit(&sandbox.path(name));
        sandbox.run(&format!("verify {name}")).expect(1, cause);
    };
    let disguise = |run: &std::path::Path| {
        forge(run, "plan.json", |plan| plan["cells"][0]["database"] = json!("mine"));
        forge(run, "sqlite/doc-rf1/cell.json", |cell| cell["database"] = json!("mine"));
    };
    forged("disguised", &disguise, "not the one that its target is named after");
    forged("other", &|run| set(run, "cell.json", "/database", json!("mine")), "another `database`");
    forged("plain", &|run| set(run, "plan.json", "/versus", Value::Null), "has `rounds` without");
    forged(
        "loose",
        &|run| set(run, "plan.json", "/versus/precision_percent", json!(1e9)),
        "precision",
    );
    sandbox.copy(&sandbox.path("out"), "endless");
    forge(&sandbox.path("endless"), ".json", |json| {
        for at in ["/parameters", "/cells/0/cases/0/parameters", "/cells/1/cases/0/parameters"] {
            json.pointer_mut(at).into_iter().for_each(|found| found["warmup_us"] = json!(u64::MAX));
        }
    });
    sandbox.run("reproduce endless --dry-run").expect(2, "a warm-up is at most");
    let skip = |run: &std::path::Path| {
        set(run, "other/doc-rf1/create.json", "/repetitions/1/turn", json!(6));
    };
    forged("skipped", &skip, "turn is 6");
}
