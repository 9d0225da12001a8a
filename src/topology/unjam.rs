//! When a jammed queue is pointed at the detour, and for how long. `detour.rs` has the objects.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use super::{
    Detour, Exit, Names, Peeked, Reading, Step, counts::LAG, held::HeldLetters, objects::DEAD_LETTER_EXCHANGE,
    step::MAX_BATCH,
};

const MAX_DIVERSION: Duration = Duration::from_secs(60);
/// After a diversion that did not help, as the cause is then no loop.
const PAUSE: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
pub(super) struct Unjamming {
    diverted: Option<(String, Instant)>,
    paused_until: BTreeMap<String, Instant>,
    /// When the detour's queue was last seen to have no ready message, which its count is slow to show.
    emptied_at: Option<Instant>,
    next_reading: Option<Instant>,
}

impl Unjamming {
    /// What the detour should be now, if there is one.
    pub fn detour(&mut self, names: &Names, held: &HeldLetters, reading: Reading) -> Option<Detour> {
        if let Some((queue, since)) = self.diverted.take() {
            let is_free = reading.snapshot.depth(&queue).is_some_and(|depth| depth.held == 0);
            if reading.began >= since + MAX_DIVERSION {
                self.paused_until.insert(queue, reading.began + PAUSE);
            } else if !is_free || reading.began < since + LAG {
                self.diverted = Some((queue, since));
            }
        }
        let detour = match &self.diverted {
            Some((queue, _)) => Some(Detour::for_queue(queue, names)),
            None => Detour::find(names, reading.snapshot).map(|found| {
                let holds_loops = held.jammed().any(|queue| queue == names.unjam());
                if holds_loops { Detour { exit: Exit::Park, ..found } } else { found }
            }),
        };
        self.next_reading = detour.as_ref().map(|_| reading.ended + LAG);
        detour
    }

    /// Call it only for a sound ladder that has no detour.
    pub fn begin(&mut self, names: &Names, held: &HeldLetters, reading: Reading) -> Option<Detour> {
        self.paused_until.retain(|_, until| reading.began < *until);
        let queue = held.jammed().find(|queue| !self.paused_until.contains_key(*queue))?;
        self.diverted = Detour::has_free_names(names, reading.snapshot).then(|| (queue.into(), reading.ended));
        self.detour(names, held, reading)
    }

    /// Only a rejection ends a loop that runs through the parking queue.
    pub fn first_step(&self, names: &Names, reading: Reading) -> Option<Step> {
        let (queue, snapshot) = (names.unjam(), reading.snapshot);
        let settings = snapshot.settings(&queue);
        let parks = settings.is_at_least_once() && settings.text(DEAD_LETTER_EXCHANGE) == Some(names.park());
        let has_messages = snapshot.depth(&queue).is_some_and(|depth| depth.ready > 0)
            && self.emptied_at.is_none_or(|emptied_at| reading.began >= emptied_at + LAG);
        (Detour::has_queue(names, snapshot) && parks && has_messages).then_some(Step::Release(queue, MAX_BATCH))
    }

    /// Takes the broker's reply to `step`, and says what follows.
    pub fn next_step(&mut self, step: &Step, released: &[Peeked], may_go_on: bool, now: Instant) -> Option<Step> {
        if released.len() < MAX_BATCH {
            self.emptied_at = Some(now);
            return None;
        }
        may_go_on.then(|| step.clone())
    }

    pub fn due(&self) -> Option<Instant> {
        self.next_reading
    }
}
