use std::fs;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::common::loads::total;
use crate::forge::{forge, histogram, set};
use crate::rivals::{as_optimised, raise};

const OPEN: &str = "--cell open/rf1 --profile smoke --repetitions 1 --output out";

/// Each forgery of `file` in the run `out` must be found.
fn expect_refused(sandbox: &Sandbox, file: &str, forgeries: &[(&str, Value, &str)]) {
    for (number, (pointer, value, problem)) in forgeries.iter().enumerate() {
        let copy = format!("forged-{number}");
        sandbox.copy(&sandbox.path("out"), &copy);
        set(&sandbox.path(&copy), file, pointer, value.clone());
        sandbox.run(&format!("verify {copy}")).expect(1, problem);
    }
}

#[test]
fn every_planned_arrival_is_made_and_the_report_draws_them_by_load() {
    let sandbox = Sandbox::new();
    let options = "--target null,sqlite --rate 75,333 --duration 1S --records 100 --clients 4";
    sandbox.run(&format!("{OPEN} {options}")).expect(0, "service p50");
    for (target, rate) in [("null", 75), ("null", 333), ("sqlite", 333)] {
        let case = sandbox.json(&format!("out/{target}/open-rf1/rate-{rate}.json"));
        let repetition = &case["repetitions"][0];
        assert_eq!([total(repetition, "attempted"), total(repetition, "acknowledged")], [rate; 2]);
        assert_eq!(repetition["operations"]["update"]["acknowledged"], rate / 20);
        assert!(repetition["seconds"]["measure"].as_f64().unwrap() > 0.999);
    }
    sandbox.run("reproduce out --output again").expect(3, "identical in 4 of 4 cases");
    sandbox.run("report out --output site").expect(0, "");
    let page = fs::read_to_string(sandbox.path("site/index.html")).unwrap();
    assert!(page.contains("Latency against offered load") && page.contains("p99, less is better"));
    // A client that is held back can only add to a latency.
    forge(&sandbox.path("again"), ".json", as_optimised);
    forge(&sandbox.path("again"), "sqlite/open-rf1/rate-333.json", |case| {
        raise(case, "client-starved")
    });
    sandbox.run("report again --output starved").expect(0, "");
    let page = fs::read_to_string(sandbox.path("starved/index.html")).unwrap();
    assert!(page.contains("at most; ") && !page.contains("at least; "));
    expect_refused(
        &sandbox,
        "rate-333.json",
        &[
            ("/repetitions/0/open/lag_us/p99", json!(0), "open.lag_us.p99 is 0"),
            ("/summary/open/service_us/p50", json!(0), "service_us.p50 is 0"),
            ("/repetitions/0/open", Value::Null, "half an open loop"),
        ],
    );
}

#[test]
fn a_rate_that_cannot_be_held_is_a_finding_and_its_readback_is_still_exact() {
    let sandbox = Sandbox::new();
    let options = "--target sqlite --rate 1000000 --duration 100ms --backlog 50ms --clients 2";
    sandbox.run(&format!("{OPEN} {options}")).expect(0, "not sustained");
    let case = sandbox.json("out/sqlite/open-rf1/rate-1000000.json");
    let repetition = &case["repetitions"][0];
    let rejected = total(&case["repetitions"][0], "rejected");
    assert!(rejected > 0 && total(repetition, "acknowledged") + rejected == 100_000);
    assert_eq!(case["summary"]["open"]["sustained"], false);
    assert_eq!(repetition["readback"]["expected_digest"], repetition["readback"]["actual_digest"]);
    sandbox.run("verify out").expect(0, "Verified");
    let lie = ("/repetitions/0/open/sustained", json!(true), "open.sustained is true");
    expect_refused(&sandbox, "rate-1000000.json", &[lie]);
    forge(&sandbox.path("out"), "rate-1000000.json", |case| {
        let repetition = &mut case["repetitions"][0];
        let kinds = repetition["operations"].as_object().unwrap().values();
        let count = kinds.map(|kind| kind["acknowledged"].as_u64().unwrap()).sum();
        repetition["open"]["service_histogram"] = json!(histogram(100_000_000, count));
    });
    sandbox.run("verify out").expect(1, "below the service time");
}

