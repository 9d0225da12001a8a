//! Everything that decides what happens on the broker. It does no I/O and reads no clock.
//!
//! ```text
//! spec ─ validate ─► Topology ─ render ─► Desired ─┐
//!                                        Snapshot ─┴─ plan ─► ordered steps
//! ```

mod adoption;
mod delays;
mod guard;
mod hazards;
mod leftovers;
mod matcher;
mod names;
mod objects;
mod ownership;
mod passages;
mod pattern;
mod plan;
mod queue_state;
mod render;
mod settings;
mod snapshot;
mod sources;
mod step;
mod teardown;
mod validate;
mod version;

#[cfg(test)]
mod tests;

pub use delays::schedule;
pub use guard::{Guard, Unguardable};
pub use names::Names;
pub use objects::{Binding, Destination, Exchange, Policy, Queue, Table};
pub use ownership::{Claim, Owner, Presence, Standing, standing};
pub use passages::{Passages, Unsafe};
pub use plan::{Plan, plan};
pub use queue_state::{Depth, QueueState};
pub use render::{Desired, LAST_EXCHANGE, LAST_REASON, ManagedQueue, Objects, RETRY_COUNT, Role, render};
pub use settings::{Origin, Setting, Settings};
pub use snapshot::{BindingState, ExchangeState, Listing, Snapshot};
pub use step::{Phase, Step, Steps};
pub use teardown::{Emptiness, Teardown};
pub use validate::{FieldError, Filter, Source, Topology, check_unchanged, object_name, validate};
pub use version::Version;

fn quoted<T: std::fmt::Debug>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| format!("{item:?}")).collect::<Vec<_>>().join(", ")
}
