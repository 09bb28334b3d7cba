use std::fs;
use std::io::{self, Write};
use std::process::Stdio;
use std::time::{Duration, Instant};

use rustix::fs::{OFlags, fcntl_setfl};
use rustix::process::{Pid, Signal, kill_process};

use crate::common::Sandbox;

/// The first case ends quickly, and the second writes for long enough to be interrupted.
const LONG: &str = "--cell doc/rf1 --target sqlite --profile smoke --case random-read,create \
                    --records 100 --operations 20000 --repetitions 1 --output out";

#[test]
fn a_signal_keeps_finished_cases_and_signs_the_rest_as_cancelled() {
    for signal in [Signal::INT, Signal::TERM] {
        let sandbox = Sandbox::new();
        sandbox.cancel(sandbox.start(LONG).until("doc/rf1 create"), signal, "out");
        sandbox.run("verify out").expect(0, "1 qualified, 1 cancelled");
        assert!(sandbox.json("out/sqlite/doc-rf1/create.json")["summary"].is_null());
    }
}

#[test]
fn a_killed_run_is_incomplete_and_clean_waits_for_its_death() {
    let sandbox = Sandbox::new();
    let running = sandbox.start(LONG).until("doc/rf1 create");
    running.signal(Signal::STOP);
    // No engine: this test has no business with the machine's containers.
    let clean = || {
        let socket = format!("unix://{}", sandbox.path("no-engine").display());
        crate::common::Running::start(sandbox.command("clean").env("DOCKER_HOST", socket)).finish()
    };
    clean().expect(0, "nothing to remove");
    assert!(!sandbox.data_is_gone());
    running.signal(Signal::KILL);
    running.finish();
    sandbox.run("verify out").expect(1, "the run is incomplete").expect(1, "add up: 1.");
    clean().expect(0, "removed folder");
    assert!(sandbox.data_is_gone());
}

#[test]
fn a_full_pipe_holds_up_neither_the_run_nor_its_signatures_nor_the_exit() {
    let sandbox = Sandbox::new();
    let (_unread, mut pipe) = io::pipe().unwrap();
    sandbox.run("key").expect(0, "");
    fcntl_setfl(&pipe, OFlags::NONBLOCK).unwrap();
    while pipe.write(b"x").is_ok() {}
    fcntl_setfl(&pipe, OFlags::empty()).unwrap();
    let stdout = Stdio::from(pipe.try_clone().unwrap());
    let mut child = sandbox.command(LONG).stdout(stdout).stderr(pipe).spawn().unwrap();
    let soon = |done: &mut dyn FnMut() -> bool| {
        let began = Instant::now();
        while !done() && began.elapsed() < Duration::from_secs(30) {
            std::thread::sleep(Duration::from_millis(10));
        }
        done()
    };
    let ran = soon(&mut || sandbox.path("out/sqlite/doc-rf1/random-read.json").exists());
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let ended = soon(&mut || child.try_wait().unwrap().is_some());
    child.kill().unwrap();
    assert_eq!((ran, ended, child.wait().unwrap().code()), (true, true, Some(143)));
    sandbox.run("verify out").expect(0, "1 qualified, 1 cancelled");
}

#[test]
fn a_run_whose_folder_or_whose_file_is_deleted_fails() {
    let timed = "--cell doc/rf1 --target sqlite --profile smoke --case read-update-50 \
                 --records 100 --duration 2s --repetitions 1 --output out";
    for doomed in ["out", "out/plan.json"] {
        let sandbox = Sandbox::new();
        let running = sandbox.start(timed).until("phase=load");
        let path = sandbox.path(doomed);
        running.signal(Signal::STOP);
        fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).unwrap();
        running.signal(Signal::CONT);
        running.finish().expect(1, "was removed or changed during the run");
        assert!(sandbox.data_is_gone());
    }
}
