//! Ways to tell whether a topology is whole.

use serde_json::Value;

use crate::Vhost;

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
