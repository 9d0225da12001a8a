//! What the first release stored opens whole. `fixtures/format-1` has its resources, and the broker's export of what it
//! built for them in the namespace `shop` and the vhost `/`.

mod local {
    use e2e::{Test, Traffic, eventually, inventory, repository, with_headers, yaml};
    use serde_json::{Value, json};

    const TOPOLOGIES: [&str; 3] = ["orders", "slow", "legacy"];

    fn fixture(t: &Test, file: &str) -> Value {
        let text = std::fs::read_to_string(repository("e2e/tests/e2e/fixtures/format-1").join(file)).unwrap();
        let text = text.replace("\"shop/", &format!("\"{}/", t.namespace));
        yaml(text.replace("\"vhost\": \"/\"", &format!("\"vhost\": {:?}", t.vhost.name)))
    }

    async fn restore(t: &Test) {
        t.vhost.api.post(&["definitions", &t.vhost.name], fixture(t, "definitions.json")).await;
        for resource in fixture(t, "resources.json").as_array().unwrap() {
            t.apply_object(resource).await;
            let (name, status) =
                (resource["metadata"]["name"].as_str().unwrap(), json!({"status": resource["status"]}));
            t.kubectl(&["patch", "rt", name, "--subresource=status", "--type=merge", "-p", &status.to_string()])
                .await
                .success();
        }
    }

    /// Fails the one message that `slow` has in its work queue.
    async fn fail_slow(t: &Test) -> (u64, String) {
        let mut consumer = t.vhost.consume_with_prefetch("slow", 1).await;
        let message = consumer.reject_next(1).await.remove(0);
        consumer.close().await;
        (message.number(), message.exchange.to_string())
    }

    /// Ends the wait of the first message in this queue.
    async fn release(t: &Test, queue: &str) {
        t.vhost.wait_count(queue, 1).await;
        t.vhost.consume_with_prefetch(queue, 1).await.reject_next(1).await;
    }

    #[tokio::test]
    async fn under_traffic_every_message_keeps_its_place_on_the_ladder() {
        let t = Test::options().operator_stopped().start().await;
        restore(&t).await;
        // Message 3 is parked, 2 is in the second wait queue, and 1 in the first.
        for number in [3, 2, 1] {
            t.vhost.publish("", "slow", [number]).await;
            for rung in 1..number {
                fail_slow(&t).await;
                release(&t, &format!("slow.wait.{rung}")).await;
            }
            fail_slow(&t).await;
            if number == 2 {
                t.vhost.wait_count("slow.wait.2", 1).await;
            }
        }
        for count in [1, 2] {
            t.vhost.publish_with("retries", "legacy", "", with_headers(json!({"x-retry-count": count}))).await;
        }
        let traffic = Traffic::start(&t.vhost, "shop", "order.placed").await;
        traffic.flow(50).await;

        t.operator().start(&[]).await;
        for name in TOPOLOGIES {
            t.event(name, "Upgraded", "retrytopology-hold.").await;
            t.reconcile(name).await;
            t.reason(name, "Reconciled").await;
            assert!(t.events(name).await.iter().all(|event| !event.warning), "{:?}", t.events(name).await);
        }
        traffic.flow(50).await;
        traffic.settle_with_exact_attempts().await;

        assert_eq!([t.vhost.count("legacy.wait.1").await, t.vhost.count("failed-legacy").await], [1, 1]);
        assert_eq!(t.vhost.take("slow.parked", 1).await[0].number(), 3);
        release(&t, "slow.wait.2").await;
        assert_eq!(fail_slow(&t).await, (2, "slow.back.2".into()));
        assert_eq!(t.vhost.take("slow.parked", 1).await[0].number(), 2);
        release(&t, "slow.wait.1").await;
        assert_eq!(fail_slow(&t).await, (1, "slow.back.1".into()));
        t.vhost.wait_count("slow.wait.2", 1).await;

        // Nothing tells it from one that this release built.
        let upgraded = inventory(&t.vhost).await;
        t.vhost.api.delete(&["vhosts", &t.vhost.name]).await;
        t.vhost.create().await;
        for name in TOPOLOGIES {
            t.reconcile(name).await;
        }
        eventually("the same objects", async || Some(inventory(&t.vhost).await).filter(|new| *new == upgraded)).await;
    }
}
