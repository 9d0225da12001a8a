//! What a pass did and found, before it is put into words.

use std::time::Duration;

use crate::{
    api::Problem,
    topology::{Findings, Removed, Verdict},
    vhost::Journal,
};

/// How long a deletion waits for a broker or its credentials, before the topology is left behind.
pub(super) const DELETION_PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Outcome {
    pub journal: Journal,
    pub end: End,
}

pub(super) enum End {
    /// The broker was read, and needs no more steps.
    Checked(Findings),
    Failed(Problem),
    Suspended,
    /// The pass is still waiting for the broker.
    Slow,
    /// The resource or its connection changed while the pass waited, so another follows.
    Superseded,

    Removed(Removed),
    /// A deletion cannot reach the broker, and goes on trying.
    RemovalFailed(Problem),
    /// A deleted resource goes without a word from the broker.
    Left(Leaving),
}

pub(super) enum Leaving {
    NoFinalizer,
    UnreadableSpec,
    VhostGone,
    NeverWorked(Problem),
    GaveUp(Problem),
}

impl From<End> for Outcome {
    fn from(end: End) -> Self {
        Self { journal: Journal::default(), end }
    }
}

impl From<Verdict> for End {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Checked(findings) => Self::Checked(findings),
            Verdict::Removed(removed) => Self::Removed(removed),
        }
    }
}
