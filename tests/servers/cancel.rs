use std::time::Duration;

use rustix::process::Signal;

use crate::common::{PROGRAM, Running};
use crate::docker::{alone, belongings, container, docker, processes, shared};

const LONG: &str =
    "--profile smoke --case update --records 10000 --operations 6000 --repetitions 3";

#[test]
fn sigint_in_each_phase_leaves_signed_evidence_and_nothing_else() {
    let (_engine, sandbox) = alone();
    for phase in ["ready", "oracle", "load", "warmup", "verify", "measure", "cleanup"] {
        let running = sandbox
            .start(&format!("--cell doc/rf1 {LONG} --output {phase}"))
            .until(&format!("phase={phase}"));
        let runner = running.id();
        if phase == "measure" {
            // Or a quick server might answer all that is in flight, and leave nothing to cancel.
            running.signal(Signal::STOP);
            docker(&["pause", &container(&running, "n1", "running")]);
            running.signal(Signal::CONT);
            std::thread::sleep(Duration::from_millis(500));
        }
        sandbox.cancel(running, Signal::INT, phase);
        assert_eq!(belongings(runner), [""; 0], "{phase}");
    }
    let measured = &sandbox.json("measure/postgres/doc-rf1/update.json")["repetitions"][0]["operations"]
        ["update"];
    assert!(measured["cancelled"].as_u64().unwrap() > 0, "{measured}");
}

#[test]
fn a_signal_while_nodes_start_or_are_frozen_leaves_nothing() {
    let (_engine, sandbox) = alone();
    for (node, state) in [("n1", "running"), ("n3", "paused")] {
        let running = sandbox.start(&format!("--cell doc/rf3 {LONG} --output {state}"));
        let runner = running.id();
        container(&running, node, state);
        sandbox.cancel(running, Signal::TERM, state);
        assert_eq!(belongings(runner), [""; 0], "{state}");
    }
}

#[test]
fn sighup_cancels_unless_it_is_ignored() {
    let (_engine, sandbox) = shared();
    for (handling, signal) in [("default", Signal::HUP), ("ignore", Signal::TERM)] {
        let arguments = format!(
            "--{handling}-signal=HUP {PROGRAM} --cell doc/rf1 --target sqlite {LONG} --output {handling}"
        );
        let mut running =
            Running::start(&mut sandbox.command_of("env".as_ref(), &arguments)).until("phase=load");
        if handling == "ignore" {
            running.signal(Signal::HUP);
            running = running.until("phase=warmup");
        }
        sandbox.cancel(running, signal, handling);
    }
}

#[test]
fn sigint_ends_local_processes() {
    let (_engine, sandbox) = shared();
    let running = sandbox
        .start(&format!("--cell doc/rf3 {LONG} --runtime process --output out"))
        .until("phase=measure");
    assert!(processes(&sandbox) > 3);
    sandbox.cancel(running, Signal::INT, "out");
    assert_eq!(processes(&sandbox), 0);
}

#[test]
fn clean_removes_what_sigkill_left_and_spares_a_live_run() {
    let (_engine, sandbox) = alone();
    let start = |options: &str| {
        let running = sandbox.start(&format!(
            "--cell doc/rf1 --profile smoke --case update --repetitions 1 {options}"
        ));
        let running = running.until("phase=load");
        running.signal(Signal::STOP);
        running
    };
    // The live run comes last: stopped for long, it would miss its own deadlines.
    let doomed = [start("--runtime docker"), start("--runtime process")];
    let live = start("--output live");
    let killed = doomed[0].id();
    for running in doomed {
        running.signal(Signal::KILL);
        running.finish();
    }
    assert!(belongings(killed).len() == 3 && processes(&sandbox) > 0);
    sandbox.run("clean").expect(0, "removed container").expect(0, "removed process");
    assert_eq!(
        (belongings(killed).len(), processes(&sandbox), belongings(live.id()).len()),
        (0, 0, 3)
    );
    live.signal(Signal::CONT);
    live.finish().expect(0, "");
    assert!(sandbox.data_is_gone());
}
