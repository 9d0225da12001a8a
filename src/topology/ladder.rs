//! The steps that bring the ladder's own exchanges, queues, bindings and policies into line.

use super::{
    Binding, BindingState, Desired, Destination, ManagedQueue, Names, Phase, Role, Snapshot, Step, Topology, adoption,
    leftovers::was_built, objects::DEAD_LETTER_EXCHANGE, planner::Planner,
};
use crate::api::QueueType;

pub(super) fn plan(topology: &Topology, desired: &Desired, is_ours: bool, planner: &mut Planner) {
    desired.exchanges.iter().for_each(|exchange| planner.exchange(Phase::Exchanges, exchange));
    for managed in &desired.queues {
        planner.queue(if managed.role == Role::Work { Phase::WorkQueue } else { Phase::Queues }, &managed.queue);
    }
    routes(&topology.names, desired, planner);

    let adds_objects = planner.steps.iter().any(Step::declares);
    for managed in &desired.queues {
        // This is safe at once, as a quorum queue holds what has no route yet. The refresh then sends that on.
        let is_urgent = is_ours && lacks_its_policy(managed, topology, planner.snapshot);
        let is_written = is_urgent && planner.policy(Phase::Policies, &managed.policy);
        if is_written {
            planner.steps.extend(Phase::WorkPolicy, adds_objects.then(|| Step::RefreshPolicy(managed.policy.clone())));
        } else {
            policy(managed, &topology.names, adds_objects, planner);
        }
    }
}

/// A running quorum queue of ours that drops its dead letters, or holds them under the fallback policy.
pub(super) fn lacks_its_policy(managed: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> bool {
    let (name, names) = (&managed.queue.name, &topology.names);
    let passes_them_on = snapshot.policy_of(name).is_some_and(|policy| {
        policy.name != names.hold_policy() && policy.definition.get(DEAD_LETTER_EXCHANGE).is_some()
    });
    snapshot.queue(name).is_some_and(|queue| queue.is_running())
        && managed.type_ == QueueType::Quorum
        && !passes_them_on
        && !matches!(managed.role, Role::Wait { rung, .. } if !was_built(names, rung, snapshot))
        && adoption::is_fit(managed, topology, snapshot)
}

/// A queue that exists is pointed at new objects only once they are there.
fn policy(managed: &ManagedQueue, names: &Names, adds_objects: bool, planner: &mut Planner) {
    let (snapshot, name) = (planner.snapshot, &managed.queue.name);
    let is_diverted = managed.policy.definition.text(DEAD_LETTER_EXCHANGE) == Some(&names.unjam_sort());
    let phase = match managed.role {
        _ if !adds_objects || snapshot.queue(name).is_none() => Phase::Policies,
        Role::Parking => Phase::OtherPolicies,
        Role::Wait { .. } if !is_diverted => Phase::Policies,
        _ => Phase::WorkPolicy,
    };
    if planner.policy(phase, &managed.policy) || !snapshot.queue(name).is_some_and(|queue| queue.is_running()) {
        return;
    }
    // The broker retries held dead letters only every three minutes, and a new route does not wake it.
    let holds = adds_objects && snapshot.depth(name).is_some_and(|depth| depth.held > 0);
    let is_skipped = snapshot.policy_of(name).is_none_or(|policy| !policy.rivals_ours());
    if holds || is_skipped {
        planner.steps.add(Phase::WorkPolicy, Step::RefreshPolicy(managed.policy.clone()));
    }
}

fn routes(names: &Names, desired: &Desired, planner: &mut Planner) {
    let snapshot = planner.snapshot;
    let from_ours = desired.exchanges.iter().flat_map(|exchange| snapshot.bindings_from(&exchange.name));
    // A `Q.dlx` that is made anew has no bindings at first, so it hands even an expired message to its alternate,
    // `Q.first`. For that time `Q.first` loses its own binding, so that it parks them rather than retrying them.
    let (lifted, mut stale): (Vec<&BindingState>, Vec<_>) = from_ours
        .filter(|state| names.has_binding(&state.binding))
        .partition(|state| state.binding.source == names.first() && snapshot.exchange(&names.dlx()).is_none());
    for state in lifted {
        planner.steps.add(Phase::Clear, Step::Unbind(state.clone()));
        if desired.bindings.contains(&state.binding) {
            planner.steps.add(Phase::Routes, Step::Bind(state.binding.clone()));
        }
    }
    stale.retain(|state| !desired.bindings.contains(&state.binding));

    // Two bindings that both park can stand side by side, as the broker gives a queue one copy.
    let parks = |binding: &Binding| match binding.destination_type {
        Destination::Queue => binding.destination == names.parked,
        Destination::Exchange => binding.destination == names.park(),
    };
    let would_double = |old: &Binding, new: &Binding| old.same_filter(new) && !(parks(old) && parks(new));
    let has_work_queue = snapshot.queue(&names.queue).is_some();
    for binding in &desired.bindings {
        let returns = binding.destination == names.queue;
        let phase = match binding {
            _ if stale.iter().any(|old| would_double(&old.binding, binding)) => Phase::Reroute,
            _ if returns && !has_work_queue => Phase::Returns,
            _ if returns || parks(binding) => Phase::Exits,
            _ => Phase::Routes,
        };
        planner.binding(phase, binding);
    }
    for old in stale {
        let moves = desired.bindings.iter().any(|binding| would_double(&old.binding, binding));
        planner.steps.add(if moves { Phase::Unroute } else { Phase::Unbind }, Step::Unbind(old.clone()));
    }
}
