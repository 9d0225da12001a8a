//! The operator may die after any write.

mod local {
    use std::sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    };

    use e2e::{Proxy, Test, Traffic, condition, deliveries_until_parked, eventually, inventory};

    /// Kills the operator after each write, until it is `done`. Returns how often it did.
    async fn one_write_at_a_time(t: &Test, proxy: &Proxy, done: impl AsyncFn() -> bool) -> usize {
        for kills in 0.. {
            let (operator, killed) = (t.operator().clone(), Arc::new(AtomicBool::new(false)));
            let flag = killed.clone();
            t.operator().kill();
            proxy.after_writes(1, move || {
                operator.kill();
                flag.store(true, SeqCst);
            });
            t.operator().spawn(&[]);
            eventually("a write, or the end", async || killed.load(SeqCst) || done().await).await;
            if !killed.load(SeqCst) {
                proxy.disarm();
                return kills;
            }
            let policies = t.vhost.names("policies").await;
            for queue in t.vhost.names("queues").await {
                assert!(
                    policies.contains(&format!("retrytopology.{queue}")),
                    "{queue} has no policy after write {kills}"
                );
            }
        }
        unreachable!()
    }

    async fn is_ready(t: &Test) -> bool {
        let resource = t.get("orders").await;
        let ready = condition(&resource, "Ready");
        ready["status"] == "True" && ready["observedGeneration"] == resource["metadata"]["generation"]
    }

    #[tokio::test]
    async fn a_create_and_a_delete_converge() {
        let t = Test::options().operator_stopped().start().await;
        let proxy = t.proxy("rabbitmq").await;
        let empty = inventory(&t.vhost).await;
        t.apply("orders", "{retry: {delays: [1ms, 1ms]}, deletionPolicy: Delete}").await;
        assert_eq!(one_write_at_a_time(&t, &proxy, async || is_ready(&t).await).await, 26);
        assert_eq!(deliveries_until_parked(&t.vhost, "orders").await, 3);

        t.operator().kill();
        t.delete("orders").await;
        let is_gone = async || t.topologies().get_opt("orders").await.unwrap().is_none();
        assert_eq!(one_write_at_a_time(&t, &proxy, is_gone).await, 16);
        assert_eq!(inventory(&t.vhost).await, empty);
    }

    #[tokio::test]
    async fn edits_under_load_lose_and_double_nothing() {
        let t = Test::start().await;
        let proxy = t.proxy("rabbitmq").await;
        let spec = |retry: &str, key: &str| {
            format!("{{retry: {retry}, bindings: [{{exchange: shop, type: topic, routingKeys: ['{key}']}}]}}")
        };
        t.create("orders", spec("{delays: [20ms]}", "order.*")).await;
        let traffic = Traffic::start(&t.vhost, "shop", "order.new").await;
        for retry in ["{delays: [20ms, 20ms, 20ms]}", "{delays: [10ms]}", "{delays: [10ms], trigger: Republish}"] {
            t.operator().kill();
            t.apply("orders", spec(retry, "#")).await;
            assert!(one_write_at_a_time(&t, &proxy, async || is_ready(&t).await).await >= 3);
            traffic.flow(20).await;
        }
        traffic.settle().await;
    }

    #[tokio::test]
    async fn a_message_that_comes_while_delete_if_empty_is_cut_off_keeps_the_topology_whole() {
        let t = Test::start().await;
        let proxy = t.proxy("rabbitmq").await;
        t.create("orders", "{deletionPolicy: DeleteIfEmpty, bindings: [{exchange: shop, type: fanout}]}").await;
        let whole = inventory(&t.vhost).await;
        t.delete("orders").await;
        eventually("the routes to be cut", async || proxy.writes().iter().any(|write| write.method == "DELETE")).await;
        t.operator().kill();
        t.vhost.publish("", "orders", 0..1).await;

        t.operator().start(&[]).await;
        t.gone("orders").await;
        assert_eq!(inventory(&t.vhost).await, whole);
        assert_eq!(t.vhost.count("orders").await, 1);
    }
}
