//! The delays of a work queue's hand-built wait queues, and the trigger that their wiring implies.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{
    Draft, bindings,
    draft::some_of,
    wiring::{Kind, Wiring},
    words::Hints,
};
use crate::{
    api::{DurationText, Millis, Trigger, rules},
    topology::{Binding, Keys, RETRY_COUNT},
};

/// With one wait queue, the number of retries is in the consumer's code. This many is the default of a spec too.
const ASSUMED_RETRIES: usize = 3;

/// One way through wait queues, back to a work queue.
#[derive(Clone)]
struct Way<'a> {
    /// The first wait queue on it.
    queue: &'a str,
    /// `None` if each message brings its own.
    delay: Option<u64>,
    /// What consumers publish through. `None` for a rejection, and for the default exchange.
    binding: Option<&'a Binding>,
    /// Other work queues get their retries this way too.
    is_shared: bool,
}

pub(super) struct Retries<'a> {
    wiring: &'a Wiring<'a>,
    /// The ways that only a publish can take, by the work queue that they lead to.
    republished: HashMap<&'a str, Vec<Way<'a>>>,
}

impl<'a> Retries<'a> {
    pub fn find(wiring: &'a Wiring<'a>) -> Self {
        let mut retries = Self { wiring, republished: HashMap::new() };
        for (&queue, node) in wiring.nodes.iter().filter(|(_, node)| node.kind == Kind::Wait) {
            // Celery and NServiceBus build any delay from a cascade of wait queues. That is no list of retries.
            let is_cascade = node.targets.iter().filter(|next| wiring.nodes[*next].kind == Kind::Wait).count() > 1;
            if node.origins.is_empty() && !is_cascade {
                let bindings = wiring.bindings_to(queue);
                bindings.iter().for_each(|binding| retries.add(queue, Some(binding)));
                if bindings.is_empty() {
                    retries.add(queue, None);
                }
            }
        }
        retries
    }

    fn add(&mut self, queue: &'a str, binding: Option<&'a Binding>) {
        let wiring = self.wiring;
        let keys = binding.map_or_else(|| Keys::exactly(queue), |binding| wiring.keys_of(binding));
        let mut ends = self.ends(queue, keys.clone(), None);
        if wiring.returns_by_name(queue) {
            let named = wiring.nodes.iter().filter(|(name, node)| node.kind == Kind::Work && keys.matches(name));
            ends.extend(named.map(|(name, _)| (*name, wiring.nodes[queue].ttl)));
        }
        // `orders.retry` is for `orders`, even if its messages reach other subscribers too.
        if let Some(namesake) = ends.keys().copied().filter(|end| queue.contains(end)).max_by_key(|end| end.len()) {
            ends.retain(|end, _| *end == namesake);
        }
        for (end, &delay) in &ends {
            self.republished.entry(end).or_default().push(Way { queue, delay, binding, is_shared: ends.len() > 1 });
        }
    }

    /// The work queues that a message reaches from this wait queue, each with the whole of its wait.
    fn ends(&self, queue: &'a str, keys: Keys, home: Option<&str>) -> BTreeMap<&'a str, Option<u64>> {
        let (mut to_visit, mut visited, mut ends) = (vec![(queue, keys, Some(0u64))], HashSet::new(), BTreeMap::new());
        while let Some((queue, keys, waited)) = to_visit.pop() {
            let node = &self.wiring.nodes[queue];
            match node.kind {
                Kind::Work => _ = ends.insert(queue, waited),
                Kind::Wait if visited.insert(queue) => {
                    let waited = waited.zip(node.ttl).map(|(so_far, here)| so_far.saturating_add(here));
                    let next = self.wiring.after(queue, &keys, home).into_iter();
                    to_visit.extend(next.map(|(queue, keys)| (queue, keys, waited)));
                }
                _ => {}
            }
        }
        ends
    }

    /// The ways that a rejected message takes.
    fn rejected(&self, work: &str) -> Vec<Way<'a>> {
        let nodes = &self.wiring.nodes;
        let first = nodes[work].keys.iter().flat_map(|keys| self.wiring.after(work, keys, None));
        let way = |(queue, keys): (&'a str, Keys)| {
            let delay = *self.ends(queue, keys, Some(work)).get(work)?;
            Some(Way { queue, delay, binding: None, is_shared: nodes[queue].origins.len() > 1 })
        };
        first.filter(|(queue, _)| nodes[queue].kind == Kind::Wait).filter_map(way).collect()
    }

    pub fn fill(&self, draft: &mut Draft) {
        let names = draft.names();
        let rejected = self.rejected(&names.queue);
        let republished = self.republished.get(names.queue.as_str()).map_or(&[][..], Vec::as_slice);
        if !rejected.is_empty() {
            draft.note(format!(
                "A rejected message comes back through {}, so the trigger is Reject.",
                listed(&rejected)
            ));
            set_delays(draft, &rejected);
            if !republished.is_empty() {
                draft.note(format!("{} also leads here. Have consumers reject in its place.", listed(republished)));
            }
        } else if !republished.is_empty() {
            draft.spec.retry.trigger = Trigger::Republish;
            let waits = listed(republished);
            draft.note(format!("Only a publish reaches {waits}, so the trigger is Republish. A rejection parks."));
            set_delays(draft, republished);
            self.bind(draft, republished);
        } else {
            draft.spec.retry.delays = Some(Vec::new());
            draft.note("No retry route was found, so the first failure parks. For retries, fill in retry.delays.");
        }
        self.note_dead_letters(draft, &rejected);
    }

