//! Parsing a broker's lists one item at a time, so that they cannot grow past a limit on the way.

use std::fmt;

use serde::{
    Deserializer,
    de::{DeserializeOwned, Error, SeqAccess, Visitor},
};
use serde_json::value::RawValue;

use crate::api::{parsed_size, pruned};

/// For all the lists of one vhost. That is some 20,000 queues.
pub(super) const MAX_PARSED: usize = 48 << 20;
/// A growing list has spare room, and each item then moves into an index.
const SLOTS_PER_ITEM: usize = 3;
/// serde copies an item's values several times as it parses them.
const COPIES_IN_PARSING: usize = 4;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum ParseError {
    TooLarge,
    Malformed,
}

/// The bytes of memory that parsed lists may still take.
pub(super) struct Room(usize);

impl Default for Room {
    fn default() -> Self {
        Self(MAX_PARSED)
    }
}

impl Room {
    /// Values that are nested too deeply are read as null, so that somebody else's odd object spoils no list.
    pub fn parse<T: DeserializeOwned>(&mut self, json: &[u8]) -> Result<Vec<T>, ParseError> {
        let (mut items, mut cause) = (Vec::new(), ParseError::Malformed);
        let add = |item: &RawValue| self.item(item).map(|item| items.push(item)).map_err(|error| cause = error);
        let mut parser = serde_json::Deserializer::from_slice(json);
        parser.deserialize_seq(EachItem(add)).and_then(|()| parser.end()).map_err(|_| cause)?;
        Ok(items)
    }

    fn item<T: DeserializeOwned>(&mut self, json: &RawValue) -> Result<T, ParseError> {
        let json = pruned(json.get());
        let size = parsed_size(&json) + SLOTS_PER_ITEM * size_of::<T>();
        if size * COPIES_IN_PARSING > self.0 {
            return Err(ParseError::TooLarge);
        }
        self.0 -= size;
        serde_json::from_str(&json).map_err(|_| ParseError::Malformed)
    }
}

struct EachItem<F>(F);

impl<'de, F: FnMut(&RawValue) -> Result<(), ()>> Visitor<'de> for EachItem<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<S: SeqAccess<'de>>(mut self, mut items: S) -> Result<(), S::Error> {
        while let Some(item) = items.next_element()? {
            (self.0)(item).map_err(|()| S::Error::custom("refused"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::{
        api::odd,
        topology::{BindingState, ExchangeState, Listing, Policy, QueueState, Snapshot, Version},
    };

    fn parse<T: DeserializeOwned>(list: &Value) -> Result<Vec<T>, ParseError> {
        Room::default().parse(list.to_string().as_bytes())
    }

    /// The fields of a queue, an exchange, a binding and a policy at once.
    fn object(table: &Value) -> Value {
        json!({
            "name": "q", "type": "quorum", "durable": true, "auto_delete": false, "internal": false, "policy": "p",
            "state": "running", "messages": 3, "messages_ready": 1, "messages_unacknowledged": 1, "messages_dlx": 1,
            "source": "x", "destination": "q", "destination_type": "queue", "routing_key": "k", "properties_key": "k",
            "pattern": "^q", "apply-to": "all", "priority": 1_000_000, "arguments": table, "definition": table,
        })
    }

    proptest! {
        #![proptest_config(crate::seed::config(256))]

        #[test]
        fn no_argument_of_another_object_spoils_a_list(value in odd::value()) {
            let list = json!([object(&json!({"odd": value})), object(&json!({}))]);
            prop_assert_eq!(parse::<QueueState>(&list).map(|all| all.len()), Ok(2));
            prop_assert_eq!(parse::<ExchangeState>(&list).map(|all| all.len()), Ok(2));
            prop_assert_eq!(parse::<BindingState>(&list).map(|all| all.len()), Ok(2));
            prop_assert_eq!(parse::<Policy>(&list).map(|all| all.len()), Ok(2));
        }

        #[test]
        fn what_an_odd_reply_parses_into_can_be_used(list in odd::variant_of(json!([object(&json!({"a": 1}))]))) {
            let queues: Vec<QueueState> = parse(&list).unwrap_or_default();
            let names: Vec<String> = queues.iter().map(|queue| queue.name.clone()).collect();
            let listing = Listing {
                queues,
                exchanges: parse(&list).unwrap_or_default(),
                bindings: parse(&list).unwrap_or_default(),
                policies: parse(&list).unwrap_or_default(),
                operator_policies: parse(&list).unwrap_or_default(),
            };
            let snapshot = Snapshot::new(Version::parse("4.2.5").unwrap(), listing);
            prop_assert!(names.iter().all(|name| snapshot.queue(name).is_some()));
            prop_assert!(names.iter().filter_map(|name| snapshot.depth(name)).all(|depth| depth.held <= depth.total));
        }

        #[test]
        fn a_list_that_was_cut_short_is_never_taken_for_a_shorter_one(end in any::<prop::sample::Index>()) {
            let whole = json!([object(&json!({})), object(&json!({}))]).to_string();
            let part = &whole.as_bytes()[..end.index(whole.len())];
            prop_assert_eq!(Room::default().parse::<QueueState>(part), Err(ParseError::Malformed));
        }
    }

    #[test]
    fn short_items_count_for_what_they_grow_into_and_lists_share_their_room() {
        let list = json!(vec![json!({}); MAX_PARSED / (SLOTS_PER_ITEM * size_of::<QueueState>()) * 2 / 3]).to_string();
        let mut room = Room::default();
        assert!(room.parse::<QueueState>(list.as_bytes()).is_ok());
        assert_eq!(room.parse::<QueueState>(list.as_bytes()), Err(ParseError::TooLarge));
    }
}
