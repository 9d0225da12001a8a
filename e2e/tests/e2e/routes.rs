//! A message has exactly one route, whatever others have bound.

use e2e::{Test, with_headers};
use serde_json::json;

#[tokio::test]
async fn retries_are_not_bound_while_a_hand_built_wait_queue_takes_them_too() {
    let t = Test::start().await;
    t.vhost.declare_exchange("retries", "direct").await;
    let arguments = json!({"x-message-ttl": 1, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders"});
    t.vhost.put("queues", "old-wait", json!({"durable": true, "arguments": arguments})).await;
    t.vhost.bind("retries", "old-wait", "orders").await;
    t.apply(
        "orders",
        "retry: {trigger: Republish, delays: [1h], bindings: [{exchange: retries, routingKeys: [orders]}]}",
    )
    .await;
    let message = t.reason("orders", "ExchangeConflict").await;
    assert!(message.contains("from \"retries\" to queue \"old-wait\" on \"orders\""), "{message}");

    let retry = async || t.vhost.publish_with("retries", "orders", "", with_headers(json!({"x-retry-count": 1}))).await;
    retry().await;
    t.vhost.wait_count("orders", 1).await;
    assert_eq!(t.vhost.count("orders.wait.1").await, 0);

    let bindings = t.vhost.list("bindings").await;
    t.vhost.unbind(bindings.iter().find(|binding| binding["source"] == "retries").unwrap()).await;
    t.reconcile("orders").await;
    t.ready("orders").await;
    retry().await;
    assert_eq!((t.vhost.count("orders").await, t.vhost.count("orders.wait.1").await), (1, 1));
}

#[tokio::test]
async fn a_topology_cannot_take_the_retries_of_another() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [1h]}").await;
    t.apply("spy", "bindings: [{exchange: orders.dlx, headers: {x-last-death-reason: rejected}}]").await;
    assert!(t.reason("spy", "ExchangeConflict").await.contains("/orders, and this binding would take its retries"));
    t.vhost.publish("", "orders", [1]).await;
    t.vhost.consume("orders").await.reject_next(1).await;
    t.vhost.wait_count("orders.wait.1", 1).await;
}

/// Celery does this for a task's own retry.
#[tokio::test]
async fn a_consumer_may_republish_a_retry_to_the_exchange_that_it_came_by() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [1ms]}").await;
    t.vhost.publish("", "orders", [1]).await;
    let mut consumer = t.vhost.consume("orders").await;
    consumer.reject_next(1).await;
    let second = consumer.next().await;
    t.vhost.publish(second.exchange.as_str(), second.routing_key.as_str(), [second.number()]).await;
    second.ack().await;
    assert_eq!(consumer.next().await.number(), 1);
}

mod local {
    use e2e::{Broker, Traffic};

    use super::*;

    #[tokio::test]
    async fn a_shard_stays_on_a_consistent_hash_ring_when_its_weight_changes_or_its_old_binding_goes() {
        let broker = Broker::options().plugin("rabbitmq_consistent_hash_exchange").start().await;
        let t = Test::options().broker(&broker).start().await;
        t.vhost.declare_exchange("ring", "x-consistent-hash").await;
        t.vhost.declare_queue("orders", "quorum").await;
        t.vhost.bind("ring", "orders", "1").await;
        let theirs = t.vhost.list("bindings").await.into_iter().find(|binding| binding["source"] == "ring").unwrap();
        let spec = |weight: &str| json!({"retry": {"delays": []}, "bindings": [{"exchange": "ring", "routingKeys": [weight]}], "deletionPolicy": "Delete"});
        t.create("orders", spec("1")).await;

        // Its publisher fails on any message that has no route.
        let traffic = Traffic::start(&t.vhost, "ring", "customer-7").await;
        t.vhost.unbind(&theirs).await;
        traffic.flow(10).await;
        t.create("orders", spec("2")).await;
        traffic.flow(10).await;
        traffic.settle().await;
        assert!(!t.vhost.names("exchanges").await.contains(&"orders.weight.1".into()));

        t.delete("orders").await;
        t.gone("orders").await;
        assert_eq!(t.vhost.names("exchanges").await, ["ring"]);
    }
}
