//! Dead letters that the broker would take for a loop end up parked, and hold up no retry.

mod local {
    use e2e::{Test, deliveries_until_parked, eventually, inventory};
    use lapin::BasicProperties;
    use serde_json::json;

    /// More than the 32 that the broker passes on at a time.
    const MESSAGES: usize = 40;
    const ONE_RETRY: &str = "retry: {delays: [1ms]}";

    async fn publish_expiring(t: &Test, exchange: &str, key: &str) {
        for number in 0..MESSAGES {
            t.vhost
                .publish_with(exchange, key, number.to_string(), BasicProperties::default().with_expiration("1".into()))
                .await;
        }
    }

    async fn unbind_route_of(t: &Test, reason: &str) {
        let bindings = t.vhost.list("bindings").await;
        t.vhost.unbind(bindings.iter().find(|it| it["arguments"]["x-last-death-reason"] == reason).unwrap()).await;
    }

    /// The operator finds the jam by itself, and leaves nothing behind.
    async fn all_are_parked(t: &Test, whole: &[String]) {
        t.reconcile("orders").await;
        t.vhost.wait_count("orders.parked", MESSAGES).await;
        eventually("the detour to go", async || inventory(&t.vhost).await == whole).await;
        t.reason("orders", "Reconciled").await;
    }

    #[tokio::test]
    async fn without_the_parking_queue_they_are_held_and_a_binding_on_park_then_sees_them_all() {
        let t = Test::start().await;
        t.create("orders", ONE_RETRY).await;
        t.vhost.delete("queues", "orders.parked").await;
        publish_expiring(&t, "", "orders").await;
        t.vhost.wait_held("orders", MESSAGES as u64).await;
        t.reconcile("orders").await;
        t.vhost.wait_count("orders.parked", MESSAGES).await;

        t.vhost.declare_queue("audit", "quorum").await;
        t.vhost.bind("orders.park", "audit", "").await;
        assert_eq!(deliveries_until_parked(&t.vhost, "orders").await, 2);
        t.vhost.wait_count("audit", 1).await;
    }

    #[tokio::test]
    async fn those_that_expired_into_a_wait_queue_are_parked_and_the_retry_behind_them_keeps_its_rung() {
        let t = Test::start().await;
        t.create("orders", ONE_RETRY).await;
        let whole = inventory(&t.vhost).await;
        unbind_route_of(&t, "expired").await;
        publish_expiring(&t, "", "orders").await;
        t.vhost.wait_held("orders.wait.1", MESSAGES as u64).await;
        t.vhost.publish("", "orders", [99]).await;
        let mut consumer = t.vhost.consume("orders").await;
        consumer.reject_next(1).await;

        all_are_parked(&t, &whole).await;
        let retry = consumer.next().await;
        assert_eq!((retry.number(), retry.exchange.as_str()), (99, "orders.back.1"));
        t.event("orders", "DriftRepaired", "takes for a loop").await;
        let summary = t.retry(&["peek", "orders", "--summary"]).await.success();
        assert!(summary.contains("40 ") && summary.contains("expired"), "{summary}");
    }

    #[tokio::test]
    async fn retries_that_passed_the_delivery_limit_into_a_wait_queue_are_parked() {
        let t = Test::start().await;
        t.create("orders", "{queue: {deliveryLimit: 0}, retry: {delays: [1ms, 1ms]}}").await;
        let whole = inventory(&t.vhost).await;
        unbind_route_of(&t, "delivery_limit").await;
        t.vhost.publish("", "orders", 0..MESSAGES as u64).await;
        let mut consumer = t.vhost.consume("orders").await;
        let mut retries = 0;
        while retries < MESSAGES {
            let message = consumer.next().await;
            if message.exchange.as_str() != "orders.back.2" { message.reject().await } else { retries += 1 }
        }
        consumer.close().await;
        t.vhost.wait_held("orders.wait.1", MESSAGES as u64).await;
        all_are_parked(&t, &whole).await;
    }

    #[tokio::test]
    async fn those_that_expired_out_of_parking_and_then_out_of_the_work_queue_are_parked() {
        let t = Test::start().await;
        t.create("orders", "{queue: {messageTtl: 2s}, retry: {delays: [1ms]}}").await;
        let whole = inventory(&t.vhost).await;
        publish_expiring(&t, "orders.park", "order.placed").await;
        t.vhost.wait_held("orders", MESSAGES as u64).await;
        all_are_parked(&t, &whole).await;
        assert_eq!(t.vhost.take("orders.parked", 1).await[0].routing_key.as_str(), "order.placed");
        assert_eq!(deliveries_until_parked(&t.vhost, "orders").await, 2);
    }

    #[tokio::test]
    async fn those_that_an_operator_policy_expired_out_of_parking_are_parked_again() {
        let t = Test::start().await;
        t.create("orders", ONE_RETRY).await;
        let whole = inventory(&t.vhost).await;
        let policy = json!({"pattern": "parked", "apply-to": "queues", "definition": {"message-ttl": 1}});
        t.vhost.put("operator-policies", "ttl", policy).await;
        publish_expiring(&t, "", "orders").await;
        t.vhost.wait_held("orders.parked", MESSAGES as u64).await;
        t.vhost.delete("operator-policies", "ttl").await;
        all_are_parked(&t, &whole).await;
    }

    #[tokio::test]
    async fn held_dead_letters_are_still_reported_after_a_restart() {
        let t = Test::start().await;
        t.create("orders", ONE_RETRY).await;
        // With the detour's name taken, the jam lasts.
        t.vhost.declare_queue("orders.unjam", "classic").await;
        unbind_route_of(&t, "expired").await;
        publish_expiring(&t, "", "orders").await;
        t.vhost.wait_held("orders.wait.1", MESSAGES as u64).await;
        t.reconcile("orders").await;
        assert!(t.reason("orders", "DeadLettersHeld").await.contains("\"orders.wait.1\""));

        t.operator().start(&[]).await;
        assert_eq!(e2e::condition(&t.reconcile("orders").await, "Ready")["reason"], "DeadLettersHeld");
    }
}
