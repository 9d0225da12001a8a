//! The metrics say what the broker holds, and go with their topology.

mod local {
    use e2e::{Test, eventually};

    async fn becomes(t: &Test, name: &str, labels: &[(&str, &str)], expected: Option<f64>) {
        let metric = format!("retrytopology_{name}");
        let check = async || match t.operator().metric(&metric, labels).await {
            found if found == expected => Ok(()),
            found => Err(found),
        };
        eventually(&format!("{metric}{labels:?} to be {expected:?}"), check).await;
    }

    async fn messages(t: &Test, state: &str, count: f64) {
        let labels = [("namespace", &*t.namespace), ("name", "orders"), ("state", state)];
        becomes(t, "messages", &labels, Some(count)).await;
    }

    #[tokio::test]
    async fn the_gauges_count_messages_and_consumers_until_the_topology_is_deleted() {
        let t = Test::options().resync().start().await;
        t.create("orders", "retry: {delays: [1h]}").await;
        t.create("other", "retry: {delays: []}").await;
        let orders = [("name", "orders")];
        t.vhost.publish("orders.park", "", 0..2).await;
        t.vhost.publish("", "orders", 0..9).await;
        let mut consumer = t.vhost.consume_with_prefetch("orders", 1).await;
        consumer.reject_next(3).await;

        // One more is with the consumer.
        for (state, count) in [("ready", 5.0), ("waiting", 3.0), ("parked", 2.0), ("held", 0.0)] {
            messages(&t, state, count).await;
        }
        becomes(&t, "consumers", &orders, Some(1.0)).await;
        becomes(&t, "ready", &orders, Some(1.0)).await;
        consumer.close().await;
        becomes(&t, "consumers", &orders, Some(0.0)).await;

        // No alert may name a metric that does not exist.
        let page = t.operator().metrics().await;
        let rules = include_str!("../../../config/chart/files/alerts.yaml");
        let words = rules.split(|c: char| !c.is_ascii_lowercase() && c != '_');
        for name in words.filter(|word| word.starts_with("retrytopology_")) {
            assert!(t.operator().metric(name, &[]).await.is_some(), "{name} is not in:\n{page}");
        }

        t.delete("orders").await;
        let gone = async || !t.operator().metrics().await.contains("orders");
        eventually("the series to go", gone).await;
        t.reconcile("other").await;
        assert!(gone().await);
        becomes(&t, "ready", &[("name", "other")], Some(1.0)).await;
    }

    #[tokio::test]
    async fn a_retry_that_a_full_queue_refuses_counts_as_held() {
        let t = Test::options().resync().start().await;
        t.create("orders", "{queue: {maxLength: 1}, retry: {delays: [1h]}}").await;
        t.vhost.fill("orders").await;
        t.vhost.publish("", "orders.wait.1", [1]).await;
        t.vhost.consume("orders.wait.1").await.reject_next(1).await;
        messages(&t, "held", 1.0).await;
        messages(&t, "waiting", 0.0).await;
    }

    #[tokio::test]
    async fn a_topology_that_stalls_keeps_its_counts() {
        let t = Test::start().await;
        t.create("orders", "retry: {delays: [1h]}").await;
        t.vhost.publish("orders.park", "", 0..2).await;
        t.vhost.wait_listed("orders.parked", &[("messages", 2)]).await;
        t.vhost.declare_queue("orders.wait.2", "classic").await;
        let stalls =
            [("{delays: [1h, 1h]}", "QueueConflict"), ("{backoff: {retries: 32, initial: 1d}}", "InvalidSpec")];
        for (retry, reason) in stalls {
            t.apply("orders", format!("retry: {retry}")).await;
            t.reason("orders", reason).await;
            assert_eq!(t.get("orders").await["status"]["parked"], 2, "{reason}");
            messages(&t, "parked", 2.0).await;
        }
    }

    #[tokio::test]
    async fn what_is_unknown_has_no_series() {
        let t = Test::start().await;
        t.create("orders", "retry: {delays: []}").await;
        messages(&t, "parked", 0.0).await;

        t.secret("rabbitmq", &[("password", "wrong")]).await;
        becomes(&t, "ready", &[], Some(0.0)).await;
        becomes(&t, "messages", &[], None).await;
        t.patch("orders", "spec: {suspend: true}").await;
        becomes(&t, "ready", &[], None).await;

        for (name, label) in [("reconciles", ("reason", "Unauthorized")), ("broker_requests", ("outcome", "refused"))] {
            let total = t.operator().metric(&format!("retrytopology_{name}_total"), &[label]).await;
            assert!(total >= Some(1.0), "{name}");
        }
    }

    #[tokio::test]
    async fn the_counters_match_the_writes_and_the_repairs() {
        let t = Test::options().resync().start().await;
        let proxy = t.proxy("proxied").await;
        t.create("orders", "{connection: {secretRef: {name: proxied}}, retry: {delays: []}}").await;
        for method in ["PUT", "POST"] {
            let sent = proxy.writes().iter().filter(|write| write.method == method).count();
            let labels = [("method", method), ("outcome", "ok")];
            becomes(&t, "broker_requests_total", &labels, Some(sent as f64)).await;
        }
        becomes(&t, "drift_repairs_total", &[], None).await;

        t.vhost.delete("policies", "retrytopology.orders.parked").await;
        becomes(&t, "drift_repairs_total", &[("kind", "policy")], Some(1.0)).await;
        becomes(&t, "leader", &[], Some(1.0)).await;
    }
}
