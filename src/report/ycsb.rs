//! A qualified case in the lines that YCSB prints.

use crate::analysis::{Entry, Performance};
use crate::model::one_line;

pub fn ycsb(entry: &Entry) -> String {
    let Some(total) = &entry.total else { return String::new() };
    let mut text = format!("[OVERALL], RunTime(ms), {:.0}\n", entry.measured_seconds() * 1e3);
    text += &format!("[OVERALL], Throughput(ops/sec), {}\n", total.per_second.mean);
    for (kind, Performance { latency, outcomes, .. }) in &entry.kinds {
        let mut lines = vec![("Operations", outcomes.attempted as f64)];
        if let Some((latency, (least, mean))) =
            latency.as_ref().zip(entry.least_and_mean_us(Some(kind)))
        {
            lines.extend([
                ("AverageLatency(us)", mean),
                ("MinLatency(us)", least as f64),
                ("MaxLatency(us)", latency.max as f64),
                ("50thPercentileLatency(us)", latency.p50 as f64),
                ("95thPercentileLatency(us)", latency.p95 as f64),
                ("99thPercentileLatency(us)", latency.p99 as f64),
            ]);
        }
        // Any other outcome would have cost the case its figures.
        let returns = [
            ("Return=OK", outcomes.acknowledged as f64),
            ("Return=REJECTED", outcomes.rejected as f64),
            ("Return=UNFINISHED", outcomes.unfinished as f64),
        ];
        lines.extend(returns.into_iter().filter(|(_, count)| *count > 0.0));
        let kind = one_line(kind).to_uppercase();
        text.extend(lines.iter().map(|(name, value)| format!("[{kind}], {name}, {value}\n")));
    }
    text
}
