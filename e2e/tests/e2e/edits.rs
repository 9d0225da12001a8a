//! Changing a topology that is in use.

use e2e::{Test, Traffic, eventually};
use serde_json::json;

#[tokio::test]
async fn a_ladder_that_is_reshaped_under_load_loses_and_doubles_nothing() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [100ms, 200ms, 300ms]}").await;
    let traffic = Traffic::start(&t.vhost, "", "orders").await;
    let edits = [
        ("{delays: [100ms, 50ms, 300ms]}", false),
        ("{delays: [100ms, 50ms, 300ms, 2s]}", false),
        ("{delays: [100ms, 50ms]}", false),
        ("{delays: [100ms, 50ms], trigger: Republish}", true),
        ("{delays: [100ms, 50ms, 1s], trigger: Republish}", true),
        // The consumer is late to follow this switch.
        ("{delays: []}", true),
        ("{delays: [100ms, 50ms]}", false),
    ];
    for (retry, republish) in edits {
        traffic.flow(100).await;
        t.create("orders", format!("retry: {retry}")).await;
        traffic.republish(republish);
    }
    t.reason("orders", "Reconciled").await;
    assert_eq!(t.vhost.names("queues").await, ["orders", "orders.parked", "orders.wait.1", "orders.wait.2"]);
    assert_eq!(t.vhost.names("policies").await.len(), 5);
    t.event("orders", "Drained", "orders.wait.4").await;
    traffic.settle().await;
}

#[tokio::test]
async fn a_removed_rung_stays_until_it_is_empty_and_its_message_is_then_parked() {
    let t = Test::options().resync().start().await;
    t.create("orders", "retry: {delays: [1ms, 1h]}").await;
    t.vhost.publish("", "orders", 0..1).await;
    let mut consumer = t.vhost.consume("orders").await;
    consumer.next().await.reject().await;
    consumer.next().await.reject().await;
    t.vhost.wait_count("orders.wait.2", 1).await;

    let resource = t.create("orders", "retry: {delays: [1ms]}").await;
    assert_eq!(resource["status"]["draining"], json!(["orders.wait.2"]));
    assert!(t.reason("orders", "Draining").await.contains("orders.wait.2"));
    t.vhost.delete("policies", "retrytopology.orders.wait.2").await;
    t.event("orders", "DriftRepaired", "retrytopology.orders.wait.2").await;

    // The policy's delay went with it, so the message is now overdue, and is sent on.
    let returned = consumer.next().await;
    assert_eq!(returned.exchange.as_str(), "orders.back.2");
    t.reason("orders", "Reconciled").await;
    // A consumer may republish its message to the exchange that it came by.
    assert!(t.vhost.names("exchanges").await.contains(&"orders.back.2".into()));
    returned.reject().await;
    t.vhost.wait_count("orders.parked", 1).await;

    let has_old_route = async || json!(t.vhost.list("bindings").await).to_string().contains("orders.back.2");
    eventually("the removed rung's route to go", async || !has_old_route().await).await;
}

#[tokio::test]
async fn limits_change_in_place() {
    let t = Test::start().await;
    t.create("orders", "queue: {deliveryLimit: 50, maxLength: 100}").await;
    t.vhost.publish("", "orders", 0..1).await;
    t.create("orders", "queue: {deliveryLimit: 1}").await;
    let policy = t.vhost.get("policies", "retrytopology.orders").await;
    assert_eq!(policy["definition"].get("max-length"), None);
    let mut consumer = t.vhost.consume("orders").await;
    consumer.next().await.requeue().await;
    consumer.next().await.requeue().await;
    t.vhost.wait_count("orders.parked", 1).await;
}

#[tokio::test]
async fn only_our_own_binding_is_removed() {
    let t = Test::start().await;
    for kind in ["direct", "topic"] {
        let spec = |keys| json!({"bindings": [{"exchange": kind, "type": kind, "routingKeys": keys}]});
        t.create("orders", spec(vec!["kept", "twin", "ours", "odd %2F/+é"])).await;
        t.vhost.bind(kind, "orders", "twin").await;
        t.vhost.bind(kind, "orders", "theirs").await;
        t.create("orders", spec(vec!["kept"])).await;

        let bindings = t.vhost.list("bindings").await;
        assert_eq!(bindings.iter().filter(|binding| binding["source"] == kind).count(), 3, "{bindings:?}");
        for key in ["kept", "twin", "theirs"] {
            t.vhost.publish(kind, key, 0..1).await;
        }
        assert_eq!(t.vhost.drain("orders").await.len(), 3);
    }
}
