//! One task per vhost and login. No lane waits for another broker's, so one that hangs holds up only its own.
//!
//! A lane works in rounds: take the waiting jobs, read one snapshot, let each job decide, write. A job
//! ends in the first round that finds nothing to do for it, which is how its writes are verified.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::{Mutex, mpsc, oneshot},
    time::{Instant, timeout_at},
};
use url::Url;

use super::{
    job::{Job, Verdict, View},
    lease::Leadership,
    readers::Readers,
    reservations::Reservations,
    trend::Quiet,
    writer::Writer,
};
use crate::{
    api::{Problem, Reason},
    broker::{Broker, Endpoint, Facts, Shared},
};

/// How long the broker's version is trusted while nothing is written.
const FACTS_LIFE: Duration = Duration::from_secs(600);
/// The jobs of one resync arrive within this of each other.
const GATHER: Duration = Duration::from_millis(100);
const MAX_GATHER: Duration = Duration::from_secs(1);

pub(super) type Finished = (Box<Job>, Result<Verdict, Problem>);

pub(super) struct Ticket {
    pub job: Box<Job>,
    reply: oneshot::Sender<Finished>,
}

impl Ticket {
    fn finish(mut self, result: Result<Verdict, Problem>) {
        self.job.finish();
        // Nobody is waiting only during shutdown.
        let _ = self.reply.send((self.job, result));
    }
}

pub(super) struct Lanes {
    lanes: Shared<(Vec<u8>, String), Lane>,
    /// Lanes that log in to one vhost as different users take turns to write.
    turns: Shared<(Url, String), Mutex<()>>,
    readers: Shared<Url, Readers>,
    reservations: Arc<Reservations>,
    leadership: Arc<Leadership>,
}

pub(super) struct Lane {
    pub broker: Arc<Broker>,
    inbox: mpsc::UnboundedSender<Ticket>,
}

impl Lanes {
    pub fn new(leadership: Arc<Leadership>) -> Self {
        Self {
            lanes: Shared::default(),
            turns: Shared::default(),
            readers: Shared::default(),
            reservations: Arc::default(),
            leadership,
        }
    }

    pub fn get(&self, endpoint: &Endpoint, vhost: &str) -> Result<Arc<Lane>, Problem> {
        let key = (endpoint.fingerprint(), vhost.to_owned());
        if let Some(lane) = self.lanes.get(&key) {
            return Ok(lane);
        }
        let broker = Arc::new(Broker::new(endpoint, vhost, self.leadership.clone())?);
        Ok(self.lanes.get_or(
            key,
            |_| true,
            || {
                let (inbox, tickets) = mpsc::unbounded_channel();
                let turn = self.turns.get_or((endpoint.url.clone(), vhost.into()), |_| true, Arc::default);
                let worker = Worker {
                    writer: Writer::new(broker.clone(), turn),
                    readers: self.readers.get_or(endpoint.url.clone(), |_| true, Arc::default),
                    broker: broker.clone(),
                    vhost: vhost.into(),
                    reservations: self.reservations.clone(),
                    inbox: Inbox { tickets, waiting: Vec::new() },
                    facts: None,
                };
                tokio::spawn(worker.run());
                Arc::new(Lane { broker, inbox })
            },
        ))
    }
}

impl Lane {
    pub async fn run(&self, job: Box<Job>) -> Finished {
        let (reply, finished) = oneshot::channel();
        let _ = self.inbox.send(Ticket { job, reply });
        finished.await.expect("a lane answers every job for as long as it is held")
    }
}

/// The jobs that have not yet had a snapshot.
pub(super) struct Inbox {
    tickets: mpsc::UnboundedReceiver<Ticket>,
    waiting: Vec<Ticket>,
}

impl Inbox {
    pub fn has_jobs(&self) -> bool {
        !self.waiting.is_empty() || !self.tickets.is_empty()
    }

    /// Whether another job arrives by the deadline.
    pub async fn grows_by(&mut self, deadline: Instant) -> bool {
        timeout_at(deadline, self.grows()).await.unwrap_or(false)
    }

    /// False once the lane has been dropped.
    async fn grows(&mut self) -> bool {
        self.tickets.recv_many(&mut self.waiting, usize::MAX).await > 0
    }

    /// Waits for a job, and for the rest of the resync if it is part of one.
    async fn gather(&mut self) -> bool {
        if self.waiting.is_empty() && !self.grows().await {
            return false;
        }
        let limit = Instant::now() + MAX_GATHER;
        while self.waiting.iter().all(|ticket| ticket.job.is_routine)
            && self.grows_by(limit.min(Instant::now() + GATHER)).await
        {}
        true
    }

    fn take(&mut self) -> impl Iterator<Item = Ticket> {
        std::mem::take(&mut self.waiting).into_iter().chain(std::iter::from_fn(|| self.tickets.try_recv().ok()))
    }
}

struct Worker {
    broker: Arc<Broker>,
    writer: Writer,
    readers: Arc<Readers>,
    vhost: String,
    reservations: Arc<Reservations>,
    inbox: Inbox,
    facts: Option<(Facts, Instant)>,
}

impl Worker {
    async fn run(mut self) {
        let mut active: Vec<Ticket> = Vec::new();
        while !active.is_empty() || self.inbox.gather().await {
            active.extend(self.inbox.take());
            // Of two that want one queue, the older gets it.
            active.sort_by(|a, b| (a.job.created, &a.job.claim.owner).cmp(&(b.job.created, &b.job.claim.owner)));
            if let Err(problem) = Box::pin(self.round(&mut active)).await {
                // What comes back may be another broker.
                self.facts = self.facts.take().filter(|_| problem.reason == Reason::VhostNotFound);
                for mut ticket in active.drain(..) {
                    ticket.job.recollection.quiet = Quiet::default();
                    ticket.finish(Err(problem.clone()));
                }
            }
        }
    }

    async fn round(&mut self, active: &mut Vec<Ticket>) -> Result<(), Problem> {
        let asked_at = active.iter().filter(|ticket| !ticket.job.is_routine).map(|ticket| ticket.job.arrived).max();
        let facts = self.facts(asked_at).await?;
        let with_statistics = active.iter().any(|ticket| ticket.job.wants_statistics());
        let read = async { (Instant::now(), self.broker.observe(facts.version, with_statistics).await) };
        let (at, snapshot) = self.readers.in_turn(active.len(), read).await;
        let snapshot = snapshot?;

        let view = View { snapshot: &snapshot, facts: &facts, vhost: &self.vhost, at };
        for mut ticket in std::mem::take(active) {
            match ticket.job.decide(&view, &self.reservations).transpose() {
                Some(result) => ticket.finish(result),
                None => active.push(ticket),
            }
        }
        drop(snapshot);

        // Nothing is written on the strength of an old version: drift may mean that the broker was replaced.
        let Some(newest) = active.iter().map(|ticket| ticket.job.arrived).max() else { return Ok(()) };
        if self.facts(Some(newest)).await? == facts {
            self.writer.write(active, &mut self.inbox).await?;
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
}
