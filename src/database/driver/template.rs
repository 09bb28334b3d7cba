//! How a target file starts a node: words with placeholders, such as `--port={port}`.

use anyhow::{Error, Result};

use crate::model::lookup;
use crate::runtime::{Node, Slot};

const PLACEHOLDERS: [&str; 12] = [
    "name",
    "host",
    "listen",
    "port",
    "peer_port",
    "spare_port",
    "folder",
    "password",
    "memory_mb",
    "nodes",
    "peers",
    "first",
];

#[derive(Default, serde::Serialize)]
pub struct NodeTemplate {
    pub program: &'static str,
    pub arguments: Vec<String>,
    /// Further ones for each of three nodes, and then for all but the first.
    pub cluster_arguments: Vec<String>,
    pub join_arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub files: Vec<(&'static str, String)>,
    /// How `{peers}` and `{first}` write a node.
    pub peer: String,
}

/// The text in pieces, each with the word in braces that follows it. Other braces are text, as are
/// a shell's `${name}` and those of JSON.
fn pieces(text: &str) -> Vec<(&str, Option<&str>)> {
    let mut all = Vec::new();
    let mut done = 0;
    for (at, _) in text.match_indices('{').filter(|(at, _)| !text[..*at].ends_with('$')) {
        let rest = &text[at + 1..];
        let length = rest.find(|c: char| !c.is_ascii_alphabetic() && c != '_').unwrap_or(0);
        if length > 0 && rest[length..].starts_with('}') {
            all.push((&text[done..at], Some(&rest[..length])));
            done = at + length + 2;
        }
    }
    all.push((&text[done..], None));
    all
}

impl NodeTemplate {
    fn texts(&self) -> impl Iterator<Item = &String> {
        let words =
            self.arguments.iter().chain(&self.cluster_arguments).chain(&self.join_arguments);
        let values = self.environment.iter().map(|(_, value)| value);
        words.chain(values).chain(self.files.iter().map(|(_, content)| content))
    }

    /// Refuses a placeholder that does not exist. A peer cannot hold the peers.
    pub fn check(&self) -> Result<()> {
        let all = self.texts().map(|text| (text, &PLACEHOLDERS[..]));
        for (text, known) in all.chain([(&self.peer, &PLACEHOLDERS[..10])]) {
            for word in pieces(text).into_iter().filter_map(|(_, word)| word) {
                lookup("placeholder", word, known, |name| name).map_err(Error::msg)?;
            }
        }
        Ok(())
    }

    pub fn uses_memory(&self) -> bool {
        self.texts().chain([&self.peer]).any(|text| text.to_lowercase().contains("{memory_mb}"))
    }

    pub fn nodes(&self, slots: &[Slot], password: &str, memory_mb: &str) -> Vec<Node> {
        let values = Values { slots, password, memory_mb, peer: &self.peer };
        let node = |(place, slot): (usize, &Slot)| {
            let fill = |text: &String| values.fill(text, slot);
            let clustered = self.cluster_arguments.iter().filter(|_| slots.len() > 1);
            let joining = self.join_arguments.iter().filter(|_| place > 0);
            let arguments = self.arguments.iter().chain(clustered).chain(joining).map(fill);
            let files = self.files.iter().map(|(name, content)| (*name, fill(content)));
            let environment =
                self.environment.iter().map(|(name, value)| (name.clone(), fill(value)));
            Node {
                environment: environment.collect(),
                ..Node::new(self.program, arguments.collect(), files.collect())
            }
        };
        slots.iter().enumerate().map(node).collect()
    }
}

struct Values<'a> {
    slots: &'a [Slot],
    password: &'a str,
    memory_mb: &'a str,
    peer: &'a str,
}

impl Values<'_> {
    /// In one pass, so that a value with braces stays as it is.
    fn fill(&self, text: &str, slot: &Slot) -> String {
        let value = |word: &str| match word.to_lowercase().as_str() {
            "name" => slot.name.clone(),
            "host" => slot.address.ip().to_string(),
            "listen" => slot.listen.to_string(),
            "port" => slot.address.port().to_string(),
            "peer_port" => slot.peer_port.to_string(),
            "spare_port" => slot.spare_ports[0].to_string(),
            "folder" => slot.folder.display().to_string(),
            "password" => self.password.into(),
            "memory_mb" => self.memory_mb.into(),
            "nodes" => self.slots.len().to_string(),
            "peers" => {
                Vec::from_iter(self.slots.iter().map(|of| self.fill(self.peer, of))).join(",")
            }
            "first" => self.fill(self.peer, &self.slots[0]),
            _ => unreachable!("the template was checked"),
        };
        let filled = |(text, word): (&str, Option<&str>)| {
            text.to_owned() + &word.map(value).unwrap_or_default()
        };
        pieces(text).into_iter().map(filled).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::node_name;

    fn template(words: &[&str]) -> NodeTemplate {
        NodeTemplate {
            arguments: words.iter().map(ToString::to_string).collect(),
            cluster_arguments: vec!["{peers}".into()],
            join_arguments: vec!["{first}".into()],
            peer: "{name}:{peer_port}".into(),
            ..NodeTemplate::default()
        }
    }

    #[test]
    fn each_node_gets_its_own_values_and_other_braces_stay() {
        let slot = |node: usize| Slot {
            name: node_name(node),
            address: ([10, 0, 0, node as u8], 70).into(),
            listen: [0; 4].into(),
            peer_port: 80 + node as u16,
            spare_ports: [0; 2],
            folder: "/a {port}".into(),
        };
        let template = template(&["{Host}:{port}{folder}", r#"${x} {"a":{nodes}} {} {é"#]);
        template.check().unwrap();
        let words = |count, node: usize| {
            let slots = Vec::from_iter((0..count).map(slot));
            template.nodes(&slots, "", "")[node].arguments.join("|")
        };
        assert_eq!(words(1, 0), r#"10.0.0.0:70/a {port}|${x} {"a":1} {} {é"#);
        assert!(words(3, 0).ends_with("é|n1:80,n2:81,n3:82"));
        assert!(words(3, 2).starts_with("10.0.0.2:70") && words(3, 2).ends_with("n3:82|n1:80"));
    }

    #[test]
    fn a_misspelt_or_circular_placeholder_is_refused() {
        assert!(template(&["{prot}"]).check().unwrap_err().to_string().contains("mean `port`"));
        assert!(NodeTemplate { peer: "{peers}".into(), ..template(&[]) }.check().is_err());
    }
}
