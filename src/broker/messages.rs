//! The head of a queue. The operator never carries a message: it only looks, or has the broker move one on.

use std::hash::{DefaultHasher, Hash, Hasher};

use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Broker, BrokerError, client::LIST_REPLY, lists::Room};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// The same for as long as the same message is at the head.
    pub fingerprint: u64,
    /// The ready messages, this one included. Unlike the lists' counts it does not lag.
    pub depth: u64,
}

#[derive(Deserialize)]
struct Fetched {
    message_count: u64,
    routing_key: String,
    properties: Value,
    payload: String,
}

impl Broker {
    /// The broker closes the channel on rejections that it has not yet sent, which spoils larger batches.
    pub const MAX_RELEASE: u64 = 25;

    /// Looks at the first ready message, and leaves it in its place.
    pub async fn head(&self, queue: &str) -> Result<Option<Head>, BrokerError> {
        self.turns.take(1, self.look(queue)).await
    }

    /// `head`, within a turn that has begun.
    pub(super) async fn look(&self, queue: &str) -> Result<Option<Head>, BrokerError> {
        let Some(mut message) = self.get(queue, "ack_requeue_true", 1).await?.pop() else { return Ok(None) };
        // Looking changes these.
        let headers = message.properties.as_object_mut().and_then(|properties| properties.remove("headers"));
        let mut headers = headers.and_then(|headers| headers.as_object().cloned()).unwrap_or_default();
        headers.retain(|name, _| name != "x-delivery-count" && name != "x-acquired-count");
        let properties = message.properties.as_object().filter(|properties| !properties.is_empty());
        let mut hasher = DefaultHasher::new();
        (&message.routing_key, properties, headers, &message.payload).hash(&mut hasher);
        Ok(Some(Head { fingerprint: hasher.finish(), depth: message.message_count.saturating_add(1) }))
    }

    /// Dead-letters the first `count` messages, and returns how many are left. Unless the queue is
    /// under our policy, this drops them.
    pub async fn release(&self, queue: &str, count: u64) -> Result<u64, BrokerError> {
        let released =
            self.turns.take(1, self.get(queue, "reject_requeue_false", count.min(Self::MAX_RELEASE))).await?;
        Ok(released.last().map_or(0, |message| message.message_count))
    }

    async fn get(&self, queue: &str, ackmode: &str, count: u64) -> Result<Vec<Fetched>, BrokerError> {
        let body = json!({"ackmode": ackmode, "count": count, "encoding": "base64", "truncate": 256});
        let request = self.request(Method::POST, &["queues", &self.vhost, queue, "get"], "").json(&body);
        let action = format!("look into queue {queue:?}");
        let reply = self.send(&action, request, LIST_REPLY).await?;
        Ok(self.items(&action, reply, &mut Room::default())?)
    }
}
