//! Whose a message in someone else's queue is, and the routing key that it was published with.

use std::collections::BTreeMap;

use super::amqp::{Field, Message, Property, Table};
use crate::topology::{RETRY_COUNT, migration::Sorting};

/// How many messages were left, by the queue that they died in. `None` is for those that have not died.
pub type Left = BTreeMap<Option<String>, u64>;

/// One entry of `x-death`.
#[derive(Clone, Copy)]
struct Death<'a>(Table<'a>);

impl<'a> Death<'a> {
    fn text(self, field: &str) -> &'a str {
        self.0.get(field).and_then(Field::as_str).unwrap_or_default()
    }

    fn is_expiry(self) -> bool {
        self.text("reason") == "expired"
    }

    /// Any further keys are those of `CC`.
    fn routing_key(self) -> Option<&'a [u8]> {
        self.0.get("routing-keys")?.as_array()?.next()?.as_bytes()
    }
}

/// The latest first.
fn deaths(message: &Message) -> impl Iterator<Item = Death<'_>> {
    let entries = message.header("x-death").and_then(Field::as_array);
    entries.into_iter().flatten().filter_map(Field::as_table).map(Death)
}

/// The queue that it last failed in.
pub(super) fn died_in<'a>(message: &'a Message, sorting: &Sorting) -> Option<&'a str> {
    let is_wait = |death: &Death| death.is_expiry() && sorting.waits.iter().any(|wait| wait == death.text("queue"));
    deaths(message).find(|death| !is_wait(death)).map(|death| death.text("queue"))
}

/// Whether it was published to the default exchange, and not sent there by a wait queue.
pub(super) fn came_directly(message: &Message, sorting: &Sorting) -> bool {
    let has_waited = deaths(message).next().is_some_and(|it| sorting.waits.iter().any(|wait| wait == it.text("queue")));
    message.exchange.is_empty() && !has_waited
}

/// Returns whether the message is to be taken. If so, it gets the routing key that it had when it first failed.
pub(super) fn sort(message: &mut Message, sorting: &Sorting, left: &mut Left) -> bool {
    let origin = died_in(message, sorting);
    let failed_here = sorting
        .backlog_of
        .as_deref()
        .filter(|queue| deaths(message).any(|death| death.text("queue") == *queue && !death.is_expiry()));
    let has_only_waited = deaths(message).all(Death::is_expiry);
    let returns = sorting.returning.as_ref().is_some_and(|returning| {
        returning.key.as_ref().is_none_or(|key| key.as_bytes() == message.routing_key)
            && (returning.has_ttl || message.properties.get(Property::Expiration).is_some())
    });
    let is_republished = sorting.takes_republished && has_only_waited && message.header(RETRY_COUNT).is_some();
    let is_own = origin.is_some_and(|origin| sorting.own.iter().any(|own| own == origin));
    let is_waiting = returns || is_republished;
    let is_backlog = failed_here.is_some() || (sorting.takes_delayed && has_only_waited);
    if !(is_own || is_waiting || is_backlog || if origin.is_some() { sorting.takes_others } else { sorting.takes_live })
    {
        *left.entry(origin.map(String::from)).or_default() += 1;
        return false;
    }

    let is_a_backlog_only = sorting.is_backlog && !is_own;
    let failed_in = failed_here.or(origin.filter(|_| is_own || !(is_waiting || is_backlog || is_a_backlog_only)));
    let first = failed_in.and_then(|queue| first_death(message, queue));
    // A publisher may have copied the headers of a failed message. That one comes by the same exchange again.
    let is_copy = |death: &Death| {
        (sorting.is_backlog || failed_here.is_some()) && death.text("exchange").as_bytes() == message.exchange
    };
    if let Some(key) = first.filter(|death| !is_copy(death)).and_then(Death::routing_key).filter(|it| it.len() < 256) {
        message.routing_key = key.to_vec();
    }
    // It was the length of the wait, and no deadline.
    if is_waiting && sorting.backlog_of.is_none() {
        message.properties = message.properties.without(Property::Expiration);
    }
    true
}

/// The broker keeps one entry for each queue and reason, with the routing key of the first such death.
fn first_death<'a>(message: &'a Message, queue: &str) -> Option<Death<'a>> {
    let header = |name| message.header(name).and_then(Field::as_str);
    let first_reason = header("x-first-death-reason").filter(|_| header("x-first-death-queue") == Some(queue));
    let in_queue = || deaths(message).filter(|death| death.text("queue") == queue);
    in_queue().find(|death| Some(death.text("reason")) == first_reason).or_else(|| in_queue().last())
}
