//! What a tenant stores in Kubernetes or on the broker can neither stop the operator nor exhaust its memory.

mod local {
    use e2e::{Test, condition};
    use futures::{StreamExt, stream};
    use kube::api::{DynamicObject, PostParams};
    use serde_json::{Value, json};

    /// Deeper than serde_json parses.
    fn deep() -> Value {
        (0..130).fold(json!({}), |inner, _| json!({"f:a": inner}))
    }

    /// Returns the API server's answer unparsed, as it may be beyond our own parser too.
    async fn create(t: &Test, collection: &str, object: &Value) -> String {
        let request = kube::core::Request::new(collection).create(&PostParams::default(), object.to_string().into());
        t.client.request_text(request.unwrap()).await.unwrap()
    }

    async fn create_with_headers(t: &Test, name: &str, headers: &Value, bindings: usize) {
        let mut manifest = t.manifest(name, "deletionPolicy: Delete");
        let binding = |i| json!({"exchange": format!("absent-{i}"), "headers": headers});
        manifest["spec"]["bindings"] = (0..bindings).map(binding).collect();
        create(t, t.topologies().resource_url(), &manifest).await;
    }

    async fn wait_for_message(t: &Test, name: &str) -> String {
        let wait = ["wait", "rt", name, "--for=condition=Stalled", "--timeout=3m"];
        t.kubectl(&wait).await.success();
        t.kubectl(&["get", "rt", name, "-o=jsonpath={.status.conditions[0].message}"]).await.success()
    }

    #[tokio::test]
    async fn a_deeply_nested_header_is_refused_whether_it_is_listed_or_watched() {
        let t = Test::options().operator_stopped().start().await;
        create_with_headers(&t, "listed", &deep(), 1).await;
        t.operator().start(&[]).await;
        create_with_headers(&t, "watched", &deep(), 1).await;
        t.create("orders", "retry: {delays: []}").await;

        for name in ["listed", "watched"] {
            let message = wait_for_message(&t, name).await;
            assert!(message.starts_with("spec.bindings[0].headers.f:a: must be a string"), "{message}");
            t.kubectl(&["delete", "rt", name, "--timeout=3m"]).await.success();
        }
    }

    #[tokio::test]
    async fn long_lists_in_headers_are_refused_unparsed() {
        let t = Test::options().operator_stopped().start().await;
        let headers = json!({"list": vec![json!({"a": 1}); 75_000]});
        for i in 0..4 {
            create_with_headers(&t, &format!("large-{i}"), &headers, 1).await;
        }
        t.operator().start(&[]).await;
        t.create("orders", "retry: {delays: []}").await;
        let message = wait_for_message(&t, "large-3").await;
        t.operator().assert_within_memory_limit();
        assert!(message.starts_with("spec: would take more than 2 MiB"), "{message}");
    }

    #[tokio::test]
    async fn a_topology_that_grows_too_large_keeps_its_queue_and_can_still_be_deleted() {
        let t = Test::start().await;
        t.create("orders", "{queue: {name: work}, retry: {delays: []}, deletionPolicy: Delete}").await;
        t.patch("orders", json!({"spec": {"bindings": [{"exchange": "x", "headers": {"a": vec![0; 40_000]}}]}})).await;
        assert!(t.reason("orders", "InvalidSpec").await.contains("2 MiB"));
        t.apply("second", "queue: {name: work}").await;
        t.reason("second", "OwnedByAnother").await;
        t.delete("second").await;

        t.delete("orders").await;
        t.gone("orders").await;
        assert_eq!(t.vhost.names("queues").await, [""; 0]);
    }

    #[tokio::test]
    async fn the_large_specs_of_a_namespace_share_one_allowance() {
        let t = Test::start().await;
        // Each is valid, and takes close to 2 MiB.
        let headers: Value = (0..400).map(|i| (i.to_string(), json!(1))).collect();
        for i in 0..6 {
            create_with_headers(&t, &format!("large-{i}"), &headers, 32).await;
        }
        t.create("orders", "retry: {delays: []}").await;
        t.reason("large-0", "ExchangeNotFound").await;
        assert!(t.reason("large-5", "InvalidSpec").await.contains("this namespace would take more than 8 MiB"));
        t.operator().assert_within_memory_limit();

        t.patch("large-0", "spec: {bindings: null}").await;
        let resource = t.reconcile("large-5").await;
        assert_ne!(condition(&resource, "Ready")["reason"], "InvalidSpec");
    }

