//! A case of workflows. Their history on the server is what is read back.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::target::{HttpTarget, body};
use super::worker::{Worker, Workflow, check_ending, labels};
use super::{Graph, Instance, WorkflowClient, WorkflowStore};
use crate::measure::{ClientPool, Happened, Progress, Purpose, WriteOutcomes};
use crate::model::*;
use crate::workload::readback::{Hash, ReadbackChecker};
use crate::workload::sql::{self, Prepared};
use crate::workload::{Case, Shape, Store, Trial, Workload, first_and_then};

const LARGEST_BODY: u32 = 16 << 20;
/// The server keeps the deadline. The client's own is for a server that has stopped answering.
const MARGIN: Duration = Duration::from_secs(10);

/// A store whose namespaces take their unfinished instances with them.
struct Durable<S>(S);

struct WorkflowCase<S> {
    store: Arc<Durable<S>>,
    workflow: Arc<Workflow>,
    facts: Mutex<WorkflowFacts>,
}

pub fn workload<S: WorkflowStore>(store: S) -> Workload {
    let storage = Storage {
        form: "pg_durable's instances and nodes".into(),
        indexes: vec!["its own".into()],
        round_trips_per_operation: 2,
        note: Some("one round trip starts and commits; in the other, the server polls".into()),
    };
    let canary = async |_: &Durable<S>, _: &str| {
        bail!("workflows run only on a server of the user's, which is never frozen")
    };
    Workload::new(storage, Durable(store), WorkflowCase::new, canary)
}

pub fn usual_scripts() -> Scripts {
    let options =
        WorkflowOptions { poll_ms: 1, request_bytes: 1024, response_bytes: 1024, delay_ms: 0 };
    Scripts { warmup_per_client: 2, workflow: Some(options), ..sql::usual_scripts() }
}

pub fn shape(parameters: &Parameters) -> Result<Shape> {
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
    let mut shape = prepared.shape("workflow", parameters.operations);
    shape.stage.timeout += MARGIN;
    // An instance keeps its request and its response.
    shape.record_bytes += u64::from(options.request_bytes + options.response_bytes);
    Ok(shape)
}

impl<S: WorkflowStore> Store for Durable<S> {
    fn copies(&self) -> Vec<String> {
        self.0.copies().into_iter().take(1).collect()
    }

