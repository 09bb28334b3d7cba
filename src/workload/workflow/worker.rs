//! A client that starts an instance, by a graph of ours or by the user's script, and waits for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::target::HttpTarget;
use super::{Ending, Graph, WorkflowClient};
use crate::measure::{Client, Purpose, TimedOut};
use crate::model::{WorkflowOptions, foreign};
use crate::workload::Trial;
use crate::workload::sql::{Prepared, Session};

/// What all clients of a case start.
pub struct Workflow {
    pub prepared: Prepared,
    pub options: WorkflowOptions,
    /// Absent where a script starts the instances.
    pub graph: Option<Graph>,
    pub target: Option<HttpTarget>,
    /// The measured instances whose start was committed.
    pub started: AtomicU64,
}

pub struct Worker<C> {
    session: Session<C>,
    case: Arc<Workflow>,
    repetition: u32,
    labels: [String; 2],
    script: usize,
    purpose: Purpose,
}

/// Those of the unmeasured and of the measured instances.
pub fn labels(namespace: &str) -> [String; 2] {
    [format!("{namespace}_warmup"), namespace.into()]
}

impl Workflow {
    pub fn timeout(&self) -> Duration {
        Duration::from_micros(self.prepared.scripts.timeout_us)
    }
}

impl<C: WorkflowClient> Worker<C> {
    pub fn new(mut session: Session<C>, case: Arc<Workflow>, at: &Trial) -> Self {
        session.define("timeout_seconds", case.timeout().as_secs_f64().ceil());
        session.define("poll_ms", case.options.poll_ms);
        session.define("request_bytes", case.options.request_bytes);
        case.target.iter().for_each(|target| session.define("http_url", &target.url));
        let labels = labels(&at.namespace);
        Worker {
            session,
            case,
            repetition: at.repetition,
            labels,
            script: 0,
            purpose: Purpose::Rehearse,
        }
    }
}

impl<C: WorkflowClient> Client for Worker<C> {
    type Answer = (String, Ending);

    fn prepare(&mut self, purpose: Purpose, number: u64) -> usize {
        let phase = if purpose == Purpose::Measure { "measure" } else { "warmup" };
        self.case.target.iter().for_each(|target| target.enter(phase));
        self.purpose = purpose;
        (self.script, self.session.random) =
            self.case.prepared.choose(self.repetition, purpose, number);
        self.script
    }

    async fn send(&mut self) -> Result<Self::Answer> {
        let case = &*self.case;
        let label = &self.labels[usize::from(self.purpose == Purpose::Measure)];
        let deadline = Instant::now() + case.timeout();
        let id = match &case.graph {
            Some(graph) => self.session.client.start(graph, label).await?,
            None => {
                self.session.define("run_label", label);
                case.prepared.run(&mut self.session, self.script, self.purpose).await?;
                self.session
                    .take("instance_id")
                    .context("the script captured no instance_id with \\gset")?
            }
        };
        case.started.fetch_add((self.purpose == Purpose::Measure).into(), Relaxed);
        let left = deadline.saturating_duration_since(Instant::now());
        let ending = self.session.client.wait(&id, label, left, case.options.poll_ms).await?;
        Ok((id, ending))
    }

    fn check(&mut self, (id, ending): Self::Answer) -> Result<()> {
        check_ending(&id, ending, self.case.timeout())
    }
}

pub fn check_ending(id: &str, ending: Ending, timeout: Duration) -> Result<()> {
    // A script may have captured anything as the id.
    let id = || foreign(id);
    match ending {
        Ending::Completed => Ok(()),
        Ending::TimedOut(status) => {
            Err(TimedOut(format!("instance {} timed out after {timeout:?}, and is {status}", id()))
                .into())
        }
        Ending::Failed(how) => bail!("instance {} {how}", id()),
    }
}
