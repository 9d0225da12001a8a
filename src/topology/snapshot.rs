//! What one vhost holds, indexed so that planning a topology costs the same however many there are.

use std::{
    collections::{BTreeMap, HashMap},
    sync::OnceLock,
};

use serde::Deserialize;

use super::matcher::Matcher;
use super::{Binding, Claim, Destination, Exchange, Names, Policy, QueueState, Version};
use crate::api::{Problem, QueueType};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct ExchangeState {
    #[serde(flatten)]
    pub exchange: Exchange,
    pub policy: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct BindingState {
    #[serde(flatten)]
    pub binding: Binding,
    /// The broker's handle for deleting it.
    pub properties_key: String,
}

impl BindingState {
    fn source_and_key(&self) -> (&str, &str) {
        (&self.binding.source, &self.binding.routing_key)
    }
}

/// The broker's lists, as they were read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Listing {
    pub queues: Vec<QueueState>,
    pub exchanges: Vec<ExchangeState>,
    pub bindings: Vec<BindingState>,
    pub policies: Vec<Policy>,
    pub operator_policies: Vec<Policy>,
}

#[derive(Debug)]
pub struct Snapshot {
    pub version: Version,
    queues: HashMap<String, QueueState>,
    exchanges: BTreeMap<String, ExchangeState>,
    policies: HashMap<String, Policy>,
    bindings: Vec<BindingState>,
    /// Indexes into `bindings`, which is itself sorted by source and routing key.
    by_destination: Vec<usize>,
    /// Why the bindings are unknown, if they are. No binding can then be taken to be absent.
    pub unlisted_bindings: Option<Problem>,
    claims: Vec<Claim>,
    rivals: Matcher,
    /// Other people's policies below ours, which matter only while a topology is created.
    lower_policies: OnceLock<Matcher>,
    operator_policies: Matcher,
}

impl Snapshot {
    pub fn new(version: Version, listing: Listing) -> Self {
        let Listing { queues: listed, exchanges, mut bindings, policies, operator_policies } = listing;
        let mut queues: HashMap<String, QueueState> = HashMap::with_capacity(listed.len());
        for mut queue in listed {
            // During an election two nodes can each answer for a queue, and neither count is sure.
            if queues.contains_key(&queue.name) {
                queue.messages = None;
            }
            queues.insert(queue.name.clone(), queue);
        }
        // The list can also miss a queue that is between leaders. Its default binding cannot.
        for implicit in bindings.extract_if(.., |state| state.binding.source.is_empty()) {
            let name = implicit.binding.destination;
            queues.entry(name.clone()).or_insert(QueueState { name, ..QueueState::default() });
        }
        bindings.sort_by(|a, b| a.source_and_key().cmp(&b.source_and_key()));
        let mut by_destination: Vec<usize> = (0..bindings.len()).collect();
        by_destination.sort_by_key(|&i| &bindings[i].binding.destination);

        let is_ours =
            |policy: &Policy| policy.name.starts_with("retrytopology") && policy.rank() == Policy::PRIORITY as f64;
        Self {
            version,
            queues,
            claims: exchanges.iter().filter_map(|state| Claim::read(&state.exchange)).collect(),
            exchanges: exchanges.into_iter().map(|state| (state.exchange.name.clone(), state)).collect(),
            rivals: Matcher::ranked(policies.iter().filter(|policy| policy.rivals_ours() && !is_ours(policy)).cloned()),
            operator_policies: Matcher::ranked(operator_policies.into_iter()),
            policies: policies.into_iter().map(|policy| (policy.name.clone(), policy)).collect(),
            bindings,
            by_destination,
            lower_policies: OnceLock::new(),
            unlisted_bindings: None,
        }
    }

    pub fn queue(&self, name: &str) -> Option<&QueueState> {
        self.queues.get(name)
    }

    /// In no order.
    pub(super) fn all_queues(&self) -> impl Iterator<Item = &QueueState> {
        self.queues.values()
    }

    pub fn exchange(&self, name: &str) -> Option<&ExchangeState> {
        self.exchanges.get(name)
    }

    pub fn policy(&self, name: &str) -> Option<&Policy> {
        self.policies.get(name)
    }

    /// The policy in force on the queue.
    pub fn policy_of(&self, queue: &str) -> Option<&Policy> {
        self.policy(self.queue(queue)?.policy.as_deref()?)
    }

    /// The policy in force on one of a topology's queues, unless that is its own or a fallback.
    pub(super) fn foreign_policy(&self, queue: &str, names: &Names) -> Option<&Policy> {
        let ours = [Names::policy(queue), names.hold_policy(), names.park_policy()];
        self.policy_of(queue).filter(|policy| !ours.contains(&policy.name))
    }

