//! Carrying out an action on the messages of one queue: pacing, confirms and honest totals.

use std::{collections::VecDeque, num::NonZeroU32, time::Duration};

use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use super::{
    action::{Action, Fate},
    amqp::{Message, Receipt},
    error::{Error, Result},
    guard,
    origin::Left,
    publisher::Publisher,
    reader::{Reader, Verdict},
    roster::Roster,
    selection::Selection,
    session::{Event, Session},
    source::Source,
};
use crate::topology::{Safety, migration::Refusal};

/// How long a look at the broker's policies and bindings is trusted.
const CHECK_LIFE: Duration = Duration::from_secs(5);
/// How many held messages are settled between two chances to stop.
const SETTLED_AT_ONCE: usize = 2_000;

#[derive(Clone, Copy, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub messages: u64,
    /// Under way when the broker failed. Any of them may have been handled.
    pub in_doubt: u64,
    /// On the list, but gone from the queue when their turn came.
    pub gone: u64,
}

/// Which of a queue's messages to handle.
pub enum Scope {
    /// The first so many, whichever they are.
    First(u64),
    Listed(Roster),
}

impl Scope {
    pub fn len(&self) -> u64 {
        match self {
            Self::First(count) => *count,
            Self::Listed(roster) => roster.len(),
        }
    }

    /// Strikes the message off, and returns whether it was in scope.
    fn remove(&mut self, message: &Message) -> bool {
        match self {
            Self::First(count) => count.checked_sub(1).map(|left| *count = left).is_some(),
            Self::Listed(roster) => roster.remove(message),
        }
    }
}

/// A message that is to be settled, once its copy is confirmed if it has one.
struct Pending {
    receipt: Receipt,
    verdict: Verdict,
    copy: Option<u64>,
}

pub struct Transfer<'a> {
    session: &'a Session,
    action: &'a Action,
    selection: &'a Selection,
    rate: Option<NonZeroU32>,
    next_turn: Instant,
    checked: Instant,
    /// Opened for the first copy.
    publisher: Option<Publisher>,
    /// In bursts, oldest first.
    pending: VecDeque<Vec<Pending>>,
    refused: u64,
    too_large: u64,
    /// Read, and found to be another queue's.
    left: Left,
    pub has_left_some: bool,
    pub totals: Totals,
}

impl<'a> Transfer<'a> {
    /// The way was last found safe at `checked`.
    pub fn new(
        session: &'a Session,
        action: &'a Action,
        selection: &'a Selection,
        rate: Option<NonZeroU32>,
        checked: Instant,
    ) -> Self {
        let (next_turn, pending, totals) = (Instant::now(), VecDeque::new(), Totals::default());
        Self {
            session,
            action,
            selection,
            left: Left::new(),
            has_left_some: false,
            rate,
            next_turn,
            checked,
            publisher: None,
            pending,
            refused: 0,
            too_large: 0,
            totals,
        }
    }

    /// Settles messages that the reader holds already, at full speed.
    pub async fn settle_held(&mut self, reader: &mut Reader<'_>, messages: &[(Receipt, Verdict)]) -> Result<()> {
        (self.session.report)(Event::Began(messages.len() as u64));
        for some in messages.chunks(SETTLED_AT_ONCE) {
            self.wait_for_turn(&reader.source.queue).await?;
            self.pending
                .push_back(some.iter().map(|&(receipt, verdict)| Pending { receipt, verdict, copy: None }).collect());
            self.settle_all(reader).await?;
        }
        Ok(())
    }

    /// Reads the queue, and handles the messages in scope as they come.
    pub async fn run(&mut self, source: &Source, mut scope: Scope) -> Result<()> {
        let mut reader = Reader::open(&self.session.amqp, source).await?;
        (self.session.report)(Event::Began(scope.len()));
        let outcome = self.pump(&mut reader, &mut scope).await;
        let settled = match outcome {
            // No more can be learnt from the broker.
            Err(Error::Amqp(_) | Error::Unroutable) => Ok(()),
            _ => self.settle_all(&mut reader).await,
        };
        (self.session.report)(Event::Ended);
        let left = std::mem::take(&mut self.left);
        self.has_left_some |= !left.is_empty();
        // A list has left them out already.
        if matches!(scope, Scope::First(_)) {
            self.session.report_left(&left);
        }
        outcome.and(settled).and(reader.close().await)?;
        if self.refused > 0 {
            return Err(Error::DestinationFull);
        }
        self.totals.gone += scope.len();
        Ok(())
    }

