//! Why a queue cannot be migrated, each with its way out.

use crate::{api::Problem, topology::Binding};

const PAUSE: &str = "which drops them while the queue is replaced; stop those publishers and pass --publishers-paused, \
                     or to go without a pause,";
const NEW_NAME: &str = "create a RetryTopology with another queue.name, and run `kubectl retry move NAME --from QUEUE \
                        --follow`";

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Obstacle(Problem),
    /// It may pass, so what has been done is left in place.
    #[error("{0}")]
    Unavailable(Problem),
    #[error("{0}, so it may get messages by the default exchange, {PAUSE} {NEW_NAME}")]
    NeedsPause(String),
    #[error("queue {0:?} gets messages by the default exchange, {PAUSE} {NEW_NAME}")]
    CameDirectly(String),
    #[error("exchange {0:?} can only route straight to a queue, so its messages cannot be diverted; {NEW_NAME}")]
    Undivertible(String),
    #[error("{0:?} is a stream, which cannot be emptied; create this resource anew with another queue.name")]
    Stream(String),
    #[error(
        "queue {0:?} is auto-delete or exclusive, so the broker deletes it with its last consumer; let the consumers \
         empty it and stop them, and the operator creates the new queue"
    )]
    Fleeting(String),
    #[error(
        "the topology needs the name of {kind} {name:?}, which {user} still uses; take that away from it first, as \
         migrating a queue does, or {NEW_NAME}"
    )]
    NameInUse { kind: &'static str, name: String, user: String },
    #[error(
        "the parking queue needs the name {queue:?}, and {user} still uses that queue; create this resource anew with \
         another parking.name"
    )]
    ParkingInUse { queue: String, user: String },
    #[error(
        "the old wait queue {queue:?} has to be replaced, and what consumers publish to it would be dropped; set \
         retry.trigger to Republish and list exchange {source:?} in retry.bindings, or delete the binding {0}",
        queue = .0.destination, source = .0.source
    )]
    UnlistedRetries(Binding),
    #[error(
        "the binding {0} would make each retry come back twice, but carries other messages too; replace it with \
         bindings whose keys those of retry.bindings do not match"
    )]
    SharedRoute(Binding),
    #[error("the migration needs the name {0:?}, which someone else has taken; delete that queue or exchange")]
    NameTaken(String),
    #[error(
        "the holding queue {queue:?} would be under {cause}, and could lose messages; narrow that policy's pattern to \
         leave it out"
    )]
    UnsafeHolding { queue: String, cause: String },
}