    fn bind(&self, draft: &mut Draft, ways: &[Way<'a>]) {
        let names = draft.names();
        let feeds = self.wiring.bindings_to(&names.queue);
        let is_usable = |binding: &&Binding| {
            let keys = self.wiring.keys_of(binding);
            let takes_new_messages = |feed: &&Binding| {
                feed.source == binding.source
                    && keys.overlap(&self.wiring.keys_of(feed))
                    && feed.may_match_same_headers(binding)
            };
            !names.has_exchange(&binding.source) && !feeds.iter().any(takes_new_messages)
        };
        let own = |way: &Way<'a>| way.binding.filter(|_| !way.is_shared).filter(is_usable);
        let (specs, left_out) = bindings::express(draft, self.wiring.snapshot, ways.iter().filter_map(own));
        let is_all_bound = left_out.is_empty() && ways.iter().all(|way| own(way).is_some());
        if !specs.is_empty() {
            draft.note("`kubectl retry migrate` cuts the old routes of retry.bindings. Retries keep the key they are sent with.");
        }
        draft.spec.retry.bindings = specs;
        if !is_all_bound {
            draft.note(format!(
                "Not every old way in can be taken over. Publish retries to exchange {:?}.",
                names.retry()
            ));
        }
        draft.note(format!("Consumers must send {RETRY_COUNT} as an integer from 1 up, or the message is parked."));
        if ways.iter().any(|way| !way.queue.to_lowercase().contains("retr")) {
            draft.note("If those queues delay new messages, and not retries, remove retry.trigger and retry.bindings.");
        }
    }

    fn note_dead_letters(&self, draft: &mut Draft, rejected: &[Way]) {
        let (names, nodes) = (draft.names(), &self.wiring.nodes);
        let (node, parked) = (&nodes[names.queue.as_str()], &names.parked);
        let is_elsewhere = |target: &&str| *target != names.queue && rejected.iter().all(|way| way.queue != *target);
        let targets: Vec<&str> = node.targets.iter().copied().filter(is_elsewhere).collect();
        match &node.dead_letter_exchange {
            None => draft.note(format!("Rejected messages are dropped today. They will be kept in {parked:?}.")),
            Some(exchange) if node.targets.is_empty() => draft.note(format!(
                "No route was found for its dead letters from exchange {exchange:?}. They will be kept in {parked:?}."
            )),
            Some(_) if targets.is_empty() => {}
            Some(_) => draft.note(format!(
                "Dead letters will go to {parked:?}, no longer to {}. `kubectl retry migrate` brings the old ones.",
                some_of(targets.iter().copied())
            )),
        }
        let is_read = |target: &&str| nodes[target].has_consumers || nodes[target].kind == Kind::Work;
        if targets.iter().any(is_read) {
            let read = some_of(targets.into_iter().filter(is_read));
            draft.note(format!(
                "Whatever consumes {read} gets no more of them. For copies, bind it to {:?}.",
                names.park()
            ));
        }
    }
}

/// Whether the binding exists only to bring messages back from a wait queue.
pub(super) fn is_way_back(binding: &Binding, wiring: &Wiring) -> bool {
    let mut origins = wiring.nodes[binding.destination.as_str()].origins.iter().map(|name| &wiring.nodes[name]);
    Hints::of(&binding.source) != Hints::default()
        && origins.any(|node| node.kind == Kind::Wait && node.dead_letter_exchange.as_ref() == Some(&binding.source))
}

fn listed(ways: &[Way]) -> String {
    some_of(ways.iter().map(|way| way.queue).collect::<BTreeSet<_>>())
}

fn set_delays(draft: &mut Draft, ways: &[Way]) {
    let count_of = |way: &Way| way.binding?.arguments.get(RETRY_COUNT)?.as_u64();
    let rungs: BTreeSet<_> = ways.iter().map(|way| (count_of(way).unwrap_or(u64::MAX), way.delay, way.queue)).collect();
    let mut delays: Vec<Millis> = rungs.iter().filter_map(|(_, delay, _)| delay.map(Millis)).collect();
    if delays.len() < rungs.len() {
        let untimed: Vec<Way> = ways.iter().filter(|way| way.delay.is_none()).cloned().collect();
        draft.note(format!(
            "{} has no TTL, so its delays are in the consumer's code. Set retry.delays.",
            listed(&untimed)
        ));
    }
    match delays[..] {
        [] => return,
        [only] if ways.iter().all(|way| count_of(way).is_none()) => {
            delays = vec![only; ASSUMED_RETRIES];
            draft.note(format!(
                "The broker does not know how often you retry: {ASSUMED_RETRIES} times is a guess. Then it parks."
            ));
        }
        _ => draft.note("Each wait queue is taken to be one retry. After the last, a message is parked."),
    }
    if delays.len() > rules::MAX_RETRIES || delays.iter().any(|delay| *delay > Millis::MAX) {
        draft.note(format!(
            "The delays are cut to the limits: {} of them, each up to {}.",
            rules::MAX_RETRIES,
            Millis::MAX
        ));
    }
    let text = |delay: Millis| DurationText::Text(delay.min(Millis::MAX).to_string());
    draft.spec.retry.delays = Some(delays.into_iter().take(rules::MAX_RETRIES).map(text).collect());
}
