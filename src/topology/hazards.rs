//! Policies and arguments that weaken a topology whose own objects are all in place.

use super::{
    ManagedQueue, Obstacle, Origin, Policy, Role, Setting, Settings, Snapshot, Topology,
    objects::{DEAD_LETTER_EXCHANGE, DEAD_LETTER_STRATEGY, DELIVERY_LIMIT, MESSAGE_TTL, OVERFLOW},
    settings::LENGTH_LIMITS,
};
use crate::api::QueueType;

/// No spec can make these agree with an argument.
const STRUCTURAL: [&str; 5] =
    [DEAD_LETTER_EXCHANGE, "dead-letter-routing-key", DEAD_LETTER_STRATEGY, "expires", OVERFLOW];
const TUNING: [&str; 5] = [MESSAGE_TTL, DELIVERY_LIMIT, LENGTH_LIMITS[0], LENGTH_LIMITS[1], "delayed-retry-type"];

pub(super) fn of_queue(managed: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> Vec<Obstacle> {
    let queue = || managed.queue.name.clone();
    let outranked = outranking(managed, snapshot).map(|policy| Obstacle::Outranked {
        queue: queue(),
        role: managed.role,
        policy: policy.clone(),
    });
    let overridden = overrides(managed, topology, snapshot.planned_settings(managed))
        .filter(|(setting, _)| !is_structural_argument(setting))
        .map(|(setting, harm)| Obstacle::Overridden { queue: queue(), role: managed.role, setting, harm });
    outranked.into_iter().chain(overridden).chain(undecided(managed, topology, snapshot)).collect()
}

/// A policy that would do harm if it matched, where neither its pattern nor the broker tells us whether it does.
fn undecided(managed: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> Option<Obstacle> {
    let name = &managed.queue.name;
    // A queue that is under our policy shows that no higher one matches. It shows nothing about a tie.
    let is_under_ours = snapshot.policy_of(name).is_some_and(|policy| policy.name == managed.policy.name);
    let may_win = |rival: &&Policy| !is_under_ours || rival.rank() == managed.policy.rank();
    let is_harmful = |policy: &&Policy| {
        let settings = Settings { operator_policy: Some(policy), ..snapshot.planned_settings(managed) };
        overrides(managed, topology, settings).any(|(setting, _)| setting.origin != Origin::Argument)
    };
    let (policy, is_operator_policy) = match snapshot.possible_rivals_for(name, managed.type_).find(may_win) {
        Some(rival) => (rival, false),
        None => (snapshot.possible_operator_policies_for(name, managed.type_).into_iter().find(is_harmful)?, true),
    };
    Some(Obstacle::UnclearPattern { queue: name.clone(), policy: policy.name.clone(), is_operator_policy })
}

/// The arguments that make the queue unfit for its role, each with the harm that it does.
pub(super) fn harmful_arguments<'a>(
    managed: &'a ManagedQueue,
    topology: &'a Topology,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (Setting, &'static str)> {
    overrides(managed, topology, snapshot.planned_settings(managed)).filter(|(it, _)| is_structural_argument(it))
}

fn is_structural_argument(setting: &Setting) -> bool {
    setting.origin == Origin::Argument && STRUCTURAL.contains(&setting.key.as_str())
}

/// The settings that beat our policy and do harm.
fn overrides<'a>(
    managed: &'a ManagedQueue,
    topology: &'a Topology,
    settings: Settings<'a>,
) -> impl Iterator<Item = (Setting, &'static str)> {
    let in_force = STRUCTURAL.into_iter().chain(TUNING).filter_map(move |key| settings.get(key));
    // The broker's rule lets an argument pass unnoticed if it agrees with our policy, but it would outlast an edit.
    let fixed_exchange = Settings { policy: None, ..settings }.get(DEAD_LETTER_EXCHANGE);
    fixed_exchange
        .into_iter()
        .chain(in_force.filter(|setting| setting.key != DEAD_LETTER_EXCHANGE))
        .filter(|setting| matches!(setting.origin, Origin::Argument | Origin::OperatorPolicy(_)))
        .filter_map(move |setting| harm(managed, topology, &settings, &setting.key).map(|harm| (setting, harm)))
}

/// What it does to the queue's messages when somebody else decides this key.
fn harm(managed: &ManagedQueue, topology: &Topology, settings: &Settings, key: &str) -> Option<&'static str> {
    let beats_ours = managed.policy.definition.get(key).is_some();
    let limits_length = LENGTH_LIMITS.contains(&key);
    Some(match (key, managed.role) {
        (DEAD_LETTER_EXCHANGE, _) if beats_ours => "dead letters go past the retries",
        ("dead-letter-routing-key", _) => "retries lose their routing key",
        (DEAD_LETTER_STRATEGY, _) if beats_ours => "dead letters can be lost",
        ("expires", _) => "the broker deletes the queue with its messages when it is unused",
        (OVERFLOW, _) => "a full queue discards messages, and dead letters can be lost",
        (MESSAGE_TTL, Role::Parking) => "parked messages expire, and leave the parking queue",
        (MESSAGE_TTL, Role::Unroutable) => "its messages are dropped when they expire",
        (MESSAGE_TTL, Role::Wait { .. }) => "retries come early",
        (MESSAGE_TTL | DELIVERY_LIMIT, Role::Work) if beats_ours => "messages are parked sooner than the spec says",
        (DELIVERY_LIMIT, Role::Parking) => "looking at a parked message can replay it",
        (DELIVERY_LIMIT, Role::Unroutable) => "looking at a message can drop it",
        ("delayed-retry-type", Role::Parking | Role::Wait { .. }) if settings.delayed_retry().is_some() => {
            "a message that was looked at is hidden from the next look, replay or flush"
        }
        (_, Role::Work) if limits_length && beats_ours => "publishes are refused sooner than the spec says",
        // A quorum queue holds on to a dead letter that a full queue refuses.
        (_, Role::Wait { .. } | Role::Parking) if limits_length && topology.queue_type == QueueType::Classic => {
            "the classic work queue's dead letters are dropped when it is full"
        }
        _ => return None,
    })
}

fn outranking<'a>(managed: &ManagedQueue, snapshot: &'a Snapshot) -> Option<&'a Policy> {
    let name = &managed.queue.name;
    let mut predicted = snapshot.rivals_for(name, managed.type_).filter(|rival| rival.name != managed.policy.name);
    match snapshot.policy_of(name) {
        // Ours has won, but a tie can fall the other way at the next policy write.
        Some(in_force) if in_force.name == managed.policy.name => {
            predicted.find(|rival| rival.rank() == in_force.rank())
        }
        Some(in_force) if in_force.rivals_ours() => Some(in_force),
        _ => predicted.next(),
    }
}
