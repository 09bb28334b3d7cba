//! What a variable holds. Text gets a type when an expression uses it.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Result, bail, ensure};

pub type Variables = HashMap<String, Value>;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Double(f64),
    /// From `--define` or `\gset`.
    Text(String),
}

impl Value {
    pub fn typed(&self) -> Result<Value> {
        let Value::Text(text) = self else { return Ok(self.clone()) };
        let word = text.trim().to_lowercase();
        let begins =
            |words: [&str; 2]| !word.is_empty() && words.iter().any(|w| w.starts_with(&word));
        Ok(match (word.parse(), word.parse()) {
            (Ok(int), _) => Value::Int(int),
            (_, Ok(double)) => Value::Double(double),
            _ if word == "null" => Value::Null,
            _ if word == "on" || begins(["true", "yes"]) => Value::Bool(true),
            _ if word == "off" || begins(["false", "no"]) => Value::Bool(false),
            _ => bail!("it holds text that is no number"),
        })
    }

    pub fn int(&self) -> Result<i64> {
        if let Value::Int(int) = self {
            return Ok(*int);
        }
        let rounded = self.double()?.round_ties_even();
        ensure!(
            (i64::MIN as f64..i64::MAX as f64).contains(&rounded),
            "{self} is too large an integer"
        );
        Ok(rounded as i64)
    }

    pub fn double(&self) -> Result<f64> {
        match *self {
            Value::Int(int) => Ok(int as f64),
            Value::Double(double) => Ok(double),
            _ => bail!("{self} is no number"),
        }
    }

    pub fn bool(&self) -> Result<bool> {
        let Value::Bool(bool) = self else { bail!("{self} is neither true nor false") };
        Ok(*bool)
    }

    /// As a condition, for which zero and null are false too.
    pub fn holds(&self) -> bool {
        *self == Value::Bool(true) || self.double().is_ok_and(|number| number != 0.0)
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Null => f.write_str("NULL"),
            Value::Bool(bool) => bool.fmt(f),
            Value::Int(int) => int.fmt(f),
            // To 15 digits, as in pgbench, so that 0.07 * 100 is 7.
            Value::Double(double) => format!("{double:.14e}").parse().unwrap_or(*double).fmt(f),
            Value::Text(text) => f.write_str(text),
        }
    }
}
