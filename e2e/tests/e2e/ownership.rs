//! A queue has one owner.

use e2e::{Test, condition, eventually, inventory};
use serde_json::json;

#[tokio::test]
async fn a_retained_topology_is_taken_up_by_a_new_resource() {
    let t = Test::start().await;
    t.create("orders", "bindings: [{exchange: old, type: fanout}]").await;
    t.vhost.publish("old", "", 0..3).await;
    t.apply("renamed", "{queue: {name: orders}, bindings: [{exchange: new, type: fanout}]}").await;
    t.reason("renamed", "OwnedByAnother").await;

    t.delete("orders").await;
    t.ready("renamed").await;
    assert_eq!(t.vhost.count("orders").await, 3);
    assert!(t.vhost.list("bindings").await.iter().all(|binding| binding["source"] != "old"));
    t.apply("orders", "{}").await;
    assert!(t.reason("orders", "OwnedByAnother").await.contains("/renamed"));
}

#[tokio::test]
async fn a_stalled_duplicate_that_would_delete_does_not_take_over_while_the_owner_is_applied_again() {
    let t = Test::start().await;
    t.create("orders", "{}").await;
    t.vhost.publish("", "orders", 0..100).await;
    let whole = inventory(&t.vhost).await;
    t.apply("duplicate", "{queue: {name: orders}, deletionPolicy: Delete}").await;
    t.reason("duplicate", "OwnedByAnother").await;

    t.delete("orders").await;
    t.gone("orders").await;
    t.reconcile("duplicate").await;
    t.apply("orders", "{}").await;
    t.reconcile("orders").await;
    t.delete("duplicate").await;
    t.gone("duplicate").await;
    assert_eq!((inventory(&t.vhost).await, t.vhost.count("orders").await), (whole, 100));
    t.ready("orders").await;
}

mod local {
    use super::*;

    #[tokio::test]
    async fn a_second_claim_by_another_url_is_stalled_and_deletes_nothing() {
        let t = Test::start().await;
        let proxy = t.proxy("other").await;
        t.create("orders", "{}").await;
        t.vhost.publish("", "orders", 0..1).await;
        let whole = inventory(&t.vhost).await;
        for claim in ["queue: {name: orders}", "queue: {name: orders.wait.2}", "parking: {name: orders.parked}"] {
            t.apply(
                "second",
                format!("{{{claim}, connection: {{secretRef: {{name: other}}}}, deletionPolicy: Delete}}"),
            )
            .await;
            let message = t.reason("second", "OwnedByAnother").await;
            assert!(message.contains(&format!("{}/orders", t.namespace)), "{message}");
            t.delete("second").await;
            t.gone("second").await;
        }
        assert_eq!(proxy.writes().len(), 0);
        assert_eq!(inventory(&t.vhost).await, whole);
        assert_eq!(t.vhost.count("orders").await, 1);
    }

    #[tokio::test]
    async fn of_two_that_arrive_together_by_different_urls_only_one_writes() {
        let t = Test::options().operator_stopped().start().await;
        let proxies = [t.proxy("a").await, t.proxy("b").await];
        for (name, queue) in [("a", "orders"), ("b", "orders.wait.1")] {
            t.apply(name, json!({"queue": {"name": queue}, "connection": {"secretRef": {"name": name}}})).await;
        }
        t.operator().start(&[]).await;
        eventually("one owner", async || {
            let mut reasons =
                [t.get("a").await, t.get("b").await].map(|it| condition(&it, "Ready")["reason"].to_string());
            reasons.sort();
            if reasons == [r#""OwnedByAnother""#, r#""Reconciled""#] { Ok(()) } else { Err(reasons) }
        })
        .await;
        assert_eq!(proxies.iter().filter(|proxy| !proxy.writes().is_empty()).count(), 1);
    }

    #[tokio::test]
    async fn the_owner_stays_the_owner_when_restored_after_its_rival_without_a_status() {
        let t = Test::start().await;
        let proxy = t.proxy("rabbitmq").await;
        t.create("orders", "bindings: [{exchange: shop, type: topic, routingKeys: [a, b]}]").await;
        t.operator().kill();
        t.delete("orders").await;
        t.apply("a-rival", "queue: {name: orders}").await;
        t.apply("orders", "bindings: [{exchange: shop, type: topic, routingKeys: [a]}]").await;
        proxy.clear();

        t.operator().start(&[]).await;
        t.ready("orders").await;
        t.reason("a-rival", "OwnedByAnother").await;
        let writes = proxy.writes();
        assert!(matches!(&writes[..], [unbind] if unbind.path.contains("/e/shop/q/orders/b")), "{writes:?}");
    }

    #[tokio::test]
    async fn an_owner_in_an_unwatched_namespace_is_respected_until_its_claim_is_deleted() {
        let (first, second) = (Test::start().await, Test::options().resync().start().await);
        first.create("orders", "{}").await;
        second.apply_object(first.vhost.secret("theirs", &[])).await;
        second
            .apply("orders", json!({"vhost": first.vhost.name, "connection": {"secretRef": {"name": "theirs"}}}))
            .await;
        assert!(second.reason("orders", "OwnedByAnother").await.contains("delete the exchange \"orders.owner\""));

        first.operator().stop().await;
        first.vhost.delete("exchanges", "orders.owner").await;
        second.ready("orders").await;
    }
}
