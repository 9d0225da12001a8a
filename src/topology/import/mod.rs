//! From the queues that a vhost has to resources that match them.
//!
//! `wiring` tells work queues from the wait and dead-letter queues around them. Each work queue then gets a `Draft`,
//! which `queue`, `bindings` and `retries` fill in. A draft takes only what `validate` accepts, and whatever is left
//! out, guessed or changed becomes a note.

mod bindings;
mod definitions;
mod draft;
mod entries;
mod naming;
mod policies;
mod queue;
mod resources;
mod retries;
mod vhost;
mod wiring;
mod words;

#[cfg(test)]
mod tests;

pub use definitions::{DefinitionsError, MAX_DEFINITIONS_BYTES, read_definitions};
pub use draft::Draft;
pub use resources::{Import, ImportError, import};
pub use vhost::Vhost;
