//! Following a reference, and who may use what it leads to.

use kube::Client;
use tokio::sync::Semaphore;

use super::{Reference, cluster, found::Found, grant::Grant, secret};
use crate::{
    api::{Allowance, ConnectionKind as Kind, Problem, Reason, Share},
    broker::Endpoint,
};

/// A Secret can be 1 MiB, and every one that is in use is read at start-up.
static FETCHES: Semaphore = Semaphore::const_new(8);
static ALLOWANCE: Allowance = Allowance::new();

impl Reference {
    pub async fn fetch(self, client: &Client) -> Target {
        let _turn = FETCHES.acquire().await;
        let found = match self.kind {
            Kind::Secret => secret::fetch(client, &self).await,
            Kind::RabbitmqCluster => cluster::fetch(client, &self).await,
        };
        let mut share = Share::default();
        let admitted = found.and_then(|found| {
            share = ALLOWANCE.take(&self.namespace, &self.to_string(), found.size()).ok_or_else(|| self.too_large())?;
            Ok(found)
        });
        let (grant, secrets, endpoint) = match admitted {
            Ok(Found { grant, secrets, endpoint }) => (Some(grant), secrets, endpoint),
            // Such a failure says nothing about the target, and nobody need ask for a grant because of it.
            Err(problem) if problem.reason == Reason::KubernetesError => (None, Vec::new(), Err(problem)),
            Err(problem) => (Some(Grant::default()), Vec::new(), Err(problem)),
        };
        Target { reference: self, grant, secrets, endpoint, _share: share }
    }

    fn too_large(&self) -> Problem {
        Reason::InvalidConnection.because(format!(
            "With {self}, the large connections of its namespace would take more than 8 MiB of memory. Keep only the \
             broker's own authority in ca.crt, or let topologies share a Secret."
        ))
    }
}

/// What a reference leads to, whoever asks.
pub struct Target {
    reference: Reference,
    /// `None` if the API server would not say whether the target exists.
    grant: Option<Grant>,
    /// The Secrets that a cluster was read from.
    secrets: Vec<String>,
    endpoint: Result<Endpoint, Problem>,
    _share: Share,
}

impl Target {
    /// The endpoint, if a resource in `namespace` may use it for `vhost`.
    pub fn endpoint_for(&self, namespace: &str, vhost: &str) -> Result<&Endpoint, Problem> {
        if let Some(grant) = self.grant.as_ref().filter(|_| namespace != self.reference.namespace) {
            grant.check(&self.reference, namespace, vhost)?;
        }
        self.endpoint.as_ref().map_err(Problem::clone)
    }

    pub fn is_usable(&self) -> bool {
        self.endpoint.is_ok()
    }

    pub fn was_read_from(&self, secret: &str) -> bool {
        self.secrets.iter().any(|name| name == secret)
    }
}
