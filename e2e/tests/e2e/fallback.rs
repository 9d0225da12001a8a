//! While one of our policies is missing, the fallback keeps every message.

mod local {
    use e2e::{Consumer, Message, Test, eventually};
    use serde_json::json;

    const MESSAGES: u64 = 200;

    async fn all_come_back_by(t: &Test, exchange: &str) {
        let messages = t.vhost.take("orders", MESSAGES as usize).await;
        assert!(messages.iter().all(|message| message.exchange.as_str() == exchange));
        let mut numbers: Vec<u64> = messages.iter().map(Message::number).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..MESSAGES));
    }

    /// Keep the consumer until its rejections have arrived, as closing its channel would drop the last of them.
    async fn reject_all(t: &Test) -> Consumer {
        t.vhost.publish("", "orders", 0..MESSAGES).await;
        let mut consumer = t.vhost.consume("orders").await;
        consumer.reject_next(MESSAGES as usize).await;
        consumer.cancel().await;
        consumer
    }

    #[tokio::test]
    async fn what_is_rejected_without_the_work_queues_policy_is_retried_after_the_repair() {
        let t = Test::start().await;
        t.create("orders", "retry: {delays: [1ms]}").await;
        t.vhost.delete("policies", "retrytopology.orders").await;
        let _consumer = reject_all(&t).await;
        t.vhost.wait_held("orders", MESSAGES).await;

        t.reconcile("orders").await;
        all_come_back_by(&t, "orders.back.1").await;
        assert!(!t.event("orders", "DriftRepaired", "retrytopology.orders").await.note.contains("lost"));
    }

    #[tokio::test]
    async fn what_expires_without_a_wait_queues_policy_comes_back_after_the_repair() {
        let t = Test::start().await;
        t.create("orders", "retry: {delays: [10s]}").await;
        t.vhost.publish("", "orders.wait.1", 0..MESSAGES).await;
        t.vhost.delete("policies", "retrytopology.orders.wait.1").await;
        t.vhost.wait_count("orders.wait.1", 0).await;

        t.reconcile("orders").await;
        all_come_back_by(&t, "orders.back.1").await;
    }

    #[tokio::test]
    async fn a_replay_that_a_full_queue_holds_outlasts_the_parking_queues_policy() {
        let t = Test::start().await;
        t.create("orders", "{queue: {maxLength: 1}, retry: {delays: []}}").await;
        t.vhost.fill("orders").await;
        t.vhost.publish("orders.park", "", 0..MESSAGES).await;
        t.vhost.consume("orders.parked").await.reject_next(MESSAGES as usize).await;
        t.vhost.wait_held("orders.parked", MESSAGES).await;

        t.vhost.delete("policies", "retrytopology.orders.parked").await;
        // One more, so that the count is known to be from after the deletion.
        t.vhost.publish("", "orders.parked", [MESSAGES]).await;
        t.vhost.wait_listed("orders.parked", &[("messages", MESSAGES + 1), ("messages_ready", 1)]).await;
    }

    #[tokio::test]
    async fn a_classic_work_queue_parks_without_its_policy_and_keeps_retrying_without_its_parking_queue() {
        let t = Test::start().await;
        t.create("orders", "{queue: {type: classic}, retry: {delays: [1ms]}}").await;
        t.vhost.delete("policies", "retrytopology.orders").await;
        let _consumer = reject_all(&t).await;
        t.vhost.take("orders.parked", MESSAGES as usize).await;

        t.reconcile("orders").await;
        t.vhost.delete("queues", "orders.parked").await;
        t.vhost.publish("", "orders", [1]).await;
        assert_eq!(t.vhost.consume("orders").await.reject_next(4).await[3].exchange.as_str(), "orders.back.1");
    }

    #[tokio::test]
    async fn a_policy_that_goes_again_while_its_wait_queue_is_unblocked_loses_nothing() {
        let t = Test::options().resync().start().await;
        let proxy = t.proxy("rabbitmq").await;
        t.create("orders", "retry: {delays: [1s]}").await;
        t.operator().stop().await;
        t.vhost.delete("policies", "retrytopology.orders.wait.1").await;
        t.vhost.publish("", "orders.wait.1", 0..MESSAGES).await;

        let is_release = |request: &e2e::Request| request.body.contains("reject_requeue_false");
        proxy.hang_at(is_release);
        t.operator().start(&[]).await;
        eventually("the first release", async || proxy.writes().iter().any(is_release)).await;
        t.vhost.delete("policies", "retrytopology.orders.wait.1").await;
        proxy.resume();
        all_come_back_by(&t, "orders.back.1").await;
    }

    #[tokio::test]
    async fn a_repair_says_when_messages_may_have_been_lost() {
        let t = Test::start().await;
        t.create("orders", "bindings: [{exchange: shop, type: fanout}]").await;
        let accidents = [
            (json!([["policies", "retrytopology-hold.orders"], ["policies", "retrytopology.orders"]]), "did not keep"),
            (json!([["queues", "orders.wait.2"]]), "\"orders.wait.2\" was deleted"),
            (json!([["exchanges", "shop"]]), "\"shop\" had no route"),
        ];
        for (objects, cause) in accidents {
            for [kind, name] in serde_json::from_value::<Vec<[String; 2]>>(objects).unwrap() {
                t.vhost.delete(&kind, &name).await;
            }
            t.reconcile("orders").await;
            assert!(t.event("orders", "DriftRepaired", cause).await.note.starts_with("Messages may have been lost"));
        }
    }
}
