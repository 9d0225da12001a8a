//! The limits of a spec, and the CEL that has the API server enforce them.
//!
//! `topology::validate` checks the same things with the same constants and words, for files that no
//! API server has seen. One table of resources, in the e2e suite, holds the two to the same answers.

use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};

use super::QueueType;

pub const MAX_RETRIES: usize = 32;
pub const MAX_BINDINGS: usize = 256;
pub const MAX_POLICY_KEYS: usize = 32;
pub const MAX_DELIVERY_LIMIT: i64 = 1_000_000_000;
pub const MAX_NAME: usize = 255;
pub const MAX_PARKING_NAME: usize = MAX_NAME - "retrytopology.".len();
pub const MAX_QUEUE_NAME: usize = MAX_PARKING_NAME - ".wait.32".len();
pub const MAX_UNROUTABLE_NAME: usize = MAX_PARKING_NAME - ".unroutable".len();
pub const OBJECT_NAME: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";

// Sizes in memory, by `parsed_size`. CEL cannot measure them.
pub const MAX_SPEC_SIZE: usize = 2 << 20;
pub(super) const MAX_STATUS_SIZE: usize = 64 << 10;
/// What a spec or a connection takes beyond this comes out of its namespace's allowance.
pub(super) const ORDINARY_SIZE: usize = 16 << 10;
pub(super) const NAMESPACE_ALLOWANCE: usize = 8 << 20;
pub(super) const MAX_FINALIZERS: usize = 64;
pub(super) const MAX_RECONCILE_AT: usize = 256;

// The API server skips CEL once a schema limit fails, so these sit above the real limits, where
// they bound CEL's cost and still let its better message through.
pub(super) const SCHEMA_NAME: usize = 1_024;
pub(super) const SCHEMA_RETRIES: usize = 256;

pub const SPEC_TOO_LARGE: &str =
    "would take more than 2 MiB of memory; use fewer headers and arguments, each a string, a whole number or a boolean";
pub(super) const NAMESPACE_FULL: &str = "the large specs of this namespace would take more than 8 MiB of memory; give this one fewer bindings and headers, or shrink another and then set this one's annotation retrytopology.dev/reconcile-at";
pub(super) const TOO_MANY_FINALIZERS: &str = "at most 64 are allowed; remove some";
pub const DURATION_FORMAT: &str =
    "write whole, non-negative numbers with units, largest first, such as 500ms, 30s, 1m30s, 2h or 1d";
pub const DURATION_LIMIT: &str = "must be at most 365d";
pub const ONE_CONNECTION: &str = "set exactly one of secretRef and clusterRef";
pub const TOO_MANY_DELAYS: &str = "at most 32 delays are allowed; use fewer, longer ones";
pub const DELAYS_OR_BACKOFF: &str = "set either delays or backoff, not both";
pub const RETRY_BINDINGS: &str = "retry.bindings needs trigger: Republish; set that, or remove them";
pub const CLASSIC_DELIVERY_LIMIT: &str =
    "a classic queue has no delivery limit; remove deliveryLimit, or use type: quorum";
pub const QUORUM_PRIORITY: &str = "a quorum queue takes no x-max-priority; remove it, or use type: classic";
pub const UNUSABLE_NAME: &str = "must not be '.' or '..', or contain control characters; choose another name";
pub const RESERVED_NAME: &str =
    "names that start with 'amq.' or end in '.unroutable' are reserved; choose another name";
pub const SAME_QUEUE: &str = "parking.name must differ from the work queue's name";
pub const TOO_MANY_BINDINGS: &str = "at most 256 bindings are allowed, counting each routing key; use topic patterns";
/// RabbitMQ fails to list a vhost's bindings once one has both arguments, as ours do, and such a key.
pub const TILDE_IN_KEY: &str =
    "a routing key with '~' would break the broker's list of bindings; leave it out, and let the application bind it";
pub const KEYS_OR_HEADERS: &str = "set either routingKeys or headers, not both";
pub const MATCH_NEEDS_HEADERS: &str = "match needs headers; add them, or remove match";
pub const BINDING_FILTER: &str = "a direct or topic exchange needs routingKeys ('#' matches all on a topic), a headers exchange needs headers, and a fanout exchange takes neither";

pub fn too_long(limit: usize) -> String {
    format!("must be at most {limit} bytes, so that the names derived from it fit in {MAX_NAME}; choose a shorter name")
}

/// Policy keys that only the operator may set, with what to do in their place. Each is refused as an
/// `x-` argument too.
pub const MANAGED_KEYS: [(&str, &str); 10] = [
    ("dead-letter-exchange", "remove it, as the operator routes dead letters"),
    ("dead-letter-routing-key", "remove it, as retries keep their routing key"),
    ("dead-letter-strategy", "remove it, as the operator sets it"),
    ("overflow", "remove it, as a full queue always refuses publishes"),
    ("expires", "remove it, as it would delete the queue with its messages"),
    ("delivery-limit", "set queue.deliveryLimit in its place"),
    ("message-ttl", "set queue.messageTtl in its place"),
    ("max-length", "set queue.maxLength in its place"),
    ("max-length-bytes", "set queue.maxLengthBytes in its place"),
    ("consumer-timeout", "set queue.consumerTimeout in its place"),
];

