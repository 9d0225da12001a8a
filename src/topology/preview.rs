//! A topology's objects, without a broker to look at.

use super::{Desired, Listing, Snapshot, Topology, Version, leftovers::Leftovers, nacks, render::render_with};

/// The objects that an empty vhost of this version would get.
pub fn render(topology: &Topology, version: Version) -> Desired {
    let mut desired = render_with(topology, &Leftovers::default());
    nacks::slow_down(desired.work_queue_mut(), &topology.names, &Snapshot::new(version, Listing::default()));
    desired
}
