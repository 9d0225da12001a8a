//! The operator sends on only what has waited its time. `drift.rs` has the wait queues that are really blocked.

mod local {
    use std::time::{Duration, Instant};

    use e2e::{Test, with_headers};
    use serde_json::json;

    #[tokio::test]
    async fn messages_that_look_alike_and_fail_at_a_rising_rate_never_come_back_early() {
        const DELAY: Duration = Duration::from_secs(12);
        let t = Test::options().resync().start().await;
        let proxy = t.proxy("rabbitmq").await;
        t.create("orders", "retry: {trigger: Republish, delays: [12s]}").await;
        let (publisher, mut consumer, mut sent) =
            (t.vhost.publisher().await, t.vhost.consume("orders").await, Vec::new());
        let looks = || proxy.writes().iter().filter(|write| write.path.ends_with("/get")).count();
        let (began, mut compared_at) = (Instant::now(), None);
        // Until a delay after the operator has come back to a head that it noted.
        while compared_at.is_none_or(|at: Instant| at.elapsed() < Duration::from_secs(3)) {
            for _ in 0..=began.elapsed().as_secs() / 3 {
                let body = format!("{:0300}", sent.len());
                sent.push(Instant::now());
                publisher.try_send("orders.retry", "orders", body, with_headers(json!({"x-retry-count": 1}))).await;
            }
            let pause = Instant::now() + Duration::from_millis(500);
            while let Some(message) = consumer.next_within(pause.saturating_duration_since(Instant::now())).await {
                let waited = message.received - sent[message.number() as usize];
                assert!(
                    waited > DELAY - Duration::from_millis(50),
                    "message {} came after {waited:?}",
                    message.number()
                );
                message.ack().await;
            }
            compared_at = compared_at.or((looks() > 2).then(Instant::now));
            assert!(began.elapsed() < Duration::from_secs(300), "the operator never looked twice");
        }
    }

    #[tokio::test]
    async fn a_look_that_fails_is_a_warning_beside_the_other_findings() {
        let t = Test::start().await;
        let proxy = t.proxy("rabbitmq").await;
        t.create("orders", "retry: {delays: [1h]}").await;
        t.vhost.publish("orders.park", "", 0..3).await;
        t.vhost.delete("policies", "retrytopology.orders.wait.1").await;
        t.vhost.publish("", "orders.wait.1", [1]).await;
        t.vhost.wait_listed("orders.wait.1", &[("messages_ready", 1)]).await;
        t.vhost.wait_listed("orders.parked", &[("messages_ready", 3)]).await;

        proxy.answer(|request| request.path.ends_with("/get").then(|| (500, json!({"reason": "unreadable"}))));
        let resource = t.reconcile("orders").await;
        assert_eq!(
            (&resource["status"]["parked"], &e2e::condition(&resource, "Ready")["status"]),
            (&json!(3), &json!("True"))
        );
        t.event("orders", "NeedsAttention", "kubectl retry flush orders").await;
    }
}