pub fn managed_key(key: &str, fix: &str) -> String {
    format!("{key} is not allowed here; {fix}")
}

/// Arguments that are refused, each with its message.
pub fn refused_arguments() -> impl Iterator<Item = (String, String)> {
    const TO_POLICY: &str = "move it to queue.extraPolicy, without the x-";
    let others = [
        ("queue-type", "set queue.type in its place"),
        ("queue-leader-locator", TO_POLICY),
        ("queue-mode", TO_POLICY),
        ("queue-version", TO_POLICY),
    ];
    MANAGED_KEYS.into_iter().chain(others).map(|(key, fix)| {
        let argument = format!("x-{key}");
        let message = managed_key(&argument, fix);
        (argument, message)
    })
}

/// Keys that make the broker skip a whole policy, silently, for queues of this type.
pub fn unsupported_keys(queue_type: QueueType) -> Vec<&'static str> {
    let of_streams = ["max-age", "stream-max-segment-size-bytes", "initial-cluster-size"];
    let of_the_other: &[&str] = match queue_type {
        QueueType::Quorum => &[
            "max-priority",
            "queue-mode",
            "queue-master-locator",
            "single-active-consumer",
            "ha-mode",
            "ha-params",
            "ha-sync-mode",
            "ha-promote-on-shutdown",
            "ha-promote-on-failure",
        ],
        QueueType::Classic => &[
            "delivery-limit",
            "dead-letter-strategy",
            "max-in-memory-length",
            "max-in-memory-bytes",
            "target-group-size",
            "selector-fields",
            "selector-field-max-bytes",
        ],
    };
    [&of_streams, of_the_other].concat()
}

pub fn unsupported_key(key: &str, queue_type: QueueType) -> String {
    format!("a {queue_type} queue lacks {key}, so the broker would skip the whole policy; remove it from extraPolicy")
}

fn rule(rule: impl Into<String>, message: impl Into<String>) -> Value {
    json!({"rule": rule.into(), "message": message.into()})
}

fn rule_at(field: &str, cel: impl Into<String>, message: impl Into<String>) -> Value {
    let mut rule = rule(cel, message);
    rule["fieldPath"] = field.into();
    rule
}

pub fn is_immutable(field: &str) -> String {
    format!("{field} is immutable; create a new RetryTopology, and bring the messages over with kubectl retry move")
}

pub(super) fn immutable(field: &str) -> Value {
    json!([rule("self == oldSelf", is_immutable(field))])
}

fn usable_name(name: &str) -> String {
    format!(r"!({name} in ['.', '..']) && !{name}.matches('[\\x00-\\x1f\\x7f-\\x9f]')")
}

/// Rules that need `metadata.name`, which is the queue's default name.
pub(super) fn root() -> Value {
    let queue = |of: &str| format!("(has({of}.spec.queue.name) ? {of}.spec.queue.name : {of}.metadata.name)");
    let parking =
        |of: &str| format!("(has({of}.spec.parking.name) ? {of}.spec.parking.name : {} + '.parked')", queue(of));
    let unnamed = |check: &str| format!("has(self.spec.queue.name) || {check}");
    let by_default = |message: &str| format!("queue.name defaults to metadata.name: {message}");
    json!([
        rule_at(".spec.queue.name", format!("{} == {}", queue("self"), queue("oldSelf")), is_immutable("queue.name")),
        rule_at(
            ".spec.parking.name",
            format!("{} != {} || {} == {}", queue("self"), queue("oldSelf"), parking("self"), parking("oldSelf")),
            is_immutable("parking.name"),
        ),
        rule_at(".spec.parking.name", format!("{} != {}", parking("self"), queue("self")), SAME_QUEUE),
        rule_at(
            ".spec.queue.name",
            unnamed(&format!("size(self.metadata.name) <= {MAX_QUEUE_NAME}")),
            by_default(&too_long(MAX_QUEUE_NAME)),
        ),
        rule_at(".spec.queue.name", unnamed(&unreserved("self.metadata.name")), by_default(RESERVED_NAME)),
    ])
}

fn unreserved(name: &str) -> String {
    format!("!{name}.startsWith('amq.') && !{name}.endsWith('.unroutable')")
}

pub(super) fn connection() -> Value {
    json!([rule("has(self.secretRef) != has(self.clusterRef)", ONE_CONNECTION)])
}

pub(super) fn vhost() -> Value {
    json!([immutable("vhost")[0], rule(usable_name("self"), UNUSABLE_NAME)])
}

pub(super) fn queue_name(limit: usize) -> Value {
    json!([
        rule(format!("size(bytes(self)) <= {limit}"), too_long(limit)),
        rule(usable_name("self"), UNUSABLE_NAME),
        rule(unreserved("self"), RESERVED_NAME),
    ])
}

