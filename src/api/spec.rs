//! What users write. The doc comments on these types are the text of `kubectl explain`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strum::{Display, IntoStaticStr};

use super::{DurationText, QueueType, RetryTopologyStatus, rules};

/// A RabbitMQ queue whose failed messages are retried after each delay, and then parked.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "retrytopology.dev",
    version = "v1alpha1",
    kind = "RetryTopology",
    shortname = "rt",
    namespaced,
    status = "RetryTopologyStatus",
    doc = "A RabbitMQ queue whose failed messages are retried after each delay, and then parked.",
    printcolumn = r#"{"name": "Queue", "type": "string", "jsonPath": ".status.queue"}"#,
    printcolumn = r#"{"name": "Schedule", "type": "string", "jsonPath": ".status.schedule"}"#,
    printcolumn = r#"{"name": "Parked", "type": "integer", "jsonPath": ".status.parked"}"#,
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "priority": 1, "jsonPath": ".status.conditions[?(@.type==\"Ready\")].message"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RetryTopologySpec {
    /// Where the broker is, and how to log in. Set exactly one of secretRef and clusterRef.
    pub connection: ConnectionSpec,
    /// The virtual host, which must exist. Immutable.
    #[serde(default = "root_vhost")]
    #[schemars(length(min = 1, max = rules::MAX_NAME), extend("x-kubernetes-validations" = rules::vhost()))]
    pub vhost: String,
    /// The work queue, which consumers read.
    #[serde(default)]
    pub queue: QueueSpec,
    /// The exchanges that feed the work queue: at most 256 bindings, counting each routing key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = rules::MAX_BINDINGS), extend("x-kubernetes-validations" = rules::bindings()))]
    pub bindings: Vec<BindingSpec>,
    /// How often a failed message is retried, and when. By default after 5s, 30s and 5m.
    #[serde(default)]
    pub retry: RetrySpec,
    /// The queue that keeps messages which ran out of retries, expired, or crashed their consumers.
    #[serde(default)]
    pub parking: ParkingSpec,
    /// What deleting this resource does on the broker. Retain leaves a working topology. DeleteIfEmpty removes it only if no queue has a message or a consumer. Delete removes it with its messages.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// Leave the broker alone: no changes, no repairs, and no removal on deletion. Retries go on.
    #[serde(default)]
    pub suspend: bool,
    // Not a field of the resource. Where it is set, most of the spec was left out to save memory.
    #[serde(skip)]
    pub refusal: Option<Refusal>,
}

impl RetryTopologySpec {
    /// With every other field at its default.
    pub fn new(connection: ConnectionSpec, vhost: String) -> Self {
        Self {
            connection,
            vhost,
            queue: QueueSpec::default(),
            bindings: Vec::new(),
            retry: RetrySpec::default(),
            parking: ParkingSpec::default(),
            deletion_policy: DeletionPolicy::default(),
            suspend: false,
            refusal: None,
        }
    }
}

/// A limit on size that a stored resource is past. `validate` reports it, so nothing is built from such a spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Refusal {
    pub field: &'static str,
    pub message: &'static str,
}

pub(super) fn root_vhost() -> String {
    "/".into()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::connection()))]
