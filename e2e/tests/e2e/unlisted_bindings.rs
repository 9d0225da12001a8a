//! Somebody else's binding makes the broker fail to list those of the whole vhost.

use e2e::{Test, deliveries_until_parked, inventory};
use reqwest::Method;
use serde_json::json;

const SPEC: &str = "{retry: {delays: [1ms]}, bindings: [{exchange: shop, type: fanout}], deletionPolicy: Delete}";

async fn spoil_the_list(t: &Test) {
    t.vhost.declare_queue("theirs", "classic").await;
    let path = ["bindings", &t.vhost.name, "e", "amq.topic", "q", "theirs"];
    // The broker makes the binding, and then fails to describe it.
    let _ = t.vhost.api.try_send(Method::POST, &path, Some(json!({"routing_key": "a~b", "arguments": {"a": 1}}))).await;
    assert!(t.vhost.api.try_get(&["bindings", &t.vhost.name]).await.is_err(), "this broker can list it");
}

#[tokio::test]
async fn queues_and_policies_are_still_repaired_and_the_status_names_the_cause() {
    let t = Test::start().await;
    t.create("orders", SPEC).await;
    let whole = inventory(&t.vhost).await;
    spoil_the_list(&t).await;

    for kind in ["policies", "queues"] {
        let all = t.vhost.names(kind).await;
        for name in all.iter().filter(|name| *name != "theirs") {
            t.vhost.delete(kind, name).await;
            t.reconcile("orders").await;
            assert_eq!(t.vhost.names(kind).await, all, "after {name} was deleted");
        }
    }
    let mut edited = t.vhost.get("policies", "retrytopology.orders.wait.1").await;
    edited["definition"]["message-ttl"] = json!(3_600_000);
    t.vhost.put("policies", "retrytopology.orders.wait.1", edited).await;
    t.reconcile("orders").await;
    assert_eq!(deliveries_until_parked(&t.vhost, "orders").await, 2);
    let message = t.reason("orders", "BrokerError").await;
    assert!(message.contains("cannot list the bindings") && message.contains('~'), "{message}");

    // Suspended, it cannot make up for bindings that the repairs left out.
    t.patch("orders", "spec: {suspend: true}").await;
    t.reason("orders", "Suspended").await;
    t.vhost.delete("queues", "theirs").await;
    assert_eq!(inventory(&t.vhost).await, whole);
}

#[tokio::test]
async fn nothing_is_built_or_removed_until_the_list_is_back() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [1ms]}").await;
    t.create("old", "{retry: {delays: []}, deletionPolicy: DeleteIfEmpty}").await;
    spoil_the_list(&t).await;
    let names =
        async || [t.vhost.names("queues").await, t.vhost.names("exchanges").await, t.vhost.names("policies").await];
    let before = names().await;

    t.apply("orders", "retry: {delays: [1ms, 1ms]}").await;
    t.apply("new", "{}").await;
    t.delete("old").await;
    for name in ["orders", "new", "old"] {
        t.until(name, "to name the cause", |it| it["status"].to_string().contains("cannot list the bindings")).await;
    }
    assert_eq!(names().await, before);

    t.vhost.delete("queues", "theirs").await;
    t.gone("old").await;
    t.ready("new").await;
    t.ready("orders").await;
    assert_eq!(deliveries_until_parked(&t.vhost, "orders").await, 3);
    assert!(!t.vhost.names("queues").await.contains(&"old".into()));
}

#[tokio::test]
async fn peek_goes_on_and_replay_says_why_it_cannot() {
    let t = Test::start().await;
    t.create("orders", SPEC).await;
    deliveries_until_parked(&t.vhost, "orders").await;
    spoil_the_list(&t).await;

    let shown = e2e::yaml(t.retry(&["peek", "orders", "-o", "json"]).await.success());
    assert_eq!(shown.as_array().map(Vec::len), Some(1));
    let refusal = t.retry(&["replay", "orders", "--yes"]).await.failure();
    assert!(refusal.contains("cannot list the bindings"), "{refusal}");
    assert_eq!(t.vhost.count("orders.parked").await, 1);
}
