//! What each command does to a message, and what it needs of the broker. It does no I/O.

use super::{
    amqp::{Field, Message, Properties, Property},
    error::{Error, Result},
    history::{carried_failures, is_read_counter, is_the_brokers},
    reader::Verdict,
    session::Session,
    source::is_store,
};
use crate::topology::{
    Names, RETRY_COUNT, Safety, Unsafe,
    migration::{Cargo, Move},
};

#[derive(Clone, Debug)]
pub enum Action {
    /// Sends parked messages to the work queue, with a fresh set of retries.
    Replay,
    /// Deletes parked messages. The broker's own purge would take those that nobody has seen, too.
    Purge,
    /// Sends waiting messages to the work queue now.
    Flush,
    /// Drains any queue of the vhost into the topology.
    Move { from: String, to: Target },
    /// A migration's move, by a fanout of its choice.
    Carry { from: String, exchange: String, to: Target },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Work,
    Parked,
}

impl Target {
    pub fn queue(self, names: &Names) -> &str {
        if self == Self::Work { &names.queue } else { &names.parked }
    }
}

pub(super) enum Fate {
    Settle(Verdict),
    /// Published to this exchange with these properties, and deleted once that is confirmed.
    Copy(String, Properties),
    /// It needs a copy, but no frame holds its headers.
    TooLarge,
}

impl Action {
    pub(super) fn carry(Move { cargo, from, exchange, .. }: &Move) -> Self {
        let to = if matches!(cargo, Cargo::Parked | Cargo::DeadLetters) { Target::Parked } else { Target::Work };
        Self::Carry { from: from.clone(), exchange: exchange.clone(), to }
    }

    /// In the order in which they are handled.
    pub(super) fn sources(&self, safety: &Safety) -> Result<Vec<String>> {
        Ok(match self {
            Self::Replay | Self::Purge => vec![safety.names.parked.clone()],
            // The last rung first, so that a message which fails again lands where the flush has already been.
            Self::Flush => safety.wait_queues().rev().collect(),
            Self::Carry { from, .. } => vec![from.clone()],
            Self::Move { from, to } => {
                return Err(Error::CannotDrain(match safety.snapshot.queue(from) {
                    None => format!("there is no queue {from:?} in the topology's vhost"),
                    Some(_) if from == to.queue(safety.names) => format!("queue {from:?} is the destination itself"),
                    Some(state) if state.type_ == "stream" => format!("{from:?} is a stream, which cannot be drained"),
                    Some(state) if state.auto_delete => {
                        format!("queue {from:?} is auto-delete, so the broker would delete it after the first batch")
                    }
                    Some(_) => return Ok(vec![from.clone()]),
                }));
            }
        })
    }

    /// Whether the way from this source is safe.
    pub(super) fn check(&self, safety: &Safety, source: &str) -> Result<(), Unsafe> {
        match self {
            Self::Purge => safety.may_read(source),
            Self::Replay | Self::Flush => safety.may_release(source),
            Self::Carry { .. } => safety.running(source).map(drop),
            Self::Move { .. } if is_store(safety.names, source) => safety.may_read(source).and(safety.may_enter()),
            Self::Move { .. } => safety.running(source).and(safety.may_enter()),
        }
    }

    /// `room` is the most bytes of properties that a copy may have.
    pub(super) fn fate(&self, message: &Message, session: &Session, room: usize) -> Fate {
        let (names, username) = (&session.names, session.amqp.username());
        let fitting = |copy: Properties| Some(copy).filter(|copy| copy.encoded().len() <= room);
        match self {
            Self::Purge => Fate::Settle(Verdict::Delete),
            Self::Flush => Fate::Settle(Verdict::DeadLetter),
            Self::Replay => {
                let without_history = |copy: Properties| copy.without_headers(is_the_brokers);
                replay_copy(message, session)
                    .and_then(|copy| fitting(copy.clone()).or_else(|| fitting(without_history(copy))))
                    .map_or(Fate::Settle(Verdict::DeadLetter), |copy| Fate::Copy(names.replay(), copy))
            }
            Self::Move { to, .. } | Self::Carry { to, .. } => {
                let copy = publishable(message, username).without_headers(is_the_brokers);
                let (exchange, copy) = match to {
                    Target::Work => (names.replay(), copy),
                    // It would expire out of parking.
                    Target::Parked => (names.park(), copy.without(Property::Expiration)),
                };
                let exchange = if let Self::Carry { exchange, .. } = self { exchange.clone() } else { exchange };
                let deaths = message.header("x-death");
                let with_history =
                    deaths.and_then(|deaths| fitting(copy.with_header("x-original-death", deaths.encoded())));
                with_history.or_else(|| fitting(copy)).map_or(Fate::TooLarge, |copy| Fate::Copy(exchange, copy))
            }
        }
    }
}

/// `None` if the message gets a fresh start as it is, so that the broker can move it unchanged.
fn replay_copy(message: &Message, session: &Session) -> Option<Properties> {
    let username = session.amqp.username();
    // The consumer counts its retries with this header.
    if message.header(RETRY_COUNT).is_some() {
        let is_unwanted = |name: &[u8]| is_the_brokers(name) || name == RETRY_COUNT.as_bytes();
        return Some(publishable(message, username).without_headers(is_unwanted));
    }
    // Failed deliveries that the message carries count against the work queue's limit. Only a copy starts from zero.
    let carried = carried_failures(message).filter(|carried| *carried > 0)?;
    let limit = session.snapshot.settings(&session.names.queue).delivery_limit()?;
    // A copy cannot name another user, and consumers may check that name. It is worth more than a few deliveries.
    let keeps_its_user = other_user(message, username).is_some() && carried <= limit / 2;
    (!keeps_its_user).then(|| publishable(message, username).without_headers(is_read_counter))
}

fn other_user<'a>(message: &'a Message, username: &str) -> Option<&'a [u8]> {
    message.properties.get(Property::UserId).filter(|user| *user != username.as_bytes())
}

/// The broker refuses a message that names another user than its publisher.
fn publishable(message: &Message, username: &str) -> Properties {
    let Some(user) = other_user(message, username) else { return message.properties.clone() };
    message.properties.without(Property::UserId).with_header("x-original-user-id", &Field::encode_string(user))
}
