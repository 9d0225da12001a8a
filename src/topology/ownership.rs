//! Whose a topology's queues are, judged by the claims on the broker.

use super::{Claim, Names, Snapshot, claim::LAYOUT};
use crate::api::{Problem, Reason, RetryTopologySpec, Stored};

/// Whether the resource behind a claim still asks for that queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Present,
    Gone,
    /// Its namespace cannot be read.
    Unknown,
}

impl Claim {
    /// Given the resource that has its owner's name, if there is one.
    pub fn presence(&self, resource: Option<&Stored>, vhost: &str) -> Presence {
        let asks_for_it =
            |spec: &RetryTopologySpec| spec.vhost == vhost && Names::of(&self.owner.name, spec) == self.names;
        match resource {
            Some(resource) if resource.spec.as_ref().map_or(true, asks_for_it) => Presence::Present,
            _ => Presence::Gone,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Ours,
    Unclaimed,
    /// The resource that built it is gone, so this one may take it up.
    Retained,
    Taken {
        by: Claim,
        problem: Problem,
    },
}

pub fn standing(wanted: &Claim, snapshot: &Snapshot, presence: impl Fn(&Claim) -> Presence) -> Standing {
    let mut standing = Standing::Unclaimed;
    for claim in snapshot.claims() {
        let Some(queue) = wanted.names.shared_queue(&claim.names) else { continue };
        let (owner, record) = (&claim.owner, claim.names.claim());
        let layout = snapshot.exchange(&record).map_or(LAYOUT, |state| Claim::layout(&state.exchange));
        if layout > LAYOUT {
            let problem = Reason::OwnedByAnother.because(format!(
                "Queue {queue:?} is part of a topology in layout {layout}, which a later release built. This release \
                 knows layout {LAYOUT}, and leaves it alone. Upgrade the operator and the plugin."
            ));
            return Standing::Taken { by: claim.clone(), problem };
        }
        if claim == wanted {
            standing = Standing::Ours;
            continue;
        }
        // Names are immutable, so a different claim under our own name is a predecessor's.
        let message = match if *owner == wanted.owner { Presence::Gone } else { presence(claim) } {
            Presence::Gone if claim.names == wanted.names => {
                standing = Standing::Retained;
                continue;
            }
            Presence::Gone => format!(
                "Queue {queue:?} belongs to a topology retained from RetryTopology {owner}. To take that up, create this \
                 resource with queue.name {:?} and parking.name {:?}. To release it, delete the exchange {record:?}.",
                claim.names.queue, claim.names.parked
            ),
            Presence::Present => {
                format!(
                    "Queue {queue:?} belongs to RetryTopology {owner}. Use another queue, or delete one of the two resources."
                )
            }
            Presence::Unknown => format!(
                "Queue {queue:?} belongs to RetryTopology {owner}, in a namespace that cannot be checked from here. Use \
                 another queue or, if that resource is gone, delete the exchange {record:?}."
            ),
        };
        return Standing::Taken { by: claim.clone(), problem: Reason::OwnedByAnother.because(message) };
    }
    standing
}
