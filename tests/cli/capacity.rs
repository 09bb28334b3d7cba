//! A list of clients or of rates ends in how much the server can take.

use std::fs;

use crate::common::Sandbox;

const READS: &str =
    "--cell doc --target sqlite --case random-read --profile smoke --records 40 --repetitions 1";

#[test]
fn a_list_of_clients_ends_in_the_answer_which_is_also_the_headline() {
    let sandbox = Sandbox::new();
    for (out, options, answer) in [
        ("all", "--clients 2,1 --p99 20s", "sqlite: at least 2 clients keep p99 under 20 s, at "),
        (
            "none",
            "--clients 1,2 --p99 1us",
            "sqlite: not even the lowest load keeps p99 under 1 µs: at 1 client it is ",
        ),
        ("peak", "--clients 1,2", "sqlite: throughput "),
    ] {
        sandbox
            .run(&format!("{READS} --operations 2000 {options} --output {out}"))
            .expect(0, answer);
        sandbox.run(&format!("report {out} --output {out}-site")).expect(0, answer);
        let page = fs::read_to_string(sandbox.path(&format!("{out}-site/index.html"))).unwrap();
        assert!(page.contains(&format!("<h1>{answer}")), "{out}");
    }
    sandbox.run("reproduce all --dry-run").expect(0, r#""p99_us": 20000000"#);
}

#[test]
fn a_rate_that_is_not_sustained_does_not_count_however_low_its_p99() {
    let sandbox = Sandbox::new();
    let options = "--rate 100,10000000 --operations 100 --clients 1 --p99 20s --output out";
    let said = sandbox.run(&format!("{READS} {options}"));
    said.expect(0, "sqlite: up to 100 a second keep p99 under 20 s (by few samples); beyond that");
}

#[test]
fn a_p99_that_nothing_would_answer_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("{READS} --p99 10ms --find-rate 10ms")).expect(2, "cannot be used with");
    sandbox.run(&format!("{READS} --p99 10")).expect(2, "with its unit");
    sandbox.run("--cell session --target sqlite --p99 10ms").expect(2, "--p99 is not for session");
}
