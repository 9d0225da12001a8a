//! What users should know about a topology that is Ready all the same.

use super::{Desired, Destination, ManagedQueue, Role, Snapshot, Topology, Version, nacks};
use crate::api::QueueType;

pub(super) fn find(topology: &Topology, desired: &Desired, snapshot: &Snapshot) -> Vec<String> {
    let of_queues = desired.queues.iter().rev().flat_map(|managed| of_queue(managed, snapshot));
    let is_removed =
        |managed: &&ManagedQueue| matches!(managed.role, Role::Wait { rung, .. } if rung > topology.delays.len());
    let removed = desired.queues.iter().filter(is_removed);
    let feeds = removed.flat_map(|managed| snapshot.bindings_to(Destination::Queue, &managed.queue.name));
    let foreign = feeds.filter(|state| !topology.names.has_binding(&state.binding)).map(|state| {
        format!("The binding {} keeps that removed wait queue from being deleted. Delete the binding.", state.binding)
    });
    of_queues.chain(foreign).collect()
}

fn of_queue(managed: &ManagedQueue, snapshot: &Snapshot) -> Vec<String> {
    let (name, settings) = (&managed.queue.name, snapshot.planned_settings(managed));
    let mut warnings = Vec::new();
    if managed.role != Role::Work {
        warnings.extend(settings.length_limits().map(|limit| {
            format!(
                "Queue {name:?} is limited by {limit}. Once it is full, all retries stop until it has room. Lift that \
                 limit, or alert well below it."
            )
        }));
    } else if managed.type_ == QueueType::Classic {
        if settings.get("consumer-timeout").is_some() && snapshot.version >= Version::UNCOUNTED_NACKS {
            warnings.push(format!(
                "The consumer timeout of queue {name:?} has no effect, as a classic queue has none from RabbitMQ 4.3. \
                 Remove queue.consumerTimeout and time the handler out in the consumer, or move to a quorum queue."
            ));
        }
        if nacks::has_own_delay(&settings) {
            warnings.push(format!(
                "The delayed-retry settings of queue {name:?} have no effect on a classic queue. Remove them, or move \
                 to a quorum queue."
            ));
        }
    }
    warnings
}
