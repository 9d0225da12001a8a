//! A broker reduced to its objects and its routing, written from RabbitMQ's behaviour rather than from the planner's.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet, HashMap},
    time::Instant,
};

use fancy_regex::Regex;
use serde_json::Value;

use super::{
    messages::{Contents, Message},
    owner,
};
use crate::topology::{
    plan::{Known, plan_with},
    *,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub version: Version,
    pub listing: Listing,
    pub now: Instant,
    pub has_statistics: bool,
    pub refuses_looks: bool,
    /// By queue.
    pub contents: BTreeMap<String, Contents>,
    /// How many messages the queue `orders` is delaying.
    pub delayed: u64,
    pub published: u64,
    pub lost: Vec<Message>,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            version: Version(4, 2, 5),
            listing: Listing::default(),
            now: Instant::now(),
            has_statistics: true,
            refuses_looks: false,
            contents: BTreeMap::new(),
            delayed: 0,
            published: 0,
            lost: Vec::new(),
        }
    }
}

impl Model {
    pub fn snapshot(&self) -> Snapshot {
        let mut listing = self.listing.clone();
        for queue in &mut listing.queues {
            let (ready, total) = (self.ready(&queue.name) as u64, self.total(&queue.name) as u64);
            let delayed = if queue.name == "orders" { self.delayed } else { 0 };
            (queue.messages, queue.messages_ready) = (Some(total + delayed), Some(ready));
            queue.messages_unacknowledged = Some(0);
            queue.messages_dlx = self.has_statistics.then_some(total - ready);
            queue.consumers = queue.consumers.filter(|_| self.has_statistics);
            queue.policy = self.policy_of(&queue.name).map(|policy| policy.name.clone());
        }
        for state in &mut listing.exchanges {
            state.policy = self.winner(&state.exchange.name, "exchanges").map(|policy| policy.name.clone());
        }
        Snapshot::new(self.version, listing)
    }

    pub fn standing(&self, topology: &Topology) -> Standing {
        let claim = Claim { owner: owner("orders"), names: topology.names.clone() };
        standing(&claim, &self.snapshot(), |_| Presence::Present)
    }

    /// As if every queue that looks empty had been proven so.
    pub fn plan(&self, topology: &Topology) -> Plan {
        let snapshot = self.snapshot();
        let mut looks_empty = |queue: &str| snapshot.queue(queue).is_some_and(QueueState::looks_empty);
        plan_with(
            topology,
            &owner("orders"),
            &self.standing(topology),
            &snapshot,
            Known { detour: None, failure: None, has_drained: &mut looks_empty },
        )
    }

    /// Applies plans until there is nothing to do, and returns the last, empty one.
    pub fn converge(&mut self, topology: &Topology) -> Plan {
        for _ in 0..6 {
            let plan = self.plan(topology);
            if plan.steps.is_empty() {
                return plan;
            }
            plan.steps.iter().for_each(|step| self.apply(step));
        }
        panic!("it never converges");
    }

    /// Panics where the broker would refuse, or where the step was not needed.
    pub fn apply(&mut self, step: &Step) {
        match step {
            Step::DeclareExchange(it) => assert!(!self.has(Destination::Exchange, &it.name), "redeclared: {step}"),
            Step::DeclareQueue(it) => assert!(!self.has(Destination::Queue, &it.name), "redeclared: {step}"),
            _ => {}
        }
        self.try_apply(step).unwrap_or_else(|why| panic!("{step}: {why}"));
    }

