//! The causes of the server's refusals.

use anyhow::{Error, anyhow};
use reqwest::StatusCode;
use serde_json::Value;

use crate::database::conventions::CodedError;
use crate::database::http::{HttpEndpoint, HttpReply};

pub fn endpoint(origin: String, login: Option<(String, Option<String>)>) -> HttpEndpoint {
    let mut endpoint = HttpEndpoint::new(origin, |reply: &HttpReply| {
        explain(reply.status, &reply.details()["error"])
    });
    endpoint.login = login;
    endpoint
}

fn explain(status: StatusCode, error: &Value) -> Error {
    match status {
        // The server's own words would name the user.
        StatusCode::UNAUTHORIZED => anyhow!("check the user and password of --url"),
        StatusCode::FORBIDDEN if error["type"] == "security_exception" => {
            anyhow!("the user of --url lacks a permission")
        }
        _ => cause(error),
    }
}

/// One of the server's errors. Its code is the name of its class.
pub fn cause(error: &Value) -> Error {
    let error = error["root_cause"].get(0).unwrap_or(error);
    let Some(kind) = error["type"].as_str() else { return anyhow!("it gave no reason") };
    let reason = error["reason"].as_str().unwrap_or_default();
    // A proxy or a plugin may put anything there.
    let is_class = kind.len() <= 100
        && kind.ends_with("exception")
        && kind.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    let (kind, reason) = match is_class {
        true => (kind, format!("{reason:.300}")),
        false => ("an unknown kind of error", format!("{kind:.100}: {reason:.300}")),
    };
    CodedError { code: kind.into(), text: reason }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_of_a_class_is_a_code() {
        let code = |kind: &str| {
            let error = cause(&serde_json::json!({ "type": kind, "reason": "private" }));
            error.downcast::<CodedError>().unwrap().code
        };
        assert_eq!(code("mapper_parsing_exception"), "mapper_parsing_exception");
        assert_eq!(code("shop-node exception"), "an unknown kind of error");
    }

    #[test]
    fn a_refusal_names_no_user() {
        let error =
            serde_json::json!({ "type": "security_exception", "reason": "User [name=visitor]" });
        let denied = explain(StatusCode::FORBIDDEN, &error).to_string();
        assert!(denied.contains("permission") && !denied.contains("visitor"), "{denied}");
    }
}
