//! Who may use a Secret or a cluster from another namespace.

use std::collections::BTreeMap;

use super::{
    Reference,
    annotations::{NAMESPACES, TOPOLOGY_OPERATOR_NAMESPACES, VHOSTS},
};
use crate::api::{ConnectionKind as Kind, Problem, Reason};

/// Comma lists. The default allows nobody.
#[derive(Debug, Default)]
pub(super) struct Grant {
    namespaces: Vec<String>,
    vhosts: Option<String>,
}

impl Grant {
    pub fn read(kind: Kind, annotations: &BTreeMap<String, String>) -> Self {
        let keys: &[&str] =
            if kind == Kind::Secret { &[NAMESPACES] } else { &[NAMESPACES, TOPOLOGY_OPERATOR_NAMESPACES] };
        Self {
            namespaces: keys.iter().filter_map(|key| annotations.get(*key).cloned()).collect(),
            vhosts: annotations.get(VHOSTS).cloned(),
        }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.namespaces.iter().chain(&self.vhosts).map(String::len).sum()
    }

    /// The refusal is the same for a target that does not exist.
    pub fn check(&self, target: &Reference, namespace: &str, vhost: &str) -> Result<(), Problem> {
        let lists =
            |list: &String, item: &str| list.split(',').map(str::trim).any(|entry| entry == "*" || entry == item);
        if self.namespaces.iter().any(|list| lists(list, namespace))
            && self.vhosts.iter().all(|list| lists(list, vhost))
        {
            return Ok(());
        }
        Err(Reason::ReferenceDenied.because(format!(
            "{target} does not exist, or is not granted to namespace {namespace} for vhost {vhost:?}. Its owner can \
             list the namespace in the annotation {NAMESPACES}, and the vhost in {VHOSTS} if that is set."
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows(kind: Kind, annotations: &[(&str, &str)]) -> bool {
        let annotations = annotations.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        let target = Reference { kind, namespace: "infra".into(), name: "rabbitmq".into() };
        Grant::read(kind, &annotations).check(&target, "shop", "/").is_ok()
    }

    #[test]
    fn a_namespace_must_be_listed_whole() {
        assert!(allows(Kind::Secret, &[(NAMESPACES, "billing, shop\n")]));
        assert!(allows(Kind::Secret, &[(NAMESPACES, "*")]));
        assert!(!allows(Kind::Secret, &[(NAMESPACES, "shop-dev,sho*")]));
        assert!(!allows(Kind::Secret, &[]));
    }

    #[test]
    fn vhosts_only_narrow_a_grant() {
        assert!(allows(Kind::Secret, &[(NAMESPACES, "shop"), (VHOSTS, "a,/")]));
        assert!(!allows(Kind::Secret, &[(NAMESPACES, "shop"), (VHOSTS, "a")]));
        assert!(!allows(Kind::Secret, &[(NAMESPACES, "shop"), (VHOSTS, "")]));
        assert!(!allows(Kind::Secret, &[(VHOSTS, "*")]));
    }

    #[test]
    fn the_topology_operators_grant_counts_only_on_a_cluster() {
        assert!(allows(Kind::RabbitmqCluster, &[(TOPOLOGY_OPERATOR_NAMESPACES, "shop")]));
        assert!(!allows(Kind::Secret, &[(TOPOLOGY_OPERATOR_NAMESPACES, "shop")]));
    }
}
