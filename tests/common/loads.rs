//! Every case of a target under every load that it takes.

use std::fs;

use serde_json::Value;

use super::Sandbox;

const SIZES: &str = "--profile smoke --records 240 --repetitions 1 --clients 3";

/// The qualified cases of a run that has ended well and verifies, each with its file's name.
pub fn qualified(sandbox: &Sandbox, options: &str, out: &str) -> Vec<(String, Value)> {
    sandbox.run(&format!("{options} --output {out}")).expect(0, "Results");
    sandbox.run(&format!("verify {out}")).expect(0, "Verified");
    let files =
        walkdir::WalkDir::new(sandbox.path(out)).min_depth(3).sort_by_file_name().into_iter();
    let files = files.map(|file| file.unwrap().into_path());
    let cases = files.filter(|path| path.extension().is_some_and(|end| end == "json"));
    let cases =
        cases.map(|path| serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap());
    let name = |case: &Value| format!("{} {}", case["cell"], case["case"]).replace('"', "");
    cases.filter(|case| case["status"] == "qualified").map(|case| (name(&case), case)).collect()
}

pub fn total(repetition: &Value, outcome: &str) -> u64 {
    let kinds = repetition["operations"].as_object().unwrap().values();
    kinds.map(|kind| kind[outcome].as_u64().unwrap()).sum()
}

/// Returns how many cases ran at a rate, and how many for a time.
pub fn under_every_load(sandbox: &Sandbox, target: &str, families: &str) -> [usize; 2] {
    let what = format!("--cell {families} {target} {SIZES}");
    let open = qualified(sandbox, &format!("{what} --rate 130 --duration 300ms"), "open");
    for (name, case) in &open {
        let repetition = &case["repetitions"][0];
        assert_eq!(
            [total(repetition, "attempted"), total(repetition, "acknowledged")],
            [39; 2],
            "{name}"
        );
        assert_eq!(repetition["readback"]["records"], case["records"]["final"], "{name}");
    }
    let timed = qualified(sandbox, &format!("{what} --duration 200ms"), "timed");
    for (name, case) in &timed {
        let repetition = &case["repetitions"][0];
        let count =
            |kind: &str| repetition["operations"][kind]["acknowledged"].as_u64().unwrap_or(0);
        let grown = count("append") + count("insert") + count("create") - count("delete");
        let loaded = case["parameters"]["records"].as_u64().unwrap();
        assert!(repetition["seconds"]["measure"].as_f64() >= Some(0.2), "{name}");
        assert_eq!(repetition["readback"]["records"], loaded + grown, "{name}");
        assert_eq!(case["records"].is_null(), grown > 0, "{name}");
    }
    [open.len(), timed.len()]
}
