//! Runs that may be ranked. A debug build flags every result, so these are forged from real ones.

use std::f64::consts::FRAC_PI_2;
use std::fs;

use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::forge::{forge, histogram, set};

pub const MARKUP: &str = "=1+1 <b id=planted>x</b><img src=planted.png> | [a](b) \"&amp;";
const OPERATIONS: f64 = 40.0;

/// A real run of `update` with two repetitions, or one, in `base`.
pub fn with_base(repetitions: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let sizes = format!("--records 40 --operations 40 --clients 2 --repetitions {repetitions}");
    let what = "--cell doc/rf1 --target sqlite --case update --profile smoke";
    sandbox.run(&format!("{what} {sizes} --output base")).expect(0, "");
    sandbox
}

/// The base as a run called `out` of `target` in Docker, with these throughputs, if any.
pub fn rival(sandbox: &Sandbox, out: &str, target: &str, rates: &[f64]) {
    sandbox.copy(&sandbox.path("base"), out);
    let run = sandbox.path(out);
    fs::rename(run.join("sqlite"), run.join(target)).unwrap();
    let renamed =
        [("target", target), ("runtime", "docker"), ("profile", "standard"), ("run", out)];
    forge(&run, ".json", |json| {
        rename(json, &renamed);
        as_optimised(json);
        if json["summary"].is_object() && !rates.is_empty() {
            retime(json, rates, 100);
        }
    });
    crate::forge::rewrite(&run, "manifest.json", &|json| json["run"] = json!(out));
}

/// As from an optimised build, on a quiet machine.
pub fn as_optimised(json: &mut Value) {
    rename(json, &[("build_profile", "dist")]);
    if json["status"] != "qualified" {
        return;
    }
    json["flags"]
        .as_array_mut()
        .unwrap()
        .retain(|flag| flag == "short-window" || flag == "no-database" || flag == "tuned");
    json["probe_after"] = json["probe_before"].clone();
    for repetition in json["repetitions"].as_array_mut().unwrap() {
        repetition["clients"]["busiest_thread_cpu_seconds"] = json!(0.0);
        repetition["clients"]["lost"] = Value::Null;
        repetition["activity"] = json!([]);
        repetition["limit"] = Value::Null;
    }
}

/// Gives a case the facts that raise one more flag, and the flag.
pub fn raise(case: &mut Value, flag: &str) {
    match flag {
        "client-bound" => {
            case["repetitions"][0]["clients"]["busiest_thread_cpu_seconds"] = json!(1e6)
        }
        "client-starved" => {
            case["repetitions"][0]["clients"]["lost"] =
                json!({ "starved_seconds": 0.0, "throttled_seconds": 0.0, "paused_seconds": 1.0 });
        }
        _ => case["probe_after"]["flushes_per_second"] = json!(1e-3),
    }
    case["flags"].as_array_mut().unwrap().insert(0, flag.into());
}

pub fn flag(sandbox: &Sandbox, run: &str, flag: &str) {
    forge(&sandbox.path(run), "update.json", |case| raise(case, flag));
}

pub fn rename(json: &mut Value, renamed: &[(&str, &str)]) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, renamed)),
        Value::Object(fields) => {
            for (key, value) in fields {
                match renamed.iter().find(|(name, _)| name == key) {
                    Some((_, new)) => *value = json!(new),
                    None => rename(value, renamed),
                }
            }
        }
        _ => {}
    }
}

/// Gives `update` these throughputs, and one latency.
pub fn retime(case: &mut Value, rates: &[f64], us: u64) {
    // The real latencies would not fit into so short a time.
    let latency =
        json!({ "p50": us, "p95": us, "p99": us, "max": us, "few_samples": ["p95", "p99"] });
    case["summary"]["latency_us"] = latency.clone();
    case["summary"]["operations"]["update"]["latency_us"] = latency.clone();
    if rates.iter().all(|rate| OPERATIONS / rate >= 10.0) {
        case["flags"] = json!([]);
    }
    for (repetition, rate) in case["repetitions"].as_array_mut().unwrap().iter_mut().zip(rates) {
        repetition["seconds"]["measure"] = json!(OPERATIONS / rate);
        repetition["operations"]["update"]["per_second"] = json!(rate);
        repetition["operations"]["update"]["latency_us"] = latency.clone();
        repetition["operations"]["update"]["histogram"] = json!(histogram(us, OPERATIONS as u64));
        repetition["min_us"] = json!(us);
        repetition["mean_us"] = json!(us as f64);
        repetition["timeline"] =
            json!({ "step_seconds": 1, "acknowledged": [40], "mean_us": [us], "max_us": [us] });
    }
    let min = rates[0];
    let max = rates[rates.len() - 1];
    let mean = (min + max) / 2.0;
    let two = rates.len() == 2;
    // With one degree of freedom, Student's distribution is Cauchy's.
    let half = (0.95 * FRAC_PI_2).tan() * (max - min) / 2.0;
    let spread = json!({
        "count": rates.len(), "mean": mean, "min": min, "max": max,
        "standard_deviation": two.then(|| (max - min) / 2f64.sqrt()),
        "interval_95": two.then_some([mean - half, mean + half]),
    });
    case["summary"]["per_second"] = spread.clone();
    case["summary"]["operations"]["update"]["per_second"] = spread;
}

/// Fails the case, and leaves its repetitions in it.
pub fn fail(sandbox: &Sandbox, run: &str, reason: &str) {
    forge(&sandbox.path(run), "update.json", |case| {
        case["status"] = json!("failed");
        case["reason"] = json!(reason);
        case["summary"] = Value::Null;
        case["flags"] = json!([]);
    });
}

pub fn weaken(sandbox: &Sandbox, run: &str) {
    set(&sandbox.path(run), "cell.json", "/guarantees/write", json!("not-flushed"));
}
