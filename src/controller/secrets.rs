//! Noticing that a Secret has changed.
//!
//! Only changes matter here, so the watch starts from the present and keeps nothing: the cluster's other Secrets cost
//! no time and no memory.

use std::borrow::Cow;

use k8s_openapi::{NamespaceResourceScope, api::core::v1::Secret};
use kube::{
    Api, Resource, ResourceExt,
    api::{ListParams, ObjectMeta},
};
use serde::{Deserialize, Deserializer};

use super::{changes::Follower, context::Context, scope::Scope};
use crate::connection::{KubernetesError, call};

pub(super) struct Secrets<'a> {
    pub context: &'a Context,
    pub scope: &'a Scope,
}

impl Follower for Secrets<'_> {
    type Object = SecretName;

    async fn list(&mut self, api: &Api<SecretName>) -> Result<String, KubernetesError> {
        let version = call(api.list(&ListParams::default().limit(1))).await?.metadata.resource_version;
        // Any of them may have changed while nothing was watching.
        self.context.wake_users_of(&self.context.connections.forget(self.scope.namespace.as_deref()));
        Ok(version.unwrap_or_default())
    }

    fn changed(&mut self, secret: SecretName) {
        let namespace = secret.namespace().unwrap_or_default();
        self.context.wake_users_of(&self.context.connections.secret_changed(&namespace, &secret.name_any()));
    }

    fn deleted(&mut self, secret: SecretName) {
        self.changed(secret);
    }
}

/// Like kube's `PartialObjectMeta<Secret>`, but it skips the annotations and managed fields, which anybody can make
/// too large or too deep to parse.
#[derive(Clone, Debug, Deserialize)]
pub(super) struct SecretName {
    #[serde(deserialize_with = "name_and_version")]
    metadata: ObjectMeta,
}

fn name_and_version<'de, D: Deserializer<'de>>(from: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Kept {
        name: Option<String>,
        namespace: Option<String>,
        resource_version: Option<String>,
    }
    let Kept { name, namespace, resource_version } = Kept::deserialize(from)?;
    Ok(ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() })
}

impl Resource for SecretName {
    type DynamicType = ();
    type Scope = NamespaceResourceScope;

    fn kind((): &()) -> Cow<'_, str> {
        Secret::kind(&())
    }

    fn group((): &()) -> Cow<'_, str> {
        Secret::group(&())
    }

    fn version((): &()) -> Cow<'_, str> {
        Secret::version(&())
    }

    fn plural((): &()) -> Cow<'_, str> {
        Secret::plural(&())
    }

    /// Has the API server leave out the data.
    fn metadata_api() -> bool {
        true
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
