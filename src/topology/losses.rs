//! Whether the broker may have dropped messages because of what a plan repairs.

use super::{
    Binding, Desired, Phase, Snapshot, Step, Steps, Topology, fallback::NO_EXCHANGE, objects::DEAD_LETTER_EXCHANGE,
};
use crate::api::{QueueType, Trigger};

/// One clause for each cause. They are true only of a topology that was whole before.
pub(super) fn find(topology: &Topology, desired: &Desired, steps: &Steps, snapshot: &Snapshot) -> Vec<String> {
    let names = &topology.names;
    let mut causes = Vec::new();
    for managed in &desired.queues {
        let name = &managed.queue.name;
        let is_rewritten =
            steps.iter().any(|step| matches!(step, Step::PutPolicy(it) if it.name == managed.policy.name));
        if !is_rewritten || !snapshot.queue(name).is_some_and(|queue| queue.is_running()) {
            continue;
        }
        let settings = snapshot.settings(name);
        match settings.text(DEAD_LETTER_EXCHANGE) {
            Some(exchange) if exchange != NO_EXCHANGE && !names.has_exchange(&exchange) => {
                causes.push(format!("queue {name:?} sent its dead letters to exchange {exchange:?}"));
            }
            Some(_) if managed.type_ == QueueType::Classic || settings.is_at_least_once() => {}
            _ => causes.push(format!("queue {name:?} did not keep its dead letters")),
        }
    }

    // A quorum queue holds a dead letter that has no route. A classic queue or a publisher does not.
    let drops = |exchange: &str| {
        let is_classic = topology.queue_type == QueueType::Classic;
        let is_published_to = topology.trigger == Trigger::Republish;
        (is_classic && exchange == names.dlx()) || ((is_classic || is_published_to) && exchange == names.park())
    };
    // A binding that takes over from another leaves no gap.
    let takes_over = |new: &Binding| {
        steps
            .iter()
            .any(|step| matches!(step, Step::Unbind(old) if old.binding != *new && old.binding.same_filter(new)))
    };
    for (phase, step) in steps.with_phases() {
        match step {
            Step::DeclareQueue(queue) if queue.name != names.unjam() => {
                causes.push(format!("queue {:?} was deleted, with any that it held", queue.name));
            }
            Step::Bind(binding) if (phase == Phase::Feeds || drops(&binding.source)) && !takes_over(binding) => {
                causes.push(format!("some that reached exchange {:?} had no route", binding.source));
            }
            _ => {}
        }
    }
    causes.sort();
    causes.dedup();
    causes
}
