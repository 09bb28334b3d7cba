//! Answers that come with status 200 and may still be failures.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::errors::cause;

/// The answer to one write, alone or in a bulk.
#[derive(Deserialize)]
pub struct Written {
    result: Option<String>,
    #[serde(rename = "_shards", default)]
    shards: Shards,
    #[serde(default)]
    error: Value,
}

#[derive(Default, Deserialize)]
pub struct Shards {
    successful: usize,
    failed: usize,
}

/// The answer to a search.
#[derive(Deserialize)]
pub struct Page {
    timed_out: bool,
    #[serde(rename = "_shards")]
    shards: Shards,
    #[serde(rename = "_scroll_id")]
    pub scroll: Option<String>,
    hits: Hits,
    #[serde(default)]
    pub aggregations: Value,
}

#[derive(Deserialize)]
struct Hits {
    hits: Vec<SearchHit>,
}

#[derive(Deserialize)]
pub struct SearchHit {
    #[serde(rename = "_id")]
    pub id: String,
    #[serde(rename = "_source")]
    pub source: Box<RawValue>,
}

impl Shards {
    pub fn all(&self, copies: usize) -> Result<()> {
        let Shards { successful, failed } = *self;
        ensure!(
            successful == copies && failed == 0,
            "the server reached {successful} of {copies} copies, and {failed} failed"
        );
        Ok(())
    }
}

impl Written {
    /// The server reports success whatever the number of copies that it reached.
    pub fn affected(&self, wanted: &str, copies: usize) -> Result<u64> {
        let Some(result) = &self.result else {
            return Err(cause(&self.error).context("the write failed"));
        };
        self.shards.all(copies)?;
        Ok(u64::from(result == wanted))
    }
}

impl Page {
    /// A search that got only part of the way still answers 200.
    pub fn hits(self) -> Result<Vec<SearchHit>> {
        ensure!(!self.timed_out, "the search timed out");
        self.shards.all(1)?;
        Ok(self.hits.hits)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_write_needs_the_right_result_from_every_copy() {
        let update = |result: &str, successful: u8, failed: u8| {
            let shards = json!({ "total": 3, "successful": successful, "failed": failed });
            let written = Written::deserialize(json!({ "result": result, "_shards": shards }));
            written.unwrap().affected("updated", 3).ok()
        };
        assert_eq!([update("updated", 3, 0), update("created", 3, 0)], [Some(1), Some(0)]);
        assert_eq!([update("updated", 1, 0), update("updated", 2, 1)], [None, None]);
    }

    #[test]
    fn a_partial_search_is_no_answer() {
        let is_whole = |timed_out: bool, failed: u8| {
            let shards = json!({ "successful": 1 - failed, "failed": failed });
            let page = json!({ "timed_out": timed_out, "_shards": shards, "hits": { "hits": [] } });
            Page::deserialize(page).unwrap().hits().is_ok()
        };
        assert_eq!(
            [is_whole(false, 0), is_whole(true, 0), is_whole(false, 1)],
            [true, false, false]
        );
    }
}
