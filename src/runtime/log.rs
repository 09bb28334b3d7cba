//! What is kept of a node's log: its start, which says what ran, and its end, which says how it went.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// The bytes of each end. A log of up to twice as many is kept whole.
pub const KEPT: usize = 512 << 10;
const MARK: &str = "[dbassay: this log is longer than 1 MiB, and its middle is cut out here]\n";

/// Keeps only whole lines, since half of a name would not be known for one and taken out.
pub fn cut(start: &[u8], end: &[u8]) -> String {
    let start = String::from_utf8_lossy(&start[..start.len().min(KEPT)]);
    let end = String::from_utf8_lossy(&end[end.len().saturating_sub(KEPT)..]);
    let start = &start[..start.rfind('\n').map_or(0, |at| at + 1)];
    [start, MARK, end.split_once('\n').map_or("", |(_, lines)| lines)].concat()
}

pub fn of_file(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    if length <= 2 * KEPT as u64 {
        return Ok(String::from_utf8_lossy(&fs::read(path)?).into());
    }
    let mut start = vec![0; KEPT];
    let mut end = vec![0; KEPT];
    file.read_exact_at(&mut start, 0)?;
    file.read_exact_at(&mut end, length - KEPT as u64)?;
    Ok(cut(&start, &end))
}
