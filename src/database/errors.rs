//! Turns an error into words, and tells ours from a server's.

use super::conventions::CodedError;
use super::{Cause, Registry};
use crate::measure::TimedOut;
use crate::model::foreign;
use crate::workload::TwoErrors;

impl Registry {
    /// The whole chain of causes. From the first that dbassay did not word, all is marked as
    /// foreign, and followed by its code.
    pub(crate) fn describe(&self, error: &anyhow::Error) -> String {
        let chain: Vec<Cause> = error.chain().collect();
        let is_ours = |cause: &&Cause| is_message(**cause) && self.driver_code(**cause).is_none();
        let (ours, others) = chain.split_at(chain.iter().take_while(is_ours).count());
        let words = |cause: &Cause| match cause.downcast_ref() {
            Some(TwoErrors([first, then])) => {
                format!("{}; then {}", self.describe(first), self.describe(then))
            }
            None => cause.to_string(),
        };
        let mut parts: Vec<String> = ours.iter().map(words).collect();
        if !others.is_empty() {
            let mut said: Vec<String> = others.iter().map(ToString::to_string).collect();
            // Some drivers' errors print just what their cause does.
            said.dedup();
            let code = |cause: &Cause| self.driver_code(*cause).or_else(|| system_code(*cause));
            let codes: Vec<String> = others.iter().filter_map(code).collect();
            let code = codes.last().map(|code| format!(" ({code})")).unwrap_or_default();
            parts.push(foreign(said.join(": ")) + &code);
        }
        parts.join(": ")
    }

    fn driver_code(&self, cause: Cause) -> Option<String> {
        let coded = cause.downcast_ref::<CodedError>().map(|error| error.code.clone());
        coded.or_else(|| self.listed().find_map(|database| database.error_code(cause)))
    }
}

/// Whether it was made by `bail!`, `context` or their like. anyhow's types for those are private,
/// so they are known by their debug form. Should that change, more is withheld and never less.
fn is_message(cause: Cause) -> bool {
    let text = cause.to_string();
    let debug = format!("{cause:?}");
    cause.is::<TwoErrors>()
        || cause.is::<TimedOut>()
        || cause.is::<tokio::time::error::Elapsed>()
        || debug == text
        || debug == format!("{text:?}")
        || debug.starts_with(&format!("Error {{ context: \"{}\", source: ", text.escape_debug()))
}

fn system_code(cause: Cause) -> Option<String> {
    let error = cause.downcast_ref::<std::io::Error>()?;
    error.raw_os_error().map(|_| error.kind().to_string())
}

#[cfg(test)]
mod tests {
    use anyhow::{Context, anyhow};

    use super::*;
    use crate::model::{revealed, withheld};
    use crate::workload::first_and_then;

    #[test]
    fn our_words_stay_and_any_other_error_is_foreign() {
        let parsed = serde_json::from_str::<u8>("\"4111\"").context("it's \"odd\"\n");
        let first = parsed.map(drop).with_context(|| format!("record {}", 7));
        let refused = std::io::Error::from(rustix::io::Errno::CONNREFUSED);
        let then = first_and_then(None::<()>.context("none"), Err(refused.into()));
        let error = first_and_then(first, first_and_then(Err(anyhow!("{}", 1)), then)).unwrap_err();
        let text = Registry::builtin().describe(&error.context("read failed"));
        assert!(revealed(&text).contains("invalid type: string \"4111\""), "{text}");
        assert_eq!(
            withheld(&text),
            "read failed: record 7: it's \"odd\"\n: [withheld]; then 1; then none; \
             then [withheld] (connection refused)"
        );
    }
}
