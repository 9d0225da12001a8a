//! `migrate`, on the kinds of topology that people build by hand.

mod accidents;
mod shapes;
mod stops;

use e2e::{Test, Vhost};
use serde_json::{Value, json};

use super::retry;

pub(super) fn dies_to(exchange: &str, key: &str) -> Value {
    json!({"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": key})
}

fn with(mut arguments: Value, key: &str, value: impl Into<Value>) -> Value {
    arguments[key] = value.into();
    arguments
}

/// Declares a queue, which is classic unless the arguments say otherwise, and binds it to topic exchanges.
pub(super) async fn queue(vhost: &Vhost, name: &str, arguments: Value, bindings: &[(&str, &str)]) {
    vhost.put("queues", name, json!({"durable": true, "arguments": arguments})).await;
    for (exchange, key) in bindings {
        vhost.declare_exchange(exchange, "topic").await;
        vhost.bind(exchange, name, key).await;
    }
}

/// A queue that `shop` feeds by its name, and whose dead letters go to a queue of its own with `.dlq` added.
async fn with_dead_letter_queue(vhost: &Vhost, name: &str, type_: &str) -> Value {
    let arguments = with(dies_to("dead", name), "x-queue-type", type_);
    queue(vhost, name, arguments.clone(), &[("shop", name)]).await;
    queue(vhost, &format!("{name}.dlq"), json!({"x-queue-type": type_}), &[("dead", name)]).await;
    arguments
}

/// Has a consumer of the queue reject the next messages.
pub(super) async fn reject(vhost: &Vhost, queue: &str, count: usize) {
    let mut consumer = vhost.consume_with_prefetch(queue, count as u16).await;
    let mut messages = Vec::new();
    for _ in 0..count {
        messages.push(consumer.next().await);
    }
    consumer.cancel().await;
    for message in messages {
        message.reject().await;
    }
    consumer.close().await;
}

/// Takes the ready messages, and gives the number and the routing key of each, in order of number.
pub(super) async fn keys(vhost: &Vhost, queue: &str) -> Vec<String> {
    let mut messages = vhost.drain(queue).await;
    messages.sort_by_key(e2e::Message::number);
    messages.iter().map(|message| format!("{} {}", message.number(), message.routing_key)).collect()
}

const QUICK: &str = "retry: {delays: [200ms]}";

async fn migrate(t: &Test, names: &str) -> String {
    let summary = retry(t, &format!("migrate {names} --yes")).await.success();
    assert_nothing_is_left_over(t).await;
    summary
}

async fn assert_nothing_is_left_over(t: &Test) {
    for kind in ["queues", "exchanges", "policies"] {
        let names = t.vhost.names(kind).await;
        assert!(!names.iter().any(|name| name.contains("migrat") && !name.ends_with(".lock")), "{names:?}");
    }
    let finalizers = t.kubectl(&["get", "rt", "-o", "jsonpath={.items[*].metadata.finalizers}"]).await.success();
    assert!(!finalizers.contains("migration"), "{finalizers}");
}