#[test]
fn a_stall_of_the_harness_itself_unqualifies() {
    let sandbox = Sandbox::new();
    let options = "--target null --rate 1000 --duration 5s --records 500 --clients 4";
    let running = sandbox.start(&format!("{OPEN} {options}")).until("phase=measure");
    std::thread::sleep(Duration::from_millis(300));
    running.signal(Signal::STOP);
    std::thread::sleep(Duration::from_secs(2));
    running.signal(Signal::CONT);
    let file = "out/null/open-rf1/rate-1000.json";
    sandbox.expect_failure(running.finish(), file, "the harness fell behind its schedule");
}

#[test]
fn a_signal_gives_every_arrival_an_outcome() {
    let sandbox = Sandbox::new();
    let options = "--target null,sqlite --rate 2 --duration 1h --records 1000";
    let running = sandbox.start(&format!("{OPEN} {options}")).until("phase=measure");
    std::thread::sleep(Duration::from_millis(300));
    sandbox.cancel(running, Signal::INT, "out");
    let repetition = &sandbox.json("out/null/open-rf1/rate-2.json")["repetitions"][0];
    assert_eq!(total(repetition, "acknowledged") + total(repetition, "cancelled"), 7200);
}

#[test]
fn a_search_keeps_every_trial_and_cannot_claim_more_than_held() {
    let sandbox = Sandbox::new();
    let options = "--target sqlite --find-rate 500ms --rate 50 --duration 400ms --clients 2";
    sandbox.run(&format!("{OPEN} {options} --records 100")).expect(0, "a second holds with a p99");
    let search = &sandbox.json("out/sqlite/open-rf1/find-rate.json")["search"];
    let found = search["rate"].as_u64().unwrap();
    let trials = search["trials"].as_array().unwrap();
    let failed = trials.iter().filter(|trial| trial["holds"] == false);
    let ceiling = failed.map(|trial| trial["rate"].as_u64().unwrap()).min().unwrap();
    assert!(found < ceiling && ceiling * 10 <= found * 11, "{found} {ceiling}");
    sandbox.run("verify out").expect(0, "Verified");
    let answer =
        format!("{} a second keep p99 under 500 ms; beyond that, the limit is", found % 1000);
    sandbox.run("report out --output site").expect(0, "sqlite: up to").expect(0, &answer);
    expect_refused(
        &sandbox,
        "find-rate.json",
        &[
            ("/search/rate", json!(ceiling * 2), "search.rate"),
            ("/search/trials", json!([]), "search.trials leave out"),
            ("/search/trials/0/holds", json!(trials[0]["holds"] == false), "holds is"),
            ("/search", Value::Null, "find-rate.json"),
        ],
    );
}

#[test]
fn a_limit_that_no_rate_meets_fails_the_search() {
    let sandbox = Sandbox::new();
    let options = "--target sqlite --find-rate 1us --rate 1000 --duration 200ms --records 100";
    let file = "out/sqlite/open-rf1/find-rate.json";
    let case =
        sandbox.expect_failure(sandbox.run(&format!("{OPEN} {options}")), file, "no rate holds");
    assert_eq!(case["search"]["trials"].as_array().unwrap().len(), 2);
}

#[test]
fn options_that_cannot_be_met_are_refused() {
    let sandbox = Sandbox::new();
    for (options, cause) in [
        ("--cell doc --backlog 1s", "is for --rate and --find-rate"),
        ("--cell open/rf1 --rate 0", "--rate must be from 1"),
        ("--cell open/rf1 --rate 18446744073709551615", "--rate must be from 1"),
        ("--cell open/rf1 --rate 1 --duration 1ms", "makes 0 arrivals"),
        ("--cell open/rf1 --rate 1000000 --duration 1h", "makes 3600000000 arrivals"),
        ("--cell open/rf1 --duration 10", "with its unit"),
        ("--cell open/rf1 --duration 1s --operations 5", "give one"),
        ("--cell open/rf1 --backlog 2min", "at most 60 s"),
        ("--cell open/rf1 --find-rate 1min", "at most 30 s"),
        ("--cell open/rf1 --find-rate 1ms --rate 1,2", "one --rate"),
        ("--cell open/rf1 --rate 5 --case rate-250", "cannot name one too"),
        ("--cell open/rf1 --rate 4000 --records 10", "raise --records"),
    ] {
        sandbox.run(&format!("{options} --target null")).expect(2, cause);
    }
    assert!(!sandbox.path("results").exists());
}
