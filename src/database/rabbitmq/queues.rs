//! A namespace is a direct exchange and a quorum queue, both of its name.

use std::sync::Arc;
use std::time::Duration;

use amqprs::callbacks::ChannelCallback;
use amqprs::channel::*;
use amqprs::connection::Connection;
use amqprs::{Ack, BasicProperties, Cancel, CloseChannel, Nack, Return};
use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use super::broker::Broker;
use crate::database::is_weakened;
use crate::model::{Storage, foreign};
use crate::workload::Store;
use crate::workload::queue::{Delivery, QueueClient, QueueStore};

const POLL: Duration = Duration::from_millis(50);
const LAG: Duration = Duration::from_secs(30);

pub struct AmqpClient {
    channel: Channel,
    _connection: Connection,
    name: String,
    events: mpsc::UnboundedReceiver<Event>,
    /// The server numbers a channel's publishes from 1.
    published: u64,
    _counted: Arc<()>,
}

/// What the server sends unasked.
enum Event {
    Confirmed(u64),
    Refused(String),
}

struct Listener(mpsc::UnboundedSender<Event>);

impl Store for Broker {
    /// With `--url`, one node speaks for the queue.
    fn copies(&self) -> Vec<String> {
        (0..self.own_nodes.len().max(1)).map(|node| self.name(node)).collect()
    }

    /// The list is made anew every 5 s, so it gets time to agree with the clients that we hold.
    async fn connections(&self, namespace: &str) -> Result<u32> {
        let path = "vhosts/{}/connections?columns=client_properties.connection_name";
        let deadline = Instant::now() + LAG;
        loop {
            let all: Vec<Value> = self.get(path).await?;
            let count = all
                .iter()
                .filter(|found| found["client_properties"]["connection_name"] == namespace)
                .count();
            if count + 1 == Arc::strong_count(&self.clients) || Instant::now() > deadline {
                return Ok(count as u32);
            }
            sleep(5 * POLL).await;
        }
    }

    async fn remove(&self, namespace: &str) -> Result<()> {
        for kind in ["queues", "exchanges"] {
            self.call::<Value>(Method::DELETE, &format!("{kind}/{{}}/{namespace}"), None).await?;
        }
        Ok(())
    }
}

impl QueueStore for Broker {
    type Client = AmqpClient;
    const CONFIRMS_ACKNOWLEDGEMENTS: bool = false;

    fn storage(&self) -> Storage {
        let note = "mandatory publishes with confirms, and basic.get. AMQP does not answer basic.ack, so \
                    that is timed up to the answer to a basic.qos behind it, which may come before any flush";
        Storage::served("a quorum queue behind a direct exchange", &["none"]).with_note(note)
    }

    async fn create(&self, namespace: &str) -> Result<()> {
        let voters = if is_weakened() { 1 } else { self.nodes().await?.len() };
        let arguments = json!({
            "x-queue-type": "quorum",
            "x-queue-leader-locator": "client-local",
            "x-quorum-initial-group-size": voters,
            // Arguments override a policy, which would send what we lose to the user's exchanges.
            "x-dead-letter-exchange": namespace,
            "x-dead-letter-routing-key": "nowhere",
            "x-dead-letter-strategy": "at-most-once",
        });
        let no_alternate = json!({ "alternate-exchange": namespace });
        let queue = json!({ "durable": true, "arguments": arguments });
        let exchange = json!({ "durable": true, "type": "direct", "arguments": no_alternate });
        let binding = json!({ "routing_key": namespace });
        for (method, path, body) in [
            (Method::PUT, format!("queues/{{}}/{namespace}"), queue),
            (Method::PUT, format!("exchanges/{{}}/{namespace}"), exchange),
            (Method::POST, format!("bindings/{{}}/e/{namespace}/q/{namespace}"), binding),
        ] {
            self.call::<Value>(method, &path, Some(&body)).await?;
        }
        // It may be declared with fewer replicas than were asked for, and get the others later.
        loop {
            let replicas = self.replicas(namespace).await?;
            let voting = replicas
                .iter()
                .filter(|replica| replica.membership == "voter" && replica.applied.is_u64());
            if voting.count() == voters && replicas.iter().any(|replica| replica.state == "leader")
            {
                return Ok(());
            }
            sleep(POLL).await;
        }
    }

