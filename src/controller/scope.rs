//! The namespaces that the operator watches, and the resources that it knows in them.

use std::sync::Arc;

use futures::{FutureExt, channel::mpsc};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client,
    runtime::reflector::{ObjectRef, Store},
};

use crate::{
    api::Stored,
    topology::{Claim, Owner, Presence},
};

/// One watched namespace, or all of them.
pub(super) struct Scope {
    pub namespace: Option<String>,
    pub store: Store<Stored>,
    pub wake: mpsc::UnboundedSender<ObjectRef<Stored>>,
}

impl Scope {
    pub fn api<K: kube::Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self, client: &Client) -> Api<K> {
        self.namespace
            .as_ref()
            .map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
    }
}

pub(super) struct Scopes(Vec<Scope>);

impl Scopes {
    pub fn new(scopes: Vec<Scope>) -> Self {
        Self(scopes)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Scope> {
        self.0.iter()
    }

    pub fn of(&self, namespace: &str) -> Option<&Scope> {
        self.iter().find(|scope| scope.namespace.as_deref().is_none_or(|watched| watched == namespace))
    }

    pub fn find(&self, owner: &Owner) -> Option<Arc<Stored>> {
        self.of(&owner.namespace)?.store.get(&ObjectRef::new(&owner.name).within(&owner.namespace))
    }

    pub fn presence(&self, claim: &Claim, vhost: &str) -> Presence {
        match self.of(&claim.owner.namespace).and_then(|scope| scope.store.wait_until_ready().now_or_never()) {
            Some(_) => claim.presence(self.find(&claim.owner).as_deref(), vhost),
            None => Presence::Unknown,
        }
    }
}
