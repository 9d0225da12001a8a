//! What can weaken a topology whose own objects are all in place.

use serde_json::Value;

use super::{
    Desired, ManagedQueue, Policy, Role, Snapshot, Topology,
    objects::{DEAD_LETTER_EXCHANGE, MESSAGE_TTL},
};
use crate::api::{Problem, QueueType, Reason};

pub(super) fn find(topology: &Topology, desired: &Desired, snapshot: &Snapshot) -> Vec<Problem> {
    // The work queue first, as a long message loses its end.
    let queues = desired.queues.iter().rev().flat_map(|managed| of_queue(managed, topology, snapshot));
    // An alternate exchange gets only what matches no binding at all.
    let with_alternate = desired.exchanges.iter().filter(|exchange| exchange.alternate().is_some());
    let foreign = with_alternate
        .flat_map(|exchange| snapshot.bindings_from(&exchange.name))
        .filter(|state| !state.binding.is_marked() || !topology.names.has_queue(&state.binding.destination));
    let diversions = foreign.map(|state| {
        Reason::ExchangeConflict.because(format!(
            "The binding {} is not ours, and can take failed messages away from their retry or from parking. Delete \
             it. To get copies of parked messages, bind to {:?}.",
            state.binding,
            topology.names.park()
        ))
    });
    queues.chain(diversions).collect()
}

pub(super) fn of_queue(managed: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> Vec<Problem> {
    let name = &managed.queue.name;
    let mut problems: Vec<Problem> =
        outranking(managed, snapshot).map(|rival| outranked(managed, rival)).into_iter().collect();
    if let Some(policy) = snapshot.operator_policy_for(name, managed.type_) {
        problems.extend(policy.definition.iter().filter_map(|(key, value)| {
            let harm = harm(managed, topology, key, value)?;
            Some(Reason::PolicyOverridden.because(format!(
                "Operator policy {:?} sets {key}={value} on queue {name:?}, so {harm}. Remove that key, or narrow its pattern.",
                policy.name
            )))
        }));
    }
    if let Some(queue) = snapshot.queue(name) {
        // Of the arguments that adoption lets through, only limits can beat the policy.
        problems.extend(queue.arguments.iter().filter(|(_, value)| value.is_number()).filter_map(|(key, value)| {
            let harm = harm(managed, topology, key.strip_prefix("x-")?, value)?;
            Some(Reason::QueueConflict.because(format!(
                "Queue {name:?} has the argument {key}={value}, so {harm}. Make the spec agree with it, or move to a \
                 new queue with `kubectl retry move`."
            )))
        }));
    }
    problems.extend(undecided(managed, topology, snapshot));
    problems
}

/// A policy that would do harm if it matched, where neither its pattern nor the broker tells us whether it does.
fn undecided(managed: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> Option<Problem> {
    let name = &managed.queue.name;
    // A queue that is under our policy shows that no higher one matches. It shows nothing about a tie.
    let is_under_ours = snapshot.queue(name).is_some_and(|queue| queue.policy.as_ref() == Some(&managed.policy.name));
    let may_win = |rival: &&Policy| !is_under_ours || rival.rank() == managed.policy.rank();
    let is_harmful =
        |policy: &&Policy| policy.definition.iter().any(|(key, value)| harm(managed, topology, key, value).is_some());
    let (kind, policy, way_out) = match snapshot.possible_rivals_for(name, managed.type_).find(may_win) {
        Some(rival) => ("Policy", rival, format!("lower its priority below {}", Policy::PRIORITY)),
        None => {
            let harmful = snapshot.possible_operator_policies_for(name, managed.type_).into_iter().find(is_harmful)?;
            ("Operator policy", harmful, "delete it".into())
        }
    };
    Some(Reason::PolicyOverridden.because(format!(
        "{kind} {:?} may override ours on queue {name:?}: its pattern, with those before it, is too complex for the \
         operator to tell. Write it as a plain prefix, such as ^team\\., or {way_out}.",
        policy.name
    )))
}

fn outranking<'a>(managed: &ManagedQueue, snapshot: &'a Snapshot) -> Option<&'a Policy> {
    let name = &managed.queue.name;
    let mut predicted = snapshot.rivals_for(name, managed.type_).filter(|rival| rival.name != managed.policy.name);
    match snapshot.queue(name).and_then(|queue| snapshot.policy(queue.policy.as_deref()?)) {
        // Ours has won, but a tie can fall the other way at the next policy write.
        Some(in_force) if in_force.name == managed.policy.name => {
            predicted.find(|rival| rival.rank() == in_force.rank())
        }
        Some(in_force) if in_force.rivals_ours() => Some(in_force),
        _ => predicted.next(),
    }
}

fn outranked(managed: &ManagedQueue, rival: &Policy) -> Problem {
    let (key, harm) = match managed.role {
        Role::Work => (DEAD_LETTER_EXCHANGE, "rejected messages are dropped, or miss their retries"),
        Role::Wait { .. } => ("message-ttl and dead-letter-exchange", "waiting messages are dropped, or never return"),
        Role::Parking | Role::Unroutable => ("delivery-limit", "its messages can be dropped when they are looked at"),
    };
    Reason::PolicyOverridden.because(format!(
        "Policy {:?} (priority {}, {}) outranks ours on queue {:?}. Without our {key}, {harm}. Lower its priority \
         below {}, or narrow its pattern.",
        rival.name,
        rival.priority,
        rival.definition,
        managed.queue.name,
        Policy::PRIORITY
    ))
}

/// What a key from an operator policy or an argument does to the queue's messages, if anything bad.
fn harm(managed: &ManagedQueue, topology: &Topology, key: &str, value: &Value) -> Option<&'static str> {
    // The smaller number wins, and a negative one means no limit.
    let ours = managed.policy.definition.get(key).and_then(Value::as_u64);
    let is_tighter = ours.zip(value.as_u64()).is_some_and(|(ours, theirs)| theirs < ours);
    let limits_length = key == "max-length" || key == "max-length-bytes";
    Some(match (key, managed.role) {
        ("expires", _) => "the broker deletes the queue with its messages when it is unused",
        ("overflow", _) if value != "reject-publish" => "a full queue discards messages, and dead letters can be lost",
        (MESSAGE_TTL, Role::Parking) => "parked messages expire, and leave the parking queue",
        (MESSAGE_TTL, Role::Unroutable) => "its messages are dropped when they expire",
        (MESSAGE_TTL, Role::Wait { .. }) if is_tighter => "retries come early",
        (MESSAGE_TTL | "delivery-limit", Role::Work) if is_tighter => "messages are parked sooner than the spec says",
        ("delivery-limit", Role::Parking) if is_tighter => "looking at a parked message can replay it",
        ("delivery-limit", Role::Unroutable) if is_tighter => "looking at a message can drop it",
        (_, Role::Work) if limits_length && is_tighter => "publishes are refused sooner than the spec says",
        // A quorum queue holds on to a dead letter that a full queue refuses.
        (_, Role::Wait { .. } | Role::Parking) if limits_length && topology.queue_type == QueueType::Classic => {
            "the classic work queue's dead letters are dropped when it is full"
        }
        _ => return None,
    })
}
