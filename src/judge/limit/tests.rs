use super::{histogram, name_limits};
use crate::model::Counter::*;
use crate::model::*;

/// Ten seconds in which 16 clients always had a write in flight, on one node with one CPU.
struct Case {
    record: CellRecord,
    result: CaseResult,
}

impl Case {
    fn new(server_cpu: f64, counters: &[(Counter, f64)]) -> Case {
        let mut record = CellRecord { runtime: Some(Mode::Docker), ..CellRecord::default() };
        record.limits.server_cpus = Some(vec![1]);
        let node = NodeUse {
            node: "n1".into(),
            cpu_seconds: Some(10.0 * server_cpu),
            memory_bytes: None,
            disk_read_bytes: Some(0),
            disk_written_bytes: None,
            device_written_bytes: None,
        };
        let outcomes = Outcomes { acknowledged: 160_000, ..Outcomes::default() };
        let mut latencies = histogram::empty();
        latencies.record_n(1000, 160_000).unwrap();
        let histogram = histogram::encode(&latencies);
        let mut done = Repetition {
            mean_us: Some(1000.0),
            operations: [(
                "update".into(),
                Operations { outcomes, histogram, ..Operations::default() },
            )]
            .into(),
            activity: vec![Sample {
                seconds: 10.0,
                nodes: vec![node],
                counters: counters.iter().copied().collect(),
            }],
            ..Repetition::default()
        };
        done.seconds.measure = Some(10.0);
        done.clients.busiest_thread_cpu_seconds = Some(1.0);
        let parameters = Parameters::new("update", Profile::Standard, 1, 1);
        Case {
            record,
            result: CaseResult { parameters, repetitions: vec![done], ..CaseResult::default() },
        }
    }

    /// As PostgreSQL shows them: this share in one wait, and none in any other.
    fn waiting(server_cpu: f64, wait: Counter, share: f64) -> Case {
        let waits =
            WAITS.map(|(counter, _)| (counter, if counter == wait { 160.0 * share } else { 0.0 }));
        Case::new(server_cpu, &[&waits[..], &[(WaitSamples, 30.0), (WaitSampled, 10.0)]].concat())
    }

    fn with(mut self, change: impl Fn(&mut Repetition)) -> Case {
        change(&mut self.result.repetitions[0]);
        self
    }

    fn by_url(mut self) -> Case {
        self.record.runtime = Some(Mode::Url);
        self.with(|done| done.activity[0].nodes.clear())
    }

    fn kind(mut self) -> &'static str {
        name_limits(&self.record, &mut self.result);
        self.result.repetitions[0].limit.as_ref().unwrap().kind.name()
    }
}

#[test]
fn each_limit_is_named_by_its_evidence() {
    assert_eq!(Case::waiting(0.3, RowLockWait, 0.83).kind(), "lock");
    assert_eq!(Case::waiting(0.3, LockWait, 0.6).kind(), "lock");
    assert_eq!(Case::waiting(0.3, FlushWait, 0.6).kind(), "flush");
    assert_eq!(Case::waiting(0.3, ReplicationWait, 0.6).kind(), "replication");
    assert_eq!(Case::waiting(0.9, Running, 0.1).kind(), "server-cpu");
    assert_eq!(Case::waiting(0.0, Running, 0.9).by_url().kind(), "server-cpu");
    assert_eq!(Case::waiting(0.3, Running, 0.1).kind(), "round-trip");
    assert_eq!(Case::new(0.3, &[(Flushing, 7.0)]).kind(), "flush");
    assert_eq!(Case::new(0.0, &[(Cpu, 9.0), (Cpus, 1.0)]).by_url().kind(), "server-cpu");
    assert_eq!(Case::new(0.3, &[(FlushingForWrites, 7.0)]).kind(), "flush");
    let stalled = [(Flushing, 7.0), (ReplicationWait, 150.0), (WaitSamples, 30.0)];
    assert_eq!(Case::new(0.3, &stalled).kind(), "flush");
    let reading = |done: &mut Repetition| done.activity[0].nodes[0].disk_read_bytes = Some(1 << 30);
    assert_eq!(Case::waiting(0.3, DiskReadWait, 0.6).with(reading).kind(), "disk-read");
    let busy = |done: &mut Repetition| done.clients.busiest_thread_cpu_seconds = Some(9.0);
    assert_eq!(Case::waiting(0.9, Running, 0.1).with(busy).kind(), "client");
    let lost = Some(LostTime { starved_seconds: 5.0, throttled_seconds: 0.0, paused_seconds: 0.0 });
    assert_eq!(
        Case::waiting(0.3, Running, 0.1).with(|done| done.clients.lost = lost).kind(),
        "client"
    );
}

#[test]
fn a_saturated_cpu_explains_waits_for_the_log_and_not_those_for_a_row() {
    assert_eq!(Case::waiting(0.95, FlushWait, 0.8).kind(), "server-cpu");
    assert_eq!(Case::waiting(0.95, ReplicationWait, 0.8).kind(), "server-cpu");
    assert_eq!(Case::waiting(0.95, RowLockWait, 0.8).kind(), "lock");
}

#[test]
fn it_does_not_guess() {
    let sampled_twice = |done: &mut Repetition| {
        done.activity[0].counters.insert(WaitSamples, 2.0);
        done.mean_us = Some(100.0);
    };
    let only_reads = |done: &mut Repetition| {
        let kind = done.operations.remove("update").unwrap();
        done.operations.insert("read".into(), kind);
    };
    let mostly_reads = |done: &mut Repetition| {
        let kind = done.operations["update"].clone();
        done.operations.extend(["read", "find", "range"].map(|name| (name.into(), kind.clone())));
        done.mean_us = Some(250.0);
    };
    let mostly_other =
        |done: &mut Repetition| _ = done.activity[0].counters.insert(OtherWait, 80.0);
    for (why, case) in [
        (
            "too short",
            Case::waiting(0.9, RowLockWait, 0.9).with(|done| done.activity[0].seconds = 0.1),
        ),
        ("too few samples", Case::waiting(0.3, RowLockWait, 0.9).with(sampled_twice)),
        ("neither idle nor saturated", Case::waiting(0.78, Running, 0.1)),
        ("no wait is the most", Case::waiting(0.3, FlushWait, 0.3)),
        ("a wait without a kind", Case::waiting(0.1, OtherWait, 0.9)),
        ("pages from the kernel's cache", Case::waiting(0.3, DiskReadWait, 0.6)),
        ("a queue for a CPU that is not seen", Case::waiting(0.0, Running, 0.06).by_url()),
        ("a longer wait without a kind", Case::waiting(0.3, FlushWait, 0.45).with(mostly_other)),
        ("running on no CPU", Case::waiting(0.1, Running, 0.9)),
        (
            "a flush for which few wait",
            Case::new(0.75, &[(FlushingForWrites, 9.0)]).with(mostly_reads),
        ),
        ("flushes that are not seen", Case::new(0.3, &[])),
        ("another's flushes", Case::new(0.0, &[(Flushing, 9.0)]).by_url().with(only_reads)),
    ] {
        assert_eq!(case.kind(), "unknown", "{why}");
    }
}
