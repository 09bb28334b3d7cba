//! What a variable holds. Text gets a type when an expression uses it.

use std::collections::HashMap;
use std::fmt;

use anyhow::{Context, Result, bail, ensure};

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
        let word = text.to_ascii_lowercase();
        let begins = |whole: &str| !word.is_empty() && whole.starts_with(&word);
        Ok(match word.as_str() {
            "null" => Value::Null,
            "on" => Value::Bool(true),
            "of" | "off" => Value::Bool(false),
            _ if begins("true") || begins("yes") => Value::Bool(true),
            _ if begins("false") || begins("no") => Value::Bool(false),
            "" => bail!("it is empty, as after a \\gset of NULL"),
            _ => Value::number(word.trim_start())?,
        })
    }

    /// From lower case. What its type cannot hold is refused, and not rounded.
    pub fn number(text: &str) -> Result<Value> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        if !unsigned.is_empty() && unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
            let int = text.parse().ok().with_context(|| format!("{text:.40} is too large"))?;
            return Ok(Value::Int(int));
        }
        let double: f64 = text.parse().ok().context("it holds text that is no number")?;
        let digits = unsigned.split('e').next().unwrap_or_default();
        let has_size = digits.contains(|c| ('1'..='9').contains(&c));
        ensure!(double.is_normal() || !has_size, "{text:.40} is out of range");
        Ok(Value::Double(double))
    }

    /// The integer that its text begins with, which is all that `\sleep` reads.
    pub fn leading_int(&self) -> Result<i64> {
        let text = self.to_string();
        let int = text.trim_start()[..int_length(text.trim_start())].parse().ok();
        let int = int.filter(|int| *int != 0 || text.starts_with('0'));
        int.with_context(|| format!("{text:.40} is no time to sleep"))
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
            Value::Double(double) => f.write_str(&real_text(&format!("{double:.14e}"))),
            Value::Text(text) => f.write_str(text),
        }
    }
}

/// Of the sign and the digits that `text` begins with.
pub fn int_length(text: &str) -> usize {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    text.len() - unsigned.trim_start_matches(|c: char| c.is_ascii_digit()).len()
}

/// Rewrites Rust's `{:e}` as PostgreSQL prints it: plainly from 0.0001 up to 15 whole digits.
fn real_text(scientific: &str) -> String {
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return scientific.replace("inf", "Infinity");
    };
    let exponent: i32 = exponent.parse().unwrap_or_default();
    if (-4..15).contains(&exponent) {
        return scientific.parse::<f64>().unwrap_or_default().to_string();
    }
    format!("{}e{exponent:+03}", mantissa.trim_end_matches('0').trim_end_matches('.'))
}
