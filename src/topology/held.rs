//! Telling dead letters that are stuck from those in transit, which the broker counts as held too.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    Names, Reading, Setting, Snapshot,
    counts::{LAG, existing_queues},
    leftovers::wait_queues,
    reading::Streak,
};
use crate::api::{Problem, Reason};

/// The broker passes on this many dead letters at a time. When all of them are stuck, the count can only grow.
const IN_FLIGHT: u64 = 32;
const STUCK_AFTER: Duration = Duration::from_secs(20);
/// The broker offers a refused dead letter again after three minutes.
const REFUSED_FOR: Duration = Duration::from_secs(200);

#[derive(Debug, Default)]
pub(super) struct HeldLetters {
    queues: BTreeMap<String, Watch>,
    /// Some have been found stuck, and the count has not fallen since.
    pub are_stuck: bool,
}

#[derive(Debug)]
struct Watch {
    streak: Streak,
    /// When a destination last may have refused them.
    refused_at: Option<Instant>,
}

impl Watch {
    fn is_stuck(&self) -> bool {
        // A busy queue can show the same small count a few times by chance.
        self.streak.has_lasted(STUCK_AFTER, if self.streak.count >= IN_FLIGHT { 4 } else { 8 })
    }
}

impl HeldLetters {
    pub fn update(&mut self, names: &Names, Reading { snapshot, ended: now, .. }: Reading) {
        let total = |queues: &BTreeMap<String, Watch>| queues.values().map(|watch| watch.streak.count).sum::<u64>();
        let (mut before, mut is_known) = (std::mem::take(&mut self.queues), true);
        let total_before = total(&before);
        for queue in existing_queues(names, snapshot) {
            let (watch, depth) = (before.remove(&queue), snapshot.depth(&queue));
            is_known &= depth.is_some();
            let continues = |before, now| now == before || (now > before && before >= IN_FLIGHT);
            let held = depth.map_or(0, |depth| depth.held);
            let Some(streak) = Streak::after(watch.as_ref().map(|watch| watch.streak), held, now, continues) else {
                continue;
            };
            let destinations = destinations(&queue, names, snapshot);
            let has_limit = |queue: &String| snapshot.settings(queue).length_limits().next().is_some();
            let may_have_refused = destinations.iter().any(|queue| may_refuse(queue, snapshot))
                || (watch.is_none() && destinations.iter().any(has_limit));
            let refused_at = may_have_refused.then_some(now).or(watch.and_then(|watch| watch.refused_at));
            self.queues.insert(queue, Watch { streak, refused_at });
        }
        let has_fallen = is_known && total(&self.queues) < total_before.max(1);
        self.are_stuck = (self.are_stuck && !has_fallen)
            || self
                .queues
                .iter()
                .any(|(queue, watch)| watch.is_stuck() || full_destination(queue, names, snapshot).is_some());
    }

    /// The queues whose dead letters are stuck although their destination has room, as looped ones are.
    pub fn jammed(&self) -> impl Iterator<Item = &str> {
        let is_jammed = |watch: &Watch| {
            watch.is_stuck()
                && watch.refused_at.is_none_or(|refused_at| watch.streak.latest >= refused_at + REFUSED_FOR)
        };
        self.queues.iter().filter(move |(_, watch)| is_jammed(watch)).map(|(queue, _)| queue.as_str())
    }

    /// When to read again, so that a suspicion is settled sooner than the resyncs would.
    pub fn due(&self) -> impl Iterator<Item = Instant> {
        let is_suspect = |watch: &&Watch| watch.streak.count >= IN_FLIGHT || watch.streak.readings > 1;
        self.queues.values().filter(is_suspect).filter(|watch| !watch.is_stuck()).map(|watch| watch.streak.latest + LAG)
    }

    pub fn problem(&self, names: &Names, snapshot: &Snapshot) -> Option<Problem> {
        let refused = self.queues.keys().find_map(|queue| Some((queue, full_destination(queue, names, snapshot)?)));
        let message = match refused {
            Some((queue, (full, limit))) => format!(
                "Queue {queue:?} holds dead letters that queue {full:?} refuses, as it is full under {limit}. They \
                 are safe, but hold up the retries behind them. Make room or raise the limit; the broker tries again \
                 every 3 minutes."
            ),
            None => {
                let (queue, _) =
                    self.queues.iter().filter(|_| self.are_stuck).max_by_key(|(_, watch)| watch.is_stuck())?;
                format!(
                    "Queue {queue:?} holds dead letters that do not move on, and can hold up the retries behind them. \
                     If their destination was full or down, the broker tries again every 3 minutes. If it takes them \
                     for a loop, the operator parks them."
                )
            }
        };
        Some(Reason::DeadLettersHeld.because(message))
    }
}

fn destinations(queue: &str, names: &Names, snapshot: &Snapshot) -> Vec<String> {
    if queue == names.queue {
        [names.parked.clone()].into_iter().chain(wait_queues(names, snapshot)).collect()
    } else {
        vec![names.queue.clone()]
    }
}

/// Each length limit of the queue, and the share of it that is in use, if that is known.
fn fill(queue: &str, snapshot: &Snapshot) -> Vec<(Setting, Option<f64>)> {
    let state = snapshot.queue(queue);
    let ready = state.and_then(|state| state.messages_ready);
    let bytes = state.and_then(|state| state.message_bytes_ready).or(ready.filter(|ready| *ready == 0));
    let share = |limit: Setting| {
        let used = if limit.key == "max-length" { ready } else { bytes };
        let share = used.zip(limit.value.as_u64()).map(|(used, limit)| used as f64 / limit.max(1) as f64);
        (limit, share)
    };
    snapshot.settings(queue).length_limits().map(share).collect()
}

fn may_refuse(queue: &str, snapshot: &Snapshot) -> bool {
    // A quorum queue that was full goes on refusing until it is down to four fifths.
    snapshot.depth(queue).is_none() || fill(queue, snapshot).iter().any(|(_, share)| share.is_none_or(|it| it >= 0.8))
}

fn full_destination(queue: &str, names: &Names, snapshot: &Snapshot) -> Option<(String, Setting)> {
    destinations(queue, names, snapshot).into_iter().find_map(|destination| {
        let (limit, _) =
            fill(&destination, snapshot).into_iter().find(|(_, share)| share.is_some_and(|it| it >= 1.0))?;
        Some((destination, limit))
    })
}
