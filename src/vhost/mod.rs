//! One worker for each vhost and login, so that a broker that hangs holds up only its own.
//!
//! A worker goes round: take the waiting jobs, read one snapshot, let each job decide, write. A job ends in the first
//! round that finds nothing to do for it, which is how its writes are verified. Nothing here knows of Kubernetes.

mod inbox;
mod job;
mod journal;
mod management;
mod reservations;
mod worker;
mod workers;
mod writer;

#[cfg(test)]
mod tests;

pub use job::{Finished, Occasion, Request, Requester};
pub use journal::{Change, Journal};
pub use worker::Worker;
pub use workers::Workers;
