//! Memory that the large objects of one namespace share, so that many of them can do no more harm than a few.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
};

use super::rules::{NAMESPACE_ALLOWANCE, ORDINARY_SIZE};

/// The shares of each namespace, by the name of the object.
#[derive(Default)]
pub struct Allowance(Mutex<BTreeMap<String, BTreeMap<String, Weak<usize>>>>);

/// An object's part of the allowance, which is given back when the last clone is dropped.
#[derive(Clone, Debug, Default)]
pub struct Share {
    _bytes: Option<Arc<usize>>,
}

impl Allowance {
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    /// `None` if there is no room. It replaces the share of an earlier version of the object.
    pub fn take(&self, namespace: &str, name: &str, size: usize) -> Option<Share> {
        let mut namespaces = self.0.lock().unwrap();
        if let Some(shares) = namespaces.get_mut(namespace) {
            shares.retain(|holder, share| holder != name && share.strong_count() > 0);
        }
        let Some(excess) = size.checked_sub(ORDINARY_SIZE) else { return Some(Share::default()) };
        let shares = namespaces.entry(namespace.into()).or_default();
        let taken: usize = shares.values().filter_map(Weak::upgrade).map(|bytes| *bytes).sum();
        (taken + excess <= NAMESPACE_ALLOWANCE).then(|| {
            let bytes = Arc::new(excess);
            shares.insert(name.into(), Arc::downgrade(&bytes));
            Share { _bytes: Some(bytes) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_namespace_refuses_only_its_own_further_large_objects() {
        let (allowance, all) = (Allowance::new(), NAMESPACE_ALLOWANCE + ORDINARY_SIZE);
        let first = allowance.take("shop", "first", all).unwrap();
        assert!(allowance.take("shop", "second", ORDINARY_SIZE + 1).is_none());
        assert!(allowance.take("shop", "ordinary", ORDINARY_SIZE).is_some());
        assert!(allowance.take("billing", "second", all).is_some());

        let edited = allowance.take("shop", "first", all).unwrap();
        drop(first);
        assert!(allowance.take("shop", "second", all).is_none());
        drop(edited);
        assert!(allowance.take("shop", "second", all).is_some());
    }

    #[test]
    fn shrinking_makes_room_even_while_the_old_version_is_still_in_use() {
        let (allowance, all) = (Allowance::new(), NAMESPACE_ALLOWANCE + ORDINARY_SIZE);
        let _old = allowance.take("shop", "first", all).unwrap();
        let _new = allowance.take("shop", "first", 1).unwrap();
        assert!(allowance.take("shop", "second", all).is_some());
    }
}
