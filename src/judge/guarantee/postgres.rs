use crate::model::WriteGuarantee::{self, *};
use crate::model::{Server, Standbys};

const NAMES: &str = "synchronous_standby_names";
const BASIS: [&str; 4] = ["fsync", "full_page_writes", "synchronous_commit", NAMES];

pub fn promised(server: &Server, members: usize, standbys: &Standbys) -> (WriteGuarantee, String) {
    let (awaited, _) = synchronous_standbys(server.setting(NAMES));
    let mut basis = BASIS.map(|name| format!("{name}='{}'", server.setting(name))).join(", ");
    for (count, what) in [
        (standbys.unflushed, "standbys with fsync='off'"),
        (standbys.unseen, "standbys that --url does not name"),
        (standbys.subscribers, "logical subscribers that can confirm a commit"),
    ] {
        if awaited > 0 && count > 0 {
            basis += &format!(", {what}: {count}");
        }
    }
    let awaited = match (server.setting("fsync"), server.setting("synchronous_commit")) {
        ("on", "on" | "remote_apply") => awaited,
        ("on", "local" | "remote_write") => 0,
        _ => return (NotFlushed, basis),
    };
    // Those that flush nothing are the first to confirm.
    let flushed = awaited.saturating_sub(standbys.unflushed).saturating_sub(standbys.subscribers);
    let write = match WriteGuarantee::flushed_on(flushed.saturating_add(1), members) {
        _ if flushed > 0 && members > 1 && standbys.unseen > 0 => Unknown,
        write if server.setting("full_page_writes") == "on" => write,
        FlushedOnOne => FlushedMayTear,
        _ => ReplicatedMayTear,
    };
    (write, basis)
}

/// How many a commit waits for, and of which names. `[ANY | FIRST] n (names)` waits for n, and a
/// bare list for one. A user's setting is recorded without its names, as `n of …`.
pub fn synchronous_standbys(setting: &str) -> (usize, Vec<String>) {
    if let Some(count) = setting.split_once(" of ").and_then(|(count, _)| count.parse().ok()) {
        return (count, Vec::new());
    }
    let counted = setting.split_once('(').and_then(|(head, list)| {
        let count = head.split_whitespace().last()?.parse().ok()?;
        Some((count, list.trim_end().strip_suffix(')')?))
    });
    let (count, list) = counted.unwrap_or((usize::from(!setting.trim().is_empty()), setting));
    let name = |name: &str| name.trim().trim_matches('"').to_lowercase();
    (count, list.split(',').map(name).filter(|name| !name.is_empty()).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_lose_their_quotes_and_their_case() {
        assert_eq!(super::synchronous_standbys(r#"FIRST 1 (A, "b c") "#).1, ["a", "b c"]);
    }
}
