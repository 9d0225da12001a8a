//! A snapshot with its time, for judgements that one look at a lagging count cannot support.

use std::time::{Duration, Instant};

use super::Snapshot;

#[derive(Clone, Copy)]
pub struct Reading<'a> {
    pub snapshot: &'a Snapshot,
    /// The snapshot is no older than this.
    pub began: Instant,
    pub ended: Instant,
}

/// A run of readings in which a count has stayed above zero.
#[derive(Clone, Copy, Debug)]
pub(super) struct Streak {
    pub since: Instant,
    pub latest: Instant,
    pub readings: u32,
    pub count: u64,
}

impl Streak {
    /// One pass reads several times in a row, which says no more than one reading.
    const SPACING: Duration = Duration::from_secs(1);

    /// The streak after this reading. `continues` is given the count before and the count now.
    pub fn after(streak: Option<Self>, count: u64, now: Instant, continues: fn(u64, u64) -> bool) -> Option<Self> {
        let new = Self { since: now, latest: now, readings: 1, count };
        (count > 0).then(|| match streak.filter(|streak| continues(streak.count, count)) {
            None => new,
            Some(streak) if now < streak.latest + Self::SPACING => Self { count, ..streak },
            Some(streak) => Self { since: streak.since, readings: streak.readings.saturating_add(1), ..new },
        })
    }

    pub fn has_lasted(&self, length: Duration, readings: u32) -> bool {
        self.readings >= readings && self.latest >= self.since + length
    }
}
