//! The rounds of one worker.

use std::{mem, sync::Arc, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use super::{
    Finished, Occasion, Request,
    inbox::Inbox,
    job::Job,
    management::Management,
    reservations::{Reservations, Site, WriteLock},
    writer::Writer,
};
use crate::{
    api::{Problem, Reason},
    broker::Facts,
    topology::{History, Reading, Version},
};

/// How long the broker's version is trusted while nothing is written.
const FACTS_LIFE: Duration = Duration::from_secs(600);

/// The way to a worker, which stops when this is dropped.
pub struct Worker(mpsc::UnboundedSender<Box<Job>>);

impl Worker {
    pub(super) fn spawn(
        broker: impl Management,
        vhost: &str,
        lock: Arc<WriteLock>,
        reservations: Arc<Reservations>,
    ) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let (vhost, inbox, writer) = (vhost.into(), Inbox::new(receiver), Writer::default());
        tokio::spawn(Rounds { broker, vhost, lock, reservations, inbox, writer, facts: None, jobs: Vec::new() }.run());
        Self(sender)
    }

    pub fn run(&self, request: Request, history: History) -> impl Future<Output = Finished> {
        let (reply, finished) = oneshot::channel();
        let _ = self.0.send(Box::new(Job::new(request, history, reply)));
        async { finished.await.expect("a worker answers every job for as long as it is held") }
    }
}

struct Rounds<B> {
    broker: B,
    vhost: String,
    lock: Arc<WriteLock>,
    reservations: Arc<Reservations>,
    inbox: Inbox,
    writer: Writer,
    facts: Option<(Facts, Instant)>,
    /// Those that have had a snapshot, and need more steps.
    jobs: Vec<Job>,
}

impl<B: Management> Rounds<B> {
    async fn run(mut self) {
        while !self.jobs.is_empty() || self.inbox.gather().await {
            self.jobs.extend(self.inbox.take());
            self.jobs.sort_by_cached_key(|job| (job.request.created, job.request.claim.owner.clone()));
            // Boxed, so that a worker at rest does not keep the room for six requests.
            if let Err(problem) = Box::pin(self.round()).await {
                // What comes back may be another broker.
                self.facts.take_if(|_| problem.reason != Reason::VhostNotFound);
                mem::take(&mut self.jobs).into_iter().for_each(|job| job.finish(Some(Err(problem.clone()))));
            }
        }
    }

    async fn round(&mut self) -> Result<(), Problem> {
        self.drop_outdated_jobs();
        if self.jobs.is_empty() {
            return Ok(());
        }
        let asked = self.jobs.iter().filter(|job| job.request.occasion != Occasion::Resync);
        let facts = self.facts(asked.map(|job| job.arrived).max()).await?;
        self.decide(&facts).await?;

        // Nothing is written on the strength of an old version: drift may mean that the broker was replaced.
        let Some(newest) = self.jobs.iter().map(|job| job.arrived).max() else { return Ok(()) };
        if self.facts(Some(newest)).await? == facts {
            self.writer.write(&self.broker, &self.lock, &mut self.jobs, &mut self.inbox).await?;
            self.note_older_nodes();
        }
        Ok(())
    }

    fn drop_outdated_jobs(&mut self) {
        self.jobs.extract_if(.., |job| !job.is_current()).for_each(|job| job.finish(None));
    }

    /// Reads one snapshot, and ends the jobs that need no more steps.
    async fn decide(&mut self, facts: &Facts) -> Result<(), Problem> {
        // Statistics are the dearest read, and say nothing of a topology that is yet to be built.
        let with_statistics = self.jobs.iter().any(|job| job.request.occasion != Occasion::First);
        let began = Instant::now();
        let snapshot = self.broker.observe(facts.version, with_statistics).await?;
        let reading = Reading { snapshot: &snapshot, began: began.into(), ended: Instant::now().into() };

        self.drop_outdated_jobs();
        let site = Site {
            reservations: &self.reservations,
            cluster: &facts.cluster_name,
            vhost: &self.vhost,
            lock: &self.lock,
        };
        for mut job in mem::take(&mut self.jobs) {
            match job.decide(reading, &site).transpose() {
                Some(result) => job.finish(Some(result)),
                None => self.jobs.push(job),
            }
        }
        Ok(())
    }

    async fn facts(&mut self, no_older_than: Option<Instant>) -> Result<Facts, Problem> {
        let is_fresh =
            |read_at: Instant| read_at.elapsed() < FACTS_LIFE && no_older_than.is_none_or(|limit| read_at >= limit);
        if let Some((facts, _)) = self.facts.as_ref().filter(|(_, read_at)| is_fresh(*read_at)) {
            return Ok(facts.clone());
        }
        let read_at = Instant::now();
        let facts = self.broker.facts(self.facts.as_ref().map(|(facts, _)| facts)).await?;
        self.facts = Some((facts.clone(), read_at));
        Ok(facts)
    }

    /// In a rolling upgrade, a new node can give the version and an old one refuse the keys that go with it.
    fn note_older_nodes(&mut self) {
        let is_unknown_key =
            |problem: &Problem| problem.reason == Reason::BrokerRefused && problem.message.contains("delayed-retry");
        if self.jobs.iter().filter_map(Job::last_failure).any(is_unknown_key)
            && let Some((facts, _)) = &mut self.facts
        {
            facts.version = facts.version.min(Version::UNCOUNTED_NACKS);
        }
    }
}
