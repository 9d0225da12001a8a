//! A `uri` that leads to something other than the management API.

mod local {
    use std::convert::Infallible;

    use axum::Router;
    use axum::body::{Body, Bytes};
    use axum::http::{HeaderMap, StatusCode};
    use axum::response::{Html, Redirect};
    use axum::routing::get;
    use e2e::{Port, Proxy, Test, condition, in_time};
    use futures::{Stream, StreamExt, stream};
    use serde_json::{Value, json};

    /// Points a Secret and a topology, both called `name`, at `router`.
    async fn serve(t: &Test, name: &str, router: Router) -> Port {
        let port = Port::reserve();
        let listener = tokio::net::TcpListener::bind(port.address()).await.unwrap();
        tokio::spawn(axum::serve(listener, router).into_future());
        t.secret(name, &[("uri", &port.url("http"))]).await;
        t.apply(name, json!({"connection": {"secretRef": {"name": name}}})).await;
        port
    }

    /// Makes `router` pass for a broker, up to the point where the lists are read.
    async fn as_a_broker(t: &Test, router: Router) -> Router {
        let overview = t.vhost.api.overview().await.to_string();
        router.route("/api/overview", get(async move || overview)).route("/api/feature-flags", get(async || "[]"))
    }

    /// The message of `reason`, for a topology that leads to `router`.
    async fn outcome(t: &Test, name: &str, router: Router, reason: &str) -> String {
        let _port = serve(t, name, router).await;
        let message = t.reason(name, reason).await;
        t.delete(name).await;
        assert!(message.len() < 600 && !message.contains('\n'), "{message}");
        message
    }

    /// Endless, in chunks of 64 KiB.
    fn spaces() -> impl Stream<Item = Result<Bytes, Infallible>> {
        stream::repeat(Ok(Bytes::from(vec![b' '; 1 << 16])))
    }

    #[tokio::test]
    async fn a_redirect_is_not_followed() {
        let t = Test::start().await;
        let elsewhere = Proxy::start(&t.vhost.broker.management).await;
        let redirect = Redirect::temporary(&format!("{}/api/overview", elsewhere.url));
        let router = Router::new().fallback(async move || redirect);
        let message = outcome(&t, "moved", router, "NotManagementApi").await;
        assert!(message.contains("redirect"), "{message}");
        assert!(elsewhere.requests().is_empty());
    }

    #[tokio::test]
    async fn a_web_page_is_not_quoted() {
        let t = Test::start().await;
        for status in [StatusCode::OK, StatusCode::NOT_FOUND] {
            let page = Html("<h1>Intranet</h1>\n".repeat(1000));
            let router = Router::new().fallback(async move || (status, page));
            let message = outcome(&t, status.as_str(), router, "NotManagementApi").await;
            assert!(message.contains("path prefix") && !message.contains("Intranet"), "{message}");
        }
    }

    #[tokio::test]
    async fn credentials_that_a_server_echoes_are_masked() {
        let t = Test::start().await;
        let password = t.vhost.password.clone();
        let echo = async move |headers: HeaderMap| {
            let reason = format!("bad {} {password}", headers["authorization"].to_str().unwrap());
            (StatusCode::UNAUTHORIZED, json!({"reason": reason}).to_string())
        };
        let message = outcome(&t, "echo", Router::new().fallback(echo), "Unauthorized").await;
        assert!(message.contains("(bad Basic *** ***)"), "{message}");
    }

    #[tokio::test]
    async fn endless_replies_are_cut_off_within_the_pods_memory_limit() {
        let t = Test::start().await;
        let all = Router::new().fallback(async || Body::from_stream(spaces()));
        // Lists may be long, and several are read at once.
        let lists = as_a_broker(&t, all.clone()).await;
        for (name, router, reason) in [("all", all, "NotManagementApi"), ("lists", lists, "BrokerError")] {
            let message = outcome(&t, name, router, reason).await;
            assert!(message.contains("more than"), "{message}");
        }
        t.create("orders", "retry: {delays: []}").await;
        t.operator().assert_within_memory_limit();
    }

