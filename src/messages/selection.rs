//! Choosing among parked messages.

use jiff::Timestamp;

use super::{
    amqp::{Message, Property, text},
    history::{History, Reason},
};
use crate::topology::{Keys, Names};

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
}

impl Selection {
    pub(super) fn has_filters(&self) -> bool {
        !(self.routing_keys.is_empty()
            && self.reasons.is_empty()
            && self.message_ids.is_empty()
            && self.since.is_none())
    }

    /// `None` if that depends on a time which the message does not have.
    pub(super) fn matches(&self, message: &Message, names: &Names) -> Option<bool> {
        fn any<T>(wanted: &[T], matches: impl FnMut(&T) -> bool) -> bool {
            wanted.is_empty() || wanted.iter().any(matches)
        }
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
