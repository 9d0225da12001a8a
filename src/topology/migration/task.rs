//! The tasks of a migration.

use std::fmt;

use super::sorting::Sorting;
use crate::topology::{Policy, Queue, Step};

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    Step(Step),
    Move(Move),
    /// Repeats the moves until the queues are proven empty.
    Empty {
        queues: Vec<String>,
        moves: Vec<Move>,
        /// An old work queue, whose arrivals are taken ahead of its consumers from now until it is replaced.
        watched: Option<Move>,
        /// The policies of holding queues, to refresh if they hold dead letters.
        policies: Vec<Policy>,
    },
    /// Deletes the watched queue, and at once declares this one.
    Replace(Queue),
    /// Waits for a consumer, as messages would soon expire in this queue without one.
    AwaitConsumer(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub cargo: Cargo,
    pub from: String,
    /// A fanout, so that a copy can have any routing key.
    pub exchange: String,
    /// The queue that it leads to.
    pub to: String,
    pub sorting: Sorting,
    /// Only as fast as consumers take them, as they would expire in a long line.
    pub is_paced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cargo {
    Backlog,
    /// All the messages of a queue that has the parking queue's name.
    Parked,
    /// From an old wait queue. These and the next stay if something consumes that queue.
    Retries,
    DeadLetters,
}

impl Cargo {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Backlog | Self::Parked => "message",
            Self::Retries => "waiting message",
            Self::DeadLetters => "dead letter",
        }
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Step(step) => step.fmt(f),
            Self::Move(Move { cargo: Cargo::Backlog | Cargo::Parked, from, to, .. }) => {
                write!(f, "move the messages of {from:?} to {to:?}")
            }
            Self::Move(Move { cargo, from, to, sorting, .. }) => {
                write!(f, "move the {}s of {} from {from:?} to {to:?}", cargo.noun(), quoted(&sorting.own))
            }
            Self::Empty { queues, .. } => write!(f, "wait for proof that nothing is left in {}", quoted(queues)),
            Self::Replace(Queue { name, arguments, .. }) => {
                write!(f, "delete queue {name:?}, and at once create it with {arguments}")
            }
            Self::AwaitConsumer(queue) => write!(f, "wait for a consumer of {queue:?}"),
        }
    }
}

fn quoted(names: &[String]) -> String {
    Vec::from_iter(names.iter().map(|name| format!("{name:?}"))).join(", ")
}
