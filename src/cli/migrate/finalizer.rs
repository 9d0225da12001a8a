//! Keeping the resource for as long as its migration needs it, and having the operator look at it again.

use std::{pin::pin, time::Duration};

use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;

use crate::{
    api::{RECONCILE_AT, Stored},
    cli::{access::Cluster, output::note},
    connection::call,
};

const FINALIZER: &str = "retrytopology.dev/migration";
/// By then the migration's record is on the broker, as a rule. Otherwise the next resync sees it.
const RECORDED: Duration = Duration::from_secs(2);

/// A migration works without the right to patch, so a refusal is only noted.
pub async fn set(cluster: &Cluster, resource: &Stored, is_held: bool) {
    let name = resource.name_any();
    // As this manager applies nothing else, leaving the finalizer out removes it. The UID rules out a creation.
    let metadata = json!({
        "uid": resource.uid(),
        "finalizers": Vec::from_iter(is_held.then_some(FINALIZER)),
        "annotations": {RECONCILE_AT: jiff::Timestamp::now().to_string()},
    });
    let patch = json!({"apiVersion": "retrytopology.dev/v1alpha1", "kind": "RetryTopology", "metadata": metadata});
    let (api, params) = (
        Api::<Stored>::namespaced(cluster.client.clone(), &cluster.namespace),
        PatchParams::apply("kubectl-retry").force(),
    );
    match call(api.patch(&name, &params, &Patch::Apply(patch))).await {
        Err(error) if !is_held && error.code() != Some(403) && error.code() != Some(404) => {
            note(format_args!("{name}: could not remove the finalizer {FINALIZER}, so run this again: {error}"));
        }
        Err(error) if is_held && resource.metadata.deletion_timestamp.is_none() => {
            note(format_args!("{name}: could not add a finalizer, so do not delete it until it is migrated: {error}"));
        }
        _ => {}
    }
}

/// Has the status say soon that the migration has begun.
pub async fn with_status_refreshed<T>(cluster: &Cluster, resource: &Stored, migration: impl Future<Output = T>) -> T {
    let mut migration = pin!(migration);
    match tokio::time::timeout(RECORDED, &mut migration).await {
        Ok(ended) => ended,
        Err(_) => tokio::join!(migration, set(cluster, resource, true)).0,
    }
}
