//! Whether a policy's regular expression could match a namespace's name.
//!
//! The server would tell only once the queue is there, and by then the policy has acted. So this
//! follows the plain parts of a pattern, and takes whatever else it meets for a match.

use std::iter::Peekable;
use std::str::Chars;

/// The rest of a name is hexadecimal digits and underscores.
const START: &str = "dbassay_";

/// One bit for each place in the name that a match can have reached.
type Places = u64;

pub fn may_match(pattern: &str) -> bool {
    let mut rest = pattern.chars().peekable();
    // The length bounds the depth of the groups.
    pattern.len() > 1000 || alternatives(&mut rest, Places::MAX) != Some(0)
}

/// Reads up to the end of the group. None for a construct that is not known here.
fn alternatives(rest: &mut Peekable<Chars>, from: Places) -> Option<Places> {
    let mut reached = 0;
    let mut now = from;
    while let Some(next) = rest.next().filter(|next| *next != ')') {
        let after = match next {
            '|' => {
                reached |= now;
                now = from;
                continue;
            }
            '^' => now & 1,
            '$' => now & (Places::MAX << START.len()),
            '.' => now << 1,
            '(' if rest.next_if_eq(&'?').is_some() && rest.next() != Some(':') => return None,
            '(' => alternatives(rest, now)?,
            '[' => {
                let class: String = rest.by_ref().take_while(|c| *c != ']').collect();
                let is_plain = !class.contains('[') && !class.ends_with(['\\', '^']);
                (is_plain && !class.is_empty()).then_some(now << 1)?
            }
            '\\' => match rest.next()? {
                'd' | 'w' => now << 1,
                other if other.is_alphanumeric() => return None,
                other => literal(other, now),
            },
            '*' | '+' | '?' | '{' => return None,
            other => literal(other, now),
        };
        let onwards = Places::MAX.checked_shl(after.trailing_zeros()).unwrap_or(0);
        now = match rest.next_if(|c| "*+?".contains(*c)) {
            Some('*') => now | onwards,
            Some('+') => onwards,
            Some(_) => now | after,
            None => after,
        };
    }
    Some(reached | now)
}

fn literal(letter: char, from: Places) -> Places {
    let in_start: Places = START.match_indices(letter).map(|(at, _)| 1 << at).sum();
    let may_follow = "0123456789abcdef_".contains(letter);
    (from & (in_start | if may_follow { Places::MAX << START.len() } else { 0 })) << 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_cleared_only_if_it_cannot_match() {
        let matching = r". .* ^ ^db ssay_2 ^(?!amq\.).* (?i)^DB ^x|^d ^(orders\.)?db ^\w+$ ^[a-z]+_\d
            ^x*d ^x{0}d ^[]d] ^[[:alpha:]]b ^\x64 _1$ ^(?:x|d)+.*f ^[^]x]b ^d+?b";
        for pattern in matching.split_whitespace().chain([""]) {
            assert!(may_match(pattern), "{pattern}");
        }
        let others = r"^fed\. orders ^(orders|billing)\..* .*\.dlq$ ^$ ^[a-z]+-\d+ ^ab|^cd ^db$";
        for pattern in others.split_whitespace() {
            assert!(!may_match(pattern), "{pattern}");
        }
    }
}
