//! Which queues of a vhost do work, which only delay messages, and which keep dead letters.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::words::{Hints, before_failure_word};
use crate::topology::{
    Binding, Destination, Keys, Snapshot,
    objects::{DEAD_LETTER_EXCHANGE, MESSAGE_TTL},
    routes::Search,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Work,
    Wait,
    DeadLetters,
}

pub(super) struct Node<'a> {
    pub kind: Kind,
    pub ttl: Option<u64>,
    pub has_consumers: bool,
    pub dead_letter_exchange: Option<String>,
    /// The keys that its messages can have.
    pub keys: Vec<Keys>,
    /// The queues that its dead letters reach.
    pub targets: BTreeSet<&'a str>,
    /// The other queues whose dead letters reach it.
    pub origins: BTreeSet<&'a str>,
    /// Its dead letters go to whichever queue their key names.
    returns_by_name: bool,
    /// It is bound to an exchange that no queue dead-letters to, so applications publish to it.
    is_published_to: bool,
    hints: Hints,
}

pub(super) struct Wiring<'a> {
    pub snapshot: &'a Snapshot,
    pub nodes: BTreeMap<&'a str, Node<'a>>,
    /// How many queues dead-letter to each exchange.
    pub dead_letter_exchanges: HashMap<String, usize>,
}

impl<'a> Wiring<'a> {
    /// The queues in `named` are work queues, whatever they look like.
    pub fn read(snapshot: &'a Snapshot, named: &HashSet<&str>) -> Self {
        let mut wiring = Self { snapshot, nodes: BTreeMap::new(), dead_letter_exchanges: HashMap::new() };
        wiring.add_nodes();
        wiring.follow_dead_letters();
        // Wait queues first, as what they send a queue does not make it a dead-letter queue.
        wiring.mark(Kind::Wait, named, Self::waits);
        wiring.mark(Kind::DeadLetters, named, Self::keeps_dead_letters);
        wiring
    }

