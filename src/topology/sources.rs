//! The exchanges that feed a topology. They are shared, so trouble with one does not hold up the ladder or
//! the bindings from the others. Only the removal of old bindings waits.

use super::{
    Binding, BindingState, Claim, Destination, Exchange, ExchangeState, Names, Obstacle, Phase, Snapshot, SourceFault,
    Step, Topology, adoption, hazards,
    objects::ALTERNATE_EXCHANGE,
    planner::Planner,
    render::{Feed, Unroutable},
    routes,
};
use crate::api::{ExchangeType, Trigger};

pub(super) fn plan(topology: &Topology, feeds: &[Feed], planner: &mut Planner) -> Vec<Obstacle> {
    let (snapshot, names) = (planner.snapshot, &topology.names);
    let (mut obstacles, mut wanted, mut is_all_bound) = (Vec::new(), Vec::new(), true);
    for feed in feeds {
        if let Some(obstacle) = unusable(topology, feed, snapshot) {
            obstacles.push(obstacle);
            is_all_bound = false;
            continue;
        }
        if let Some(unroutable) = &feed.unroutable {
            match unkeepable(topology, &feed.name, unroutable, snapshot) {
                Some(obstacle) => obstacles.push(obstacle),
                None => keep_unroutable(unroutable, snapshot.exchange(&feed.name).is_some(), planner),
            }
            obstacles.extend(hazards::of_queue(&unroutable.queue, topology, snapshot));
        }
        feed.exchange.iter().for_each(|exchange| planner.exchange(Phase::Sources, exchange));
        for binding in &feed.bindings {
            match second_route(binding, feed, names, snapshot) {
                Some(obstacle) => {
                    obstacles.push(obstacle);
                    is_all_bound = false;
                }
                None => wanted.push(bind(binding, planner)),
            }
        }
    }

    // `Reject` cannot list retry bindings, yet consumers may still publish through them.
    let serves_old_trigger = |binding: &Binding| {
        topology.trigger == Trigger::Reject
            && binding.destination.starts_with(&names.retry())
            && !doubles_a_feed(binding, feeds, names, snapshot)
    };
    for state in our_bindings(names, snapshot).into_iter().filter(|state| !wanted.contains(&state.binding)) {
        // An old binding may be the only route until the one that replaces it can be made.
        let is_replaced = is_all_bound && !serves_old_trigger(&state.binding);
        if is_replaced
            || ladder_with(&state.binding.source, snapshot)
                .is_some_and(|it| !it.names.gives_copies(&state.binding.source))
        {
            planner.steps.add(Phase::Unbind, Step::Unbind(state.clone()));
        }
    }
    for name in weight_exchanges(names, snapshot) {
        let is_planned = wanted.iter().any(|binding| binding.destination == name);
        if !is_planned && snapshot.bindings_to(Destination::Exchange, name).next().is_none() {
            planner.remove_exchange(name);
        }
    }
    obstacles.extend(beside_unplanned_retries(names, feeds, snapshot));
    obstacles.dedup();
    obstacles
}

/// Makes the missing bindings into a work queue that is under our policy, and nothing else.
pub(super) fn reconnect(topology: &Topology, feeds: &[Feed], planner: &mut Planner) {
    let (snapshot, names) = (planner.snapshot, &topology.names);
    let has_work_queue = snapshot.queue(&names.queue).is_some() || planner.declares(&names.queue);
    let has_end = |binding: &Binding| match binding.destination_type {
        Destination::Queue => has_work_queue,
        Destination::Exchange => snapshot.has_marked_exchange(&binding.destination),
    };
    for feed in feeds.iter().filter(|feed| snapshot.exchange(&feed.name).is_some()) {
        if unusable(topology, feed, snapshot).is_none() {
            for binding in
                feed.bindings.iter().filter(|it| has_end(it) && second_route(it, feed, names, snapshot).is_none())
            {
                bind(binding, planner);
            }
        }
    }
}

