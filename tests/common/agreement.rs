//! Takes a run through every command that reads runs, and holds what each says against the counts
//! and times in the signed files.

use std::collections::BTreeMap;
use std::fs;

use serde_json::Value;

use super::Sandbox;

/// Values by their heads.
pub type Line = BTreeMap<String, String>;

/// What the commands said of one folder.
pub struct Outputs {
    pub csv: Vec<Line>,
    /// All pages of the site.
    pub pages: String,
    pub markdown: String,
    pub export: String,
    /// These two are empty unless the run was made and repeated here.
    pub terminal: String,
    pub reproduction: String,
}

/// Makes the run `run`, repeats it with `reproduce` and these options, and checks the two.
pub fn measure_and_check(sandbox: &Sandbox, options: &str, to_reproduce: &str) -> Outputs {
    let terminal = sandbox.run(&format!("{options} --output run"));
    assert!(terminal.status <= 1, "{}", terminal.text);
    let again = sandbox.run(&format!("reproduce run {to_reproduce} --output again"));
    let again = again.expect(if terminal.status == 0 { 3 } else { 1 }, "Verdict: not comparable");
    assert!(!again.stdout.contains("DIFFERENT"), "{}", again.stdout);
    let outputs = check(sandbox, "run", Some(&terminal.stdout), "again");
    let (_, reproduction) = again.stdout.split_once("Check them:").unwrap();
    let repeated = signed_cases(sandbox, "again");
    for (then, now) in signed_cases(sandbox, "run").iter().zip(&repeated) {
        let name = ["target", "cell", "case"].map(|field| text(then, field)).join(" ");
        let row = table_row(reproduction, &name);
        let ratio = match offered_rate(then) {
            Some(_) => p99(then).zip(p99(now)).map(|(then, now)| then / now),
            None => throughput(now).zip(throughput(then)).map(|(now, then)| now / then),
        };
        if let Some(ratio) = ratio {
            assert_shows(&row[3], ratio);
        }
    }
    Outputs { terminal: terminal.stdout, reproduction: reproduction.into(), ..outputs }
}

/// `terminal` is what the run itself printed, and `other` a run to compare it with.
pub fn check(sandbox: &Sandbox, folder: &str, terminal: Option<&str>, other: &str) -> Outputs {
    let cases = signed_cases(sandbox, folder);
    let verified = sandbox.run(&format!("verify {folder}")).expect(0, "Verified").stdout;
    sandbox.run(&format!("report {folder} --output {folder}-site")).expect(0, "index.html");
    let outputs = read_site(sandbox, folder);
    let wholes = || outputs.csv.iter().filter(|line| line["operation"] == "all");
    assert_eq!(wholes().count(), cases.len());
    let mut comparisons = BTreeMap::new();
    for case in &cases {
        let names = ["target", "cell", "case", "status"];
        let line = wholes().find(|line| names.iter().all(|name| line[*name] == text(case, name)));
        let line = line.unwrap_or_else(|| panic!("the CSV lacks {}", case["case"]));
        let alike = wholes().filter(|other| other["status"] == line["status"]).count();
        assert!(verified.contains(&format!("{alike} {}", line["status"])), "{verified}");
        let name = format!("# {} {} {}\n", line["target"], line["cell"], line["case"]);
        let comparison = comparisons
            .entry(&line["target"])
            .or_insert_with(|| compare(sandbox, folder, other, &line["target"]));
        let compared = compared_case(comparison, line);
        let Some(per_second) = throughput(case) else {
            assert!(line["per_second"].is_empty() && !outputs.export.contains(&name));
            assert!(compared["a"]["per_second"].is_null() && compared["ratio"].is_null());
            continue;
        };
        assert_shows(&line["per_second"], per_second);
        assert_eq!(Some(number(&line["p99_us"])), p99(case));
        check_json(&compared["a"], line);
        // A single case has no line with its name.
        let exported =
            outputs.export.split_once(&name).map_or(&outputs.export[..], |(_, rest)| rest);
        check_export(exported.split("# ").next().unwrap(), case, line);
        check_tables(&outputs, terminal, line);
    }
    outputs
}

