//! Finding things by the name that a person typed, and showing text that others wrote.

use anyhow::ensure;

const LONGEST_NAME: usize = 60;

/// A target's name is also that of its folder, beside the run's own files.
pub fn check_target_name(name: &str) -> anyhow::Result<()> {
    let lower = name.to_lowercase();
    let is_taken = ["images", "scripts", "progress"].contains(&lower.as_str())
        || [".json", ".sig", ".pub", ".next"].iter().any(|end| lower.ends_with(end));
    ensure!(
        name.len() <= LONGEST_NAME
            && name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || " @._=+-".contains(c)),
        "a name begins with a letter or a digit, and has up to {LONGEST_NAME} of those, spaces and @._=+-"
    );
    ensure!(!is_taken, "a run has a file of its own with a name like {name}");
    Ok(())
}

/// Finds `typed` among `items`, ignoring letter case and outer spaces, or offers the nearest name.
pub fn lookup<'a, T>(
    what: &str,
    typed: &str,
    items: &'a [T],
    name: impl Fn(&'a T) -> &'a str,
) -> Result<&'a T, String> {
    let wanted = typed.trim().to_lowercase();
    if let Some(item) = items.iter().find(|item| name(item).to_lowercase() == wanted) {
        return Ok(item);
    }
    // What was typed in the wrong place may be a connection string.
    let shown = if wanted.contains(['@', '=']) { "…" } else { typed.trim() };
    let shown: String = printable(shown).chars().take(60).collect();
    let names: Vec<&str> = items.iter().map(name).collect();
    let lower = shown.to_lowercase();
    // The first knows a name from its beginning, and the second from letters that were swapped.
    let likeness = |name: &str| {
        strsim::jaro_winkler(name, &lower) + strsim::normalized_damerau_levenshtein(name, &lower)
    };
    let nearest = names.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let hint = nearest.map(|name| format!("; did you mean `{name}`? Known: {}", names.join(", ")));
    Err(format!("unknown {what} `{shown}`{}", hint.unwrap_or_default()))
}

/// Whether a character may drive a terminal, turn or break a line, or carry text that nobody sees.
/// The joiners, which some scripts and emoji need, do none of that.
pub fn is_unprintable(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{feff}' | '\u{fff9}'..='\u{fffb}'
            | '\u{e0000}'..='\u{e007f}')
}

/// Replaces the unprintable characters other than line feeds.
pub fn printable(text: &str) -> String {
    let replace = |c: char| match c {
        '\n' => c,
        '\t' => ' ',
        _ if is_unprintable(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    super::revealed(text).chars().map(replace).collect()
}

/// Like [`printable`], for text that must also stay on one line.
pub fn one_line(text: &str) -> String {
    printable(text).replace('\n', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAMES: [&str; 3] = ["postgres", "sqlite", "redis"];

    #[test]
    fn letter_case_and_spaces_do_not_matter() {
        assert_eq!(lookup("target", " SQLite ", &NAMES, |n| n), Ok(&"sqlite"));
    }

    #[test]
    fn a_misspelling_gets_the_nearest_name() {
        let error = lookup("target", "postgress", &NAMES, |n| n).unwrap_err();
        assert!(error.contains("did you mean `postgres`"), "{error}");
    }

    #[test]
    fn a_misplaced_url_is_not_repeated() {
        let error = lookup("target", "postgres://u:hunter2@h", &NAMES, |n| n).unwrap_err();
        assert!(!error.contains("hunter2"), "{error}");
    }

    #[test]
    fn escape_sequences_are_defused() {
        assert_eq!(one_line("a\x1b[2J\nb"), "a\u{fffd}[2J b");
    }
}
