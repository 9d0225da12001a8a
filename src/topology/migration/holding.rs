//! Where a queue's messages wait while it is rebuilt.
//!
//! ```text
//! its bindings ─► entrance ─────────────────────► the queue
//!                    └─ alternate ─► hold ─► holding queue ─► back ─┘
//! ```
//!
//! The entrance uses its alternate only while it is not bound to the queue. So one binding switches all the traffic at
//! once, and no message takes both ways. The bindings that lead to the entrance are the record of the queue's own.

use crate::{
    api::{ExchangeType, QueueType},
    topology::{
        Binding, BindingState, Destination, Exchange, ManagedQueue, Names, Policy, Queue, Role, Snapshot, Step, Table,
        names::exact_pattern, objects::ALTERNATE_EXCHANGE, render::side_policy_keys,
    },
};

pub(super) struct Holding {
    /// The queue that it stands in for.
    pub queue: String,
    pub entrance: String,
    /// The holding queue, and the exchange that leads to it.
    pub hold: String,
    pub back: String,
    policy: String,
}

impl Holding {
    /// For the work queue, and for an old queue that has the parking queue's name.
    pub fn both(Names { queue, parked }: &Names) -> [Self; 2] {
        [(queue, "migration", "migrate"), (parked, "migration.parked", "parking")].map(|(served, infix, policy)| Self {
            queue: served.clone(),
            entrance: format!("{queue}.{infix}.in"),
            hold: format!("{queue}.{infix}.hold"),
            back: format!("{queue}.{infix}.back"),
            policy: format!("retrytopology-{policy}.{queue}"),
        })
    }

    /// A message that brings its own TTL and expires here is held as a dead letter, until the way back opens.
    pub fn managed(&self) -> ManagedQueue {
        let (arguments, keys) = (Table::default().with("x-queue-type", "quorum"), side_policy_keys(&self.back));
        ManagedQueue {
            role: Role::Parking,
            type_: QueueType::Quorum,
            queue: Queue { name: self.hold.clone(), durable: true, auto_delete: false, arguments },
            policy: Policy::ours(self.policy.clone(), exact_pattern(&self.hold), "quorum_queues".into(), keys),
        }
    }

    pub fn exchanges(&self) -> [&String; 3] {
        [&self.entrance, &self.hold, &self.back]
    }

    /// What is missing of it.
    pub fn build(&self, snapshot: &Snapshot) -> Vec<Step> {
        let ManagedQueue { queue, policy, .. } = self.managed();
        let fanout = |name| Exchange::ours(name, ExchangeType::Fanout);
        let entrance = fanout(&self.entrance).internal().with(ALTERNATE_EXCHANGE, self.hold.as_str());
        let declare = |it: Exchange| snapshot.exchange(&it.name).is_none().then_some(Step::DeclareExchange(it));
        let steps = [
            (snapshot.policy(&policy.name) != Some(&policy)).then_some(Step::PutPolicy(policy)),
            declare(fanout(&self.back)),
            declare(fanout(&self.hold)),
            snapshot.queue(&queue.name).is_none().then_some(Step::DeclareQueue(queue)),
            bind(plain(&self.hold, &self.hold).binding, snapshot),
            declare(entrance),
        ];
        steps.into_iter().flatten().collect()
    }

    /// Sends all that comes by an exchange to the holding queue.
    pub fn divert(&self, snapshot: &Snapshot) -> Vec<Step> {
        let (gate, back) = (plain(&self.entrance, &self.queue), plain(&self.back, &self.queue));
        let direct: Vec<_> = self.direct_bindings(snapshot).collect();
        let mut steps = Vec::from_iter(snapshot.has_binding(&back.binding).then_some(Step::Unbind(back)));
        if !direct.is_empty() {
            steps.extend(bind(gate.binding.clone(), snapshot));
        }
        for state in &direct {
            let by_entrance = Binding { destination: self.entrance.clone(), ..state.binding.clone() };
            steps.extend(bind(by_entrance.into_exchange(), snapshot));
            steps.push(Step::Unbind((*state).clone()));
        }
        if !direct.is_empty() || snapshot.has_binding(&gate.binding) {
            steps.push(Step::Unbind(gate));
        }
        steps
    }

    pub fn direct_bindings<'a>(&'a self, snapshot: &'a Snapshot) -> impl Iterator<Item = &'a BindingState> {
        let all = snapshot.bindings_to(Destination::Queue, &self.queue);
        all.filter(|state| !self.exchanges().contains(&&state.binding.source))
    }

    /// The binding as it was before it was diverted, if it leads to the entrance.
    pub fn original(&self, binding: &Binding) -> Option<Binding> {
        (binding.destination_type == Destination::Exchange && binding.destination == self.entrance).then(|| Binding {
            destination: self.queue.clone(),
            destination_type: Destination::Queue,
            ..binding.clone()
        })
    }

    /// Sends new messages to the queue again, and opens the way back.
    pub fn open(&self) -> [Step; 2] {
        [&self.back, &self.entrance].map(|exchange| Step::Bind(plain(exchange, &self.queue).binding))
    }

    /// Gives the queue these bindings back, which are those that it had.
    pub fn restore<'a>(&self, bindings: impl Iterator<Item = &'a BindingState>) -> Vec<Step> {
        let steps = bindings.flat_map(|state| {
            let binding = Binding { destination: self.entrance.clone(), ..state.binding.clone() }.into_exchange();
            [Step::Bind(state.binding.clone()), Step::Unbind(BindingState { binding, ..state.clone() })]
        });
        steps.collect()
    }

    /// The entrance goes first. While it exists, the rest is whole.
    pub fn remove(&self) -> [Step; 5] {
        [
            Step::DeleteExchange(self.entrance.clone()),
            Step::DeleteEmptyQueue(self.hold.clone()),
            Step::DeleteExchange(self.hold.clone()),
            Step::DeleteExchange(self.back.clone()),
            Step::DeletePolicy(self.policy.clone()),
        ]
    }

    pub fn has_remains(&self, snapshot: &Snapshot) -> bool {
        snapshot.policy(&self.policy).is_some()
            || snapshot.queue(&self.hold).is_some()
            || self.exchanges().iter().any(|name| snapshot.exchange(name).is_some())
    }
}

/// A binding with no key and no arguments, which the broker knows as `~`.
fn plain(source: &str, queue: &str) -> BindingState {
    let binding = Binding { arguments: Table::default(), ..Binding::by_key(source, queue, "") };
    BindingState { binding, properties_key: "~".into() }
}

fn bind(binding: Binding, snapshot: &Snapshot) -> Option<Step> {
    (!snapshot.has_binding(&binding)).then_some(Step::Bind(binding))
}
