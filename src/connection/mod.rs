//! From `spec.connection` to a broker's endpoint.
//!
//! The URL comes only from the Secret or the cluster. Were it in the spec, whoever may create a
//! `RetryTopology` could send any Secret's password to a host of their own.

mod annotations;
mod cache;
mod cluster;
mod grant;
mod kubernetes;
mod secret;

use std::fmt;

use kube::Client;
use tokio::sync::Semaphore;

use self::grant::Grant;
pub use self::{
    cache::{Connection, Connections},
    kubernetes::{KubernetesError, call, call_within},
};
use crate::{
    api::{Allowance, ConnectionKind as Kind, ConnectionSpec, Problem, Reason, Share},
    broker::Endpoint,
};

/// A Secret can be 1 MiB, and every one that is in use is read at start-up.
static FETCHES: Semaphore = Semaphore::const_new(8);
static ALLOWANCE: Allowance = Allowance::new();

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl Reference {
    /// `namespace` is the resource's own.
    pub fn of(spec: &ConnectionSpec, namespace: &str) -> Result<Self, Problem> {
        let (kind, object) =
            spec.reference().map_err(|fault| Reason::InvalidSpec.because(format!("spec.connection: {fault}")))?;
        Ok(Self { kind, namespace: object.namespace.as_deref().unwrap_or(namespace).into(), name: object.name.clone() })
    }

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

struct Found {
    grant: Grant,
    secrets: Vec<String>,
    endpoint: Result<Endpoint, Problem>,
}

impl Found {
    /// In bytes.
    fn size(&self) -> usize {
        let secrets: usize = self.secrets.iter().map(String::len).sum();
        self.grant.size() + secrets + self.endpoint.as_ref().map_or(0, Endpoint::size)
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
