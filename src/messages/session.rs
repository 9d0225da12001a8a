//! One topology's queues, and whoever wants their messages handled.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{
    amqp::Amqp,
    error::{Error, Result},
    origin::Left,
};
use crate::{
    broker::Broker,
    topology::{Names, Policy, Safety, Setting, Snapshot, migration::Task},
};

/// It needs only the topology's names, so that a bad edit of the spec does not lock anybody out.
pub struct Session {
    pub names: Names,
    /// The vhost, as it was when the session began.
    pub snapshot: Snapshot,
    pub broker: Broker,
    pub amqp: Amqp,
    /// Asks for a clean stop: what is under way is finished, and the rest is put back.
    pub cancel: CancellationToken,
    pub report: Box<dyn Fn(Event<'_>) + Send + Sync>,
}

/// Progress, and what the user should know beside the result.
#[derive(Debug)]
pub enum Event<'a> {
    /// A pass over this many messages begins.
    Began(u64),
    Advanced(u64),
    Ended,
    /// A time was asked for, and this many messages were left out for having none.
    Undated(u64),
    /// The queue's own consumers held this many a moment ago. Those are not moved.
    HeldByConsumers {
        queue: &'a str,
        count: u64,
    },
    /// A policy is being put on the source, so that putting messages back cannot drop them.
    Guarding {
        queue: &'a str,
        policy: &'a Policy,
    },
    /// That policy stays, as messages may still depend on it.
    GuardKept {
        queue: &'a str,
        policy: &'a str,
    },
    /// The job stopped early, and the source has dead-lettered any message that passed this limit when it was put back.
    LimitApplies {
        limit: &'a Setting,
    },
    /// The source of a move that ran to its end is not empty.
    Remaining {
        queue: &'a str,
        count: u64,
    },
    /// The source of a move holds dead letters, which no consumer can take.
    DeadLetters {
        queue: &'a str,
        count: u64,
    },
    /// A move left this many, as they died in that other queue.
    OthersLeft {
        died_in: &'a str,
        count: u64,
    },
    /// A migration begins this task.
    Task(&'a Task),
    StillBound {
        queue: &'a str,
    },
}

impl Session {
    pub fn safety(&self) -> Safety<'_> {
        Safety { names: &self.names, snapshot: &self.snapshot }
    }

    /// The vhost as it is now.
    pub(super) async fn observe(&self) -> Result<Snapshot> {
        Ok(self.broker.observe(self.snapshot.version, false).await?)
    }

    pub(super) fn report_left(&self, left: &Left) {
        for (died_in, &count) in left {
            died_in.iter().for_each(|died_in| (self.report)(Event::OthersLeft { died_in, count }));
        }
    }

    pub(super) fn check_cancelled(&self) -> Result<()> {
        if self.cancel.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// For waits that can be dropped at any point.
    pub async fn unless_cancelled<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        self.cancel.run_until_cancelled(wait).await.ok_or(Error::Cancelled)
    }

    pub(super) async fn sleep(&self, time: Duration) -> Result<()> {
        self.unless_cancelled(tokio::time::sleep(time)).await
    }
}