/// Returns the binding as it is made.
///
/// A consistent-hash exchange keeps one place on its ring for each destination, and removing any binding to that
/// destination ends it. So each weight gets an exchange of its own, which no other binding leads to.
fn bind(binding: &Binding, planner: &mut Planner) -> Binding {
    let source = planner.snapshot.exchange(&binding.source);
    let is_ring = source.is_some_and(|source| source.exchange.type_ == "x-consistent-hash");
    let made = match binding.routing_key.parse().ok().filter(|_| is_ring) {
        None => binding.clone(),
        Some(weight) => {
            let name = Names::weight(&binding.destination, weight);
            planner.exchange(Phase::Exchanges, &Exchange::ours(&name, ExchangeType::Fanout).internal());
            planner.binding(
                Phase::Returns,
                &Binding { source: name.clone(), routing_key: String::new(), ..binding.clone() },
            );
            Binding { destination: name, ..binding.clone() }.into_exchange()
        }
    };
    planner.binding(Phase::Feeds, &made);
    made
}

pub(super) fn weight_exchanges<'a>(names: &'a Names, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a str> {
    let ours = snapshot.exchanges_under(&names.queue).filter(|exchange| exchange.is_marked());
    ours.map(|exchange| exchange.name.as_str()).filter(|name| names.is_weight(name))
}

/// The bindings that we made from source exchanges.
pub(super) fn our_bindings<'a>(names: &'a Names, snapshot: &'a Snapshot) -> Vec<&'a BindingState> {
    let retry = names.retry();
    let entrances = weight_exchanges(names, snapshot).map(String::from).chain([retry]).collect::<Vec<_>>();
    let inbound = (entrances.iter().flat_map(|name| snapshot.bindings_to(Destination::Exchange, name)))
        .chain(snapshot.bindings_to(Destination::Queue, &names.queue));
    inbound.filter(|state| state.binding.is_marked() && !names.has_exchange(&state.binding.source)).collect()
}

fn second_route(binding: &Binding, feed: &Feed, names: &Names, snapshot: &Snapshot) -> Option<Obstacle> {
    let source = snapshot.exchange(&feed.name).map(|state| &state.exchange).or(feed.exchange.as_ref())?;
    let takes_retries = binding.destination_type == Destination::Exchange;
    takes_retries.then(|| routes::beside(binding, &source.type_, &feed.bindings, names, snapshot))?
}

/// Second routes beside the bindings into `Q.retry` that others made, or that an earlier trigger left.
fn beside_unplanned_retries(names: &Names, feeds: &[Feed], snapshot: &Snapshot) -> Vec<Obstacle> {
    let retry = names.retry();
    let existing = snapshot.bindings_to(Destination::Exchange, &retry).map(|state| &state.binding);
    let unplanned = existing.filter(|binding| !feeds.iter().any(|feed| feed.bindings.contains(binding)));
    let beside = |binding: &Binding| {
        // One of ours that does so is being removed.
        if !binding.is_marked() && doubles_a_feed(binding, feeds, names, snapshot) {
            return Some(Obstacle::SecondRoute(binding.clone()));
        }
        routes::beside(binding, &snapshot.exchange(&binding.source)?.exchange.type_, &[], names, snapshot)
    };
    unplanned.filter_map(beside).collect()
}

/// Whether this binding into `Q.retry` takes messages that the spec sends to the work queue.
fn doubles_a_feed(retries: &Binding, feeds: &[Feed], names: &Names, snapshot: &Snapshot) -> bool {
    let Some(source) = snapshot.exchange(&retries.source) else { return false };
    let planned = feeds.iter().filter(|feed| feed.name == retries.source).flat_map(|feed| &feed.bindings);
    planned.filter(|it| it.destination == names.queue).any(|it| routes::overlap(it, retries, &source.exchange.type_))
}

/// The topology that this exchange is part of.
fn ladder_with<'a>(exchange: &str, snapshot: &'a Snapshot) -> Option<&'a Claim> {
    snapshot.claims().iter().find(|claim| claim.names.has_exchange(exchange))
}

