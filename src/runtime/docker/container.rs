//! What is asked of one container.

use anyhow::{Context, Result, bail};
use bollard::exec::StartExecResults;
use bollard::models::{ContainerCreateBody, ContainerState, ExecConfig};
use bollard::query_parameters::{
    CreateContainerOptions, InspectContainerOptions, KillContainerOptions, LogsOptions,
    StartContainerOptions,
};
use futures_util::TryStreamExt;

use super::engine::{Engine, settled};
use crate::runtime::log;

pub struct Container<'a> {
    pub engine: &'a Engine,
    pub name: String,
}

impl Container<'_> {
    pub async fn create(&self, body: ContainerCreateBody) -> Result<()> {
        let options =
            CreateContainerOptions { name: Some(self.name.clone()), ..Default::default() };
        self.engine.ask(self.engine.docker.create_container(Some(options), body)).await.map(drop)
    }

    pub async fn start(&self) -> Result<()> {
        let start = self.engine.docker.start_container(&self.name, None::<StartContainerOptions>);
        self.engine.ask(start).await
    }

    pub async fn kill(&self) -> Result<()> {
        let kill = self.engine.docker.kill_container(&self.name, None::<KillContainerOptions>);
        self.engine.ask(kill).await?;
        while self.state().await?.running == Some(true) {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
        Ok(())
    }

    pub async fn state(&self) -> Result<ContainerState> {
        let options = None::<InspectContainerOptions>;
        let inspect = settled(|| self.engine.docker.inspect_container(&self.name, options.clone()));
        self.engine.ask(inspect).await?.state.context("Docker gave no state")
    }

    /// What a command prints in the running container.
    pub async fn output(&self, command: &[&str]) -> Result<String> {
        let cmd = Some(command.iter().map(ToString::to_string).collect());
        let exec = ExecConfig { cmd, attach_stdout: Some(true), ..Default::default() };
        let id = self.engine.docker.create_exec(&self.name, exec).await?.id;
        match self.engine.docker.start_exec(&id, None).await? {
            StartExecResults::Attached { output, input: _open } => {
                Ok(output.map_ok(|part| part.to_string()).try_collect().await?)
            }
            StartExecResults::Detached => bail!("Docker gave no output"),
        }
    }

    pub async fn log(&self) -> Result<String> {
        let lines = |tail: &str| {
            let options =
                LogsOptions { stdout: true, stderr: true, tail: tail.into(), ..Default::default() };
            self.engine.docker.logs(&self.name, Some(options))
        };
        let read = async {
            let mut start = Vec::new();
            let mut end = Vec::new();
            let mut all = lines("all");
            while start.len() <= 2 * log::KEPT {
                let Some(line) = all.try_next().await? else {
                    return Ok(String::from_utf8_lossy(&start).into_owned());
                };
                start.extend_from_slice(&line.into_bytes());
            }
            drop(all);
            let mut last = lines("5000");
            while let Some(line) = last.try_next().await? {
                end.extend_from_slice(&line.into_bytes());
            }
            anyhow::Ok(log::cut(&start, &end))
        };
        self.engine.ask(read).await
    }
}