fn read_site(sandbox: &Sandbox, folder: &str) -> Outputs {
    let site = sandbox.path(&format!("{folder}-site"));
    let csv = csv::Reader::from_path(site.join("results.csv")).unwrap().into_deserialize();
    let files = fs::read_dir(&site).unwrap().map(|entry| entry.unwrap().path());
    let pages = files.filter(|path| path.extension().is_some_and(|kind| kind == "html"));
    Outputs {
        csv: csv.map(Result::unwrap).collect(),
        pages: pages.map(|path| fs::read_to_string(path).unwrap()).collect(),
        markdown: fs::read_to_string(site.join("report.md")).unwrap(),
        export: sandbox.run(&format!("export {folder}")).stdout,
        terminal: String::new(),
        reproduction: String::new(),
    }
}

/// What `compare` prints, as JSON and as a table.
fn compare(sandbox: &Sandbox, folder: &str, other: &str, target: &str) -> (Value, String) {
    let rival = if sandbox.path(other).join(target).exists() { target } else { "sqlite" };
    let command = format!("compare {folder} {other} --target {target},{rival}");
    let json = sandbox.run(&format!("{command} --json")).expect(0, "").stdout;
    (serde_json::from_str(&json).unwrap(), sandbox.run(&command).expect(0, "").stdout)
}

/// The case in that JSON, which the table must repeat.
fn compared_case((json, table): &(Value, String), line: &Line) -> Value {
    let is_same = |case: &&Value| case["cell"] == line["cell"] && case["case"] == line["case"];
    let json = json["cases"].as_array().unwrap().iter().find(is_same).unwrap().clone();
    let row = table_row(table, &format!("{} {}", line["cell"], line["case"]));
    let verdict = text(&json, "verdict").replace('-', " ");
    assert!(row[row.len() - 1].starts_with(&verdict), "{row:?} {verdict}");
    if let Some(mean) = json["a"]["per_second"]["mean"].as_f64() {
        assert_shows(&row[1], mean);
    }
    json
}

fn check_json(side: &Value, line: &Line) {
    for (pointer, column) in [
        ("/per_second/mean", "per_second"),
        ("/per_second/interval_95/0", "per_second_low"),
        ("/per_second/interval_95/1", "per_second_high"),
        ("/latency_us/p50", "p50_us"),
        ("/latency_us/p99", "p99_us"),
        ("/highest_rate/0", "highest_rate_low"),
        ("/highest_rate/1", "highest_rate_high"),
    ] {
        match side.pointer(pointer).and_then(Value::as_f64) {
            Some(value) => assert!(value >= 0.0 && (number(&line[column]) - value).abs() < 1e-4),
            None => assert_eq!(line[column], "", "{column}"),
        }
    }
}

fn check_export(export: &str, case: &Value, line: &Line) {
    let sum = |name: &str| -> f64 {
        let fields = export.lines().map(|line| line.split(", ").collect::<Vec<_>>());
        fields.filter(|fields| fields[1] == name).map(|fields| number(fields[2])).sum()
    };
    assert!((sum("Throughput(ops/sec)") - number(&line["per_second"])).abs() < 1e-4, "{export}");
    let total =
        |outcome| repetitions(case).map(|repetition| count(repetition, outcome)).sum::<f64>();
    assert_eq!(sum("Operations"), total("attempted"), "{export}");
    for (status, outcome) in
        [("OK", "acknowledged"), ("REJECTED", "rejected"), ("UNFINISHED", "unfinished")]
    {
        assert_eq!([sum(&format!("Return={status}")), number(&line[outcome])], [total(outcome); 2]);
    }
}

