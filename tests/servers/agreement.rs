//! The kinds of run that need a server, through every command that reads runs.

use crate::common::agreement::{Outputs, measure_and_check, table_row};
use crate::docker::shared;

fn qualified(options: &str, to_reproduce: &str) -> Outputs {
    let (_engine, sandbox) = shared();
    sandbox.write("two.sql", "SELECT 1;\nSELECT 2;");
    let options = format!("{options} --profile smoke --clients 2 --runtime process");
    let outputs = measure_and_check(&sandbox, &options, to_reproduce);
    assert!(outputs.csv.iter().all(|line| line["status"] == "qualified"), "{}", outputs.markdown);
    outputs
}

/// What the terminal says of the case after `name: `, which the pages and Markdown must say too.
fn shared_sentence(outputs: &Outputs, name: &str) -> String {
    let (_, rest) = outputs.terminal.split_once(&format!("  {name}: ")).unwrap();
    let sentence = rest.lines().next().unwrap();
    assert!(outputs.pages.contains(sentence), "{sentence}");
    assert!(outputs.markdown.replace('\\', "").contains(sentence), "{sentence}");
    sentence.into()
}

#[test]
fn a_script() {
    let what = "--cell sql/rf1 --script two.sql --operations-per-client 10 --repetitions 2";
    let outputs = qualified(what, "--trust");
    let statement = table_row(&outputs.terminal, "two.sql:2");
    assert_eq!(statement[1], "40");
    assert!(outputs.markdown.contains(&statement.join(" | ")));
    assert_eq!(table_row(&outputs.reproduction, "postgres sql/rf1 script")[2], "none");
}

#[test]
fn vectors() {
    let what = "--cell vector/rf1 --case hnsw --records 500 --operations 100 --repetitions 1";
    let outputs = qualified(what, "");
    let recall: f64 = outputs.csv[0]["recall"].parse().unwrap();
    let wanted = format!("recall {recall:.3} with {};", outputs.csv[0]["search_parameter"]);
    assert!(shared_sentence(&outputs, "hnsw").starts_with(&wanted), "{wanted}");
}

#[test]
fn a_fault() {
    let outputs = qualified("--cell fault/rf1 --case kill-all --repetitions 1", "");
    assert!(shared_sentence(&outputs, "kill-all").contains(", 0 lost, "));
    assert_eq!(outputs.csv[0]["lost_writes"], "0");
    assert!(outputs.markdown.starts_with("# No acknowledged write was lost in 1 fault\n"));
}
