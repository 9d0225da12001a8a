//! Why reading or moving messages stopped.

use super::amqp::AmqpError;
use crate::{
    api::Problem,
    broker::BrokerError,
    topology::{Unguardable, Unsafe, migration::Refusal},
};

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("interrupted")]
    Cancelled,
    #[error(transparent)]
    Unsafe(#[from] Unsafe),
    #[error(transparent)]
    Unguardable(#[from] Unguardable),
    #[error(
        "queue {queue:?} is not under policy {policy:?}, and could drop a message that is put back; leave its \
         policies as they are, and run this again"
    )]
    Unguarded { queue: String, policy: String },
    #[error(transparent)]
    Amqp(#[from] AmqpError),
    #[error(transparent)]
    Management(#[from] Problem),
    #[error("{0}")]
    CannotDrain(String),
    #[error(
        "another reader is at queue {0:?}, and the messages that it holds cannot be seen; let it finish, or close its \
         connection in the management UI, and run this again"
    )]
    Busy(String),
    #[error("queue {0:?} hands out no messages; if it has a single active consumer, stop that one first")]
    Withheld(String),
    #[error(
        "the destination refused a message, as a queue at its maxLength does; let it drain or raise the limit, and \
         run this again, more slowly with --rate"
    )]
    DestinationFull,
    #[error("a copy reached no queue, as a binding has gone; run this again once the topology is Ready")]
    Unroutable,
    #[error(
        "{0} of the messages stayed, as their headers are larger than the broker takes from a publisher; raise \
         frame_max in rabbitmq.conf, and run this again"
    )]
    HeadersTooLarge(u64),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error(
        "an application declared queue {0:?} again with its old arguments, and won the race for the name; nothing is \
         lost. Have it declare the queue passively, or stop it, and run this again"
    )]
    Redeclared(String),
    #[error(
        "queue {0:?} did not become empty; let its consumers finish with the messages that they hold, or stop them, \
         give any dead letters that it holds a route, and run this again"
    )]
    NotEmptied(String),
    #[error(
        "queue {0:?} had no room for a minute; start its consumers, or raise its maxLength or messageTtl, and run this again"
    )]
    NoRoom(String),
    #[error(
        "no consumer has come back to queue {0:?}, where the messages would expire, so they stay in the holding queue; \
         start one that does not declare the old arguments, and run this again"
    )]
    NoConsumer(String),
    #[error("another `kubectl retry migrate` is at work on queue {0:?}; let it finish")]
    AlreadyMigrating(String),
    #[error("something keeps binding queue {0:?} or changing its topology; stop that application, and run this again")]
    Unsettled(String),
}

impl From<BrokerError> for Error {
    fn from(error: BrokerError) -> Self {
        Self::Management(error.into())
    }
}
