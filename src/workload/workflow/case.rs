//! Workflows in the shape that `run` knows. Their history on the server is what is read back.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::target::{HttpTarget, body};
use super::worker::{Opener, judge};
use super::{Graph, Instance, WorkflowClient, WorkflowStore, labels};
use crate::measure::{Crew, Fates, Progress, Stage};
use crate::model::*;
use crate::workload::audit::{Digest, Roll};
use crate::workload::family::growing;
use crate::workload::sql::Prepared;
use crate::workload::{Canary, Case, Trial, Workload, first_and_then};

const LARGEST_BODY: u32 = 16 << 20;
/// The server keeps the deadline. The client's own is for a server that has stopped answering.
const MARGIN: Duration = Duration::from_secs(10);

pub struct Workflows<S>(Arc<S>);

pub struct Shared<S> {
    pub store: Arc<S>,
    pub prepared: Prepared,
    pub options: WorkflowOptions,
    /// Absent where a script starts the instances.
    pub graph: Option<Graph>,
    pub target: Option<HttpTarget>,
}

struct WorkflowCase<S> {
    shared: Arc<Shared<S>>,
    stage: Stage,
    facts: RefCell<WorkflowFacts>,
}

pub fn admit(parameters: &Parameters) -> Result<RecordCounts> {
    let prepared = Prepared::read(parameters)?;
    let options = prepared.scripts.workflow.context("the case is no workflow")?;
    let is_script = parameters.schedule == "script";
    ensure!(
        is_script != prepared.scripts.files.is_empty(),
        "the case `script` needs --script FILE"
    );
    let scripts = prepared.scripts.files.len();
    ensure!(
        prepared.mentions("run_label") == scripts && prepared.all_capture(),
        "a workflow's script must label its instance :run_label (with no quotes in prepared mode), \
         and capture instance_id with \\gset"
    );
    ensure!(
        [0, scripts].contains(&prepared.mentions("http_url")),
        "every script or none must use :http_url, since each workflow must make one request"
    );
    ensure!(
        options.request_bytes.max(options.response_bytes) <= LARGEST_BODY,
        "--request-bytes and --response-bytes are at most {LARGEST_BODY}"
    );
    ensure!((1..=60_000).contains(&options.poll_ms), "--poll-ms must be from 1 to 60000");
    Ok(growing(0, parameters.operations))
}

impl<S: WorkflowStore> Workflows<S> {
    pub fn on(store: S) -> Box<dyn Workload> {
        Box::new(Workflows(Arc::new(store)))
    }
}

#[async_trait(?Send)]
impl<S: WorkflowStore> Workload for Workflows<S> {
    fn storage(&self) -> Storage {
        let (form, indexes) = ("pg_durable's instances and nodes".into(), vec!["its own".into()]);
        let note = Some("one round trip starts and commits; in the other, the server polls".into());
        Storage { form, indexes, round_trips_per_operation: 2, note }
    }

    fn copies(&self) -> Vec<String> {
        self.0.copies().into_iter().take(1).collect()
    }

    async fn case(&self, parameters: &Parameters, _: &Progress) -> Result<Box<dyn Case>> {
        let prepared = Prepared::read(parameters)?;
        let options = prepared.scripts.workflow.context("the case is no workflow")?;
        let calls = parameters.schedule.starts_with("http") || prepared.mentions("http_url") > 0;
        let target = calls.then(|| HttpTarget::start(options)).transpose()?;
        let stage = prepared.stage("workflow");
        let mut shared = Shared { store: self.0.clone(), prepared, options, graph: None, target };
        shared.graph = match parameters.schedule.as_str() {
            "script" => None,
            "sql" => Some(Graph::SelectOne),
            http => shared.post(http == "http-multipart"),
        };
        Ok(Box::new(WorkflowCase { shared: shared.into(), stage, facts: RefCell::default() }))
    }

    async fn canary(&self, _: &str) -> Result<Box<dyn Canary>> {
        bail!("workflows run only on a server of the user's, which is never frozen")
    }

    async fn remove(&self, namespace: &str) -> Result<()> {
        // First the clients, or one could commit an instance after the others are cancelled.
        let dismissed = self.0.dismiss(namespace).await;
        // At once, so that a cancel that hangs does not keep the schema.
        let labels = labels(namespace);
        let (cancelled, removed) = tokio::join!(self.0.cancel(&labels), self.0.remove(namespace));
        first_and_then(first_and_then(dismissed, cancelled), removed)
    }
}

impl<S> Shared<S> {
    pub fn timeout(&self) -> Duration {
        Duration::from_micros(self.prepared.scripts.timeout_us)
    }

    fn post(&self, multipart: bool) -> Option<Graph> {
        let (url, body) = (self.target.as_ref()?.url.clone(), body(self.options.request_bytes));
        Some(Graph::Post {
            url,
            body,
            multipart,
            timeout_seconds: self.timeout().as_secs_f64().ceil() as u64,
        })
    }

