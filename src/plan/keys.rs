//! The tables of a TOML file that a user has written.

use std::collections::BTreeMap;

use anyhow::{Context, Error, Result, ensure};
use toml::{Table, Value};

use super::values::number;
use crate::model::lookup;

/// A table whose keys are known, in any letter case.
#[derive(Default)]
pub struct Keys(pub BTreeMap<&'static str, Value>);

impl Keys {
    pub fn of(table: Table, known: &[&'static str]) -> Result<Keys> {
        let mut keys = BTreeMap::new();
        for (key, value) in table {
            let key = *lookup("key", &key, known, |key| key).map_err(Error::msg)?;
            ensure!(keys.insert(key, value).is_none(), "`{key}` is given twice");
        }
        Ok(Keys(keys))
    }

    pub fn text(&self, key: &str) -> Result<Option<String>> {
        let text = |value: &Value| Some(value.as_str()?.trim().into());
        self.0
            .get(key)
            .map(|value| text(value).with_context(|| format!("`{key}` is one text in quotes")))
            .transpose()
    }

    pub fn count(&self, key: &str) -> Result<Option<u64>> {
        let count = |value: &Value| match value {
            Value::String(text) => number(text).ok(),
            _ => value.as_integer()?.try_into().ok(),
        };
        self.0
            .get(key)
            .map(|value| count(value).with_context(|| format!("`{key}` is a whole number")))
            .transpose()
    }

    pub fn flag(&self, key: &str) -> Result<Option<bool>> {
        let flag =
            |value: &Value| value.as_bool().with_context(|| format!("`{key}` is true or false"));
        self.0.get(key).map(flag).transpose()
    }

    /// A list of texts, or one text that is split as a shell would.
    pub fn words(&self, key: &str) -> Result<Vec<String>> {
        let words = match self.0.get(key) {
            None => Some(Vec::new()),
            Some(Value::String(line)) => shlex::split(&line.replace('\r', "")),
            Some(Value::Array(all)) => {
                all.iter().map(|word| word.as_str().map(String::from)).collect()
            }
            Some(_) => None,
        };
        let words = words.filter(|words| words.iter().all(|word| !word.contains('\0')));
        words.with_context(|| format!("`{key}` is a list of texts in quotes"))
    }

    pub fn table(&self, key: &str) -> Result<Option<Table>> {
        let table = |value: &Value| {
            value
                .as_table()
                .cloned()
                .with_context(|| format!("`{key}` is a table, such as [{key}]"))
        };
        self.0.get(key).map(table).transpose()
    }

    pub fn word<T: Copy>(
        &self,
        key: &str,
        all: &[T],
        name: fn(T) -> &'static str,
    ) -> Result<Option<T>> {
        let known =
            |text: String| lookup(&format!("`{key}`"), &text, all, |item| name(*item)).copied();
        self.text(key)?.map(known).transpose().map_err(Error::msg)
    }
}