    #[tokio::test]
    async fn short_replies_that_would_grow_large_are_refused() {
        let t = Test::start().await;
        let list = |item: &str, bytes: usize| format!("[{}]", vec![item; bytes / (item.len() + 1)].join(","));
        let maps = list(r#"{"a":1}"#, 1_000_000);
        let cases = [
            ("many", StatusCode::OK, list("{}", 2 << 20), "more than 48 MiB"),
            ("one", StatusCode::OK, format!(r#"[{{"arguments":{{"a":{maps}}}}}]"#), "more than 48 MiB"),
            ("error", StatusCode::INTERNAL_SERVER_ERROR, format!(r#"{{"reason":{maps}}}"#), "failed to read"),
        ];
        for (name, status, body, cause) in cases {
            let queues = Router::new().route("/api/queues/{vhost}", get(async move || (status, body)));
            let router = as_a_broker(&t, queues.fallback(async || "[]")).await;
            let _port = serve(&t, name, router).await;
            let has_cause = |it: &Value| condition(it, "Ready")["message"].to_string().contains(cause);
            t.until(name, "to have a status", |it| !condition(it, "Ready").is_null()).await;
            t.operator().assert_within_memory_limit();
            t.until(name, "to name the cause", has_cause).await;
            t.delete(name).await;
        }
        t.create("orders", "retry: {delays: []}").await;
    }

    #[tokio::test]
    async fn long_replies_from_a_hundred_addresses_stay_within_the_limit() {
        let t = Test::options().operator_stopped().start().await;
        let long = Router::new().route("/api/{kind}/{vhost}", get(async || Body::from_stream(spaces().take(16))));
        let router = Router::new().nest("/{prefix}", as_a_broker(&t, long).await);
        let port = serve(&t, "first", router).await;
        let name = |i| format!("prefix-{i}");
        for name in (0..100).map(name) {
            t.secret(&name, &[("uri", &format!("{}/{name}", port.url("http")))]).await;
            t.apply(&name, json!({"connection": {"secretRef": {"name": name}}})).await;
        }
        t.operator().start(&[]).await;
        for name in (0..100).map(name) {
            let has_failed = |it: &Value| ["JSON", "MiB"].iter().any(|cause| it["status"].to_string().contains(cause));
            t.until(&name, "to have read its lists", has_failed).await;
        }
        t.operator().assert_within_memory_limit();
    }

    #[tokio::test]
    async fn a_400_that_is_not_about_the_request_does_not_blame_the_spec() {
        let t = Test::start().await;
        let reason = "Request to node rabbit@b failed with {'EXIT',{noproc,{gen_server,call}}}";
        let fail =
            async move || (StatusCode::BAD_REQUEST, json!({"error": "bad_request", "reason": reason}).to_string());
        let router = as_a_broker(&t, Router::new().fallback(get(async || "[]").fallback(fail))).await;
        let message = outcome(&t, "passing", router, "BrokerError").await;
        assert!(message.contains("rabbit@b") && !message.contains("spec"), "{message}");
    }

    #[tokio::test]
    async fn servers_that_stall_in_long_replies_do_not_hold_up_a_large_vhost() {
        let t = Test::start().await;
        // A policy that matches nothing, and makes their list 2 MiB long.
        let definition = json!({"alternate-exchange": "x".repeat(2 << 20)});
        t.vhost.put("policies", "large", json!({"pattern": "^none$", "definition": definition})).await;

        let (stalled, mut stalls) = tokio::sync::watch::channel(0);
        let stall = async move || {
            let for_ever = async move {
                stalled.send_modify(|count| *count += 1);
                std::future::pending().await
            };
            Body::from_stream(spaces().take(24).chain(stream::once(for_ever)))
        };
        let router = as_a_broker(&t, Router::new().fallback(stall)).await;
        let _ports = tokio::join!(serve(&t, "first", router.clone()), serve(&t, "second", router));
        in_time("five lists of each server to stall", stalls.wait_for(|count| *count >= 10)).await.unwrap();

        t.create("orders", "retry: {delays: []}").await;
        let failed = t.operator().metric("retrytopology_broker_requests_total", &[("outcome", "failed")]).await;
        assert_eq!(failed, None, "it was Ready only after a stalled request had timed out");
    }
}
