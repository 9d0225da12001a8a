//! What can keep a topology from being Ready, each with its cause and its fix.

use serde_json::Value;

use super::{Binding, Origin, Owner, Policy, Role, Setting, objects::DEAD_LETTER_EXCHANGE, quoted};
use crate::api::{ExchangeType, Problem, Reason};

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// Another resource has one of the queues.
    Owned(Problem),
    /// The broker fails to list the bindings of the vhost.
    UnlistedBindings(Problem),
    QueueDown {
        queue: String,
        state: Option<String>,
    },
    /// The queue would have to be deleted and declared again.
    UnfitQueue {
        queue: String,
        role: Role,
        fault: Fault,
    },
    /// An argument or an operator policy beats our policy.
    Overridden {
        queue: String,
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
    /// Our policy would end these keys of the one in force.
    DisplacedKeys {
        queue: String,
        role: Role,
        policy: String,
        keys: Vec<String>,
    },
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

impl Obstacle {
    pub fn problem(&self) -> Problem {
        match self {
            Self::Owned(problem) | Self::UnlistedBindings(problem) => problem.clone(),
            Self::QueueDown { queue, state } => Reason::QueueUnavailable.because(format!(
                "Queue {queue:?} is not running (state: {}). Bring back the broker nodes that hold it.",
                state.as_deref().unwrap_or("unknown")
            )),
            Self::UnfitQueue { queue, role, fault } => unfit(queue, *role, fault),
            Self::Overridden { queue, setting, harm } if setting.origin == Origin::Argument => Reason::QueueConflict
                .because(format!(
                    "Queue {queue:?} has {setting}, so {harm}. Make the spec agree with it, or move to a new queue \
                     with `kubectl retry move`."
                )),
            Self::Overridden { queue, setting, harm } => Reason::PolicyOverridden.because(format!(
                "Queue {queue:?} has {setting}, so {harm}. Remove that key, or narrow that policy's pattern."
            )),
            Self::Outranked { queue, role, policy } => outranked(queue, *role, policy),
            Self::UnclearPattern { queue, policy, is_operator_policy } => {
                let (kind, way_out) = match is_operator_policy {
                    true => ("Operator policy", "delete it".into()),
                    false => ("Policy", format!("lower its priority below {}", Policy::PRIORITY - 1)),
                };
                Reason::PolicyOverridden.because(format!(
                    "{kind} {policy:?} may override ours on queue {queue:?}: its pattern, with those before it, is too \
                     complex for the operator to tell. Write it as a plain prefix, such as ^team\\., or {way_out}."
                ))
            }
            Self::DisplacedKeys { queue, role, policy, keys } => {
                let carry = match role {
                    Role::Work => "Carry each in queue.extraPolicy or its own queue field, or give it",
                    _ => "Give each",
                };
                Reason::PolicyDisplaced.because(format!(
                    "Queue {queue:?} is under policy {policy:?}, and ours would end its keys {}. {carry} up in \
                     queue.dropPolicyKeys.",
                    quoted(keys)
                ))
            }
            Self::ForeignExchange(name) => Reason::ExchangeConflict.because(format!(
                "Exchange {name:?} was made by someone else, and this topology needs that name. Delete the exchange \
                 once nothing uses it, or use another queue.name."
            )),
            Self::Diversion { binding, park } => Reason::ExchangeConflict.because(format!(
                "The binding {binding} is not ours, and can take failed messages away from their retry or from \
                 parking. Delete it. To get copies of parked messages, bind to {park:?}."
            )),
            Self::SecondRoute(binding) if binding.is_marked() => Reason::ExchangeConflict.because(format!(
                "The binding {binding} takes retries too, so a message would come back twice. Give retry.bindings \
                 an exchange or a key that no entry of bindings matches."
            )),
            Self::SecondRoute(binding) => Reason::ExchangeConflict.because(format!(
                "The binding {binding} is a second route for failed messages, so each would come back twice. Stop \
                 the consumers, delete that binding, and start them again once this resource is Ready."
            )),
            Self::Source { exchange, fault } => source(exchange, fault),
        }
    }

    /// The gravest of them, as one problem.
    pub fn worst(obstacles: &[Self]) -> Option<Problem> {
        Problem::worst(&obstacles.iter().map(Self::problem).collect::<Vec<_>>())
    }
}

fn unfit(queue: &str, role: Role, fault: &Fault) -> Problem {
    let fault = match fault {
        Fault::ServesAnother => "serves something other than this ladder".into(),
        Fault::Type { actual, wanted } => format!("is a {actual} queue, not a {wanted} queue"),
        Fault::NotDurable => {
            "is transient, auto-delete or exclusive, so the broker can delete it with its messages".into()
        }
        Fault::HarmfulArgument { setting, harm } => format!("has {setting}, so {harm}"),
        Fault::MissingArgument { key, value } => format!("lacks the argument {key}={value}"),
    };
    let way = match role {
        Role::Work => "Create a RetryTopology with another queue.name, point the consumers at it",
        Role::Parking => "Create this RetryTopology anew with another parking.name",
        Role::Wait { .. } | Role::Unroutable => "Delete it once it is empty, or use other names",
    };
    Reason::QueueConflict.because(format!(
        "Queue {queue:?} {fault}, and that cannot be changed in place. {way}, and bring the messages over with \
         `kubectl retry move NAME --from QUEUE`."
    ))
}

fn outranked(queue: &str, role: Role, policy: &Policy) -> Problem {
    let (key, harm) = match role {
        Role::Work => (DEAD_LETTER_EXCHANGE, "rejected messages are dropped, or miss their retries"),
        Role::Wait { .. } => ("message-ttl and dead-letter-exchange", "waiting messages are dropped, or never return"),
        Role::Parking | Role::Unroutable => ("delivery-limit", "its messages can be dropped when they are looked at"),
    };
    Reason::PolicyOverridden.because(format!(
        "Policy {:?} (priority {}, {}) outranks ours on queue {queue:?}. Without our {key}, {harm}. Lower its \
         priority below {}, or narrow its pattern.",
        policy.name,
        policy.priority,
        policy.definition,
        Policy::PRIORITY - 1
    ))
}

fn source(name: &str, fault: &SourceFault) -> Problem {
    let conflict = |message: String| Reason::ExchangeConflict.because(message);
    match fault {
        SourceFault::Missing { vhost } => Reason::ExchangeNotFound.because(format!(
            "Waiting for exchange {name:?} in vhost {vhost:?}. Create it, or give its binding a type."
        )),
        SourceFault::Type { actual, wanted } => conflict(format!(
            "Exchange {name:?} is of type {actual}, not {wanted}. Correct the binding's type, or remove it."
        )),
        SourceFault::NeedsFilter(type_) => {
            let needs = if *type_ == ExchangeType::Headers { "headers" } else { "routingKeys" };
            conflict(format!("Exchange {name:?} is of type {type_}. Give its binding {needs}."))
        }
        SourceFault::PartOfLadder { owner, park } => conflict(format!(
            "Exchange {name:?} is part of RetryTopology {owner}, and this binding would take its retries away. Remove \
             it. To get copies of its parked messages, bind to {park:?}, without keepUnroutable."
        )),
        SourceFault::UnroutableIsNoFanout => conflict(format!(
            "Exchange {:?} is not a fanout. Delete it, or remove keepUnroutable.",
            format!("{name}.unroutable")
        )),
        SourceFault::HasAlternate(alternate) => conflict(format!(
            "Exchange {name:?} already has the alternate exchange {alternate:?}. Remove keepUnroutable."
        )),
        SourceFault::OutrankedBy(policy) => Reason::PolicyOverridden.because(format!(
            "Policy {policy:?} outranks ours on exchange {name:?}, so alternate-exchange does not apply and unroutable \
             messages are dropped. Lower its priority, or narrow its pattern."
        )),
        SourceFault::FederatedBy(policy) => Reason::PolicyDisplaced.because(format!(
            "Policy {policy:?} federates exchange {name:?}, and keepUnroutable would end that. Remove keepUnroutable, \
             and add an alternate-exchange to that policy."
        )),
    }
}
