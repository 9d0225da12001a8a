//! Proving that queues are empty, for someone who also sees each message that arrives in them.
//!
//! Only the lagging counts show what consumers hold, and held dead letters.

use std::time::{Duration, Instant};

use crate::topology::{QueueState, Reading, counts::LAG};

/// How long the queues may keep messages without getting any emptier.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Proof {
    /// When a message last moved, or a leader changed. A new leader reports zero until it has counted.
    disturbed: Instant,
    leaders: Option<Vec<Option<String>>>,
    empty_since: Option<Instant>,
    /// The lowest total so far, and when it was reached.
    lowest: (u64, Instant),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Proven {
    Empty,
    NotYet,
    /// This queue does not empty.
    Stuck(String),
}

impl Proof {
    pub fn new(now: Instant) -> Self {
        Self { disturbed: now, leaders: None, empty_since: None, lowest: (u64::MAX, now) }
    }

    pub fn disturb(&mut self, now: Instant) {
        self.disturbed = now;
    }

    pub fn judge(&mut self, queues: &[String], reading: Reading) -> Proven {
        let states: Vec<&QueueState> = queues.iter().filter_map(|name| reading.snapshot.queue(name)).collect();
        let leaders: Vec<_> = states.iter().map(|state| state.leader.clone()).collect();
        if self.leaders.replace(leaders.clone()).is_some_and(|before| before != leaders) {
            self.disturb(reading.ended);
        }
        let occupied = states.iter().find(|state| !state.looks_empty());
        self.empty_since = occupied.is_none().then(|| self.empty_since.unwrap_or(reading.ended));
        if self.empty_since.is_some_and(|since| reading.began >= (since + LAG).max(self.disturbed + LAG * 2)) {
            return Proven::Empty;
        }
        let total = states.iter().map(|state| state.total().unwrap_or(u64::MAX)).fold(0, u64::saturating_add);
        // A zero may be out of date, so it sets no record that a real count could never beat.
        if (1..self.lowest.0).contains(&total) {
            self.lowest = (total, reading.ended);
        }
        let is_settling = occupied.is_none() && self.disturbed < self.lowest.1 + PATIENCE;
        match occupied.or(states.first()) {
            Some(state) if !is_settling && reading.began >= self.lowest.1 + PATIENCE => {
                Proven::Stuck(state.name.clone())
            }
            _ => Proven::NotYet,
        }
    }
}
