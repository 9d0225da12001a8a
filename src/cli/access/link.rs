//! From a resource to its vhost.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::{
    cluster::{Cluster, ClusterFlags},
    tunnel,
};
use crate::{
    api::{RetryTopologySpec, Stored},
    broker::{Broker, Endpoint, Unsupervised},
    cli::{interrupt, progress::Progress},
    connection::Reference,
    messages::{
        Event, Session,
        amqp::{Address, Amqp},
    },
    topology::{Claim, Names, Owner, Snapshot, Standing, Version},
};

/// One vhost, with the credentials that the operator uses for it.
pub struct Link {
    broker: Broker,
    pub endpoint: Endpoint,
    pub vhost: String,
    /// Of the Secret or the cluster, where a Service with a bare name is looked for.
    namespace: String,
    version: Version,
}

impl Link {
    /// `namespace` is the resource's.
    pub async fn open(cluster: &Cluster, namespace: &str, spec: &RetryTopologySpec) -> Result<Self> {
        let reference = Reference::of(&spec.connection, namespace)?;
        let target = reference.clone().fetch(&cluster.client).await;
        // Grants hold here too, or a tenant's resource could borrow the rights of whoever looks at it.
        let endpoint = target.endpoint_for(namespace, &spec.vhost)?;
        let (host, port) = (endpoint.url.host_str(), endpoint.url.port_or_known_default());
        let tunnel =
            tunnel::open(cluster, &reference.namespace, host.unwrap_or_default(), port.unwrap_or_default()).await?;
        let endpoint = Endpoint { tunnel, ..endpoint.clone() };
        let broker = Broker::new(&endpoint, &spec.vhost, Arc::new(Unsupervised))?;
        let version = broker.facts(None).await?.version;
        Ok(Self { broker, endpoint, vhost: spec.vhost.clone(), namespace: reference.namespace, version })
    }

    /// The same for two links to one broker. A Service's bare name means another in each namespace.
    pub fn address(&self) -> (Url, Option<String>) {
        let is_bare = self.endpoint.url.domain().is_some_and(|host| !host.contains('.'));
        (self.endpoint.url.clone(), is_bare.then(|| self.namespace.clone()))
    }

    pub async fn amqp(&self, cluster: &Cluster) -> Result<Amqp> {
        let mut address = Address::of(&self.endpoint, &self.vhost)?;
        address.tunnel = tunnel::open(cluster, &self.namespace, address.host(), address.port()).await?;
        Ok(Amqp::connect(address).await?)
    }

    pub async fn snapshot(&self, with_statistics: bool) -> Result<Snapshot> {
        Ok(self.broker.observe(self.version, with_statistics).await?)
    }
}

#[derive(clap::Args)]
pub struct NameArgument {
    /// The RetryTopology
    name: String,
}

impl NameArgument {
    pub async fn open(&self, flags: &ClusterFlags, with_statistics: bool) -> Result<Session> {
        let cluster = flags.connect().await?;
        let resource = cluster.get(&self.name).await?;
        let (session, _) = open_session(&cluster, &resource, CancellationToken::new(), with_statistics).await?;
        Ok(Session { cancel: interrupt::on_signal(), ..session })
    }
}

pub async fn open_session(
    cluster: &Cluster,
    resource: &Stored,
    cancel: CancellationToken,
    with_statistics: bool,
) -> Result<(Session, Standing)> {
    let (spec, claim) = claim_of(resource)?;
    let link = Link::open(cluster, &cluster.namespace, spec).await?;
    let (snapshot, amqp) = tokio::try_join!(link.snapshot(with_statistics), link.amqp(cluster))?;
    let standing = cluster.standing(&claim, &spec.vhost, &snapshot).await;
    if let Standing::Taken { problem, .. } = standing {
        bail!(problem);
    }
    let progress = Progress::default();
    let report = Box::new(move |event: Event| progress.report(event));
    Ok((Session { names: claim.names, snapshot, broker: link.broker, amqp, cancel, report }, standing))
}

pub fn claim_of(resource: &Stored) -> Result<(&RetryTopologySpec, Claim)> {
    let spec = resource.spec.as_ref().map_err(|error| anyhow!("the spec cannot be read: {error}"))?;
    Ok((spec, Claim { owner: Owner::of(resource), names: Names::of(&resource.name_any(), spec) }))
}
