//! Secrets that charts and other operators made, used with no copy of the password.

use e2e::Test;
use serde_json::{Value, json};

fn uri(t: &Test) -> &str {
    t.vhost.broker.in_cluster.as_ref().unwrap_or(&t.vhost.broker.management)
}

/// A Secret and a topology that uses it, both with this name. The annotations are given without their prefix.
async fn apply(t: &Test, name: &str, keys: Value, annotations: &[(&str, &str)]) {
    let annotations: Value = annotations.iter().map(|(key, it)| (format!("retrytopology.dev/{key}"), *it)).collect();
    let metadata = json!({"name": name, "annotations": annotations});
    t.apply_object(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": keys})).await;
    t.apply(name, json!({"connection": {"secretRef": {"name": name}}, "retry": {"delays": []}})).await;
}

#[tokio::test]
async fn annotations_stand_in_for_the_keys_that_a_secret_lacks() {
    let t = Test::start().await;
    let (user, password) = (t.vhost.username.as_str(), t.vhost.password.as_str());
    let (address, login) = (("uri", uri(&t)), ("username", user));
    let bitnami = json!({"rabbitmq-password": password, "rabbitmq-erlang-cookie": "cookie"});
    apply(&t, "bitnami", bitnami, &[address, login, ("password-key", "rabbitmq-password")]).await;
    apply(&t, "cloudpirates", json!({"password": password, "erlang-cookie": "cookie"}), &[address, login]).await;
    let named = [address, ("username-key", "USER"), ("password-key", "PASS"), ("username", "outranked")];
    apply(&t, "environment", json!({"USER": user, "PASS": password}), &named).await;
    for name in ["bitnami", "cloudpirates", "environment"] {
        t.ready(name).await;
    }
    let through_the_plugin = t.retry(&["import", "bitnami", "--secret=bitnami", "--vhost", &t.vhost.name]).await;
    assert!(through_the_plugin.failure().contains("belongs to RetryTopology"));
}

#[tokio::test]
async fn a_uri_needs_no_scheme() {
    let t = Test::start().await;
    t.secret("rabbitmq", &[("uri", uri(&t).strip_prefix("http://").unwrap())]).await;
    t.create("orders", "retry: {delays: []}").await;
    assert_eq!(t.vhost.names("queues").await, ["orders", "orders.parked"]);
}

#[tokio::test]
async fn an_annotation_never_overrides_a_key() {
    let t = Test::start().await;
    let keys = t.vhost.secret("orders", &[("other", "wrong")])["stringData"].take();
    let elsewhere = format!("{}/elsewhere", uri(&t));
    let annotations =
        [("uri", &*elsewhere), ("username", "wrong"), ("username-key", "other"), ("password-key", "other")];
    apply(&t, "orders", keys, &annotations).await;
    t.ready("orders").await;
}

#[tokio::test]
async fn each_refusal_names_the_annotation_that_mends_it_and_shows_no_password() {
    let t = Test::start().await;
    let password = t.vhost.password.as_str();
    // The address of some other service is not taken for the broker's.
    let keys = json!({"pass": password, "host": "127.0.0.1", "type": "postgresql"});
    let mut annotations = Vec::new();
    let steps = [
        ("annotation retrytopology.dev/uri", ("uri", uri(&t))),
        ("annotation retrytopology.dev/username", ("username", &t.vhost.username)),
        ("another key in the annotation retrytopology.dev/password-key", ("password-key", password)),
        ("retrytopology.dev/password-key names is missing", ("password-key", "pass")),
    ];
    for (advice, annotation) in steps {
        apply(&t, "orders", keys.clone(), &annotations).await;
        let says = |resource: &Value| resource["status"].to_string().contains(advice);
        assert!(!t.until("orders", advice, says).await.to_string().contains(password));
        annotations.push(annotation);
    }
    apply(&t, "orders", keys.clone(), &annotations).await;
    t.ready("orders").await;

    annotations.push(("username-key", "pass"));
    apply(&t, "orders", keys, &annotations).await;
    assert!(!t.reason("orders", "Unauthorized").await.contains(password));
}
