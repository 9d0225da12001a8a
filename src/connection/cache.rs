//! The connections in use: read once, however many resources share them, and dropped with the last one.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use kube::Client;
use tokio::{sync::OnceCell, time::Instant};

use super::{Reference, Target};
use crate::{api::ConnectionKind, broker::Shared};

/// Long enough for the resources that were woken together to share one failed read.
const FAILURE_LIFE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Connection {
    /// With the time at which it was read.
    target: OnceCell<(Target, Instant)>,
    has_changed: AtomicBool,
}

impl Connection {
    pub async fn target(&self, client: &Client, reference: &Reference) -> &Target {
        // Boxed, as every resource waits here, and only one of them reads.
        let read = || Box::pin(async { (reference.clone().fetch(client).await, Instant::now()) });
        &self.target.get_or_init(read).await.0
    }

    /// Whether a Secret that it was read from has changed since, or may have.
    pub fn has_changed(&self) -> bool {
        self.has_changed.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Connections(Shared<Reference, Connection>);

impl Connections {
    /// `life` is `None` where a watch will tell of any change.
    pub fn get(&self, reference: &Reference, life: Option<Duration>) -> Arc<Connection> {
        let is_fresh = |connection: &Connection| {
            connection.target.get().is_none_or(|(target, read_at)| {
                let life = if target.is_usable() { life } else { Some(FAILURE_LIFE) };
                life.is_none_or(|life| read_at.elapsed() < life)
            })
        };
        self.0.get_or(reference.clone(), is_fresh, Arc::default)
    }

    /// Forgets what was read from this Secret, and returns the references that led to it.
    pub fn secret_changed(&self, namespace: &str, name: &str) -> Vec<Reference> {
        self.evict(|reference, connection| {
            reference.namespace == namespace
                && match reference.kind {
                    ConnectionKind::Secret => reference.name == name,
                    ConnectionKind::RabbitmqCluster => {
                        connection.target.get().is_none_or(|(target, _)| target.was_read_from(name))
                    }
                }
        })
    }

    /// For when a watch may have missed changes. `None` is every namespace.
    pub fn forget(&self, namespace: Option<&str>) -> Vec<Reference> {
        self.evict(|reference, _| namespace.is_none_or(|namespace| reference.namespace == namespace))
    }

    fn evict(&self, is_stale: impl Fn(&Reference, &Connection) -> bool) -> Vec<Reference> {
        self.0.evict(|reference, connection| {
            connection.has_changed.store(is_stale(reference, connection), Relaxed);
            connection.has_changed()
        })
    }
}
