//! The report's site in headless Chromium, loaded from disk and driven through its DevTools pipe.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::common::Sandbox;
use crate::forge::{format_1, set};
use crate::rivals::{MARKUP, fail, rival, weaken, with_base};

/// Chromium wants the pipe as descriptors 3 and 4. It resolves no name, so it reaches no host.
const START: &str = "exec chromium --headless --no-sandbox --disable-gpu --remote-debugging-pipe \
    --disable-background-networking --disable-component-update --no-first-run --log-level=3 \
    --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=\"$HOME\" 3<&0 4>&1 >&2 </dev/null";

const LOOK: &str = "(() => {
    document.querySelectorAll('details').forEach(details => details.open = true);
    const light = colour => colour.match(/\\d+/g).slice(0, 3).reduce((sum, part) => sum + +part, 0) / 3;
    const all = selector => [...document.querySelectorAll(selector)];
    const root = document.documentElement, style = getComputedStyle(document.body);
    return {
        overflow: root.scrollWidth > root.clientWidth,
        paper: light(style.backgroundColor),
        ink: light(style.color),
        links: all('a').map(link => link.href),
        planted: all('#planted, img, script').length,
        text: document.body.innerText,
        bars: all('.card:first-child .bar rect').map(bar => bar.getBoundingClientRect().width),
        fills: all('.card:first-child .bar rect').map(bar => getComputedStyle(bar).fill),
        lines: all('.chart .line')
            .filter(line => line.getTotalLength() > 0 && getComputedStyle(line).stroke != 'none').length,
    };
})()";

struct Browser {
    child: Child,
    messages: Receiver<Value>,
    session: Value,
    events: Vec<Value>,
}

impl Browser {
    fn start(home: &Path) -> Browser {
        let mut command = Command::new("sh");
        command.args(["-c", START]).env("HOME", home).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let messages = listen(child.stdout.take().unwrap());
        let mut browser = Browser { child, messages, session: Value::Null, events: Vec::new() };
        let mut target = browser.call("Target.createTarget", json!({ "url": "about:blank" }));
        target["flatten"] = json!(true);
        browser.session = browser.call("Target.attachToTarget", target)["sessionId"].clone();
        browser.call("Page.enable", json!({}));
        browser.call("Network.enable", json!({}));
        // The pages must behave even without their policy.
        browser.call("Page.setBypassCSP", json!({ "enabled": true }));
        browser
    }

    fn next(&mut self) -> Value {
        let message = self.messages.recv_timeout(Duration::from_secs(180));
        message.expect("Chromium does not answer; is Debian's chromium installed?")
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut call = json!({ "id": 1, "method": method, "params": parameters });
        if !self.session.is_null() {
            call["sessionId"] = self.session.clone();
        }
        write!(self.child.stdin.as_ref().unwrap(), "{call}\0").expect("Chromium is not running");
        loop {
            let message = self.next();
            if message["id"] == 1 {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].clone();
            }
            self.events.push(message);
        }
    }

    /// What the page shows, and what is wrong with it.
    fn look(&mut self, page: &Path, width: u32, scheme: &str) -> (Value, Vec<&'static str>) {
        let screen =
            json!({ "width": width, "height": 750, "deviceScaleFactor": 1, "mobile": width < 600 });
        self.call("Emulation.setDeviceMetricsOverride", screen);
        let features = json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] });
        self.call("Emulation.setEmulatedMedia", features);
        self.events.clear();
        let url = format!("file://{}", page.display());
        let loader = self.call("Page.navigate", json!({ "url": url }))["loaderId"].clone();
        let ours = |event: &&Value| event["params"]["frame"]["loaderId"] != loader;
        let loaded = |event: &Value| event["method"] == "Page.loadEventFired";
        while !self.events.iter().skip_while(ours).any(loaded) {
            let event = self.next();
            self.events.push(event);
        }
        let look = json!({ "expression": LOOK, "returnByValue": true });
        let seen = self.call("Runtime.evaluate", look)["result"]["value"].clone();

        let requests = self.events.iter().filter(|e| e["method"] == "Network.requestWillBeSent");
        let requests: Vec<&Value> = requests.map(|e| &e["params"]["request"]["url"]).collect();
        let [paper, ink] = ["paper", "ink"].map(|name| seen[name].as_f64().unwrap());
        let mut links = seen["links"].as_array().unwrap().iter();
        let faults = [
            (seen["overflow"] != false, "overflow"),
            (requests != [&json!(url)], "request"),
            (!links.all(|link| leads_somewhere(link.as_str().unwrap())), "link"),
            (seen["planted"] != 0, "markup"),
            (if scheme == "dark" { ink - paper } else { paper - ink } < 150.0, "colours"),
        ];
        let faults = faults.into_iter().filter_map(|(found, name)| found.then_some(name)).collect();
        (seen, faults)
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes, which `wait` sees to.
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

