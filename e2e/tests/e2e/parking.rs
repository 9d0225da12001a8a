//! What ends up in the parking queue, and how it stays there until someone replays it.

use e2e::{Test, condition};
use lapin::BasicProperties;
use serde_json::json;

const ONE_RETRY: &str = "retry: {delays: [100ms]}";

#[tokio::test]
async fn a_message_that_crashes_its_consumer_is_parked_at_the_delivery_limit() {
    let t = Test::start().await;
    t.create("orders", "{queue: {deliveryLimit: 3}, retry: {delays: [1h]}}").await;
    t.vhost.publish("", "orders", [1]).await;
    for crashes in 0..=3 {
        let mut consumer = t.vhost.consume("orders").await;
        assert_eq!(consumer.next().await.redelivered, crashes > 0);
        consumer.close().await;
    }
    let parked = &t.vhost.take("orders.parked", 1).await[0];
    assert_eq!(parked.header("x-last-death-reason"), "delivery_limit");
    assert_eq!(t.vhost.count("orders").await, 0);
    assert_eq!(t.vhost.count("orders.wait.1").await, 0);
}

#[tokio::test]
async fn an_expired_message_is_parked_and_not_retried() {
    let t = Test::start().await;
    for kind in ["quorum", "classic"] {
        let (by_queue, by_message) = (format!("{kind}-ttl"), format!("{kind}-expiration"));
        for (name, ttl) in [(&by_queue, Some("200ms")), (&by_message, None)] {
            let mut spec = json!({"queue": {"type": kind}, "retry": {"delays": ["1h"]}});
            let mut properties = BasicProperties::default();
            match ttl {
                Some(ttl) => spec["queue"]["messageTtl"] = ttl.into(),
                None => properties = properties.with_expiration("200".into()),
            }
            t.create(name, spec).await;
            t.vhost.publish_with("", name, "late", properties).await;

            let parked = &t.vhost.take(&format!("{name}.parked"), 1).await[0];
            assert_eq!(parked.header("x-last-death-reason"), "expired", "{name}");
            assert_eq!(*parked.properties.expiration(), None, "it would expire again");
            assert_eq!(t.vhost.count(&format!("{name}.wait.1")).await, 0, "{name}");
        }
    }
}

#[tokio::test]
async fn a_retry_that_expires_in_the_work_queue_is_parked() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [100ms, 1h]}").await;
    t.vhost.publish("", "orders", [1]).await;
    let first = t.vhost.channel().await;
    let first = first.basic_get("orders".into(), Default::default()).await;
    let first = first.unwrap().expect("the message");
    t.create("orders", "{queue: {messageTtl: 200ms}, retry: {delays: [100ms, 1h]}}").await;
    first.reject(Default::default()).await.unwrap();

    let parked = &t.vhost.take("orders.parked", 1).await[0];
    assert_eq!(parked.header("x-last-death-reason"), "expired");
    assert_eq!(parked.header("x-last-death-exchange"), "orders.back.1");
}

#[tokio::test]
async fn a_parked_message_survives_fifty_looks_in_the_management_ui() {
    let t = Test::start().await;
    t.create("orders", ONE_RETRY).await;
    t.vhost.publish("orders.park", "order.placed", [1]).await;
    let path = ["queues", &t.vhost.name, "orders.parked", "get"];
    for ackmode in ["ack_requeue_true", "reject_requeue_true"].repeat(25) {
        let look = json!({"count": 1, "ackmode": ackmode, "encoding": "auto"});
        assert_eq!(t.vhost.api.post(&path, look).await[0]["payload"], "1");
        t.vhost.wait_count("orders.parked", 1).await;
    }
    assert_eq!(t.vhost.count("orders").await, 0);
}

#[tokio::test]
async fn rejecting_a_parked_message_replays_it_with_fresh_retries() {
    let t = Test::start().await;
    t.create("orders", ONE_RETRY).await;
    let mut consumer = t.vhost.consume("orders").await;
    t.vhost.publish("", "orders", [1]).await;
    consumer.reject_next(2).await;

    let mut parking = t.vhost.consume("orders.parked").await;
    parking.reject_next(1).await;
    let again = consumer.reject_next(2).await;
    assert_eq!(again[0].exchange.as_str(), "orders.replay");
    assert_eq!(again[1].exchange.as_str(), "orders.back.1");
    assert_eq!(parking.next().await.number(), 1);
}

#[tokio::test]
async fn a_named_parking_queue_is_used_and_counted_in_the_status() {
    let t = Test::options().resync().start().await;
    t.create("orders", "{parking: {name: failed-orders}, retry: {delays: []}}").await;
    assert_eq!(t.vhost.names("queues").await, ["failed-orders", "orders"]);
    t.vhost.publish("", "orders", 0..3).await;
    t.vhost.consume("orders").await.reject_next(3).await;
    t.vhost.wait_count("failed-orders", 3).await;

    let counted = t.until("orders", "to count 3", |r| r["status"]["parked"] == 3).await;
    assert_eq!(condition(&counted, "Ready")["status"], "True");
}
