use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::forge::set;

const WORKLOAD: &str = "recordcount=60
operationcount=300
workload=site.ycsb.workloads.CoreWorkload
fieldcount=3
fieldlengthdistribution=zipfian
readallfields=false
readproportion=0.2
updateproportion=0.3
insertproportion=0.1
scanproportion=0.2
readmodifywriteproportion=0.1
deleteproportion=0.1
maxscanlength=20
requestdistribution=latest
";

#[test]
fn a_property_file_runs_with_every_kind_of_operation_and_is_exported() {
    let sandbox = Sandbox::new();
    sandbox.write("My Load.txt", &format!("{WORKLOAD}db.passwd=hunter2\nthreadcount=3"));
    let what = "--cell ycsb/rf1 --target sqlite --workload 'My Load.txt' -p skew=2 -p seed=7";
    let finished = sandbox.run(&format!(
        "{what} --profile smoke --clients 8 --repetitions 2 --raw-samples --output out"
    ));
    assert_eq!(finished.expect(0, "my-load").text.matches("db.passwd, threadcount").count(), 1);
    let case = sandbox.json("out/sqlite/ycsb-rf1/my-load.json");
    assert!(!case.to_string().contains("hunter2"));
    assert_eq!(
        (&case["parameters"]["seed"], &case["parameters"]["ycsb"]["zipfianconstant"]),
        (&json!(7), &json!("2"))
    );
    let kinds = case["summary"]["operations"].as_object().unwrap();
    let records = &case["records"];
    assert_eq!((kinds.len(), &case["summary"]["acknowledged"]), (6, &json!(600)));
    assert_eq!(kinds["delete"]["acknowledged"], 2 * records["deleted"].as_u64().unwrap());
    assert_eq!(case["repetitions"][1]["readback"]["records"], records["final"]);
    assert_eq!(case["repetitions"][0]["samples_us"].as_array().unwrap().len(), 300);

    let reads = format!("[READ], Operations, {}\n", kinds["read"]["acknowledged"]);
    sandbox
        .run("export out")
        .expect(0, &reads)
        .expect(0, "[READ-MODIFY-WRITE], 99thPercentileLatency(us), ");
    sandbox.run("export out --case a").expect(2, "no such case");
    sandbox.run("reproduce out").expect(3, "not comparable");
    set(&sandbox.path("out"), "my-load.json", "/repetitions/0/samples_us/0", json!(100_000_000));
    sandbox.run("verify out").expect(1, "raw samples");
}

#[test]
fn a_file_gives_the_same_plan_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let plan = |options: &str, text: &str| {
        sandbox.write("file", text);
        let printed = sandbox.run(&format!("--cell {options} file --dry-run")).expect(0, "").stdout;
        serde_json::from_str::<Value>(&printed).unwrap()["cells"].clone()
    };
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let typed = format!("# ours\n\n{}", WORKLOAD.replace('=', " = ").replace("read", "Read"));
    assert_eq!(plan("ycsb/rf1 --workload", &saved(&typed)), plan("ycsb/rf1 --workload", WORKLOAD));
    let script = "\\set a 1 + \\\n 2\nSELECT :a; -- it\n";
    assert_eq!(plan("sql/rf1 --script", &saved(script)), plan("sql/rf1 --script", script));
}

#[test]
fn bad_work_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    sandbox.write("empty", "# nothing\n");
    sandbox.write("good.sql", "SELECT 1;");
    sandbox.write("bad.sql", "SELECT 1;\n\\shell ls");
    sandbox.write("flow.sql", "SELECT ':run_label' AS instance_id \\gset");
    sandbox.write("call.sql", "SELECT :run_label AS instance_id, :http_url \\gset");
    sandbox.write("large.sql", &"SELECT 1; ".repeat(110_000));
    for (options, cause) in [
        ("sql/rf1", "needs --script FILE"),
        ("sql/rf1 --script bad.sql", "bad.sql, line 2: \\shell is not supported"),
        ("sql/rf1 --script good.sql --setup bad.sql", "bad.sql, line 2"),
        ("sql/rf1 --script large.sql", "larger than 1 MiB"),
        ("sql/rf1 --script none.sql@2", "cannot read none.sql"),
        ("sql/rf1 --script good.sql@0", "every weight is 0"),
        ("sql/rf1 --script good.sql -D 1=2", "--define takes NAME=VALUE"),
        ("sql/rf1 --script good.sql -M extended", "unknown protocol"),
        ("doc/rf1 --script good.sql", "are for --cell sql/rf1"),
        ("workflow/rf1 --script good.sql", "must label its instance :run_label"),
        ("workflow/rf1 --script flow.sql -M prepared", "with no quotes in prepared mode"),
        ("workflow/rf1 --script flow.sql --script call.sql", "every script or none"),
        ("workflow/rf1 --script flow.sql --case http", "which --case leaves out"),
        ("workflow/rf1 --timeout 101", "at most 100s"),
        ("workflow/rf1 --request-bytes 20000000", "at most 16777216"),
        ("ycsb/rf1 --workload g", "a letter from a to f"),
        ("ycsb/rf1 --workload empty", "has no property"),
        ("ycsb/rf1 -p target=100", "would change the work, and is supported only as 0; use --rate"),
        ("ycsb/rf1 --workload a -p deleteproportion=1 --records 100", "needs more than its 100"),
    ] {
        sandbox.run(&format!("--cell {options}")).expect(2, cause);
    }
    assert!(!sandbox.path("results").exists());
}
