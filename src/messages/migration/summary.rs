//! What a migration did, and what it leaves.

use serde::Serialize;

use crate::topology::migration::{Move, Unused};

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub rebuilt: bool,
    /// The old queue has its bindings and messages again.
    pub put_back: bool,
    /// The migration's record is still on the broker.
    pub unfinished: bool,
    pub moved: Vec<Moved>,
    pub consumers_before: u64,
    pub consumers_now: u64,
    pub stayed: Vec<Stayed>,
    pub unused: Vec<Unused>,
}

#[derive(Debug, Serialize)]
pub struct Moved {
    pub from: String,
    pub to: String,
    pub messages: u64,
    #[serde(skip)]
    pub noun: &'static str,
}

/// The messages that are still in an old queue.
#[derive(Debug, Serialize)]
pub struct Stayed {
    pub queue: String,
    pub messages: u64,
    pub why: String,
    /// Ours, which keeps the queue from dropping them now that they have been read.
    pub policy: Option<String>,
}

impl Summary {
    pub(super) fn add(&mut self, Move { cargo, from, to, .. }: &Move, messages: u64) {
        match self.moved.iter_mut().find(|moved| moved.from == *from && moved.to == *to) {
            Some(moved) => moved.messages += messages,
            None if messages == 0 => {}
            None => self.moved.push(Moved { from: from.clone(), to: to.clone(), messages, noun: cargo.noun() }),
        }
    }
}
