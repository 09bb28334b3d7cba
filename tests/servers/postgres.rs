use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::process::Command;

use serde_json::json;

use crate::common::{PROGRAM, Running, TINY};
use crate::conformance::like_sqlite;
use crate::docker::{belongings, container, docker, processes, shared, with_own_image};

#[test]
fn three_containers_conform() {
    let (_engine, sandbox) = shared();
    let cell = like_sqlite(&sandbox, "postgres", 3, "--memory 512M");
    assert_eq!(
        (&cell["runtime"], &cell["guarantees"]["write"]),
        (&json!("docker"), &json!("flushed-on-two-of-three"))
    );
    assert_eq!(
        cell["membership"][2],
        json!({ "name": "n3", "role": "follower", "state": "streaming, quorum" })
    );
    assert_eq!(cell["quorum_control"]["frozen"], json!(["n2", "n3"]));
    assert_eq!(cell["server"]["settings"]["shared_buffers"], "128MB");
    assert_eq!(
        cell["provenance"]["image_digest"],
        sandbox.run("image build postgres").stdout.trim()
    );
    let primary = &sandbox.json("out/postgres/doc-rf3/create.json")["repetitions"][0]["servers"][0];
    for figure in ["cpu_seconds", "memory_bytes", "device_written_bytes"] {
        assert!(primary[figure].as_f64().unwrap() > 0.0, "{primary}");
    }
}

#[test]
fn what_is_written_to_disk_is_near_the_devices_own_count() {
    let (_engine, sandbox) = shared();
    let whole_machine = || {
        let counts = fs::read_to_string("/proc/vmstat").unwrap();
        let kib = counts.lines().find_map(|line| line.strip_prefix("pgpgout ")).unwrap();
        kib.parse::<f64>().unwrap() * 1024.0
    };
    let before = whole_machine();
    let run = "--cell doc/rf1 --case update --target postgres --runtime process --profile smoke";
    sandbox.run(&format!("{run} --operations 3000 --repetitions 1 --output out")).expect(0, "");
    let node = &sandbox.json("out/postgres/doc-rf1/update.json")["repetitions"][0]["servers"][0];
    let device = node["device_written_bytes"].as_f64().unwrap();
    // The log holds each new record.
    assert!(device > 3000.0 * 500.0 && device <= whole_machine() - before, "{node}");
    // It is null if other tests wrote much meanwhile.
    let written = node["disk_written_bytes"].as_f64();
    assert!(written.is_none_or(|bytes| (0.8..=1.0).contains(&(bytes / device))), "{node}");
}

#[test]
#[ignore = "slow: the other runtime"]
fn three_processes_conform() {
    let (_engine, sandbox) = shared();
    let cell = like_sqlite(&sandbox, "postgres", 3, "--runtime process");
    assert_eq!(cell["quorum_control"]["acknowledged_while_frozen"], false);
    assert!(
        cell["null_reasons"]["limits.node_memory_bytes"]
            .as_str()
            .unwrap()
            .starts_with("not enforced")
    );
    assert!(cell["runtime_version"].as_str().unwrap().starts_with("glibc"));
    assert_eq!(processes(&sandbox), 0);
}

#[test]
fn one_container_gets_the_recorded_limits_and_admits_500_clients() {
    let (_engine, sandbox) = shared();
    let sizes = "--profile smoke --case clients-500 --operations 1000 --repetitions 1 --memory 2G";
    let running =
        sandbox.start(&format!("--cell ingest/rf1 {sizes} --output out")).until("phase=load");
    let format = "{{.HostConfig.Memory}} {{.HostConfig.CpusetCpus}}";
    let enforced = docker(&["inspect", "--format", format, &container(&running, "n1", "running")]);
    let runner = running.id();
    running.finish().expect(0, "flushed-on-one");
    let limits = &sandbox.json("out/postgres/ingest-rf1/cell.json")["limits"];
    let cpus = limits["server_cpus"].to_string();
    assert_eq!(enforced, format!("{} {}", 2u64 << 30, cpus.trim_matches(['[', ']'])));
    assert!(!limits["server_cpus"].as_array().unwrap().contains(&limits["client_cpus"][0]));
    assert_eq!(
        sandbox.json("out/postgres/ingest-rf1/clients-500.json")["repetitions"][0]["clients"]["opened"],
        500
    );
    assert_eq!(belongings(runner), [""; 0]);
}

