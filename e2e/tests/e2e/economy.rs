//! No change, no write; and the reads do not grow with the number of topologies.

mod local {
    use e2e::{Proxy, Test, eventually};
    use serde_json::json;

    const TOPOLOGIES: usize = 8;

    async fn fleet(t: &Test) -> Proxy {
        let proxy = t.proxy("rabbitmq").await;
        t.secret("twin", &[("uri", &proxy.url)]).await;
        for i in 0..TOPOLOGIES {
            let secret = ["rabbitmq", "twin"][i % 2];
            let spec = json!({
                "connection": {"secretRef": {"name": secret}},
                "retry": {"delays": ["1s"]},
                "bindings": [{"exchange": "shop", "type": "headers", "headers": {"n": i, "x-on": true}, "keepUnroutable": true}],
                "deletionPolicy": "Delete",
            });
            t.apply(&format!("q{i}"), spec).await;
        }
        t.operator().start(&[]).await;
        for i in 0..TOPOLOGIES {
            t.ready(&format!("q{i}")).await;
        }
        proxy
    }

    #[tokio::test]
    async fn a_bulk_apply_writes_every_policy_before_any_queue() {
        let t = Test::options().operator_stopped().start().await;
        let writes = fleet(&t).await.writes();
        let last_policy = writes.iter().rposition(|write| write.path.starts_with("/api/policies/")).unwrap();
        let first_queue = writes.iter().position(|write| write.path.starts_with("/api/queues/")).unwrap();
        assert!(last_policy < first_queue, "{writes:#?}");
    }

    #[tokio::test]
    async fn a_restart_and_resyncs_write_nothing_and_share_their_reads() {
        let t = Test::options().resync().operator_stopped().start().await;
        let proxy = fleet(&t).await;
        t.operator().stop().await;
        let before = t.resource_versions().await;
        assert!(before.split(' ').count() > TOPOLOGIES, "{before}");
        proxy.clear();

        t.operator().start(&[]).await;
        let passes = async || t.operator().metric("retrytopology_reconciles_total", &[]).await.unwrap_or(0.0) as usize;
        eventually("four passes", async || passes().await >= 4 * TOPOLOGIES).await;
        let reads = proxy.reads();
        let resyncs = passes().await.div_ceil(TOPOLOGIES) + 1;
        let of_vhost = reads.iter().filter(|read| read.path.contains(&t.vhost.name)).count();
        assert!(of_vhost <= 6 * resyncs && reads.len() - of_vhost <= 2, "in {resyncs} resyncs: {reads:#?}");
        assert_eq!(proxy.writes().len(), 0);
        assert_eq!(t.resource_versions().await, before);
    }

    #[tokio::test]
    async fn editing_one_delay_is_one_write() {
        let t = Test::start().await;
        let proxy = t.proxy("rabbitmq").await;
        t.create("orders", "retry: {delays: [1s, 2s, 3s]}").await;
        proxy.clear();
        t.create("orders", "retry: {delays: [1s, 5s, 3s]}").await;
        let writes = proxy.writes();
        assert!(matches!(&writes[..], [put] if put.path.ends_with("retrytopology.orders.wait.2")), "{writes:?}");
    }
}
