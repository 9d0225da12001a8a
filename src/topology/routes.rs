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
            } else if !repeats_ours && Search::new(names, snapshot).leads_back(binding, &Keys::any()) {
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
        !other.same_ends(retries)
            && keys.overlap(&Keys::taken_by(other, type_))
            && (type_ != "headers" || other.may_match_same_headers(retries))
            && Search::new(names, snapshot).leads_back(other, &keys)
    })?;
    Some(Obstacle::SecondRoute(second.clone()))
}

/// Follows bindings and dead-letter exchanges, as a message would.
struct Search<'a> {
    names: &'a Names,
    snapshot: &'a Snapshot,
}

impl<'a> Search<'a> {
    fn new(names: &'a Names, snapshot: &'a Snapshot) -> Self {
        Self { names, snapshot }
    }

    /// Whether a message with one of these keys that takes the binding can reach one of the topology's queues.
    fn leads_back(&self, binding: &Binding, keys: &Keys) -> bool {
        let mut to_visit = vec![(binding.destination_type, binding.destination.clone(), keys.clone())];
        let mut visited = HashSet::new();
        while let Some(place) = to_visit.pop() {
            if !visited.insert(place.clone()) {
                continue;
            }
            match place {
                (Destination::Queue, queue, _) if self.names.has_queue(&queue) => return true,
                (Destination::Queue, queue, keys) => to_visit.extend(self.after_queue(&queue, keys)),
                // The default exchange takes the key for a queue's name.
                (Destination::Exchange, exchange, keys) if exchange.is_empty() => {
                    let queue =
                        keys.literal().or_else(|| keys.matches(&self.names.queue).then(|| self.names.queue.clone()));
                    to_visit.extend(queue.map(|queue| (Destination::Queue, queue, keys)));
                }
                (Destination::Exchange, exchange, keys) => {
                    let type_ = self.snapshot.exchange(&exchange).map_or("", |state| &state.exchange.type_);
                    let bindings = self.snapshot.bindings_from(&exchange).map(|state| &state.binding);
                    let taken = bindings.filter(|next| keys.overlap(&Keys::taken_by(next, type_)));
                    to_visit.extend(taken.map(|next| (next.destination_type, next.destination.clone(), keys.clone())));
                }
            }
        }
        false
    }

    /// Any queue with a dead-letter exchange counts as a wait queue, as a message can bring its own TTL.
    fn after_queue(&self, queue: &str, keys: Keys) -> Option<(Destination, String, Keys)> {
        let settings = self.snapshot.settings(queue);
        let keys = settings.text("dead-letter-routing-key").map_or(keys, |key| Keys::exactly(&key));
        Some((Destination::Exchange, settings.text(DEAD_LETTER_EXCHANGE)?, keys))
    }
}
