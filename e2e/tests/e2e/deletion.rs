//! Deleting a resource.

use e2e::{Message, Test, deliveries_until_parked, eventually, inventory};
use serde_json::Value;

const FED: &str = "bindings: [{exchange: shop, type: fanout, keepUnroutable: true}]";

async fn assert_only_shared_objects_remain(t: &Test) {
    assert_eq!(t.vhost.names("queues").await, ["shop.unroutable"]);
    assert_eq!(t.vhost.names("exchanges").await, ["shop", "shop.unroutable"]);
    assert_eq!(t.vhost.names("policies").await, ["retrytopology-exchange.shop", "retrytopology.shop.unroutable"]);
}

#[tokio::test]
async fn pruning_and_applying_again_loses_nothing_and_retries_never_stop() {
    let t = Test::start().await;
    let spec = "retry: {delays: [1ms, 1h]}";
    assert_eq!(t.create("orders", spec).await["metadata"]["finalizers"], Value::Null);
    t.vhost.publish("orders.park", "", [0]).await;
    t.vhost.publish("", "orders.wait.2", [1]).await;
    t.vhost.publish("", "orders", [2, 3]).await;
    let mut consumer = t.vhost.consume_with_prefetch("orders", 1).await;
    let unacked = consumer.next().await;
    let whole = inventory(&t.vhost).await;

    t.delete("orders").await;
    t.gone("orders").await;
    unacked.reject().await;
    t.vhost.wait_count("orders", 1).await;
    t.create("orders", spec).await;
    assert_eq!(inventory(&t.vhost).await, whole);

    consumer.close().await;
    let mut left: Vec<u64> = t.vhost.take("orders", 2).await.iter().map(Message::number).collect();
    left.sort_unstable();
    assert_eq!(left, [2, 3]);
    assert_eq!((t.vhost.count("orders.parked").await, t.vhost.count("orders.wait.2").await), (1, 1));
}

#[tokio::test]
async fn delete_removes_all_that_is_ours_with_its_messages() {
    let t = Test::start().await;
    t.create("orders", format!("{{{FED}, retry: {{delays: [1h, 1h], trigger: Republish}}}}")).await;
    t.vhost.publish("", "orders.wait.2", 0..1).await;
    t.create("orders", format!("{{{FED}, retry: {{delays: [1h]}}, deletionPolicy: Delete}}")).await;
    t.vhost.publish("shop", "", 0..3).await;
    t.delete("orders").await;
    t.gone("orders").await;
    assert_only_shared_objects_remain(&t).await;
}

#[tokio::test]
async fn delete_if_empty_removes_an_unused_topology() {
    let t = Test::start().await;
    t.create("orders", format!("{{{FED}, deletionPolicy: DeleteIfEmpty}}")).await;
    t.delete("orders").await;
    t.gone("orders").await;
    assert_only_shared_objects_remain(&t).await;
    t.event("orders", "Deleted", "queue \"orders\"").await;
}

#[tokio::test]
async fn delete_if_empty_keeps_a_topology_that_has_a_message_or_a_consumer() {
    let t = Test::start().await;
    let cases = [("fresh", "queue \"fresh\" holds"), ("lot", "queue \"lot.parked\" holds"), ("idle", "has 1 consumer")];
    for (name, _) in cases {
        t.create(name, "{deletionPolicy: DeleteIfEmpty, retry: {delays: [1ms]}}").await;
    }
    let whole = inventory(&t.vhost).await;
    t.vhost.publish("", "fresh", 0..1).await;
    t.vhost.publish("lot.park", "", 0..1).await;
    let _consumer = t.vhost.consume("idle").await;
    for (name, _) in cases {
        t.delete(name).await;
    }
    for (name, why) in cases {
        t.gone(name).await;
        t.event(name, "Retained", why).await;
    }
    assert_eq!(inventory(&t.vhost).await, whole);
    assert_eq!(t.vhost.count("fresh").await, 1);
    assert_eq!(deliveries_until_parked(&t.vhost, "lot").await, 2);
}

#[tokio::test]
async fn a_deletion_that_is_called_off_puts_the_bindings_back() {
    let call_off = async |patch: &str| {
        let t = Test::start().await;
        t.create("orders", format!("{{{FED}, deletionPolicy: DeleteIfEmpty}}")).await;
        let whole = inventory(&t.vhost).await;
        t.delete("orders").await;
        eventually("the binding to be cut", async || inventory(&t.vhost).await != whole).await;
        t.patch("orders", patch).await;
        t.gone("orders").await;
        assert_eq!(inventory(&t.vhost).await, whole);
        t.event("orders", "Retained", "It goes on working").await;
    };
    tokio::join!(call_off("spec: {deletionPolicy: Retain}"), call_off("spec: {suspend: true}"));
}

