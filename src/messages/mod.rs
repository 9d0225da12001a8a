//! Reading, selecting and moving messages, over AMQP. It knows nothing of terminals or of Kubernetes.
//!
//! Open a [`Session`] on a topology. Then a [`Scan`] reads messages and leaves them where they are, and a [`Job`]
//! replays, deletes, flushes or moves them. Three facts about the broker shape the code:
//!
//! - **A count is not a set.** Queues hand out by priority, and others read and write meanwhile. So a job first
//!   lists its messages, and then handles only those (`roster.rs`).
//! - **AMQP cannot browse.** To read a message is to take it unacknowledged, which hides it from other readers, and to
//!   put it back (`reader.rs`).
//! - **Putting back is not harmless.** A quorum queue drops a message that is past its delivery limit. So no message
//!   is taken from a queue before that is ruled out (`source.rs`, `guard.rs`).

mod action;
pub mod amqp;
mod error;
mod export;
mod guard;
mod history;
mod job;
pub mod migration;
mod origin;
mod publisher;
mod reader;
mod roster;
mod scan;
mod selection;
mod session;
mod source;
mod tap;
mod transfer;

pub use action::{Action, Target};
pub use error::Error;
pub use export::Export;
pub use history::{History, Reason, is_the_brokers};
pub use job::Job;
pub use scan::Scan;
pub use selection::Selection;
pub use session::{Event, Session};
pub use transfer::Totals;
