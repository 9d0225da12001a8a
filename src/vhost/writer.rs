//! The order of writes within one vhost.
//!
//! Repairs come first, then edits, then new topologies. Each policy write makes the broker match every queue in the
//! vhost against every policy. So policies are written one at a time, new ones before any new queue, and old ones after
//! every old queue.

use std::{
    sync::{Mutex, OnceLock},
    time::Duration,
};

use futures::{StreamExt, future::join_all, stream};
use tokio::{sync::Semaphore, time::Instant};

use super::{
    Occasion,
    inbox::Inbox,
    job::{Job, Urgency},
    management::Management,
    reservations::WriteLock,
};
use crate::{
    api::{Problem, Reason},
    broker::BrokerError,
    topology::{Peeked, Phase, Step},
};

const REQUESTS_AT_ONCE: usize = 8;
/// The longest that policy writes may keep new queues waiting.
pub(super) const SLICE: Duration = Duration::from_secs(60);
/// A round writes for at least this long before it makes way, so that a stream of arrivals cannot starve it.
const MIN_ROUND: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Writer {
    /// Since when new queues have been put off.
    deferring_since: Option<Instant>,
}

impl Writer {
    /// Carries out a prefix of each job's plan. The next round plans whatever is left.
    pub async fn write(
        &mut self,
        broker: &impl Management,
        lock: &WriteLock,
        jobs: &mut [Job],
        inbox: &mut Inbox,
    ) -> Result<(), Problem> {
        let _guard = lock.mutex.lock().await;
        let writes = Writes {
            broker,
            lock,
            inbox: Mutex::new(inbox),
            began: Instant::now(),
            slice_began: self.deferring_since.take().unwrap_or_else(Instant::now),
            requests: Semaphore::new(REQUESTS_AT_ONCE),
            policy_writes: Semaphore::new(1),
            outage: OnceLock::new(),
        };
        for urgency in [Urgency::Repair, Urgency::Edit, Urgency::NewTopology] {
            writes.write_group(jobs.iter_mut().filter(|job| job.urgency == urgency).collect(), urgency).await;
        }
        if jobs.iter().any(Job::declares_queues) && !writes.is_slice_over() {
            self.deferring_since = Some(writes.slice_began);
        }
        // Jobs that have arrived may be about to delete more queues, which makes these cheaper.
        writes.write_policies(jobs.iter_mut(), Phase::DeletePolicies, || writes.inbox_has(|_| true)).await;
        writes.outage.into_inner().map_or(Ok(()), Err)
    }
}

/// The writes of one round.
struct Writes<'a, B> {
    broker: &'a B,
    lock: &'a WriteLock,
    inbox: Mutex<&'a mut Inbox>,
    began: Instant,
    slice_began: Instant,
    requests: Semaphore,
    policy_writes: Semaphore,
    /// Set once the broker stops answering, after which nothing more is sent.
    outage: OnceLock<Problem>,
}

impl<B: Management> Writes<'_, B> {
    async fn write_group(&self, mut jobs: Vec<&mut Job>, urgency: Urgency) {
        if self.must_make_way(urgency) {
            return;
        }
        // First the jobs that need no policy write, so that they do not wait for those that do.
        self.run_plans(jobs.iter_mut().map(|job| &mut **job).filter(|job| !job.declares_queues()).collect(), urgency)
            .await;
        let must_stop = || self.is_slice_over() || self.must_make_way(urgency);
        self.write_policies(jobs.iter_mut().map(|job| &mut **job), Phase::Policies, must_stop).await;

        // More of a bulk apply may be waiting, whose policies are cheaper while these queues do not exist.
        let has_more = self.inbox_has(|occasion| matches!(occasion, Occasion::First | Occasion::Edit));
        let defers = has_more && urgency != Urgency::Repair && !self.is_slice_over();
        jobs.retain(|job| !(defers && job.declares_queues()));
        self.run_plans(jobs, urgency).await;
    }

    /// Whether a topology in use is waiting for a snapshot, and may need a repair.
    fn must_make_way(&self, urgency: Urgency) -> bool {
        urgency != Urgency::Repair
            && self.began.elapsed() >= MIN_ROUND
            && self.inbox_has(|occasion| occasion != Occasion::First)
    }

    fn is_slice_over(&self) -> bool {
        self.slice_began.elapsed() >= SLICE
    }

    fn inbox_has(&self, wanted: impl Fn(Occasion) -> bool) -> bool {
        self.inbox.lock().unwrap().has(wanted)
    }

    /// Runs this phase for one job after another: for the first, and then until it `must_stop`.
    async fn write_policies(&self, jobs: impl Iterator<Item = &mut Job>, phase: Phase, must_stop: impl Fn() -> bool) {
        for job in jobs.filter(|job| job.steps.next_phase() == Some(phase)).collect::<Vec<_>>() {
            let mut results = Vec::new();
            for step in job.steps.take_phase() {
                if !job.is_current() {
                    break;
                }
                let result = self.apply(&step).await;
                results.push((step, result));
            }
            job.phase_ended(phase, results);
            if must_stop() {
                break;
            }
        }
    }

    /// Runs all that lies between the two phases of policies. A job that has begun this finishes it, so that no route
    /// stays half changed.
    async fn run_plans(&self, jobs: Vec<&mut Job>, urgency: Urgency) {
        let next_phase =
            |job: &Job| job.steps.next_phase().filter(|it| ![Phase::Policies, Phase::DeletePolicies].contains(it));
        let run = async |job: &mut Job| {
            if !job.is_current() || job.has_stale_proof() || self.must_make_way(urgency) {
                return;
            }
            while let Some(phase) = next_phase(job) {
                let steps = job.steps.take_phase();
                let results = join_all(steps.iter().map(|step| self.apply_for(job, step))).await;
                job.phase_ended(phase, steps.into_iter().zip(results).collect());
            }
        };
        stream::iter(jobs).for_each_concurrent(REQUESTS_AT_ONCE, |job| run(job)).await;
    }

    async fn apply_for(&self, job: &Job, step: &Step) -> Result<Vec<Peeked>, BrokerError> {
        job.check_proof_before(step)?;
        self.apply(step).await
    }

    async fn apply(&self, step: &Step) -> Result<Vec<Peeked>, BrokerError> {
        let _permit = if step.writes_policy() { &self.policy_writes } else { &self.requests }.acquire().await;
        if let Some(problem) = self.outage.get() {
            return Err(problem.clone().into());
        }
        let result = self.broker.apply(step).await;
        match &result {
            Err(BrokerError::Other(problem)) if problem.reason == Reason::BrokerUnreachable => {
                self.outage.get_or_init(|| problem.clone());
            }
            _ => self.lock.note_answer(),
        }
        result
    }
}