    pub fn try_apply(&mut self, step: &Step) -> Result<Vec<Peeked>, String> {
        match step {
            Step::PutPolicy(policy) => self.set_policy(&policy.name, Some(policy)),
            Step::RefreshPolicy(policy) => {
                self.set_policy(&policy.name, Some(&Policy { priority: 1_000_001.into(), ..policy.clone() }));
                self.set_policy(&policy.name, Some(policy));
            }
            Step::DeletePolicy(name) => self.set_policy(name, None),
            Step::DeclareExchange(exchange) if self.has(Destination::Exchange, &exchange.name) => {}
            Step::DeclareExchange(exchange) => {
                self.listing.exchanges.push(ExchangeState { exchange: exchange.clone(), policy: None });
            }
            Step::DeclareQueue(queue) if self.has(Destination::Queue, &queue.name) => {}
            Step::DeclareQueue(queue) => self.declare(&queue.name, queue.arguments.clone()),
            Step::Bind(binding) => {
                if !self.has(Destination::Exchange, &binding.source)
                    || !self.has(binding.destination_type, &binding.destination)
                {
                    return Err("one of its ends is missing".into());
                }
                self.listing.bindings.retain(|state| state.binding != *binding);
                self.listing.bindings.push(BindingState { binding: binding.clone(), properties_key: String::new() });
            }
            Step::Unbind(state) => self.listing.bindings.retain(|other| other.binding != state.binding),
            Step::Look(..) if self.refuses_looks => return Err("500".into()),
            Step::Look(queue, count) => return Ok(self.get(queue, *count, false)),
            Step::Release(queue, count) => return Ok(self.get(queue, *count, true)),
            Step::ExpectEmpty(name) | Step::DeleteEmptyQueue(name) if self.ready(name) > 0 => {
                return Err(format!("queue {name:?} holds a message"));
            }
            Step::ExpectEmpty(_) => {}
            Step::DeleteEmptyQueue(name) | Step::DeleteQueue(name) => {
                let Contents { ready, held } = self.contents.remove(name).unwrap_or_default();
                self.lost.extend(ready.into_iter().chain(held));
                self.listing.queues.retain(|queue| queue.name != *name);
                self.unbind(Destination::Queue, name);
            }
            Step::DeleteExchange(name) => {
                self.listing.exchanges.retain(|state| state.exchange.name != *name);
                self.listing.bindings.retain(|state| state.binding.source != *name);
                self.unbind(Destination::Exchange, name);
            }
        }
        Ok(Vec::new())
    }

    fn set_policy(&mut self, name: &str, policy: Option<&Policy>) {
        let before: Vec<_> =
            self.contents.keys().map(|queue| (queue.clone(), self.policy_of(queue).cloned())).collect();
        self.listing.policies.retain(|other| other.name != name);
        self.listing.policies.extend(policy.cloned());
        for (queue, old) in before {
            if self.policy_of(&queue) != old.as_ref() {
                self.policy_changed(&queue);
            }
        }
    }

    /// Makes the topology what the first release built.
    pub fn downgrade_to_layout_1(&mut self, names: &Names) {
        self.listing.policies.retain(|policy| policy.priority == Policy::PRIORITY.into());
        for ExchangeState { exchange, .. } in &mut self.listing.exchanges {
            exchange.internal |= names.back_rung(&exchange.name).is_some();
            let arguments = exchange.arguments.iter().filter(|(key, _)| *key != "layout");
            exchange.arguments = arguments.fold(Table::default(), |table, (key, value)| table.with(key, value.clone()));
        }
        for BindingState { binding, .. } in &mut self.listing.bindings {
            if binding.destination_type == Destination::Exchange && binding.destination == names.park() {
                (binding.destination, binding.destination_type) = (names.parked.clone(), Destination::Queue);
            }
        }
    }

    pub fn declare(&mut self, name: &str, arguments: Table) {
        self.listing.queues.push(QueueState {
            name: name.into(),
            type_: arguments.text("x-queue-type").unwrap_or("classic").into(),
            durable: true,
            arguments,
            state: Some("running".into()),
            consumers: Some(0),
            ..QueueState::default()
        });
    }

    fn unbind(&mut self, kind: Destination, name: &str) {
        self.listing
            .bindings
            .retain(|state| (state.binding.destination_type, state.binding.destination.as_str()) != (kind, name));
    }

    pub fn has(&self, kind: Destination, name: &str) -> bool {
        match kind {
            Destination::Queue => self.listing.queues.iter().any(|queue| queue.name == name),
            Destination::Exchange => self.listing.exchanges.iter().any(|state| state.exchange.name == name),
        }
    }

