//! A quorum queue drops a message that is put back too often. No command may bring that about.

use std::collections::BTreeSet;

use e2e::{Test, eventually};
use lapin::BasicProperties;
use serde_json::{Value, json};

use super::{PARKED, json, numbers, orders, peek, range, retry, stop, terminal::answering};

/// Has a consumer requeue these messages until `queue` gives them up to `to`.
async fn poison(t: &Test, queue: &str, messages: usize, limit: usize, to: &str) {
    let before = t.vhost.count(to).await;
    let mut consumer = t.vhost.consume(queue).await;
    for _ in 0..messages * (limit + 1) {
        consumer.next().await.requeue().await;
    }
    t.vhost.wait_count(to, before + messages).await;
    consumer.close().await;
}

async fn quorum_queue(t: &Test, name: &str, mut arguments: Value) {
    arguments["x-queue-type"] = "quorum".into();
    t.vhost.put("queues", name, json!({"durable": true, "arguments": arguments})).await;
}

async fn policy(t: &Test, queue: &str, keys: Value) {
    let policy = json!({"pattern": format!("^{queue}$"), "apply-to": "queues", "priority": 5, "definition": keys});
    t.vhost.put("policies", "theirs", policy).await;
}

async fn allow_writing(t: &Test, pattern: &str) {
    t.vhost.put("permissions", &t.vhost.username, json!({"configure": ".*", "write": pattern, "read": ".*"})).await;
}

