//! A message that has been taken from a queue.

use std::borrow::Cow;

use super::{properties::Properties, table::Field};

#[derive(Debug, Default)]
pub struct Message {
    pub exchange: Vec<u8>,
    pub routing_key: Vec<u8>,
    pub properties: Properties,
    pub body: Vec<u8>,
    pub(in crate::messages) redelivered: bool,
    pub(in crate::messages) receipt: Receipt,
}

/// What the broker knows a delivery by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Receipt {
    pub channel: u16,
    pub tag: u64,
}

impl Message {
    pub fn header(&self, name: &str) -> Option<Field<'_>> {
        self.properties.headers().get(name)
    }
}

/// Bytes as text, with `\xff` for each one that is not UTF-8.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    let escaped = || bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii()));
    str::from_utf8(bytes).map_or_else(|_| Cow::Owned(escaped().collect()), Cow::Borrowed)
}