    #[tokio::test]
    async fn long_metadata_and_a_long_status_are_not_kept() {
        let t = Test::options().operator_stopped().start().await;
        let mut manifest = t.manifest("crowded", "deletionPolicy: Delete");
        manifest["metadata"]["finalizers"] = (0..100).map(|i| format!("example.com/f{i}")).collect();
        t.apply_object(manifest).await;
        t.apply("orders", "retry: {delays: []}").await;
        let status = kube::api::Patch::Merge(json!({"status": {"draining": vec!["a"; 100_000]}}));
        let _: DynamicObject = t.topologies().patch_status("orders", &Default::default(), &status).await.unwrap();

        t.operator().start(&[]).await;
        assert_eq!(t.ready("orders").await["status"]["draining"], Value::Null);
        assert!(t.reason("crowded", "InvalidSpec").await.starts_with("metadata.finalizers: at most 64"));
        assert_eq!(t.get("crowded").await["metadata"]["finalizers"].as_array().unwrap().len(), 100);
        t.patch("crowded", "metadata: {finalizers: null}").await;
        assert_eq!(t.ready("crowded").await["metadata"]["finalizers"], json!(["retrytopology.dev/teardown"]));
    }

    #[tokio::test]
    async fn a_secret_works_whatever_else_it_holds() {
        let t = Test::options().operator_stopped().start().await;
        let mut secret = t.vhost.secret("a-first", &[("unrelated", &"x".repeat(900_000))]);
        let entry = json!({"manager": "m", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": deep()});
        secret["metadata"]["managedFields"] = json!([entry]);
        let stored = create(&t, &format!("/api/v1/namespaces/{}/secrets", t.namespace), &secret).await;
        assert!(stored.matches("f:a").count() >= 130, "the API server did not keep the managed fields");

        t.operator().start(&[]).await;
        t.create("orders", "{connection: {secretRef: {name: a-first}}, retry: {delays: []}}").await;
        t.secret("rabbitmq", &[("password", &"x".repeat(70_000))]).await;
        t.apply("long", "{}").await;
        assert!(t.reason("long", "InvalidConnection").await.contains("password is longer than 64 KiB"));
    }

    #[tokio::test]
    async fn the_large_secrets_of_a_namespace_share_one_allowance() {
        let t = Test::options().operator_stopped().start().await;
        let (bundle, name) = ("x".repeat(1_000_000), |i| format!("large-{i}"));
        let create = async |i| {
            // Over plain HTTP the bundle is kept, but never parsed.
            let secret = t.vhost.secret(&name(i), &[("ca.crt", &format!("{i}{bundle}"))]);
            create(&t, &format!("/api/v1/namespaces/{}/secrets", t.namespace), &secret).await;
            t.apply(&name(i), json!({"connection": {"secretRef": {"name": name(i)}}, "retry": {"delays": []}})).await;
        };
        stream::iter(0..12).for_each_concurrent(4, create).await;
        t.operator().start(&[]).await;
        t.create("orders", "retry: {delays: []}").await;

        let mut refused = 0;
        for i in 0..12 {
            let is_settled =
                |it: &Value| condition(it, "Ready")["status"] == "True" || !condition(it, "Stalled").is_null();
            let resource = t.until(&name(i), "to settle", is_settled).await;
            refused += usize::from(condition(&resource, "Stalled")["message"].to_string().contains("more than 8 MiB"));
        }
        assert_eq!(refused, 4);
        t.operator().assert_within_memory_limit();
    }

    async fn rivals(t: &Test, count: usize, pattern: impl Fn(usize) -> String) {
        for i in 0..count {
            let policy = json!({"pattern": pattern(i), "priority": 1_000_000, "definition": {"max-length": 1}});
            t.vhost.put("policies", &format!("rival-{i}"), policy).await;
        }
    }

    #[tokio::test]
    async fn patterns_that_are_costly_to_compile_are_still_decided() {
        let t = Test::start().await;
        rivals(&t, 20, |i| format!(r"^team{i}\.\w{{1,200}}$")).await;
        t.create("orders", "retry: {delays: []}").await;
        t.apply("claimed", "{queue: {name: team7.orders}, retry: {delays: []}}").await;
        let message = t.reason("claimed", "PolicyOverridden").await;
        t.operator().assert_within_memory_limit();
        assert!(message.contains("\"rival-7\"") && message.contains("outranks ours"), "{message}");
    }

    #[tokio::test]
    async fn a_pattern_that_cannot_be_decided_is_named_until_it_is_simplified() {
        let t = Test::start().await;
        rivals(&t, 60, |i| format!(r"^(\w+)*(\w*)*\1\2{i}?!?(?<!s)$")).await;
        t.apply("payments-of-all-the-customers", "{queue: {name: payments_of_all_the_customer}, retry: {delays: []}}")
            .await;
        let message = t.reason("payments-of-all-the-customers", "PolicyOverridden").await;
        assert!(message.contains("\"rival-") && message.contains("too complex"), "{message}");
        assert_eq!(t.vhost.names("queues").await, [""; 0]);

        rivals(&t, 60, |_| r"^team\.".into()).await;
        assert_eq!(condition(&t.reconcile("payments-of-all-the-customers").await, "Ready")["status"], "True");
    }

    #[tokio::test]
    async fn another_applications_deeply_nested_argument_spoils_no_list() {
        let t = Test::start().await;
        t.vhost.put("exchanges", "odd", json!({"type": "fanout", "arguments": deep()})).await;
        t.create("orders", "retry: {delays: []}").await;
    }
}
