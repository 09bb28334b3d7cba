//! The verdicts of `versus`, on a real run whose timings are forged.

use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::forge::{forge, set};
use crate::rivals::{as_optimised, raise, rename, retime};

struct Duel(Sandbox);

impl Duel {
    fn new() -> Duel {
        let sandbox = Sandbox::new();
        let sizes = "--profile smoke --records 40 --operations 40 --clients 2 --repetitions 2";
        let contenders = "'sqlite --name a' 'sqlite --name b'";
        sandbox
            .run(&format!("versus {contenders} --case update {sizes} --output base"))
            .expect(0, "");
        Duel(sandbox)
    }

    /// A does 1,000 a second with a p99 of 100 µs. The sides in `bound` are held back by the client.
    fn forge(&self, out: &str, rates: [f64; 2], us: u64, bound: &[&str]) {
        self.0.copy(&self.0.path("base"), out);
        forge(&self.0.path(out), ".json", |json| {
            rename(json, &[("runtime", "docker"), ("profile", "standard")]);
            as_optimised(json);
            if json["summary"].is_object() {
                let is_a = json["target"] == "a";
                retime(json, if is_a { &[1000.0; 2] } else { &rates }, if is_a { 100 } else { us });
                if bound.iter().any(|name| json["target"] == *name) {
                    raise(json, "client-bound");
                }
            }
        });
    }

    /// The verdict and the bound, and the exit status under these thresholds.
    fn judged(&self, out: &str, gate: &str) -> (Value, i32) {
        let finished = self.0.run(&format!("compare {out} {out} --target a,b --json {gate}"));
        let all: Value = serde_json::from_str(&finished.stdout).expect(&finished.text);
        (json!([all["cases"][0]["verdict"], all["cases"][0]["bound"]]), finished.status)
    }
}

#[test]
fn each_verdict_has_its_sentence_and_its_status() {
    let duel = Duel::new();
    let fast = [1799.0, 1801.0];
    let slow = [499.9, 500.1];
    let equal = [999.0, 1001.0];
    for (number, (rates, bound, verdict, status, sentence)) in (1..).zip([
        (
            fast,
            &[][..],
            json!(["faster", null]),
            0,
            "b is 1.80 times as fast as a (1.77 to 1.83), and its p99 is 40% lower",
        ),
        (slow, &[], json!(["slower", null]), 1, "b is slower, at 0.50 times as fast as a"),
        (equal, &[], json!(["alike", null]), 0, "b and a are alike"),
        ([990.0, 1010.0], &[], json!(["inconclusive", null]), 3, "b may be faster or slower"),
        (
            [500.0, 2000.0],
            &["b"],
            json!(["inconclusive", "at-least"]),
            3,
            "as fast as a (very unsure)",
        ),
        (fast, &["b"], json!(["faster", "at-least"]), 0, "b is at least 1.77 times as fast as a"),
        (
            slow,
            &["b"],
            json!(["inconclusive", "at-least"]),
            3,
            "or slower: it is at least 0.50 times",
        ),
        (equal, &["b"], json!(["inconclusive", "at-least"]), 0, "b: client-bound"),
        (slow, &["a"], json!(["slower", "at-most"]), 1, "b is at most 0.50 times"),
        (
            fast,
            &["a"],
            json!(["inconclusive", "at-most"]),
            3,
            "or slower: it is at most 1.83 times",
        ),
        (slow, &["a", "b"], json!(["inconclusive", null]), 3, "says too little of either server"),
    ]) {
        let out = format!("run-{number}");
        duel.forge(&out, rates, 60, bound);
        assert_eq!(duel.judged(&out, "--threshold 5"), (verdict, status), "{sentence}");
        duel.0.run(&format!("verify {out}")).expect(0, sentence);
    }
}

#[test]
fn the_p99_has_a_gate_of_its_own() {
    let duel = Duel::new();
    duel.forge("out", [999.0, 1001.0], 150, &[]);
    let gates = ["--threshold 5", "--p99-threshold 60", "--threshold 5 --p99-threshold 40"];
    assert_eq!(gates.map(|gate| duel.judged("out", gate).1), [0, 0, 1]);
    duel.0.run("verify out").expect(0, "the p99 of b is 50% higher");
    duel.forge("bound", [999.0, 1001.0], 150, &["b"]);
    assert_eq!(duel.judged("bound", "--p99-threshold 40").1, 3);
    duel.0.run("verify bound").expect(0, "the p99 of b is not sure to differ");
    set(&duel.0.path("out"), "plan.json", "/versus/thresholds/p99_percent", json!(40));
    duel.0.run("verify out").expect(0, "b doc/rf1 update is more than 40% higher at p99");
}

#[test]
fn only_a_known_difference_in_guarantees_or_limits_bars_a_verdict() {
    let duel = Duel::new();
    for (out, pointer, value, verdict, status, words) in [
        ("limit", "/limits/node_memory_bytes", json!(1 << 30), "not-comparable", 3, "memory limit"),
        ("hasty", "/unconfirmed", json!(["update"]), "not-comparable", 3, "so nobody wins"),
        ("disk", "/filesystem", json!("zfs"), "faster", 0, "a and b: filesystem: "),
    ] {
        duel.forge(out, [1899.0, 1901.0], 100, &[]);
        set(&duel.0.path(out), "b/doc-rf1/cell.json", pointer, value);
        assert_eq!(duel.judged(out, "--threshold 5"), (json!([verdict, null]), status));
        duel.0.run(&format!("verify {out}")).expect(0, "b is 1.90 times as fast").expect(0, words);
    }
    let sizes = "--profile smoke --records 40 --operations 40 --repetitions 2";
    let weaker =
        duel.0.run(&format!("versus sqlite null --case random-read {sizes} --threshold 5"));
    weaker.expect(3, "but promises less (its writes are not-flushed, against flushed-on-one)");
}
