//! The steps from what a vhost holds to what a topology needs.

use super::{
    Binding, Claim, Desired, Destination, Detour, ManagedQueue, Names, Obstacle, Owner, Phase, Policy, Snapshot,
    Standing, Step, Steps, Topology, adoption, displacement, fallback, hazards, ladder, leftovers::Leftovers, losses,
    nacks, objects::DEAD_LETTER_EXCHANGE, planner::Planner, render::render_with, routes, sources, unlisted, upgrade,
    warnings,
};
use crate::api::{Problem, QueueType};

#[derive(Debug, Default)]
pub struct Plan {
    pub steps: Steps,
    pub purpose: Purpose,
    /// What keeps the topology from being Ready, even once the steps are done.
    pub obstacles: Vec<Obstacle>,
    /// The obstacles keep the spec from being carried out. A topology in use still gets back what keeps it from
    /// dropping messages: the policies of its queues, and the bindings that feed it.
    pub is_refused: bool,
    /// The ladder itself needs no step, and nothing weakens it.
    pub is_sound: bool,
    pub warnings: Vec<String>,
    /// What becomes of other people's settings as the topology is created or adopted.
    pub notices: Vec<String>,
    /// If the steps are a repair, why messages may have been lost before it.
    pub losses: Vec<String>,
    /// The topology's queues, the draining ones too.
    pub queues: Vec<ManagedQueue>,
    pub draining: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Purpose {
    /// The topology is not ours yet, and has no work queue.
    Create,
    /// It is not ours yet, and its work queue exists.
    Adopt,
    /// The spec was edited, or the broker has drifted from it.
    #[default]
    Converge,
    /// The spec cannot be carried out, and what was in place has drifted.
    Protect,
    /// This release, or this broker, calls for something that the earlier one did not.
    Upgrade,
    /// Sending on messages that are stuck, and clearing up after that.
    Unstick,
}

/// The plan for a topology that has not been watched, so no queue is known to have stayed empty, or to be jammed.
pub fn plan(topology: &Topology, owner: &Owner, standing: &Standing, snapshot: &Snapshot) -> Plan {
    let detour = Detour::find(&topology.names, snapshot);
    plan_with(topology, owner, standing, snapshot, Known { detour, failure: None, has_drained: &mut |_| false })
}

/// What one snapshot cannot tell.
pub(super) struct Known<'a> {
    pub detour: Option<Detour>,
    /// A step that cannot be carried out, and why.
    pub failure: Option<&'a (Step, Problem)>,
    /// Asked about each queue that is no longer needed. It answers whether the queue is proven empty.
    pub has_drained: &'a mut dyn FnMut(&str) -> bool,
}

