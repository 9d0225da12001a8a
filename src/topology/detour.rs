//! The objects that free a jammed queue.
//!
//! The broker takes a dead letter for a loop if it would enter a queue that it has died in, with no rejection since.
//! A quorum queue holds such a message for good, and 32 of them stop every later dead letter. To free them, the queue
//! is pointed at a detour for some seconds:
//!
//! ```text
//! a wait queue ─► Q.unjam.sort ─┬─ its first death was no rejection ─► Q.park
//!                               └─► queue Q.unjam ─ expires at once ─► Q.back.k
//! another queue ► Q.unjam.sort ─┬─ rejected ─► the queue's own dead-letter exchange
//!                               └─► queue Q.unjam ─ rejected by the operator ─► Q.park
//! ```
//!
//! Ordinary retries pass through and keep their rung, so a false alarm does no harm. A looped message that reaches
//! `Q.unjam` from a wait queue is held there in turn, and that queue is then pointed at `Q.park`.

use super::{
    Binding, Desired, Exchange, Names, Phase, Policy, Queue, Role, Snapshot, Step, Table,
    names::exact_pattern,
    objects::{ALTERNATE_EXCHANGE, DEAD_LETTER_EXCHANGE, LAST_REASON, MARK_ARGUMENT, MESSAGE_TTL},
    planner::Planner,
    render::{NOT_REJECTED, side_policy_keys},
};
use crate::api::{ExchangeType, HeaderMatch};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Detour {
    /// The jammed queue, for as long as it is pointed at the detour.
    pub diverted: Option<String>,
    pub exit: Exit,
}

/// Where the queue `Q.unjam` sends its messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// By this rung's way back.
    Return(usize),
    Park,
}

impl Detour {
    pub(super) fn for_queue(queue: &str, names: &Names) -> Self {
        Self { diverted: Some(queue.into()), exit: names.wait_rung(queue).map_or(Exit::Park, Exit::Return) }
    }

    /// What is on the broker, with no queue pointed at it any longer.
    pub(super) fn find(names: &Names, snapshot: &Snapshot) -> Option<Self> {
        let policy = snapshot.policy(&names.unjam_policy());
        let has_exchange = [names.unjam(), names.unjam_sort()].iter().any(|name| snapshot.has_marked_exchange(name));
        let rung = policy.and_then(|policy| names.back_rung(policy.definition.text(DEAD_LETTER_EXCHANGE)?));
        (policy.is_some() || has_exchange || Self::has_queue(names, snapshot))
            .then(|| Self { diverted: None, exit: rung.map_or(Exit::Park, Exit::Return) })
    }

    pub(super) fn has_queue(names: &Names, snapshot: &Snapshot) -> bool {
        // One that is between leaders shows no arguments.
        snapshot.queue(&names.unjam()).is_some_and(|queue| {
            queue.arguments.get(MARK_ARGUMENT).is_some()
                || (queue.type_.is_empty() && snapshot.policy(&names.unjam_policy()).is_some())
        })
    }

    pub(super) fn has_free_names(names: &Names, snapshot: &Snapshot) -> bool {
        snapshot.queue(&names.unjam()).is_none()
            && [names.unjam(), names.unjam_sort()].iter().all(|name| snapshot.exchange(name).is_none())
    }

    /// Points the jammed queue's policy in `desired` at the detour, and plans the detour itself.
    pub(super) fn build(&self, names: &Names, desired: &mut Desired, planner: &mut Planner) {
        let diverted = desired.queues.iter_mut().find(|managed| Some(&managed.queue.name) == self.diverted.as_ref());
        if diverted.is_some() || Self::has_queue(names, planner.snapshot) {
            planner.policy(Phase::Policies, &self.policy(names));
        }
        let Some(jammed) = diverted else { return };
        let (unjam, sort) = (names.unjam(), names.unjam_sort());
        let sorter = Exchange::ours(&sort, ExchangeType::Headers).internal().with(ALTERNATE_EXCHANGE, unjam.as_str());
        planner.exchange(Phase::Exchanges, &sorter);
        planner.exchange(Phase::Exchanges, &Exchange::ours(&unjam, ExchangeType::Fanout).internal());
        let arguments = Table::default().with("x-queue-type", "quorum").with(MARK_ARGUMENT, true);
        planner.queue(Phase::Queues, &Queue { name: unjam.clone(), durable: true, auto_delete: false, arguments });
        planner.binding(Phase::Exits, &Binding::by_key(&unjam, &unjam, ""));

        let mut route = |to: &str, headers| {
            planner.binding(Phase::Routes, &Binding::by_headers(&sort, to, HeaderMatch::All, headers).into_exchange());
        };
        let keys = &mut jammed.policy.definition;
        if let Role::Wait { .. } = jammed.role {
            let died_at_work = Table::default().with("x-first-death-queue", names.queue.as_str());
            for reason in NOT_REJECTED {
                route(&names.park(), died_at_work.clone().with("x-first-death-reason", reason));
            }
        } else {
            route(keys.text(DEAD_LETTER_EXCHANGE).unwrap_or_default(), Table::default().with(LAST_REASON, "rejected"));
        }
        *keys = keys.clone().with(DEAD_LETTER_EXCHANGE, sort);
    }

    /// Call it only when the ladder needs no other step. The queue goes once it `has_drained`, and then its policy.
    pub(super) fn remove(&self, names: &Names, has_drained: impl FnOnce(&str) -> bool, planner: &mut Planner) {
        if self.diverted.is_some() {
            return;
        }
        planner.remove_exchange(&names.unjam_sort());
        planner.remove_exchange(&names.unjam());
        if !Self::has_queue(names, planner.snapshot) {
            planner.remove_policy(names.unjam_policy());
        } else if planner.steps.is_empty() && has_drained(&names.unjam()) {
            planner.steps.add(Phase::DeleteQueues, Step::DeleteEmptyQueue(names.unjam()));
        }
    }

    fn policy(&self, names: &Names) -> Policy {
        let definition = match self.exit {
            Exit::Return(rung) => side_policy_keys(&names.back(rung)).with(MESSAGE_TTL, 1),
            Exit::Park => side_policy_keys(&names.park()),
        };
        Policy::ours(names.unjam_policy(), exact_pattern(&names.unjam()), "quorum_queues".into(), definition)
    }
}
