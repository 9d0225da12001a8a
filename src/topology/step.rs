//! The steps of a plan, and the order that makes every prefix of it safe.

use std::fmt;

use super::{Binding, BindingState, Exchange, Policy, Queue};

/// Phases run in this order. The steps of one phase may run in any order, or at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// A queue's policy comes before the queue. The broker's cost of a policy write also grows with
    /// the number of queues, so the writer runs this phase for all topologies before any other.
    Policies,
    /// What must go before an exchange is made, such as the claim of a resource that is gone.
    Clear,
    Exchanges,
    /// All but the work queue.
    Queues,
    /// The bindings out of the wait queues and into parking. They come before the ways in.
    Exits,
    /// The bindings into the wait queues.
    Routes,
    /// A route that changes its destination goes before it comes, so that no message takes both.
    /// For that instant the alternate exchange catches its messages.
    Unroute,
    Reroute,
    /// A new work queue appears only when its dead letters have somewhere to go.
    WorkQueue,
    /// The bindings into a new work queue, from the ladder's own exchanges.
    Returns,
    /// A queue that is being adopted gets its fallback policy just ahead of its own.
    Fallback,
    /// The policies of a parking queue or a source exchange that exists, once what they point at is there.
    OtherPolicies,
    /// The policy of a work queue that exists, once the whole ladder is there. Also those that are written again to wake
    /// a queue.
    WorkPolicy,
    /// The exchanges in `bindings`.
    Sources,
    /// The bindings from them.
    Feeds,
    /// Looking at messages, and sending them on.
    Messages,
    /// A last look, before anything is cut.
    Check,
    /// A binding goes only after whatever replaces it.
    Unbind,
    /// A message can arrive just ahead of the cut.
    Recheck,
    DeleteWorkQueue,
    DeleteQueues,
    DeleteExchanges,
    /// Last of the exchanges, so that an interrupted teardown still knows what is its own.
    Unclaim,
    /// A policy outlives its queue. The writer runs this phase for all topologies after every other.
    DeletePolicies,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Step {
    PutPolicy(Policy),
    /// Writes the policy with another priority, then as it is. The broker ignores an identical write,
    /// but a change makes it match its queues again, and retry the dead letters that they hold.
    RefreshPolicy(Policy),
    DeclareExchange(Exchange),
    DeclareQueue(Queue),
    Bind(Binding),
    Unbind(BindingState),
    /// Reads up to this many messages from the head of a queue, and leaves them in their place.
    Look(String, usize),
    /// Rejects up to this many, so that the broker dead-letters them. Without our policy or its fallback, that drops them.
    Release(String, usize),
    /// Fails if the queue has a ready message now, whatever the lagging counts say.
    ExpectEmpty(String),
    /// `ExpectEmpty`, then at once the deletion.
    DeleteEmptyQueue(String),
    DeleteQueue(String),
    DeleteExchange(String),
    DeletePolicy(String),
}

/// The most messages in one `Look` or `Release`. The broker closes the channel on settlements that it has not yet
/// sent, which spoils larger batches.
pub(super) const MAX_BATCH: usize = 25;

/// A message that a step looked at or released.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peeked {
    /// Of its key, its properties and the start of its body. Different messages can have the same.
    pub fingerprint: u64,
    /// How often it has been put back, which each look raises.
    pub returns: u64,
    /// The queue's ready messages at that moment, with those that the step had taken. It does not lag.
    pub depth: u64,
}

impl Peeked {
    pub(super) fn is_later_look_at(&self, earlier: &Self) -> bool {
        self.fingerprint == earlier.fingerprint && self.returns > earlier.returns
    }
}

impl Step {
    /// The kind of object that it concerns.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::PutPolicy(_) | Self::RefreshPolicy(_) | Self::DeletePolicy(_) => "policy",
            Self::DeclareExchange(_) | Self::DeleteExchange(_) => "exchange",
            Self::Bind(_) | Self::Unbind(_) => "binding",
            Self::Look(..) | Self::Release(..) => "message",
            Self::DeclareQueue(_) | Self::ExpectEmpty(_) | Self::DeleteEmptyQueue(_) | Self::DeleteQueue(_) => "queue",
        }
    }

    pub fn writes_policy(&self) -> bool {
        self.kind() == "policy"
    }

    /// Whether it makes an exchange, a queue or a binding.
    pub fn declares(&self) -> bool {
        matches!(self, Self::DeclareExchange(_) | Self::DeclareQueue(_) | Self::Bind(_))
    }

    pub fn builds(&self) -> bool {
        self.declares() || matches!(self, Self::PutPolicy(_) | Self::RefreshPolicy(_))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verb, name) = match self {
            Self::Bind(binding) => return write!(f, "create binding {binding}"),
            Self::Unbind(state) => return write!(f, "delete binding {}", state.binding),
            Self::Look(queue, _) => return write!(f, "look into queue {queue:?}"),
            Self::Release(queue, _) => return write!(f, "send on messages of queue {queue:?}"),
            Self::PutPolicy(Policy { name, .. }) => ("set", name),
            Self::RefreshPolicy(Policy { name, .. }) => ("refresh", name),
            Self::DeclareExchange(Exchange { name, .. }) | Self::DeclareQueue(Queue { name, .. }) => ("create", name),
            Self::ExpectEmpty(name) => ("check", name),
            Self::DeleteEmptyQueue(name) => ("delete empty", name),
            Self::DeleteQueue(name) | Self::DeleteExchange(name) | Self::DeletePolicy(name) => ("delete", name),
        };
        write!(f, "{verb} {} {name:?}", self.kind())
    }
}

/// Steps, kept in the order of their phases.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Steps(Vec<(Phase, Step)>);

impl Steps {
    pub(super) fn add(&mut self, phase: Phase, step: Step) {
        let at = self.0.partition_point(|(earlier, _)| *earlier <= phase);
        self.0.insert(at, (phase, step));
    }

    pub fn extend(&mut self, phase: Phase, steps: impl IntoIterator<Item = Step>) {
        steps.into_iter().for_each(|step| self.add(phase, step));
    }

    pub(super) fn retain(&mut self, keeps: impl Fn(&Step) -> bool) {
        self.0.retain(|(_, step)| keeps(step));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Step> {
        self.0.iter().map(|(_, step)| step)
    }

    pub(super) fn with_phases(&self) -> impl Iterator<Item = (Phase, &Step)> {
        self.0.iter().map(|(phase, step)| (*phase, step))
    }

    pub fn has(&self, phase: Phase) -> bool {
        self.0.iter().any(|(own, _)| *own == phase)
    }

    pub fn next_phase(&self) -> Option<Phase> {
        self.0.first().map(|(phase, _)| *phase)
    }

    /// Removes and returns the steps of the earliest phase.
    pub fn take_phase(&mut self) -> Vec<Step> {
        let end = self.0.partition_point(|(phase, _)| Some(*phase) == self.next_phase());
        self.0.drain(..end).map(|(_, step)| step).collect()
    }
}
