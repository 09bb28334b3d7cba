//! The pieces of Markdown.

use super::table::Table;
use crate::model::one_line;

pub fn list(heading: &str, items: Vec<String>) -> Option<String> {
    (!items.is_empty()).then(|| format!("{heading}\n\n{}", items.join("\n")))
}

pub fn table(table: &Table) -> String {
    // Markdown drops the spaces that set a kind of operation under its target.
    let cell = |cell: &String| {
        cell.strip_prefix("  ").map_or(text(cell), |kind| format!("· {}", text(kind)))
    };
    let line =
        |row: &Vec<String>| format!("| {} |", Vec::from_iter(row.iter().map(cell)).join(" | "));
    let mut lines: Vec<String> = table.cells().iter().map(line).collect();
    if let Some(first) = table.0.first() {
        lines.insert(1, format!("|{}", "---|".repeat(first.len())));
    }
    lines.join("\n")
}

/// Text that stays text, on one line.
pub fn text(text: &str) -> String {
    let escape = |c: char| match c {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '#' | '~' | '$' | '!' => format!("\\{c}"),
        _ => c.to_string(),
    };
    one_line(text).chars().map(escape).collect()
}
