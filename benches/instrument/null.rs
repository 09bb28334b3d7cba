//! The harness alone, on two cores against one.

use anyhow::Result;

use crate::bench::Bench;
use crate::pairs;

pub fn compare(bench: &Bench) -> Result<()> {
    let sizes = format!("--records {} --operations {}", bench.size * 2, bench.size * 20);
    let both = bench.cpus.join(",");
    let on = |cpus| bench.dbassay(cpus, "null", "read-update-95", &sizes);
    let two = || on(&both);
    let one = || on(&bench.cpus[0]);
    pairs::compare(
        "null, 95% reads, 16 clients",
        bench.pairs,
        &[("one core", &one), ("two cores", &two)],
    )
}
