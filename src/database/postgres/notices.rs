//! The server's errors and warnings, as they come over the wire.

use anyhow::{Result, bail};
use postgres_protocol::message::backend::ErrorFields;
use tokio_postgres::error::SqlState;
use tokio_postgres::fallible_iterator::FallibleIterator;

use crate::database::conventions::CodedError;
use crate::model::foreign;

#[derive(Default)]
pub struct Notice {
    /// Never translated.
    severity: String,
    state: String,
    message: String,
    /// The detail and the hint, each on a new line.
    more: String,
    routine: String,
}

#[derive(Default)]
pub struct Warnings {
    first: Option<String>,
    /// The first that shows a commit to be missing or unreplicated.
    doubt: Option<String>,
}

pub fn state_code(state: &str) -> String {
    format!("SQLSTATE {state:.5}")
}

impl Notice {
    pub fn parse(mut fields: ErrorFields) -> Result<Notice> {
        let mut notice = Notice::default();
        while let Some(field) = fields.next()? {
            let text = String::from_utf8_lossy(field.value_bytes()).into_owned();
            match field.type_() {
                b'V' => notice.severity = text,
                b'C' => notice.state = text,
                b'M' => notice.message = text,
                b'D' => notice.more += &format!("\nDETAIL: {text}"),
                b'H' => notice.more += &format!("\nHINT: {text}"),
                b'R' => notice.routine = text,
                _ => {}
            }
        }
        Ok(notice)
    }

    /// In the driver's words.
    pub fn into_error(self) -> CodedError {
        let Notice { severity, state, message, more, .. } = self;
        CodedError {
            code: state_code(&state),
            text: format!("db error: {severity}: {message}{more}"),
        }
    }
}

impl Warnings {
    pub fn record(&mut self, notice: &Notice) {
        if notice.severity != "WARNING" {
            return;
        }
        let meaning = match SqlState::from_code(&notice.state) {
            _ if notice.routine == "SyncRepWaitForLSN" => {
                " that a commit did not wait for a standby"
            }
            SqlState::ADMIN_SHUTDOWN => " that it is ending the session",
            SqlState::ACTIVE_SQL_TRANSACTION => " that there is already a transaction in progress",
            _ => "",
        };
        let describe = || {
            let said = foreign(&notice.message);
            format!("the server warned{meaning}: {said} ({})", state_code(&notice.state))
        };
        self.first.get_or_insert_with(describe);
        if !meaning.is_empty() {
            self.doubt.get_or_insert_with(describe);
        }
    }

    /// When its wait for a standby is cancelled, a commit with one copy reports success and a
    /// mere warning. So a write that comes with a warning is not acknowledged.
    pub fn unless_warned(&self) -> Result<()> {
        self.first.as_ref().map_or(Ok(()), |warning| bail!("{warning}"))
    }

    /// The same for a user's statements, which may raise warnings of their own. A second BEGIN
    /// counts too: it shows that an earlier script was timed without its commit.
    pub fn unless_doubted(&self) -> Result<()> {
        self.doubt.as_ref().map_or(Ok(()), |warning| bail!("{warning}"))
    }
}
