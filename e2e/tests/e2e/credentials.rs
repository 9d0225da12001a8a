//! The connection Secret: what it may hold, how it rotates, and that none of it leaks.

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::Test;
use serde_json::json;

/// All that a tenant can read about its topologies.
async fn shown(t: &Test) -> String {
    let get = ["get", "rt,events.events.k8s.io", "-o", "yaml"];
    t.kubectl(&get).await.success()
}

fn assert_hidden(text: &str, username: &str, password: &str) {
    let token = BASE64_STANDARD.encode(format!("{username}:{password}"));
    for secret in [password, &BASE64_STANDARD.encode(password), &token] {
        assert!(!text.contains(secret), "{secret} is in:\n{text}");
    }
}

#[tokio::test]
async fn line_endings_and_a_trailing_slash_do_no_harm() {
    let t = Test::start().await;
    let secret = t.vhost.secret("rabbitmq", &[]);
    let value = |key: &str| secret["stringData"][key].as_str().unwrap();
    let uri = format!("{}/\n", value("uri"));
    let username = format!("{}\r\n", value("username"));
    let password = format!("{}\n", value("password"));
    let keys = [("uri", &*uri), ("username", &username), ("password", &password)];
    t.secret("rabbitmq", &keys).await;
    t.create("orders", "retry: {delays: []}").await;
}

#[tokio::test]
async fn a_faulty_secret_is_explained_without_being_quoted() {
    let t = Test::start().await;
    let (username, password) = (&t.vhost.username, &t.vhost.password);
    let with_login = |scheme| format!("{scheme}://{username}:{password}@127.0.0.1");
    let faults = [
        ("uri", with_login("amqp"), "uri is an amqp:// URL"),
        ("uri", with_login("http"), "uri must have no credentials"),
        ("uri", format!("{password}:15672"), "uri "),
        ("password", "\n".to_owned(), "password is missing or empty"),
    ];
    for (index, (key, value, cause)) in faults.iter().enumerate() {
        let name = format!("faulty-{index}");
        t.secret(&name, &[(key, value)]).await;
        t.apply(&name, json!({"connection": {"secretRef": {"name": name}}})).await;
        let message = t.reason(&name, "InvalidConnection").await;
        assert!(message.contains(cause) && message.contains(&name), "{message}");
    }
    assert_hidden(&shown(&t).await, username, password);
}

/// The permissions are those that docs/connecting.md gives.
#[tokio::test]
async fn the_documented_permissions_build_repair_and_delete_a_topology() {
    let t = Test::options().resync().start().await;
    let page = std::fs::read_to_string(e2e::repository("docs/connecting.md")).unwrap();
    let mut commands = page.lines().filter(|line| line.contains("set_permissions"));
    let narrow = commands.next_back().unwrap();
    let patterns: Vec<_> = narrow.split('\'').skip(1).step_by(2).collect();
    let permissions = json!({"configure": patterns[0], "write": patterns[1], "read": patterns[2]});
    t.vhost.put("permissions", &t.vhost.username, permissions).await;
    t.vhost.declare_exchange("shop", "topic").await;

    let spec = "{deletionPolicy: DeleteIfEmpty, retry: {delays: [1s]}, bindings: [{exchange: shop, routingKeys: [a]}]}";
    t.create("orders", spec).await;
    t.vhost.delete("queues", "orders.wait.1").await;
    t.event("orders", "DriftRepaired", "orders.wait.1").await;

    t.apply("billing", "").await;
    let message = t.reason("billing", "Unauthorized").await;
    assert!(message.contains("billing") && message.contains("permission"), "{message}");

    t.delete("orders").await;
    t.gone("orders").await;
    assert_eq!(t.vhost.names("queues").await, [""; 0]);
    assert_eq!(t.vhost.names("exchanges").await, ["shop"]);
}

#[tokio::test]
async fn a_user_without_the_tag_is_told_of_it() {
    let t = Test::start().await;
    let user = json!({"password": t.vhost.password, "tags": "management"});
    t.vhost.api.put(&["users", &t.vhost.username], user).await;
    t.apply("orders", "").await;
    assert!(t.reason("orders", "Unauthorized").await.contains("policymaker"));
    assert_eq!(t.vhost.names("queues").await, [""; 0]);
}

mod local {
    use e2e::{ControlPlane, Operator};
    use futures::{StreamExt, TryStreamExt};
    use k8s_openapi::api::core::v1::Secret;

    use super::*;

    #[tokio::test]
    async fn a_new_password_is_taken_up_without_a_resync_and_never_shown() {
        let t = Test::options().operator_stopped().start().await;
        t.operator().start(&["--resync-interval=1h", "--log-level=debug"]).await;
        t.create("orders", "retry: {delays: []}").await;

        let password = format!("n3w: é/{}", t.namespace);
        let user = json!({"password": password, "tags": "policymaker"});
        t.vhost.api.put(&["users", &t.vhost.username], user).await;
        t.reconcile("orders").await;
        t.reason("orders", "Unauthorized").await;

        t.secret("rabbitmq", &[("password", &password)]).await;
        t.ready("orders").await;

        let all = shown(&t).await + &t.operator().log() + &t.operator().metrics().await;
        assert!(all.contains("Unauthorized"));
        for password in [&password, &t.vhost.password] {
            assert_hidden(&all, &t.vhost.username, password);
        }
    }

    #[tokio::test]
    async fn other_secrets_cost_no_memory_as_they_arrive_or_at_start_up() {
        const SECRETS: usize = 8000;
        const HALF: usize = 8 << 10;

        let plane = ControlPlane::start().await;
        let t = Test::options().control_plane(&plane).operator_stopped().start().await;
        let operator = Operator::new(t.cluster.operator_kubeconfig.as_ref().unwrap(), None);
        operator.start(&[]).await;
        t.create("orders", "retry: {delays: []}").await;
        let before = operator.process().peak_memory();

        // `kubectl apply` copies a Secret's contents into an annotation, so its metadata is large too.
        let filler = "x".repeat(HALF);
        let api = kube::Api::<Secret>::namespaced(t.client.clone(), "default");
        let create = async |index| {
            let secret = json!({
                "metadata": {"name": format!("other-{index}"), "annotations": {"copy": filler}},
                "stringData": {"filler": filler},
            });
            api.create(&Default::default(), &serde_json::from_value(secret).unwrap()).await.map(drop)
        };
        let created = futures::stream::iter(0..SECRETS).map(create).buffer_unordered(8);
        created.try_collect::<()>().await.unwrap();

        // The watch is in order, so once it has seen these changes it has seen all the others.
        let peak_after_a_rotation = async || {
            t.secret("rabbitmq", &[("password", "wrong")]).await;
            t.reason("orders", "Unauthorized").await;
            t.secret("rabbitmq", &[]).await;
            t.ready("orders").await;
            operator.process().peak_memory()
        };
        let watching = peak_after_a_rotation().await;
        operator.start(&[]).await;
        let restarted = peak_after_a_rotation().await;

        println!("peak bytes: {before} before, {watching} watching, {restarted} restarted");
        let bound = before + SECRETS * HALF / 8;
        assert!(watching < bound && restarted < bound);
    }
}
