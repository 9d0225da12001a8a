//! `Ready` tells the truth about what other policies, and full queues, do to a topology.

use e2e::{Test, condition, deliveries_until_parked};
use serde_json::json;

#[tokio::test]
async fn ours_applies_over_a_hosted_brokers_catch_all_policy() {
    let t = Test::options().resync().start().await;
    for priority in [0, 1] {
        let policy = json!({"pattern": ".*", "priority": priority, "definition": {"max-length": 8_000_000}});
        t.vhost.put("policies", &format!("default-{priority}"), policy).await;
    }
    t.create("orders", "retry: {delays: [1ms]}").await;
    t.vhost.delete("policies", "retrytopology.orders").await;
    t.event("orders", "DriftRepaired", "retrytopology.orders").await;
    t.ready("orders").await;
    assert_eq!(deliveries_until_parked(&t.vhost, "orders").await, 2);
}

#[tokio::test]
async fn a_policy_that_weakens_the_topology_is_named_with_its_key_and_its_harm() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [1m]}").await;
    let cases = [
        ("policies", "^orders$", json!({"max-length": 5}), ["dead-letter-exchange", "dropped"]),
        ("operator-policies", "^orders$", json!({"overflow": "drop-head"}), ["drop-head", "discards messages"]),
        ("operator-policies", "parked", json!({"expires": 3_600_000}), ["expires", "deletes the queue"]),
        ("operator-policies", r"^(?!amq\.).*wait", json!({"message-ttl": 1000}), ["message-ttl", "come early"]),
    ];
    for (kind, pattern, definition, words) in cases {
        let policy = json!({"pattern": pattern, "priority": 2_000_000, "apply-to": "queues", "definition": definition});
        t.vhost.put(kind, "theirs", policy).await;
        t.reconcile("orders").await;
        let message = t.reason("orders", "PolicyOverridden").await;
        assert!(message.contains("\"theirs\"") && words.iter().all(|word| message.contains(word)), "{message}");
        assert_eq!(condition(&t.get("orders").await, "Stalled")["status"], "True");
        t.vhost.delete(kind, "theirs").await;
        t.reconcile("orders").await;
        t.ready("orders").await;
    }
}

#[tokio::test]
async fn an_argument_that_beats_the_spec_is_named() {
    let t = Test::start().await;
    let arguments = json!({"x-queue-type": "quorum", "x-message-ttl": 60_000});
    t.vhost.put("queues", "orders", json!({"durable": true, "arguments": arguments})).await;
    t.create("orders", "queue: {messageTtl: 1m}").await;
    t.apply("orders", "queue: {messageTtl: 1h}").await;
    let message = t.reason("orders", "QueueConflict").await;
    assert!(message.contains("x-message-ttl=60000") && message.contains("parked sooner"), "{message}");
}

#[tokio::test]
async fn a_cap_on_parking_is_a_warning_and_is_named_as_soon_as_it_holds_up_retries() {
    let t = Test::start().await;
    let policy = json!({"pattern": "parked", "apply-to": "queues", "definition": {"max-length": 3}});
    t.vhost.put("operator-policies", "cap", policy).await;
    t.create("orders", "retry: {delays: []}").await;
    t.event("orders", "NeedsAttention", "max-length=3 from operator policy \"cap\"").await;

    t.vhost.fill("orders.parked").await;
    t.vhost.publish("", "orders", [1]).await;
    t.vhost.consume("orders").await.reject_next(1).await;
    t.vhost.wait_held("orders", 1).await;
    t.vhost.wait_listed("orders.parked", &[("messages", t.vhost.count("orders.parked").await as u64)]).await;
    let message = condition(&t.reconcile("orders").await, "Ready")["message"].to_string();
    assert!(message.contains("orders.parked") && message.contains("refuses") && message.contains("cap"), "{message}");
}

mod local {
    use super::*;

    #[tokio::test]
    async fn dead_letters_that_a_full_queue_refuses_are_reported_and_kept() {
        let t = Test::options().resync().start().await;
        t.create("orders", "{queue: {maxLength: 1}, retry: {delays: [1ms]}}").await;
        for number in 0..10 {
            t.vhost.publish("", "orders.wait.1", [number]).await;
            // A quorum queue takes a little more than its limit before it refuses.
            tokio::time::sleep(std::time::Duration::from_millis(200)).await;
        }
        assert!(t.reason("orders", "DeadLettersHeld").await.contains("\"orders.wait.1\""));
        let held = t.operator().metric("retrytopology_messages", &[("state", "held")]).await.unwrap();
        assert_eq!(held as usize + t.vhost.count("orders").await, 10);
    }
}
