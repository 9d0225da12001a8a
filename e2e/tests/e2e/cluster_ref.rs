//! `clusterRef`, against the objects that the RabbitMQ cluster operator makes for a cluster called `mq`.

use std::sync::{Arc, Mutex};

use e2e::{Port, Test, eventually, run_with_input};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

const SPEC: &str = "{connection: {clusterRef: {name: mq}}, retry: {delays: []}}";

async fn install_crd(t: &Test) {
    let mut kubectl = t.command("kubectl");
    kubectl.args(["apply", "--server-side", "-f", "-"]);
    run_with_input(&mut kubectl, include_str!("rabbitmqcluster.yaml")).await.success();
    let served = async || t.kubectl(&["get", "rabbitmqclusters"]).await.code == Some(0);
    eventually("the CRD to be served", served).await;
}

fn cluster(t: &Test, spec: Value) -> Value {
    json!({
        "apiVersion": "rabbitmq.com/v1beta1",
        "kind": "RabbitmqCluster",
        "metadata": {"name": "mq"},
        "spec": spec,
        "status": {
            "binding": {"name": "mq-default-user"},
            "defaultUser": {"serviceReference": {"name": "mq", "namespace": t.namespace}},
        },
    })
}

async fn default_user(t: &Test, password: &str) {
    let mut secret = t.vhost.secret("mq-default-user", &[]);
    secret["stringData"] = json!({"username": t.vhost.username, "password": password});
    t.apply_object(secret).await;
}

/// Where pods run, this is a DNS alias of the test's broker.
async fn service(t: &Test, ports: &[(&str, u16)]) {
    let broker = &t.vhost.broker;
    let url = Url::parse(broker.in_cluster.as_ref().unwrap_or(&broker.management)).unwrap();
    let alias = format!("{}.cluster.local", url.host_str().unwrap());
    let ports: Value = ports.iter().map(|(name, port)| json!({"name": name, "port": port})).collect();
    let spec = json!({"type": "ExternalName", "externalName": alias, "ports": ports});
    t.apply_object(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "mq"}, "spec": spec})).await;
}

/// The local stack has no cluster DNS, so there the operator goes through a proxy that leads every name to one broker.
struct Network {
    request_lines: Arc<Mutex<Vec<String>>>,
    _port: Port,
}

impl Network {
    async fn lead_to(t: &Test, broker_url: &str) -> Self {
        let broker = Url::parse(broker_url).unwrap().socket_addrs(|| None).unwrap()[0];
        let (port, request_lines) = (Port::reserve(), Arc::<Mutex<Vec<String>>>::default());
        let listener = TcpListener::bind(port.address()).await.unwrap();
        let seen = request_lines.clone();
        let relay = async move |client: TcpStream| {
            let (mut client, mut head) = (BufReader::new(client), String::new());
            while client.read_line(&mut head).await? > "\r\n".len() {}
            seen.lock().unwrap().extend(head.lines().next().map(String::from));
            let mut server = TcpStream::connect(broker).await?;
            if head.starts_with("CONNECT") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            } else {
                server.write_all(head.as_bytes()).await?;
            }
            copy_bidirectional(&mut client, &mut server).await
        };
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let relay = relay.clone();
                tokio::spawn(async move { relay(client).await });
            }
        });
        if t.cluster.operator_kubeconfig.is_some() {
            t.operator().set_env("ALL_PROXY", &port.url("http"));
            t.operator().start(&[]).await;
        }
        Self { request_lines, _port: port }
    }

    fn first_request(&self) -> String {
        self.request_lines.lock().unwrap()[0].clone()
    }
}

async fn start() -> (Test, Network) {
    let t = Test::options().resync().operator_stopped().start().await;
    install_crd(&t).await;
    let network = Network::lead_to(&t, &t.vhost.broker.management).await;
    (t, network)
}

async fn waits_for(t: &Test, text: &str) {
    let says = async || t.reason("orders", "ClusterNotReady").await.contains(text);
    eventually(&format!("a wait for {text}"), says).await;
}

#[tokio::test]
async fn it_follows_a_cluster_as_it_comes_up_and_as_its_password_changes() {
    let (t, _network) = start().await;
    t.apply("orders", SPEC).await;
    waits_for(&t, "Create it").await;
    let mut new = cluster(&t, json!({}));
    new["status"] = json!({});
    t.apply_object(new).await;
    waits_for(&t, "status.binding").await;
    t.apply_object(cluster(&t, json!({}))).await;
    waits_for(&t, "a Service").await;

    service(&t, &[("amqp", 5672)]).await;
    assert!(t.reason("orders", "InvalidConnection").await.contains("no port named"));
    service(&t, &[("amqp", 5672), ("management", 15672)]).await;
    assert!(t.reason("orders", "SecretNotFound").await.contains("mq-default-user"));
    default_user(&t, "outdated").await;
    t.reason("orders", "Unauthorized").await;
    default_user(&t, &t.vhost.password).await;
    t.ready("orders").await;
    assert_eq!(t.vhost.names("queues").await, ["orders", "orders.parked"]);
}

#[tokio::test]
async fn a_cluster_whose_user_is_in_vault_is_explained() {
    let (t, _network) = start().await;
    let vault = json!({"role": "rabbitmq", "defaultUserPath": "secret/data/rabbitmq"});
    let mut cluster = cluster(&t, json!({"secretBackend": {"vault": vault}}));
    cluster["status"].as_object_mut().unwrap().remove("binding");
    t.apply_object(cluster).await;
    t.apply("orders", SPEC).await;
    let message = t.reason("orders", "InvalidConnection").await;
    assert!(message.contains("Vault") && message.contains("secretRef"), "{message}");
}

