//! Whether a template of the user's would put our indexes behind one of their aliases.

use std::time::SystemTime;

use anyhow::Result;
use serde_json::{Map, Value};

use crate::database::http::HttpConnection;

pub const ALIASED: &str = "an index template gives dbassay's indexes an alias, whose readers would \
                           get dbassay's records and whose writers may be refused; make its \
                           patterns leave out dbassay_*";

/// Templates that the user may not read count as none.
pub async fn add_an_alias(admin: &HttpConnection) -> Result<bool> {
    let composable = admin.get_if_allowed("_index_template").await?;
    let components = admin.get_if_allowed("_component_template").await?;
    let legacy = admin.get_if_allowed("_template").await?;
    let now = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let now = now.replace(['-', ':', 'Z'], "").replace('T', "_");
    Ok(has_alias(&format!("dbassay_{now}_00000000_1"), &composable, &components, &legacy))
}

/// The composable template of the highest priority applies, or if there is none, every legacy one.
fn has_alias(index: &str, composable: &Value, components: &Value, legacy: &Value) -> bool {
    let has_any = |body: &Value| body["aliases"].as_object().is_some_and(|all| !all.is_empty());
    let all = each(&composable["index_templates"]).map(|named| &named["index_template"]);
    let Some(first) =
        all.filter(|one| applies(one, index)).max_by_key(|one| one["priority"].as_u64())
    else {
        let mut all = legacy.as_object().into_iter().flat_map(Map::values);
        return all.any(|one| applies(one, index) && has_any(one));
    };
    let is_used = |part: &&Value| each(&first["composed_of"]).any(|name| *name == part["name"]);
    let mut parts = each(&components["component_templates"]).filter(is_used);
    has_any(&first["template"])
        || parts.any(|part| has_any(&part["component_template"]["template"]))
}

fn each(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// A template for all indexes leaves hidden ones alone.
fn applies(template: &Value, index: &str) -> bool {
    let patterns = || each(&template["index_patterns"]).filter_map(Value::as_str);
    patterns().all(|pattern| pattern != "*") && patterns().any(|pattern| fits(pattern, index))
}

fn fits(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    let (middle, end) = rest.rsplit_once('*').unwrap_or(("", rest));
    let between = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    let after = |name, part| str::split_once(name, part).map(|(_, after)| after);
    between.and_then(|name| middle.split('*').try_fold(name, after)).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_star_stands_for_any_text() {
        for pattern in ["dbassay_1", "db*", "*_1", "*ssa*", "d*a*y*1", "**"] {
            assert!(fits(pattern, "dbassay_1"), "{pattern}");
        }
        for pattern in ["dbassay", "logs-*", "*-logs", "*y*b*", "dbassay*y_1"] {
            assert!(!fits(pattern, "dbassay_1"), "{pattern}");
        }
    }

    #[test]
    fn only_the_template_that_wins_counts() {
        let aliased = json!({ "index_patterns": ["db*"], "aliases": { "all": {} } });
        let legacy = json!({ "old": aliased });
        let parts = json!({ "component_templates": [{ "name": "c", "component_template": { "template": aliased } }] });
        let with = |first: Value| {
            let second = json!({ "index_patterns": ["d*"], "priority": 1 });
            let both = [first, second].map(|one| json!({ "index_template": one }));
            has_alias("dbassay_1", &json!({ "index_templates": both }), &parts, &legacy)
        };
        assert!(has_alias("dbassay_1", &Value::Null, &Value::Null, &legacy));
        assert!(with(json!({ "index_patterns": ["db*"], "priority": 2, "composed_of": ["c"] })));
        assert!(!with(json!({ "index_patterns": ["db*"], "template": aliased })));
        assert!(!with(json!({ "index_patterns": ["*"], "priority": 2, "template": aliased })));
    }
}
