//! Every name that a topology takes on the broker.

use std::ops::RangeInclusive;

use super::{Binding, Destination};
use crate::api::{RetryTopologySpec, rules::MAX_RETRIES};

/// Every rung that a ladder can have.
pub(super) const RUNGS: RangeInclusive<usize> = 1..=MAX_RETRIES;
pub(super) const CLAIM_SUFFIX: &str = ".owner";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    pub queue: String,
    pub parked: String,
}

impl Names {
    pub fn of(resource: &str, spec: &RetryTopologySpec) -> Self {
        let queue = spec.queue.name.as_deref().unwrap_or(resource).to_owned();
        Self { parked: spec.parking.name.clone().unwrap_or_else(|| format!("{queue}.parked")), queue }
    }

    pub fn wait(&self, rung: usize) -> String {
        format!("{}.wait.{rung}", self.queue)
    }

    pub fn back(&self, rung: usize) -> String {
        format!("{}.back.{rung}", self.queue)
    }

    pub fn dlx(&self) -> String {
        format!("{}.dlx", self.queue)
    }

    pub fn first(&self) -> String {
        format!("{}.first", self.queue)
    }

    pub fn park(&self) -> String {
        format!("{}.park", self.queue)
    }

    pub fn replay(&self) -> String {
        format!("{}.replay", self.queue)
    }

    pub fn retry(&self) -> String {
        format!("{}.retry", self.queue)
    }

    pub fn claim(&self) -> String {
        format!("{}{CLAIM_SUFFIX}", self.queue)
    }

    /// The exchange that records an unfinished migration.
    pub fn migration(&self) -> String {
        format!("{}.migration", self.queue)
    }

    pub fn policy(queue: &str) -> String {
        format!("retrytopology.{queue}")
    }

    pub fn exchange_policy(exchange: &str) -> String {
        // A prefix of its own, since a queue may have the same name as an exchange.
        format!("retrytopology-exchange.{exchange}")
    }

    /// The fallback policy of the quorum queues.
    pub fn hold_policy(&self) -> String {
        format!("retrytopology-hold.{}", self.queue)
    }

    /// The fallback policy of a classic work queue.
    pub fn park_policy(&self) -> String {
        format!("retrytopology-park.{}", self.queue)
    }

    /// The queue of the detour that frees a jammed queue, and the exchange that leads to it.
    pub fn unjam(&self) -> String {
        format!("{}.unjam", self.queue)
    }

    pub fn unjam_sort(&self) -> String {
        format!("{}.unjam.sort", self.queue)
    }

    pub fn unjam_policy(&self) -> String {
        format!("retrytopology-unjam.{}", self.queue)
    }

    /// The exchange that stands for `destination` on the ring of a consistent-hash exchange.
    pub fn weight(destination: &str, weight: u32) -> String {
        format!("{destination}.weight.{weight}")
    }

    pub fn is_weight(&self, exchange: &str) -> bool {
        let parts = exchange.strip_prefix(&self.queue).and_then(|suffix| suffix.split_once(".weight."));
        parts.is_some_and(|(infix, weight)| ["", ".retry"].contains(&infix) && weight.parse::<u32>().is_ok())
    }

    /// The rung whose wait queue this is.
    pub fn wait_rung(&self, queue: &str) -> Option<usize> {
        self.rung(queue, ".wait.")
    }

    /// The rung whose messages come back by this exchange.
    pub fn back_rung(&self, exchange: &str) -> Option<usize> {
        self.rung(exchange, ".back.")
    }

    fn rung(&self, name: &str, infix: &str) -> Option<usize> {
        let digits = name.strip_prefix(&self.queue)?.strip_prefix(infix)?;
        digits.parse().ok().filter(|rung| RUNGS.contains(rung) && !digits.starts_with(['0', '+']))
    }

    /// All 32 wait queues count, so that a ladder can always grow.
    pub fn queues(&self) -> impl Iterator<Item = String> {
        [self.queue.clone(), self.parked.clone()].into_iter().chain(RUNGS.map(|rung| self.wait(rung)))
    }

    /// Whether it is among `queues`.
    pub fn has_queue(&self, name: &str) -> bool {
        name == self.queue || name == self.parked || self.wait_rung(name).is_some()
    }

    pub fn has_exchange(&self, name: &str) -> bool {
        let fixed = [".dlx", ".first", ".park", ".replay", ".retry", ".unjam", ".unjam.sort", CLAIM_SUFFIX];
        name.strip_prefix(&self.queue).is_some_and(|suffix| fixed.contains(&suffix))
            || self.back_rung(name).is_some()
            || self.is_weight(name)
    }

    /// Whether it is one of the fanouts on which another binding only takes copies.
    pub fn gives_copies(&self, exchange: &str) -> bool {
        exchange == self.park() || exchange == self.replay() || self.back_rung(exchange).is_some()
    }

    /// Whether this topology made it. Another topology's bindings have the same mark, but lead to that one.
    pub fn has_binding(&self, binding: &Binding) -> bool {
        binding.is_marked()
            && match binding.destination_type {
                Destination::Queue => self.has_queue(&binding.destination),
                Destination::Exchange => self.has_exchange(&binding.destination),
            }
    }

    /// A queue that both would take.
    pub fn shared_queue<'a>(&'a self, other: &'a Self) -> Option<&'a str> {
        let taken = |of: &'a Self, by: &Self| [&of.queue, &of.parked].into_iter().find(|name| by.has_queue(name));
        taken(self, other).or_else(|| taken(other, self)).map(String::as_str)
    }
}

/// A PCRE pattern that matches this name and no other.
pub(super) fn exact_pattern(name: &str) -> String {
    format!("^{}$", escaped(name))
}

pub(super) fn escaped(name: &str) -> String {
    name.chars().flat_map(|c| r"\^$.|?*+()[]{}".contains(c).then_some('\\').into_iter().chain([c])).collect()
}
