//! One client's connection and variables, which last from one run of a script to the next.

use std::time::Duration;

use anyhow::{Context, Error, Result, anyhow, bail};

use super::SqlClient;
use super::script::{Command, Program, Sql};
use super::value::{Value, Variables};
use crate::measure::{StatementTimes, Timer};
use crate::model::foreign;
use crate::workload::random::Random;

pub struct Session<C> {
    pub client: C,
    pub(super) variables: Variables,
    pub random: Random,
    pub(super) prepared: bool,
}

impl<C: SqlClient> Session<C> {
    pub fn define(&mut self, name: &str, text: impl ToString) {
        self.variables.insert(name.into(), Value::Text(text.to_string()));
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.variables.remove(name).filter(|value| *value != Value::Null).map(|v| v.to_string())
    }

    /// The commands have the slots from `first` on, in `times` and among the prepared statements.
    pub(super) async fn run(
        &mut self,
        program: &Program,
        first: usize,
        times: &StatementTimes,
    ) -> Result<()> {
        let mut next = 0;
        while let Some((line, command)) = program.commands.get(next) {
            let done = self.perform(command, first + next, times).await;
            next =
                done.with_context(|| format!("{}, line {line}", program.name))?.unwrap_or(next + 1);
        }
        Ok(())
    }

    /// Returns where to go on, if not at the next command.
    async fn perform(
        &mut self,
        command: &Command,
        slot: usize,
        times: &StatementTimes,
    ) -> Result<Option<usize>> {
        let variables = &mut self.variables;
        let random = &mut self.random;
        match command {
            Command::Sql(sql) => times.time(slot, self.send(sql, slot)).await?,
            Command::Set(name, expression) => {
                let value = expression.value(variables, random).map_err(quoting)?;
                variables.insert(name.clone(), value);
            }
            Command::Sleep(time, unit) => {
                let time = time.value(variables, random).and_then(|time| time.int());
                let time = time.map_err(quoting)?.max(0) as u64;
                if time > 0 {
                    let time = Duration::from_micros(time.saturating_mul(*unit));
                    Timer::new(false)?.sleep(time).await?;
                }
            }
            Command::Jump(Some(unless), _)
                if unless.value(variables, random).map_err(quoting)?.holds() => {}
            Command::Jump(_, to) => return Ok(Some(*to)),
        }
        Ok(None)
    }

    async fn send(&mut self, sql: &Sql, slot: usize) -> Result<()> {
        let Sql { statement, prepared: (text, names), capture } = sql;
        let variables = &mut self.variables;
        let mut rows = if self.prepared {
            let parameter = |name: &String| {
                let value =
                    variables.get(name).with_context(|| format!(":{name} is not defined"))?;
                Ok((*value != Value::Null).then(|| value.to_string()))
            };
            let parameters = names.iter().map(parameter).collect::<Result<Vec<_>>>()?;
            self.client.prepared(slot, text, &parameters, capture.is_some()).await?
        } else {
            self.client.simple(&statement.filled(variables), capture.is_some()).await?
        };
        let Some(prefix) = capture else { return Ok(()) };
        let [row] = &mut rows[..] else { bail!("\\gset needs one row, and got {}", rows.len()) };
        for (column, text) in row.drain(..) {
            variables.insert(format!("{prefix}{column}"), text.map_or(Value::Null, Value::Text));
        }
        Ok(())
    }
}

/// An expression's error may quote a value that `\gset` took from the server.
fn quoting(error: Error) -> Error {
    anyhow!("{}", foreign(error))
}
