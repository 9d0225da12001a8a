//! Carrying out a migration. `topology::migration` decides; this does the tasks, and notices when they are out of date.

mod runner;
mod summary;
mod tasks;

pub use runner::run;
pub use summary::{Moved, Stayed, Summary};
pub use tasks::Locks;
