//! The record of who owns a topology.
//!
//! It is on the broker, as the arguments of an exchange `<queue>.owner`, so it is the same by whichever URL it is
//! read, and outlives the operator, the status and the resource itself.

use std::fmt;

use super::{Exchange, Names, names::CLAIM_SUFFIX};
use crate::api::{ExchangeType, Stored};

/// The version of the ladder's layout that this release builds.
///
/// 1. The record has no `layout`.
/// 2. Fallback policies; `Q.dlx` parks through `Q.park`; `Q.back.k` is not internal.
pub(super) const LAYOUT: u64 = 2;

/// A resource by name rather than UID, which a restore changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub namespace: String,
    pub name: String,
}

impl Owner {
    pub fn of(resource: &Stored) -> Self {
        Self { namespace: resource.namespace().into(), name: resource.metadata.name.clone().unwrap_or_default() }
    }

    /// From `namespace/name`.
    pub fn parse(text: &str) -> Option<Self> {
        let (namespace, name) = text.split_once('/')?;
        Some(Self { namespace: namespace.into(), name: name.into() })
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub owner: Owner,
    pub names: Names,
}

impl Claim {
    pub fn exchange(&self) -> Exchange {
        Exchange::ours(&self.names.claim(), ExchangeType::Fanout)
            .internal()
            .with("owner", self.owner.to_string())
            .with("parking-queue", self.names.parked.as_str())
            .with("layout", LAYOUT)
    }

    pub(super) fn read(exchange: &Exchange) -> Option<Self> {
        let queue = exchange.name.strip_suffix(CLAIM_SUFFIX).filter(|_| exchange.is_marked())?;
        Some(Self {
            owner: Owner::parse(exchange.arguments.text("owner")?)?,
            names: Names { queue: queue.into(), parked: exchange.arguments.text("parking-queue")?.into() },
        })
    }

    /// The layout that a record gives.
    pub(super) fn layout(exchange: &Exchange) -> u64 {
        exchange.arguments.get("layout").and_then(|layout| layout.as_u64()).unwrap_or(1)
    }
}