#[tokio::test]
async fn poison_messages_outlast_any_number_of_moves_that_stop_early() {
    let t = orders().await;
    quorum_queue(&t, "dlq", json!({})).await;
    let dead_letters =
        json!({"x-delivery-limit": 20, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dlq"});
    quorum_queue(&t, "old", dead_letters).await;
    t.vhost.publish("", "old", 0..20).await;
    poison(&t, "old", 20, 20, "dlq").await;
    let policies = t.vhost.names("policies").await;

    assert_eq!(json(&t, "move orders --from dlq --dry-run").await["messages"], 20);
    assert!(answering(&t, "move orders --from dlq", "", async || "n\n").await.contains("Move 20 messages"));
    assert_eq!(t.vhost.names("policies").await, policies);
    allow_writing(&t, "^$").await;
    for _ in 0..23 {
        let error = retry(&t, "move orders --from dlq --yes").await.failure();
        t.vhost.wait_count("dlq", 20).await;
        assert!(error.contains("ACCESS_REFUSED"), "{error}");
    }

    allow_writing(&t, ".*").await;
    assert_eq!(json(&t, "move orders --from dlq --yes").await["messages"], 20);
    assert_eq!(t.vhost.names("policies").await, policies);
}

#[tokio::test]
async fn a_source_keeps_the_other_keys_of_its_policy_and_gets_that_policy_back() {
    let t = orders().await;
    t.create("orders", "{retry: {delays: []}, queue: {maxLength: 5}}").await;
    policy(&t, "old", json!({"delivery-limit": 0, "max-length": 1_000})).await;
    quorum_queue(&t, "old", json!({})).await;
    t.vhost.publish("", "old", 0..200).await;

    let error = retry(&t, "move orders --from old --yes").await.failure();
    assert_eq!(t.vhost.count("orders").await + t.vhost.count("old").await, 200);
    assert!(error.contains("maxLength") && error.contains("\"retrytopology-move.old\" stays"), "{error}");
    assert_eq!(t.vhost.get("policies", "retrytopology-move.old").await["definition"]["max-length"], 1_000);

    retry(&t, "move orders --from old --to parked --yes").await.success();
    assert_eq!(t.vhost.count("orders").await + t.vhost.count(PARKED).await, 200);
    let queues = t.vhost.try_live_queues().await.unwrap();
    assert_eq!(queues.iter().find(|queue| queue["name"] == "old").unwrap()["policy"], "theirs");
}

#[tokio::test]
async fn kill_9_loses_nothing_from_a_source_at_its_limit() {
    const COUNT: u64 = 12_000;
    for is_fixed in [false, true] {
        let t = orders().await;
        policy(&t, "old", json!({"delivery-limit": 0})).await;
        quorum_queue(&t, "old", if is_fixed { json!({"x-delivery-limit": 0}) } else { json!({}) }).await;
        t.vhost.publish("", "old", 0..COUNT).await;
        stop(&t, "move orders --from old --yes", libc::SIGKILL).await;

        let found = std::sync::Mutex::new(BTreeSet::new());
        eventually("every message to be somewhere", async || {
            for queue in ["orders", "old", PARKED] {
                let (ready, mut consumer) =
                    (t.vhost.count(queue).await, t.vhost.consume_with_prefetch(queue, 1_000).await);
                for _ in 0..ready {
                    let message = consumer.next().await;
                    found.lock().unwrap().insert(message.number());
                    message.ack().await;
                }
                consumer.close().await;
            }
            let found = found.lock().unwrap().len() as u64;
            if found == COUNT { Ok(()) } else { Err(found) }
        })
        .await;
    }
}

#[tokio::test]
async fn past_a_limit_that_no_policy_can_raise_messages_are_parked() {
    let t = orders().await;
    t.create("orders", "{retry: {delays: []}, queue: {maxLength: 5}}").await;
    quorum_queue(&t, "old", json!({"x-delivery-limit": 0})).await;
    t.vhost.publish("", "old", 0..200).await;
    allow_writing(&t, "^$").await;
    let error = retry(&t, "move orders --from old --yes").await.failure();
    allow_writing(&t, ".*").await;
    assert!(retry(&t, "move orders --from old --yes").await.failure().contains("maxLength"));
    retry(&t, "move orders --from old --to parked --yes").await.success();

    t.vhost.wait_count(PARKED, 200 - t.vhost.count("orders").await).await;
    let mut all = [numbers(&t.vhost.drain("orders").await), peek(&t, "").await].concat();
    all.sort_unstable();
    assert_eq!(all, range(0..200));
    assert!(error.contains("x-delivery-limit=0"), "{error}");
    assert!(!t.vhost.names("policies").await.contains(&"retrytopology-move.old".into()));
}

#[tokio::test]
async fn another_topologys_work_queue_gets_no_policy_and_parks_what_passes_its_limit() {
    let t = orders().await;
    t.create("old", "queue: {deliveryLimit: 0}").await;
    t.vhost.publish("", "old", 0..5).await;
    let policies = t.vhost.names("policies").await;
    allow_writing(&t, "^$").await;
    retry(&t, "move orders --from old --yes").await.failure();
    eventually("every message to be in a queue", async || {
        t.vhost.count("old").await + t.vhost.count("old.parked").await == 5
    })
    .await;
    assert_eq!(t.vhost.names("policies").await, policies);
}

#[tokio::test]
async fn a_source_that_cannot_be_made_safe_is_refused_untouched() {
    let t = orders().await;
    quorum_queue(&t, "old", json!({"x-delivery-limit": 0, "x-dead-letter-strategy": "at-most-once"})).await;
    t.vhost.publish("", "old", 0..3).await;
    for flag in ["--dry-run", "--yes"] {
        let error = retry(&t, &format!("move orders --from old {flag}")).await.failure();
        assert!(error.contains("x-delivery-limit=0") && error.contains("x-dead-letter-strategy"), "{error}");
    }
    assert!(t.vhost.take("old", 3).await.iter().all(|message| !message.redelivered));
}

#[tokio::test]
async fn a_replayed_message_has_its_whole_delivery_limit_again() {
    const LIMIT: usize = 3;
    let t = Test::start().await;
    t.create("orders", &format!("{{retry: {{delays: [1ms, 1ms]}}, queue: {{deliveryLimit: {LIMIT}}}}}")).await;
    t.vhost.publish("", "orders", [0]).await;
    poison(&t, "orders", 1, LIMIT, PARKED).await;
    t.vhost.publish("", "orders", [1]).await;
    let mut consumer = t.vhost.consume("orders").await;
    consumer.reject_next(3).await;
    t.vhost.wait_count(PARKED, 2).await;
    consumer.close().await;

    assert_eq!(json(&t, "replay orders --yes").await["messages"], 2);
    // Each of these requeues needs a delivery, so it hangs if a message is parked early.
    let mut consumer = t.vhost.consume("orders").await;
    for _ in 0..2 * (LIMIT + 1) {
        let message = consumer.next().await;
        assert!(message.header("x-death").is_array() && message.properties.message_id().is_some(), "{message:?}");
        message.requeue().await;
    }
    t.vhost.wait_count(PARKED, 2).await;
}

#[tokio::test]
async fn looking_costs_a_message_nothing() {
    let t = orders().await;
    t.create("orders", "{retry: {delays: []}, queue: {deliveryLimit: 1}}").await;
    // It would lose this name if the looks had made a copy necessary.
    let properties = BasicProperties::default().with_user_id(t.vhost.broker.username.as_str().into());
    t.vhost.publish_with("orders.park", "", "0", properties.clone()).await;
    for _ in 0..3 {
        retry(&t, "peek orders").await.success();
    }
    retry(&t, "replay orders --yes").await.success();
    let mut consumer = t.vhost.consume("orders").await;
    consumer.next().await.requeue().await;
    assert_eq!(consumer.next().await.properties.user_id(), properties.user_id());
}
