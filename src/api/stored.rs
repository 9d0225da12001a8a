//! A resource as the API server holds it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{ResourceExt, api::ObjectMeta};
use serde::{Deserialize, Deserializer};
use serde_json::{json, value::RawValue};

use super::{
    Allowance, ConnectionSpec, DeletionPolicy, ParkingSpec, QueueSpec, QueueType, Refusal, RetryTopology,
    RetryTopologySpec, RetryTopologyStatus, Share, one_line, only_keys, parsed_size, pruned, rules, spec::root_vhost,
};

/// Any new value of this annotation asks for a pass now.
pub const RECONCILE_AT: &str = "retrytopology.dev/reconcile-at";
/// Holds a resource until its `deletionPolicy` has been carried out.
pub const FINALIZER: &str = "retrytopology.dev/teardown";

/// A `RetryTopology` that always parses, and into a bounded size, so that a bad one can neither stop the watch for
/// the others nor go without a status.
#[derive(Clone, Debug, Deserialize, kube::Resource)]
#[resource(inherit = RetryTopology)]
#[serde(from = "Unparsed")]
pub struct Stored {
    /// Only the fields that we read.
    pub metadata: ObjectMeta,
    pub spec: Result<RetryTopologySpec, String>,
    pub status: RetryTopologyStatus,
    /// Whether `metadata` leaves out the finalizers of others, so that writing the list back would remove them.
    pub has_too_many_finalizers: bool,
    share: Share,
}

#[derive(Deserialize)]
struct Unparsed {
    metadata: Metadata,
    spec: Option<Box<RawValue>>,
    status: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    finalizers: Option<Vec<String>>,
    #[serde(deserialize_with = "our_annotations")]
    annotations: Option<BTreeMap<String, String>>,
}

fn our_annotations<'de, D: Deserializer<'de>>(from: D) -> Result<Option<BTreeMap<String, String>>, D::Error> {
    let ours = only_keys::<_, String>(from, &[RECONCILE_AT])?.pop_first();
    Ok(ours.map(|(key, value)| [(key, value[..value.floor_char_boundary(rules::MAX_RECONCILE_AT)].into())].into()))
}

impl From<Unparsed> for Stored {
    fn from(Unparsed { metadata, spec, status }: Unparsed) -> Self {
        let status = status.filter(|status| parsed_size(status.get()) <= rules::MAX_STATUS_SIZE);
        let mut stored = Self {
            has_too_many_finalizers: metadata.finalizers.as_ref().is_some_and(|all| all.len() > rules::MAX_FINALIZERS),
            metadata: ObjectMeta {
                name: metadata.name,
                namespace: metadata.namespace,
                uid: metadata.uid,
                resource_version: metadata.resource_version,
                generation: metadata.generation,
                creation_timestamp: metadata.creation_timestamp,
                deletion_timestamp: metadata.deletion_timestamp,
                finalizers: metadata.finalizers,
                annotations: metadata.annotations,
                ..ObjectMeta::default()
            },
            spec: spec.map_or_else(|| Err("it is missing".into()), |spec| parse_spec(&pruned(spec.get()))),
            // A status that cannot be read counts as none, so the next pass replaces it.
            status: status.and_then(|status| serde_json::from_str(status.get()).ok()).unwrap_or_default(),
            share: Share::default(),
        };
        if stored.has_too_many_finalizers {
            stored.metadata.finalizers = stored.has_finalizer().then(|| vec![FINALIZER.into()]);
            stored.refuse(Refusal { field: "metadata.finalizers", message: rules::TOO_MANY_FINALIZERS });
        }
        stored
    }
}

fn parse_spec(json: &str) -> Result<RetryTopologySpec, String> {
    if parsed_size(json) > rules::MAX_SPEC_SIZE {
        return outline(json, Refusal { field: "spec", message: rules::SPEC_TOO_LARGE });
    }
    serde_json::from_str(json).map_err(explain)
}

