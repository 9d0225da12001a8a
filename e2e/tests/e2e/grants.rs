//! A Secret in another namespace is used only as its owner allows.

use e2e::Test;
use serde_json::json;

/// A tenant, and the owner of a Secret called `rabbitmq` that the tenant's topology `orders` refers to.
async fn tenant_and_owner() -> (Test, Test) {
    let (t, owner) = tokio::join!(Test::options().resync().start(), Test::options().operator_stopped().start());
    owner.kubectl(&["delete", "secret", "rabbitmq"]).await.success();
    let reference = json!({"name": "rabbitmq", "namespace": owner.namespace});
    t.apply("orders", json!({"connection": {"secretRef": reference}, "retry": {"delays": []}})).await;
    (t, owner)
}

async fn grant(owner: &Test, what: &str, list: &str) {
    let annotation = format!("retrytopology.dev/allowed-{what}={list}");
    let annotate = ["annotate", "--overwrite", "secret", "rabbitmq", &annotation];
    owner.kubectl(&annotate).await.success();
}

#[tokio::test]
async fn a_grant_opens_a_secret_and_its_withdrawal_closes_it() {
    let (t, owner) = tenant_and_owner().await;
    owner.apply_object(t.vhost.secret("rabbitmq", &[])).await;
    t.reason("orders", "ReferenceDenied").await;

    for list in [&format!("billing, {}", t.namespace), "*"] {
        grant(&owner, "namespaces", list).await;
        t.ready("orders").await;
        grant(&owner, "namespaces", "billing").await;
        t.reason("orders", "ReferenceDenied").await;
    }
    assert_eq!(t.vhost.names("queues").await, ["orders", "orders.parked"]);
}

mod local {
    use e2e::{Proxy, condition};

    use super::*;

    #[tokio::test]
    async fn a_denial_makes_no_request_and_tells_nothing_of_the_secret() {
        let (t, owner) = tenant_and_owner().await;
        let proxy = Proxy::start(&t.vhost.broker.management).await;
        let absent = t.reason("orders", "ReferenceDenied").await;
        // A new process has read nothing yet.
        let is_still_denied = async || {
            t.operator().start(&[]).await;
            let resource = t.reconcile("orders").await;
            assert_eq!(condition(&resource, "Ready")["message"], absent);
            assert!(proxy.requests().is_empty());
        };

        for uri in ["amqp://faulty", &proxy.url] {
            owner.apply_object(t.vhost.secret("rabbitmq", &[("uri", uri)])).await;
            is_still_denied().await;
        }
        grant(&owner, "namespaces", &format!("{}-dev", t.namespace)).await;
        is_still_denied().await;
        grant(&owner, "vhosts", "other").await;
        grant(&owner, "namespaces", &t.namespace).await;
        is_still_denied().await;

        grant(&owner, "vhosts", &format!("other,{}", t.vhost.name)).await;
        t.ready("orders").await;
        assert!(!proxy.writes().is_empty());
    }
}
