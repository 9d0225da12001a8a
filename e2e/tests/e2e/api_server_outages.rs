//! The operator loses its way to the API server, and finds it again.

mod local {
    use e2e::{Operator, Relay, Test, eventually};

    /// An operator, not yet started, that has its own Lease and reaches the API server through a relay.
    async fn relayed() -> (Test, Operator, Relay) {
        let t = Test::options().operator_stopped().start().await;
        t.install_namespaced().await;
        let direct = t.folder.join("direct.kubeconfig");
        t.cluster.write_account_kubeconfig(&direct, &t.namespace, "retry-operator").await;
        let relay = Relay::start(&direct).await;
        let operator = Operator::new(&relay.kubeconfig, Some(&t.namespace));
        (t, operator, relay)
    }

    #[tokio::test]
    async fn it_is_not_ready_while_it_cannot_watch_and_misses_no_change() {
        let (t, operator, relay) = relayed().await;
        operator.start(&[]).await;
        t.create("orders", "retry: {delays: []}").await;

        relay.cut();
        eventually("/readyz to fail", async || operator.try_get("/readyz").await.is_err()).await;
        operator.try_get("/healthz").await.unwrap();
        t.apply("orders", "retry: {delays: [1s]}").await;

        relay.restore();
        eventually("/readyz to pass", || operator.try_get("/readyz")).await;
        t.ready("orders").await;
    }

    #[tokio::test]
    async fn a_long_outage_leaves_no_long_pause_behind() {
        let (t, operator, relay) = relayed().await;
        operator.start(&[]).await;
        relay.cut();
        // With a pause that grew to half a minute, these would outlast the wait.
        let tries = || operator.log().matches("cannot watch RetryTopologies").count();
        eventually("fifteen tries", async || tries() >= 15).await;

        relay.restore();
        t.create("orders", "retry: {delays: []}").await;
    }

    #[tokio::test]
    async fn a_leader_whose_connections_go_silent_renews_and_watches_on_new_ones() {
        let (t, operator, relay) = relayed().await;
        operator.start(&["--leader-elect"]).await;
        t.create("orders", "retry: {delays: []}").await;

        relay.silence();
        t.apply("orders", "retry: {delays: [1s]}").await;
        let is_applied = async || t.get("orders").await["status"]["appliedGeneration"] == 2;
        operator.process().until("to apply the edit", is_applied).await;
        assert_eq!(operator.metric("retrytopology_leader", &[]).await, Some(1.0));
        assert!(operator.log().contains("cannot renew the lease"), "the Lease's connection was not among them");
    }
}
