//! How many messages are where. The broker's counts lag by up to five seconds, and an unknown count is not zero.

use std::time::Duration;

use super::{Detour, Names, Snapshot, leftovers::wait_queues};

/// After this long, the counts show what was done to a queue.
pub(super) const LAG: Duration = Duration::from_secs(6);

/// The messages of one queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Depth {
    pub total: u64,
    pub ready: u64,
    pub unacked: u64,
    /// Dead letters that their destination has not yet taken.
    pub held: u64,
    /// Put back by a consumer, and kept from the next one for a while, as RabbitMQ 4.3 can.
    pub delayed: u64,
}

impl Snapshot {
    pub fn depth(&self, queue: &str) -> Option<Depth> {
        let state = self.queue(queue)?;
        let (total, ready, unacked) = (state.total()?, state.messages_ready?, state.messages_unacknowledged?);
        let rest = total.saturating_sub(ready.saturating_add(unacked));
        // Only statistics tell the two apart. Without them, a queue that can delay is taken to be doing so.
        let held = match state.messages_dlx {
            Some(held) => held.min(rest),
            None if rest > 0 && self.settings(queue).delayed_retry().is_some() => 0,
            None => rest,
        };
        Some(Depth { total, ready, unacked, held, delayed: rest - held })
    }
}

/// The messages of a whole topology.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub ready: Option<u64>,
    /// In a wait queue, or delayed by the broker itself.
    pub waiting: Option<u64>,
    pub parked: Option<u64>,
    pub held: Option<u64>,
    pub consumers: Option<u64>,
}

impl Counts {
    /// It needs only names, so that a topology that is stalled is still counted.
    pub fn of(names: &Names, snapshot: &Snapshot) -> Self {
        let (work, kept) = (snapshot.depth(&names.queue), |depth: Depth| depth.total - depth.held);
        let in_wait_queues: Option<u64> =
            wait_queues(names, snapshot).map(|queue| snapshot.depth(&queue).map(kept)).sum();
        Self {
            ready: work.map(|depth| depth.ready),
            waiting: in_wait_queues.zip(work).map(|(waiting, work)| waiting + work.delayed),
            parked: snapshot.depth(&names.parked).map(kept),
            held: existing_queues(names, snapshot).map(|queue| snapshot.depth(&queue).map(|depth| depth.held)).sum(),
            consumers: snapshot.queue(&names.queue).and_then(|queue| queue.consumers),
        }
    }
}

/// Those of the topology's queues that exist, the work queue first.
pub(super) fn existing_queues<'a>(names: &'a Names, snapshot: &'a Snapshot) -> impl Iterator<Item = String> {
    let fixed = [&names.queue, &names.parked].into_iter().filter(|queue| snapshot.queue(queue).is_some()).cloned();
    fixed.chain(wait_queues(names, snapshot)).chain(Detour::has_queue(names, snapshot).then(|| names.unjam()))
}
