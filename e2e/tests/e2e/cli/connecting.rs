//! Finding the cluster and the broker.

use std::os::unix::fs::PermissionsExt;

use e2e::{Output, Test, binary, run};

use super::{json, orders, retry};

/// kubectl, with the plugin and this test's folder on its PATH.
async fn kubectl(t: &Test, line: &str) -> Output {
    let plugin = binary("kubectl-retry");
    let path = format!(
        "{}:{}:{}",
        plugin.parent().unwrap().display(),
        t.folder.path().display(),
        std::env::var("PATH").unwrap()
    );
    run(t.command("kubectl").env("PATH", path).args(line.split(' '))).await
}

#[tokio::test]
async fn kubectl_runs_it_and_completes_it() {
    let t = orders().await;
    assert!(kubectl(&t, "retry status").await.success().contains("orders"));
    let script = t.folder.write("kubectl_complete-retry", retry(&t, "completion").await.success());
    std::fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
    let cases = [
        ("rep", "replay"),
        ("peek or", "orders"),
        ("peek -n default or", ":4"),
        ("peek orders --sum", "--summary"),
        ("peek orders --reason exp", "expired"),
        ("plan -f ", ":0"),
    ];
    for (typed, first) in cases {
        let offered = kubectl(&t, &format!("__complete retry {typed}")).await.success();
        assert_eq!(offered.lines().next(), Some(first), "{typed}");
    }
    assert!(retry(&t, "completion bash").await.success().contains("--routing-key"));
}

#[tokio::test]
async fn flags_choose_the_kubeconfig_the_context_and_the_namespace() {
    let t = orders().await;
    let context = t.kubectl(&["config", "current-context"]).await.success();
    let (file, elsewhere) = (t.kubeconfig(), t.cluster.kubeconfig.to_str().unwrap());
    let mut command = t.command(binary("kubectl-retry"));
    command
        .env("KUBECONFIG", "/absent")
        .args(["status", "orders", "--context", context.trim(), "--kubeconfig"])
        .arg(file);
    run(&mut command).await.success();
    retry(&t, &format!("status orders --kubeconfig {elsewhere}")).await.failure();
    retry(&t, &format!("-n {} status orders --kubeconfig {elsewhere}", t.namespace)).await.success();
    assert!(retry(&t, "status --context typo").await.failure().contains("typo"));
}

#[tokio::test]
async fn the_rights_that_the_docs_list_are_enough() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..2).await;
    let page = std::fs::read_to_string(e2e::repository("docs/kubectl-retry.md")).unwrap();
    let role = page.split("```yaml\n").find(|block| block.contains("kind: Role")).unwrap().split("```").next().unwrap();
    let subject = format!("--serviceaccount={}:on-call", t.namespace);
    t.kubectl(&["create", "serviceaccount", "on-call"]).await.success();
    // On kind the broker's Service is in `default`.
    for namespace in [t.namespace.as_str(), "default"] {
        let mut role = e2e::yaml(role);
        role["metadata"] = serde_json::json!({"name": t.namespace, "namespace": namespace});
        t.apply_object(role).await;
        t.kubectl(&["create", "rolebinding", &t.namespace, "-n", namespace, "--role", &t.namespace, &subject])
            .await
            .success();
    }
    let file = t.folder.join("on-call");
    t.cluster.write_account_kubeconfig(&file, &t.namespace, "on-call").await;
    for line in ["status", "status orders", "peek orders", "replay orders --yes"] {
        assert!(!retry(&t, &format!("{line} --kubeconfig {}", file.display())).await.success().contains("Problems"));
    }
    t.vhost.wait_count("orders", 2).await;
}

#[tokio::test]
async fn a_failure_names_the_address_and_never_the_password() {
    let t = orders().await;
    let closed = e2e::Port::reserve();
    t.secret("rabbitmq", &[("amqpUri", &format!("amqp://app:hunter2@{}", closed.address()))]).await;
    let error = retry(&t, "peek orders").await.failure();
    assert!(
        error.contains(&closed.address().to_string()) && error.contains("amqpUri") && !error.contains("hunter2"),
        "{error}"
    );
    let detail = json(&t, "status orders").await;
    assert_eq!(detail["queues"].as_array().unwrap().len(), 2);
    assert!(detail["problems"][0].as_str().unwrap().contains("a few seconds old"), "{detail}");

    t.secret("rabbitmq", &[("uri", "http://absent.default.svc:15672")]).await;
    assert!(retry(&t, "peek orders").await.failure().contains("Service default/absent"));
}

mod local {
    use e2e::{Authority, Broker, Test};

    use super::{json, retry};

    #[tokio::test]
    async fn a_wrong_login_or_a_wrong_port_is_named_as_the_cause() {
        let t = super::orders().await;
        let wrong_login = t.vhost.amqp_url().replace(&t.vhost.password, "hunter2");
        let management = t.vhost.broker.management.replace("http:", "amqp:");
        for (uri, cause) in [(wrong_login, "ACCESS_REFUSED"), (management, "the other end closed it")] {
            t.secret("rabbitmq", &[("amqpUri", &uri)]).await;
            let error = retry(&t, "peek orders").await.failure();
            assert!(error.contains(cause) && error.contains("amqpUri") && !error.contains("hunter2"), "{error}");
        }
    }

    #[tokio::test]
    async fn messages_travel_over_tls_with_the_secrets_authority_name_and_certificate() {
        let [servers, clients] = ["servers", "clients"].map(Authority::new);
        let broker =
            Broker::options().tls(&servers.issue("mq.test")).client_authority(&clients.certificate).start().await;
        let t = Test::options().broker(&broker).start().await;
        let client = clients.issue("on-call");
        let (https, amqps) = (broker.https_url(), broker.amqps_url());
        let keys = [
            ("amqpUri", amqps.as_str()),
            ("tls.crt", &client.certificate),
            ("tls.key", &client.key),
            ("serverName", "mq.test"),
        ];
        t.secret("rabbitmq", &[&keys[..], &[("ca.crt", &clients.certificate)]].concat()).await;
        t.create("orders", "{}").await;
        t.vhost.publish("orders.park", "", 0..3).await;
        assert!(retry(&t, "peek orders").await.failure().contains("UnknownIssuer"));

        t.secret("rabbitmq", &[&keys[..], &[("ca.crt", &servers.certificate), ("uri", &https)]].concat()).await;
        assert_eq!(json(&t, "replay orders --yes").await["messages"], 3);
        t.vhost.wait_count("orders", 3).await;
    }
}
