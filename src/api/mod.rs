//! The `RetryTopology` resource: its spec, its status and the CRD that describes them.

mod allowance;
mod crd;
mod duration;
mod json;
mod lenient;
#[cfg(test)]
pub(crate) mod odd;
mod queue_type;
mod reason;
pub mod rules;
mod spec;
mod status;
mod stored;

pub use allowance::{Allowance, Share};
pub use crd::crd_yaml;
pub use duration::{DurationText, Millis};
pub use json::{parsed_size, pruned};
pub use lenient::{only_keys, or_default};
pub use queue_type::QueueType;
pub use reason::{Problem, Reason, Severity, one_line};
pub use spec::*;
pub use status::{READY, RetryTopologyStatus, Unfinished};
pub use stored::{FINALIZER, RECONCILE_AT, Stored};
