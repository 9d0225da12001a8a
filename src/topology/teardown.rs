//! The steps that remove a topology.

use super::{
    Detour, Names, Phase, QueueState, Snapshot, Standing, Step, Steps, counts::existing_queues, leftovers::was_built,
    names::RUNGS, planner::Planner, sources,
};

/// What is ours on the broker. It needs only names, so that a resource with a broken spec can still go.
pub struct Teardown<'a> {
    names: &'a Names,
    snapshot: &'a Snapshot,
    is_ours: bool,
    /// Whether the policies are ours to delete. They are written before the claim, and deleted after it.
    has_policies: bool,
}

/// By counts that lag.
#[derive(Debug, PartialEq, Eq)]
pub enum Usage {
    LooksUnused,
    InUse(String),
    Unknown(String),
}

impl<'a> Teardown<'a> {
    pub fn new(names: &'a Names, standing: &Standing, snapshot: &'a Snapshot) -> Self {
        let is_ours = *standing == Standing::Ours;
        let mut teardown = Self { names, snapshot, is_ours, has_policies: is_ours };
        if *standing == Standing::Unclaimed {
            teardown.has_policies = !existing_queues(names, snapshot).any(|queue| teardown.is_managed(&queue));
        }
        teardown
    }

    /// Every queue that the topology serves, even one whose policy is missing.
    pub fn queues(&self) -> impl Iterator<Item = &QueueState> {
        existing_queues(self.names, self.snapshot)
            .filter(|_| self.is_ours)
            .filter_map(|name| self.snapshot.queue(&name))
    }

    /// A queue that was there before us is ours to delete only once one of our policies has covered it.
    fn is_managed(&self, queue: &str) -> bool {
        let (names, snapshot) = (self.names, self.snapshot);
        let is_under_ours = snapshot.policy_of(queue).is_some() && snapshot.foreign_policy(queue, names).is_none();
        (queue != names.queue && queue != names.parked)
            || is_under_ours
            || snapshot.policy(&Names::policy(queue)).is_some()
    }

    pub fn usage(&self) -> Usage {
        let mut usage = Usage::LooksUnused;
        for queue in self.queues() {
            let name = &queue.name;
            let refuses_get = queue.type_ == "quorum" && self.snapshot.settings(name).has_single_active_consumer();
            usage = match (queue.total(), queue.consumers) {
                (Some(messages @ 1..), _) => {
                    return Usage::InUse(format!("queue {name:?} holds {messages} message(s)"));
                }
                (_, Some(consumers @ 1..)) => {
                    return Usage::InUse(format!("queue {name:?} has {consumers} consumer(s)"));
                }
                _ if refuses_get => {
                    return Usage::InUse(format!(
                        "queue {name:?} is a quorum queue with a single active consumer, which the broker cannot prove empty"
                    ));
                }
                (None, _) => Usage::Unknown(format!("the broker gives no message count for queue {name:?}")),
                (_, None) => Usage::Unknown(format!("the broker gives no consumer count for queue {name:?}")),
                _ => continue,
            };
        }
        usage
    }

    /// Cuts our routes in from source exchanges, with a look at each queue before and after. Empty when there are none.
    pub fn cut_off(&self) -> Steps {
        let mut steps = Steps::default();
        for state in sources::our_bindings(self.names, self.snapshot).into_iter().filter(|_| self.is_ours) {
            steps.add(Phase::Unbind, Step::Unbind(state.clone()));
        }
        if !steps.is_empty() {
            self.expect_empty(Phase::Check, &mut steps);
            self.expect_empty(Phase::Recheck, &mut steps);
        }
        steps
    }

    pub fn remove_if_empty(&self) -> Steps {
        let mut steps = self.remove(Step::DeleteEmptyQueue);
        self.expect_empty(Phase::Check, &mut steps);
        steps
    }

    pub fn remove_with_messages(&self) -> Steps {
        self.remove(Step::DeleteQueue)
    }

    fn expect_empty(&self, phase: Phase, steps: &mut Steps) {
        self.queues().for_each(|queue| steps.add(phase, Step::ExpectEmpty(queue.name.clone())));
    }

    fn remove(&self, delete: fn(String) -> Step) -> Steps {
        let (names, snapshot) = (self.names, self.snapshot);
        let mut planner = Planner::new(snapshot);
        for queue in self.queues().filter(|queue| self.is_managed(&queue.name)) {
            // The work queue goes first, so that nothing is dead-lettered towards a queue that has gone.
            let phase = if queue.name == names.queue { Phase::DeleteWorkQueue } else { Phase::DeleteQueues };
            planner.steps.add(phase, delete(queue.name.clone()));
        }
        if self.is_ours {
            let exchanges = snapshot.exchanges_under(&names.queue).map(|exchange| &exchange.name);
            for name in exchanges.filter(|name| names.has_exchange(name) && **name != names.claim()) {
                planner.remove_exchange(name);
            }
            planner.steps.add(Phase::Unclaim, Step::DeleteExchange(names.claim()));
        }
        if self.has_policies {
            let waits = RUNGS.filter(|rung| was_built(names, *rung, snapshot)).map(|rung| names.wait(rung));
            let own = [names.queue.clone(), names.parked.clone()].into_iter().chain(waits).map(|it| Names::policy(&it));
            let fallbacks = [names.hold_policy(), names.park_policy(), Names::exchange_policy(&names.park())];
            let detour = Detour::find(names, snapshot).map(|_| names.unjam_policy());
            own.chain(fallbacks).chain(detour).for_each(|name| planner.remove_policy(name));
        }
        planner.steps
    }
}
