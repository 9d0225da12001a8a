//! `spec.queue`: the type, the limits, the arguments, and the keys of the policy in force.

use serde_json::{Value, json};

use super::{Draft, Vhost, draft::all_of};
use crate::{
    api::{QueueType, RetryTopologySpec, rules},
    topology::{
        Origin, QueueState, Settings, Snapshot, Version, adoption,
        displacement::field_for,
        objects::{
            ALTERNATE_EXCHANGE, DEAD_LETTER_EXCHANGE, DEAD_LETTER_STRATEGY, DELIVERY_LIMIT, MESSAGE_TTL, OVERFLOW,
        },
        render,
        settings::LENGTH_LIMITS,
        validate::{DEFAULT_DELIVERY_LIMIT, validate},
    },
};

/// Arguments whose effect a quorum queue lacks.
const NEEDS_CLASSIC: [&str; 2] = ["x-max-priority", "x-message-deduplication"];
/// A policy can set these too, and a spec has them there.
const POLICY_ARGUMENTS: [&str; 3] = ["queue-leader-locator", "queue-mode", "queue-version"];

/// The keys that have a field of their own.
const LIMITS: [&str; 5] = [DELIVERY_LIMIT, MESSAGE_TTL, LENGTH_LIMITS[0], LENGTH_LIMITS[1], "consumer-timeout"];
/// For one argument or policy key, as JSON. No real one comes near it, and it leaves room for the bindings.
const MAX_ENTRY_BYTES: usize = 1 << 10;

pub(super) fn fill(draft: &mut Draft, state: &QueueState, vhost: &Vhost) {
    let now = vhost.snapshot.settings(&state.name);
    draft.spec.queue.type_ = now.type_;
    let is_adoptable = is_adoptable(draft, &vhost.snapshot);
    let classic_only = NEEDS_CLASSIC.into_iter().filter(|_| now.type_ == QueueType::Classic);
    let need = classic_only.into_iter().find(|key| state.arguments.get(key).is_some_and(|it| *it != 0 && *it != false));
    let mirroring_fault = mirroring_fault(&now, vhost);
    if need.is_none() && (!is_adoptable || mirroring_fault.is_some()) {
        draft.spec.queue.type_ = QueueType::Quorum;
    }
    let type_ = draft.spec.queue.type_;
    let is_rebuilt = !is_adoptable || type_ != now.type_;

    if is_rebuilt {
        draft.note(format!("`kubectl retry migrate {}` must rebuild it, as a durable {type_} queue.", draft.name));
        draft.notes.extend(need.map(|argument| format!("It stays classic for its {argument}.")));
        draft.notes.extend(mirroring_fault.filter(|_| is_adoptable).map(String::from));
    } else {
        draft.note(format!("The {type_} queue is adopted as it stands."));
    }
    let operator_policy = vhost.snapshot.operator_policy_for(&state.name, type_).or(now.operator_policy);
    limits(draft, &Settings { operator_policy, ..now });
    policy_keys(draft, &now);
    arguments(draft, state, is_rebuilt);
}

fn is_adoptable(draft: &Draft, snapshot: &Snapshot) -> bool {
    validate(&draft.name, &draft.spec)
        .is_ok_and(|topology| adoption::is_fit(render(&topology, snapshot.version).work_queue(), &topology, snapshot))
}

/// Why our policy could not keep the mirrors of a classic queue. A quorum queue is then the way to stay replicated.
fn mirroring_fault(now: &Settings, vhost: &Vhost) -> Option<&'static str> {
    now.get("ha-mode").filter(|mode| mode.origin != Origin::Argument && now.version < Version::NO_MIRRORS)?;
    if now.get("ha-params").is_some_and(|nodes| nodes.value.is_array()) {
        return Some("It is mirrored to a list of nodes, which a spec cannot hold. A quorum queue is replicated too.");
    }
    (!vhost.is_version_known)
        .then_some("It is mirrored, which RabbitMQ 4 cannot do. To adopt it as classic, give --broker-version.")
}