    async fn connect(&self, namespace: &str) -> Result<AmqpClient> {
        let _connection = Broker::connect(self, namespace).await?;
        let channel = _connection.open_channel(None).await?;
        let (tell, events) = mpsc::unbounded_channel();
        channel.register_callback(Listener(tell)).await?;
        channel.confirm_select(ConfirmSelectArguments::default()).await?;
        Ok(AmqpClient {
            channel,
            _connection,
            name: namespace.into(),
            events,
            published: 0,
            _counted: self.clients.clone(),
        })
    }

    /// Only the leader can be asked. A replica that has applied its whole log holds the same.
    async fn held(&self, namespace: &str, copy: usize) -> Result<u64> {
        // The server puts a client's messages back only when it has seen the client go.
        while Arc::strong_count(&self.clients) == 1 && self.connections(namespace).await? > 0 {}
        let replicas = self.replicas(namespace).await?;
        let nodes = self.nodes().await?;
        let leader = replicas
            .first()
            .filter(|first| first.state == "leader" && nodes.first() == Some(&first.node));
        let written = leader.and_then(|leader| leader.written.as_u64());
        let written =
            written.with_context(|| format!("the queue's leader is not on {}", self.name(0)))?;
        loop {
            let replicas = self.replicas(namespace).await?;
            let replica = replicas.get(copy).context("the queue has lost a replica")?;
            if replica.applied.as_u64().context("a replica does not answer")? >= written {
                break;
            }
            sleep(POLL).await;
        }
        // This counts the messages that are ready.
        let connection = Broker::connect(self, "dbassay").await?;
        let look = QueueDeclareArguments::new(namespace).passive(true).finish();
        let found = connection.open_channel(None).await?.queue_declare(look).await?;
        Ok(found.context("the server did not describe the queue")?.1.into())
    }
}

impl QueueClient for AmqpClient {
    type Receipt = u64;

    async fn publish(&mut self, body: &[u8]) -> Result<u64> {
        let arguments = BasicPublishArguments::new(&self.name, &self.name).mandatory(true).finish();
        let properties = BasicProperties::default().with_persistence(true).finish();
        self.published += 1;
        self.channel.basic_publish(properties, body.into(), arguments).await?;
        loop {
            // A message that no queue took is confirmed too, after it has been returned.
            match self.events.recv().await.context("the connection was lost")? {
                Event::Refused(why) => bail!(why),
                Event::Confirmed(number) if number == self.published => return Ok(1),
                // That of a publish which was given up, as in the quorum control.
                Event::Confirmed(_) => {}
            }
        }
    }

    async fn receive(&mut self) -> Result<Option<Delivery<u64>>> {
        let found = self.channel.basic_get(BasicGetArguments::new(&self.name)).await?;
        Ok(found.map(|(about, _, body)| Delivery { body, receipt: about.delivery_tag() }))
    }

    /// For a tag that it does not know, the server closes the channel, and the second request fails.
    async fn acknowledge(&mut self, tag: &u64) -> Result<u64> {
        self.channel.basic_ack(BasicAckArguments::new(*tag, false)).await?;
        self.channel.basic_qos(BasicQosArguments::new(0, 0, false)).await?;
        Ok(1)
    }
}

type Heard<T> = Result<T, amqprs::error::Error>;

impl Listener {
    fn refuse(&self, why: String) {
        let _ = self.0.send(Event::Refused(why));
    }
}

#[async_trait]
impl ChannelCallback for Listener {
    async fn close(&mut self, _: &Channel, close: CloseChannel) -> Heard<()> {
        self.refuse(format!("the server closed the channel with code {}", close.reply_code()));
        Ok(())
    }

    async fn cancel(&mut self, _: &Channel, _: Cancel) -> Heard<()> {
        Ok(())
    }

    async fn flow(&mut self, _: &Channel, active: bool) -> Heard<bool> {
        Ok(active)
    }

    async fn publish_ack(&mut self, _: &Channel, ack: Ack) {
        let _ = self.0.send(Event::Confirmed(ack.delivery_tag()));
    }

    async fn publish_nack(&mut self, _: &Channel, _: Nack) {
        self.refuse("the queue refused the message".into());
    }

    async fn publish_return(
        &mut self,
        _: &Channel,
        returned: Return,
        _: BasicProperties,
        _: Vec<u8>,
    ) {
        self.refuse(format!("the message was unroutable ({})", foreign(returned.reply_text())));
    }
}