#[tokio::test]
async fn the_topology_operators_annotation_gives_the_address_in_place_of_the_service() {
    let t = Test::options().resync().start().await;
    install_crd(&t).await;
    default_user(&t, &t.vhost.password).await;
    let annotated = |uri: &str| {
        let mut cluster = cluster(&t, json!({"rabbitmq": {"additionalConfig": "management.path_prefix = /unused"}}));
        cluster["metadata"]["annotations"] = json!({"rabbitmq.com/operator-connection-uri": uri});
        cluster
    };
    t.apply_object(annotated("amqp://mq")).await;
    t.apply("orders", SPEC).await;
    assert!(t.reason("orders", "InvalidConnection").await.contains("operator-connection-uri"));

    let broker = &t.vhost.broker;
    t.apply_object(annotated(broker.in_cluster.as_ref().unwrap_or(&broker.management))).await;
    t.ready("orders").await;
    assert_eq!(t.vhost.names("queues").await, ["orders", "orders.parked"]);
}

#[tokio::test]
async fn another_namespaces_cluster_needs_either_operators_grant() {
    let (t, _network) = start().await;
    let owner = Test::options().operator_stopped().start().await;
    let reference = json!({"name": "mq", "namespace": owner.namespace});
    let spec = json!({"connection": {"clusterRef": reference}, "vhost": owner.vhost.name, "retry": {"delays": []}});
    t.apply("orders", spec).await;
    let absent = t.reason("orders", "ReferenceDenied").await;

    service(&owner, &[("management", 15672)]).await;
    default_user(&owner, &owner.vhost.password).await;
    for key in ["retrytopology.dev/allowed-namespaces", "rabbitmq.com/topology-allowed-namespaces"] {
        let mut cluster = cluster(&owner, json!({}));
        cluster["metadata"]["annotations"] = json!({key: t.namespace});
        owner.apply_object(&cluster).await;
        t.ready("orders").await;
        cluster["metadata"]["annotations"]["retrytopology.dev/allowed-vhosts"] = json!("other");
        owner.apply_object(cluster).await;
        assert_eq!(t.reason("orders", "ReferenceDenied").await, absent);
    }
}

mod local {
    use e2e::{Authority, Broker, ControlPlane};

    use super::*;

    #[tokio::test]
    async fn the_default_users_secret_works_as_it_is() {
        let (t, network) = start().await;
        let mut secret = t.vhost.secret("mq-default-user", &[]);
        secret["stringData"] = json!({
            "username": t.vhost.username, "password": t.vhost.password,
            "type": "rabbitmq", "provider": "rabbitmq", "host": "mq.shop.svc", "port": "5672",
        });
        t.apply_object(secret).await;
        t.create("orders", "{connection: {secretRef: {name: mq-default-user}}, retry: {delays: []}}").await;
        assert!(network.first_request().starts_with("GET http://mq.shop.svc:15672/api/"));
    }

    #[tokio::test]
    async fn the_crd_may_come_late_and_then_tls_and_the_path_prefix_are_used() {
        let plane = ControlPlane::start().await;
        let mut broker = Broker::options().path_prefix("/mq").start().await;
        let t = Test::options().control_plane(&plane).broker(&broker).operator_stopped().start().await;
        let host = format!("mq.{}.svc", t.namespace);
        let identity = Authority::new("cluster").issue(&host);
        broker.options = broker.options.clone().tls(&identity);
        broker.restart().await;
        let network = Network::lead_to(&t, &broker.https_url()).await;
        t.apply("orders", SPEC).await;
        waits_for(&t, "cluster operator is installed").await;

        install_crd(&t).await;
        t.secret("mq-tls", &[("ca.crt", &identity.authority)]).await;
        service(&t, &[("management", 15672), ("management-tls", 15671)]).await;
        default_user(&t, &t.vhost.password).await;
        let config = "log.console = true\nmanagement.path_prefix = /mq\n";
        let spec = json!({"tls": {"secretName": "mq-tls"}, "rabbitmq": {"additionalConfig": config}});
        t.apply_object(cluster(&t, spec)).await;
        t.ready("orders").await;
        assert_eq!(network.first_request(), format!("CONNECT {host}:15671 HTTP/1.1"));

        // With no resync to come, only the watch on its Secrets can bring these about.
        t.operator().start(&["--resync-interval=1h"]).await;
        t.reconcile("orders").await;
        default_user(&t, "outdated").await;
        t.reason("orders", "Unauthorized").await;
        t.secret("mq-tls", &[("ca.crt", &Authority::new("another").certificate)]).await;
        assert!(t.reason("orders", "BrokerUnreachable").await.contains("UnknownIssuer"));
    }

    #[tokio::test]
    async fn a_service_that_cannot_be_read_does_not_give_away_an_ungranted_cluster() {
        let (t, owner) = tokio::join!(Test::options().operator_stopped().start(), Test::start());
        install_crd(&t).await;
        let operator = t.install_namespaced().await;
        let account = format!("--serviceaccount={}:retry-operator", t.namespace);
        let role = ["create", "role", "clusters", "--verb=get", "--resource=rabbitmqclusters"];
        owner.kubectl(&role).await.success();
        owner.kubectl(&["create", "rolebinding", "clusters", "--role=clusters", &account]).await.success();
        owner.apply_object(cluster(&owner, json!({}))).await;

        operator.start(&[]).await;
        let reference = json!({"name": "mq", "namespace": owner.namespace});
        t.apply("orders", json!({"connection": {"clusterRef": reference}})).await;
        t.reason("orders", "ReferenceDenied").await;
    }
}
