//! Whether messages can be handled by hand right now. A rejection drops a message that has no dead-letter
//! exchange, and enough looks drop one that is under the broker's default delivery limit.

use super::{Destination, Names, QueueState, Snapshot, leftovers::wait_queues, objects::DEAD_LETTER_EXCHANGE};
use crate::api::rules::MAX_DELIVERY_LIMIT;

pub struct Safety<'a> {
    pub names: &'a Names,
    pub snapshot: &'a Snapshot,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}, so it is not safe to touch the messages; `kubectl retry status NAME` says what is wrong")]
pub struct Unsafe(String);

fn require(holds: bool, fault: impl FnOnce() -> String) -> Result<(), Unsafe> {
    if holds { Ok(()) } else { Err(Unsafe(fault())) }
}

impl Safety<'_> {
    /// The draining ones too.
    pub fn wait_queues(&self) -> impl DoubleEndedIterator<Item = String> {
        wait_queues(self.names, self.snapshot)
    }

    /// Taking messages from the parking queue or a wait queue, and putting them back.
    pub fn may_read(&self, queue: &str) -> Result<(), Unsafe> {
        self.is_under_our_policy(queue)?;
        let settings = self.snapshot.settings(queue);
        require(settings.delivery_limit() == Some(MAX_DELIVERY_LIMIT as u64), || {
            format!("queue {queue:?} has a delivery limit that reading would use up")
        })?;
        settings.delayed_retry().map_or(Ok(()), |setting| {
            Err(Unsafe(format!("queue {queue:?} has {setting}, which hides a message once it has been read")))
        })
    }

    /// Rejecting them, which must lead to the work queue.
    pub fn may_release(&self, queue: &str) -> Result<(), Unsafe> {
        self.may_read(queue)?;
        let exchange = self.names.wait_rung(queue).map_or_else(|| self.names.replay(), |rung| self.names.back(rung));
        let settings = self.snapshot.settings(queue);
        let is_reliable = settings.is_at_least_once()
            && settings.text(DEAD_LETTER_EXCHANGE).as_ref() == Some(&exchange)
            && settings.get("dead-letter-routing-key").is_none();
        require(is_reliable, || format!("queue {queue:?} does not dead-letter at least once to {exchange:?}"))?;
        self.leads(&exchange, &self.names.queue)
    }

    /// Publishing to the work queue and to parking.
    pub fn may_enter(&self) -> Result<(), Unsafe> {
        self.leads(&self.names.replay(), &self.names.queue)?;
        self.leads(&self.names.park(), &self.names.parked)
    }

    fn leads(&self, exchange: &str, queue: &str) -> Result<(), Unsafe> {
        self.is_under_our_policy(queue)?;
        if let Some(problem) = &self.snapshot.unlisted_bindings {
            return Err(Unsafe(format!("{problem} Until then the way to queue {queue:?} cannot be checked")));
        }
        let is_bound =
            self.snapshot.bindings_to(Destination::Queue, queue).any(|state| state.binding.source == exchange);
        require(is_bound, || format!("exchange {exchange:?} is not bound to queue {queue:?}"))
    }

    fn is_under_our_policy(&self, queue: &str) -> Result<(), Unsafe> {
        let (state, policy) = (self.running(queue)?, Names::policy(queue));
        require(state.policy.as_ref() == Some(&policy), || format!("queue {queue:?} is not under policy {policy:?}"))
    }

    /// One that is not running reports no messages, whatever it holds.
    pub fn running(&self, queue: &str) -> Result<&QueueState, Unsafe> {
        let state = self.snapshot.queue(queue).ok_or_else(|| Unsafe(format!("queue {queue:?} does not exist")))?;
        require(state.is_running(), || format!("queue {queue:?} is not running")).map(|()| state)
    }
}
