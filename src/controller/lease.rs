//! Leader election. It compares no clocks: each replica times the Lease by its own.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::anyhow;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{Api, Client, api::PostParams};
use reqwest::Method;
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

use super::resource::instance;
use crate::{
    broker::{Outcome, Supervisor},
    connection::{KubernetesError, call_within},
    telemetry::{Check, Metrics},
};

const NAME: &str = "retry-operator";
/// A standby takes a Lease that has not changed for this long.
const DURATION: Duration = Duration::from_secs(15);
/// The leader stops this long after it began its last good renewal, which is well before that.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const INTERVAL: Duration = Duration::from_secs(2);
/// These two leave time for more tries before the deadline, when a connection goes silent.
const REQUEST_DEADLINE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_millis(500);

/// Checked before each write, so that a process that was frozen past its lease cannot send one as it wakes.
pub(super) struct Leadership {
    /// `None` without an election.
    until: Mutex<Option<Instant>>,
    metrics: Arc<Metrics>,
}

impl Leadership {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { until: Mutex::default(), metrics }
    }

    fn end_at(&self, deadline: Instant) {
        *self.until.lock().unwrap() = Some(deadline);
    }
}

impl Supervisor for Leadership {
    fn may_write(&self) -> bool {
        self.until.lock().unwrap().is_none_or(|until| Instant::now() < until)
    }

    fn record(&self, method: &Method, outcome: Outcome) {
        self.metrics.requested(method, outcome);
    }
}

pub(super) struct Election {
    api: Api<Lease>,
    identity: String,
    leadership: Arc<Leadership>,
    deadline: Instant,
    /// Another holder's last renewal, and when we first saw it.
    seen: Option<(LeaseSpec, Instant)>,
}

impl Election {
    pub fn new(client: Client, leadership: Arc<Leadership>) -> Self {
        // The time tells a restarted process from its predecessor.
        let identity = format!("{}_{:x}", instance(), jiff::Timestamp::now().as_nanosecond());
        Self { api: Api::default_namespaced(client), identity, leadership, deadline: Instant::now(), seen: None }
    }

    /// A standby is ready while it can read the Lease, so that a rolling update goes ahead.
    pub async fn acquire(&mut self, check: Check) {
        info!(lease = NAME, identity = self.identity, "waiting to lead");
        loop {
            let taken = self.take().await;
            check.set(taken.is_ok());
            match taken {
                Ok(true) => return info!("leading"),
                Ok(false) => {}
                Err(error) => warn!(%error, "cannot take the lease"),
            }
            sleep(INTERVAL).await;
        }
    }

    /// Returns when the lead is lost.
    pub async fn hold(&mut self) -> anyhow::Error {
        let mut pause = INTERVAL;
        loop {
            let deadline = self.deadline;
            let renewal = async {
                sleep(pause).await;
                self.take().await
            };
            match timeout_at(deadline, renewal).await {
                Ok(Ok(true)) => pause = INTERVAL,
                Ok(Ok(false)) => return anyhow!("lost the lease to another replica"),
                Ok(Err(error)) => {
                    warn!(%error, "cannot renew the lease");
                    pause = RETRY;
                }
                Err(_) => return anyhow!("lost the lease: it could not be renewed for {RENEW_DEADLINE:?}"),
            }
        }
    }

    /// Spares the next leader the wait.
    pub async fn release(self) {
        self.leadership.end_at(Instant::now());
        let release = async {
            let mut lease = self.api.get(NAME).await?;
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref() == Some(&self.identity) {
                self.api.replace(NAME, &PostParams::default(), &lease).await?;
            }
            Ok(())
        };
        if let Err(error) = call_within(REQUEST_DEADLINE, release).await {
            warn!(%error, "cannot release the lease");
        }
    }

    /// Takes or renews the Lease. The write carries the version that was read, so only one replica can win.
    async fn take(&mut self) -> Result<bool, KubernetesError> {
        let existing = call_within(REQUEST_DEADLINE, self.api.get_opt(NAME)).await?;
        let is_new = existing.is_none();
        let mut lease = existing.unwrap_or_default();
        let mut spec = lease.spec.take().unwrap_or_default();
        let now = Some(MicroTime(jiff::Timestamp::now()));
        if spec.holder_identity.as_ref() != Some(&self.identity) {
            let is_held = spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty());
            if is_held {
                self.seen =
                    self.seen.take().filter(|(seen, _)| *seen == spec).or_else(|| Some((spec.clone(), Instant::now())));
            }
            // A holder whose Lease was deleted does not know yet, and gets the same time.
            if (is_held || is_new) && self.seen.as_ref().is_some_and(|(_, since)| since.elapsed() < DURATION) {
                return Ok(false);
            }
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = now.clone();
            spec.lease_transitions = Some(spec.lease_transitions.map_or(0, |count| count + 1));
        }
        lease.metadata.name = Some(NAME.into());
        lease.spec =
            Some(LeaseSpec { renew_time: now, lease_duration_seconds: Some(DURATION.as_secs() as i32), ..spec });

        let (began, params) = (Instant::now(), PostParams::default());
        if is_new {
            call_within(REQUEST_DEADLINE, self.api.create(&params, &lease)).await?
        } else {
            call_within(REQUEST_DEADLINE, self.api.replace(NAME, &params, &lease)).await?
        };
        self.deadline = began + RENEW_DEADLINE;
        self.leadership.end_at(self.deadline);
        Ok(true)
    }
}
