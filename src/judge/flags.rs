//! The conditions that follow a qualified case's figures.

use super::client;
use super::records::writes;
use super::repetition::check_lag;
use crate::model::*;

pub fn flags(record: &CellRecord, result: &CaseResult) -> Vec<Flag> {
    let limits = &Inventory::of_method(result.method_version).flags;
    let parameters = &result.parameters;
    let ceiling = result.search.as_ref().and_then(Search::ceiling).map(|trial| &trial.repetition);
    // A fault has no speed for the client or a short window to spoil.
    let timed = result.repetitions.iter().chain(ceiling).filter(|done| done.fault.is_none());
    let windows: Vec<_> = timed.filter_map(|r| Some((r.seconds.measure?, r))).collect();

    let is_busy = windows.iter().any(|(_, done)| client::is_busy(done, limits));
    // An embedded database works in the client's threads, so their being busy says nothing.
    let is_bound = is_busy && record.runtime != Some(Mode::Embedded)
        || ceiling.is_some_and(|trial| check_lag(trial, parameters).is_err());
    let is_starved = windows.iter().any(|(_, done)| client::is_starved(done, limits));
    let is_short = windows.iter().any(|(seconds, _)| *seconds < limits.short_window_seconds);

    // Before method 3 the build's profile was not recorded, and a workload that might have written
    // counted as writing. Only there does a stated flag stand for its fact.
    let stated_then = |flag| result.method_version < 3 && result.flags.contains(&flag);
    let is_debug = result.provenance.build_profile.as_deref() == Some("debug")
        || stated_then(Flag::DebugBuild);
    let has_written = result.repetitions.iter().any(|done| writes(done, parameters))
        || stated_then(Flag::DiskDrift);
    let flush_rate = |probe: &Option<Probe>| probe.as_ref()?.flushes_per_second;
    let flush_rates = flush_rate(&result.probe_before).zip(flush_rate(&result.probe_after));
    let has_drifted =
        flush_rates.is_some_and(|(a, b)| (a / b).max(b / a) > limits.disk_drift_ratio);

    let all = [
        (Flag::ClientBound, is_bound),
        (Flag::ClientStarved, is_starved),
        (Flag::Driver, record.target_file.is_some() && !windows.is_empty()),
        (Flag::DiskDrift, has_written && has_drifted),
        (Flag::Tmpfs, record.is_in_memory()),
        (Flag::DebugBuild, is_debug),
        (Flag::DebugServer, record.server.as_ref().is_some_and(|server| server.debug_build)),
        (Flag::Emulated, record.machine.emulated),
        (Flag::ShortWindow, is_short),
        (Flag::Tuned, record.tuning.is_some()),
        (Flag::Unchecked, parameters.scripts.as_ref().is_some_and(|user| !user.files.is_empty())),
        (Flag::NoDatabase, record.database() == "null"),
    ];
    all.into_iter().filter_map(|(flag, is_raised)| is_raised.then_some(flag)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn raised(change: impl Fn(&mut CellRecord, &mut CaseResult)) -> Vec<Flag> {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1/postgres/doc-rf3");
        let read = |name| std::fs::read(format!("{folder}/{name}.json")).unwrap();
        let mut record: CellRecord = serde_json::from_slice(&read("cell")).unwrap();
        let mut result: CaseResult = serde_json::from_slice(&read("mixed-crud")).unwrap();
        result.probe_after = result.probe_before.clone();
        result.flags.clear();
        result
            .repetitions
            .iter_mut()
            .for_each(|repetition| repetition.seconds.measure = Some(60.0));
        change(&mut record, &mut result);
        flags(&record, &result)
    }

    fn drift(result: &mut CaseResult) {
        *result.probe_after.as_mut().unwrap().flushes_per_second.as_mut().unwrap() /= 3.0;
    }

    #[test]
    fn each_condition_raises_its_flag() {
        assert_eq!(raised(|_, _| {}), []);
        assert_eq!(
            raised(|_, r| r.repetitions[0].clients.busiest_thread_cpu_seconds = Some(55.0)),
            [Flag::ClientBound]
        );
        let stopped_by_the_client = |_: &mut CellRecord, result: &mut CaseResult| {
            let mut repetition = result.repetitions[0].clone();
            repetition.clients.busiest_thread_cpu_seconds = Some(55.0);
            let trials = vec![RateTrial { rate: 2000, holds: false, repetition }];
            result.search = Some(Search { rate: Some(1900), trials });
        };
        assert_eq!(raised(stopped_by_the_client), [Flag::ClientBound]);
        let lost = |starved_seconds, throttled_seconds, paused_seconds| {
            let lost = Some(LostTime { starved_seconds, throttled_seconds, paused_seconds });
            raised(|_, r| r.repetitions[0].clients.lost = lost)
        };
        assert_eq!(lost(3.0, 2.0, 0.0), []);
        assert_eq!([lost(3.0, 4.0, 0.0), lost(0.0, 0.0, 1.0)], [[Flag::ClientStarved]; 2]);
        assert_eq!(raised(|_, r| drift(r)), [Flag::DiskDrift]);
        assert_eq!(raised(|c, _| c.filesystem = Some("tmpfs".into())), [Flag::Tmpfs]);
        assert_eq!(
            raised(|c, _| c.server.as_mut().unwrap().debug_build = true),
            [Flag::DebugServer]
        );
        let debug = Some("debug".to_owned());
        assert_eq!(raised(|_, r| r.provenance.build_profile = debug.clone()), [Flag::DebugBuild]);
        assert_eq!(raised(|c, _| c.target = "null-baseline".into()), [Flag::NoDatabase]);
        assert_eq!(raised(|c, _| c.machine.emulated = true), [Flag::Emulated]);
        assert_eq!(
            raised(|_, r| r.repetitions[1].seconds.measure = Some(9.0)),
            [Flag::ShortWindow]
        );
    }

    #[test]
    fn a_driver_counts_as_part_of_the_client() {
        let driven = |cpu_seconds| {
            raised(|record, result| {
                let (sha256, driver_sha256) = Default::default();
                record.target_file =
                    Some(TargetFile { sha256, driver_sha256, server_sha256: None });
                let done = &mut result.repetitions[0];
                done.driver = Some(DriverUse { hop_us: 20, hops_per_second: 5e4, cpu_seconds });
                done.clients.busiest_thread_cpu_seconds = Some(10.0);
                done.clients.lost = Some(LostTime {
                    starved_seconds: 20.0,
                    throttled_seconds: 0.0,
                    paused_seconds: 0.0,
                });
            })
        };
        assert_eq!(driven(Some(20.0)), [Flag::Driver]);
        assert_eq!(driven(Some(45.0)), [Flag::ClientBound, Flag::Driver]);
        assert_eq!(driven(Some(5.0)), [Flag::ClientStarved, Flag::Driver]);
    }

    #[test]
    fn drift_does_not_concern_a_case_that_only_reads() {
        let only_reads = |_: &mut CellRecord, result: &mut CaseResult| {
            for repetition in &mut result.repetitions {
                repetition.operations.retain(|kind, _| kind == "read");
            }
            drift(result);
        };
        assert_eq!(raised(only_reads), []);
    }
}
