//! What sets off a reconcile: a changed resource, a changed Secret, or the resync.

use std::{convert::Infallible, sync::Arc};

use futures::{StreamExt, channel::mpsc, future::join_all, stream};
use kube::{
    Api, Client,
    api::ListParams,
    runtime::{
        Controller,
        controller::Action,
        reflector::{self, ObjectRef, store::Writer},
        watcher::{self, Event},
    },
};
use tokio::time::{MissedTickBehavior, interval};
use tracing::info;

use super::{
    Options,
    changes::{Follower, follow},
    context::Context,
    lease::Leadership,
    reconcile::reconcile,
    scope::{Scope, Scopes},
    secrets::Secrets,
};
use crate::{
    api::{Allowance, Stored},
    connection::{KubernetesError, call},
    telemetry::{Metrics, Readiness},
    vhost::Workers,
};

/// A page is held whole while it is parsed, and each resource in it can be 1.5 MB.
const PAGE: u32 = 10;

/// Returns once `stop` has come and the reconciles under way have ended.
pub(super) async fn run(
    client: Client,
    options: &Options,
    metrics: Arc<Metrics>,
    leadership: Arc<Leadership>,
    readiness: Readiness,
    stop: impl Future<Output = ()> + Clone + Send + Sync + 'static,
) {
    let mut namespaces: Vec<Option<String>> = options.namespaces.iter().cloned().map(Some).collect();
    namespaces.sort();
    namespaces.dedup();
    if namespaces.is_empty() {
        namespaces.push(None);
    }
    let (scopes, (writers, wakeups)): (Vec<_>, (Vec<_>, Vec<_>)) = (namespaces.into_iter())
        .map(|namespace| {
            let ((store, writer), (wake, woken)) = (reflector::store(), mpsc::unbounded());
            (Scope { namespace, store, wake }, (writer, woken))
        })
        .unzip();
    let context =
        Arc::new(Context::new(client, Scopes::new(scopes), options.resync_interval, metrics, Workers::new(leadership)));

    let watches = context.scopes.iter().zip(writers).map(|(scope, writer)| {
        let place = scope.namespace.as_deref().unwrap_or("all namespaces");
        let check = |kind| readiness.check(format!("{kind} in {place}"));
        let topologies = Topologies { context: &context, scope, writer, allowance: Allowance::new() };
        futures::future::join(
            follow(scope.api(&context.client), topologies, check("RetryTopologies")),
            follow(scope.api(&context.client), Secrets { context: &context, scope }, check("Secrets")),
        )
    });
    let controllers =
        context.scopes.iter().zip(wakeups).map(|(scope, woken)| control(&context, scope, woken, stop.clone()));
    tokio::select! { _ = join_all(controllers) => {}, _ = join_all(watches) => {}, () = resync(&context) => {} }
}

/// Everything is woken at once, so that all the topologies of a vhost share one snapshot.
async fn resync(context: &Context) {
    let mut ticks = interval(context.resync_interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    ticks.reset();
    loop {
        ticks.tick().await;
        context.forget_deleted();
        context.wake(|_| true);
    }
}

/// Reconciles the resources that are woken, never two passes of one at a time.
async fn control(
    context: &Arc<Context>,
    scope: &Scope,
    woken: mpsc::UnboundedReceiver<ObjectRef<Stored>>,
    stop: impl Future<Output = ()> + Send + Sync + 'static,
) {
    Controller::for_stream(stream::pending::<watcher::Result<Stored>>(), scope.store.clone())
        .reconcile_on(woken)
        .graceful_shutdown_on(stop)
        .run(reconcile, |_, _: &Infallible, _| Action::await_change(), context.clone())
        .for_each(async |_| {})
        .await;
}

/// Keeps a scope's store current, and wakes the resources that need a pass.
struct Topologies<'a> {
    context: &'a Context,
    scope: &'a Scope,
    writer: Writer<Stored>,
    allowance: Allowance,
}

impl Follower for Topologies<'_> {
    type Object = Stored;

    async fn list(&mut self, api: &Api<Stored>) -> Result<String, KubernetesError> {
        self.writer.apply_watcher_event(&Event::Init);
        let mut params = ListParams::default().limit(PAGE);
        let version = loop {
            let page = call(api.list(&params)).await?;
            for mut resource in page.items {
                resource.admit(&self.allowance);
                self.writer.apply_watcher_event(&Event::InitApply(resource));
            }
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break page.metadata.resource_version.unwrap_or_default();
            }
        };
        // Only now does the store hold what was listed, so a pass that began sooner would act on an old spec.
        self.writer.apply_watcher_event(&Event::InitDone);
        info!(namespace = self.scope.namespace, resources = self.scope.store.len(), "listed");
        self.context.forget_deleted();
        self.context.wake(|resource| self.scope.namespace.as_deref().is_none_or(|it| it == resource.namespace()));
        Ok(version)
    }

    fn changed(&mut self, mut resource: Stored) {
        resource.admit(&self.allowance);
        let key = ObjectRef::from_obj(&resource);
        let is_request = self.scope.store.get(&key).is_none_or(|old| intent(&old) != intent(&resource));
        self.writer.apply_watcher_event(&Event::Apply(resource));
        if is_request {
            // It fails only during shutdown.
            let _ = self.scope.wake.unbounded_send(key);
        }
    }

    fn deleted(&mut self, resource: Stored) {
        self.context.forget(&resource);
        self.writer.apply_watcher_event(&Event::Delete(resource));
        self.context.wake(|waiting| waiting.status.blocked_by.is_some());
    }
}

/// Changes when a user asks for something, and not when we write the status or the finalizer.
fn intent(resource: &Stored) -> impl PartialEq {
    let refusal = resource.spec.as_ref().ok().and_then(|spec| spec.refusal);
    (&resource.metadata.uid, resource.generation(), resource.is_deleted(), resource.reconcile_at(), refusal)
}
