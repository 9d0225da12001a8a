//! A rejected message comes back after each delay, and is then parked.

use std::collections::BTreeMap;
use std::time::Duration;

use e2e::{Message, Test, with_headers};
use lapin::BasicProperties;
use serde_json::json;

fn exchanges(deliveries: &[Message]) -> Vec<&str> {
    deliveries.iter().map(|m| m.exchange.as_str()).collect()
}

/// Follows one message down the whole ladder of `orders`.
async fn climbs(t: &Test, delays_in_ms: &[u64]) {
    let mut consumer = t.vhost.consume("orders").await;
    t.vhost.publish("", "orders", [7]).await;
    let deliveries = consumer.reject_next(delays_in_ms.len() + 1).await;

    for (rung, delay) in delays_in_ms.iter().enumerate() {
        let (failed, retry) = (&deliveries[rung], &deliveries[rung + 1]);
        assert_eq!(retry.exchange.as_str(), format!("orders.back.{}", rung + 1));
        // The broker's clock counts whole milliseconds.
        let waited = retry.received - failed.received + Duration::from_millis(1);
        assert!(waited >= Duration::from_millis(*delay), "{waited:?} at rung {rung}");
    }
    let parked = &t.vhost.take("orders.parked", 1).await[0];
    assert_eq!(parked.number(), 7);
    assert_eq!(parked.header("x-last-death-reason"), "rejected");
    consumer.close().await;
    for queue in t.vhost.names("queues").await {
        assert_eq!(t.vhost.count(&queue).await, 0, "a copy in {queue}");
    }
}

#[tokio::test]
async fn a_quorum_queue_retries_after_each_delay_then_parks() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [500ms, 2s, 1s]}").await;
    assert_eq!(t.vhost.get("queues", "orders").await["type"], "quorum");
    climbs(&t, &[500, 2000, 1000]).await;
}

#[tokio::test]
async fn a_classic_queue_retries_after_each_delay_then_parks() {
    let t = Test::start().await;
    t.create("orders", "{queue: {type: classic}, retry: {delays: [500ms, 1s]}}").await;
    assert_eq!(t.vhost.get("queues", "orders").await["type"], "classic");
    climbs(&t, &[500, 1000]).await;
}

#[tokio::test]
async fn backoff_grows_up_to_its_maximum() {
    let t = Test::start().await;
    let spec = "retry: {backoff: {retries: 4, initial: 200ms, multiplier: 2.5, max: 2s}}";
    t.create("orders", spec).await;
    let delays = [200, 500, 1250, 2000];
    for (rung, delay) in (1..).zip(delays) {
        let policy = t.vhost.get("policies", &format!("retrytopology.orders.wait.{rung}")).await;
        assert_eq!(policy["definition"]["message-ttl"], delay);
    }
    climbs(&t, &delays).await;
}

#[tokio::test]
async fn without_delays_the_first_failure_parks() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: []}").await;
    assert_eq!(t.vhost.names("queues").await, ["orders", "orders.parked"]);
    climbs(&t, &[]).await;
}

#[tokio::test]
async fn each_of_many_messages_gets_exactly_the_attempts_that_it_needs() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [100ms, 300ms, 200ms]}").await;
    // Message n fails n % 5 times, and there are four attempts.
    let failures = |number: u64| number % 5;
    let expected: BTreeMap<_, _> = (0..500).map(|n| (n, (failures(n) + 1).min(4))).collect();
    t.vhost.publish("", "orders", 0..500).await;

    let mut consumer = t.vhost.consume("orders").await;
    let mut attempts = BTreeMap::new();
    for _ in 0..expected.values().sum() {
        let message = consumer.next().await;
        let attempt = attempts.entry(message.number()).or_insert(0_u64);
        *attempt += 1;
        if *attempt > failures(message.number()) {
            message.ack().await;
        } else {
            message.reject().await;
        }
    }
    assert_eq!(attempts, expected);
    let parked = t.vhost.take("orders.parked", 100).await;
    let mut parked: Vec<_> = parked.iter().map(Message::number).collect();
    parked.sort();
    assert_eq!(parked, Vec::from_iter((4..500).step_by(5)));
    assert_eq!(t.vhost.count("orders.parked").await, 0);
}

#[tokio::test]
async fn a_retry_is_unchanged_and_reaches_no_other_subscriber() {
    let t = Test::start().await;
    let spec = "
        bindings: [{exchange: shop, type: topic, routingKeys: [order.*]}]
        retry: {delays: [100ms, 100ms]}";
    tokio::join!(t.create("billing", spec), t.create("shipping", spec));
    let body = b"\x00\xff not text";
    let sent = with_headers(json!({"trace": {"id": "abc", "hops": [1, 2]}}))
        .with_content_type("application/octet-stream".into())
        .with_correlation_id("c-1".into())
        .with_message_id("m-1".into())
        .with_reply_to("replies".into())
        .with_priority(3)
        .with_timestamp(1_700_000_000)
        .with_delivery_mode(2);
    t.vhost.publish_with("shop", "order.placed", body, sent.clone()).await;

    let mut seen = t.vhost.consume("billing").await.reject_next(3).await;
    seen.extend(t.vhost.take("billing.parked", 1).await);
    let bare = |properties: &BasicProperties| properties.clone().with_headers(Default::default());
    for message in seen {
        assert_eq!(message.routing_key.as_str(), "order.placed");
        assert_eq!(message.data, body);
        assert_eq!(message.header("trace"), json!({"id": "abc", "hops": [1, 2]}));
        assert_eq!(bare(&message.properties), bare(&sent));
    }
    assert_eq!(exchanges(&t.vhost.drain("shipping").await), ["shop"]);
}

#[tokio::test]
async fn a_long_wait_does_not_hold_up_a_short_one() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [1s, 1h]}").await;
    let mut consumer = t.vhost.consume("orders").await;
    t.vhost.publish("", "orders", 0..10).await;
    consumer.reject_next(20).await;
    t.vhost.wait_count("orders.wait.2", 10).await;

    t.vhost.publish("", "orders", [10]).await;
    consumer.reject_next(1).await;
    assert_eq!(consumer.next().await.number(), 10);
    assert_eq!(t.vhost.count("orders.wait.2").await, 10);
}

#[tokio::test]
async fn headers_copied_from_a_retried_message_cost_no_retries() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [100ms, 100ms]}").await;
    let mut consumer = t.vhost.consume("orders").await;
    t.vhost.publish("", "orders", [1]).await;
    consumer.reject_next(2).await;
    let last_try = consumer.next().await;
    assert!(last_try.header("x-death").is_array());
    t.vhost.publish_with("", "orders", "2", last_try.properties.clone()).await;
    last_try.ack().await;

    let deliveries = consumer.reject_next(3).await;
    assert_eq!(exchanges(&deliveries), ["", "orders.back.1", "orders.back.2"]);
    assert_eq!(t.vhost.take("orders.parked", 1).await[0].number(), 2);
}

mod local {
    use super::*;

    #[tokio::test]
    async fn retries_go_on_without_the_operator() {
        let t = Test::start().await;
        t.create("orders", "retry: {delays: [200ms, 400ms]}").await;
        t.operator().kill();
        climbs(&t, &[200, 400]).await;
    }
}