    pub fn bindings_to(&self, queue: &str) -> Vec<&'a Binding> {
        self.snapshot.bindings_to(Destination::Queue, queue).map(|state| &state.binding).collect()
    }

    pub fn keys_of(&self, binding: &Binding) -> Keys {
        Keys::taken_by(binding, self.snapshot.routing_type(&binding.source))
    }

    /// Where a message with these keys goes when it dies in `queue`. See `Search` for `home`.
    pub fn after(&self, queue: &str, keys: &Keys, home: Option<&str>) -> Vec<(&'a str, Keys)> {
        let reached = Search { snapshot: self.snapshot, home }.after_queue(queue, keys).into_iter();
        reached.filter_map(|(name, keys)| Some((self.snapshot.queue(&name)?.name.as_str(), keys))).collect()
    }

    pub fn returns_by_name(&self, queue: &str) -> bool {
        self.nodes[queue].returns_by_name
    }

    fn add_nodes(&mut self) {
        let exchange_of = |queue: &str| self.snapshot.settings(queue).text(DEAD_LETTER_EXCHANGE);
        for exchange in self.snapshot.all_queues().filter_map(|state| exchange_of(&state.name)) {
            *self.dead_letter_exchanges.entry(exchange).or_default() += 1;
        }
        for state in self.snapshot.all_queues() {
            let (settings, bindings) = (self.snapshot.settings(&state.name), self.bindings_to(&state.name));
            let mut keys: Vec<Keys> = bindings.iter().map(|binding| self.keys_of(binding)).collect();
            if keys.is_empty() {
                keys.push(Keys::exactly(&state.name));
            }
            let dead_letter_exchange = settings.text(DEAD_LETTER_EXCHANGE);
            let node = Node {
                kind: Kind::Work,
                ttl: settings.number(MESSAGE_TTL),
                has_consumers: state.consumers.is_some_and(|count| count > 0),
                returns_by_name: dead_letter_exchange.as_deref() == Some("")
                    && settings.get("dead-letter-routing-key").is_none()
                    && keys.iter().any(|keys| keys.literal().is_none()),
                is_published_to: bindings.iter().any(|it| !self.dead_letter_exchanges.contains_key(&it.source)),
                hints: Hints::of(&state.name),
                targets: BTreeSet::new(),
                origins: BTreeSet::new(),
                dead_letter_exchange,
                keys,
            };
            self.nodes.insert(&state.name, node);
        }
    }

    /// A queue that is bound for any key comes last: if dead letters feed it, it gets only the keys that they have.
    fn follow_dead_letters(&mut self) {
        let takes_any_key = |queue: &&str| self.nodes[queue].keys.contains(&Keys::any());
        let (open, selective): (Vec<&str>, Vec<&str>) = self.nodes.keys().copied().partition(takes_any_key);
        let mut arriving: HashMap<&str, HashSet<Keys>> = open.iter().map(|queue| (*queue, HashSet::new())).collect();
        for queue in selective.into_iter().chain(open) {
            let node = &self.nodes[queue];
            let arrived = arriving.remove(queue).filter(|keys| !keys.is_empty() && !self.has_other_feed(queue));
            let keys = arrived.unwrap_or_else(|| node.keys.iter().cloned().collect());
            let reached: Vec<_> = keys.iter().flat_map(|keys| self.after(queue, keys, None)).collect();
            for (target, keys) in reached {
                arriving.entry(target).and_modify(|all| _ = all.insert(keys));
                self.nodes.entry(queue).and_modify(|node| _ = node.targets.insert(target));
                self.nodes.entry(target).and_modify(|node| node.origins.extend((target != queue).then_some(queue)));
            }
        }
    }

    /// Whether it is bound to an exchange beside those that the queues in `origins` dead-letter to.
    fn has_other_feed(&self, queue: &str) -> bool {
        let origins = self.nodes[queue].origins.iter();
        let exchanges: HashSet<_> = origins.filter_map(|name| self.nodes[name].dead_letter_exchange.as_ref()).collect();
        self.bindings_to(queue).iter().any(|binding| !exchanges.contains(&binding.source))
    }

    fn mark(&mut self, kind: Kind, named: &HashSet<&str>, test: fn(&Self, &str) -> bool) {
        let undecided = self.nodes.iter().filter(|(name, node)| node.kind == Kind::Work && !named.contains(*name));
        let found: Vec<&str> = undecided.map(|(name, _)| *name).filter(|name| test(self, name)).collect();
        for name in found {
            self.nodes.entry(name).and_modify(|node| node.kind = kind);
        }
    }

    /// A wait queue and a work queue with a TTL look alike. They differ in where their expired messages go.
    fn waits(&self, queue: &str) -> bool {
        let node = &self.nodes[queue];
        let Some(exchange) = node.dead_letter_exchange.as_deref().filter(|_| !node.has_consumers) else { return false };
        let targets = || node.targets.iter().filter(|name| **name != queue).map(|name| &self.nodes[name]);
        if node.returns_by_name && (node.ttl.is_some() || node.hints.waiting > 0) {
            return true;
        }
        let mut in_loop = targets().filter(|target| target.targets.contains(queue)).peekable();
        if in_loop.peek().is_some() {
            return in_loop.any(|target| node.is_the_wait_in_a_loop_with(target));
        }
        let is_further_out =
            |target: &Node| target.hints.dead > node.hints.dead || target.hints.waiting > node.hints.waiting;
        if node.hints.waiting > 0 {
            let ends_a_cascade = node.ttl.is_some() && node.targets.is_empty() && Hints::of(exchange).waiting > 0;
            return ends_a_cascade || targets().any(|target| !is_further_out(target));
        }
        let passes_on = |target: &Node| {
            node.expires_before(target) && target.targets.iter().any(|next| self.nodes[next].targets.is_empty())
        };
        node.ttl.is_some()
            && !targets().any(is_further_out)
            && (Hints::of(exchange).dead == 0 || node.hints.dead > 0)
            && targets().any(|target| target.is_published_to || passes_on(target))
    }

    fn keeps_dead_letters(&self, queue: &str) -> bool {
        let node = &self.nodes[queue];
        let sends_it_dead_letters = |name: &&str| {
            let origin = &self.nodes[name];
            // What dead-letters to itself does so through an exchange that feeds work queues.
            let is_circular = origin.targets.contains(name) || node.targets.contains(name);
            origin.kind == Kind::Work && (!is_circular || node.hints.dead > origin.hints.dead)
        };
        let is_named_so =
            node.hints.dead > 0 || before_failure_word(queue).is_some_and(|stem| self.nodes.contains_key(stem));
        if node.origins.iter().any(sends_it_dead_letters) {
            is_named_so || !node.is_published_to
        } else {
            // Consumers publish to such a queue themselves, or its binding was forgotten.
            is_named_so && node.targets.iter().all(|target| *target == queue)
        }
    }
}

impl Node<'_> {
    fn expires_before(&self, other: &Self) -> bool {
        self.ttl.is_some_and(|ours| other.ttl.is_none_or(|theirs| ours < theirs))
    }

    /// Of two queues that dead-letter to each other.
    fn is_the_wait_in_a_loop_with(&self, other: &Self) -> bool {
        let side_words = |node: &Self| node.hints.waiting + node.hints.dead;
        // Without a TTL, a dead-letter queue leads back only so that a person can replay it.
        let can_wait = self.ttl.is_some() || self.hints.waiting > other.hints.waiting;
        can_wait
            && (other.has_consumers
                || side_words(self) > side_words(other)
                || (side_words(self) == side_words(other) && self.expires_before(other)))
    }
}
