//! The words for each obstacle: the object, the cause, and a fix that works as it is written.

use super::{
    Fault, Obstacle, Origin, Owner, Policy, Role, SourceFault, displacement::field_for, objects::DEAD_LETTER_EXCHANGE,
};
use crate::api::{ExchangeType, Problem, Reason};

impl Obstacle {
    /// `owner` is the resource that it stands in the way of.
    pub fn problem(&self, owner: &Owner) -> Problem {
        match self {
            Self::Owned(problem) | Self::Failed(problem) | Self::UnlistedBindings(problem) => problem.clone(),
            Self::Migrating(queue) => Reason::MigrationUnfinished.because(format!(
                "The migration of queue {queue:?} is unfinished, and new messages may be waiting in a holding queue. \
                 Unless it is still running, run {} again.",
                migrate(owner)
            )),
            Self::QueueDown { queue, state } => Reason::QueueUnavailable.because(format!(
                "Queue {queue:?} is not running (state: {}). Bring back the broker nodes that hold it.",
                state.as_deref().unwrap_or("unknown")
            )),
            Self::UnfitQueue { queue, role, faults } => unfit(queue, *role, faults, owner),
            Self::Overridden { queue, role, setting, harm } if setting.origin == Origin::Argument => {
                let agree = field_for(setting).filter(|_| *role == Role::Work);
                let agree =
                    agree.map(|(field, value)| format!(" Or make the spec agree: set queue.{field} to {value}."));
                let way = way_out(queue, *role, owner);
                Reason::QueueConflict
                    .because(format!("Queue {queue:?} has {setting}, so {harm}. {way}{}", agree.unwrap_or_default()))
            }
            Self::Overridden { queue, setting, harm, .. } => Reason::PolicyOverridden.because(format!(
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
            Self::Displaces(displaced) => Reason::PolicyDisplaced.because(format!(
                "Adopting queue {:?} would change its settings: {}. To go ahead, merge this into the spec, which keeps \
                 what can be kept and gives up the rest: {}",
                displaced.queue,
                Vec::from_iter(displaced.changes.iter().map(ToString::to_string)).join("; "),
                displaced.spec_that_settles()
            )),
            Self::ForeignExchange(name) => Reason::ExchangeConflict.because(format!(
                "Exchange {name:?} was made by someone else, and this topology needs that name. Run {}, or delete the \
                 exchange once nothing uses it.",
                migrate(owner)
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
                "The binding {binding} is a second route for failed messages, so each would come back twice. Run {}. \
                 Or stop the consumers, delete that binding, and start them again once this resource is Ready.",
                migrate(owner)
            )),
            Self::Source { exchange, fault } => source(exchange, fault),
        }
    }

    /// All of them as one problem, under the gravest reason.
    pub fn together(obstacles: &[Self], owner: &Owner) -> Option<Problem> {
        Problem::together(obstacles.iter().map(|obstacle| obstacle.problem(owner)).collect())
    }
}

fn migrate(Owner { namespace, name }: &Owner) -> String {
    format!("`kubectl retry migrate {name} -n {namespace}`")
}

fn unfit(queue: &str, role: Role, faults: &[Fault], owner: &Owner) -> Problem {
    let describe = |fault: &Fault| match fault {
        Fault::ServesAnother => "serves something other than this ladder".into(),
        Fault::Type { actual, wanted } => format!("is a {actual} queue, not a {wanted} queue"),
        Fault::NotDurable => {
            "is transient, auto-delete or exclusive, so the broker can delete it with its messages".into()
        }
        Fault::HarmfulArgument { setting, harm } => format!("has {setting}, so {harm}"),
        Fault::MissingArgument { key, value } => format!("lacks the argument {key}={value}"),
    };
    let keep = match faults {
        [Fault::Type { actual, .. }] if role == Role::Work && actual != "stream" => format!(
            " Or, to keep it as it is, delete this resource, which removes nothing, and create it with queue.type: {actual}."
        ),
        _ => String::new(),
    };
    Reason::QueueConflict.because(format!(
        "Queue {queue:?} {}. That cannot be changed in place. {}{keep}",
        Vec::from_iter(faults.iter().map(describe)).join("; and it "),
        way_out(queue, role, owner)
    ))
}

/// For a queue that cannot stay as it was declared.
fn way_out(queue: &str, role: Role, owner: &Owner) -> String {
    let Owner { namespace, name } = owner;
    match role {
        Role::Work => format!("Run {} to rebuild it under its own name, with its messages.", migrate(owner)),
        Role::Parking => format!(
            "Delete this resource with deletionPolicy: Retain, and create it with a parking.name that no queue has. \
             Then run `kubectl retry move {name} -n {namespace} --from {} --to parked`.",
            shell_word(queue)
        ),
        Role::Wait { .. } | Role::Unroutable => "Delete it once it is empty and nothing feeds it.".into(),
    }
}

fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "._-/:".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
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
