//! Errors of the connection and of the server, each with a code that holds no free text.

use std::io;

use anyhow::anyhow;
use bson::RawDocument;

use crate::database::conventions::CodedError;

const UNAUTHORIZED: i32 = 13;

/// One that the server has given a number.
pub fn numbered(number: i32, text: &str) -> CodedError {
    CodedError { code: format!("error {number}"), text: text.into() }
}

pub fn has_number(error: &anyhow::Error, number: i32) -> bool {
    let failure = error.downcast_ref::<CodedError>();
    failure.is_some_and(|failure| failure.code == numbered(number, "").code)
}

/// From a reply without `ok`, or from the part of one that tells of a failed write.
pub fn refused(error: &RawDocument) -> anyhow::Error {
    match error.get_i32("code").unwrap_or(0) {
        UNAUTHORIZED => anyhow!(
            "not authorized; --url needs a user with the roles clusterMonitor and, on its database, readWrite"
        ),
        number => numbered(number, error.get_str("errmsg").unwrap_or("no reason was given")).into(),
    }
}

pub fn lost(error: io::Error) -> anyhow::Error {
    let text = error.to_string();
    if text.contains("failed to lookup address") {
        anyhow!("the host's name cannot be resolved")
    } else if text.contains("not valid for name") || text.contains("invalid dns name") {
        anyhow!("the server's certificate is not valid for the host's name")
    } else if text.contains("UnknownIssuer") {
        anyhow!("the server's certificate has an unknown issuer; name that with tlsCAFile")
    } else {
        CodedError { code: format!("I/O error: {}", error.kind()), text }.into()
    }
}
