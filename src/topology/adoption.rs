//! Whether what is already on the broker can be taken over without harm.

use serde_json::Value;

use super::{
    Claim, Desired, Destination, Exchange, Fault, ManagedQueue, Obstacle, QueueState, Role, Snapshot, Topology,
    displacement::Displaced, hazards, leftovers::was_built, objects::DEAD_LETTER_EXCHANGE,
};

pub(super) fn obstacles(topology: &Topology, desired: &Desired, snapshot: &Snapshot, is_ours: bool) -> Vec<Obstacle> {
    let queues = desired.queues.iter().rev().flat_map(|managed| of_queue(managed, topology, snapshot, is_ours));
    let exchanges = desired.exchanges.iter().filter(|exchange| !is_usable(exchange, topology, snapshot, is_ours));
    queues.chain(exchanges.map(|exchange| Obstacle::ForeignExchange(exchange.name.clone()))).collect()
}

pub(super) fn of_queue(
    managed: &ManagedQueue,
    topology: &Topology,
    snapshot: &Snapshot,
    is_ours: bool,
) -> Vec<Obstacle> {
    let Some(queue) = snapshot.queue(&managed.queue.name) else { return Vec::new() };
    // A queue that is down does not say which policy it is under.
    if queue.type_.is_empty() || (!is_ours && !queue.is_running()) {
        return vec![Obstacle::QueueDown { queue: queue.name.clone(), state: queue.state.clone() }];
    }
    let faults = faults(managed, queue, topology, snapshot);
    // Only the work queue is rebuilt. Any other that is unfit is not used at all.
    let is_adopted = !is_ours && (faults.is_empty() || managed.role == Role::Work);
    let displaced = is_adopted.then(|| Displaced::find(managed, topology, snapshot)).flatten();
    let unfit =
        (!faults.is_empty()).then(|| Obstacle::UnfitQueue { queue: queue.name.clone(), role: managed.role, faults });
    unfit.into_iter().chain(displaced.map(Obstacle::Displaces)).collect()
}

/// Whether the queue is one that we built or adopted, as far as can be told of one that is down.
pub(super) fn is_fit(managed: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> bool {
    !matches!(of_queue(managed, topology, snapshot, true)[..], [Obstacle::UnfitQueue { .. }])
}

fn faults(managed: &ManagedQueue, queue: &QueueState, topology: &Topology, snapshot: &Snapshot) -> Vec<Fault> {
    let mut faults = Vec::new();
    let is_new_rung = matches!(managed.role, Role::Wait { rung, .. } if !was_built(&topology.names, rung, snapshot));
    if is_new_rung && serves_another(queue, topology, snapshot) {
        faults.push(Fault::ServesAnother);
    }
    if queue.type_ != managed.type_.to_string() {
        faults.push(Fault::Type { actual: queue.type_.clone(), wanted: managed.type_.to_string() });
    }
    if !queue.durable || queue.auto_delete || queue.exclusive {
        faults.push(Fault::NotDurable);
    }
    let harmful = hazards::harmful_arguments(managed, topology, snapshot);
    faults.extend(harmful.map(|(setting, harm)| Fault::HarmfulArgument { setting, harm }));
    let actual = |key| queue.arguments.get(key).unwrap_or(&Value::Bool(false));
    let missing = managed.queue.arguments.iter().filter(|(key, value)| *key != "x-queue-type" && actual(key) != *value);
    faults.extend(missing.map(|(key, value)| Fault::MissingArgument { key: key.into(), value: value.clone() }));
    faults
}

fn serves_another(queue: &QueueState, topology: &Topology, snapshot: &Snapshot) -> bool {
    let policy = snapshot.foreign_policy(&queue.name, &topology.names);
    policy.is_some_and(|policy| policy.definition.get(DEAD_LETTER_EXCHANGE).is_some())
        || snapshot.bindings_to(Destination::Queue, &queue.name).any(|state| !state.binding.is_marked())
}

fn is_usable(wanted: &Exchange, topology: &Topology, snapshot: &Snapshot, is_ours: bool) -> bool {
    let Some(existing) = snapshot.exchange(&wanted.name).map(|state| &state.exchange) else { return true };
    // Layout 1 has these internal. The upgrade replaces them.
    let is_way_back = topology.names.back_rung(&wanted.name).is_some();
    let has_shape = (&existing.type_, existing.durable, existing.auto_delete, existing.alternate())
        == (&wanted.type_, wanted.durable, wanted.auto_delete, wanted.alternate())
        && (existing.internal == wanted.internal || is_way_back);
    let is_in_use = || snapshot.bindings_from(&wanted.name).any(|state| !state.binding.is_marked());
    // An application may have declared it just as we would have. No application declares a claim.
    has_shape && (existing.is_marked() || (Claim::read(wanted).is_none() && (is_ours || !is_in_use())))
}
