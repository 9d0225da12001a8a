//! Consumers that requeue, and the delay that RabbitMQ 4.3 can give them. Earlier brokers have no such delay, so most of
//! these tests check nothing there.

use e2e::{Test, eventually};
use serde_json::{Value, json};

async fn has_delayed_retry(t: &Test) -> bool {
    t.vhost.api.version().await >= [4, 3, 1]
}

async fn our_keys(t: &Test, queue: &str) -> Value {
    t.vhost.get("policies", &format!("retrytopology.{queue}")).await["definition"].take()
}

fn five_seconds(prefix: &str) -> Value {
    json!({format!("{prefix}delayed-retry-type"): "all", format!("{prefix}delayed-retry-min"): 5_000})
}

#[tokio::test]
async fn a_single_active_consumer_keeps_its_order_through_a_nack() {
    let t = Test::start().await;
    t.create("orders", "queue: {arguments: {x-single-active-consumer: true}}").await;
    t.vhost.publish("", "orders", 0..3).await;
    let mut consumer = t.vhost.consume_with_prefetch("orders", 1).await;
    consumer.next().await.nack(true).await;
    assert_eq!(consumer.next().await.number(), 0);
}

#[tokio::test]
async fn a_queues_own_delay_stands() {
    let t = Test::start().await;
    if !has_delayed_retry(&t).await {
        return;
    }
    let mut arguments = five_seconds("x-");
    arguments["x-queue-type"] = "quorum".into();
    t.vhost.put("queues", "orders", json!({"durable": true, "arguments": arguments})).await;
    t.create("orders", "{}").await;
    t.vhost.publish("", "orders", [1]).await;
    let mut consumer = t.vhost.consume("orders").await;
    let first = consumer.next().await;
    first.requeue().await;
    assert!((consumer.next().await.received - first.received).as_millis() >= 4_900);

    t.vhost.declare_queue("by-policy", "quorum").await;
    t.vhost.put("policies", "theirs", json!({"pattern": "^by-policy$", "definition": five_seconds("")})).await;
    t.apply("by-policy", "{}").await;
    assert!(t.reason("by-policy", "PolicyDisplaced").await.contains("delayed-retry-min"));
    t.create("by-policy", json!({"queue": {"extraPolicy": five_seconds("")}})).await;
    assert_eq!(our_keys(&t, "by-policy").await["delayed-retry-min"], 5_000);
}

#[tokio::test]
async fn a_delay_on_the_parking_queue_is_not_ready_and_nothing_is_read_from_it() {
    let t = Test::start().await;
    if !has_delayed_retry(&t).await {
        return;
    }
    t.create("orders", "{}").await;
    let policy = json!({"pattern": "parked", "apply-to": "queues", "definition": five_seconds("")});
    t.vhost.put("operator-policies", "theirs", policy).await;
    t.reconcile("orders").await;
    assert!(t.reason("orders", "PolicyOverridden").await.contains("delayed-retry-type"));
    assert!(t.retry(&["peek", "orders"]).await.failure().contains("operator policy \"theirs\""));
}

#[tokio::test]
async fn a_consumer_timeout_that_does_nothing_is_named() {
    let t = Test::start().await;
    let resource = t.create("orders", "queue: {type: classic, consumerTimeout: 1m}").await;
    let is_named = resource["status"]["warnings"].to_string().contains("has no effect");
    assert_eq!(is_named, t.vhost.api.version().await >= [4, 3, 0]);
}

mod local {
    use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

    use super::*;

    #[tokio::test]
    async fn what_the_broker_delays_counts_as_waiting() {
        let t = Test::options().resync().start().await;
        if !has_delayed_retry(&t).await {
            return;
        }
        t.create("orders", "queue: {extraPolicy: {delayed-retry-type: failed, delayed-retry-min: 3600000}}").await;
        t.vhost.publish("", "orders", 0..5).await;
        let mut consumer = t.vhost.consume("orders").await;
        for _ in 0..5 {
            consumer.next().await.requeue().await;
        }
        let count = async |state| t.operator().metric("retrytopology_messages", &[("state", state)]).await;
        eventually("five to be waiting", async || {
            (count("waiting").await, count("held").await) == (Some(5.0), Some(0.0))
        })
        .await;
        assert!(t.retry(&["status", "orders"]).await.success().contains("delayed by the broker: 5 messages"));
    }

    /// Has a consumer do this to every message, until the loop is reported.
    async fn is_reported_as_a_loop(t: &Test, consume: impl Future<Output = ()>) {
        t.vhost.publish("", "orders", [1]).await;
        let reported = async {
            t.event("orders", "NeedsAttention", "requeue=false").await;
            assert_eq!(t.operator().metric("retrytopology_requeue_loop", &[]).await, Some(1.0));
            assert!(t.retry(&["status", "orders"]).await.success().contains("these messages loop"));
        };
        tokio::select! { () = reported => {}, () = consume => {} }
    }

    #[tokio::test]
    async fn a_consumer_that_nacks_for_ever_is_named_until_it_stops() {
        let t = Test::options().resync().start().await;
        // Before 4.3 a quorum queue would count the nacks, and park the message.
        let type_ = if has_delayed_retry(&t).await { "quorum" } else { "classic" };
        t.create("orders", json!({"queue": {"type": type_}})).await;
        let mut consumer = t.vhost.consume("orders").await;
        is_reported_as_a_loop(&t, async {
            loop {
                let message = consumer.next().await;
                tokio::time::sleep(std::time::Duration::from_millis(50)).await;
                message.nack(true).await;
            }
        })
        .await;
        consumer.close().await;
        t.vhost.take("orders", 1).await;
        t.until("orders", "to lose its warning", |it| it["status"]["warnings"].is_null()).await;
    }

    #[tokio::test]
    async fn a_consumer_that_hangs_again_and_again_is_named() {
        let t = Test::options().resync().start().await;
        if !has_delayed_retry(&t).await {
            return;
        }
        t.create("orders", "queue: {consumerTimeout: 8s}").await;
        is_reported_as_a_loop(&t, async {
            let mut hung = Vec::new();
            loop {
                let mut consumer = t.vhost.consume("orders").await;
                hung.push((consumer.next().await, consumer));
            }
        })
        .await;
    }

    #[tokio::test]
    async fn old_and_new_nodes_that_answer_in_turn_cause_no_write() {
        let t = Test::start().await;
        if !has_delayed_retry(&t).await {
            return;
        }
        let proxy = t.proxy("rabbitmq").await;
        t.create("orders", "{}").await;
        let (is_old, mut overview) = (AtomicBool::new(false), t.vhost.api.overview().await);
        overview["rabbitmq_version"] = "4.2.5".into();
        proxy.answer(move |request| {
            (request.path.starts_with("/api/overview") && !is_old.fetch_not(SeqCst)).then(|| (200, overview.clone()))
        });
        proxy.clear();
        for _ in 0..4 {
            t.reconcile("orders").await;
        }
        assert_eq!(
            (proxy.writes().len(), our_keys(&t, "orders").await["delayed-retry-min"].as_u64()),
            (0, Some(1_000))
        );
    }
}
