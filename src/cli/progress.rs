//! A progress bar and notes, on standard error.

use std::sync::Mutex;

use indicatif::{ProgressBar, ProgressStyle};

use super::output::{counted, note};
use crate::messages::Event;

#[derive(Default)]
pub struct Progress(Mutex<Option<ProgressBar>>);

impl Progress {
    pub fn report(&self, event: Event) {
        let mut bar = self.0.lock().unwrap();
        match event {
            Event::Began(length) => {
                bar.take().inspect(ProgressBar::finish_and_clear);
                let style = ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len}, {eta} left");
                // It stays hidden where standard error is no terminal.
                *bar = Some(ProgressBar::new(length).with_style(style.expect("a valid template")));
            }
            Event::Advanced(count) => bar.iter().for_each(|bar| bar.inc(count)),
            Event::Ended => _ = bar.take().inspect(ProgressBar::finish_and_clear),
            Event::Undated(count) => {
                note(format_args!("--since left out {} with no record of a failure.", counted(count, "message")));
            }
            Event::HeldByConsumers { queue, count } => note(format_args!(
                "A moment ago consumers held {} of {queue:?}. Any that they still hold are left out.",
                counted(count, "message")
            )),
            Event::Guarding { queue, policy } => note(format_args!(
                "Queue {queue:?} could drop messages that are put back, so until it is drained it gets policy {:?}: {}.",
                policy.name, policy.definition
            )),
            Event::GuardKept { queue, policy } => note(format_args!(
                "Policy {policy:?} stays on queue {queue:?}, whose messages need it. A move that runs to its end \
                 removes it."
            )),
            Event::Remaining { queue, count } => {
                note(format_args!("Queue {queue:?} has {} left, as more have arrived.", counted(count, "message")));
            }
            Event::DeadLetters { queue, count } => {
                note(format_args!(
                    "Queue {queue:?} also holds {}, which cannot be moved.",
                    counted(count, "dead letter")
                ));
            }
            Event::StillBound { queue } => {
                note(format_args!("Queue {queue:?} is still bound to an exchange, so more messages can arrive in it."));
            }
            Event::LimitApplies { limit } => note(format_args!(
                "Under {limit}, any message that was put back too often has gone to the queue's dead-letter exchange."
            )),
        }
    }
}
