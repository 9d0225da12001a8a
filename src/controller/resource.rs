//! Our writes to a resource.

use std::sync::Arc;

use k8s_openapi::{api::events::v1::Event, apimachinery::pkg::apis::meta::v1::MicroTime};
use kube::{
    Api, Resource as _, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::context::Context;
use crate::{
    api::{FINALIZER, Problem, Reason, RetryTopologyStatus, Severity, Stored},
    connection::{KubernetesError, call},
    topology::Owner,
};

const MANAGER: &str = "retry-operator";

/// The pod's name, where there is one.
pub(super) fn instance() -> String {
    std::env::var("HOSTNAME").ok().filter(|name| (1..=100).contains(&name.len())).unwrap_or_else(|| MANAGER.into())
}

/// One resource during one reconcile. Each write names the version that it follows, so none acts on a stale cache.
pub(super) struct Subject<'a> {
    pub context: &'a Context,
    pub latest: Arc<Stored>,
}

impl Subject<'_> {
    pub async fn set_finalizer(&mut self, wanted: bool) -> Result<(), KubernetesError> {
        if self.latest.has_finalizer() == wanted || self.latest.has_too_many_finalizers {
            return Ok(());
        }
        let others = self.latest.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
        let finalizers: Vec<&str> = others.chain(wanted.then_some(FINALIZER)).collect();
        self.patch(json!({"metadata": {"finalizers": finalizers}})).await
    }

    /// Writes the status if it has changed, with an event if its reason has become a bad one.
    pub async fn set_status(
        &mut self,
        mut status: RetryTopologyStatus,
        summary: &Problem,
    ) -> Result<(), KubernetesError> {
        status.conclude(summary, self.latest.generation(), jiff::Timestamp::now());
        if status == self.latest.status {
            return Ok(());
        }
        let is_news = !self.latest.has_reason(summary.reason)
            || self.latest.status.observed_generation != status.observed_generation;
        let was_failing = self.latest.status.conditions.len() > 1 && !self.latest.has_reason(Reason::Progressing);
        self.patch(json!({"metadata": {}, "status": status})).await?;
        let is_worth_telling = match summary.reason {
            Reason::Progressing | Reason::Deleting => false,
            Reason::Reconciled => was_failing,
            _ => true,
        };
        if is_news && is_worth_telling {
            self.tell(summary).await;
        }
        Ok(())
    }

    async fn patch(&mut self, mut patch: Value) -> Result<(), KubernetesError> {
        let _turn = self.context.kubernetes_writes.acquire().await;
        let api: Api<Stored> = Api::namespaced(self.context.client.clone(), self.latest.namespace());
        let (name, is_status) = (self.latest.name_any(), patch.get("status").is_some());
        patch["metadata"]["resourceVersion"] = json!(self.latest.metadata.resource_version);
        let (params, patch) =
            (PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }, Patch::Merge(patch));
        let request = async {
            if is_status {
                api.patch_status(&name, &params, &patch).await
            } else {
                api.patch(&name, &params, &patch).await
            }
        };
        self.latest = Arc::new(call(request).await?);
        Ok(())
    }

    /// Logs it, and records it as an event. A namespace that is being deleted takes no events, so that may fail.
    pub async fn tell(&self, news: &Problem) {
        let (resource, Problem { reason, message }) = (Owner::of(&self.latest), news);
        let is_warning = reason.severity() >= Severity::Reconciling;
        if is_warning {
            warn!(%resource, %reason, "{message}")
        } else {
            info!(%resource, %reason, "{message}")
        }

        let _turn = self.context.kubernetes_writes.acquire().await;
        let api: Api<Event> = Api::namespaced(self.context.client.clone(), &resource.namespace);
        let prefix: String = resource.name.chars().take(50).collect();
        // kube's recorder would fold this into an earlier event with the same reason, and lose the note.
        let event = Box::new(Event {
            metadata: ObjectMeta {
                generate_name: Some(format!("{}-", prefix.trim_end_matches('.'))),
                ..ObjectMeta::default()
            },
            regarding: Some(self.latest.object_ref(&())),
            type_: Some(if is_warning { "Warning" } else { "Normal" }.into()),
            reason: Some(reason.to_string()),
            note: Some(message.clone()),
            action: Some("Reconcile".into()),
            event_time: Some(MicroTime(jiff::Timestamp::now())),
            reporting_controller: Some(MANAGER.into()),
            reporting_instance: Some(instance()),
            ..Event::default()
        });
        if let Err(error) = call(api.create(&PostParams::default(), &event)).await {
            info!(%resource, %error, "cannot record the event");
        }
    }
}