pub(super) fn plan_with(
    topology: &Topology,
    owner: &Owner,
    standing: &Standing,
    snapshot: &Snapshot,
    Known { detour, failure, has_drained }: Known,
) -> Plan {
    if let Standing::Taken { problem, .. } = standing {
        return Plan { obstacles: vec![Obstacle::Owned(problem.clone())], is_refused: true, ..Plan::default() };
    }
    let (names, is_ours, detour) = (&topology.names, *standing == Standing::Ours, detour.as_ref());
    let claim = Claim { owner: owner.clone(), names: names.clone() };
    let mut leftovers = Leftovers::find(topology, snapshot);
    // A message from a removed rung can sit in the work queue long after that rung's wait queue has gone.
    let mut unused_ways_back = Vec::new();
    if leftovers.serve_only_the_work_queue() && has_drained(&names.queue) {
        leftovers.removed_rungs.clear();
        unused_ways_back.append(&mut leftovers.ways_back);
    }
    let mut desired = render_with(topology, &leftovers);
    nacks::slow_down(desired.work_queue_mut(), names, snapshot);
    desired.exchanges.insert(0, claim.exchange());

    let mut planner = Planner::new(snapshot);
    if snapshot.is_migrating(names) {
        if is_ours {
            protect(topology, &desired, &mut planner);
        }
        let obstacles = vec![Obstacle::Migrating(names.queue.clone())];
        return Plan { steps: planner.steps, obstacles, is_refused: true, queues: desired.queues, ..Plan::default() };
    }
    let mut hazards = find_hazards(topology, &desired, snapshot);
    let mut obstacles = adoption::obstacles(topology, &desired, snapshot, is_ours);
    if *standing == Standing::Unclaimed {
        // Messages are not led into a ladder that is known to be unsafe. One in use is still repaired.
        obstacles.append(&mut hazards);
    }
    if let Some(problem) = &snapshot.unlisted_bindings {
        obstacles.insert(0, Obstacle::UnlistedBindings(problem.clone()));
        if is_ours {
            unlisted::repair(topology, &desired, &mut planner);
        }
    }
    obstacles.extend(failure.map(|(_, problem)| Obstacle::Failed(problem.clone())));
    if !obstacles.is_empty() {
        // All are named at once, so that one round of changes can clear them.
        obstacles.append(&mut hazards);
        obstacles.extend(sources::plan(topology, &desired.feeds, &mut Planner::new(snapshot)));
        if is_ours {
            protect(topology, &desired, &mut planner);
            planner.steps.retain(|step| failure.is_none_or(|(failed, _)| step != failed));
        }
        let losses = losses::find(topology, &desired, &planner.steps, snapshot);
        return Plan {
            steps: planner.steps,
            purpose: Purpose::Protect,
            obstacles,
            is_refused: true,
            losses,
            queues: desired.queues,
            ..Plan::default()
        };
    }

    if *standing == Standing::Retained {
        planner.replace_exchange(&desired.exchanges.remove(0));
    }
    let purpose = purpose(topology, &desired, is_ours, detour, snapshot);
    detour.iter().for_each(|detour| detour.build(names, &mut desired, &mut planner));
    ladder::plan(topology, &desired, is_ours, &mut planner);
    fallbacks(names, &desired, &leftovers, detour, &mut planner);
    let is_sound = planner.steps.is_empty() && hazards.is_empty();
    let mut obstacles = hazards;
    obstacles.extend(sources::plan(topology, &desired.feeds, &mut planner));
    obstacles.extend(first_that_is_down(&desired.queues, snapshot));

    let draining: Vec<String> = leftovers.draining.iter().map(|(rung, _)| names.wait(*rung)).collect();
    // Only the queue goes now. Its policy follows once it is seen to be gone.
    for queue in draining.iter().filter(|queue| is_sound && !snapshot.is_bound(queue) && has_drained(queue)) {
        planner.steps.add(Phase::DeleteQueues, Step::DeleteEmptyQueue(queue.clone()));
    }
    leftovers.drained.iter().for_each(|rung| planner.remove_policy(Names::policy(&names.wait(*rung))));
    unused_ways_back.iter().for_each(|rung| planner.remove_exchange(&names.back(*rung)));
    if let Some(detour) = detour.filter(|_| is_sound) {
        detour.remove(names, &mut *has_drained, &mut planner);
    }

    let losses = losses::find(topology, &desired, &planner.steps, snapshot);
    let is_complete = planner.steps.is_empty();
    if is_complete && detour.is_none() {
        upgrade::plan(&claim, &desired, &mut planner);
    }
    let purpose = if is_complete && !planner.steps.is_empty() { Purpose::Upgrade } else { purpose };
    Plan {
        purpose,
        steps: planner.steps,
        obstacles,
        is_refused: false,
        is_sound,
        notices: if is_ours { Vec::new() } else { displacement::notices(desired.work_queue(), topology, snapshot) },
        warnings: [warnings::find(topology, &desired, snapshot), upgrade::warnings(names, &desired, snapshot)].concat(),
        losses,
        queues: desired.queues,
        draining,
    }
}

fn find_hazards(topology: &Topology, desired: &Desired, snapshot: &Snapshot) -> Vec<Obstacle> {
    // The work queue first, as a long message loses its end.
    let of_queues = desired.queues.iter().rev().flat_map(|managed| hazards::of_queue(managed, topology, snapshot));
    of_queues.chain(routes::from_ladder(&topology.names, desired, snapshot)).collect()
}

fn purpose(
    topology: &Topology,
    desired: &Desired,
    is_ours: bool,
    detour: Option<&Detour>,
    snapshot: &Snapshot,
) -> Purpose {
    let (names, work) = (&topology.names, &desired.work_queue().policy);
    let lacks_fallback = upgrade::is_due(names, snapshot) && snapshot.policy(&names.hold_policy()).is_none();
    let parks_directly = snapshot.bindings_from(&names.dlx()).any(|state| {
        let Binding { destination, destination_type, .. } = &state.binding;
        state.binding.is_marked() && *destination == names.parked && *destination_type == Destination::Queue
    });
    let changes_only_nacks = snapshot
        .policy(&work.name)
        .is_some_and(|old| old != work && (nacks::slowed(old) == *work || nacks::slowed(work) == *old));
    match snapshot.queue(&names.queue) {
        None if !is_ours => Purpose::Create,
        Some(_) if !is_ours => Purpose::Adopt,
        _ if lacks_fallback || parks_directly || changes_only_nacks => Purpose::Upgrade,
        _ if detour.is_some() => Purpose::Unstick,
        _ => Purpose::Converge,
    }
}