/// Markdown has the CSV's figures, and the pages and the terminal have Markdown's.
fn check_tables(outputs: &Outputs, terminal: Option<&str>, line: &Line) {
    let (_, cell) = outputs.markdown.split_once(&format!("\n## {}\n", line["cell"])).unwrap();
    let (_, case) = cell.split_once(&format!("\n### {}\n", line["case"])).unwrap();
    let cells = |name: &str| {
        let row = case.lines().find(|row| row.starts_with(&format!("| {name} |"))).expect(name);
        row.split('|').map(|cell| cell.trim().replace('\\', "")).collect::<Vec<_>>()
    };
    let row: Line = cells("target").into_iter().zip(cells(&line["target"])).collect();
    assert_shows(&row["ops/s"], number(&line["per_second"]));
    assert_shows(&row["p99"], number(&line["p99_us"]));
    for (head, stem) in [("95% interval", "per_second"), ("highest rate", "highest_rate")] {
        let shown = row.get(head).into_iter().flat_map(|ends| ends.split('–')).collect::<Vec<_>>();
        for (at, end) in ["low", "high"].into_iter().enumerate() {
            match line[&format!("{stem}_{end}")].as_str() {
                "" => assert!(shown.get(at).is_none_or(|end| end.is_empty()), "{row:?}"),
                end => assert_shows(shown[at], number(end)),
            }
        }
    }
    let heads = ["ops/s", "95% interval", "highest rate", "p50", "p95", "p99", "max"];
    let figures: Vec<&str> =
        heads.iter().filter_map(|head| Some(row.get(*head)?.as_str())).collect();
    let in_html = figures.join(r#"</td><td class="n">"#);
    assert!(outputs.pages.contains(&in_html), "no page has {figures:?}");
    if let Some(terminal) = terminal {
        let (_, own) =
            terminal.split_once(&format!("\n{} {}", line["target"], line["cell"])).unwrap();
        let figures: Vec<_> = figures.into_iter().filter(|figure| !figure.is_empty()).collect();
        assert_eq!(table_row(own, &line["case"])[1..=figures.len()], figures);
    }
}

/// Of a terminal's table, without its empty cells.
pub fn table_row(text: &str, name: &str) -> Vec<String> {
    let row = text.lines().find(|row| row.starts_with(&format!("  {name}  ")));
    let cells = row.unwrap_or_else(|| panic!("no {name} in {text}")).split("  ").map(str::trim);
    cells.filter(|cell| !cell.is_empty()).map(String::from).collect()
}

/// Of a run or a cohort, in the order of their paths.
fn signed_cases(sandbox: &Sandbox, folder: &str) -> Vec<Value> {
    let files = walkdir::WalkDir::new(sandbox.path(folder)).sort_by_file_name().into_iter();
    let files = files.filter_map(|entry| fs::read(entry.unwrap().path()).ok());
    let all = files.filter_map(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
    all.filter(|json| json["case"].is_string()).collect()
}

fn repetitions(case: &Value) -> impl Iterator<Item = &Value> {
    case["repetitions"].as_array().unwrap().iter()
}

fn count(repetition: &Value, outcome: &str) -> f64 {
    let kinds = repetition["operations"].as_object().unwrap().values();
    kinds.map(|kind| kind[outcome].as_f64().unwrap()).sum()
}

/// From the counts and times, not from the summary.
fn throughput(case: &Value) -> Option<f64> {
    case["summary"].as_object()?;
    let rate = |r: &Value| count(r, "acknowledged") / r["seconds"]["measure"].as_f64().unwrap();
    Some(repetitions(case).map(rate).sum::<f64>() / repetitions(case).count() as f64)
}

fn p99(case: &Value) -> Option<f64> {
    case["summary"]["latency_us"]["p99"].as_f64()
}

fn offered_rate(case: &Value) -> Option<u64> {
    case["parameters"]["pace"]["rate"].as_u64().filter(|_| case["search"].is_null())
}

fn text<'a>(json: &'a Value, field: &str) -> &'a str {
    json[field].as_str().unwrap()
}

/// As a person reads it. A time is in microseconds.
pub fn number(shown: &str) -> f64 {
    let plain = shown.replace(['≥', ',', '*'], "");
    let (digits, unit) = plain.split_once(' ').unwrap_or((&plain, ""));
    let scale = match unit {
        "s" => 1e6,
        "ms" => 1e3,
        _ => 1.0,
    };
    digits.parse::<f64>().expect(shown) * scale
}

/// What is shown must be the value, rounded at its own last digit.
#[track_caller]
fn assert_shows(shown: &str, value: f64) {
    let digits = shown.split([' ', '*']).next().unwrap();
    let decimals = digits.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let unit = number(&shown.replacen(digits, "1", 1));
    let allowed = 0.5 * unit / 10f64.powi(decimals as i32) + 1e-4;
    assert!((number(shown) - value).abs() <= allowed, "{shown} for {value}");
}