    fn winner(&self, name: &str, kind: &str) -> Option<&Policy> {
        let applies =
            |policy: &&Policy| ["all", kind].contains(&policy.apply_to.as_str()) && is_match(&policy.pattern, name);
        self.listing.policies.iter().filter(applies).max_by_key(|policy| policy.priority.as_i64())
    }

    pub fn policy_of(&self, queue: &str) -> Option<&Policy> {
        let type_ = &self.listing.queues.iter().find(|state| state.name == queue)?.type_;
        self.winner(queue, &format!("{type_}_queues"))
    }

    /// The queues that get a message published to this exchange. Topic patterns are not modelled.
    pub fn route(&self, exchange: &str, key: &str, headers: &Table) -> BTreeSet<String> {
        self.route_after(&[], exchange, key, headers)
    }

    fn route_after(&self, visited: &[&str], exchange: &str, key: &str, headers: &Table) -> BTreeSet<String> {
        let state = self.listing.exchanges.iter().find(|state| state.exchange.name == exchange);
        let Some(state) = state.filter(|_| !visited.contains(&exchange)) else { return BTreeSet::new() };
        let visited = [visited, &[exchange]].concat();
        let takes = |binding: &&Binding| match state.exchange.type_.as_str() {
            "fanout" => true,
            "headers" => headers_match(&binding.arguments, headers),
            _ => binding.routing_key == key,
        };
        let bindings = self.listing.bindings.iter().map(|state| &state.binding);
        let matching: Vec<&Binding> = bindings.filter(|binding| binding.source == exchange).filter(takes).collect();
        if matching.is_empty() {
            let by_policy = || self.winner(exchange, "exchanges")?.definition.text("alternate-exchange");
            let alternate = state.exchange.alternate().or_else(by_policy);
            return alternate.map(|alternate| self.route_after(&visited, alternate, key, headers)).unwrap_or_default();
        }
        let onward = |binding: &Binding| match binding.destination_type {
            Destination::Queue => BTreeSet::from([binding.destination.clone()]),
            Destination::Exchange => self.route_after(&visited, &binding.destination, key, headers),
        };
        matching.into_iter().flat_map(onward).collect()
    }

    pub fn dead_letter_exchange(&self, queue: &str) -> Option<&str> {
        self.policy_of(queue)?.definition.text("dead-letter-exchange")
    }

    /// Where a message that came in by `came_by` goes when it dies.
    pub fn dead_letter(&self, dead_letter_exchange: &str, reason: &str, came_by: &str) -> BTreeSet<String> {
        let headers = Table::default().with("x-last-death-reason", reason).with("x-last-death-exchange", came_by);
        self.route(dead_letter_exchange, "key", &headers)
    }

    /// Everything that it holds, in an order that does not depend on its past.
    pub fn inventory(&self) -> BTreeSet<String> {
        let Listing { queues, exchanges, bindings, policies, .. } = &self.listing;
        let all = [debug(queues), debug(exchanges), debug(bindings), debug(policies)];
        all.into_iter().flatten().collect()
    }
}

fn is_match(pattern: &str, name: &str) -> bool {
    // Compiling would otherwise take most of a test's time.
    thread_local!(static COMPILED: RefCell<HashMap<String, Regex>> = RefCell::default());
    COMPILED.with_borrow_mut(|all| {
        all.entry(pattern.into()).or_insert_with(|| Regex::new(pattern).unwrap()).is_match(name).unwrap()
    })
}

fn debug<T: std::fmt::Debug>(items: &[T]) -> Vec<String> {
    items.iter().map(|item| format!("{item:?}")).collect()
}

fn headers_match(arguments: &Table, headers: &Table) -> bool {
    let mode = arguments.text("x-match").unwrap_or("all");
    let mut wanted =
        arguments.iter().filter(|(key, _)| *key != "x-match" && (mode.ends_with("-with-x") || !key.starts_with("x-")));
    let is_met = |(key, value): (&str, &Value)| headers.get(key) == Some(value);
    if mode.starts_with("any") { wanted.any(is_met) } else { wanted.all(is_met) }
}
