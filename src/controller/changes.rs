//! Following the changes to one kind of object.
//!
//! kube's watcher has no deadline for a list, takes five minutes to notice a silent connection, and does not say when
//! it has recovered from an error, which the readiness probe must know.

use std::{convert::Infallible, fmt::Debug, pin::pin, time::Duration};

use futures::TryStreamExt;
use kube::{
    Api, Resource, ResourceExt,
    api::{WatchEvent, WatchParams},
};
use serde::de::DeserializeOwned;
use tokio::time::sleep;
use tracing::warn;

use crate::{
    connection::{KubernetesError, call, call_within},
    telemetry::Check,
};

/// The API server ends each watch after this long, so one that stays silent for longer is dead.
const WATCH_SECONDS: u32 = 20;
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// It does not grow, so that work resumes as soon as the API server is back.
const RETRY: Duration = Duration::from_secs(2);
/// Keeps a server that ends each watch at once from making us spin.
const PAUSE: Duration = Duration::from_millis(50);
/// The API server no longer has the changes since our version.
const GONE: u16 = 410;

pub(super) trait Follower {
    type Object: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned;

    /// Catches up with the present, and returns its resource version. It is called first, and whenever changes may have been missed.
    async fn list(&mut self, api: &Api<Self::Object>) -> Result<String, KubernetesError>;

    fn changed(&mut self, object: Self::Object);

    fn deleted(&mut self, object: Self::Object);
}

/// Never returns. `check` passes while changes can arrive.
pub(super) async fn follow<F: Follower>(api: Api<F::Object>, mut follower: F, check: Check) {
    let mut version = None;
    loop {
        let Err(error) = watch(&api, &mut follower, &mut version, &check).await;
        if error.code() != Some(GONE) {
            check.set(false);
            warn!(%error, "cannot watch {}; check the API server, the CRD and the RBAC", check.name());
        }
        // After a broken connection or missing rights the watch goes on where it was. Other errors would recur there.
        if !matches!(error, KubernetesError::Failed(_)) && !matches!(error.code(), Some(401 | 403)) {
            version = None;
        }
        sleep(RETRY).await;
    }
}

async fn watch<F: Follower>(
    api: &Api<F::Object>,
    follower: &mut F,
    version: &mut Option<String>,
    check: &Check,
) -> Result<Infallible, KubernetesError> {
    loop {
        let since = match version {
            Some(version) => version.clone(),
            None => version.insert(follower.list(api).await?).clone(),
        };
        let mut events = pin!(call(api.watch(&WatchParams::default().timeout(WATCH_SECONDS), &since)).await?);
        check.set(true);
        while let Some(event) = call_within(SILENCE, events.try_next()).await? {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    *version = object.resource_version();
                    follower.changed(object);
                }
                WatchEvent::Deleted(object) => {
                    *version = object.resource_version();
                    follower.deleted(object);
                }
                WatchEvent::Bookmark(bookmark) => *version = Some(bookmark.metadata.resource_version),
                WatchEvent::Error(status) => return Err(KubernetesError::Refused(status)),
            }
        }
        sleep(PAUSE).await;
    }
}
