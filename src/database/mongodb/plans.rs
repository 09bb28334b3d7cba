//! How the server answers a query.

use anyhow::{Context, Result};
use bson::{RawDocumentBuf, rawdoc};
use serde_json::Value;

use super::collections::Collections;
use crate::model::QueryPlan;

impl Collections {
    pub async fn plan_of(&self, command: RawDocumentBuf) -> Result<Option<QueryPlan>> {
        let explain = rawdoc! { "explain": command, "verbosity": "queryPlanner" };
        plan(&self.0.admin(0).await?.run(explain).await?).map(Some)
    }
}

/// The stages of the winning plan, in the order in which they run. The rest of the reply names
/// the host.
fn plan(reply: &Value) -> Result<QueryPlan> {
    let pipeline = reply["stages"].as_array().map_or(&[][..], Vec::as_slice);
    let planner = &pipeline.first().map_or(reply, |first| &first["$cursor"])["queryPlanner"];
    let winner = planner.get("winningPlan").context("the server explained no plan")?;
    let mut stages = Vec::new();
    list_stages(winner.get("queryPlan").unwrap_or(winner), &mut stages);
    let later = pipeline.iter().skip(1).filter_map(Value::as_object).flat_map(|stage| stage.keys());
    stages.extend(later.filter(|key| key.starts_with('$')).cloned());
    let is_indexed = |stage: &String| stage.contains("IXSCAN") && !stage.ends_with("_id_");
    Ok(QueryPlan { uses_index: stages.iter().any(is_indexed), text: stages.join(", ") })
}

fn list_stages(node: &Value, stages: &mut Vec<String>) {
    let inputs = node["inputStages"].as_array().into_iter().flatten().chain(node.get("inputStage"));
    inputs.for_each(|input| list_stages(input, stages));
    let words = [&node["stage"], &node["indexName"]].into_iter().filter_map(Value::as_str);
    stages.push(words.collect::<Vec<_>>().join(" "));
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_secondary_index_in_the_winning_plan_counts() {
        let scan = |index| json!({ "stage": "FETCH", "inputStage": { "stage": "IXSCAN", "indexName": index } });
        let planned = |winner| json!({ "queryPlanner": { "winningPlan": winner, "rejectedPlans": [scan("by_number")] } });
        assert!(!plan(&planned(json!({ "stage": "COLLSCAN" }))).unwrap().uses_index);
        assert!(!plan(&planned(scan("_id_"))).unwrap().uses_index);
        let cursor = planned(json!({ "queryPlan": scan("by_number") }));
        let found = plan(&json!({ "stages": [{ "$cursor": cursor }, { "$sort": {} }] })).unwrap();
        assert_eq!((found.uses_index, &*found.text), (true, "IXSCAN by_number, FETCH, $sort"));
    }
}
