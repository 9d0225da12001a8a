//! A test's own corner of the stack: setting it up, explaining a failure, and clearing it away.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::core::v1::Namespace;
use kube::api::{Api, DeleteParams, ListParams, Patch, PatchParams, PostParams};
use serde_json::json;
use tokio::process::Command;

use super::resources::{events_in, topologies_in};
use crate::{
    Broker, BrokerAccess, ClusterAccess, ControlPlane, Operator, Output, Proxy, Scratch, Stack, Vhost, binary,
    random_hex, run,
};

/// A namespace, a vhost, the Secret `rabbitmq` that leads to it, and an operator that serves them.
pub struct Test {
    pub namespace: String,
    pub vhost: Vhost,
    pub cluster: ClusterAccess,
    /// An administrator's client.
    pub client: kube::Client,
    operator: Option<Operator>,
    /// For the test's own files.
    pub folder: Scratch,
}

#[derive(Default)]
pub struct TestOptions {
    cluster: Option<ClusterAccess>,
    broker: Option<BrokerAccess>,
    vhost: Option<String>,
    stopped: bool,
    resync: bool,
}

impl TestOptions {
    pub fn control_plane(mut self, plane: &ControlPlane) -> Self {
        self.cluster = Some(plane.access.clone());
        self
    }

    pub fn broker(mut self, broker: &Broker) -> Self {
        self.broker = Some(broker.access.clone());
        self
    }

    /// Names the vhost. No other test on the same broker may use that name.
    pub fn vhost(mut self, name: &str) -> Self {
        self.vhost = Some(name.to_owned());
        self
    }

    /// Leaves starting the local operator to the test.
    pub fn operator_stopped(mut self) -> Self {
        self.stopped = true;
        self
    }

    /// Has the operator resync every 2 s. For tests that wait for it to notice something on the broker.
    pub fn resync(mut self) -> Self {
        self.resync = true;
        self
    }

    pub async fn start(self) -> Test {
        let cluster = self.cluster.unwrap_or_else(|| Stack::from_env().cluster);
        let broker = self.broker.unwrap_or_else(|| Stack::from_env().broker);
        let namespace = format!("test-{}", random_hex(4));
        let account = cluster.operator_kubeconfig.as_deref();
        let test = Test {
            vhost: Vhost::new(&broker, self.vhost.as_ref().unwrap_or(&namespace)),
            client: cluster.client().await,
            operator: account.map(|kubeconfig| Operator::new(kubeconfig, Some(&namespace))),
            folder: Scratch::new("test"),
            namespace,
            cluster,
        };
        test.cluster.write_kubeconfig(&test.kubeconfig(), &test.namespace, None);
        let mut object = Namespace::default();
        object.metadata.name = Some(test.namespace.clone());
        let namespaces = Api::all(test.client.clone());
        namespaces.create(&PostParams::default(), &object).await.expect("a namespace");
        test.vhost.create().await;
        test.secret("rabbitmq", &[]).await;
        if let Some(operator) = test.operator.as_ref().filter(|_| self.resync) {
            operator.resync_often();
        }
        if let Some(operator) = test.operator.as_ref().filter(|_| !self.stopped) {
            operator.start(&[]).await;
        }
        test
    }
}

impl Test {
    /// Starts a test on the shared stack.
    pub async fn start() -> Self {
        Self::options().start().await
    }

    pub fn options() -> TestOptions {
        TestOptions::default()
    }

    /// The operator that serves this namespace alone.
    pub fn operator(&self) -> &Operator {
        let operator = self.operator.as_ref();
        operator.expect("the operator is deployed, so this test belongs in a module named `local`")
    }

    /// Puts a proxy in front of the broker, and points a Secret at it.
    pub async fn proxy(&self, secret: &str) -> Proxy {
        let proxy = Proxy::start(&self.vhost.broker.management).await;
        self.secret(secret, &[("uri", &proxy.url)]).await;
        proxy
    }

    /// An administrator's kubeconfig, with this namespace as its default.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.join("kubeconfig")
    }

    /// A command that sees this namespace as its default. Finish it with [`run`].
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.cluster.command(program);
        command.env("KUBECONFIG", self.kubeconfig());
        command
    }

    pub async fn kubectl(&self, args: &[&str]) -> Output {
        run(self.command("kubectl").args(args)).await
    }

    /// Runs `kubectl-retry`.
    pub async fn retry(&self, args: &[&str]) -> Output {
        run(self.command(binary("kubectl-retry")).args(args)).await
    }

    /// The resources' status and the events, as far as the API server answers.
    async fn describe(&self, client: &kube::Client) -> kube::Result<String> {
        let mut report = String::new();
        let topologies = topologies_in(client, &self.namespace);
        for topology in topologies.list(&ListParams::default().limit(10)).await? {
            let name = topology.metadata.name.unwrap_or_default();
            report += &format!("status of {name}: {:#}\n", topology.data["status"]);
        }
        for event in events_in(client, &self.namespace).await?.iter().take(50) {
            report += &format!("{event:?}\n");
        }
        Ok(report)
    }

    async fn delete_namespace(&self, client: &kube::Client) -> kube::Result<()> {
        // With the operator gone, nobody else would remove the finalizers.
        let topologies = topologies_in(client, &self.namespace);
        let all = ListParams::default();
        topologies.delete_collection(&DeleteParams::default(), &all).await?;
        let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
        for topology in topologies.list(&all).await? {
            let name = topology.metadata.name.unwrap_or_default();
            let _ = topologies.patch(&name, &PatchParams::default(), &release).await;
        }
        let namespaces = Api::<Namespace>::all(client.clone());
        namespaces.delete(&self.namespace, &DeleteParams::default()).await?;
        Ok(())
    }

    /// Errors are ignored, as the test may have stopped the servers or deleted these things itself.
    async fn finish(&self, failed: bool) {
        // The test's own client needs the test's runtime, which is waiting for us.
        let client = self.cluster.client().await;
        if failed && let Ok(report) = self.describe(&client).await {
            eprintln!("--- namespace {}\n{report}", self.namespace);
        }
        let _ = tokio::join!(self.delete_namespace(&client), self.vhost.remove());
    }
}

impl Drop for Test {
    fn drop(&mut self) {
        let failed = std::thread::panicking();
        if let Some(operator) = &self.operator {
            operator.kill();
            if failed {
                let log = operator.log();
                let lines: Vec<_> = log.lines().collect();
                let tail = lines[lines.len().saturating_sub(100)..].join("\n");
                eprintln!("--- the end of the operator's log\n{tail}");
            }
        }
        let finish = || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            let runtime = builder.enable_all().build().expect("a runtime");
            let limit = Duration::from_secs(30);
            let _ = runtime.block_on(async { tokio::time::timeout(limit, self.finish(failed)).await });
        };
        std::thread::scope(|scope| drop(scope.spawn(finish).join()));
    }
}
