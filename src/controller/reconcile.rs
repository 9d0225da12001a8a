//! One pass over one resource.

use std::{convert::Infallible, sync::Arc, time::Duration};

use kube::runtime::controller::Action;
use tokio::time::Instant;
use tracing::{debug, warn};

use super::{
    context::{Context, Memory},
    converge::converge,
    finalize::finalize,
    report::report,
    resource::Resource,
};
use crate::{
    api::{Reason, Severity, Stored},
    connection::KubernetesError,
    topology::Owner,
};

const FIRST_RETRY: Duration = Duration::from_millis(500);
const DELETION_POLL: Duration = Duration::from_secs(2);

pub(super) async fn reconcile(stored: Arc<Stored>, context: Arc<Context>) -> Result<Action, Infallible> {
    let mut memory = context.take_memory(&stored);
    let result = pass(&mut Resource::new(&context, stored.clone()), &mut memory).await;
    let reason = result.unwrap_or_else(|error| failed_write(&stored, &error));
    debug!(resource = %Owner::of(&stored), %reason, "reconciled");
    context.metrics.reconciled(reason);

    let action = next_pass(reason, &mut memory, stored.is_deleted(), context.resync_interval);
    context.keep_memory(&stored, memory);
    Ok(action)
}

async fn pass(resource: &mut Resource<'_>, memory: &mut Memory) -> Result<Reason, KubernetesError> {
    let outcome = if resource.stored.is_deleted() {
        finalize(resource, memory).await
    } else {
        resource.match_finalizer_to_policy().await?;
        converge(resource, memory).await
    };
    let report = report(&resource.stored, &outcome, jiff::Timestamp::now());
    resource.publish(&report).await?;
    Ok(report.reason)
}

fn failed_write(stored: &Stored, error: &KubernetesError) -> Reason {
    // A conflict or a deletion only means that the cache was behind.
    if !matches!(error.code(), Some(404 | 409)) {
        warn!(resource = %Owner::of(stored), %error, "cannot update the resource");
    }
    Reason::KubernetesError
}

/// A failed pass is tried again with backoff. Anything later than the next resync is left to it, to share its snapshot.
fn next_pass(reason: Reason, memory: &mut Memory, is_deleted: bool, resync: Duration) -> Action {
    let is_worth_retrying = reason.severity() == Severity::Reconciling && reason != Reason::DeadLettersHeld;
    let backoff = is_worth_retrying.then(|| FIRST_RETRY * 2u32.pow(memory.failures.min(20)));
    memory.failures = if is_worth_retrying { memory.failures.saturating_add(1) } else { 0 };
    let wait = if is_deleted {
        backoff.map(|_| DELETION_POLL)
    } else {
        let now = Instant::now().into_std();
        let due = memory.history.as_ref().and_then(|history| history.due(now)).map(|due| due - now);
        backoff.into_iter().chain(due).min().filter(|wait| *wait < resync)
    };
    wait.map_or_else(Action::await_change, Action::requeue)
}
