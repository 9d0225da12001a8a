//! Names for a resource and its parking queue that nothing else has.

use std::collections::{HashMap, HashSet};

use ring::digest::{SHA256, digest};

use crate::topology::{Snapshot, object_name};

/// Leaves room for a hash within the 253 characters of a resource's name.
const MAX_STEM: usize = 233;

/// A queue gets the same name whichever others are imported with it.
pub(super) struct ResourceNames {
    /// How many queues of the vhost each stem stands for.
    stems: HashMap<String, usize>,
}

impl ResourceNames {
    pub fn new(snapshot: &Snapshot) -> Self {
        let mut stems = HashMap::new();
        snapshot.all_queues().for_each(|queue| *stems.entry(stem(&queue.name)).or_default() += 1);
        Self { stems }
    }

    pub fn of(&self, queue: &str) -> String {
        let stem = stem(queue);
        if stem == queue || self.stems.get(&stem) == Some(&1) {
            return stem;
        }
        let hash = digest(&SHA256, queue.as_bytes());
        hash.as_ref()[..4].iter().fold(stem + "-", |name, byte| format!("{name}{byte:02x}"))
    }
}

/// The nearest name that Kubernetes takes.
fn stem(queue: &str) -> String {
    if object_name("", queue, MAX_STEM).is_ok() {
        return queue.into();
    }
    let lowercase: String = queue.chars().take(MAX_STEM).map(|c| c.to_ascii_lowercase()).collect();
    let label = |part: &str| {
        part.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-")
    };
    let labels: Vec<String> = lowercase.split('.').map(label).filter(|label| !label.is_empty()).collect();
    if labels.is_empty() { "queue".into() } else { labels.join(".") }
}

/// For when the default name is taken. Each fits beside the longest name of a work queue, up to the ninth.
pub(super) fn other_parking_name(queue: &str, snapshot: &Snapshot, reserved: &HashSet<String>) -> Option<String> {
    let numbered = (2..=9).map(|number| format!("{queue}.parked{number}"));
    let mut choices = [format!("{queue}.parking")].into_iter().chain(numbered);
    choices.find(|name| snapshot.queue(name).is_none() && !reserved.contains(name))
}
