//! The head of a queue. The operator never carries a message: it only looks, or has the broker move one on.

use std::hash::{DefaultHasher, Hash, Hasher};

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Broker, BrokerError, client::LIST_REPLY, lists::Room};
use crate::topology::Peeked;

#[derive(Deserialize)]
struct Fetched {
    /// The ready messages that are left.
    message_count: u64,
    redelivered: bool,
    routing_key: String,
    properties: Value,
    payload: String,
}

impl Broker {
    /// Looks at the first ready messages, and leaves them in their place.
    pub(super) async fn look(&self, queue: &str, count: usize) -> Result<Vec<Peeked>, BrokerError> {
        self.get(queue, "ack_requeue_true", count).await
    }

    /// Has the broker dead-letter the first ready messages.
    pub(super) async fn release(&self, queue: &str, count: usize) -> Result<Vec<Peeked>, BrokerError> {
        self.get(queue, "reject_requeue_false", count).await
    }

    async fn get(&self, queue: &str, ackmode: &str, count: usize) -> Result<Vec<Peeked>, BrokerError> {
        let body = json!({"ackmode": ackmode, "count": count, "encoding": "base64", "truncate": 256});
        let request = self.request(Method::POST, &["queues", &self.vhost, queue, "get"], "").json(&body);
        let action = format!("look into queue {queue:?}");
        let reply = self.send(&action, request, LIST_REPLY).await?;
        let messages: Vec<Fetched> = self.items(&action, reply, &mut Room::default())?;
        Ok((1..).zip(messages).map(|(taken, message)| message.peeked(taken)).collect())
    }
}

impl Fetched {
    /// `taken` counts this message, and those before it in the reply.
    fn peeked(mut self, taken: u64) -> Peeked {
        let headers = self.properties.as_object_mut().and_then(|properties| properties.remove("headers"));
        let mut headers = headers.and_then(|headers| headers.as_object().cloned()).unwrap_or_default();
        // From RabbitMQ 4.3 only the first counts a look. On a first delivery they are whatever the publisher sent.
        let counts = ["x-acquired-count", "x-delivery-count"].map(|name| headers.remove(name)?.as_u64());
        let returns = counts.into_iter().flatten().next().filter(|_| self.redelivered).unwrap_or_default();
        let properties = self.properties.as_object().filter(|properties| !properties.is_empty());
        let mut hasher = DefaultHasher::new();
        (&self.routing_key, properties, headers, &self.payload).hash(&mut hasher);
        Peeked { fingerprint: hasher.finish(), returns, depth: self.message_count.saturating_add(taken) }
    }
}
