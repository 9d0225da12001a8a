//! What the model broker does with messages: expiry, dead-lettering, holding, and its check for loops.

use std::{
    collections::{BTreeSet, VecDeque},
    time::{Duration, Instant},
};

use super::model::Model;
use crate::topology::{Peeked, Table};

/// A quorum queue passes on this many dead letters at a time.
const IN_FLIGHT: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub id: u64,
    pub came_by: String,
    pub headers: Table,
    /// By queue and reason, the latest first.
    deaths: Vec<(String, &'static str)>,
    pub arrived: Option<Instant>,
    expires: Option<Instant>,
    returns: u64,
    /// As a dead letter, it has found no route, and waits for a change of policy.
    is_stalled: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents {
    pub ready: VecDeque<Message>,
    pub held: Vec<Message>,
}

impl Message {
    fn is_loop_to(&self, queue: &str) -> bool {
        let since = self.deaths.iter().position(|(died_in, _)| died_in == queue);
        since.is_some_and(|since| self.deaths[..=since].iter().all(|(_, reason)| *reason != "rejected"))
    }
}

impl Model {
    /// Publishes new messages straight to a queue.
    pub fn put(&mut self, queue: &str, count: usize) {
        for _ in 0..count {
            self.published += 1;
            self.enqueue(queue, Message { id: self.published, ..Message::default() });
        }
    }

    pub fn ready(&self, queue: &str) -> usize {
        self.contents.get(queue).map_or(0, |contents| contents.ready.len())
    }

    pub fn total(&self, queue: &str) -> usize {
        self.ready(queue) + self.contents.get(queue).map_or(0, |contents| contents.held.len())
    }

    pub fn take_all(&mut self, queue: &str) -> Vec<Message> {
        self.contents.get_mut(queue).map(|contents| contents.ready.drain(..).collect()).unwrap_or_default()
    }

    /// Every ready message of the queue dies for this reason.
    pub fn fail_all(&mut self, queue: &str, reason: &'static str) {
        self.take_all(queue).into_iter().for_each(|message| self.die(queue, message, reason));
    }

    pub fn advance(&mut self, time: Duration) {
        self.now += time;
        self.contents.keys().cloned().collect::<Vec<_>>().iter().for_each(|queue| self.expire(queue));
    }

    /// As the management API's `get` does it: one message after another, and all are settled at the end.
    pub(super) fn get(&mut self, queue: &str, count: usize, rejects: bool) -> Vec<Peeked> {
        let (mut taken, mut seen) = (Vec::new(), Vec::new());
        while taken.len() < count {
            self.expire(queue);
            let Some(message) = self.contents.get_mut(queue).and_then(|it| it.ready.pop_front()) else { break };
            // Messages cannot be told apart.
            seen.push(Peeked {
                fingerprint: 0,
                returns: message.returns,
                depth: (self.ready(queue) + taken.len() + 1) as u64,
            });
            taken.push(message);
        }
        self.expire(queue);
        if rejects {
            taken.into_iter().for_each(|message| self.die(queue, message, "rejected"));
        } else {
            // Each goes behind those that were put back before, and ahead of the rest.
            for message in taken {
                let ready = &mut self.contents.get_mut(queue).unwrap().ready;
                let at = ready.iter().take_while(|other| other.returns > 0).count();
                ready.insert(at, Message { returns: message.returns + 1, ..message });
            }
        }
        seen
    }

    fn key(&self, queue: &str, key: &str) -> Option<&serde_json::Value> {
        self.policy_of(queue)?.definition.get(key)
    }

    fn is_at_least_once(&self, queue: &str) -> bool {
        self.key(queue, "dead-letter-strategy").is_some_and(|strategy| strategy == "at-least-once")
            && self.key(queue, "overflow").is_some_and(|overflow| overflow == "reject-publish")
            && self.dead_letter_exchange(queue).is_some()
    }

    /// The TTL is stamped on arrival.
    pub fn enqueue(&mut self, queue: &str, message: Message) {
        let ttl = self.key(queue, "message-ttl").and_then(|ttl| ttl.as_u64());
        let expires = ttl.map(|ttl| self.now + Duration::from_millis(ttl));
        let message = Message { arrived: Some(self.now), expires, returns: 0, is_stalled: false, ..message };
        self.contents.entry(queue.into()).or_default().ready.push_back(message);
    }

    /// Only the head expires.
    fn expire(&mut self, queue: &str) {
        let now = self.now;
        let is_due = |message: &mut Message| message.expires.is_some_and(|expires| expires <= now);
        while let Some(message) = self.contents.get_mut(queue).and_then(|it| it.ready.pop_front_if(is_due)) {
            self.die(queue, message, "expired");
        }
    }

    fn die(&mut self, queue: &str, mut message: Message, reason: &'static str) {
        if message.deaths.is_empty() {
            message.headers = message.headers.with("x-first-death-queue", queue).with("x-first-death-reason", reason);
        }
        message.headers =
            message.headers.with("x-last-death-reason", reason).with("x-last-death-exchange", message.came_by.as_str());
        message.deaths.retain(|death| (death.0.as_str(), death.1) != (queue, reason));
        message.deaths.insert(0, (queue.into(), reason));
        if self.is_at_least_once(queue) {
            self.contents.get_mut(queue).unwrap().held.push(message);
            self.forward_held(queue);
        } else if !self.forward(queue, &message) {
            self.lost.push(message);
        }
    }

    /// Whether any queue took it.
    fn forward(&mut self, queue: &str, message: &Message) -> bool {
        let Some(exchange) = self.dead_letter_exchange(queue).map(String::from) else { return false };
        let routed = self.route(&exchange, "key", &message.headers);
        let targets: BTreeSet<&String> = routed.iter().filter(|target| !message.is_loop_to(target)).collect();
        targets
            .iter()
            .for_each(|target| self.enqueue(target, Message { came_by: exchange.clone(), ..message.clone() }));
        !targets.is_empty()
    }

    fn forward_held(&mut self, queue: &str) {
        while let Some(at) = self.contents[queue].held.iter().take(IN_FLIGHT).position(|message| !message.is_stalled) {
            let message = self.contents[queue].held[at].clone();
            let is_taken = self.forward(queue, &message);
            let held = &mut self.contents.get_mut(queue).unwrap().held;
            if is_taken { drop(held.remove(at)) } else { held[at].is_stalled = true }
        }
    }

    /// The real broker also tries again every three minutes. Nothing may depend on that.
    pub(super) fn policy_changed(&mut self, queue: &str) {
        let keeps_them = self.is_at_least_once(queue);
        let Some(contents) = self.contents.get_mut(queue) else { return };
        if keeps_them {
            contents.held.iter_mut().for_each(|message| message.is_stalled = false);
            self.forward_held(queue);
        } else {
            self.lost.append(&mut contents.held);
        }
    }
}