#[tokio::test]
async fn a_suspended_resource_goes_without_touching_the_broker() {
    let t = Test::start().await;
    t.create("orders", "deletionPolicy: Delete").await;
    let whole = inventory(&t.vhost).await;
    t.patch("orders", "spec: {suspend: true}").await;
    t.delete("orders").await;
    t.gone("orders").await;
    assert_eq!(inventory(&t.vhost).await, whole);
}

#[tokio::test]
async fn going_back_to_retain_drops_the_finalizer() {
    let t = Test::start().await;
    assert_eq!(
        t.create("orders", "deletionPolicy: Delete").await["metadata"]["finalizers"][0],
        "retrytopology.dev/teardown"
    );
    assert_eq!(t.create("orders", "deletionPolicy: Retain").await["metadata"]["finalizers"], Value::Null);
}

#[tokio::test]
async fn a_resource_whose_vhost_is_gone_or_that_never_worked_needs_no_wait() {
    let t = Test::start().await;
    t.apply("lost", "{deletionPolicy: Delete, connection: {secretRef: {name: absent}}}").await;
    t.reason("lost", "SecretNotFound").await;
    t.create("orders", "deletionPolicy: DeleteIfEmpty").await;
    t.vhost.api.delete(&["vhosts", &t.vhost.name]).await;
    for (name, reason, why) in [("lost", "Abandoned", "never worked"), ("orders", "Deleted", "is gone")] {
        t.delete(name).await;
        t.gone(name).await;
        t.event(name, reason, why).await;
    }
}

mod local {
    use std::time::Duration;

    use e2e::eventually_within;

    use super::*;

    #[tokio::test]
    async fn delete_if_empty_keeps_a_work_queue_in_use_whose_policies_are_missing() {
        let t = Test::start().await;
        t.create("orders", format!("{{{FED}, deletionPolicy: DeleteIfEmpty}}")).await;
        let whole = inventory(&t.vhost).await;
        t.vhost.publish("shop", "", 0..3).await;
        for queue in t.vhost.names("queues").await {
            eventually("statistics", async || t.vhost.get("queues", &queue).await["consumers"] == 0).await;
        }
        for policy in t.vhost.names("policies").await.iter().filter(|name| name.ends_with(".orders")) {
            t.vhost.delete("policies", policy).await;
        }
        t.delete("orders").await;
        t.gone("orders").await;
        assert_eq!(inventory(&t.vhost).await, whole);
        t.event("orders", "Retained", "queue \"orders\" holds").await;
    }

    #[tokio::test]
    async fn a_404_from_a_wrong_url_is_not_taken_for_deleted() {
        let t = Test::start().await;
        t.create("orders", "deletionPolicy: Delete").await;
        t.secret("rabbitmq", &[("uri", &format!("{}/api/wrong", t.vhost.broker.management))]).await;
        t.reason("orders", "NotManagementApi").await;
        t.delete("orders").await;
        assert!(t.reason("orders", "Deleting").await.contains("management UI"));

        t.secret("rabbitmq", &[]).await;
        t.gone("orders").await;
        assert_eq!(t.vhost.names("queues").await, [""; 0]);
    }

    #[tokio::test]
    async fn a_namespace_goes_when_its_secret_or_its_broker_went_first() {
        let (t, elsewhere) = (Test::start().await, Test::options().operator_stopped().start().await);
        t.operator().start(&["--namespace", &elsewhere.namespace]).await;
        let proxy = elsewhere.proxy("hanging").await;
        let grant = ["annotate", "secret", "hanging", "retrytopology.dev/allowed-namespaces=*"];
        elsewhere.kubectl(&grant).await.success();
        t.create("no-secret", "deletionPolicy: Delete").await;
        let hanging = serde_json::json!({
            "deletionPolicy": "DeleteIfEmpty",
            "vhost": elsewhere.vhost.name,
            "connection": {"secretRef": {"name": "hanging", "namespace": elsewhere.namespace}},
        });
        t.create("no-broker", hanging).await;
        t.kubectl(&["delete", "secret", "rabbitmq"]).await.success();
        t.reason("no-secret", "SecretNotFound").await;
        proxy.hang();

        t.kubectl(&["delete", "namespace", &t.namespace, "--wait=false"]).await.success();
        eventually_within(Duration::from_secs(120), "the namespace to go", async || {
            t.kubectl(&["get", "namespace", &t.namespace]).await.stderr.contains("NotFound")
        })
        .await;
        let log = t.operator().log();
        for queue in ["no-secret", "no-broker"] {
            assert!(log.contains(&format!(r#"Left behind queue \"{queue}\""#)), "{log}");
        }
        assert_eq!(t.vhost.names("queues").await.len(), 5);
    }
}
