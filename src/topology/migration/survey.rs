//! The old objects that stand between the vhost and a Ready topology.

use super::{holding::Holding, record::Record};
use crate::topology::{
    BindingState, Claim, Destination, Listing, Names, Obstacle, Origin, Plan, Presence, Role, Snapshot, Topology, plan,
    standing,
};

pub struct Migration {
    pub topology: Topology,
    pub claim: Claim,
    /// Of the resource behind any other claim on the queues.
    pub rival: Presence,
    pub publishers_paused: bool,
    /// Those of the work queue, before anything was changed.
    pub consumers: u64,
}

/// The old objects that must go.
#[derive(Default)]
pub(super) struct InTheWay {
    pub queues: Vec<String>,
    pub exchanges: Vec<String>,
    /// Second routes for retries.
    pub bindings: Vec<BindingState>,
}

pub(super) struct Survey {
    /// The vhost as it would be with no migration under way.
    pub view: Snapshot,
    pub record: Record,
    pub in_the_way: InTheWay,
    /// The operator's plan for the vhost without those.
    pub plan: Plan,
    /// Changes to the old work queue's settings that the spec has not chosen.
    pub unchosen: Vec<Obstacle>,
}

impl Migration {
    pub fn names(&self) -> &Names {
        &self.topology.names
    }

    /// Whether the queue that has the work queue's name cannot stay.
    pub fn needs_rebuild(&self, snapshot: &Snapshot) -> bool {
        self.survey(snapshot).in_the_way.queues.contains(&self.names().queue)
    }

    pub(super) fn survey(&self, snapshot: &Snapshot) -> Survey {
        let (view, mut in_the_way) = (undiverted(self.names(), snapshot), InTheWay::default());
        let record = Record::read(self.names(), snapshot);
        let record = record.unwrap_or_else(|| Record::find(self.names(), self.consumers, &view));
        let mut unchosen = Vec::new();
        // One obstacle can hide another.
        loop {
            let cleared = self.without(&in_the_way, &view);
            let standing = standing(&self.claim, &cleared, |_| self.rival);
            let plan = plan(&self.topology, &self.claim.owner, &standing, &cleared);
            let added = plan.obstacles.iter().filter(|obstacle| in_the_way.add(obstacle, self.names(), &cleared));
            if added.count() == 0 {
                return Survey { view, record, in_the_way, plan, unchosen };
            }
            if in_the_way.queues.contains(&self.names().queue) && !snapshot.is_migrating(self.names()) {
                let is_unchosen =
                    |it: &Obstacle| matches!(it, Obstacle::Displaces(it) if it.queue == self.names().queue);
                unchosen.extend(plan.obstacles.into_iter().filter(is_unchosen));
            }
        }
    }

    fn without(&self, gone: &InTheWay, view: &Snapshot) -> Snapshot {
        edited(view, |listing| {
            listing.queues.retain(|queue| !gone.queues.contains(&queue.name));
            listing.exchanges.retain(|state| !gone.exchanges.contains(&state.exchange.name));
            listing.bindings.retain(|state @ BindingState { binding, .. }| {
                let ends_in_nothing = match binding.destination_type {
                    Destination::Exchange => gone.exchanges.contains(&binding.destination),
                    // Other people's bindings to the work queue come back. Ours are planned afresh.
                    Destination::Queue => {
                        (gone.queues.contains(&binding.destination) || view.queue(&binding.destination).is_none())
                            && (binding.destination != self.names().queue || binding.is_marked())
                    }
                };
                !ends_in_nothing && !gone.exchanges.contains(&binding.source) && !gone.bindings.contains(state)
            });
        })
    }
}

impl Survey {
    /// Whether the queue's messages must wait in this holding queue. The work queue's do if anything is replaced.
    pub fn pauses(&self, holding: &Holding, names: &Names) -> bool {
        let InTheWay { queues, exchanges, .. } = &self.in_the_way;
        queues.contains(&holding.queue) || (holding.queue == names.queue && queues.len() + exchanges.len() > 0)
    }
}

impl InTheWay {
    /// Returns whether it names an object that a migration can remove, and that is not listed yet.
    fn add(&mut self, obstacle: &Obstacle, names: &Names, view: &Snapshot) -> bool {
        fn push<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) -> bool {
            !list.contains(item) && {
                list.push(item.clone());
                true
            }
        }
        match obstacle {
            Obstacle::UnfitQueue { queue, role, .. } if *role != Role::Unroutable => push(&mut self.queues, queue),
            Obstacle::Overridden { queue, setting, .. } if setting.origin == Origin::Argument => {
                names.has_queue(queue) && view.queue(queue).is_some() && push(&mut self.queues, queue)
            }
            Obstacle::ForeignExchange(name) if *name != names.claim() => push(&mut self.exchanges, name),
            Obstacle::SecondRoute(binding) if !binding.is_marked() => {
                let state = view.bindings_from(&binding.source).find(|state| state.binding == *binding);
                state.is_some_and(|state| push(&mut self.bindings, state))
            }
            _ => false,
        }
    }
}

fn edited(snapshot: &Snapshot, edit: impl FnOnce(&mut Listing)) -> Snapshot {
    let mut listing = snapshot.listing();
    edit(&mut listing);
    let mut edited = Snapshot::new(snapshot.version, listing);
    edited.unlisted_bindings = snapshot.unlisted_bindings.clone();
    edited
}

/// The vhost without the migration's own objects, and with each diverted binding as it was.
fn undiverted(names: &Names, snapshot: &Snapshot) -> Snapshot {
    edited(snapshot, |Listing { queues, exchanges, bindings, .. }| {
        exchanges.retain(|state| state.exchange.name != names.migration());
        for holding in Holding::both(names) {
            queues.retain(|queue| queue.name != holding.hold);
            bindings.retain(|state| !holding.exchanges().contains(&&state.binding.source));
            for state in bindings.iter_mut() {
                if let Some(original) = holding.original(&state.binding) {
                    state.binding = original;
                }
            }
        }
    })
}
