//! What an import reads.

use std::collections::HashMap;

use crate::topology::Snapshot;

#[derive(Debug)]
pub struct Vhost {
    pub name: String,
    pub snapshot: Snapshot,
    /// If not, the snapshot has the oldest version that we support.
    pub(super) is_version_known: bool,
    /// What the source leaves open about the whole vhost.
    pub(super) notes: Vec<String>,
    /// The same for single queues, by their names.
    pub(super) queue_notes: HashMap<String, String>,
}

impl Vhost {
    /// As a broker reported it.
    pub fn live(name: String, snapshot: Snapshot) -> Self {
        Self { name, snapshot, is_version_known: true, notes: Vec::new(), queue_notes: HashMap::new() }
    }
}
