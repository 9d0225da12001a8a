//! Our writes to a resource.

use std::sync::Arc;

use k8s_openapi::{api::events::v1::Event, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api, Resource as _, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::{
    context::Context,
    report::{Next, Report},
};
use crate::{
    api::{DeletionPolicy, FINALIZER, Problem, Severity, Stored, one_line},
    connection::{KubernetesError, call},
    topology::Owner,
};

const MANAGER: &str = "retry-operator";
/// The API server takes an event's note up to 1,024 bytes.
const MAX_NOTE: usize = 1_000;

/// The pod's name, where there is one.
pub(super) fn instance() -> String {
    std::env::var("HOSTNAME").ok().filter(|name| (1..=100).contains(&name.len())).unwrap_or_else(|| MANAGER.into())
}

/// One resource during one reconcile. Each write names the version that it follows, so none acts on a stale cache.
pub(super) struct Resource<'a> {
    pub context: &'a Arc<Context>,
    /// As of our latest write.
    pub stored: Arc<Stored>,
}

impl<'a> Resource<'a> {
    pub fn new(context: &'a Arc<Context>, stored: Arc<Stored>) -> Self {
        Self { context, stored }
    }

    /// `Retain` has nothing to do on deletion, so it needs no finalizer.
    pub async fn match_finalizer_to_policy(&mut self) -> Result<(), KubernetesError> {
        match &self.stored.spec {
            Ok(spec) => self.set_finalizer(spec.deletion_policy != DeletionPolicy::Retain).await,
            Err(_) => Ok(()),
        }
    }

    pub async fn publish(&mut self, report: &Report) -> Result<(), KubernetesError> {
        let metrics = &self.context.metrics;
        report.repairs.iter().for_each(|&(kind, count)| metrics.repaired(kind, count));
        report.sample.into_iter().for_each(|sample| metrics.sample(Owner::of(&self.stored), sample));
        self.emit_events(&report.changes).await;
        match &report.next {
            Next::Status { status, news } if **status != self.stored.status => {
                self.patch(json!({"metadata": {}, "status": status})).await?;
                self.emit_events(news).await;
                Ok(())
            }
            Next::RemoveFinalizer => self.set_finalizer(false).await,
            Next::Status { .. } | Next::Nothing => Ok(()),
        }
    }

    async fn set_finalizer(&mut self, wanted: bool) -> Result<(), KubernetesError> {
        if self.stored.has_finalizer() == wanted || self.stored.has_too_many_finalizers {
            return Ok(());
        }
        let others = self.stored.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<&str> = others.chain(wanted.then_some(FINALIZER)).collect();
        self.patch(json!({"metadata": {"finalizers": finalizers}})).await
    }

    async fn patch(&mut self, mut patch: Value) -> Result<(), KubernetesError> {
        let _permit = self.context.kubernetes_writes.acquire().await;
        let api: Api<Stored> = Api::namespaced(self.context.client.clone(), self.stored.namespace());
        let (name, is_status) = (self.stored.name_any(), patch.get("status").is_some());
        patch["metadata"]["resourceVersion"] = json!(self.stored.metadata.resource_version);
        let (params, patch) =
            (PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }, Patch::Merge(patch));
        let request = async {
            if is_status {
                api.patch_status(&name, &params, &patch).await
            } else {
                api.patch(&name, &params, &patch).await
            }
        };
        self.stored = Arc::new(call(request).await?);
        Ok(())
    }

    async fn emit_events(&self, events: &[Problem]) {
        for event in events {
            // Boxed, as every resource waits in a reconcile at once, and few of them emit an event.
            Box::pin(self.emit_event(event)).await;
        }
    }

    /// Logs it, and records it as an event. A namespace that is being deleted takes no events, so that may fail.
    async fn emit_event(&self, news: &Problem) {
        let (resource, Problem { reason, message }) = (Owner::of(&self.stored), news);
        let is_warning = reason.severity() >= Severity::Reconciling;
        if is_warning {
            warn!(%resource, %reason, "{message}")
        } else {
            info!(%resource, %reason, "{message}")
        }

        let _permit = self.context.kubernetes_writes.acquire().await;
        let api: Api<Event> = Api::namespaced(self.context.client.clone(), &resource.namespace);
        let prefix: String = resource.name.chars().take(50).collect();
        // kube's recorder would fold this into an earlier event with the same reason, and lose the note.
        let event = Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", prefix.trim_end_matches('.'))),
                ..ObjectMeta::default()
            },
            regarding: Some(self.stored.object_ref(&())),
            type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.to_string()),
            note: Some(one_line(message, MAX_NOTE)),
            action: Some("Reconcile".into()),
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            reporting_controller: Some(MANAGER.into()),
            reporting_instance: Some(instance()),
            ..Event::default()
        };
        if let Err(error) = call(api.create(&PostParams::default(), &event)).await {
            info!(%resource, %error, "cannot record the event");
        }
    }
}
