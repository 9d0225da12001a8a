//! The workers that are in use.

use std::sync::Arc;

use url::Url;

use super::{
    Worker,
    reservations::{Reservations, WriteLock},
};
use crate::{
    api::Problem,
    broker::{Broker, Endpoint, Shared, Supervisor},
};

pub struct Workers {
    /// By the endpoint's fingerprint, and the vhost.
    workers: Shared<(Vec<u8>, String), Worker>,
    locks: Shared<(Url, String), WriteLock>,
    reservations: Arc<Reservations>,
    supervisor: Arc<dyn Supervisor>,
}

impl Workers {
    pub fn new(supervisor: Arc<dyn Supervisor>) -> Self {
        Self { workers: Shared::default(), locks: Shared::default(), reservations: Arc::default(), supervisor }
    }

    /// It runs for as long as somebody holds it.
    pub fn get(&self, endpoint: &Endpoint, vhost: &str) -> Result<Arc<Worker>, Problem> {
        let key = (endpoint.fingerprint(), vhost.to_owned());
        if let Some(worker) = self.workers.get(&key) {
            return Ok(worker);
        }
        let broker = Broker::new(endpoint, vhost, self.supervisor.clone())?;
        let lock = self.locks.get_or((endpoint.url.clone(), vhost.into()), |_| true, Arc::default);
        let spawn = || Arc::new(Worker::spawn(broker, vhost, lock, self.reservations.clone()));
        Ok(self.workers.get_or(key, |_| true, spawn))
    }
}
