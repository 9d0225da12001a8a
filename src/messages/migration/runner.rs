//! One migration from start to end: plan, carry out, and on a failure put back what can be.

use std::{collections::HashMap, time::Duration};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    summary::{Stayed, Summary},
    tasks::{Locks, Worker},
};
use crate::{
    messages::{
        Session,
        amqp::{AmqpError, Connection},
        error::{Error, Result},
        guard,
    },
    topology::{
        Guard,
        migration::{Migration, Record, Refusal},
    },
};

/// A plan is made again when an application binds the old queue anew, or a message arrives late.
const MAX_PLANS: usize = 8;
/// The broker takes a moment to notice that a process was killed.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// The summary is true whether or not it ran to its end.
pub async fn run(session: &mut Session, migration: &Migration, locks: &Locks) -> (Summary, Result<()>) {
    let mut summary = Summary::default();
    let lock = match lock(session).await {
        Ok(lock) => lock,
        Err(error) => return (Summary { unfinished: true, ..summary }, Err(error)),
    };
    let mut worker = Worker { session, migration, locks, summary: &mut summary, tap: None, unread: HashMap::new() };
    let mut outcome = worker.migrate().await;
    worker.close_tap().await;
    if outcome.as_ref().is_err_and(|error| !matches!(error, Error::Refused(Refusal::Unavailable(_)))) {
        // Stopping here would leave new messages in the holding queue, where no consumer sees them.
        worker.session.cancel = CancellationToken::new();
        match worker.put_back().await {
            Ok(false) if matches!(outcome, Err(Error::Cancelled)) && worker.is_unfinished() => {
                outcome = worker.migrate().await;
            }
            done => worker.summary.put_back = done.unwrap_or(false),
        }
    }
    worker.summary.unfinished = worker.observe().await.is_err() || worker.is_unfinished();
    lock.close().await;
    (summary, outcome)
}

/// An exclusive queue, which the broker deletes when this process ends, however that comes about.
async fn lock(session: &Session) -> Result<Connection> {
    let (name, began) = (format!("{}.lock", session.names.migration()), Instant::now());
    loop {
        match session.amqp.hold_exclusive_queue(&name).await {
            Err(AmqpError::Refused(why)) if why.contains("RESOURCE_LOCKED") => {
                if began.elapsed() > LOCK_PATIENCE {
                    return Err(Error::AlreadyMigrating(session.names.queue.clone()));
                }
                session.sleep(Duration::from_millis(200)).await?;
            }
            other => return Ok(other?),
        }
    }
}

impl Worker<'_> {
    fn is_unfinished(&self) -> bool {
        self.session.snapshot.is_migrating(&self.session.names)
    }

    async fn migrate(&mut self) -> Result<()> {
        let mut finished = None;
        'plans: for _ in 0..MAX_PLANS {
            self.close_tap().await;
            self.observe().await?;
            let outline = self.migration.plan(&self.session.snapshot)?;
            if let Some(record) = finished.as_ref().filter(|_| !outline.changes_objects()) {
                return self.take_stock(record).await;
            }
            for task in &outline.tasks {
                if !self.carry_out(task).await? {
                    continue 'plans;
                }
            }
            finished.get_or_insert(outline.record);
        }
        Err(Error::Unsettled(self.session.names.queue.clone()))
    }

    /// Returns whether there was an old queue to return to.
    async fn put_back(&mut self) -> Result<bool> {
        self.observe().await?;
        let Some(tasks) = self.migration.way_back(&self.session.snapshot) else { return Ok(false) };
        for task in &tasks {
            self.carry_out(task).await?;
        }
        guard::take_off(self.session, &self.session.names.queue, true).await.map(|()| true)
    }

    async fn take_stock(&mut self, record: &Record) -> Result<()> {
        let session = &*self.session;
        let (queue, mut idle) = (&session.names.queue, Vec::new());
        guard::take_off(session, queue, true).await?;
        let snapshot = &session.snapshot;
        for old in record.queues().filter(|old| snapshot.queue(old).is_some() && !session.names.has_queue(old)) {
            let count = session.amqp.count(old).await?;
            if count.ready > 0 {
                let why = self.unread.remove(old).unwrap_or_else(|| format!("they did not die in {queue:?}"));
                let policy = snapshot.policy(&Guard::policy_name(old)).map(|policy| policy.name.clone());
                self.summary.stayed.push(Stayed { queue: old.clone(), messages: count.ready, why, policy });
            } else if count.consumers == 0 {
                idle.push(old.as_str());
            }
        }
        self.summary.unused = record.unused(&session.names, snapshot, |queue| idle.contains(&queue));
        self.summary.consumers_before = record.consumers;
        self.summary.consumers_now = session.amqp.count(queue).await?.consumers;
        Ok(())
    }
}
