//! Unblocking a wait queue.
//!
//! A message gets its TTL when it arrives, and only the head of a queue expires. So one that arrived while the policy
//! was missing, or under a longer delay, holds up all that are behind it. No count shows that for certain. A queue that
//! looks blocked therefore has its head noted. If the same message is there a whole delay later, all that were in the
//! queue with it are overdue, and those of them that do not expire by themselves are sent on.
//!
//! A queue puts a message back behind those that were put back before. So every look has the same size, which keeps
//! the order.

use std::{
    mem,
    time::{Duration, Instant},
};

use super::{Peeked, Step, reading::Streak, step::MAX_BATCH};

/// How late the broker may be to expire a message.
const SLACK: Duration = Duration::from_secs(5);

/// Of one wait queue.
#[derive(Debug, Default)]
pub(super) struct Unblocking {
    stage: Stage,
    streak: Option<Streak>,
    /// How many more heads to note before the queue is taken to be moving.
    checks_left: u8,
    delay: Duration,
    /// Why the last look failed.
    pub failure: Option<String>,
}

/// ```text
/// Watching -> Settling -> Noting -> Noted -(same head)-> Releasing <-> Looking
///    ^           ^                    |                      |
///    |           +---------------------------(batch ends)----+
///    +--------(the head has moved)----+
/// ```
#[derive(Debug, Default)]
enum Stage {
    /// Only the counts are read.
    #[default]
    Watching,
    /// A look lets overdue messages behind the head expire, so only the count of a second look is firm.
    Settling(Option<Overdue>),
    /// That second look. Both carry what is already known to be overdue.
    Noting(Option<Overdue>),
    /// Waiting until `due`, to see whether the head is still there.
    Noted { head: Vec<Peeked>, overdue: u64, due: Instant },
    /// The look ahead of each further batch.
    Looking(Overdue),
    /// `after` is what remains once this batch is sent on.
    Releasing { after: Overdue, is_last: bool },
}

#[derive(Clone, Copy, Debug)]
struct Overdue {
    /// How many at the front of the queue.
    count: u64,
    /// The whole queue's length. If it falls below this, messages have expired, and `count` no longer holds.
    depth: u64,
}

impl Unblocking {
    /// The queue has been without our policy.
    pub fn suspect(&mut self) {
        // The first head may be an ordinary message, with the stuck one behind it.
        self.checks_left = 2;
    }

    /// The queue must be under our policy, with its way back in place.
    pub fn first_step(&mut self, queue: &str, delay: Duration, ready: u64, now: Instant) -> Option<Step> {
        self.delay = delay;
        self.streak = Streak::after(self.streak, ready, now, |before, now| now >= before);
        self.failure.take_if(|_| ready == 0);
        if let Stage::Noted { due, .. } = self.stage {
            return (now >= due).then(|| look(queue));
        }
        // Any other stage was cut off, so its counts are stale.
        let was_cut_off = !matches!(mem::take(&mut self.stage), Stage::Watching);
        if was_cut_off || self.streak.is_some_and(|streak| streak.has_lasted(delay + SLACK, 4)) {
            self.checks_left = self.checks_left.max(1);
        }
        (self.checks_left > 0).then(|| self.settle(queue, None))
    }

    /// Takes the broker's reply to the last step, and says what follows. Unless it `may_go_on`, it comes to a halt from
    /// which the next `first_step` resumes.
    pub fn next_step(&mut self, queue: &str, seen: &[Peeked], may_go_on: bool, now: Instant) -> Option<Step> {
        self.failure = None;
        let Some(first) = seen.first() else { return self.stop() };
        match mem::take(&mut self.stage) {
            Stage::Watching => None,
            Stage::Settling(known) => {
                self.stage = Stage::Noting(known);
                Some(look(queue))
            }
            Stage::Noting(known) => {
                let (overdue, due) = match known.filter(|known| first.depth >= known.depth) {
                    Some(known) => (known.count, now),
                    None => (first.depth, now + self.delay + SLACK),
                };
                self.stage = Stage::Noted { head: seen.to_vec(), overdue, due };
                None
            }
            Stage::Noted { head, overdue, .. } if has_not_moved(&head, seen) => {
                self.release(queue, seen, Overdue { count: overdue, depth: first.depth })
            }
            Stage::Noted { .. } if self.checks_left > 1 => {
                self.checks_left -= 1;
                Some(self.settle(queue, None))
            }
            Stage::Noted { .. } => self.stop(),
            Stage::Looking(overdue) => self.release(queue, seen, overdue),
            // More may be stuck further back.
            Stage::Releasing { is_last: true, .. } => Some(self.settle(queue, None)),
            Stage::Releasing { after, .. } if may_go_on => {
                self.stage = Stage::Looking(after);
                Some(look(queue))
            }
            Stage::Releasing { after, .. } => Some(self.settle(queue, Some(after))),
        }
    }

    pub fn fail(&mut self, why: String) {
        self.stop();
        self.failure = Some(why);
    }

    pub fn due(&self) -> Option<Instant> {
        if let Stage::Noted { due, .. } = self.stage { Some(due) } else { None }
    }

    fn settle(&mut self, queue: &str, known: Option<Overdue>) -> Step {
        self.stage = Stage::Settling(known);
        look(queue)
    }

    fn release(&mut self, queue: &str, seen: &[Peeked], overdue: Overdue) -> Option<Step> {
        let count = before_any_expiry(seen, overdue.depth).len().min(overdue.count as usize);
        if count == 0 {
            return Some(self.settle(queue, None));
        }
        let after =
            Overdue { count: overdue.count - count as u64, depth: seen[count - 1].depth.saturating_sub(count as u64) };
        self.stage = Stage::Releasing { after, is_last: count < seen.len() || after.count == 0 };
        Some(Step::Release(queue.into(), count))
    }

    fn stop(&mut self) -> Option<Step> {
        (self.stage, self.streak, self.checks_left) = (Stage::Watching, None, 0);
        None
    }
}

fn look(queue: &str) -> Step {
    Step::Look(queue.into(), MAX_BATCH)
}

fn has_not_moved(then: &[Peeked], now: &[Peeked]) -> bool {
    before_any_expiry(now, 0).iter().zip(then).all(|(now, then)| now.is_later_look_at(then))
}

/// `depth` is the queue's length before the look. Behind an expiry may be messages that are not yet due.
fn before_any_expiry(seen: &[Peeked], mut depth: u64) -> &[Peeked] {
    &seen[..seen.iter().take_while(|message| mem::replace(&mut depth, message.depth) <= message.depth).count()]
}