fn listen(pipe: ChildStdout) -> Receiver<Value> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || {
        let mut messages = BufReader::new(pipe).split(0).map_while(Result::ok);
        messages.try_for_each(|bytes| sender.send(serde_json::from_slice(&bytes).unwrap()))
    });
    receiver
}

fn leads_somewhere(link: &str) -> bool {
    let Some(link) = link.strip_prefix("file://") else { return false };
    let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
    let text = fs::read_to_string(&*percent_decode_str(path).decode_utf8_lossy());
    text.is_ok_and(|text| anchor.is_empty() || text.contains(&format!("id=\"{anchor}\"")))
}

/// Two cells, with a winner, a result that is set aside, a failure and a gap.
fn pages(sandbox: &Sandbox) -> Vec<PathBuf> {
    rival(sandbox, "a", "alpha", &[999.0, 1001.0]);
    rival(sandbox, "b", "beta", &[1998.0, 2002.0]);
    rival(sandbox, "w", "weak #1?", &[1499.0, 1501.0]);
    rival(sandbox, "f", "failing", &[999.0, 1001.0]);
    weaken(sandbox, "w");
    fail(sandbox, "f", &format!("{MARKUP} {}", "w".repeat(300)));
    set(&sandbox.path("f"), "plan.json", "/label", json!(MARKUP));
    sandbox.copy(&format_1(), "real");
    sandbox.run("report a b w f real --output site").expect(0, "beta is fastest");
    let files = fs::read_dir(sandbox.path("site")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|kind| kind == "html")).collect()
}

#[test]
fn the_site_reads_from_disk_on_a_phone_and_in_the_dark() {
    let sandbox = with_base(2);
    let pages = pages(&sandbox);
    assert_eq!(pages.len(), 1 + 2 + 5);
    let mut browser = Browser::start(&sandbox.path("config"));
    for page in &pages {
        for (width, scheme) in [(360, "dark"), (1100, "light")] {
            let (_, faults) = browser.look(page, width, scheme);
            assert!(faults.is_empty(), "{page:?} at {width}: {faults:?}");
        }
    }
    for width in [360, 1100] {
        let (seen, _) = browser.look(&sandbox.path("site/cell-doc-rf1.html"), width, "light");
        assert!(seen["text"].as_str().unwrap().contains(MARKUP));
        let [beta, alpha] = [0, 1].map(|bar| seen["bars"][bar].as_f64().unwrap());
        assert!(alpha > 40.0 && (beta / alpha - 2.0).abs() < 0.05, "{beta} {alpha}");
        let [beta, alpha, weak] = [0, 1, 2].map(|bar| seen["fills"][bar].as_str().unwrap());
        assert!(beta != alpha && beta != "rgb(0, 0, 0)" && weak.contains("hatch"), "{beta} {weak}");
        assert!(seen["lines"].as_u64().unwrap() >= 3 * 2 * 2);
    }

    let bad = "<meta name=viewport content='width=device-width'><body style='background:#fff'>\
               <div style='width:900px'><a href=gone.html>a</a><img src=gone.png></div>";
    fs::write(sandbox.path("bad.html"), bad).unwrap();
    let (_, faults) = browser.look(&sandbox.path("bad.html"), 360, "dark");
    assert_eq!(faults, ["overflow", "request", "link", "markup", "colours"]);
}

#[test]
fn the_answer_of_versus_reads_on_a_phone_and_prints_on_one_sheet() {
    let sandbox = Sandbox::new();
    let sizes = "--profile smoke --records 40 --operations 40 --repetitions 2 --threshold 0";
    sandbox.run(&format!("versus -L n a,b,c 'sqlite --name {{n}}' {sizes} --output out"));
    set(&sandbox.path("out"), "plan.json", "/versus/list/name", json!(MARKUP));
    sandbox.run("report out --output site").expect(0, "Against a");
    let mut browser = Browser::start(&sandbox.path("config"));
    // The last is the width within the margins of A4.
    for (width, scheme) in [(360, "dark"), (1100, "light"), (703, "light")] {
        let (seen, faults) = browser.look(&sandbox.path("site/index.html"), width, scheme);
        assert!(faults.is_empty(), "at {width}: {faults:?}");
        assert!(seen["text"].as_str().unwrap().contains(&format!("Throughput by {MARKUP}")));
    }
    browser.call("Emulation.setEmulatedMedia", json!({ "media": "print" }));
    let top =
        json!({ "expression": "document.querySelector('#details').getBoundingClientRect().top" });
    let height = browser.call("Runtime.evaluate", top)["result"]["value"].as_f64().unwrap();
    // That of Letter, which is the shorter.
    assert!((300.0..965.0).contains(&height), "{height}");
}
