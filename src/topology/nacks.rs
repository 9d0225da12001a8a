//! RabbitMQ 4.3 does not count a nack that requeues, so it would loop at full speed. By default we slow it down.

use super::{ManagedQueue, Names, Policy, Settings, Snapshot, Version};
use crate::api::QueueType;

const KEYS: [&str; 3] = ["delayed-retry-type", "delayed-retry-min", "delayed-retry-max"];

/// The work queue's policy with our default.
pub(super) fn slowed(policy: &Policy) -> Policy {
    Policy { definition: policy.definition.clone().with(KEYS[0], "returned").with(KEYS[1], 1_000), ..policy.clone() }
}

/// Our default would beat anybody's own delay, and would let other messages overtake one that a single active
/// consumer puts back.
fn may_slow(settings: &Settings) -> bool {
    settings.type_ == QueueType::Quorum && !has_own_delay(settings) && !settings.has_single_active_consumer()
}

pub(super) fn has_own_delay(settings: &Settings) -> bool {
    KEYS.iter().any(|key| settings.get(key).is_some())
}

/// Gives the work queue our default, if this broker should have it.
pub(super) fn slow_down(work: &mut ManagedQueue, names: &Names, snapshot: &Snapshot) {
    let planned = snapshot.planned_settings(work);
    let displaced = Settings { policy: snapshot.foreign_policy(&names.queue, names), ..planned };
    if !may_slow(&planned) || !may_slow(&displaced) {
        return;
    }
    let policy = slowed(&work.policy);
    // In a rolling upgrade old and new nodes answer in turn, so what a new one has taken stays.
    if snapshot.version >= Version::DELAYED_RETRY || snapshot.policy(&policy.name) == Some(&policy) {
        work.policy = policy;
    }
}
