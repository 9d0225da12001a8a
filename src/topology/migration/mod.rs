//! Bringing over a queue that cannot be adopted as it stands, with its old retries and dead letters.
//!
//! A queue's type and arguments cannot change, so it is deleted and declared again. Meanwhile its messages wait in a
//! holding queue (`holding.rs`). [`Migration::plan`] gives the tasks that remain, from a snapshot alone. Every prefix
//! of them is safe, so after any failure the next plan carries on.

mod checks;
mod holding;
mod plan;
mod proof;
mod record;
mod refusal;
mod sorting;
mod survey;
mod task;
mod warnings;
mod wiring;

pub use plan::Outline;
pub use proof::{Proof, Proven};
pub use record::{Record, Unused};
pub use refusal::Refusal;
pub use sorting::{Returning, Sorting};
pub use survey::Migration;
pub use task::{Cargo, Move, Task};
