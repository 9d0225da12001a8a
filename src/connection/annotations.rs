//! The annotations that we read on a Secret or a cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use crate::api::only_keys;

// Grants.
pub(super) const NAMESPACES: &str = "retrytopology.dev/allowed-namespaces";
pub(super) const TOPOLOGY_OPERATOR_NAMESPACES: &str = "rabbitmq.com/topology-allowed-namespaces";
pub(super) const VHOSTS: &str = "retrytopology.dev/allowed-vhosts";

// On a Secret, in place of keys that it lacks.
pub(super) const URI: &str = "retrytopology.dev/uri";
pub(super) const USERNAME: &str = "retrytopology.dev/username";
pub(super) const USERNAME_KEY: &str = "retrytopology.dev/username-key";
pub(super) const PASSWORD_KEY: &str = "retrytopology.dev/password-key";

/// On a cluster, in place of its Service's address.
pub(super) const CLUSTER_URI: &str = "rabbitmq.com/operator-connection-uri";

/// The only part of an object's metadata that is parsed.
#[derive(Deserialize)]
pub(super) struct Metadata {
    #[serde(default, deserialize_with = "known_annotations")]
    pub annotations: BTreeMap<String, String>,
}

fn known_annotations<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, String>, D::Error> {
    let known =
        [NAMESPACES, TOPOLOGY_OPERATOR_NAMESPACES, VHOSTS, URI, USERNAME, USERNAME_KEY, PASSWORD_KEY, CLUSTER_URI];
    only_keys(from, &known)
}

impl Metadata {
    /// An empty annotation counts as absent.
    pub fn get(&self, annotation: &str) -> Option<&str> {
        Some(self.annotations.get(annotation)?.trim()).filter(|text| !text.is_empty())
    }
}