    async fn pump(&mut self, reader: &mut Reader<'_>, scope: &mut Scope) -> Result<()> {
        // A tenth of a second's worth.
        let burst = self.rate.map_or(u32::MAX, |rate| (rate.get() / 10).max(1));
        // At full speed the broker confirms one burst while the next is read.
        let left_pending = usize::from(self.rate.is_none());
        let mut in_the_way = 0;
        while scope.len() > 0 && self.refused == 0 {
            // A stop comes before a batch is taken, so that nothing need be put back.
            self.wait_for_turn(&reader.source.queue).await?;
            let at_most = scope.len().min(burst.into()) + in_the_way;
            let mut messages = match scope {
                Scope::First(_) => reader.take(at_most).await?,
                Scope::Listed(_) => reader.take_or_read_on(at_most).await?,
            };
            let taken = messages.len();
            if taken == 0 {
                break;
            }
            if messages.iter().any(|message| self.selection.stops_at(message)) {
                return Err(Refusal::CameDirectly(reader.source.queue.clone()).into());
            }
            messages.retain_mut(|message| self.selection.sort(message, &mut self.left) & scope.remove(message));
            // Messages that are out of scope are read past in growing batches, whatever the rate.
            in_the_way = (taken - messages.len()) as u64 * if messages.is_empty() { 2 } else { 1 };
            for (i, burst) in messages.chunks(burst as usize).enumerate() {
                if self.refused > 0 {
                    break;
                } else if i > 0 {
                    self.wait_for_turn(&reader.source.queue).await?;
                }
                self.begin(burst, reader.room_for_properties()).await?;
                if !reader.is_mid_batch() {
                    self.settle(reader, left_pending).await?;
                }
            }
        }
        Ok(())
    }

    async fn wait_for_turn(&mut self, queue: &str) -> Result<()> {
        self.session.check_cancelled()?;
        if self.next_turn > Instant::now() {
            self.session.unless_cancelled(sleep_until(self.next_turn)).await?;
        }
        if self.checked.elapsed() > CHECK_LIFE {
            let snapshot = self.session.unless_cancelled(self.session.observe()).await??;
            let safety = Safety { names: &self.session.names, snapshot: &snapshot };
            self.action.check(&safety, queue)?;
            guard::check(self.session, &snapshot, queue)?;
            self.checked = Instant::now();
        }
        Ok(())
    }

    /// Publishes the copies that these messages need.
    async fn begin(&mut self, messages: &[Message], room: usize) -> Result<()> {
        if let Some(rate) = self.rate {
            // Time lost to a slow broker is never made up with a rush.
            self.next_turn =
                self.next_turn.max(Instant::now()) + Duration::from_secs(messages.len() as u64) / rate.get();
        }
        let mut burst = Vec::with_capacity(messages.len());
        for message in messages {
            let (verdict, copy) = match self.action.fate(message, self.session, room) {
                Fate::Settle(verdict) => (verdict, None),
                Fate::Copy(exchange, properties) => {
                    let publisher = match &mut self.publisher {
                        Some(open) => open,
                        none => none.insert(Publisher::open(&self.session.amqp).await?),
                    };
                    self.totals.in_doubt += 1;
                    (Verdict::Delete, Some(publisher.publish(&exchange, message, &properties).await?))
                }
                Fate::TooLarge => {
                    self.too_large += 1;
                    continue;
                }
            };
            burst.push(Pending { receipt: message.receipt, verdict, copy });
        }
        self.pending.push_back(burst);
        if let Some(publisher) = &mut self.publisher { publisher.flush().await } else { Ok(()) }
    }

    async fn settle_all(&mut self, reader: &mut Reader<'_>) -> Result<()> {
        reader.finish_batch().await?;
        self.settle(reader, 0).await
    }

    /// Settles all but the newest few bursts. A message whose copy was refused stays held.
    async fn settle(&mut self, reader: &mut Reader<'_>, left_pending: usize) -> Result<()> {
        while self.pending.len() > left_pending {
            let mut settled = Vec::new();
            for Pending { receipt, verdict, copy } in self.pending.pop_front().unwrap_or_default() {
                if let Some((copy, publisher)) = copy.zip(self.publisher.as_mut()) {
                    if !publisher.was_taken(copy).await? {
                        (self.refused, self.totals.in_doubt) = (self.refused + 1, self.totals.in_doubt - 1);
                        continue;
                    }
                } else {
                    self.totals.in_doubt += 1;
                }
                settled.push((receipt, verdict));
            }
            reader.settle(&settled).await?;
            let count = settled.len() as u64;
            (self.totals.messages, self.totals.in_doubt) = (self.totals.messages + count, self.totals.in_doubt - count);
            (self.session.report)(Event::Advanced(count));
        }
        Ok(())
    }

    /// Call it after the last queue, if all went well.
    pub async fn finish(self) -> Result<()> {
        if let Some(publisher) = self.publisher {
            publisher.close().await;
        }
        if self.too_large > 0 { Err(Error::HeadersTooLarge(self.too_large)) } else { Ok(()) }
    }
}
