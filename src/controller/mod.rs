//! The operator's process.
//!
//! `watch` wakes a resource, and `reconcile` makes one pass over it. A pass does not talk to the broker itself: it hands
//! a goal to the worker of its vhost, and `report` puts the outcome into words.

mod changes;
mod context;
mod converge;
mod dispatch;
mod events;
mod finalize;
mod lease;
mod outcome;
mod reconcile;
mod report;
mod resource;
mod scope;
mod secrets;
mod watch;

#[cfg(test)]
mod tests;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context as _;
use futures::FutureExt;
use kube::{Client, Config};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::info;

use self::lease::{Election, Leadership};
use crate::telemetry::{self, Metrics, Readiness};

/// Every prefix of a plan is safe, so work that takes longer than this is simply cut off.
const GRACE: Duration = Duration::from_secs(10);

/// Without it, a connection to an API server that has vanished would be awaited long after another could be made.
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

pub struct Options {
    /// All of them, if empty.
    pub namespaces: Vec<String>,
    pub resync_interval: Duration,
    pub listen: SocketAddr,
    pub leader_elect: bool,
}

/// Runs until SIGTERM or SIGINT. Losing the lease is an error.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        info!("shutting down");
    };
    let stop = stop.boxed().shared();

    let mut config = Config::infer().await.context("cannot find a Kubernetes cluster; set KUBECONFIG")?;
    config.connect_timeout = Some(CONNECT_DEADLINE);
    let connect = || Client::try_from(config.clone()).context("cannot use the kubeconfig");
    let client = connect()?;
    let metrics = Arc::new(Metrics::default());
    let listener =
        TcpListener::bind(options.listen).await.with_context(|| format!("cannot listen on {}", options.listen))?;
    info!(version = env!("CARGO_PKG_VERSION"), listen = %listener.local_addr()?, namespaces = ?options.namespaces, "started");
    let readiness = Readiness::default();
    tokio::spawn(telemetry::serve(listener, metrics.clone(), readiness.clone()));

    let leadership = Arc::new(Leadership::new(metrics.clone()));
    // A client of its own, so that a renewal which fails is tried again on a new connection.
    let lease_client = options.leader_elect.then(connect).transpose()?;
    let mut election = lease_client.map(|client| Election::new(client, leadership.clone()));
    if let Some(election) = &mut election {
        tokio::select! { () = election.acquire(readiness.check("the Lease")) => {}, () = stop.clone() => return Ok(()) }
    }
    metrics.leader.set(1);

    let hold = async {
        match &mut election {
            Some(election) => election.hold().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        lost = hold => return Err(lost),
        () = watch::run(client, &options, metrics, leadership, readiness, stop.clone()) => {}
        () = stop.then(|()| tokio::time::sleep(GRACE)) => return Ok(()),
    }
    // Only after a clean finish: a write that was cut off may still be running on the broker.
    if let Some(election) = election {
        election.release().await;
    }
    Ok(())
}
