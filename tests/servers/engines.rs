//! Nodes on three real engines, which `engines.sh` starts in network namespaces.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::json;

use crate::common::{Running, Sandbox, TINY};
use crate::docker::{docker, shared, with_own_image};
use crate::evidence::Mount;

struct Engines {
    script: Child,
    folder: tempfile::TempDir,
    urls: Vec<String>,
}

impl Engines {
    fn start(network: &str) -> Engines {
        // A socket's path must be short.
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let mut command =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/servers/engines.sh"));
        let mut script = command
            .arg(folder.path())
            .arg(network)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let printed = BufReader::new(script.stdout.take().unwrap())
            .lines()
            .next()
            .expect("the engines did not start");
        Engines {
            script,
            folder,
            urls: printed.unwrap().split(' ').map(|url| format!("--engine {url}")).collect(),
        }
    }

    fn tell(&mut self, line: &str) {
        writeln!(self.script.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    fn run(&self, sandbox: &Sandbox, arguments: &str) -> Running {
        let path =
            format!("{}/bin:{}", self.folder.path().display(), std::env::var("PATH").unwrap());
        Running::start(
            sandbox.command(&format!("{arguments} {}", self.urls.join(" "))).env("PATH", path),
        )
    }

    /// How many containers and volumes each has.
    fn things(&self) -> [usize; 3] {
        [1, 2, 3].map(|number| {
            let host = format!("--host=unix://{}/{number}.sock", self.folder.path().display());
            [["ps", "--all"], ["volume", "ls"]]
                .iter()
                .map(|[a, b]| docker(&[&host, a, b, "--quiet"]).lines().count())
                .sum()
        })
    }
}

impl Drop for Engines {
    fn drop(&mut self) {
        // Closes its input first.
        let _ = self.script.wait();
    }
}

#[test]
fn three_engines_run_a_cell_and_a_fault_and_one_that_is_cut_off_ends_the_run() {
    let (_engine, sandbox) = shared();
    let mut engines = Engines::start("10.213");
    let cells = "--cell doc/rf3,fault/rf3 --case mixed-crud,partition";
    engines
        .run(&sandbox, &format!("{cells} {TINY} --output out"))
        .finish()
        .expect(0, "3 separate hosts");
    sandbox.run("verify out").expect(0, "2 qualified");
    let cell = sandbox.json("out/postgres/doc-rf3/cell.json");
    for (host, transport) in cell["hosts"].as_array().unwrap().iter().zip(["socket", "tls", "ssh"])
    {
        assert_eq!(host["transport"], transport);
        assert_eq!(
            host["round_trip_us"].as_object().unwrap().values().filter(|us| us.is_u64()).count(),
            3,
            "{host}"
        );
    }
    assert_eq!(cell["quorum_control"]["frozen"], json!(["n2", "n3"]));
    let log = std::fs::read_to_string(sandbox.path("out/postgres/doc-rf3/logs/n2.log")).unwrap();
    assert!(
        log.contains(r#"address "n2""#) && !format!("{cell}{log}").contains("10.213."),
        "{log}"
    );
    assert!(cell["filesystem"].is_string(), "{cell}");
    assert_eq!(cell["guarantees"]["write"], "flushed-on-two-of-three");
    let servers =
        &sandbox.json("out/postgres/doc-rf3/mixed-crud.json")["repetitions"][0]["servers"];
    assert!(servers[2]["memory_bytes"].as_u64() > Some(0));
    let fault = &sandbox.json("out/postgres/fault-rf3/partition.json")["repetitions"][0]["fault"];
    assert!(fault["unavailable_seconds"].as_f64() > Some(2.0) && fault["lost"] == 0, "{fault}");
    assert_eq!(engines.things(), [0; 3]);

    // The default driver makes each volume a folder in this one.
    let volumes = engines.folder.path().join("engine3/data/volumes");
    let _in_memory = Mount::new(&sandbox, "-t tmpfs tmpfs", volumes);
    let timed =
        "--cell doc/rf3 --case read-update-50 --profile smoke --records 200 --duration 10min";
    let running = engines.run(&sandbox, &format!("{timed} --output cut")).until("phase=measure");
    engines.tell("cut 2");
    let cut = Instant::now();
    let finished = running.finish().expect(1, "may be left on engine 2");
    assert!(cut.elapsed() < Duration::from_secs(60), "{:?}", cut.elapsed());
    sandbox.expect_failure(
        finished,
        "cut/postgres/doc-rf3/read-update-50.json",
        "node n2 was lost",
    );
    let cell = sandbox.json("cut/postgres/doc-rf3/cell.json");
    assert_eq!([&cell["filesystem"], &cell["guarantees"]["write"]], ["tmpfs", "not-flushed"]);
    assert_eq!(engines.things().map(|count| count > 0), [false, true, false]);
    engines.tell("mend 2");
    engines.run(&sandbox, "clean").finish().expect(0, "removed volume");
    assert_eq!(engines.things(), [0; 3]);
}

/// Who a client of engine 1 is. Each has a digit that fills its id, and all share one cache.
struct Client {
    machine: char,
    boot: char,
    host: &'static str,
}

impl Client {
    fn start(&self, engines: &Engines, sandbox: &Sandbox, arguments: &str) -> Running {
        let Client { machine, boot, host } = self;
        let program = sandbox.program();
        for digit in
            [machine, boot].into_iter().filter(|digit| !sandbox.path(&digit.to_string()).exists())
        {
            sandbox.write(&digit.to_string(), &format!("{}\n", digit.to_string().repeat(32)));
        }
        let network = engines.script.id();
        let folder = engines.folder.path().display();
        let script = format!(
            "mount --bind {machine} /etc/machine-id && \
                 mount --bind {boot} /proc/sys/kernel/random/boot_id && hostname {host} && \
                 DOCKER_HOST=unix://{folder}/1.sock exec {program} {arguments}"
        );
        let apart =
            format!("--net=/run/netns/dba{network}-1 unshare --mount --uts sh -c '{script}'");
        sandbox.tool("nsenter", &apart)
    }
}

#[test]
fn another_client_of_the_same_name_is_spared_and_a_renamed_host_finds_its_own() {
    let (_engine, first) = shared();
    let sandbox = with_own_image(&first);
    let engines = Engines::start("10.214");
    let as_client = |machine, boot, host, arguments: &str| {
        Client { machine, boot, host }.start(&engines, &sandbox, arguments)
    };
    let timed =
        "--cell doc/rf1 --case read-update-50 --profile smoke --records 100 --duration 10min";
    let start = || {
        as_client('a', '1', "bench", &format!("{timed} --runtime docker --clients 1"))
            .until("phase=load")
    };
    let kill = |running: Running| {
        running.signal(Signal::KILL);
        running.finish();
    };
    let expect = |running: Running, verb: &str, left: usize| {
        let text = running.finish().expect(0, "").text;
        for kind in ["container", "volume", "network", "folder"] {
            assert!(text.contains(&format!("{verb} {kind} ")), "{text}");
        }
        assert_eq!(engines.things(), [left, 0, 0]);
    };

    let live = start();
    live.signal(Signal::STOP);
    let other_run = format!("--cell doc/rf1 --target sqlite --case create {TINY}");
    expect(as_client('b', '2', "bench", "clean"), "spared", 2);
    expect(as_client('b', '2', "bench", &other_run), "spared", 2);
    // A clone, which has the machine's id too.
    expect(as_client('a', '2', "bench", "clean"), "spared", 2);
    kill(live);
    expect(as_client('b', '2', "bench", "clean"), "spared", 2);
    expect(as_client('a', '1', "renamed", "clean"), "removed", 0);
    kill(start());
    expect(as_client('a', '3', "rebooted", "clean"), "removed", 0);
}

#[test]
#[ignore = "slow: every image on every engine"]
fn the_other_servers_run_apart_too() {
    let (_engine, sandbox) = shared();
    // Reserved for benchmarks.
    let engines = Engines::start("198.19");
    let faults =
        "--cell fault/rf3 --case kill-all,partition --target redis,mongodb,rabbitmq,opensearch";
    engines
        .run(&sandbox, &format!("{faults} --profile smoke --clients 4 --output out"))
        .finish()
        .expect(0, "one network namespace");
    sandbox.run("verify out").expect(0, "6 qualified, 2 unavailable");
    let one = format!("--cell doc/rf1 --case create --target opensearch {TINY} --output one");
    engines.run(&sandbox, &one).finish().expect(0, "ops/s");
    assert_eq!(engines.things(), [0; 3]);
}
