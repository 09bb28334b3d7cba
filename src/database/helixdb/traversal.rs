//! The server's queries, which are trees of steps in JSON.

use serde::Serialize;
use serde_json::{Value, json};

/// The property that holds our id. The server has ids of its own.
pub const KEY: &str = "key";

#[derive(Clone, Serialize)]
pub struct Traversal(Value);

fn equals(property: &str, constant: Value) -> Value {
    json!({ "eq": { "left": { "property": property }, "right": { "constant": constant } } })
}

impl Traversal {
    pub fn start(step: &str, arguments: Value) -> Traversal {
        Traversal(json!({ step: arguments }))
    }

    pub fn labelled(label: &str) -> Traversal {
        Traversal::start(
            "nodes_where",
            json!({ "predicate": equals("$label", json!({ "string": label })) }),
        )
    }

    pub fn having(label: &str, property: &str, number: u64) -> Traversal {
        let both = [
            equals("$label", json!({ "string": label })),
            equals(property, json!({ "i64": number })),
        ];
        Traversal::start("nodes_where", json!({ "predicate": { "and": { "predicates": both } } }))
    }

    /// By the server's own ids.
    pub fn of(ids: &[u64]) -> Traversal {
        Traversal::start("nodes", json!({ "reference": { "ids": ids } }))
    }

    /// A new node, with these properties of the row that a bulk request is at.
    pub fn node_of_row(label: &str, properties: &[&str]) -> Traversal {
        let properties = Vec::from_iter(
            properties.iter().map(|name| json!([name, { "expr": { "param": name } }])),
        );
        Traversal::start("add_n", json!({ "label": label, "properties": properties }))
    }

    pub fn then(self, step: &str, mut arguments: Value) -> Traversal {
        arguments["input"] = self.0;
        Traversal::start(step, arguments)
    }

    /// A step with no arguments.
    pub fn just(self, step: &str) -> Traversal {
        self.then(step, json!({}))
    }

    pub fn values(self, properties: &[&str]) -> Traversal {
        self.then("value_map", json!({ "properties": properties }))
    }

    /// Gives the number of nodes that it changed.
    pub fn set(self, name: &str, value: Value) -> Traversal {
        self.then("set_property", json!({ "name": name, "value": { "value": value } }))
            .just("count")
    }
}

/// The entries of one transaction. The first one's result is `found`.
pub fn entries(all: &[Traversal]) -> Value {
    let entry = |(place, root)| json!({ "query": { "name": (place == 0).then_some("found"), "root": root } });
    all.iter().enumerate().map(entry).collect()
}
