//! Choosing among parked messages.

use jiff::Timestamp;

use super::{
    amqp::{Message, Property, text},
    history::{History, Reason},
};
use crate::topology::Names;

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
        let matches = any(&self.routing_keys, |pattern| topic_matches(pattern, &text(&message.routing_key)))
            && any(&self.message_ids, |wanted| id.as_deref() == Some(wanted))
            && any(&self.reasons, |reason| *reason == History::of(message, names).reason);
        match self.since {
            Some(since) if matches => History::of(message, names).first_failed.map(|time| time >= since),
            _ => Some(matches),
        }
    }
}

/// As a topic exchange matches.
fn topic_matches(pattern: &str, key: &str) -> bool {
    let words: Vec<&str> = key.split('.').filter(|_| !key.is_empty()).collect();
    // Whether the pattern so far matches the first so many words.
    let mut reach: Vec<bool> = (0..=words.len()).map(|count| count == 0).collect();
    for part in pattern.split('.').filter(|_| !pattern.is_empty()) {
        if part == "#" {
            (1..reach.len()).for_each(|i| reach[i] |= reach[i - 1]);
        } else {
            let next = words.iter().zip(&reach).map(|(word, reached)| *reached && (part == "*" || part == *word));
            reach = [false].into_iter().chain(next).collect();
        }
    }
    reach[words.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_on_a_topic_exchange() {
        let matching = [("a.*", "a.b"), ("a.#", "a"), ("#", ""), ("", ""), ("#.c.#", "a.b.c"), ("a.*.c", "a..c")];
        for (pattern, key) in matching {
            assert!(topic_matches(pattern, key), "{pattern} {key}");
        }
        for (pattern, key) in [("a.*", "a"), ("a.*", "a.b.c"), ("*", ""), ("a*", "ab"), ("a.b", "aXb"), ("", "a")] {
            assert!(!topic_matches(pattern, key), "{pattern} {key}");
        }
    }
}
