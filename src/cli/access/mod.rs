//! Reaching the cluster, and from a resource its broker.

mod cluster;
mod link;
mod tunnel;

pub use cluster::{Cluster, ClusterFlags};
pub use link::{Link, NameArgument, claim_of, open_session};
