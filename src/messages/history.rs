//! What happened to a parked message, read from the headers that the broker wrote.

use jiff::Timestamp;
use serde::Serialize;

use super::amqp::{Field, Message};
use crate::topology::{LAST_EXCHANGE, LAST_REASON, Names, RETRY_COUNT};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::EnumIter,
    strum::EnumMessage,
    strum::IntoStaticStr,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// A consumer rejected it, with no retry left
    Rejected,
    /// It was requeued, or crashed its consumer, too often
    DeliveryLimit,
    /// It waited too long for a consumer
    Expired,
    /// It was pushed out of a full queue
    Maxlen,
    /// A consumer republished it, with an x-retry-count past the last delay or none
    Republished,
    /// It was published, or moved, straight into parking
    Published,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub reason: Reason,
    /// How often it failed since it was published or last replayed.
    pub attempts: Option<u64>,
    pub first_failed: Option<Timestamp>,
}

const DELIVERY_COUNT: &str = "x-delivery-count";
const ACQUIRED_COUNT: &str = "x-acquired-count";

/// Whether the header is one that a quorum queue changes when it hands a message out again.
pub(super) fn is_read_counter(header: &[u8]) -> bool {
    header == DELIVERY_COUNT.as_bytes() || header == ACQUIRED_COUNT.as_bytes()
}

/// These describe the original. On a copy RabbitMQ 3.13 would believe them, and could drop it as a loop.
pub fn is_the_brokers(header: &[u8]) -> bool {
    is_read_counter(header)
        || header == b"x-death"
        || header.starts_with(b"x-first-death-")
        || header.starts_with(b"x-last-death-")
}

/// The failed deliveries that the message takes along to the next queue, as it does from RabbitMQ 4.3 on. Only those
/// brokers write both counters, which tells them apart also during a rolling upgrade.
pub(super) fn carried_failures(message: &Message) -> Option<u64> {
    message.header(ACQUIRED_COUNT).and(message.header(DELIVERY_COUNT))?.as_u64()
}

fn text<'a>(message: &'a Message, name: &str) -> Option<&'a str> {
    message.header(name)?.as_str()
}

impl History {
    pub fn of(message: &Message, names: &Names) -> Self {
        let last_queue = text(message, "x-last-death-queue");
        // The latest deaths of a message that was freed from a loop say nothing of why it failed.
        if message.exchange == names.unjam_sort().as_bytes() || last_queue == Some(&names.unjam()) {
            let reason = latest_death_at_work(message, names).unwrap_or(Reason::Expired);
            return Self { reason, attempts: None, first_failed: first_failed(message, names) };
        }
        let died_of = text(message, LAST_REASON)
            .filter(|_| last_queue == Some(&names.queue))
            .and_then(|reason| reason.parse().ok());
        let (reason, attempts) = match died_of {
            Some(reason) => {
                let retries = text(message, LAST_EXCHANGE).and_then(|exchange| names.back_rung(exchange)).unwrap_or(0);
                let reached_a_consumer = matches!(reason, Reason::Rejected | Reason::DeliveryLimit);
                (reason, Some(retries as u64 + u64::from(reached_a_consumer)))
            }
            // A consumer's copy keeps the headers of the wait that it last came from.
            None => {
                let count = message.header(RETRY_COUNT).and_then(Field::as_u64);
                let waited = last_queue.and_then(|queue| names.wait_rung(queue)).map(|rung| rung as u64 + 1);
                if message.exchange.is_empty() || message.exchange == names.park().as_bytes() {
                    (Reason::Published, waited.or(count.map(|count| count + 1)))
                } else {
                    (Reason::Republished, count.or(waited))
                }
            }
        };
        Self { reason, attempts, first_failed: first_failed(message, names) }
    }
}

fn latest_death_at_work(message: &Message, names: &Names) -> Option<Reason> {
    let mut deaths = message.header("x-death")?.as_array()?.filter_map(Field::as_table);
    let death = deaths.find(|death| death.get("queue").and_then(Field::as_str) == Some(&names.queue))?;
    death.get("reason")?.as_str()?.parse().ok()
}

fn first_failed(message: &Message, names: &Names) -> Option<Timestamp> {
    let deaths = message.header("x-death")?.as_array()?.filter_map(Field::as_table);
    let times = deaths.filter_map(|death| {
        let queue = death.get("queue")?.as_str()?;
        death.get("time")?.as_u64().filter(|_| names.has_queue(queue))
    });
    Timestamp::from_second(times.min()?.try_into().ok()?).ok()
}