fn unusable(topology: &Topology, feed: &Feed, snapshot: &Snapshot) -> Option<Obstacle> {
    // `keepUnroutable` would give the exchange an alternate, and so change it.
    let is_harmed = |claim: &&Claim| feed.unroutable.is_some() || !claim.names.gives_copies(&feed.name);
    let fault = match ladder_with(&feed.name, snapshot).filter(is_harmed) {
        Some(Claim { owner, names }) => SourceFault::PartOfLadder { owner: owner.clone(), park: names.park() },
        None => mismatch(topology, feed, snapshot.exchange(&feed.name))?,
    };
    Some(Obstacle::Source { exchange: feed.name.clone(), fault })
}

fn mismatch(topology: &Topology, feed: &Feed, existing: Option<&ExchangeState>) -> Option<SourceFault> {
    let actual = match (existing.map(|state| &state.exchange), &feed.exchange) {
        (None, None) => return Some(SourceFault::Missing { vhost: topology.vhost.clone() }),
        (Some(existing), Some(wanted)) if existing.type_ != wanted.type_ => {
            return Some(SourceFault::Type { actual: existing.type_.clone(), wanted: wanted.type_.clone() });
        }
        (Some(exchange), _) | (None, Some(exchange)) => &exchange.type_,
    };
    // The types that plugins add take whatever the user gives. A fanout ignores it.
    let selective = [ExchangeType::Direct, ExchangeType::Topic, ExchangeType::Headers];
    let type_ = selective.into_iter().find(|type_| type_.to_string() == *actual)?;
    let suits = topology.sources.iter().all(|source| source.exchange != feed.name || source.filter.suits(type_));
    (!suits).then_some(SourceFault::NeedsFilter(type_))
}

fn unkeepable(topology: &Topology, source: &str, unroutable: &Unroutable, snapshot: &Snapshot) -> Option<Obstacle> {
    let is_managed =
        snapshot.exchange(&unroutable.exchange.name).is_some() && snapshot.has_binding(&unroutable.binding);
    adoption::of_queue(&unroutable.queue, topology, snapshot, is_managed).into_iter().next().or_else(|| {
        Some(Obstacle::Source { exchange: source.into(), fault: alternate_fault(source, unroutable, snapshot)? })
    })
}

fn alternate_fault(source: &str, unroutable: &Unroutable, snapshot: &Snapshot) -> Option<SourceFault> {
    let kept = &unroutable.exchange;
    if snapshot.exchange(&kept.name).is_some_and(|state| state.exchange.type_ != kept.type_) {
        return Some(SourceFault::UnroutableIsNoFanout);
    }
    let source = snapshot.exchange(source)?;
    let other = source.policy.as_deref().filter(|policy| *policy != unroutable.policy.name);
    let other = other.and_then(|policy| snapshot.policy(policy));
    let alternate = source.exchange.alternate().or_else(|| other?.definition.text(ALTERNATE_EXCHANGE));
    if let Some(alternate) = alternate.filter(|alternate| *alternate != kept.name) {
        return Some(SourceFault::HasAlternate(alternate.into()));
    }
    let other = other?;
    if other.rivals_ours() {
        return Some(SourceFault::OutrankedBy(other.name.clone()));
    }
    // No other key means anything on an exchange.
    other
        .definition
        .keys()
        .any(|key| key.starts_with("federation-"))
        .then(|| SourceFault::FederatedBy(other.name.clone()))
}

fn keep_unroutable(unroutable: &Unroutable, source_exists: bool, planner: &mut Planner) {
    planner.policy(Phase::Policies, &unroutable.queue.policy);
    planner.exchange(Phase::Exchanges, &unroutable.exchange);
    planner.queue(Phase::Queues, &unroutable.queue.queue);
    planner.binding(Phase::Exits, &unroutable.binding);
    planner.policy(if source_exists { Phase::OtherPolicies } else { Phase::Policies }, &unroutable.policy);
}
