//! What served the queue before. Deleting the queue loses that, so it is first written to the broker, as an argument
//! of the exchange `<queue>.migration`. While that exists, the operator stands back.

use serde::{Deserialize, Serialize};

use crate::{
    api::ExchangeType,
    topology::{
        Destination, Exchange, Names, Settings, Snapshot, leftovers::wait_queues, objects::DEAD_LETTER_EXCHANGE,
    },
};

/// A consumer may park messages by itself, in a queue that no dead-letter route reveals.
const DEAD_LETTER_SUFFIXES: [&str; 8] =
    ["dlq", "dead", "deadletter", "dead-letter", "failed", "parked", "parking", "parking-lot"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub consumers: u64,
    pub dead_letter_exchange: Option<String>,
    pub policy: Option<String>,
    /// The queues whose dead letters come to the work queue.
    pub wait_queues: Vec<String>,
    pub dead_letter_queues: Vec<String>,
}

/// An old object that no queue dead-letters through any more.
#[derive(Debug, PartialEq, Serialize)]
pub struct Unused {
    pub kind: &'static str,
    pub name: String,
}

impl Record {
    pub(super) fn read(names: &Names, snapshot: &Snapshot) -> Option<Self> {
        let exchange = &snapshot.exchange(&names.migration())?.exchange;
        serde_json::from_str(exchange.arguments.text("before").filter(|_| exchange.is_marked())?).ok()
    }

    pub(super) fn exchange(&self, names: &Names) -> Exchange {
        let text = serde_json::to_string(self).expect("only strings and numbers");
        Exchange::ours(&names.migration(), ExchangeType::Fanout).internal().with("before", text)
    }

    pub(super) fn find(names: &Names, consumers: u64, snapshot: &Snapshot) -> Self {
        let (queue, now) = (&names.queue, snapshot.settings(&names.queue));
        // A queue that was adopted is under our policy, but the one that it displaced is still there.
        let policy = match now.policy {
            Some(ours) if ours.name.starts_with("retrytopology") => snapshot.lower_policy_for(queue, now.type_),
            other => other,
        };
        let before = Settings { policy, ..now };

        let ours: Vec<String> = wait_queues(names, snapshot).chain([queue.clone(), names.parked.clone()]).collect();
        let is_old = |name: &String| {
            let can_be_read =
                snapshot.queue(name).is_some_and(|it| it.type_ != "stream" && !it.auto_delete && !it.exclusive);
            can_be_read && !ours.contains(name) && !snapshot.is_claimed(name)
        };
        let wait_queues: Vec<String> = snapshot.feeders(queue).into_iter().filter(is_old).collect();
        let mut dead = snapshot.dead_letter_targets(queue, before);
        dead.extend(DEAD_LETTER_SUFFIXES.iter().flat_map(|it| ['.', '-', '_'].map(|dot| format!("{queue}{dot}{it}"))));
        Self {
            consumers,
            dead_letter_exchange: before.text(DEAD_LETTER_EXCHANGE),
            policy: policy.map(|policy| policy.name.clone()),
            dead_letter_queues: dead.into_iter().filter(|it| is_old(it) && !wait_queues.contains(it)).collect(),
            wait_queues,
        }
    }

    pub fn queues(&self) -> impl Iterator<Item = &String> {
        self.wait_queues.iter().chain(&self.dead_letter_queues)
    }

    /// What can be deleted after the migration. `is_idle` is whether a queue has no messages and no consumers.
    pub fn unused(&self, names: &Names, snapshot: &Snapshot, is_idle: impl Fn(&str) -> bool) -> Vec<Unused> {
        let is_unfed = |queue: &str| snapshot.feeders(queue).iter().all(|feeder| self.queues().any(|it| it == feeder));
        let returns_elsewhere = |queue: &String| {
            self.wait_queues.contains(queue) && snapshot.targets_of(queue).iter().any(|it| *it != names.queue)
        };
        let old = self.queues().filter(|it| snapshot.queue(it).is_some() && !snapshot.is_claimed(it));
        let queues: Vec<&String> = old.filter(|it| is_idle(it) && is_unfed(it) && !returns_elsewhere(it)).collect();
        let is_gone = |queue: &str| queues.iter().any(|it| *it == queue);
        let exchange = self.dead_letter_exchange.iter().filter(|name| {
            snapshot.exchange(name).is_some_and(|state| !state.exchange.is_marked())
                && !name.is_empty()
                && !name.starts_with("amq.")
                && snapshot.dead_lettering_to(name).into_iter().all(is_gone)
                && snapshot
                    .bindings_from(name)
                    .map(|state| &state.binding)
                    .all(|binding| binding.destination_type == Destination::Queue && is_gone(&binding.destination))
        });
        let listing = snapshot.listing();
        let in_force = listing.queues.iter().map(|it| &it.policy).chain(listing.exchanges.iter().map(|it| &it.policy));
        let in_force: Vec<&String> = in_force.flatten().collect();
        let policy = self.policy.iter().filter(|name| snapshot.policy(name).is_some() && !in_force.contains(name));

        let named = |kind| move |name: &String| Unused { kind, name: name.clone() };
        let queues = queues.iter().copied().map(named("queue"));
        queues.chain(exchange.map(named("exchange"))).chain(policy.map(named("policy"))).collect()
    }
}
