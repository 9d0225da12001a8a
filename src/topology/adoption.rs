//! Whether what is already on the broker can be taken over without harm.

use serde_json::Value;

use super::{
    Claim, Desired, Destination, Exchange, Fault, ManagedQueue, Obstacle, QueueState, Role, Snapshot, Topology,
    hazards,
    leftovers::was_built,
    objects::{ALTERNATE_EXCHANGE, DEAD_LETTER_EXCHANGE},
};

pub(super) fn obstacles(topology: &Topology, desired: &Desired, snapshot: &Snapshot, is_ours: bool) -> Vec<Obstacle> {
    let queues = desired.queues.iter().filter_map(|managed| of_queue(managed, topology, snapshot, is_ours));
    let exchanges = desired.exchanges.iter().filter(|exchange| !is_usable(exchange, topology, snapshot, is_ours));
    queues.chain(exchanges.map(|exchange| Obstacle::ForeignExchange(exchange.name.clone()))).collect()
}

pub(super) fn of_queue(
    managed: &ManagedQueue,
    topology: &Topology,
    snapshot: &Snapshot,
    is_ours: bool,
) -> Option<Obstacle> {
    let queue = snapshot.queue(&managed.queue.name)?;
    // A queue that is down does not say which policy it is under.
    if queue.type_.is_empty() || (!is_ours && !queue.is_running()) {
        return Some(Obstacle::QueueDown { queue: queue.name.clone(), state: queue.state.clone() });
    }
    match fault(managed, queue, topology, snapshot) {
        Some(fault) => Some(Obstacle::UnfitQueue { queue: queue.name.clone(), role: managed.role, fault }),
        None if is_ours => None,
        None => displaced_keys(managed, topology, snapshot),
    }
}

/// Whether the queue is one that we built or adopted, as far as can be told of one that is down.
pub(super) fn is_fit(managed: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> bool {
    !matches!(of_queue(managed, topology, snapshot, true), Some(Obstacle::UnfitQueue { .. }))
}

fn fault(managed: &ManagedQueue, queue: &QueueState, topology: &Topology, snapshot: &Snapshot) -> Option<Fault> {
    let is_new_step = matches!(managed.role, Role::Wait { step, .. } if !was_built(&topology.names, step, snapshot));
    if is_new_step && serves_another(queue, topology, snapshot) {
        return Some(Fault::ServesAnother);
    }
    if queue.type_ != managed.type_.to_string() {
        return Some(Fault::Type { actual: queue.type_.clone(), wanted: managed.type_.to_string() });
    }
    if !queue.durable || queue.auto_delete || queue.exclusive {
        return Some(Fault::NotDurable);
    }
    if let Some((setting, harm)) = hazards::harmful_argument(managed, topology, snapshot) {
        return Some(Fault::HarmfulArgument { setting, harm });
    }
    let mut wanted = managed.queue.arguments.iter().filter(|(key, _)| *key != "x-queue-type");
    let actual = |key| queue.arguments.get(key).unwrap_or(&Value::Bool(false));
    let (key, value) = wanted.find(|(key, value)| actual(key) != *value)?;
    Some(Fault::MissingArgument { key: key.into(), value: value.clone() })
}

fn serves_another(queue: &QueueState, topology: &Topology, snapshot: &Snapshot) -> bool {
    let policy = snapshot.foreign_policy(&queue.name, &topology.names);
    policy.is_some_and(|policy| policy.definition.get(DEAD_LETTER_EXCHANGE).is_some())
        || snapshot.bindings_to(Destination::Queue, &queue.name).any(|state| !state.binding.is_marked())
}

/// The broker applies one policy to a queue, so ours would silently end the one in force.
fn displaced_keys(managed: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> Option<Obstacle> {
    let queue = &managed.queue.name;
    let other = snapshot.foreign_policy(queue, &topology.names).filter(|other| !other.rivals_ours())?;
    let is_settled = |key: &str| {
        key == ALTERNATE_EXCHANGE
            || managed.policy.definition.get(key).is_some()
            || topology.dropped_keys.iter().any(|dropped| dropped == key)
    };
    let keys: Vec<String> = other.definition.keys().filter(|key| !is_settled(key)).map(String::from).collect();
    (!keys.is_empty()).then(|| Obstacle::DisplacedKeys {
        queue: queue.clone(),
        role: managed.role,
        policy: other.name.clone(),
        keys,
    })
}

fn is_usable(wanted: &Exchange, topology: &Topology, snapshot: &Snapshot, is_ours: bool) -> bool {
    let Some(existing) = snapshot.exchange(&wanted.name).map(|state| &state.exchange) else { return true };
    // Layout 1 has these internal. The upgrade replaces them.
    let is_way_back = topology.names.back_step(&wanted.name).is_some();
    let has_shape = (&existing.type_, existing.durable, existing.auto_delete, existing.alternate())
        == (&wanted.type_, wanted.durable, wanted.auto_delete, wanted.alternate())
        && (existing.internal == wanted.internal || is_way_back);
    let is_in_use = || snapshot.bindings_from(&wanted.name).any(|state| !state.binding.is_marked());
    // An application may have declared it just as we would have. No application declares a claim.
    has_shape && (existing.is_marked() || (Claim::read(wanted).is_none() && (is_ours || !is_in_use())))
}
