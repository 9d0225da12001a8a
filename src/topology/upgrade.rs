//! Bringing a ladder that an earlier release built up to this release's layout.
//!
//! An ordinary plan adds the fallback policies, and parks through `Q.park`. What remains is to replace the exchanges
//! that cannot be changed in place.

use super::{
    Claim, Desired, Destination, Exchange, Names, Phase, Role, Snapshot, Step, claim::LAYOUT, planner::Planner,
};

pub(super) fn is_due(names: &Names, snapshot: &Snapshot) -> bool {
    snapshot.exchange(&names.claim()).is_some_and(|state| Claim::layout(&state.exchange) < LAYOUT)
}

/// Call it only when the ladder needs no other step.
pub(super) fn plan(claim: &Claim, desired: &Desired, planner: &mut Planner) {
    let (snapshot, names) = (planner.snapshot, &claim.names);
    let mut is_complete = true;
    for exchange in internal_ways_back(names, desired, snapshot).filter(|it| !is_used_by_others(it, names, snapshot)) {
        is_complete = false;
        let feeds_it = |role| matches!(role, Role::Wait { rung, .. } if names.back(rung) == exchange.name);
        let wait = desired.queues.iter().find(|managed| feeds_it(managed.role));
        // While the exchange is gone, the wait queue must hold what expires.
        if wait.is_some_and(|wait| !snapshot.settings(&wait.queue.name).is_at_least_once()) {
            continue;
        }
        planner.replace_exchange(exchange);
        for binding in desired.bindings.iter().filter(|binding| binding.source == exchange.name) {
            planner.steps.add(Phase::Exits, Step::Bind(binding.clone()));
        }
        if let Some(wait) = wait.filter(|wait| snapshot.queue(&wait.queue.name).is_some_and(|it| !it.looks_empty())) {
            planner.steps.add(Phase::WorkPolicy, Step::RefreshPolicy(wait.policy.clone()));
        }
    }
    if is_complete && is_due(names, snapshot) {
        planner.replace_exchange(&claim.exchange());
    }
}

/// One for each exchange that stays as it is, since deleting it would delete somebody's binding.
pub(super) fn warnings(names: &Names, desired: &Desired, snapshot: &Snapshot) -> Vec<String> {
    let kept = internal_ways_back(names, desired, snapshot).filter(|it| is_used_by_others(it, names, snapshot));
    kept.map(|exchange| {
        format!(
            "Exchange {:?} refuses publishes, so a consumer that republishes to it, as Celery does, loses the message. \
             It is replaced once it has no bindings but ours. Delete the others, and make them again afterwards.",
            exchange.name
        )
    })
    .collect()
}

fn internal_ways_back<'a>(
    names: &'a Names,
    desired: &'a Desired,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = &'a Exchange> {
    let is_internal = |name: &str| snapshot.exchange(name).is_some_and(|state| state.exchange.internal);
    desired
        .exchanges
        .iter()
        .filter(move |exchange| names.back_rung(&exchange.name).is_some() && is_internal(&exchange.name))
}

fn is_used_by_others(exchange: &Exchange, names: &Names, snapshot: &Snapshot) -> bool {
    let name = &exchange.name;
    let mut bindings = snapshot.bindings_from(name).chain(snapshot.bindings_to(Destination::Exchange, name));
    bindings.any(|state| !names.has_binding(&state.binding))
}
