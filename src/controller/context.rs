//! What reconciles share, and what is remembered between them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use kube::{Client, runtime::reflector::ObjectRef};
use tokio::{sync::Semaphore, time::Instant};

use super::scope::Scopes;
use crate::{
    api::Stored,
    connection::{Connection, Connections, Reference},
    telemetry::Metrics,
    topology::{History, Owner},
    vhost::{Worker, Workers},
};

const KUBERNETES_WRITES_AT_ONCE: usize = 16;

/// What we remember of one resource from one pass to the next.
#[derive(Default)]
pub(super) struct Memory {
    /// So that a new resource of the same name starts afresh.
    uid: Option<String>,
    /// How many passes in a row have failed.
    pub failures: u32,
    pub history: Option<History>,
    /// Since when a deletion has not reached the broker.
    pub unreachable_since: Option<Instant>,
    /// Held so that they stay open.
    pub connection: Option<Arc<Connection>>,
    pub worker: Option<Arc<Worker>>,
}

pub(super) struct Context {
    pub client: Client,
    pub scopes: Scopes,
    pub resync_interval: Duration,
    pub metrics: Arc<Metrics>,
    pub connections: Connections,
    pub workers: Workers,
    pub kubernetes_writes: Semaphore,
    memories: Mutex<HashMap<Owner, Memory>>,
}

impl Context {
    pub fn new(
        client: Client,
        scopes: Scopes,
        resync_interval: Duration,
        metrics: Arc<Metrics>,
        workers: Workers,
    ) -> Self {
        Self {
            client,
            scopes,
            resync_interval,
            metrics,
            connections: Connections::default(),
            workers,
            kubernetes_writes: Semaphore::new(KUBERNETES_WRITES_AT_ONCE),
            memories: Mutex::default(),
        }
    }

    pub fn wake(&self, wanted: impl Fn(&Stored) -> bool) {
        for scope in self.scopes.iter() {
            for resource in scope.store.state().iter().filter(|resource| wanted(resource)) {
                // It fails only during shutdown.
                let _ = scope.wake.unbounded_send(ObjectRef::from_obj(resource));
            }
        }
    }

    pub fn wake_users_of(&self, references: &[Reference]) {
        if !references.is_empty() {
            self.wake(|resource| {
                let spec = resource.spec.as_ref().ok();
                let reference = spec.and_then(|spec| Reference::of(&spec.connection, resource.namespace()).ok());
                reference.is_some_and(|reference| references.contains(&reference))
            });
        }
    }

    pub fn take_memory(&self, resource: &Stored) -> Memory {
        let remembered = self.memories.lock().unwrap().remove(&Owner::of(resource));
        let uid = &resource.metadata.uid;
        remembered
            .filter(|memory| memory.uid == *uid)
            .unwrap_or_else(|| Memory { uid: uid.clone(), ..Memory::default() })
    }

    /// Unless the resource was deleted during the pass.
    pub fn keep_memory(&self, resource: &Stored, memory: Memory) {
        let owner = Owner::of(resource);
        match self.scopes.find(&owner) {
            Some(_) => drop(self.memories.lock().unwrap().insert(owner, memory)),
            None => self.forget(resource),
        }
    }

    pub fn forget(&self, resource: &Stored) {
        let gone = Owner::of(resource);
        self.memories.lock().unwrap().remove(&gone);
        self.metrics.retain(|owner| *owner != gone);
    }

    /// For deletions that the watch missed while it was reconnecting.
    pub fn forget_deleted(&self) {
        let exists = |owner: &Owner| self.scopes.find(owner).is_some();
        self.memories.lock().unwrap().retain(|owner, _| exists(owner));
        self.metrics.retain(exists);
    }
}
