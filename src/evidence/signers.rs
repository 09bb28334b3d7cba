//! The keys that an auditor trusts, in ssh-keygen's ALLOWED SIGNERS format.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use ssh_key::PublicKey;

use super::disk::read_small;
use super::key::{Key, NAMESPACE};

/// Each Ed25519 key that may sign results, with its principals.
pub struct Signers(Vec<(String, PublicKey)>);

impl Signers {
    pub fn read(path: &Path) -> Result<Signers> {
        read_small(path)
            .and_then(|text| Signers::parse(&text))
            .with_context(|| format!("cannot use {} as allowed signers", path.display()))
    }

    pub fn only(key: &Key) -> Signers {
        Signers(vec![("the signing key".into(), key.public())])
    }

    fn parse(text: &str) -> Result<Signers> {
        let lines = (1..).zip(text.lines().map(str::trim));
        let mut signers = Vec::new();
        for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            signers.extend(entry(line).with_context(|| format!("line {number}"))?);
        }
        ensure!(
            !signers.is_empty(),
            "no line allows an Ed25519 key to sign for {NAMESPACE} (lines end in LF or CRLF)"
        );
        Ok(Signers(signers))
    }

    pub fn principal(&self, key: &PublicKey) -> Option<&str> {
        let found = self.0.iter().find(|(_, allowed)| allowed.key_data() == key.key_data());
        found.map(|(principal, _)| principal.as_str())
    }
}

/// `PRINCIPALS [OPTIONS] TYPE KEY`, or a public key as it stands in a `.pub` file.
fn entry(line: &str) -> Result<Option<(String, PublicKey)>> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let key_at = |at: usize| PublicKey::from_openssh(&words.get(at..at + 2)?.join(" ")).ok();
    let (at, key) = (0..words.len())
        .find_map(|at| Some((at, key_at(at)?)))
        .context("it is not `NAME ssh-ed25519 KEY`")?;
    if !key.algorithm().is_ed25519() {
        return Ok(None);
    }
    let head = shlex::split(&words[..at].join(" ")).context("a quote is not closed")?;
    for option in head.iter().skip(1) {
        match option.split_once('=') {
            Some((name, list))
                if name.eq_ignore_ascii_case("namespaces") && !list.contains(['=', '!']) =>
            {
                if !list.split(',').any(|namespace| [NAMESPACE, "*"].contains(&namespace)) {
                    return Ok(None);
                }
            }
            // Passing over a restriction would trust more than was meant.
            _ => bail!("the only option that is supported is namespaces=\"NAME,…\""),
        }
    }
    let principals = head.into_iter().next().unwrap_or("an allowed key".into());
    ensure!(
        !principals.split(',').any(|name| name.starts_with(['!', '@'])),
        "`!NAME` and markers such as `@revoked` are not supported; remove every line with that key"
    );
    Ok(Some((principals, key)))
}

#[cfg(test)]
mod tests {
    use ssh_key::private::Ed25519Keypair;

    use super::*;

    fn principal(template: &str) -> Result<Option<String>> {
        let key = |seed| PublicKey::from(Ed25519Keypair::from_seed(&[seed; 32]).public);
        let text =
            template.replace("KEY", &key(1).to_openssh()?).replace("OTHER", &key(2).to_openssh()?);
        Ok(Signers::parse(&text)?.principal(&key(1)).map(String::from))
    }

    #[test]
    fn a_key_is_found_however_the_file_was_typed() {
        for text in [
            "ci KEY",
            "# keys\r\n\r\nx OTHER\r\n  ci\t NameSpaces=\"git,dbassay\"  KEY it's ours \r\n",
        ] {
            assert_eq!(principal(text).unwrap().as_deref(), Some("ci"));
        }
        assert!(principal("KEY").unwrap().is_some());
    }

    #[test]
    fn a_restriction_is_never_passed_over() {
        for text in ["ci OTHER", "x OTHER\n# ci KEY", "x OTHER\nci namespaces=\"git\" KEY"] {
            assert_eq!(principal(text).unwrap(), None);
        }
        for text in
            ["ci valid-before=\"20200101\" KEY", "ci namespaces=\"*,!dbassay\" KEY", "nonsense", ""]
        {
            assert!(principal(text).is_err(), "{text}");
        }
    }
}
