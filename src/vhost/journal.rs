//! What a job has done on the broker, for its events and metrics.

use std::collections::{BTreeMap, BTreeSet};

use crate::topology::{Phase, Purpose, Step};

#[derive(Debug, Default)]
pub struct Journal {
    pub changes: Vec<Change>,
    /// How many stuck messages were sent on, by queue.
    pub released: BTreeMap<String, u64>,
    /// What became of other people's settings.
    pub notices: BTreeSet<String>,
    /// If the changes were a repair, why messages may have been lost before it.
    pub losses: BTreeSet<String>,
}

#[derive(Debug)]
pub struct Change {
    /// As in `create queue "orders"`.
    pub description: String,
    /// Of the object: `queue`, `exchange`, `binding` or `policy`.
    pub kind: &'static str,
    pub purpose: Purpose,
    /// Whether it made or set something, and did not only clear up.
    pub builds: bool,
    pub deletes_empty_queue: bool,
}

impl Journal {
    /// `messages` is how many the step looked at or released.
    pub fn record(&mut self, step: &Step, phase: Phase, purpose: Purpose, messages: usize) {
        match step {
            Step::Look(..) | Step::ExpectEmpty(_) => {}
            Step::Release(_, _) if messages == 0 => {}
            Step::Release(queue, _) => *self.released.entry(queue.clone()).or_default() += messages as u64,
            _ => self.changes.push(Change {
                description: step.to_string(),
                kind: step.kind(),
                purpose,
                builds: step.builds() && phase != Phase::DeletePolicies,
                deletes_empty_queue: matches!(step, Step::DeleteEmptyQueue(_)),
            }),
        }
    }

    pub(super) fn times_done(&self, step: &Step) -> usize {
        let description = step.to_string();
        self.changes.iter().filter(|change| change.description == description).count()
    }
}
