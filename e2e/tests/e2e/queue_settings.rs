//! The `queue.*` settings, by what they do to messages. Expiry and the delivery limit are in `parking`.

use std::time::Duration;

use e2e::{Test, eventually};
use lapin::{BasicProperties, Confirmation};
use serde_json::json;

/// Publishes 1,000 bytes at a time until the queue refuses, and returns how many messages it took.
async fn fill(t: &Test, queue: &str) -> usize {
    let publisher = t.vhost.publisher().await;
    for taken in 0..100 {
        let body = format!("{taken:01000}");
        let answer = publisher.try_send("", queue, body, BasicProperties::default()).await;
        if matches!(answer, Confirmation::Nack(_)) {
            return taken;
        }
    }
    panic!("{queue} never refused a message");
}

#[tokio::test]
async fn a_full_queue_refuses_publishes_and_drops_nothing() {
    let t = Test::start().await;
    for kind in ["quorum", "classic"] {
        for (field, limit) in [("maxLength", 5), ("maxLengthBytes", 5_000)] {
            let name = format!("{kind}-{limit}");
            let spec = json!({"queue": {"type": kind, field: limit}, "retry": {"delays": []}});
            t.create(&name, spec).await;

            // A quorum queue tells its publishers only once it is over the limit. From 4.3 it counts metadata too.
            let taken = fill(&t, &name).await;
            assert!(taken >= 5, "{name} took {taken}");
            let kept = t.vhost.drain(&name).await;
            let kept: Vec<_> = kept.iter().map(|m| m.number() as usize).collect();
            assert_eq!(kept, Vec::from_iter(0..taken), "{name}");
        }
    }
}

#[tokio::test]
async fn the_queue_may_be_named_apart_from_the_resource() {
    let t = Test::start().await;
    let resource = t.create("orders", "{queue: {name: Shop.Orders}, retry: {delays: [1s]}}").await;
    assert_eq!(resource["status"]["queue"], "Shop.Orders");
    let queues = ["Shop.Orders", "Shop.Orders.parked", "Shop.Orders.wait.1"];
    assert_eq!(t.vhost.names("queues").await, queues);
}

#[tokio::test]
async fn extra_policy_keys_take_effect_beside_ours() {
    let t = Test::start().await;
    t.create("orders", "queue: {extraPolicy: {target-group-size: 3}}").await;
    let effective = eventually("the queue's statistics", async || {
        let queue = t.vhost.get("queues", "orders").await;
        queue["effective_policy_definition"].as_object().filter(|keys| !keys.is_empty()).cloned()
    })
    .await;
    assert_eq!(effective["target-group-size"], 3);
    assert_eq!(effective["dead-letter-exchange"], "orders.dlx");
    assert_eq!(effective["dead-letter-strategy"], "at-least-once");
    assert_eq!(effective["delivery-limit"], 20);
}

#[tokio::test]
async fn a_single_active_consumer_gets_every_message() {
    let t = Test::start().await;
    t.create("orders", "queue: {arguments: {x-single-active-consumer: true}}").await;
    let mut active = t.vhost.consume("orders").await;
    let mut standby = t.vhost.consume("orders").await;
    t.vhost.publish("", "orders", 0..10).await;
    for number in 0..10 {
        assert_eq!(active.next().await.number(), number);
    }
    assert!(standby.next_within(Duration::ZERO).await.is_none());
}

#[tokio::test]
async fn a_classic_queue_may_have_priorities() {
    let t = Test::start().await;
    t.create("orders", "queue: {type: classic, arguments: {x-max-priority: 5}}").await;
    for priority in [1, 5, 3] {
        let properties = BasicProperties::default().with_priority(priority);
        t.vhost.publish_with("", "orders", priority.to_string(), properties).await;
    }
    let order: Vec<_> = t.vhost.take("orders", 3).await.iter().map(|m| m.number()).collect();
    assert_eq!(order, [5, 3, 1]);
}

mod local {
    use e2e::{Broker, Test};

    #[tokio::test]
    async fn the_broker_takes_back_a_message_that_a_consumer_sits_on() {
        let broker = Broker::start().await;
        // By default the broker looks for such consumers once a minute.
        let often = "application:set_env(rabbit, channel_tick_interval, 200).";
        broker.tool("rabbitmqctl", &["eval", often]).await;
        let t = Test::options().broker(&broker).start().await;
        t.create("orders", "{queue: {consumerTimeout: 1s}, retry: {delays: []}}").await;
        t.vhost.publish("", "orders", [1]).await;

        let mut stuck = t.vhost.consume("orders").await;
        let _held = stuck.next().await;
        t.vhost.wait_count("orders", 1).await;
        assert!(t.vhost.take("orders", 1).await[0].redelivered);
    }
}
