//! Collects steps, each only where the snapshot shows that it is needed.

use super::{Binding, Destination, Exchange, Phase, Policy, Queue, Snapshot, Step, Steps};

pub(super) struct Planner<'a> {
    pub snapshot: &'a Snapshot,
    pub steps: Steps,
}

impl<'a> Planner<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, steps: Steps::default() }
    }

    /// Whether it had to be written.
    pub fn policy(&mut self, phase: Phase, policy: &Policy) -> bool {
        let differs = self.snapshot.policy(&policy.name) != Some(policy);
        if differs && !self.steps.iter().any(|step| matches!(step, Step::PutPolicy(it) if it == policy)) {
            self.steps.add(phase, Step::PutPolicy(policy.clone()));
        }
        differs
    }

    pub fn exchange(&mut self, phase: Phase, exchange: &Exchange) {
        if self.snapshot.exchange(&exchange.name).is_none() {
            self.steps.add(phase, Step::DeclareExchange(exchange.clone()));
        }
    }

    /// An exchange cannot be changed, so it is deleted with its bindings, and declared again.
    pub fn replace_exchange(&mut self, exchange: &Exchange) {
        self.steps.add(Phase::Clear, Step::DeleteExchange(exchange.name.clone()));
        self.steps.add(Phase::Exchanges, Step::DeclareExchange(exchange.clone()));
    }

    pub fn queue(&mut self, phase: Phase, queue: &Queue) {
        if self.snapshot.queue(&queue.name).is_none() {
            self.steps.add(phase, Step::DeclareQueue(queue.clone()));
        }
    }

    pub fn binding(&mut self, phase: Phase, binding: &Binding) {
        let is_missing = match self.snapshot.unlisted_bindings {
            None => !self.snapshot.has_binding(binding),
            // A queue takes its bindings with it, so only those of a missing queue are known to be missing.
            Some(_) => binding.destination_type == Destination::Queue && self.declares(&binding.destination),
        };
        if is_missing {
            self.steps.add(phase, Step::Bind(binding.clone()));
        }
    }

    pub fn declares(&self, queue: &str) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::DeclareQueue(it) if it.name == queue))
    }

    /// Only if it is ours.
    pub fn remove_exchange(&mut self, name: &str) {
        if self.snapshot.has_marked_exchange(name) {
            self.steps.add(Phase::DeleteExchanges, Step::DeleteExchange(name.into()));
        }
    }

    pub fn remove_policy(&mut self, name: String) {
        if self.snapshot.policy(&name).is_some() {
            self.steps.add(Phase::DeletePolicies, Step::DeletePolicy(name));
        }
    }
}
