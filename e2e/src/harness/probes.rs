//! Ways to tell whether a topology is whole.

use serde_json::Value;

use crate::{Vhost, eventually};

impl Vhost {
    /// Waits until the management API, which the operator goes by, gives these counts for the queue.
    pub async fn wait_listed(&self, queue: &str, counts: &[(&str, u64)]) {
        eventually(&format!("{queue} to be listed with {counts:?}"), async || {
            let queues = self.try_live_queues().await?;
            let listed = queues.iter().find(|listed| listed["name"] == queue).unwrap_or_default();
            anyhow::ensure!(counts.iter().all(|(field, count)| listed[field] == *count), "{listed}");
            Ok(())
        })
        .await;
    }

    /// Waits until the queue has only dead letters, and this many.
    pub async fn wait_held(&self, queue: &str, count: u64) {
        self.wait_listed(queue, &[("messages", count), ("messages_ready", 0), ("messages_unacknowledged", 0)]).await;
        eventually("the statistics to agree", async || self.get("queues", queue).await["messages_dlx"] == count).await;
    }

    /// Publishes until the queue refuses.
    pub async fn fill(&self, queue: &str) {
        let publisher = self.publisher().await;
        let is_full = async || publisher.try_send("", queue, "filler", Default::default()).await.is_nack();
        eventually(&format!("{queue} to be full"), is_full).await;
    }
}

/// Everything in the vhost, without what changes by itself.
pub async fn inventory(vhost: &Vhost) -> Vec<String> {
    let lasting: [(&str, &[&str]); 4] = [
        ("queues", &["name", "type", "durable", "auto_delete", "exclusive", "arguments"]),
        ("exchanges", &["name", "type", "durable", "auto_delete", "internal", "arguments"]),
        ("bindings", &["source", "destination", "destination_type", "routing_key", "arguments"]),
        ("policies", &["name", "pattern", "apply-to", "priority", "definition"]),
    ];
    let mut all = Vec::new();
    for (kind, fields) in lasting {
        let describe =
            |object: &Value| format!("{kind} {}", fields.iter().map(|field| object[field].clone()).collect::<Value>());
        all.extend(vhost.list(kind).await.iter().map(describe));
    }
    all.sort();
    all
}

/// Rejects a new message until it is parked, and returns how often it was delivered.
pub async fn deliveries_until_parked(vhost: &Vhost, queue: &str) -> usize {
    let parked = format!("{queue}.parked");
    let before = vhost.count(&parked).await;
    vhost.publish("", queue, 0..1).await;
    let (mut consumer, mut deliveries) = (vhost.consume(queue).await, 0);
    let rejecting = async {
        loop {
            let message = consumer.next().await;
            deliveries += 1;
            message.reject().await;
        }
    };
    tokio::select! { () = vhost.wait_count(&parked, before + 1) => {}, () = rejecting => {} }
    consumer.close().await;
    deliveries
}