pub(super) fn queue() -> Value {
    let mut rules = vec![
        rule_at(".deliveryLimit", "self.type != 'classic' || !has(self.deliveryLimit)", CLASSIC_DELIVERY_LIMIT),
        rule_at(
            ".arguments",
            "self.type != 'quorum' || !has(self.arguments.x__dash__max__dash__priority)",
            QUORUM_PRIORITY,
        ),
    ];
    for queue_type in [QueueType::Quorum, QueueType::Classic] {
        let keys = format!("{:?}", unsupported_keys(queue_type)).replace('"', "'");
        rules.push(rule_at(
            ".extraPolicy",
            format!(
                "self.type != '{queue_type}' || !has(self.extraPolicy) || !{keys}.exists(key, key in self.extraPolicy)"
            ),
            unsupported_key(&format!("each of {keys}"), queue_type),
        ));
    }
    rules.into()
}

pub(super) fn extra_policy(schema: &mut Schema) {
    let rules = MANAGED_KEYS.map(|(key, fix)| rule(format!("!('{key}' in self)"), managed_key(key, fix)));
    schema.insert("additionalProperties".into(), json!({"x-kubernetes-int-or-string": true}));
    schema.insert("maxProperties".into(), MAX_POLICY_KEYS.into());
    schema.insert("x-kubernetes-validations".into(), json!(rules));
}

/// CEL sees only declared properties, so the refused arguments are declared too.
pub(super) fn arguments(_: &mut SchemaGenerator) -> Schema {
    let mut properties = json!({
        "x-single-active-consumer": {"type": "boolean", "description": "Deliver to one consumer at a time."},
        "x-max-priority": {
            "type": "integer", "minimum": 1, "maximum": 255,
            "description": "The highest message priority. Classic queues only.",
        },
    });
    for (argument, message) in refused_arguments() {
        properties[argument] = json!({
            "description": format!("{message}."),
            "x-kubernetes-int-or-string": true,
            "x-kubernetes-validations": [rule("false", message)],
        });
    }
    json_schema!({
        "type": "object",
        "properties": properties,
        "x-kubernetes-preserve-unknown-fields": true,
        "x-kubernetes-validations": immutable("queue.arguments"),
    })
}

pub(super) fn headers(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "object", "minProperties": 1, "x-kubernetes-preserve-unknown-fields": true})
}

pub(super) fn bindings() -> Value {
    let count = "self.map(b, has(b.routingKeys) ? size(b.routingKeys) : 1).sum()";
    json!([rule(format!("size(self) == 0 || {count} <= {MAX_BINDINGS}"), TOO_MANY_BINDINGS)])
}

pub(super) fn binding() -> Value {
    json!([
        rule_at(".exchange", usable_name("self.exchange"), UNUSABLE_NAME),
        rule_at(
            ".exchange",
            format!(
                "!has(self.keepUnroutable) || !self.keepUnroutable || size(bytes(self.exchange)) <= {MAX_UNROUTABLE_NAME}"
            ),
            too_long(MAX_UNROUTABLE_NAME),
        ),
        rule_at(
            ".routingKeys",
            "!has(self.routingKeys) || self.routingKeys.all(key, !key.contains('~'))",
            TILDE_IN_KEY
        ),
        rule("!has(self.routingKeys) || !has(self.headers)", KEYS_OR_HEADERS),
        rule("!has(self.match) || has(self.headers)", MATCH_NEEDS_HEADERS),
        rule(
            "!has(self.type) || (has(self.routingKeys) == (self.type in ['direct', 'topic']) && has(self.headers) == (self.type == 'headers'))",
            BINDING_FILTER,
        ),
    ])
}

pub(super) fn retry() -> Value {
    json!([
        rule("!has(self.delays) || !has(self.backoff)", DELAYS_OR_BACKOFF),
        rule_at(
            ".bindings",
            "self.trigger == 'Republish' || !has(self.bindings) || size(self.bindings) == 0",
            RETRY_BINDINGS
        ),
    ])
}

pub(super) fn delays() -> Value {
    json!([rule(format!("size(self) <= {MAX_RETRIES}"), TOO_MANY_DELAYS)])
}

/// The API server prices an int-or-string as if it were 3 MB long, which rules out regular
/// expressions, and even `endsWith` and `==`. So these rules look only at fixed places, the schema's pattern
/// checks the rest of the form, and the operator catches sums such as `1d9000h`.
pub(super) fn duration() -> Value {
    let last = "self.charAt(size(self) - 1)";
    let has_unit =
        format!("type(self) in [string] && size(self) > 1 && self.charAt(0) != '-' && {last} in ['s', 'm', 'h', 'd']");
    let days_at = |places: &str| format!("{places}.exists(i, size(self) > i && self.charAt(i) == 'd')");
    let (few_days, many_days) = (days_at("[1, 2]"), days_at("[3]"));
    json!([
        rule(&has_unit, DURATION_FORMAT),
        rule(
            format!(
                "!({has_unit}) || {few_days} || ({many_days} ? self <= '365d' : {last} != 'd' && duration(self) <= duration('8760h'))"
            ),
            format!("{DURATION_LIMIT}, and written like 500ms, 30s, 1m30s, 2h or 1d"),
        ),
    ])
}
