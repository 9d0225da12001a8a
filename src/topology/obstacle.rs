//! What can keep a topology from being Ready. `advice.rs` has the words for each.

use serde_json::Value;

use super::{Binding, Owner, Policy, Role, Setting, displacement::Displaced};
use crate::api::{ExchangeType, Problem};

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// Another resource has one of the queues.
    Owned(Problem),
    /// A step has failed, or been undone, again and again.
    Failed(Problem),
    /// The broker fails to list the bindings of the vhost.
    UnlistedBindings(Problem),
    /// `kubectl retry migrate` is at work on this queue, or was stopped.
    Migrating(String),
    QueueDown {
        queue: String,
        state: Option<String>,
    },
    /// The queue would have to be deleted and declared again.
    UnfitQueue {
        queue: String,
        role: Role,
        faults: Vec<Fault>,
    },
    /// An argument or an operator policy beats our policy.
    Overridden {
        queue: String,
        role: Role,
        setting: Setting,
        harm: &'static str,
    },
    Outranked {
        queue: String,
        role: Role,
        policy: Policy,
    },
    /// The policy would do harm if it matched, and its pattern is beyond us.
    UnclearPattern {
        queue: String,
        policy: String,
        is_operator_policy: bool,
    },
    /// Our policy would end or change settings of a queue that is being adopted.
    Displaces(Displaced),
    /// It has a name that the ladder needs.
    ForeignExchange(String),
    /// Somebody else's binding takes failed messages out of the ladder.
    Diversion {
        binding: Binding,
        park: String,
    },
    /// A failed message takes this binding as well as ours, and so comes back twice.
    SecondRoute(Binding),
    Source {
        exchange: String,
        fault: SourceFault,
    },
}

/// What a queue was declared with that no policy can overrule.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// It has a wait queue's name.
    ServesAnother,
    Type {
        actual: String,
        wanted: String,
    },
    NotDurable,
    HarmfulArgument {
        setting: Setting,
        harm: &'static str,
    },
    MissingArgument {
        key: String,
        value: Value,
    },
}

/// Why an exchange in `bindings` or `retry.bindings` cannot be used as the spec asks.
#[derive(Clone, Debug, PartialEq)]
pub enum SourceFault {
    Missing { vhost: String },
    Type { actual: String, wanted: String },
    NeedsFilter(ExchangeType),
    PartOfLadder { owner: Owner, park: String },
    UnroutableIsNoFanout,
    HasAlternate(String),
    OutrankedBy(String),
    FederatedBy(String),
}
