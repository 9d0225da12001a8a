//! What was read from a Secret or a cluster.

use super::grant::Grant;
use crate::{api::Problem, broker::Endpoint};

pub(super) struct Found {
    pub grant: Grant,
    pub secrets: Vec<String>,
    pub endpoint: Result<Endpoint, Problem>,
}

impl Found {
    /// In bytes.
    pub fn size(&self) -> usize {
        let secrets: usize = self.secrets.iter().map(String::len).sum();
        self.grant.size() + secrets + self.endpoint.as_ref().map_or(0, Endpoint::size)
    }
}
