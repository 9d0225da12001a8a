//! Repairing what was changed behind the operator's back.

use e2e::{Test, deliveries_until_parked, eventually, inventory};
use serde_json::{Value, json};

#[tokio::test]
async fn every_object_that_is_deleted_or_edited_comes_back_with_an_event() {
    let t = Test::start().await;
    t.create(
        "orders",
        "{retry: {delays: [1ms, 1ms]}, bindings: [{exchange: shop, type: fanout, keepUnroutable: true}]}",
    )
    .await;
    let whole = inventory(&t.vhost).await;
    let mut seen = 0;
    let mut repaired = async |names: &str| {
        t.reconcile("orders").await;
        eventually("the repair", async || inventory(&t.vhost).await == whole).await;
        seen = eventually(&format!("an event that names {names}"), async || {
            let events = t.events("orders").await;
            let named =
                events[seen..].iter().any(|event| event.reason == "DriftRepaired" && event.note.contains(names));
            if named { Ok(events.len()) } else { Err(events) }
        })
        .await;
    };
    for (kind, word) in [("queues", "queue"), ("exchanges", "exchange"), ("policies", "policy")] {
        for name in t.vhost.names(kind).await {
            t.vhost.delete(kind, &name).await;
            repaired(&format!("{word} {name:?}")).await;
        }
    }
    for binding in t.vhost.list("bindings").await.iter().filter(|binding| binding["source"] != "") {
        t.vhost.unbind(binding).await;
        repaired(&format!("binding from {} to ", binding["source"])).await;
    }
    let mut policy = t.vhost.get("policies", "retrytopology.orders.wait.1").await;
    policy["definition"]["message-ttl"] = json!(3_600_000);
    t.vhost.put("policies", "retrytopology.orders.wait.1", policy).await;
    repaired("retrytopology.orders.wait.1").await;

    t.ready("orders").await;
    assert_eq!(deliveries_until_parked(&t.vhost, "orders").await, 3);
}

mod local {
    use e2e::{Broker, Message};

    use super::*;

    /// Leaves message 0 at the head of the wait queue with no TTL. Returns the policy that it deleted.
    async fn block_the_wait_queue(t: &Test) -> Value {
        t.create("orders", "retry: {delays: [1s]}").await;
        t.operator().stop().await;
        let policy = t.vhost.get("policies", "retrytopology.orders.wait.1").await;
        t.vhost.delete("policies", "retrytopology.orders.wait.1").await;
        t.vhost.publish("", "orders", 0..3).await;
        let mut consumer = t.vhost.consume("orders").await;
        for _ in 0..3 {
            consumer.next().await.reject().await;
        }
        t.vhost.wait_count("orders.wait.1", 3).await;
        policy
    }

    async fn all_come_back(t: &Test) {
        t.vhost.publish("", "orders.wait.1", 3..5).await;
        let mut numbers: Vec<u64> = t.vhost.take("orders", 5).await.iter().map(Message::number).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, [0, 1, 2, 3, 4]);
        t.event("orders", "DriftRepaired", "Unblocked wait queue \"orders.wait.1\"").await;
    }

    #[tokio::test]
    async fn messages_that_waited_without_a_policy_come_back() {
        let t = Test::start().await;
        block_the_wait_queue(&t).await;
        t.operator().start(&["--resync-interval", "1h"]).await;
        t.event("orders", "DriftRepaired", "retrytopology.orders.wait.1").await;
        all_come_back(&t).await;
    }

    #[tokio::test]
    async fn a_blocked_wait_queue_is_noticed_even_if_someone_else_restored_its_policy() {
        let t = Test::options().resync().start().await;
        let policy = block_the_wait_queue(&t).await;
        t.vhost.put("policies", "retrytopology.orders.wait.1", policy).await;
        t.operator().start(&[]).await;
        all_come_back(&t).await;
    }

    #[tokio::test]
    async fn after_a_delay_is_shortened_old_messages_do_not_block_new_ones() {
        let t = Test::options().resync().start().await;
        t.create("orders", "retry: {delays: [1h]}").await;
        t.vhost.publish("", "orders.wait.1", 0..3).await;
        t.create("orders", "retry: {delays: [1s]}").await;
        all_come_back(&t).await;
    }

    #[tokio::test]
    async fn the_annotation_asks_for_a_pass_now_and_held_dead_letters_move_on() {
        let t = Test::start().await;
        t.operator().start(&["--resync-interval", "1h"]).await;
        t.create("orders", "retry: {delays: [1ms]}").await;
        t.vhost.delete("exchanges", "orders.back.1").await;
        t.vhost.publish("", "orders", 0..1).await;
        let mut consumer = t.vhost.consume("orders").await;
        consumer.next().await.reject().await;
        eventually("a held dead letter", async || t.vhost.get("queues", "orders.wait.1").await["messages_dlx"] == 1)
            .await;

        t.reconcile("orders").await;
        t.event("orders", "DriftRepaired", "refresh policy \"retrytopology.orders.wait.1\"").await;
        // The broker alone would take three minutes.
        let returned = consumer.next_within(std::time::Duration::from_secs(120)).await;
        assert_eq!(returned.expect("the held message").exchange.as_str(), "orders.back.1");
    }

    #[tokio::test]
    async fn a_replaced_broker_gets_everything_back_with_its_owner() {
        let mut broker = Broker::start().await;
        let t = Test::options().resync().broker(&broker).start().await;
        let created = t.create("orders", "{retry: {delays: [1ms]}, bindings: [{exchange: shop, type: fanout}]}").await;
        let _second_url = t.proxy("other").await;
        t.apply("rival", "{queue: {name: orders}, connection: {secretRef: {name: other}}}").await;
        t.reason("rival", "OwnedByAnother").await;
        let whole = inventory(&t.vhost).await;

        broker.wipe().await;
        t.vhost.create().await;
        eventually("everything to return", async || inventory(&t.vhost).await == whole).await;
        assert_eq!(t.ready("orders").await["metadata"]["generation"], created["metadata"]["generation"]);
        t.reason("rival", "OwnedByAnother").await;
        assert_eq!(deliveries_until_parked(&t.vhost, "orders").await, 2);
    }
}
