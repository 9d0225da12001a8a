//! Checks that a failed message has exactly one route, counting the bindings that others made.

use std::collections::HashSet;

use super::{
    Binding, Desired, Destination, Names, Obstacle, Snapshot, objects::DEAD_LETTER_EXCHANGE, routing_key::Keys,
};

/// Other people's bindings from the ladder's own exchanges.
pub(super) fn from_ladder(names: &Names, desired: &Desired, snapshot: &Snapshot) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    for exchange in &desired.exchanges {
        let bindings = snapshot.bindings_from(&exchange.name).map(|state| &state.binding);
        for binding in bindings.filter(|binding| !names.has_binding(binding)) {
            // The broker gives a queue one copy, however many bindings lead to it.
            let repeats_ours = desired.bindings.iter().any(|ours| ours.same_ends(binding));
            // An alternate exchange gets only what matches no binding at all.
            if exchange.alternate().is_some() {
                obstacles.push(Obstacle::Diversion { binding: binding.clone(), park: names.park() });
            } else if !repeats_ours && leads_back(binding, &Keys::any(), names, snapshot) {
                obstacles.push(Obstacle::SecondRoute(binding.clone()));
            }
        }
    }
    obstacles
}

/// `retries` leads from an exchange of this type to `Q.retry`. Finds another binding of that exchange, on the broker
/// or among `planned`, that takes the same messages back into the ladder.
pub(super) fn beside<'a>(
    retries: &Binding,
    type_: &str,
    planned: &'a [Binding],
    names: &'a Names,
    snapshot: &'a Snapshot,
) -> Option<Obstacle> {
    let keys = Keys::taken_by(retries, type_);
    // Those that we made and no longer plan are about to go.
    let existing = snapshot.bindings_from(&retries.source).map(|state| &state.binding);
    let mut others = existing.filter(|other| !names.has_binding(other)).chain(planned);
    let second = others.find(|other| {
        !other.same_ends(retries) && overlap(other, retries, type_) && leads_back(other, &keys, names, snapshot)
    })?;
    Some(Obstacle::SecondRoute(second.clone()))
}

/// Whether one message can take both bindings of an exchange of this type.
pub(super) fn overlap(a: &Binding, b: &Binding, type_: &str) -> bool {
    Keys::taken_by(a, type_).overlap(&Keys::taken_by(b, type_)) && (type_ != "headers" || a.may_match_same_headers(b))
}

/// Whether a message with one of these keys that takes the binding can reach one of the topology's queues. Any queue
/// with a dead-letter exchange counts as a wait queue, as a message can bring its own TTL.
fn leads_back(binding: &Binding, keys: &Keys, names: &Names, snapshot: &Snapshot) -> bool {
    let search = Search { snapshot, home: Some(&names.queue) };
    let first = search.queues(binding.destination_type, &binding.destination, keys);
    let mut to_visit: Vec<_> = first.into_iter().map(|queue| (queue, keys.clone())).collect();
    let mut visited = HashSet::new();
    while let Some((queue, keys)) = to_visit.pop() {
        if names.has_queue(&queue) {
            return true;
        }
        if visited.insert((queue.clone(), keys.clone())) {
            to_visit.extend(search.after_queue(&queue, &keys));
        }
    }
    false
}

/// Follows bindings and dead-letter exchanges, as a message would.
pub(super) struct Search<'a> {
    pub snapshot: &'a Snapshot,
    /// The default exchange takes the key for a queue's name. Where many keys are possible, this queue is tried.
    pub home: Option<&'a str>,
}

impl Search<'_> {
    /// The queues that a message with one of these keys can reach from there, before it dies in any.
    pub fn queues(&self, kind: Destination, name: &str, keys: &Keys) -> Vec<String> {
        let (mut to_visit, mut visited, mut queues) = (vec![(kind, name)], HashSet::new(), Vec::new());
        while let Some(place) = to_visit.pop() {
            match place {
                _ if !visited.insert(place) => {}
                (Destination::Queue, queue) => queues.push(queue.into()),
                (Destination::Exchange, "") => {
                    let home = || self.home.filter(|home| keys.matches(home)).map(String::from);
                    queues.extend(keys.literal().or_else(home));
                }
                (Destination::Exchange, exchange) => {
                    let taken = self.bindings_taking(exchange, keys);
                    let alternate = self.snapshot.exchange(exchange).and_then(|state| state.exchange.alternate());
                    to_visit.extend(alternate.filter(|_| taken.is_empty()).map(|name| (Destination::Exchange, name)));
                    to_visit.extend(taken.iter().map(|next| (next.destination_type, next.destination.as_str())));
                }
            }
        }
        queues
    }

    fn bindings_taking(&self, exchange: &str, keys: &Keys) -> Vec<&Binding> {
        let type_ = self.snapshot.routing_type(exchange);
        let starts = if matches!(type_, "direct" | "topic") { keys.starts_of_overlaps() } else { vec![String::new()] };
        let near = starts.iter().flat_map(|start| self.snapshot.bindings_by_key(exchange, start));
        near.map(|state| &state.binding).filter(|next| keys.overlap(&Keys::taken_by(next, type_))).collect()
    }

    /// The queues that a message with one of these keys can reach when it dies in this one, each with its keys there.
    pub fn after_queue(&self, queue: &str, keys: &Keys) -> Vec<(String, Keys)> {
        let settings = self.snapshot.settings(queue);
        let Some(exchange) = settings.text(DEAD_LETTER_EXCHANGE) else { return Vec::new() };
        let keys = settings.text("dead-letter-routing-key").map_or_else(|| keys.clone(), |key| Keys::exactly(&key));
        self.queues(Destination::Exchange, &exchange, &keys).into_iter().map(|queue| (queue, keys.clone())).collect()
    }
}
