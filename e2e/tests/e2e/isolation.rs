//! One broker's or one resource's trouble stays its own.

mod local {
    use std::{collections::HashSet, sync::Arc};

    use e2e::{Broker, ControlPlane, Test, Vhost, condition, eventually};
    use futures::{StreamExt, stream};
    use serde_json::json;

    #[tokio::test]
    async fn a_broker_that_hangs_under_a_thousand_resources_holds_up_no_other() {
        let plane = ControlPlane::start().await;
        let t = Test::options().control_plane(&plane).operator_stopped().start().await;
        let proxy = t.proxy("hanging").await;
        proxy.hang();
        let stuck = async |i| t.apply(&format!("stuck-{i}"), "connection: {secretRef: {name: hanging}}").await;
        stream::iter(0..1000).for_each_concurrent(8, stuck).await;

        t.operator().start(&[]).await;
        eventually("a request to hang", async || !proxy.requests().is_empty()).await;
        // It must be Ready before a hanging request is given up. A loaded machine can need more than one try for that.
        let labels = [("outcome", "failed")];
        let failed = async || t.operator().metric("retrytopology_broker_requests_total", &labels).await.unwrap_or(0.0);
        eventually("a topology to be built while the same request hangs", async || {
            let before = failed().await;
            t.create(&format!("healthy-{before}"), "retry: {delays: []}").await;
            failed().await == before
        })
        .await;
        // One request at a time stands for all of them.
        assert!(proxy.requests().len() <= failed().await as usize + 1, "{:?}", proxy.requests());
    }

    #[tokio::test]
    async fn a_pass_over_many_vhosts_reads_a_few_at_a_time() {
        const VHOSTS: usize = 40;
        let broker = Broker::start().await;
        let t = Test::options().broker(&broker).operator_stopped().start().await;
        let proxy = t.proxy("rabbitmq").await;
        let tenant = async |i| {
            let vhost = Vhost::new(&broker.access, &format!("tenant-{i}"));
            vhost.create().await;
            t.apply_object(vhost.secret(&vhost.name, &[("uri", &proxy.url)])).await;
            // It stalls after one read of its vhost, with nothing to write.
            vhost.declare_queue(&vhost.name, "classic").await;
            t.apply(&vhost.name, json!({"vhost": vhost.name, "connection": {"secretRef": {"name": vhost.name}}})).await;
        };
        stream::iter(0..VHOSTS).for_each_concurrent(4, tenant).await;

        t.operator().start(&["--resync-interval=1h"]).await;
        for i in 0..VHOSTS {
            t.reason(&format!("tenant-{i}"), "QueueConflict").await;
        }
        assert!(proxy.requests().len() >= 6 * VHOSTS);
        assert!(proxy.most_at_once() < 100, "{} requests at once", proxy.most_at_once());
    }

    #[tokio::test]
    async fn a_slow_write_is_waited_for_and_not_repeated() {
        let t = Test::options().resync().start().await;
        let proxy = Arc::new(t.proxy("slow").await);
        let slowed = proxy.clone();
        proxy.after_writes(1, move || slowed.hang());
        t.apply("orders", "connection: {secretRef: {name: slow}}").await;
        // Several resyncs pass before the status says this.
        assert!(t.reason("orders", "Progressing").await.contains("slow to answer"));
        assert_eq!(proxy.writes().len(), 2);

        proxy.resume();
        t.ready("orders").await;
        let sent: Vec<_> = proxy.writes().into_iter().map(|write| (write.path, write.body)).collect();
        assert_eq!(sent.iter().collect::<HashSet<_>>().len(), sent.len(), "{sent:?}");
    }

    #[tokio::test]
    async fn a_resource_that_cannot_be_parsed_is_stalled_and_the_others_go_on() {
        let plane = ControlPlane::start().await;
        let t = Test::options().control_plane(&plane).operator_stopped().start().await;
        // As if a later release's CRD had let it in.
        let policies = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/deletionPolicy/enum/-";
        let patch = json!([{"op": "add", "path": policies, "value": "Archive"}]).to_string();
        t.kubectl(&["patch", "crd", "retrytopologies.retrytopology.dev", "--type=json", "-p", &patch]).await.success();
        let mut odd = t.manifest("odd", "deletionPolicy: Archive");
        odd["metadata"]["finalizers"] = json!(["retrytopology.dev/teardown"]);
        eventually("the new schema", async || t.try_apply_object(&odd).await).await;

        t.operator().start(&[]).await;
        t.create("orders", "{}").await;
        assert!(t.reason("odd", "InvalidSpec").await.contains("Archive"));
        t.delete("odd").await;
        t.gone("odd").await;
    }

    #[tokio::test]
    async fn a_broker_without_statistics_converges_and_no_queue_is_taken_for_unused() {
        let broker = Broker::options().without_statistics().start().await;
        let t = Test::options().broker(&broker).start().await;
        let spec = |delays: &str| format!("{{deletionPolicy: DeleteIfEmpty, retry: {{delays: {delays}}}}}");
        t.create("orders", spec("[1h, 1h, 1h]")).await;
        t.vhost.publish("", "orders.wait.3", 0..1).await;
        t.create("unused", spec("[]")).await;
        t.delete("unused").await;

        t.create("orders", spec("[1h]")).await;
        let resource = t.until("orders", "to drain", |it| it["status"]["draining"] == json!(["orders.wait.3"])).await;
        assert_eq!(condition(&resource, "Ready")["reason"], "Draining");
        assert_eq!(t.vhost.count("orders.wait.3").await, 1);

        t.event("unused", "Retained", "no consumer count").await;
        assert!(t.vhost.names("queues").await.contains(&"unused".into()));
    }
}