/// What is kept of a refused spec: enough to find its queues, so that it still owns them and can still be deleted.
fn outline(json: &str, refusal: Refusal) -> Result<RetryTopologySpec, String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Outline {
        connection: ConnectionSpec,
        #[serde(default = "root_vhost")]
        vhost: String,
        #[serde(default)]
        queue: Queue,
        #[serde(default)]
        parking: ParkingSpec,
        #[serde(default)]
        deletion_policy: DeletionPolicy,
        #[serde(default)]
        suspend: bool,
    }
    #[derive(Default, Deserialize)]
    struct Queue {
        name: Option<String>,
        #[serde(default, rename = "type")]
        type_: QueueType,
    }
    let Outline { connection, vhost, queue, parking, deletion_policy, suspend } =
        serde_json::from_str(json).map_err(explain)?;
    Ok(RetryTopologySpec {
        connection,
        vhost,
        queue: QueueSpec { name: queue.name, type_: queue.type_, ..QueueSpec::default() },
        bindings: Vec::new(),
        retry: Default::default(),
        parking,
        deletion_policy,
        suspend,
        refusal: Some(refusal),
    })
}

/// The parser quotes a value of any length.
fn explain(error: serde_json::Error) -> String {
    one_line(&error.to_string(), 300)
}

impl Stored {
    /// Counts the spec against its namespace's allowance, and refuses it if there is no room.
    pub fn admit(&mut self, allowance: &Allowance) {
        let size = self.spec.as_ref().map_or(0, |spec| parsed_size(&json!(spec).to_string()));
        match allowance.take(self.namespace(), &self.name_any(), size) {
            Some(share) => self.share = share,
            None => self.refuse(Refusal { field: "spec", message: rules::NAMESPACE_FULL }),
        }
    }

    fn refuse(&mut self, refusal: Refusal) {
        if let Ok(spec) = &self.spec {
            self.spec = outline(&json!(spec).to_string(), refusal);
        }
    }

    pub fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn generation(&self) -> i64 {
        self.metadata.generation.unwrap_or_default()
    }

    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
    }

    pub fn reconcile_at(&self) -> Option<String> {
        self.annotations().get(RECONCILE_AT).cloned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::{api::odd, topology::validate};

    fn parse(metadata: Value, content: &Value) -> Stored {
        let resource = json!({"metadata": metadata, "spec": content["spec"], "status": content["status"]});
        serde_json::from_str(&resource.to_string()).unwrap()
    }

    fn content() -> Value {
        json!({
            "spec": {
                "connection": {"secretRef": {"name": "rabbitmq"}},
                "queue": {"name": "q", "maxLength": 1, "arguments": {"x-a": 1}, "extraPolicy": {"a": 1}},
                "bindings": [{"exchange": "x", "headers": {"a": 1}}, {"exchange": "y", "routingKeys": ["a"]}],
                "retry": {"backoff": {"retries": 3, "initial": "1s", "multiplier": 2}},
            },
            "status": {"observedGeneration": 1, "draining": ["a"], "conditions": []},
        })
    }

    proptest! {
        #![proptest_config(crate::seed::config(256))]

        #[test]
        fn any_resource_parses_into_a_bounded_size(content in odd::variant_of(content()), fields in odd::value()) {
            let stored = parse(json!({"name": "orders", "managedFields": [{"fieldsV1": fields}]}), &content);
            let shown = format!("{stored:?}");
            prop_assert!(shown.len() < 10_000);
            if let Ok(topology) = stored.spec.as_ref().map_err(drop).and_then(|spec| validate("orders", spec).map_err(drop)) {
                prop_assert!(topology.delays.len() <= rules::MAX_RETRIES);
            }
        }

        #[test]
        fn a_header_that_is_no_scalar_is_refused_and_the_queue_is_still_known(header in odd::value()) {
            let mut content = content();
            content["spec"]["bindings"][0]["headers"]["a"] = header.clone();
            let spec = parse(json!({}), &content).spec.unwrap();
            prop_assert_eq!(validate("orders", &spec).is_ok(), header.is_string() || header.is_i64() || header.is_boolean());
            prop_assert_eq!(spec.queue.name.as_deref(), Some("q"));
        }
    }

    #[test]
    fn long_metadata_is_not_kept() {
        let finalizers = [vec!["example.com/other"; 1_000], vec![FINALIZER]].concat();
        let annotations = json!({RECONCILE_AT: "é".repeat(1_000), "other": "x"});
        let stored = parse(json!({"finalizers": finalizers, "annotations": annotations}), &content());
        assert_eq!(stored.finalizers(), [FINALIZER]);
        assert_eq!(*stored.annotations(), [(RECONCILE_AT.into(), "é".repeat(128))].into());
        assert_eq!(validate("orders", &stored.spec.unwrap()).unwrap_err().field, "metadata.finalizers");
    }
}
