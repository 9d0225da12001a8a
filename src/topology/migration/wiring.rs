//! Where the dead letters of hand-built queues go.

use std::collections::BTreeSet;

use crate::topology::{
    Destination, Keys, Settings, Snapshot,
    objects::{ALTERNATE_EXCHANGE, DEAD_LETTER_EXCHANGE},
    routes::Search,
};

pub(super) const DEAD_LETTER_KEY: &str = "dead-letter-routing-key";

impl Snapshot {
    /// The queues that a queue with these settings can dead-letter to.
    pub(super) fn dead_letter_targets(&self, queue: &str, settings: Settings) -> BTreeSet<String> {
        let Some(exchange) = settings.text(DEAD_LETTER_EXCHANGE) else { return BTreeSet::new() };
        let keys = settings.text(DEAD_LETTER_KEY).map_or_else(|| self.keys_in(queue), |key| vec![Keys::exactly(&key)]);
        keys.iter().flat_map(|keys| self.reached(&exchange, keys)).collect()
    }

    pub(super) fn targets_of(&self, queue: &str) -> BTreeSet<String> {
        self.dead_letter_targets(queue, self.settings(queue))
    }

    /// The other queues that can dead-letter to this one, by name.
    pub(super) fn feeders(&self, queue: &str) -> Vec<String> {
        let feeders = self.queue_names().into_iter().filter(|it| *it != queue && self.targets_of(it).contains(queue));
        feeders.map(String::from).collect()
    }

    /// The queues that have this dead-letter exchange.
    pub(super) fn dead_lettering_to(&self, exchange: &str) -> Vec<&str> {
        let uses_it = |queue: &&str| self.settings(queue).text(DEAD_LETTER_EXCHANGE).as_deref() == Some(exchange);
        self.queue_names().into_iter().filter(uses_it).collect()
    }

    pub(super) fn alternate_of(&self, exchange: &str) -> Option<&str> {
        let state = self.exchange(exchange)?;
        let by_policy = || self.policy(state.policy.as_deref()?)?.definition.text(ALTERNATE_EXCHANGE);
        state.exchange.alternate().or_else(by_policy)
    }

    pub(super) fn is_claimed(&self, queue: &str) -> bool {
        let is_under_ours = self.policy_of(queue).is_some_and(|policy| policy.rivals_ours());
        self.claims().iter().any(|claim| claim.names.queue == queue || (is_under_ours && claim.names.has_queue(queue)))
    }

    /// The routing keys that a queue's messages can have.
    fn keys_in(&self, queue: &str) -> Vec<Keys> {
        let bindings = self.bindings_to(Destination::Queue, queue).map(|state| &state.binding);
        bindings.map(|it| Keys::taken_by(it, self.routing_type(&it.source))).chain([Keys::exactly(queue)]).collect()
    }

    fn reached(&self, exchange: &str, keys: &Keys) -> Vec<String> {
        if exchange.is_empty() && keys.literal().is_none() {
            return self.queue_names().into_iter().filter(|name| keys.matches(name)).map(String::from).collect();
        }
        Search { snapshot: self, home: None }.queues(Destination::Exchange, exchange, keys)
    }

    /// In order.
    fn queue_names(&self) -> BTreeSet<&str> {
        self.all_queues().map(|state| state.name.as_str()).collect()
    }
}
