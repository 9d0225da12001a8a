//! Choosing among parked messages.

use jiff::Timestamp;

use super::{
    amqp::{Message, Property, text},
    history::{History, Reason},
    origin::{self, Left},
};
use crate::topology::{Keys, Names, migration::Sorting};

/// A message must match every field that is set, and any value of a list.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// At most this many, from the front of the queue.
    pub limit: Option<u64>,
    /// Patterns, as on a topic exchange.
    pub routing_keys: Vec<String>,
    pub reasons: Vec<Reason>,
    pub message_ids: Vec<String>,
    /// The earliest time of the first failure.
    pub since: Option<Timestamp>,
    /// For someone else's queue: which of its messages are the topology's. The filters see their restored keys.
    pub sorting: Option<Sorting>,
    /// Also those that arrive later, until the job is cancelled.
    pub follows: bool,
    /// Fail at a message that was published by the default exchange.
    pub stops_at_direct: bool,
}

impl Selection {
    pub(super) fn has_filters(&self) -> bool {
        !(self.routing_keys.is_empty()
            && self.reasons.is_empty()
            && self.message_ids.is_empty()
            && self.since.is_none())
    }

    /// See [`origin::sort`].
    pub(super) fn sort(&self, message: &mut Message, left: &mut Left) -> bool {
        self.sorting.as_ref().is_none_or(|sorting| origin::sort(message, sorting, left))
    }

    pub(super) fn stops_at(&self, message: &Message) -> bool {
        self.stops_at_direct && self.sorting.as_ref().is_some_and(|sorting| origin::came_directly(message, sorting))
    }

    /// `None` if that depends on a time which the message does not have.
    pub(super) fn matches(&self, message: &Message, names: &Names) -> Option<bool> {
        fn any<T>(wanted: &[T], matches: impl FnMut(&T) -> bool) -> bool {
            wanted.is_empty() || wanted.iter().any(matches)
        }
        // Its reason and its time are those of its death in the old queue.
        let died_in = self.sorting.as_ref().and_then(|sorting| origin::died_in(message, sorting));
        let old = died_in.map(|queue| Names { queue: queue.into(), parked: names.parked.clone() });
        let names = old.as_ref().unwrap_or(names);
        let id = message.properties.get(Property::MessageId).map(text);
        let matches = any(&self.routing_keys, |pattern| Keys::pattern(pattern).matches(&text(&message.routing_key)))
            && any(&self.message_ids, |wanted| id.as_deref() == Some(wanted))
            && any(&self.reasons, |reason| *reason == History::of(message, names).reason);
        match self.since {
            Some(since) if matches => History::of(message, names).first_failed.map(|time| time >= since),
            _ => Some(matches),
        }
    }
}