#[test]
fn the_log_grows_with_the_buffers_and_a_load_is_written_out_before_measuring() {
    let (_engine, sandbox) = shared();
    let run = format!("--cell doc/rf1 {TINY} --case update --memory 4G --output out");
    sandbox.run(&run).expect(0, "ops/s");
    let settings = &sandbox.json("out/postgres/doc-rf1/cell.json")["server"]["settings"];
    assert_eq!(
        json!([settings["shared_buffers"], settings["max_wal_size"]]),
        json!(["1GB", "4GB"])
    );
    let log = fs::read_to_string(sandbox.path("out/postgres/doc-rf1/logs/n1.log")).unwrap();
    assert!(log.contains("checkpoint starting: immediate force wait"), "{log}");
}

#[test]
fn a_user_other_than_root_can_run_both_runtimes() {
    const USER: u32 = 4242;
    let (_engine, shared) = shared();
    let sandbox = with_own_image(&shared);
    assert!(
        Command::new("cp").arg(PROGRAM).arg(sandbox.path("dbassay")).status().unwrap().success()
    );
    for entry in walkdir::WalkDir::new(sandbox.path("")) {
        chown(entry.unwrap().path(), Some(USER), None).unwrap();
    }
    let run = |user: u32, options: &str| {
        let arguments = format!("--cell doc/rf1 {TINY} --case mixed-crud {options}");
        let mut command = sandbox.command_of(&sandbox.path("dbassay"), &arguments);
        command
            .uid(user)
            .gid(fs::metadata("/var/run/docker.sock").unwrap().gid())
            .env("HOME", sandbox.path(""));
        Running::start(&mut command).finish()
    };
    run(USER, "--runtime docker").expect(0, "runtime docker");
    run(USER, "--runtime docker --data-dir data").expect(0, "runtime docker");
    // initdb needs its user in /etc/passwd, which `nobody` is.
    for entry in walkdir::WalkDir::new(sandbox.path("")) {
        chown(entry.unwrap().path(), Some(65534), None).unwrap();
    }
    run(65534, "--runtime process").expect(0, "runtime process");
    assert!(sandbox.data_is_gone());
}

#[test]
fn stock_ssh_keygen_accepts_a_result_signed_with_its_key() {
    let (_engine, sandbox) = shared();
    let ssh_keygen = |arguments: &str| sandbox.command_of("ssh-keygen".as_ref(), arguments);
    for (options, refusal) in
        [("-t ed25519 -N secret -f locked", "passphrase"), ("-t ecdsa -N '' -f other", "not an")]
    {
        assert!(ssh_keygen(&format!("-q {options}")).status().unwrap().success());
        sandbox
            .run(&format!("key --key {}", options.rsplit(' ').next().unwrap()))
            .expect(2, refusal);
    }
    assert!(ssh_keygen("-q -t ed25519 -N '' -f key").status().unwrap().success());
    sandbox
        .run(&format!("--cell doc/rf1 --target sqlite {TINY} --case create --key key --output out"))
        .expect(0, "");
    fs::write(
        sandbox.path("signers"),
        format!("ci {}", fs::read_to_string(sandbox.path("key.pub")).unwrap()),
    )
    .unwrap();
    let accepts = |file: &str| {
        let mut command = ssh_keygen(
            "-Y verify -f signers -I ci -n dbassay -s out/sqlite/doc-rf1/create.json.sig",
        );
        command.stdin(File::open(sandbox.path(file)).unwrap()).output().unwrap().status.success()
    };
    assert!(accepts("out/sqlite/doc-rf1/create.json") && !accepts("out/plan.json"));
    sandbox.run("verify out --signers signers").expect(0, "Signed by ci");
}
