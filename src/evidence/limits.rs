//! How large a run may be. `verify` refuses more, so no plan may lead to more.

use anyhow::{Result, ensure};

pub const LARGEST_FILE: u64 = 64 << 20;
pub const LARGEST_RUN: u64 = 4 << 30;
/// In a report or a site, with those of cohorts.
pub const MOST_RUNS: usize = 1000;
pub const MOST_FILES: usize = 100_000;
/// In memory, an object may take forty times its bytes. No file of ours is so dense as to reach
/// these below `LARGEST_FILE`.
const MOST_NESTS: usize = 500_000;
const MOST_VALUES: usize = 5_000_000;

pub fn check_length(bytes: u64) -> Result<()> {
    ensure!(bytes <= LARGEST_FILE, "is larger than {} MiB", LARGEST_FILE >> 20);
    Ok(())
}

/// Counts what parsing would build, and builds none of it.
pub fn check_density(json: &[u8]) -> Result<()> {
    let (mut nests, mut values) = (0, 0);
    let mut is_quoted = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, is_quoted) {
            (b'"', _) => is_quoted = !is_quoted,
            (b'\\', true) => _ = bytes.next(),
            (b'{' | b'[', false) => nests += 1,
            (b',', false) => values += 1,
            _ => {}
        }
    }
    ensure!(nests <= MOST_NESTS, "has more than {MOST_NESTS} objects and arrays");
    ensure!(nests + values <= MOST_VALUES, "has more than {MOST_VALUES} values");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_outside_strings_counts() {
        let nests = "[],".repeat(MOST_NESTS);
        assert!(check_density(format!(r#"["\"{nests}"]"#).as_bytes()).is_ok());
        assert!(check_density(format!(r#"["\\",{nests}0]"#).as_bytes()).is_err());
        assert!(check_density(format!("[{}0]", "0,".repeat(MOST_VALUES)).as_bytes()).is_err());
    }
}