    /// Those whose name starts with this one and a dot.
    pub(super) fn exchanges_under<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Exchange> + use<'a> {
        // The slash is the next character after the dot.
        self.exchanges.range(format!("{name}.")..format!("{name}/")).map(|(_, state)| &state.exchange)
    }

    /// Whether any exchange but the default one leads to the queue, or may.
    pub fn is_bound(&self, queue: &str) -> bool {
        self.unlisted_bindings.is_some() || self.bindings_to(Destination::Queue, queue).next().is_some()
    }

    pub fn is_migrating(&self, names: &Names) -> bool {
        self.has_marked_exchange(&names.migration())
    }

    /// A copy of all that it holds.
    pub(super) fn listing(&self) -> Listing {
        Listing {
            queues: self.queues.values().cloned().collect(),
            exchanges: self.exchanges.values().cloned().collect(),
            bindings: self.bindings.clone(),
            policies: self.policies.values().cloned().collect(),
            operator_policies: self.operator_policies.all().cloned().collect(),
        }
    }

    pub(super) fn claims(&self) -> &[Claim] {
        &self.claims
    }

    pub(super) fn has_marked_exchange(&self, name: &str) -> bool {
        self.exchange(name).is_some_and(|state| state.exchange.is_marked())
    }

    pub(super) fn bindings_from<'a>(&'a self, source: &str) -> impl Iterator<Item = &'a BindingState> {
        self.bindings_by_key(source, "").iter()
    }

    /// The bindings from this exchange whose routing key starts with `prefix`.
    pub(super) fn bindings_by_key(&self, source: &str, prefix: &str) -> &[BindingState] {
        let rest = &self.bindings[self.bindings.partition_point(|state| state.source_and_key() < (source, prefix))..];
        let is_within = |binding: &Binding| binding.source == source && binding.routing_key.starts_with(prefix);
        &rest[..rest.partition_point(|state| is_within(&state.binding))]
    }

    /// The type by whose rules the exchange routes. Empty if there is no such exchange.
    pub(super) fn routing_type(&self, exchange: &str) -> &str {
        let Some(ExchangeState { exchange, .. }) = self.exchange(exchange) else { return "" };
        let delayed = exchange.arguments.text("x-delayed-type").filter(|_| exchange.type_ == "x-delayed-message");
        delayed.unwrap_or(&exchange.type_)
    }

    pub(super) fn bindings_to<'a>(&'a self, kind: Destination, name: &str) -> impl Iterator<Item = &'a BindingState> {
        let start = self.by_destination.partition_point(|&i| self.bindings[i].binding.destination.as_str() < name);
        let from_there = self.by_destination[start..].iter().map(|&i| &self.bindings[i]);
        from_there
            .take_while(move |state| state.binding.destination == name)
            .filter(move |state| state.binding.destination_type == kind)
    }

    pub(super) fn has_binding(&self, binding: &Binding) -> bool {
        self.bindings_to(binding.destination_type, &binding.destination).any(|state| state.binding == *binding)
    }

    /// Policies that match the queue at our priority or above, highest first.
    pub(super) fn rivals_for<'a>(&'a self, queue: &str, type_: QueueType) -> impl Iterator<Item = &'a Policy> {
        self.rivals.matching(queue, type_)
    }

    /// The policy that a new queue would be under, were it not for ours.
    pub(super) fn lower_policy_for(&self, queue: &str, type_: QueueType) -> Option<&Policy> {
        let lower = self.policies.values().filter(|it| !it.rivals_ours() && !it.name.starts_with("retrytopology"));
        self.lower_policies.get_or_init(|| Matcher::ranked(lower.cloned())).matching(queue, type_).next()
    }

    /// Policies at our priority or above whose patterns are beyond us, highest first.
    pub(super) fn possible_rivals_for<'a>(&'a self, queue: &str, type_: QueueType) -> impl Iterator<Item = &'a Policy> {
        self.rivals.undecided(queue, type_)
    }

    /// Only recent brokers report a queue's operator policy, and only once the queue exists.
    pub(super) fn operator_policy_for(&self, queue: &str, type_: QueueType) -> Option<&Policy> {
        let reported = self.queue(queue).and_then(|state| state.operator_policy.as_ref());
        let named = reported.and_then(|name| self.operator_policies.named(name));
        named.or_else(|| self.operator_policies.matching(queue, type_).next())
    }

    /// Operator policies whose patterns are beyond us, unless the broker reports which one the queue is under.
    pub(super) fn possible_operator_policies_for(&self, queue: &str, type_: QueueType) -> Vec<&Policy> {
        let is_reported = self.queue(queue).is_some_and(|state| {
            state.operator_policy.is_some() || (state.is_running() && self.version >= Version::LISTS_OPERATOR_POLICY)
        });
        if is_reported { Vec::new() } else { self.operator_policies.undecided(queue, type_).collect() }
    }
}
