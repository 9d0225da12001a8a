//! Noticing consumers that put a message back for ever, so that it is neither retried on schedule nor parked.
//!
//! A classic queue never counts a requeue. From RabbitMQ 4.3 a quorum queue does not count `basic.nack`, or a consumer
//! timeout.

use std::time::{Duration, Instant};

use super::{Counts, Names, Reading, Snapshot, Topology, Traffic, leftovers::wait_queues};

const SIGNS_OF_A_LOOP: u32 = 3;
/// How long a loop counts as going on with no sign of it, while other messages succeed.
const MEMORY: Duration = Duration::from_secs(90);
const DEFAULT_CONSUMER_TIMEOUT_MS: u64 = 30 * 60 * 1_000;
/// The broker's statistics change no more often than this.
const SPACING: Duration = Duration::from_secs(5);

#[derive(Debug, Default)]
pub(super) struct Requeues {
    previous: Option<(Sample, Instant)>,
    signs: u32,
    last_sign: Option<(Sample, Instant)>,
}

#[derive(Clone, Copy, Debug)]
struct Sample {
    traffic: Traffic,
    parked: u64,
    /// A retry that returns counts as a redelivery too.
    has_retries_waiting: bool,
}

impl Requeues {
    pub fn update(&mut self, topology: &Topology, Reading { snapshot, ended: now, .. }: Reading) {
        let (names, settings) = (&topology.names, snapshot.settings(&topology.names.queue));
        let Some(work) = snapshot.queue(&names.queue) else { return };
        if work.looks_empty() {
            return *self = Self::default();
        }
        if self.previous.is_some_and(|(_, at)| now < at + SPACING) {
            return;
        }
        let sample = Sample {
            traffic: work.message_stats.unwrap_or_default(),
            parked: Counts::of(names, snapshot).parked.unwrap_or_default(),
            has_retries_waiting: has_retries_waiting(names, snapshot),
        };
        // A message that ends, by an ack or in parking, was redelivered at most this often.
        let allowance = (topology.delays.len() as u64 + 1) * (settings.delivery_limit().unwrap_or_default() + 1);
        let is_unexplained = self.previous.is_some_and(|(before, _)| {
            let ended = sample.traffic.ack.saturating_sub(before.traffic.ack) + sample.parked.abs_diff(before.parked);
            let redelivered = sample.traffic.redeliver.saturating_sub(before.traffic.redeliver);
            !sample.has_retries_waiting && !before.has_retries_waiting && redelivered > allowance.saturating_mul(ended)
        });
        self.previous = Some((sample, now));

        if is_unexplained || is_slowing_nacks(names, snapshot) {
            (self.signs, self.last_sign) = (self.signs.saturating_add(1), self.previous);
        } else if let Some((then, at)) = self.last_sign {
            // A consumer that hangs gives one sign for each timeout.
            let timeout = settings.number("consumer-timeout").unwrap_or(DEFAULT_CONSUMER_TIMEOUT_MS);
            let may_hang = sample.traffic.ack == then.traffic.ack;
            if now >= at + MEMORY + Duration::from_millis(if may_hang { timeout } else { 0 }) {
                (self.signs, self.last_sign) = (0, None);
            }
        }
    }

    pub fn is_loop(&self) -> bool {
        self.signs >= SIGNS_OF_A_LOOP
    }
}

fn has_retries_waiting(names: &Names, snapshot: &Snapshot) -> bool {
    let is_delayed = snapshot.depth(&names.queue).is_some_and(|depth| depth.delayed > 0);
    is_delayed || wait_queues(names, snapshot).any(|queue| snapshot.depth(&queue).is_none_or(|depth| depth.total > 0))
}

/// Whether the work queue is delaying a message that was put back in a way that it does not count.
pub fn is_slowing_nacks(names: &Names, snapshot: &Snapshot) -> bool {
    snapshot.settings(&names.queue).delayed_retry().is_some_and(|type_| type_.value == "returned")
        && snapshot.depth(&names.queue).is_some_and(|depth| depth.delayed > 0)
}

pub fn requeue_warning(names: &Names) -> String {
    format!(
        "Consumers of queue {:?} keep putting messages back, by a nack with requeue or by hanging past the consumer \
         timeout. The broker does not count that, so these messages loop, and are never parked. Reject or nack with \
         requeue=false, and time the handler out in the consumer.",
        names.queue
    )
}
