//! Errors of the driver and of the server, each with a code that holds no free text.

use anyhow::anyhow;
use mongodb::error::{Error, ErrorKind};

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

/// The driver's own text has the whole reply in hexadecimal.
pub fn plain(error: Error) -> anyhow::Error {
    let coded = |code: &str, text: String| CodedError { code: code.into(), text }.into();
    match *error.kind {
        ErrorKind::ServerSelection { .. } | ErrorKind::ConnectionPoolCleared { .. } => {
            anyhow!("the connection was lost, or the server is not one that the driver can use")
        }
        ErrorKind::DnsResolve { .. } => anyhow!("the host's name cannot be resolved"),
        ErrorKind::Io(error) if error.to_string().contains("not valid for name") => {
            anyhow!("the server's certificate is not valid for the host's name")
        }
        ErrorKind::Io(error) if error.to_string().contains("UnknownIssuer") => {
            anyhow!("the server's certificate has an unknown issuer; name that with tlsCAFile")
        }
        ErrorKind::Io(error) => coded(&format!("I/O error: {}", error.kind()), error.to_string()),
        ErrorKind::Authentication { message, .. } => coded("authentication failed", message),
        ErrorKind::Command(error) if error.code == UNAUTHORIZED => anyhow!(
            "not authorized; --url needs a user with the roles clusterMonitor and, on its database, readWrite"
        ),
        ErrorKind::Command(error) => numbered(error.code, &error.message).into(),
        kind => coded("an error of the driver", kind.to_string()),
    }
}
