//! What our policy changes about a queue. The broker applies one policy to a queue, so ours ends the one in force.

use std::fmt;

use serde_json::{Map, Value, json};

use super::{
    ManagedQueue, Origin, Role, Setting, Settings, Snapshot, Topology,
    objects::{ALTERNATE_EXCHANGE, DELIVERY_LIMIT, OVERFLOW},
};
use crate::api::{Millis, QueueType, rules};

/// The changes to a queue that the spec has not chosen.
#[derive(Clone, Debug, PartialEq)]
pub struct Displaced {
    pub queue: String,
    pub changes: Vec<Change>,
    /// The spec can carry settings only for the work queue, which has this type.
    carries: Option<QueueType>,
    dropped_already: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub old: Setting,
    pub new: Option<Value>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.new {
            Some(new) => write!(f, "{} would become {new}", self.old),
            None => write!(f, "{} would end", self.old),
        }
    }
}

impl Displaced {
    /// For a queue that exists, and is not ours yet.
    pub(super) fn find(managed: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> Option<Self> {
        let is_dropped = |key: &str| topology.dropped_keys.iter().any(|dropped| dropped == key);
        let stays_limited = snapshot
            .settings(&managed.queue.name)
            .length_limits()
            .any(|limit| !is_dropped(&limit.key) || snapshot.planned_settings(managed).get(&limit.key).is_some());
        let is_chosen = |change: &Change| match change.old.key.as_str() {
            key if is_dropped(key) => true,
            // A full queue that kept the newest would refuse them.
            OVERFLOW => !stays_limited,
            DELIVERY_LIMIT => managed.role != Role::Work || topology.sets_delivery_limit,
            key => managed.policy.definition.get(key).is_some(),
        };
        let changes: Vec<Change> =
            changes(managed, topology, snapshot).into_iter().filter(|it| !is_chosen(it)).collect();
        (!changes.is_empty()).then(|| Self {
            queue: managed.queue.name.clone(),
            changes,
            carries: (managed.role == Role::Work).then_some(managed.type_),
            dropped_already: topology.dropped_keys.clone(),
        })
    }

    /// As a merge patch of the spec.
    pub(super) fn spec_that_settles(&self) -> Value {
        let (mut queue, mut extra, mut dropped) = (Map::new(), Map::new(), self.dropped_already.clone());
        for Change { old, .. } in &self.changes {
            let type_has_it =
                self.carries.is_some_and(|type_| !rules::unsupported_keys(type_).contains(&old.key.as_str()));
            let is_free = !rules::MANAGED_KEYS.iter().any(|(key, _)| *key == old.key);
            match field_for(old) {
                Some((field, value)) if type_has_it => drop(queue.insert(field.into(), value)),
                None if type_has_it && is_free && (old.value.is_string() || old.value.is_i64()) => {
                    extra.insert(old.key.clone(), old.value.clone());
                }
                _ => dropped.push(old.key.clone()),
            }
        }
        queue.extend((!extra.is_empty()).then(|| ("extraPolicy".into(), extra.into())));
        queue.extend((dropped != self.dropped_already).then(|| ("dropPolicyKeys".into(), dropped.into())));
        json!({"queue": queue})
    }
}

/// The field of `spec.queue` that gives this setting, with its value, if the field can take it.
pub(super) fn field_for(setting: &Setting) -> Option<(&'static str, Value)> {
    let duration = |field| {
        Some(Millis(setting.value.as_u64()?)).filter(|it| *it <= Millis::MAX).map(|it| (field, it.to_string().into()))
    };
    let number = setting.value.as_i64()?;
    match setting.key.as_str() {
        // A negative number means no limit.
        DELIVERY_LIMIT if number < 0 => Some(("deliveryLimit", rules::MAX_DELIVERY_LIMIT.into())),
        DELIVERY_LIMIT => Some(("deliveryLimit", number.min(rules::MAX_DELIVERY_LIMIT).into())),
        "max-length" if number > 0 => Some(("maxLength", number.into())),
        "max-length-bytes" if number > 0 => Some(("maxLengthBytes", number.into())),
        "message-ttl" => duration("messageTtl"),
        "consumer-timeout" => duration("consumerTimeout"),
        _ => None,
    }
}

/// Every setting that somebody gave the queue, or that it relies on, and that differs under our policy.
fn changes(managed: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> Vec<Change> {
    let name = &managed.queue.name;
    let (old, foreign) = (snapshot.settings(name), snapshot.foreign_policy(name, &topology.names));
    // An outranking policy is an obstacle of its own, and one of ours was chosen when it was written.
    if old.policy.is_some() && foreign.is_none_or(|policy| policy.rivals_ours()) {
        return Vec::new();
    }
    let mut keys: Vec<&str> = foreign.iter().flat_map(|policy| policy.definition.keys()).collect();
    keys.extend([DELIVERY_LIMIT].into_iter().chain(old.length_limits().next().map(|_| OVERFLOW)));
    keys.sort_unstable();
    keys.dedup();
    // Arguments do not outlast a queue that is rebuilt.
    let new = Settings {
        arguments: old.arguments.filter(|_| old.type_ == managed.type_),
        ..snapshot.planned_settings(managed)
    };
    let change = |key| Some(Change { old: old.get(key)?, new: new.get(key).map(|setting| setting.value) });
    let all = keys.into_iter().filter(|key| *key != ALTERNATE_EXCHANGE).filter_map(change);
    all.filter(|Change { old, new }| {
        new.as_ref() != Some(&old.value) && (old.origin != Origin::Default || old.key == OVERFLOW)
    })
    .collect()
}

/// What users should be told once, as a topology is created or adopted.
pub(super) fn notices(work: &ManagedQueue, topology: &Topology, snapshot: &Snapshot) -> Vec<String> {
    let name = &work.queue.name;
    if snapshot.queue(name).is_some() {
        let changes = changes(work, topology, snapshot);
        return changes.iter().map(|change| format!("On queue {name:?}, {change}.")).collect();
    }
    let Some(policy) = snapshot.lower_policy_for(name, work.type_) else { return Vec::new() };
    let escapes = |key: &&str| {
        *key != ALTERNATE_EXCHANGE
            && work.policy.definition.get(key).is_none()
            && !topology.dropped_keys.iter().any(|dropped| dropped == key)
    };
    let keys: Vec<&str> = policy.definition.keys().filter(escapes).collect();
    Vec::from_iter((!keys.is_empty()).then(|| {
        format!(
            "Policy {:?} matches queue {name:?}, but ours applies in its place, so its keys {} do not. Set those that \
             you want in spec.queue.",
            policy.name,
            Vec::from_iter(keys.iter().map(|key| format!("{key:?}"))).join(", ")
        )
    }))
}