fn limits(draft: &mut Draft, now: &Settings) {
    let is_quorum = draft.spec.queue.type_ == QueueType::Quorum;
    let keys = LIMITS.into_iter().filter(|key| is_quorum || *key != DELIVERY_LIMIT);
    for setting in keys.filter_map(|key| now.get(key)) {
        let with_field = field_for(&setting).and_then(|(field, value)| {
            let mut queue = json!(draft.spec.queue);
            queue[field] = value;
            serde_json::from_value(queue).ok()
        });
        if let Some(queue) = with_field {
            draft.spec.queue = queue;
        } else {
            draft.note(format!("No field takes the value of {setting}, so the spec has no such limit."));
            give_up(draft, &setting.key);
        }
    }
    if is_quorum && draft.spec.queue.delivery_limit.is_none() {
        draft.spec.queue.delivery_limit = Some(DEFAULT_DELIVERY_LIMIT);
        draft.note(format!("A message that is requeued more than {DEFAULT_DELIVERY_LIMIT} times will be parked."));
    }
    if draft.spec.queue.message_ttl.is_some() {
        draft.note("Expired messages will be parked, and stay until they are replayed or purged.");
    }
    let overflow = now.text(OVERFLOW).unwrap_or_default();
    if now.length_limits().next().is_some() && overflow != "reject-publish" {
        give_up(draft, OVERFLOW);
        draft.note(match overflow.as_str() {
            "reject-publish-dlx" => "When full, it will still refuse new messages, but no longer dead-letter them.",
            _ => "When full, it will refuse new messages. Today it keeps them, and pushes out the oldest.",
        });
    }
}

fn give_up(draft: &mut Draft, key: &str) {
    let keys = &mut draft.spec.queue.drop_policy_keys;
    if keys.len() < rules::MAX_POLICY_KEYS && !keys.iter().any(|listed| listed == key) {
        keys.push(key.into());
    }
}

/// Leaves out keys that mean nothing to a quorum queue, though the broker may let them pass.
fn suits(draft: &Draft, key: &str, value: &Value) -> bool {
    let tunes_classic =
        key.starts_with("ha-") || ["queue-mode", "queue-version", "queue-master-locator"].contains(&key);
    (draft.spec.queue.type_ == QueueType::Classic || !tunes_classic)
        && key.len() + value.to_string().len() <= MAX_ENTRY_BYTES
}

/// Whether the key could go in `extraPolicy`.
fn carry(draft: &mut Draft, key: &str, value: &Value) -> bool {
    suits(draft, key, value) && draft.try_edit(|spec| _ = spec.queue.extra_policy.insert(key.into(), value.clone()))
}

/// Ours takes the place of the policy in force, so each of its keys is carried or given up.
fn policy_keys(draft: &mut Draft, now: &Settings) {
    let Some(policy) = now.policy else { return };
    let is_settled = |key: &str| {
        [DEAD_LETTER_EXCHANGE, DEAD_LETTER_STRATEGY, OVERFLOW, ALTERNATE_EXCHANGE].contains(&key)
            || LIMITS.contains(&key)
    };
    // A broker that was upgraded still lists these keys, but takes no new ones. No broker takes only half of them.
    let can_mirror =
        now.version < Version::NO_MIRRORS && !policy.definition.get("ha-params").is_some_and(Value::is_array);
    let mut ended = Vec::new();
    for (key, value) in policy.definition.iter().filter(|(key, _)| !is_settled(key)) {
        if (!can_mirror && key.starts_with("ha-")) || !carry(draft, key, value) {
            give_up(draft, key);
            ended.push(key);
        }
    }
    if !ended.is_empty() {
        draft.note(format!("These keys of policy {:?} will no longer apply: {}.", policy.name, all_of(ended)));
    }
    if draft.spec.queue.extra_policy.contains_key("ha-mode") {
        draft.note("extraPolicy keeps it mirrored. Remove the ha- keys for RabbitMQ 4, which refuses them.");
    }
}

fn arguments(draft: &mut Draft, state: &QueueState, is_rebuilt: bool) {
    let (type_, mut ended) = (draft.spec.queue.type_, Vec::new());
    for (argument, value) in state.arguments.iter().filter(|(argument, _)| *argument != "x-queue-type") {
        let key = argument.strip_prefix("x-").unwrap_or_default();
        let has_room = draft.spec.queue.arguments.len() < rules::MAX_POLICY_KEYS;
        let add = |spec: &mut RetryTopologySpec| _ = spec.queue.arguments.insert(argument.into(), value.clone());
        if has_room && suits(draft, key, value) && draft.try_edit(add) {
            continue;
        }
        if POLICY_ARGUMENTS.contains(&key) && is_rebuilt {
            carry(draft, key, value);
        }
        ended.push(argument);
    }
    let ended = all_of(ended);
    match (is_rebuilt, ended.is_empty()) {
        (true, true) => draft.note(format!("The application must declare it durable, with x-queue-type={type_}.")),
        (true, false) => {
            draft.note(format!("The application must declare it durable, with x-queue-type={type_}, and without"));
            draft.note(format!("  {ended}."));
        }
        (false, false) => draft.note(format!("It keeps the arguments {ended}, which no edit of the spec can lift.")),
        (false, true) => {}
    }
}
