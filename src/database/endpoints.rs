//! Where a database is.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::runtime::Slot;

/// It holds secrets, so it cannot be printed or serialised.
#[derive(Clone)]
pub enum Endpoints {
    /// Nodes that dbassay started, with a password made for them.
    Nodes {
        slots: Vec<Slot>,
        password: String,
        /// From `--set`.
        settings: Settings,
        /// Whether they will be killed, so that any of them must be able to lead.
        under_fault: bool,
    },
    /// A server of the user's.
    Url(String),
    /// The folder of an embedded database.
    Folder(PathBuf),
}

impl Endpoints {
    /// For what a node or a driver has printed.
    pub fn without_secrets(&self, text: &str) -> String {
        match self {
            Endpoints::Nodes { password, .. } => text.replace(password, "[password]"),
            Endpoints::Folder(folder) => text.replace(&*folder.to_string_lossy(), "[folder]"),
            Endpoints::Url(url) => {
                let login = url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@'));
                let password = login
                    .and_then(|(login, _)| login.split_once(':'))
                    .filter(|login| !login.1.is_empty());
                let text = text.replace(url.trim(), "[url]");
                password
                    .into_iter()
                    .fold(text, |text, (_, password)| text.replace(password, "[password]"))
            }
        }
    }

    /// The same nodes, with another as the one that clients talk to.
    pub fn through(&self, node: usize) -> Endpoints {
        let mut endpoints = self.clone();
        if let Endpoints::Nodes { slots, .. } = &mut endpoints {
            slots.rotate_left(node);
        }
        endpoints
    }
}

pub type Settings = BTreeMap<String, String>;
