//! A progress bar and notes, on standard error.

use std::{collections::HashSet, sync::Mutex};

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::output::{counted, inline, note};
use crate::messages::Event;

const COUNT: &str = "{wide_bar} {human_pos}/{human_len}, {eta} left";
const TASK: &str = "{spinner} {prefix}: {wide_msg}";
const TASK_WITH_COUNT: &str = "{spinner} {prefix}: {bar:20} {human_pos}/{human_len} {wide_msg}";

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("a valid template")
}

#[derive(Default)]
pub struct Progress {
    bar: Mutex<Option<ProgressBar>>,
    /// The other queues that have been named, as `--follow` passes their messages again and again.
    others: Mutex<HashSet<String>>,
}

impl Progress {
    pub fn report(&self, event: Event) {
        let mut bar = self.bar.lock().unwrap();
        match event {
            Event::Began(length) => {
                bar.take().inspect(ProgressBar::finish_and_clear);
                // It stays hidden where standard error is no terminal.
                *bar = Some(ProgressBar::new(length).with_style(style(COUNT)));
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
                "Policy {policy:?} stays on queue {queue:?}, whose messages need it. A move that empties the queue \
                 removes it."
            )),
            Event::Remaining { queue, count } => {
                note(format_args!("Queue {queue:?} has {} left.", counted(count, "message")));
            }
            Event::DeadLetters { queue, count } => {
                note(format_args!(
                    "Queue {queue:?} also holds {}, which cannot be moved.",
                    counted(count, "dead letter")
                ));
            }
            Event::OthersLeft { died_in, count } if self.others.lock().unwrap().insert(died_in.into()) => {
                note(format_args!(
                    "Left out {} that died in {died_in:?}. To take those too, add --died-in with that name, or --all.",
                    counted(count, "message")
                ));
            }
            Event::OthersLeft { .. } | Event::Task(_) => {}
            Event::StillBound { queue } => {
                note(format_args!("Queue {queue:?} is still bound to an exchange, so more messages can arrive in it."));
            }
            Event::LimitApplies { limit } => note(format_args!(
                "Under {limit}, any message that was put back too often has gone to the queue's dead-letter exchange."
            )),
        }
    }
}

/// One line among those of migrations that run side by side.
pub struct TaskBar(ProgressBar);

impl TaskBar {
    pub fn new(bars: &MultiProgress, name: String) -> Self {
        let bar = bars.add(ProgressBar::no_length().with_prefix(name).with_style(style(TASK)));
        bar.enable_steady_tick(std::time::Duration::from_millis(200));
        Self(bar)
    }

    pub fn report(&self, event: Event) {
        match event {
            Event::Task(task) => {
                self.0.set_style(style(TASK));
                self.0.set_message(inline(&task.to_string()));
            }
            Event::Began(length) => {
                self.0.set_style(style(TASK_WITH_COUNT));
                self.0.set_length(length);
                self.0.set_position(0);
            }
            Event::Advanced(count) => self.0.inc(count),
            _ => {}
        }
    }
}

impl Drop for TaskBar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
