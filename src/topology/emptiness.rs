//! Proving that a queue is empty. A quorum queue cannot be deleted on that condition, and its counts lag.

use std::{
    collections::BTreeMap,
    mem,
    time::{Duration, Instant},
};

use super::Reading;

/// Three times the five seconds by which the broker's counts lag.
pub(super) const SETTLE: Duration = Duration::from_secs(15);

/// Since when each queue has looked empty in every reading, by its name and its leader. A new leader reports zero
/// until it has counted, so it starts again.
#[derive(Debug, Default)]
pub(super) struct EmptyQueues {
    before: BTreeMap<(String, Option<String>), Instant>,
    now: BTreeMap<(String, Option<String>), Instant>,
}

impl EmptyQueues {
    /// A queue that is not asked about before the next call starts again.
    pub fn begin_reading(&mut self) {
        self.before = mem::take(&mut self.now);
    }

    pub fn is_proven_empty(&mut self, queue: &str, reading: Reading) -> bool {
        let Some(state) = reading.snapshot.queue(queue).filter(|state| state.looks_empty()) else { return false };
        let key = (queue.to_owned(), state.leader.clone());
        let since = self.before.get(&key).copied().unwrap_or(reading.ended);
        self.now.insert(key, since);
        reading.began >= since + SETTLE
    }

    /// When each will be proven, if it stays empty.
    pub fn due(&self) -> impl Iterator<Item = Instant> {
        self.now.values().map(|since| *since + SETTLE)
    }
}
