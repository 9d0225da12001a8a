//! What happens to work that waits: for its turn, for another broker, or for a count.

mod local {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use e2e::{Broker, Test, Vhost, eventually};
    use serde_json::json;

    #[tokio::test]
    async fn a_change_is_dropped_if_it_is_suspended_or_loses_its_grant_while_it_waits() {
        let (t, owner) = (Test::start().await, Test::options().operator_stopped().start().await);
        t.operator().start(&["--namespace", &owner.namespace]).await;
        let proxy = owner.proxy("shared").await;
        owner.secret("twin", &[("uri", &proxy.url)]).await;
        owner
            .kubectl(&["annotate", "secret", "shared", "twin", "retrytopology.dev/allowed-namespaces=*"])
            .await
            .success();
        let spec = |secret: &str| json!({"vhost": owner.vhost.name, "connection": {"secretRef": {"name": secret, "namespace": owner.namespace}}});
        proxy.hang_at(|request| !request.method.is_safe());
        t.apply("first", spec("shared")).await;
        eventually("a write to hang", async || !proxy.writes().is_empty()).await;
        for (name, secret) in [("suspended", "shared"), ("denied", "twin")] {
            t.apply(name, spec(secret)).await;
        }
        for name in ["suspended", "denied"] {
            t.reason(name, "Progressing").await;
        }
        t.patch("suspended", "spec: {suspend: true}").await;
        owner.kubectl(&["annotate", "secret", "twin", "retrytopology.dev/allowed-namespaces-"]).await.success();
        // Once this has failed, the operator has seen both changes.
        t.apply("witness", spec("twin")).await;
        t.reason("witness", "ReferenceDenied").await;

        proxy.resume();
        t.ready("first").await;
        t.reason("suspended", "Suspended").await;
        t.reason("denied", "ReferenceDenied").await;
        let others: Vec<_> = proxy.writes().into_iter().filter(|write| !write.path.contains("first")).collect();
        assert!(others.is_empty(), "{others:#?}");
    }

    #[tokio::test]
    async fn a_broker_that_hangs_on_writes_does_not_hold_up_another_of_the_same_name() {
        let (t, twin) = tokio::join!(Test::start(), Broker::start());
        let healthy = Vhost::new(&twin.access, &t.vhost.name);
        healthy.create().await;
        let name = async |vhost: &Vhost| vhost.api.overview().await["cluster_name"].take();
        assert_eq!(name(&healthy).await, name(&t.vhost).await);
        t.apply_object(healthy.secret("healthy", &[])).await;
        let proxy = t.proxy("hanging").await;
        proxy.hang_at(|request| !request.method.is_safe());
        t.apply("stuck", "{queue: {name: orders}, connection: {secretRef: {name: hanging}}}").await;
        eventually("a write to hang", async || !proxy.writes().is_empty()).await;

        t.create("orders", "connection: {secretRef: {name: healthy}}").await;
        assert_eq!(proxy.writes().len(), 1, "the write that hangs has been given up");
    }

    #[tokio::test]
    async fn delete_if_empty_outlasts_reads_of_statistics_that_fail_now_and_then() {
        let t = Test::start().await;
        let proxy = t.proxy("rabbitmq").await;
        t.create("orders", "{deletionPolicy: DeleteIfEmpty, retry: {delays: []}}").await;
        // Each failure comes before 15 seconds of proof are complete, until 50 seconds have passed.
        let reads = AtomicUsize::new(0);
        proxy.answer(move |request| {
            let fails =
                request.path.contains("consumers") && matches!(reads.fetch_add(1, SeqCst), 4 | 9 | 14 | 19 | 24);
            fails.then(|| (500, json!({"reason": "timeout"})))
        });
        t.delete("orders").await;
        t.gone("orders").await;
        assert_eq!(t.vhost.names("queues").await, [""; 0], "{:?}", t.events("orders").await);
    }
}
