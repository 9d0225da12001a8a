//! Repairs that are safe while the broker cannot list the vhost's bindings.
//!
//! Only what was built before is put back. An edit that changes a route has to wait, as the old route cannot be seen,
//! and would stay beside the new one.

use super::{
    Desired, ManagedQueue, Names, Phase, Role, Snapshot, Topology, adoption, leftovers::was_built,
    objects::DEAD_LETTER_EXCHANGE, planner::Planner,
};

pub(super) fn repair(topology: &Topology, desired: &Desired, planner: &mut Planner) {
    let (snapshot, names) = (planner.snapshot, &topology.names);
    for managed in desired.queues.iter().filter(|managed| adoption::is_fit(managed, topology, snapshot)) {
        let exists = snapshot.queue(&managed.queue.name).is_some();
        let has_policy = snapshot.policy(&managed.policy.name).is_some();
        if (has_policy || (exists && was_ours(managed, names, snapshot))) && keeps_its_route(managed, names, snapshot) {
            planner.policy(Phase::Policies, &managed.policy);
        }
        if has_policy {
            planner.queue(if managed.role == Role::Work { Phase::WorkQueue } else { Phase::Queues }, &managed.queue);
        }
    }
    for binding in desired.bindings.iter().filter(|binding| snapshot.has_marked_exchange(&binding.source)) {
        planner.binding(Phase::Returns, binding);
    }
}

/// A queue that is being adopted comes under the fallback policy only once its ladder is whole.
fn was_ours(managed: &ManagedQueue, names: &Names, snapshot: &Snapshot) -> bool {
    match managed.role {
        Role::Wait { rung, .. } => was_built(names, rung, snapshot),
        _ => snapshot.policy(&names.hold_policy()).is_some(),
    }
}

/// Whether its policy would lead to an exchange that exists, and not away from another of ours.
fn keeps_its_route(managed: &ManagedQueue, names: &Names, snapshot: &Snapshot) -> bool {
    let wanted = managed.policy.definition.text(DEAD_LETTER_EXCHANGE);
    let current = snapshot.policy(&managed.policy.name).and_then(|policy| policy.definition.text(DEAD_LETTER_EXCHANGE));
    current == wanted
        || (wanted.is_none_or(|exchange| snapshot.has_marked_exchange(exchange))
            && !current.is_some_and(|exchange| names.has_exchange(exchange)))
}
