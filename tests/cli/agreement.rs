//! Every kind of run that SQLite can make, through every command that reads runs.

use std::path::Path;

use rustix::process::Signal;

use crate::common::agreement::{Outputs, check, measure_and_check, number, table_row};
use crate::common::{Sandbox, TINY};

const SMALL: &str = "--profile smoke --records 40 --clients 2 --repetitions 2";
const OPEN: &str = "--cell open/rf1 --target sqlite --profile smoke --clients 2 --repetitions 2";

fn qualified(options: &str) -> Outputs {
    let outputs = measure_and_check(&Sandbox::new(), options, "");
    assert!(outputs.csv.iter().all(|line| line["status"] == "qualified"), "{}", outputs.markdown);
    outputs
}

/// With a run of SQLite in `other`, for runs that cannot be repeated here.
fn with_other() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("--cell doc/rf1 --target sqlite --case create {TINY} --output other"));
    sandbox
}

#[test]
fn counted() {
    let what = "--cell doc/rf1 --target sqlite --case update,mixed-crud --operations 40";
    assert!(qualified(&format!("{what} {SMALL}")).reproduction.contains("identical in 2 of 2"));
}

#[test]
fn timed() {
    let what = "--cell doc/rf1 --target sqlite --case read-update-50 --duration 300ms";
    // Two runs may end at the same operation, but hardly in each of five repetitions.
    let outputs = qualified(&format!("{what} {}", SMALL.replace("tions 2", "tions 5")));
    assert_eq!(table_row(&outputs.reproduction, "sqlite doc/rf1 read-update-50")[1], "not fixed");
}

#[test]
fn at_an_offered_rate() {
    let outputs = qualified(&format!("{OPEN} --rate 100 --duration 400ms --records 100"));
    assert_eq!(outputs.csv[0]["acknowledged"], "80");
}

#[test]
fn overloaded() {
    let outputs = qualified(&format!("{OPEN} --rate 1000000 --duration 20ms --backlog 10ms"));
    let [acknowledged, rejected] =
        ["acknowledged", "rejected"].map(|of| number(&outputs.csv[0][of]));
    assert_eq!(acknowledged + rejected, 40_000.0);
    assert!(outputs.export.contains("[READ], Return=REJECTED, "), "{}", outputs.export);
}

#[test]
fn a_search_has_a_bracket_and_no_interval() {
    let search = "--find-rate 500ms --rate 200 --duration 400ms --records 100";
    let outputs = qualified(&format!("{OPEN} {search}"));
    let line = &outputs.csv[0];
    assert_eq!(line["highest_rate_low"], line["offered_per_second"]);
    assert!(line["per_second_low"].is_empty() && !outputs.pages.contains("95% interval"));
}

#[test]
fn ycsb() {
    let what = "--cell ycsb/rf1 --target sqlite --workload a --operations 400 --clients 8";
    let outputs = qualified(&format!("{what} --profile smoke --records 10 --repetitions 2"));
    assert_eq!(table_row(&outputs.reproduction, "sqlite ycsb/rf1 a")[1], "identical");
}

#[test]
fn a_session() {
    let sizes = "--profile smoke --records 60 --operations 10 --clients 1";
    let outputs = qualified(&format!("--cell session/rf1 --target sqlite {sizes}"));
    assert_eq!(outputs.csv.iter().filter(|line| !line["step_seconds"].is_empty()).count(), 2);
}

#[test]
fn taking_turns() {
    for (turns, baseline) in [
        ("--target sqlite --baseline sqlite", "sqlite-baseline"),
        ("--target null,sqlite --interleave", "null"),
    ] {
        let outputs =
            qualified(&format!("--cell doc/rf1 --case update --operations 40 {turns} {SMALL}"));
        let row = table_row(&outputs.terminal, "doc/rf1 update");
        let [ratio, interval] = [&row[5], &row[6]];
        let sentence = format!(
            "sqlite is {ratio}× as fast as {baseline} (95% interval {interval}): not comparable"
        );
        assert!(
            outputs.pages.contains(&sentence) && outputs.markdown.contains(&sentence),
            "{sentence}"
        );
    }
}

#[test]
fn a_failed_case() {
    let search = "--find-rate 1us --rate 1000 --duration 100ms --records 100";
    let outputs = measure_and_check(&Sandbox::new(), &format!("{OPEN} {search}"), "");
    assert!(outputs.csv[0]["reason"].starts_with("failed: no rate holds"));
    assert!(outputs.reproduction.contains("failed then, failed now"));
}

#[test]
fn a_cancelled_run() {
    let sandbox = with_other();
    let options = format!("{OPEN} --rate 2 --duration 1h --records 1000 --output run");
    sandbox.cancel(sandbox.start(&options).until("phase=measure"), Signal::INT, "run");
    assert_eq!(check(&sandbox, "run", None, "other").csv[0]["status"], "cancelled");
    sandbox.run("reproduce run --dry-run").expect(0, "rate-2");
}

#[test]
fn the_released_formats() {
    let sandbox = with_other();
    let formats = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats");
    for name in ["1", "1-cohort"] {
        sandbox.copy(&formats.join(name), name);
        assert!(!check(&sandbox, name, None, "other").export.is_empty());
    }
    sandbox.run("reproduce 1").expect(2, "not the build that made the run");
    sandbox.run("reproduce 1-cohort").expect(2, "is a cohort");
}

#[test]
fn a_cohort() {
    let sandbox = with_other();
    let plan = "targets = ['sqlite']\n[[measure]]\ncells = ['doc/rf1']\nprofile = 'smoke'\n\
                cases = ['create']\nrecords = 20\noperations = 20\nrepetitions = 2\n";
    sandbox.write("plan.toml", plan);
    let job = measure_and_check(&sandbox, "--plan plan.toml --job sqlite-rf1", "");
    sandbox.run("aggregate other --plan plan.toml --output none").expect(1, "is not a job");
    sandbox.run("aggregate run --plan plan.toml --output cohort").expect(0, "1 qualified");
    let cohort = check(&sandbox, "cohort", None, "again");
    assert_eq!((&cohort.csv, &cohort.export), (&job.csv, &job.export));
    let stated = sandbox.json("cohort/cohort.json")["cases"][0]["per_second"]["mean"].as_f64();
    assert!((number(&job.csv[0]["per_second"]) - stated.unwrap()).abs() < 1e-4);
}
