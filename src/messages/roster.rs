//! The exact messages that a job is to handle.

use std::collections::HashMap;

use ring::digest::{Context, SHA256};

use super::{
    amqp::{Message, Property},
    history::is_read_counter,
};

/// The broker gives messages no identity, so each is known by a digest of its content. Messages that are the same in
/// every byte are only counted, as it makes no difference which of them is handled.
#[derive(Default)]
pub struct Roster {
    counts: HashMap<[u8; 16], u32>,
    len: u64,
}

impl Roster {
    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn add(&mut self, message: &Message) {
        *self.counts.entry(digest(message)).or_default() += 1;
        self.len += 1;
    }

    /// Strikes the message off, and returns whether it was on the roster.
    pub fn remove(&mut self, message: &Message) -> bool {
        let Some(count @ 1..) = self.counts.get_mut(&digest(message)) else { return false };
        (*count, self.len) = (*count - 1, self.len - 1);
        true
    }
}

/// Of all that stays the same when a message is put back.
fn digest(message: &Message) -> [u8; 16] {
    let properties = message.properties.without(Property::Headers);
    let mut headers: Vec<_> = message.properties.headers().iter().filter(|(name, _)| !is_read_counter(name)).collect();
    // The broker sorts them when it adds a counter.
    headers.sort_by_key(|(name, _)| *name);
    let headers = headers.into_iter().flat_map(|(name, value)| [name, value.encoded()]);

    let mut digest = Context::new(&SHA256);
    for part in
        [&message.exchange, &message.routing_key, properties.encoded(), &message.body].into_iter().chain(headers)
    {
        digest.update(&part.len().to_be_bytes());
        digest.update(part);
    }
    *digest.finish().as_ref().first_chunk().expect("SHA-256 has 32 bytes")
}
