//! What every server of a user's is owed: its contents stay, and stay private.

use rustix::process::Signal;

use crate::common::Sandbox;

/// Goes into the user's data and names.
pub const MARKER: &str = "zebra4111";
/// A name of the user's that dbassay could have chosen for a namespace.
pub const LOOKALIKE: &str = "dbassay_20260101_000000_0123abcd_1";

/// Makes the report of the run in `out`, and looks for the marker in every file of both.
#[track_caller]
pub fn assert_unpublished(sandbox: &Sandbox, out: &str) {
    let site = format!("{out}-site");
    sandbox.run(&format!("report {out} --output {site}")).expect(0, "index.html");
    let entries =
        [out, &site].into_iter().flat_map(|name| walkdir::WalkDir::new(sandbox.path(name)));
    for file in entries.map(Result::unwrap).filter(|entry| entry.file_type().is_file()) {
        let text = String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).to_lowercase();
        let line = text.lines().find(|line| line.contains(MARKER));
        assert!(line.is_none(), "{}: {:.400}", file.path().display(), line.unwrap());
    }
}

/// A port on loopback for a server that a test starts.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// What a server on loopback answers, or null. `options` are curl's.
pub fn http(url: &str, options: &[&str]) -> serde_json::Value {
    let mut curl = std::process::Command::new("curl");
    curl.args(["--silent", "--noproxy", "*", "--header", "Content-Type: application/json", url]);
    serde_json::from_slice(&curl.args(options).output().expect("curl").stdout).unwrap_or_default()
}

/// Cancels a run while it measures. `arguments` must make that last.
pub fn cancel_midway(sandbox: &Sandbox, arguments: &str, out: &str) {
    let running = sandbox.start(&format!("{arguments} --output {out}")).until("phase=measure");
    sandbox.cancel(running, Signal::INT, out);
    assert_unpublished(sandbox, out);
}

/// The preflight must refuse the run, in these words.
#[track_caller]
pub fn expect_refusal(sandbox: &Sandbox, arguments: &str, words: &str) {
    let finished = sandbox.run(&format!("{arguments} --output refused"));
    finished.expect(2, "nothing was written").expect(2, words);
    assert!(!sandbox.path("refused").exists());
}
