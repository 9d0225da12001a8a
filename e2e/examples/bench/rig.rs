//! Fresh servers, and an operator run as it is shipped: for all namespaces, with the default resync.

use std::{collections::HashSet, pin::pin};

use e2e::{Broker, ControlPlane, Operator, Test, Vhost, condition};
use futures::TryStreamExt;
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};

use crate::seconds;

pub struct Rig {
    pub t: Test,
    pub operator: Operator,
    pub broker: Broker,
    plane: ControlPlane,
}

impl Rig {
    pub async fn start() -> Self {
        let (plane, broker) = tokio::join!(ControlPlane::start(), Broker::options().plugin("rabbitmq_shovel").start());
        let t = Test::options().control_plane(&plane).broker(&broker).operator_stopped().start().await;
        let operator = Operator::new(plane.access.operator_kubeconfig.as_ref().expect("an account"), None);
        let rig = Self { t, operator, broker, plane };
        rig.start_operator().await;
        // kubectl caches the API's description on first use.
        rig.t.kubectl(&["apply", "--dry-run=server", "-f", &rig.file(&[rig.t.manifest("warm", "{}")])]).await.success();
        rig
    }

    pub async fn start_operator(&self) {
        self.operator.start(&["--resync-interval=30s"]).await;
    }

    /// A new vhost, with a Secret of the same name.
    pub async fn vhost(&self, name: &str) -> Vhost {
        let vhost = Vhost::new(&self.broker.access, name);
        vhost.create().await;
        self.t.apply_object(vhost.secret(name, &[])).await;
        vhost
    }

    /// A topology with the default three delays.
    pub fn manifest(&self, vhost: &Vhost, name: &str) -> Value {
        self.t.manifest(name, json!({"vhost": vhost.name, "connection": {"secretRef": {"name": vhost.name}}}))
    }

    pub fn file(&self, manifests: &[Value]) -> String {
        let documents: Vec<String> = manifests.iter().map(Value::to_string).collect();
        let path = self.t.folder.write(
            &format!("{}.yaml", manifests[0]["metadata"]["name"].as_str().expect("a name")),
            format!("---\n{}", documents.join("\n---\n")),
        );
        path.display().to_string()
    }

    /// Seconds from `kubectl apply` until all are Ready.
    pub async fn apply(&self, manifests: &[Value]) -> f64 {
        let file = self.file(manifests);
        self.until_ready(manifests, async { drop(self.t.kubectl(&["apply", "-f", &file]).await.success()) }).await
    }

    /// Seconds from the start of `apply` until a watch has seen all of them Ready.
    pub async fn until_ready(&self, manifests: &[Value], apply: impl Future<Output = ()>) -> f64 {
        let mut waiting: HashSet<&str> = manifests.iter().filter_map(|it| it["metadata"]["name"].as_str()).collect();
        let mut events = pin!(watcher(self.t.topologies(), watcher::Config::default()));
        while !matches!(events.try_next().await.expect("a list"), Some(watcher::Event::InitDone)) {}
        let mut changes = pin!(events.applied_objects());
        let watch = async {
            while !waiting.is_empty() {
                let resource = changes.try_next().await.expect("a watch").expect("an endless watch");
                let ready = condition(&resource.data, "Ready");
                assert_ne!(condition(&resource.data, "Stalled")["status"], "True", "{ready}");
                if ready["status"] == "True" && ready["observedGeneration"] == json!(resource.metadata.generation) {
                    waiting.remove(resource.metadata.name.as_deref().expect("a name"));
                }
            }
        };
        let ((), elapsed) = tokio::join!(apply, seconds(watch));
        elapsed
    }

    /// The operator's requests to the broker so far: reads, then writes.
    pub async fn requests(&self) -> (u64, u64) {
        let count = async |labels| {
            self.operator.metric("retrytopology_broker_requests_total", labels).await.unwrap_or(0.0) as u64
        };
        let reads = count(&[("method", "GET")]).await;
        (reads, count(&[]).await - reads)
    }

    /// A field of the operator's /proc status, such as `VmRSS`, in MiB.
    pub fn memory(&self, field: &str) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.operator.process().pid())).expect("Linux");
        let line = status.lines().find_map(|line| line.strip_prefix(field)).expect("the field");
        line.trim_matches(|c: char| !c.is_ascii_digit()).parse::<f64>().expect("kilobytes") / 1024.0
    }
}

impl Drop for Rig {
    /// Spares the tidy removal of thousands of objects.
    fn drop(&mut self) {
        self.operator.kill();
        self.broker.kill();
        self.plane.kill();
    }
}
