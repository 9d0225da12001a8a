//! The operator ends cleanly on a signal, whatever it is doing.

mod local {
    use std::sync::Arc;

    use e2e::{Test, condition, eventually};
    use serde_json::Value;

    #[tokio::test]
    async fn sigterm_and_sigint_end_it_with_success_and_a_log_of_json() {
        let t = Test::start().await;
        t.create("orders", "retry: {delays: []}").await;
        assert!(t.operator().stop().await.success());

        t.operator().start(&[]).await;
        let process = t.operator().process();
        process.signal(libc::SIGINT);
        assert!(process.ended().await.success());

        let log = t.operator().log();
        assert!(log.contains("orders") && !log.contains(&t.vhost.password), "{log}");
        for line in log.lines() {
            let entry: Value = serde_json::from_str(line).expect(line);
            assert!(entry["level"].is_string(), "{line}");
        }
    }

    #[tokio::test]
    async fn work_that_a_stop_interrupts_is_finished_by_the_next_run() {
        let t = Test::start().await;
        let proxy = Arc::new(t.proxy("rabbitmq").await);
        let process = t.operator().process();
        let (target, broker) = (process.clone(), proxy.clone());
        // With a broker that answers, the operator would finish the work before it ended.
        proxy.after_writes(3, move || {
            broker.hang();
            target.signal(libc::SIGTERM);
        });
        t.apply("orders", "retry: {delays: [100ms]}").await;
        assert!(process.ended().await.success());
        assert!(!t.vhost.names("policies").await.is_empty() && t.vhost.names("queues").await.is_empty());
        assert_ne!(condition(&t.get("orders").await, "Ready")["status"], "True");

        proxy.resume();
        t.operator().start(&[]).await;
        t.ready("orders").await;
        t.vhost.publish("", "orders", [1]).await;
        t.vhost.consume("orders").await.reject_next(2).await;
        t.vhost.wait_count("orders.parked", 1).await;
    }

    #[tokio::test]
    async fn a_broker_that_hangs_does_not_keep_it_from_ending() {
        let t = Test::start().await;
        let proxy = t.proxy("rabbitmq").await;
        proxy.hang();
        t.apply("orders", "").await;
        eventually("a request", async || !proxy.requests().is_empty()).await;
        assert!(t.operator().stop().await.success());
    }
}
