//! Refuses a secret in what a run publishes of its user's input: settings, variables, scripts
//! and the label. No message here repeats what it found.

use anyhow::{Result, bail, ensure};

use crate::model::{INVENTORY, MARKS, Scripts};
use crate::workload::sql::{dollar_tag, name_length, texts};

const PUBLISHED: &str = "would be published with the results";
/// A token that serves as a password can be long.
const LONGEST_LOGIN: usize = 4096;
/// Anywhere in a name.
const WORDS: [&str; 4] = ["password", "passwd", "passphrase", "secret"];
/// At the end of a name, whose hyphens and dots count as underscores.
const ENDS: [&str; 14] = [
    "pass",
    "pwd",
    "token",
    "auth",
    "conninfo",
    "dsn",
    "credential",
    "credentials",
    "cookie",
    "apikey",
    "api_key",
    "access_key",
    "private_key",
    "account_key",
];
const SWITCHES: [&str; 7] = ["on", "off", "yes", "no", "true", "false", "none"];
/// Each begins a secret, whatever it is called.
const BEGINNINGS: [&str; 3] = ["private key-----", "bearer ", "authorization: basic "];

pub fn check_setting(name: &str, value: &str) -> Result<()> {
    // Nothing tells a command's key from its other arguments.
    let has_arguments = name.to_lowercase().ends_with("command") && value.contains([' ', '=']);
    let is_secret = holds_secret(name, value) && !name.eq_ignore_ascii_case("password_encryption");
    // In Redis, `user` defines an account with its password.
    let defines_user = name.eq_ignore_ascii_case("user");
    ensure!(
        !(has_arguments || is_secret || defines_user || has_secret(value)),
        "{name} may hold a secret, which {PUBLISHED}"
    );
    Ok(())
}

pub fn check_label(option: &str, label: &str) -> Result<()> {
    let longest = INVENTORY.bounds.label_characters;
    ensure!(label.chars().count() <= longest, "{option} has at most {longest} characters");
    ensure!(!has_secret(label), "{option} seems to hold a secret, which {PUBLISHED}");
    Ok(())
}

pub fn check_scripts(scripts: &Scripts) -> Result<()> {
    for (name, value) in &scripts.defines {
        ensure!(
            !holds_secret(name, value) && !has_secret(value),
            "--define {name} may hold a secret, which {PUBLISHED}; if it is none, rename it"
        );
    }
    let setup = scripts.setup.iter().filter(|setup| setup.private_sha256.is_none());
    for script in scripts.files.iter().chain(setup) {
        // What was signed would not be what ran.
        ensure!(!script.text.contains(MARKS), "{} has a Unicode noncharacter", script.name);
        let forms = [script.text.clone(), filled(&script.text, scripts)];
        if let Some(line) = forms.iter().find_map(|sql| secret_line(sql)) {
            bail!(
                "{}, line {line}: this seems to be a secret, and the script {PUBLISHED}; set it \
                 on the server beforehand or, if it is none, compute it, as in lower('x')",
                script.name
            );
        }
    }
    Ok(())
}

/// With the beginning of each defined value in its variable's place. The lines stay as they are.
fn filled(sql: &str, scripts: &Scripts) -> String {
    let mut pieces = sql.split(':');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |sql, piece| {
        let (name, rest) = piece.split_at(name_length(piece));
        match scripts.defines.get(name) {
            Some(value) => sql + &format!("{value:.40}").replace('\n', " ") + rest,
            None => sql + ":" + piece,
        }
    })
}

/// By its name. A name that often means something else may still hold a switch or a count.
fn holds_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase().replace(['-', '.'], "_");
    let is_plain = SWITCHES.contains(&&*value.to_lowercase()) || value.parse::<u8>().is_ok();
    WORDS.iter().any(|word| name.contains(word))
        || ENDS.iter().any(|end| name.ends_with(end)) && !name.ends_with("bypass") && !is_plain
}

fn has_secret(text: &str) -> bool {
    find_secret(&text.to_ascii_lowercase(), |_| true).is_some()
}