fn fallbacks(names: &Names, desired: &Desired, leftovers: &Leftovers, detour: Option<&Detour>, planner: &mut Planner) {
    let snapshot = planner.snapshot;
    let mut queues = quorum_queues(desired.queues.iter());
    let mut gone: Vec<String> = leftovers.drained.iter().map(|rung| names.wait(*rung)).collect();
    if let Some(detour) = detour {
        let has_queue = detour.diverted.is_some() || Detour::has_queue(names, snapshot);
        if has_queue { &mut queues } else { &mut gone }.push(names.unjam());
    }
    // A queue that is being adopted keeps its old policy until the ladder is there.
    let is_adopted = |managed: &ManagedQueue| {
        snapshot.queue(&managed.queue.name).is_some()
            && snapshot.policy(&managed.policy.name).is_none()
            && snapshot.policy(&names.hold_policy()).is_none()
    };
    let phase = if desired.queues.iter().any(is_adopted) { Phase::Fallback } else { Phase::Policies };
    // Merely dropping the queues that have gone is part of clearing up after them.
    let was_wider = snapshot.policy(&names.hold_policy()) == Some(&hold(names, &[queues.clone(), gone].concat()));
    planner.policy(if was_wider { Phase::DeletePolicies } else { phase }, &hold(names, &queues));
    for policy in desired.fallbacks.iter().filter(|policy| policy.name != names.hold_policy()) {
        planner.policy(phase, policy);
    }
}

fn quorum_queues<'a>(queues: impl Iterator<Item = &'a ManagedQueue>) -> Vec<String> {
    queues.filter(|managed| managed.type_ == QueueType::Quorum).map(|managed| managed.queue.name.clone()).collect()
}

fn hold(names: &Names, queues: &[String]) -> Policy {
    fallback::hold(names, queues.iter().map(String::as_str))
}

/// The steps that a topology in use gets in spite of an obstacle.
fn protect(topology: &Topology, desired: &Desired, planner: &mut Planner) {
    let (snapshot, names) = (planner.snapshot, &topology.names);
    let mut under_ours = Vec::new();
    for managed in desired.queues.iter().filter(|managed| adoption::is_fit(managed, topology, snapshot)) {
        // Under its fallback a classic queue parks. Under its own policy it would drop what has no exchange to go to.
        let has_exchange =
            managed.policy.definition.text(DEAD_LETTER_EXCHANGE).is_some_and(|it| snapshot.has_marked_exchange(it));
        let is_parking = snapshot.policy_of(&managed.queue.name).is_some_and(|it| it.name == names.park_policy());
        if (is_parking && has_exchange) || ladder::lacks_its_policy(managed, topology, snapshot) {
            planner.policy(Phase::Policies, &managed.policy);
        } else if !is_parking && snapshot.policy(&managed.policy.name).is_none() {
            continue;
        }
        under_ours.push(managed);
    }
    let queues = quorum_queues(under_ours.iter().copied());
    if !queues.is_empty() && snapshot.policy(&names.hold_policy()).is_none() {
        planner.policy(Phase::Policies, &hold(names, &queues));
    }
    if under_ours.contains(&desired.work_queue()) {
        if topology.queue_type == QueueType::Classic {
            planner.policy(Phase::Policies, &fallback::park(names));
        }
        // A migration has diverted them.
        if !snapshot.is_migrating(names) {
            sources::reconnect(topology, &desired.feeds, planner);
        }
    }
}

fn first_that_is_down(queues: &[ManagedQueue], snapshot: &Snapshot) -> Option<Obstacle> {
    let mut states = queues.iter().filter_map(|managed| snapshot.queue(&managed.queue.name));
    let down = states.find(|queue| !queue.is_running())?;
    Some(Obstacle::QueueDown { queue: down.name.clone(), state: down.state.clone() })
}