    async fn connections(&self, namespace: &str) -> Result<u32> {
        self.0.connections(namespace).await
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

fn post(workflow: &Workflow, multipart: bool) -> Option<Graph> {
    Some(Graph::Post {
        url: workflow.target.as_ref()?.url.clone(),
        body: body(workflow.options.request_bytes),
        multipart,
        timeout_seconds: workflow.timeout().as_secs_f64().ceil() as u64,
    })
}

impl<S> WorkflowCase<S> {
    async fn new(store: Arc<Durable<S>>, parameters: &Parameters, _: &Progress) -> Result<Self> {
        let prepared = Prepared::read(parameters)?;
        let options = prepared.scripts.workflow.context("the case is no workflow")?;
        let calls = parameters.schedule.starts_with("http") || prepared.mentions("http_url") > 0;
        let target = calls.then(|| HttpTarget::start(options)).transpose()?;
        let mut workflow = Workflow { prepared, options, graph: None, target, started: 0.into() };
        workflow.graph = match parameters.schedule.as_str() {
            "script" => None,
            "sql" => Some(Graph::SelectOne),
            http => post(&workflow, http == "http-multipart"),
        };
        Ok(WorkflowCase { store, workflow: workflow.into(), facts: Mutex::default() })
    }

    /// The part of an instance that is known beforehand, and what it must be.
    fn known(&self, instance: &Instance) -> [Value; 2] {
        let output: Value =
            serde_json::from_str(instance.output.as_deref().unwrap_or("")).unwrap_or_default();
        let (found, expected) = match self.workflow.graph {
            Some(Graph::SelectOne) => (output["rows"].clone(), json!([{ "one": 1 }])),
            Some(Graph::Post { .. }) => (
                json!([output["status"], output["body"]]),
                json!([200, body(self.workflow.options.response_bytes)]),
            ),
            None => (Value::Null, Value::Null),
        };
        [json!([instance.status, found]), json!(["completed", expected])]
    }
}

#[async_trait(?Send)]
impl<S: WorkflowStore> Case for WorkflowCase<S> {
    async fn load(&self, at: &Trial) -> Result<()> {
        let store = &self.store.0;
        let Workflow { prepared, options, target, .. } = &*self.workflow;
        self.workflow.started.store(0, Relaxed);
        let facts = store.describe().await?;
        *self.facts.lock().expect("no holder can panic") = facts;
        store.create(&at.namespace).await?;
        store.equip(&at.namespace).await?;
        if let Some((target, trial)) = target.as_ref().zip(post(&self.workflow, false)) {
            store.check_loopback().await?;
            // Workflows that an earlier repetition gave up may have called since.
            target.take_traffic();
            target.enter("check");
            let [label, _] = labels(&at.namespace);
            let timeout = self.workflow.timeout();
            let mut client = store.connect(&at.namespace, false).await?;
            let call = async {
                let id = client.start(&trial, &label).await?;
                check_ending(
                    &id,
                    client.wait(&id, &label, timeout, options.poll_ms).await?,
                    timeout,
                )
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
        prepared.set_up(store, at).await
    }

    async fn connect(self: Arc<Self>, at: &Trial) -> Result<ClientPool> {
        let open = async move |at: &Trial| {
            let mut session = self.workflow.prepared.session(&self.store.0, at).await?;
            if self.workflow.graph.is_some() {
                self.store.0.adopt(&mut session.client).await?;
            }
            Ok(Worker::new(session, self.workflow.clone(), at))
        };
        at.connect(false, open).await
    }

    fn kind(&self, at: &Trial, number: u64) -> usize {
        self.workflow.prepared.choose(at.repetition, Purpose::Measure, number).0
    }

    async fn findings(&self, at: &Trial, record: &mut Repetition) -> Result<()> {
        let http = self.workflow.target.iter().flat_map(HttpTarget::take_traffic).collect();
        let facts = self.facts.lock().expect("no holder can panic").clone();
        record.workflow = Some(WorkflowFacts { http, ..facts });
        self.workflow.prepared.findings(&self.store.0, at, record).await
    }

    async fn readback(&self, at: &Trial, _: usize, writes: &WriteOutcomes) -> Result<Readback> {
        let sure = writes.count(Happened::Yes);
        let unsure = writes.count(Happened::Maybe);
        let hash = |value: &Value| -> Hash { Sha256::digest(value.to_string()).into() };
        let [_, expected] = self.known(&Instance { status: String::new(), output: None });
        let allowed = |number| [(number <= sure).then(|| hash(&expected)), Some(hash(&expected))];
        let mut checker = ReadbackChecker::new("instance", sure + unsure, &at.progress);
        let mut number = 0;
        let mut stored = 0;
        let visit = |instance: Instance| {
            stored += 1;
            // One that was not acknowledged may still be running, or have failed the case already.
            if unsure == 0 || instance.status == "completed" {
                number += 1;
                let [found, _] = self.known(&instance);
                let gave = || format!("gave {}", foreign(format!("{:.200}", found.to_string())));
                checker.visit(number, Ok(hash(&found)), allowed, gave);
            }
        };
        let [_, label] = labels(&at.namespace);
        self.store.0.each_instance(&label, visit).await?;
        // Or one that completed late could stand in for one that was lost.
        let started = self.workflow.started.load(Relaxed);
        ensure!(
            unsure == 0 || stored >= started,
            "{started} instances began, and {stored} are there"
        );
        Ok(checker.finish(allowed).await)
    }
}