    /// The part of an instance that is known beforehand, and what it must be.
    fn known(&self, instance: &Instance) -> [Value; 2] {
        let output: Value =
            serde_json::from_str(instance.output.as_deref().unwrap_or("")).unwrap_or_default();
        let (found, expected) = match self.graph {
            Some(Graph::SelectOne) => (output["rows"].clone(), json!([{ "one": 1 }])),
            Some(Graph::Post { .. }) => (
                json!([output["status"], output["body"]]),
                json!([200, body(self.options.response_bytes)]),
            ),
            None => (Value::Null, Value::Null),
        };
        [json!([instance.status, found]), json!(["completed", expected])]
    }
}

#[async_trait(?Send)]
impl<S: WorkflowStore> Case for WorkflowCase<S> {
    fn records(&self) -> RecordCounts {
        growing(0, self.stage.operations)
    }

    fn writes(&self) -> bool {
        true
    }

    fn not_applicable(&self) -> Vec<Phase> {
        vec![Phase::Index]
    }

    fn warmup(&self) -> Vec<Stage> {
        self.shared.prepared.warmup(self.stage)
    }

    fn measured(&self) -> Stage {
        self.stage
    }

    async fn prepare(&self, at: &Trial, progress: &Progress) -> Result<()> {
        let Shared { store, prepared, options, target, .. } = &*self.shared;
        self.facts.replace(store.describe().await?);
        store.create(&at.namespace).await?;
        store.equip(&at.namespace).await?;
        if let Some((target, trial)) = target.as_ref().zip(self.shared.post(false)) {
            store.check_loopback().await?;
            target.enter("check");
            let ([label, _], timeout) = (labels(&at.namespace), self.shared.timeout());
            let mut client = store.connect(&at.namespace, false).await?;
            let call = async {
                let id = client.start(&trial, &label).await?;
                judge(&id, client.wait(&id, &label, timeout, options.poll_ms).await?, timeout)
            };
            match call.await {
                // A call that arrived says nothing against the policy.
                Err(error) if !target.was_called() => {
                    let advice = store.loopback_advice();
                    return Err(error
                        .context(format!("a trial call to 127.0.0.1 did not arrive. {advice}")));
                }
                called => called.context("a trial call failed")?,
            }
            drop(client);
            store.dismiss(&at.namespace).await?;
        }
        prepared.set_up(&**store, at, progress).await
    }

    async fn connect(&self, at: &Trial, cpus: usize) -> Result<Crew> {
        let clients = self.shared.prepared.parameters.clients;
        Crew::connect(Opener(self.shared.clone(), at.clone()), clients, cpus).await
    }

    async fn connections(&self, at: &Trial) -> Result<u32> {
        self.shared.store.connections(&at.namespace).await
    }

    async fn verify(
        &self,
        at: &Trial,
        _: usize,
        fates: Option<&Fates>,
        progress: &Progress,
    ) -> Result<Readback> {
        let Stage { split, operations, .. } = self.stage;
        let count = |surety: usize| {
            let happened =
                |number: &u64| fates.is_some_and(|f| f.of(split, operations, *number)[surety]);
            (0..operations).filter(happened).count() as u64
        };
        let (sure, possible) = (count(0), count(1));
        let (mut roll, mut expected, mut number) =
            (Roll::new("instance", possible), Digest::default(), 0);
        let hash = |value: &Value| Sha256::digest(value.to_string()).into();
        let [_, label] = labels(&at.namespace);
        let visit = |instance: Instance| {
            number += 1;
            let [found, due] = self.shared.known(&instance);
            expected.add(hash(&due));
            // One that was not acknowledged has already failed the case, for a better reason.
            let is_judged = sure == possible || instance.status == "completed";
            if roll.call(number, Some(hash(&found)), number <= possible)
                && is_judged
                && found != due
            {
                roll.note_altered(
                    number,
                    &format!("gave {}", foreign(format!("{:.200}", found.to_string()))),
                );
            }
            progress.advance();
        };
        self.shared.store.each_instance(&label, visit).await?;
        (1..=sure).for_each(|number| roll.require(number));
        let copy = self.shared.store.copies().swap_remove(0);
        Ok(Readback { copy, ..roll.finish(expected.finish()) })
    }

    fn patience(&self) -> Duration {
        self.shared.timeout() + MARGIN
    }

    async fn annotate(&self, at: &Trial, record: &mut Repetition) -> Result<()> {
        let Shared { store, prepared, target, .. } = &*self.shared;
        let http = target.iter().flat_map(HttpTarget::take_traffic).collect();
        record.workflow = Some(WorkflowFacts { http, ..self.facts.take() });
        prepared.annotate(&**store, at, record).await
    }
}
