//! What a write waits for. By itself, `OK` says nothing of any disk or replica.

use anyhow::{Context, Result, bail, ensure};
use redis::{Cmd, Value, cmd};

use super::connection::RedisServers;
use crate::database::{Settings, is_weakened};
use crate::judge::flushes_each_write;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Awaited {
    Nothing,
    /// The flush of the primary's append-only file, and of this many replicas'.
    Flush {
        replicas: i64,
    },
}

impl Awaited {
    /// The most that the servers confirm without waiting for a timer, and each one's settings.
    pub async fn on(servers: &RedisServers) -> Result<(Awaited, Vec<Settings>)> {
        let mut all = Vec::new();
        for server in 0..servers.names.len() {
            let mut admin = servers.admin(server).await?;
            let mut settings = admin.settings(&["appendonly", "appendfsync"]).await?.0;
            // A server that hides its settings still shows whether it has a log.
            if settings.len() < 2 && admin.info().await?.get("aof_enabled") == "0" {
                settings.insert("appendonly".into(), "no".into());
            }
            all.push(settings);
        }
        let flushes = |settings: &Settings| flushes_each_write(settings) == Some(true);
        let replicas = (all.len() > 1 && all.iter().all(flushes) && !is_weakened()).into();
        let awaited = if flushes(&all[0]) { Awaited::Flush { replicas } } else { Awaited::Nothing };
        Ok((awaited, all))
    }

    /// What goes behind a write. It covers only the writes of its own connection, and would
    /// not wait at all in a transaction. It has no time-out but the harness's.
    pub fn commands(self) -> Vec<Cmd> {
        let Awaited::Flush { replicas } = self else { return Vec::new() };
        let mut all = Vec::new();
        if replicas > 0 {
            // The primary asks its replicas once for each wait. A replica that reads the write
            // and the question together answers before it has flushed, and next speaks up to a
            // second later. After `WAIT` it has the write, so it flushes before the next question.
            all.push(cmd("WAIT").arg(replicas).arg(0).take());
        }
        all.push(cmd("WAITAOF").arg(1).arg(replicas).arg(0).take());
        all
    }

    /// The answer to the last write, if the wait behind it was met. A wait that was cut short is
    /// no error to the server: it only answers with lower counts.
    pub fn confirmed(self, mut answers: Vec<Value>) -> Result<Value> {
        if let Awaited::Flush { replicas } = self {
            let counts = answers.pop();
            let Some(&[Value::Int(local), Value::Int(remote)]) =
                counts.as_ref().and_then(Value::as_sequence)
            else {
                bail!("WAITAOF did not answer with two counts");
            };
            ensure!(
                local >= 1 && remote >= replicas,
                "too few copies were flushed: WAITAOF 1 {replicas} answered {local} {remote}"
            );
            answers.pop_if(|_| replicas > 0);
        }
        answers.pop().context("the write has no answer")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_needs_every_flush_that_it_waited_for() {
        let confirmed = |replicas, counts: [i64; 2]| {
            let mut answers = vec![Value::Okay];
            answers.extend((replicas > 0).then_some(Value::Int(replicas)));
            answers.push(Value::Array(counts.map(Value::Int).into()));
            Awaited::Flush { replicas }.confirmed(answers).ok()
        };
        assert_eq!(confirmed(0, [1, 0]), Some(Value::Okay));
        assert_eq!(confirmed(0, [0, 0]), None);
        assert_eq!(confirmed(1, [1, 0]), None);
        assert_eq!(confirmed(1, [0, 2]), None);
        assert_eq!(confirmed(1, [1, 1]), Some(Value::Okay));
        assert!(Awaited::Flush { replicas: 0 }.confirmed(vec![Value::Okay]).is_err());
    }
}
