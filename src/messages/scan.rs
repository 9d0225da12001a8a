//! One look through a queue, for the messages that a selection asks for.

use super::{
    amqp::{Message, Property},
    error::Result,
    origin::Left,
    reader::Reader,
    selection::Selection,
    session::{Event, Session},
    source::Source,
};

/// It holds all that it has read until `finish`. Do not wait for a person meanwhile.
pub struct Scan<'a> {
    session: &'a Session,
    pub(super) reader: Reader<'a>,
    selection: &'a Selection,
    wanted: u64,
    undated: u64,
    left: Left,
    /// Those seen so far. `None` stands for a message that sets no priority.
    priorities: Vec<Option<u8>>,
}

impl<'a> Scan<'a> {
    pub async fn parked(session: &'a Session, selection: &'a Selection) -> Result<Self> {
        session.safety().may_read(&session.names.parked)?;
        let source = Source::open(session, &session.names.parked).await?;
        Self::open(session, &source, selection, selection.limit).await
    }

    /// The source must be safe to put messages back into.
    pub(super) async fn open(
        session: &'a Session,
        source: &Source,
        selection: &'a Selection,
        limit: Option<u64>,
    ) -> Result<Self> {
        let (reader, wanted) = (Reader::open(&session.amqp, source).await?, limit.unwrap_or(u64::MAX));
        let length = if selection.has_filters() { source.count.ready } else { source.count.ready.min(wanted) };
        (session.report)(Event::Began(length));
        Ok(Self { session, reader, selection, wanted, undated: 0, left: Left::new(), priorities: Vec::new() })
    }

    /// How many messages the queue had at the start, selected or not.
    pub fn queue_length(&self) -> u64 {
        self.reader.source.count.ready
    }

    /// The selected messages of the next batch, which may be none. `None` at the end.
    pub async fn next(&mut self) -> Result<Option<Vec<Message>>> {
        self.session.check_cancelled()?;
        if self.wanted == 0 {
            return Ok(None);
        }
        let at_most = if self.selection.has_filters() { u64::MAX } else { self.wanted };
        let mut messages = self.reader.take_or_read_on(at_most).await?;
        if messages.is_empty() {
            return Ok(None);
        }
        (self.session.report)(Event::Advanced(messages.len() as u64));
        messages.retain_mut(|message| self.selection.sort(message, &mut self.left) && self.selects(message));
        Ok(Some(messages))
    }

    fn selects(&mut self, message: &Message) -> bool {
        let priority = message.properties.get(Property::Priority).and_then(<[u8]>::first).copied();
        if !self.priorities.contains(&priority) {
            self.priorities.push(priority);
        }
        // Among equals nothing overtakes, so all that lies past the count has arrived since.
        let is_late = self.reader.is_past_count() && self.priorities.len() == 1;
        if is_late || self.wanted == 0 {
            return false;
        }
        let matches = self.selection.matches(message, &self.session.names);
        self.undated += u64::from(matches.is_none());
        self.wanted -= u64::from(matches == Some(true));
        matches == Some(true)
    }

    /// Puts the messages back, in their order.
    pub async fn finish(self) -> Result<()> {
        let closed = self.reader.close().await;
        (self.session.report)(Event::Ended);
        self.session.report_left(&self.left);
        if self.undated > 0 {
            (self.session.report)(Event::Undated(self.undated));
        }
        closed
    }
}