pub struct ConnectionSpec {
    /// A Secret with uri (the management URL), username and password. Optional keys: ca.crt, tls.crt, tls.key, serverName and amqpUri. The annotations retrytopology.dev/uri, username, username-key and password-key stand in for keys that it lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<ObjectReference>,
    /// A RabbitmqCluster of the RabbitMQ cluster operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_ref: Option<ObjectReference>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Display)]
pub enum ConnectionKind {
    Secret,
    RabbitmqCluster,
}

impl ConnectionSpec {
    /// The one reference that is set.
    pub fn reference(&self) -> Result<(ConnectionKind, &ObjectReference), &'static str> {
        match (&self.secret_ref, &self.cluster_ref) {
            (Some(secret), None) => Ok((ConnectionKind::Secret, secret)),
            (None, Some(cluster)) => Ok((ConnectionKind::RabbitmqCluster, cluster)),
            _ => Err(rules::ONE_CONNECTION),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectReference {
    /// The object's name.
    #[schemars(length(max = 253), pattern(rules::OBJECT_NAME))]
    pub name: String,
    /// By default this resource's own. An object elsewhere must list this namespace in its annotation retrytopology.dev/allowed-namespaces.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(rules::OBJECT_NAME))]
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::queue()))]
pub struct QueueSpec {
    /// By default this resource's name. At most 233 bytes. An existing queue is adopted. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = rules::SCHEMA_NAME), extend("x-kubernetes-validations" = rules::queue_name(rules::MAX_QUEUE_NAME)))]
    pub name: Option<String>,
    /// A classic queue cannot dead-letter at least once, so a broker failure can lose a rejected message, and it has no delivery limit. Immutable.
    #[serde(default, rename = "type")]
    #[schemars(extend("x-kubernetes-validations" = rules::immutable("queue.type")))]
    pub type_: QueueType,
    /// How many requeues and consumer crashes a message may cause before it is parked. 20 by default. Quorum queues only.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = rules::MAX_DELIVERY_LIMIT))]
    pub delivery_limit: Option<i64>,
    /// A message that waits longer than this for a consumer is parked. Written like 30s, 1m30s, 2h or 1d.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_ttl: Option<DurationText>,
    /// The queue refuses publishes while it holds this many ready messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_length: Option<i64>,
    /// The queue refuses publishes while its ready messages take this many bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_length_bytes: Option<i64>,
    /// How long a consumer may keep a message unacknowledged before the broker takes it back. Written like 30m or 2h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub consumer_timeout: Option<DurationText>,
    /// More keys for the work queue's policy, such as federation-upstream-set. Keys that the operator sets, keys that the queue's type lacks, and expires are refused.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, IntOrString>", transform = rules::extra_policy)]
    pub extra_policy: BTreeMap<String, Value>,
    /// When adopting: settings now in force that may end or change, by their policy keys. The broker applies one policy per queue, so each of its keys must be carried by this spec or listed here. List overflow to let a full queue refuse publishes where it dropped its oldest message.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = rules::MAX_POLICY_KEYS))]
    pub drop_policy_keys: Vec<String>,
    /// Queue arguments, for what no policy can express, such as x-single-active-consumer and x-max-priority. Immutable.
    #[serde(default)]
    #[schemars(schema_with = "rules::arguments")]
    pub arguments: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::binding()))]
pub struct BindingSpec {
    /// The exchange's name. The operator never deletes it.
    #[schemars(length(min = 1, max = rules::MAX_NAME))]
    pub exchange: String,
    /// With a type, the exchange is created if it is absent. Without one, the operator waits for it.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_: Option<ExchangeType>,
    /// The keys of a direct exchange, or the patterns of a topic exchange.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = rules::MAX_BINDINGS), inner(length(max = rules::MAX_NAME)))]
    pub routing_keys: Option<Vec<String>>,
    /// The headers to match on a headers exchange. Values are strings, whole numbers or booleans.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "rules::headers")]
    pub headers: Option<BTreeMap<String, Value>>,
    /// Whether all of the headers must match, which is the default, or any.
    #[serde(rename = "match", skip_serializing_if = "Option::is_none")]
    pub match_: Option<HeaderMatch>,
    /// Keep messages that match no binding of this exchange in the queue <exchange>.unroutable. The operator never deletes that queue.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keep_unroutable: bool,
}

#[derive(Clone, Copy, Debug, Display, IntoStaticStr, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ExchangeType {
    Direct,
    Topic,
    Fanout,
    Headers,
}

#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum HeaderMatch {
    #[default]
    All,
    Any,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = rules::retry()))]
pub struct RetrySpec {
    /// One delay per retry, written like 500ms, 30s, 1m30s, 2h or 1d: at most 32, each at most 365d. By default [5s, 30s, 5m]. An empty list parks on the first failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = rules::SCHEMA_RETRIES), extend("x-kubernetes-validations" = rules::delays()))]
    pub delays: Option<Vec<DurationText>>,
    /// Exponential delays, in place of a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff: Option<BackoffSpec>,
    /// How a consumer asks for a retry. Reject: it rejects the message without requeueing. Republish: it publishes the message to <queue>.retry with the header x-retry-count, then acks, and a rejection parks at once.
    #[serde(default)]
    pub trigger: Trigger,
    /// Exchanges that consumers already publish their retries to. Republish only.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = rules::MAX_BINDINGS), extend("x-kubernetes-validations" = rules::bindings()))]
    pub bindings: Vec<BindingSpec>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BackoffSpec {
    /// How many retries, at most 32.
    #[schemars(range(min = 0, max = rules::MAX_RETRIES))]
    pub retries: i64,
    /// The first delay, written like 500ms, 30s or 1m30s.
    pub initial: DurationText,
    /// Each delay is this many times the one before.
    #[serde(default = "doubling")]
    #[schemars(range(min = 1))]
    pub multiplier: f64,
    /// No delay is longer than this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<DurationText>,
}

fn doubling() -> f64 {
    2.0
}

#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Trigger {
    #[default]
    Reject,
    Republish,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ParkingSpec {
    /// By default <queue>.parked. An existing quorum queue is adopted. Immutable.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = rules::SCHEMA_NAME), extend("x-kubernetes-validations" = rules::queue_name(rules::MAX_PARKING_NAME)))]
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    #[default]
    Retain,
    DeleteIfEmpty,
    Delete,
}
