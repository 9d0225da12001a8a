//! What earlier specs left on the broker, and messages may still need.

use super::{
    Names, Snapshot, Topology,
    names::RUNGS,
    objects::{DEAD_LETTER_EXCHANGE, LAST_EXCHANGE, MESSAGE_TTL},
};
use crate::api::Millis;

/// For a draining queue whose policy, and with it the delay, was deleted.
const FORGOTTEN_DELAY: Millis = Millis(5_000);

#[derive(Debug, Default)]
pub(super) struct Leftovers {
    /// The way in for each trigger stays once it exists, so that consumers which still use the old
    /// one lose nothing.
    pub reject_entrance: bool,
    pub republish_entrance: bool,
    /// Steps that have left the schedule, and that a message in the work queue may have come from.
    pub removed_rungs: Vec<usize>,
    /// Those whose wait queue is still there, with its delay.
    pub draining: Vec<(usize, Millis)>,
    /// Those whose wait queue has gone, but not yet its policy.
    pub drained: Vec<usize>,
    /// Those whose wait queue has gone, but not `Q.back.k`, to which a consumer may republish such a message.
    pub ways_back: Vec<usize>,
}

impl Leftovers {
    pub fn find(topology: &Topology, snapshot: &Snapshot) -> Self {
        let (names, dlx) = (&topology.names, topology.names.dlx());
        let mut found = Self {
            reject_entrance: snapshot.has_marked_exchange(&dlx) || snapshot.has_marked_exchange(&names.first()),
            republish_entrance: snapshot.has_marked_exchange(&names.retry()),
            ..Self::default()
        };
        let routed: Vec<usize> = (snapshot.bindings_from(&dlx).filter(|state| state.binding.is_marked()))
            .filter_map(|state| names.back_rung(state.binding.arguments.text(LAST_EXCHANGE)?))
            .collect();
        for rung in RUNGS.skip(topology.delays.len()) {
            let built = was_built(names, rung, snapshot);
            if built || routed.contains(&rung) {
                found.removed_rungs.push(rung);
            }
            if !built {
                continue;
            }
            let policy = snapshot.policy(&Names::policy(&names.wait(rung)));
            if snapshot.queue(&names.wait(rung)).is_some() {
                let delay = policy.and_then(|policy| policy.definition.get(MESSAGE_TTL)?.as_u64());
                found.draining.push((rung, delay.map_or(FORGOTTEN_DELAY, Millis)));
            } else {
                found.drained.extend(policy.map(|_| rung));
                found.ways_back.extend(snapshot.has_marked_exchange(&names.back(rung)).then_some(rung));
            }
        }
        found
    }

    /// Whether rungs were removed, and all that remains of them is for messages in the work queue.
    pub fn serve_only_the_work_queue(&self) -> bool {
        !self.removed_rungs.is_empty() && self.draining.is_empty() && self.drained.is_empty()
    }
}

/// Whether we built this rung. A queue with a wait queue's name may be anybody's.
pub(super) fn was_built(names: &Names, rung: usize, snapshot: &Snapshot) -> bool {
    let back = names.back(rung);
    let policy = snapshot.policy(&Names::policy(&names.wait(rung)));
    snapshot.has_marked_exchange(&back)
        || policy.is_some_and(|policy| policy.definition.text(DEAD_LETTER_EXCHANGE) == Some(&back))
}

/// The wait queues that we built and that exist, the draining ones too.
pub(super) fn wait_queues<'a>(names: &'a Names, snapshot: &'a Snapshot) -> impl DoubleEndedIterator<Item = String> {
    let existing = RUNGS.map(|rung| (rung, names.wait(rung))).filter(|(_, queue)| snapshot.queue(queue).is_some());
    existing.filter(|(rung, _)| was_built(names, *rung, snapshot)).map(|(_, queue)| queue)
}
