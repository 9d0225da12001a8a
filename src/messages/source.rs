//! A queue that messages are taken from.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    amqp::Count,
    error::{Error, Result},
    session::{Event, Session},
};
use crate::topology::{Names, Version};

/// How long another reader gets to finish. The operator's own looks take milliseconds.
pub const OTHER_READER_PATIENCE: Duration = Duration::from_secs(5);
/// From here on quorum queues hand out by priority.
const QUORUM_PRIORITIES: Version = Version(4, 0, 0);

#[derive(Clone)]
pub struct Source {
    pub queue: String,
    pub is_store: bool,
    pub is_quorum: bool,
    /// Whether a message can overtake one that came before it.
    pub has_priorities: bool,
    /// Whether a nack that requeues adds nothing to a message's count of failed deliveries.
    pub has_free_nacks: bool,
    /// As of the last `count`.
    pub count: Count,
}

/// A store is the parking queue or a wait queue. It has no consumers, and its policy lets it be read any number of times.
pub fn is_store(names: &Names, queue: &str) -> bool {
    names.has_queue(queue) && queue != names.queue
}

impl Source {
    pub async fn open(session: &Session, queue: &str) -> Result<Self> {
        let Session { names, snapshot, .. } = session;
        let safety = session.safety();
        let state = safety.running(queue)?;
        let (is_store, is_quorum) = (is_store(names, queue), state.type_ == "quorum");
        let mut source = Self {
            queue: queue.into(),
            is_store,
            is_quorum,
            has_priorities: (is_quorum && snapshot.version >= QUORUM_PRIORITIES)
                || state.arguments.get("x-max-priority").is_some(),
            has_free_nacks: snapshot.version >= Version::UNCOUNTED_NACKS,
            count: Count { ready: 0, consumers: 0 },
        };
        source.recount(session).await?;
        if let Some(count @ 1..) = state.messages_unacknowledged.filter(|_| source.count.consumers > 0) {
            (session.report)(Event::HeldByConsumers { queue, count });
        }
        Ok(source)
    }

    /// Says what a move has left in the queue, and what can still come.
    pub async fn report_leftovers(&self, session: &Session) -> Result<()> {
        let (queue, Session { snapshot, report, .. }) = (self.queue.as_str(), session);
        if let count @ 1.. = session.amqp.count(queue).await?.ready {
            report(Event::Remaining { queue, count });
        }
        if let Some(count @ 1..) = snapshot.depth(queue).map(|depth| depth.held) {
            report(Event::DeadLetters { queue, count });
        }
        if snapshot.is_bound(queue) && !session.names.has_queue(queue) {
            report(Event::StillBound { queue });
        }
        Ok(())
    }

    /// The count of a store is refused while someone else is reading it, as it would leave out what they hold.
    pub async fn recount(&mut self, session: &Session) -> Result<()> {
        let began = Instant::now();
        loop {
            self.count = session.amqp.count(&self.queue).await?;
            if !self.is_store || self.count.consumers == 0 {
                return Ok(());
            }
            if began.elapsed() > OTHER_READER_PATIENCE {
                return Err(Error::Busy(self.queue.clone()));
            }
            session.sleep(Duration::from_millis(50)).await?;
        }
    }
}
