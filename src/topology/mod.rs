//! Everything that decides what happens on the broker. It does no I/O and reads no clock.
//!
//! ```text
//! spec ─ validate ─► Topology ─ render ─► Desired ─┐
//!                                        Snapshot ─┴─ plan ─► ordered steps
//! ```
//!
//! `plan` judges one snapshot. `History::decide` adds what only a series of them can show: that a queue has stayed
//! empty, that messages are stuck, or that a former owner is not coming back.

// The vocabulary.
mod claim;
mod names;
mod objects;
mod routing_key;
mod step;
mod version;

// From a spec to its objects.
mod delays;
mod fallback;
mod field_error;
mod preview;
mod render;
mod validate;

// What one snapshot says.
mod counts;
mod leftovers;
mod matcher;
mod ownership;
mod pattern;
mod queue_state;
mod safety;
mod settings;
mod snapshot;

// What stands in the way.
mod adoption;
mod advice;
mod displacement;
mod hazards;
mod losses;
mod obstacle;
mod routes;
mod warnings;

// The steps.
mod detour;
mod guard;
mod ladder;
mod nacks;
mod plan;
mod planner;
mod sources;
mod teardown;
mod unlisted;
mod upgrade;

// What a series of snapshots says.
mod decide;
mod emptiness;
mod held;
mod reading;
mod removal;
mod requeues;
mod succession;
mod unblock;
mod unjam;

// From a snapshot back to specs.
pub mod import;

// For queues that cannot be adopted as they stand.
pub mod migration;

#[cfg(test)]
pub(crate) mod tests;

pub use claim::{Claim, Owner};
pub use counts::{Counts, Depth};
pub use decide::{Decision, Failure, Findings, Goal, History, PROOF_LIFE, Verdict, Work};
pub use delays::schedule;
use detour::{Detour, Exit};
pub use field_error::FieldError;
pub use guard::{Guard, Unguardable};
pub use names::Names;
pub use objects::{Binding, Destination, Exchange, LAST_EXCHANGE, LAST_REASON, Policy, Queue, RETRY_COUNT, Table};
pub use obstacle::{Fault, Obstacle, SourceFault};
pub use ownership::{Presence, Standing, standing};
pub use plan::{Plan, Purpose, plan};
pub use preview::render;
pub use queue_state::{QueueState, Traffic};
pub use reading::Reading;
pub use removal::{Deletion, Removed, Stage};
pub use render::{Desired, ManagedQueue, Objects, Role};
pub use requeues::{is_slowing_nacks, requeue_warning};
pub use routing_key::Keys;
pub use safety::{Safety, Unsafe};
pub use settings::{Origin, Setting, Settings};
pub use snapshot::{BindingState, ExchangeState, Listing, Snapshot};
pub use step::{Peeked, Phase, Step, Steps};
pub use succession::Terms;
use teardown::Teardown;
pub use validate::{Filter, Source, Topology, check_unchanged, object_name, validate};
pub use version::Version;