fn secret_line(sql: &str) -> Option<usize> {
    let texts = texts(sql);
    let is_text = |at| {
        let next = texts.get(texts.partition_point(|text| text.end <= at));
        next.is_some_and(|text| text.contains(&at))
    };
    find_secret(&sql.to_ascii_lowercase(), is_text).map(|at| sql[..at].matches('\n').count() + 1)
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// Where the first is, in lower case. Outside strings and comments, `name=value` is only SQL.
fn find_secret(all: &str, is_text: impl Fn(usize) -> bool) -> Option<usize> {
    let mut at = 0;
    for piece in all.split_inclusive(|c| !is_word(c)) {
        let word = piece.trim_end_matches(|c| !is_word(c));
        let here = &all[at..];
        let rest = &here[word.len()..];
        let is_begun =
            BEGINNINGS.iter().any(|start| here.strip_prefix(start).is_some_and(is_value));
        if is_text(at) && (is_begun || !word.is_empty() && is_assigned(word, rest))
            || WORDS.iter().any(|secret| word.ends_with(secret)) && is_literal(word, rest)
            || rest.strip_prefix("://").is_some_and(has_login)
        {
            return Some(at);
        }
        at += piece.len();
    }
    None
}

/// Whether text begins with a value, and not with a variable or nothing.
fn is_value(text: &str) -> bool {
    text.starts_with(|c: char| !":'\" ".contains(c))
}

/// `name=value`, `name: value`, or the same in JSON.
fn is_assigned(name: &str, rest: &str) -> bool {
    // As in "second pass: warm".
    let is_prose = name == "pass" && rest.starts_with(": ");
    let value = rest.trim_start_matches(['"', ' ']).strip_prefix(['=', ':']);
    value.map(|value| value.trim_start_matches([' ', '"', '\''])).is_some_and(|value| {
        let first = value.split([' ', '\n', ',', ';', '=', ':', '&', '"', '\'']).next();
        !is_prose && is_value(value) && holds_secret(name, first.unwrap_or_default())
    })
}

/// `PASSWORD 'value'`, or `= 'value'` after any such word.
fn is_literal(word: &str, rest: &str) -> bool {
    let is_keyword = word == "password" && !rest.starts_with('\'');
    let rest = rest.trim_start();
    let value = rest.strip_prefix('=').or(Some(rest).filter(|_| is_keyword));
    value.map(|value| value.trim_start_matches(['>', ' ', 'e'])).is_some_and(|value| {
        // Within another string, each quote is doubled.
        let doubled = value.strip_prefix("''").filter(|value| value.starts_with(is_word));
        let plain = value.strip_prefix(dollar_tag(value).unwrap_or("'"));
        doubled.or(plain).is_some_and(is_value)
    })
}

/// `user:password@`, at the beginning of what follows a URL's scheme.
fn has_login(rest: &str) -> bool {
    let url: String =
        rest.chars().take(LONGEST_LOGIN).take_while(|c| !" \n'\"".contains(*c)).collect();
    url.rsplit_once('@')
        .is_some_and(|(login, _)| login.split('/').next().is_some_and(|user| user.contains(':')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_in_sql_and_ordinary_statements_are_not() {
        for sql in [
            "ALTER ROLE a PASSWORD\n 'x';",
            "CREATE USER a ENCRYPTED PASSWORD E'x'",
            "CREATE USER MAPPING FOR a SERVER s OPTIONS (user 'a', password 'x')",
            "SELECT dblink('host=h password=x', 'SELECT 1')",
            "SELECT df.http('https://a:x@h/', 'GET')",
            "SELECT df.http('https://h/?api_key=x', 'GET')",
            r#"SELECT f('{"Authorization": "Bearer x"}')"#,
            "UPDATE users SET user_password = 'x'",
            "-- the shop's replica\nSELECT dblink_connect('host=h password=x')",
            "SELECT dblink_connect($$host=h password=x$$)",
            "CREATE ROLE a PASSWORD $p$x$p$",
            r#"SELECT f('{"X-Api-Key": "x"}')"#,
            "DO $$ BEGIN PERFORM f($a$token=x$a$); EXECUTE 'SELECT 1'; END $$",
            "SELECT f('ALTER ROLE a PASSWORD ''x''')",
            "SELECT 1 /* password: x */",
            "COPY t FROM stdin;\n1\thost=h password=x\n\\.\n",
        ] {
            assert!(secret_line(sql).is_some(), "{sql}");
        }
        for sql in [
            "CREATE TABLE users (password text, token text)",
            "UPDATE users SET password = md5(:n), token=token+1 WHERE password = ':old'",
            "SELECT body -> 'password' FROM t WHERE token = 'the' AND kind = 'secret'",
            "SELECT 'http://h:80/a', 'a@b'",
            "-- a user's session\nSELECT 1 FROM sessions WHERE token = md5(:n) AND password = ''",
            "DO $f$ BEGIN UPDATE t SET password = new_one; END $f$; UPDATE t SET token = $1",
            "SELECT df.start('UPDATE t SET token = id')",
            "COPY t FROM stdin;\nit's\n\\.\nUPDATE t SET token = id",
        ] {
            assert_eq!(secret_line(sql), None, "{sql}");
        }
    }

    #[test]
    fn a_switch_a_count_and_prose_are_no_secrets() {
        for label in ["second pass: warm cache", "cache bypass=all", "auth=off, pass=2"] {
            assert!(check_label("--label", label).is_ok(), "{label}");
        }
        assert!(["pass=hunter2", "auth: hunter2", "password=1"].into_iter().all(has_secret));
    }

    #[test]
    fn a_setting_is_judged_by_its_name_and_its_value() {
        let passes = |name, value| check_setting(name, value).is_ok();
        assert!(passes("archive_command", "/bin/true") && passes("password_encryption", "md5"));
        assert!(!passes("archive_command", "upload -k x %p") && !passes("PrimaryAuth", "x"));
        assert!(!passes("log_line_prefix", "redis://:x@h") && !passes("tls-key-file-pass", "x"));
    }
}
