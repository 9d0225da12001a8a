//! Which of an old queue's messages belong to a topology. Dead-letter and wait queues are often shared.

use super::wiring::DEAD_LETTER_KEY;
use crate::topology::{
    Destination, Names, Snapshot,
    objects::{DEAD_LETTER_EXCHANGE, MESSAGE_TTL},
};

/// A message is taken if any field says so.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sorting {
    /// Those that died in one of these queues.
    pub own: Vec<String>,
    /// An expiry in one of these is the end of a wait, and says nothing of whose the message is.
    pub waits: Vec<String>,
    /// The source, if it may be a work queue. What failed there and has come back is its backlog.
    pub backlog_of: Option<String>,
    /// The source is known to be a work queue, so deaths elsewhere say nothing of a message's routing key.
    pub is_backlog: bool,
    /// Those that died in any other queue.
    pub takes_others: bool,
    /// Those that have not died.
    pub takes_live: bool,
    /// Those that a consumer republished with `x-retry-count`, and that have at most waited since.
    pub takes_republished: bool,
    /// Those that have only ever expired, as on their way through a delay queue.
    pub takes_delayed: bool,
    pub returning: Option<Returning>,
}

/// The messages that a wait queue will send to the work queue when they expire, by a way that cannot be diverted.
#[derive(Clone, Debug, PartialEq)]
pub struct Returning {
    /// Only those with this routing key.
    pub key: Option<String>,
    /// Otherwise only a message with its own TTL expires.
    pub has_ttl: bool,
}

impl Sorting {
    /// Takes everything from `source`, which holds the messages of the queue `work`.
    pub(super) fn backlog(work: &str, waits: &[String]) -> Self {
        Self {
            backlog_of: Some(work.into()),
            is_backlog: true,
            takes_others: true,
            takes_live: true,
            ..Self::dead_letters(work, waits)
        }
    }

    pub(super) fn dead_letters(work: &str, waits: &[String]) -> Self {
        Self { own: vec![work.into()], waits: waits.into(), ..Self::default() }
    }

    /// `cut_off` is whether the wait queue is about to lose its way back. Any message that stays returns by itself.
    pub(super) fn retries(work: &str, waits: &[String], wait: &str, cut_off: bool, snapshot: &Snapshot) -> Self {
        let settings = snapshot.settings(wait);
        let returning = (settings.text(DEAD_LETTER_EXCHANGE).as_deref() == Some("")).then(|| Returning {
            key: settings.get(DEAD_LETTER_KEY).is_none().then(|| work.into()),
            has_ttl: settings.get(MESSAGE_TTL).is_some(),
        });
        Self {
            takes_others: cut_off,
            takes_live: cut_off,
            takes_republished: snapshot.targets_of(wait).iter().eq([work]),
            returning,
            ..Self::dead_letters(work, waits)
        }
    }

    /// For `move`. `died_in` names further queues whose dead letters are wanted, and `all` wants everybody's.
    pub fn for_move(source: &str, died_in: &[String], all: bool, names: &Names, snapshot: &Snapshot) -> Self {
        let feeders = snapshot.feeders(source);
        let mut own = [died_in, std::slice::from_ref(&names.queue)].concat();
        // After a move to a new name, the old queue is left with no binding, and its dead letters are wanted too.
        if let [only] = &feeders[..]
            && !snapshot.is_bound(only)
            && snapshot.queue(only).is_some_and(|state| state.consumers.unwrap_or(0) == 0)
        {
            own.push(only.clone());
        }
        let mut bindings = snapshot.bindings_to(Destination::Queue, source);
        Self {
            waits: own.iter().flat_map(|queue| snapshot.feeders(queue)).chain([source.into()]).collect(),
            own,
            backlog_of: Some(source.into()),
            is_backlog: snapshot.claims().iter().any(|claim| claim.names.queue == source),
            takes_others: all || snapshot.is_claimed(source),
            takes_live: true,
            takes_republished: true,
            takes_delayed: bindings.any(|state| snapshot.dead_lettering_to(&state.binding.source).is_empty()),
            returning: None,
        }
    }

    /// Whether the wiring shows that queues which are not wanted dead-letter to the source.
    pub fn is_shared(&self, source: &str, snapshot: &Snapshot) -> bool {
        let is_unwanted = |feeder: &String| !self.own.contains(feeder) && !snapshot.targets_of(source).contains(feeder);
        !self.takes_others && snapshot.feeders(source).iter().any(is_unwanted)
    }
}
