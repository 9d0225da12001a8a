//! Taking messages from a queue, and settling them or putting them back.
//!
//! A message is taken unacknowledged, and stays held until it is settled. If the connection ends, however that comes
//! about, the broker puts back all that is held. Messages are asked for in batches of an exact size, with a consumer
//! that is cancelled after each, so that settling some does not bring others.

use std::{collections::BTreeSet, time::Duration};

use amq_protocol::protocol::{
    AMQPClass,
    basic::{AMQPMethod as Basic, Ack, Cancel, Consume, Nack, Qos},
    tx::{AMQPMethod as Tx, Commit, Select},
};
use tokio::time::{Instant, sleep};

use super::{
    amqp::{Amqp, Connection, Count, Incoming, Message, Receipt},
    error::{Error, Result},
    source::{OTHER_READER_PATIENCE, Source},
};

/// Batches start small, as the size of the messages is not known yet.
const FIRST_BATCH: u64 = 8;
const MAX_BATCH: u64 = 1_000;
const BATCH_BYTES: usize = 8 << 20;
/// The broker's cost of settling a message grows with the number held before it on that channel.
const HELD_PER_CHANNEL: u64 = 8_000;
/// The same for every batch: a quorum queue then sees one consumer, and puts its messages back in order.
const TAG: &str = "kubectl-retry";
/// How often it goes on to the messages that arrived while it was reading.
const EXTRA_ROUNDS: u32 = 8;
const IDLE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Delete,
    /// Rejected, so that the broker sends it to the queue's dead-letter exchange.
    DeadLetter,
}

pub struct Reader<'a> {
    amqp: &'a Amqp,
    pub source: Source,
    connection: Connection,
    /// The tags that each channel holds, from channel 1 on. Only the last channel takes more.
    held: Vec<BTreeSet<u64>>,
    /// How many more messages it will take. It starts as the queue's count, so that arrivals cannot make it endless.
    remaining: u64,
    extra_rounds: u32,
    /// Asked for, and not received yet.
    awaited: u64,
    batch_size: u64,
    was_last_redelivered: bool,
}

impl<'a> Reader<'a> {
    pub async fn open(amqp: &'a Amqp, source: &Source) -> Result<Self> {
        Ok(Self {
            amqp,
            source: source.clone(),
            connection: amqp.open().await?,
            held: Vec::new(),
            remaining: source.count.ready,
            extra_rounds: 0,
            awaited: 0,
            batch_size: FIRST_BATCH,
            was_last_redelivered: false,
        })
    }

    /// The next messages, or none at the end. Large ones can come in several parts, to bound the memory.
    pub async fn take(&mut self, at_most: u64) -> Result<Vec<Message>> {
        if !self.is_mid_batch() {
            let wanted = at_most.min(self.batch_size).min(self.remaining);
            if wanted == 0 {
                return Ok(Vec::new());
            }
            self.ask_for(wanted).await?;
        }
        let mut messages = Vec::new();
        let received = self.receive_part(&mut messages).await;
        if !matches!(received, Ok(true)) {
            (self.awaited, self.remaining) = (0, 0);
        }
        if !self.is_mid_batch() {
            let cancel = Basic::Cancel(Cancel { consumer_tag: TAG.into(), nowait: false });
            let last = self.call(self.channel(), AMQPClass::Basic(cancel)).await;
            messages.extend(received.and(last)?);
        }
        let largest = messages.iter().map(size).max().unwrap_or(1);
        self.batch_size = ((BATCH_BYTES / largest) as u64).clamp(1, MAX_BATCH.min(self.batch_size * 4));
        Ok(messages)
    }

    /// Like `take`. But an arrival that overtakes uses up the count, and leaves an older message unread. So where that
    /// can happen, it goes on to the messages that lie past the count.
    pub async fn take_or_read_on(&mut self, at_most: u64) -> Result<Vec<Message>> {
        let messages = self.take(at_most).await?;
        if !messages.is_empty()
            || !self.source.has_priorities
            || self.held.is_empty()
            || self.extra_rounds == EXTRA_ROUNDS
        {
            return Ok(messages);
        }
        self.extra_rounds += 1;
        self.remaining = self.amqp.count(&self.source.queue).await?.ready;
        self.take(at_most).await
    }

    pub fn is_past_count(&self) -> bool {
        self.extra_rounds > 0
    }

    /// Whether the broker is still sending. Nothing can be settled until it has finished.
    pub fn is_mid_batch(&self) -> bool {
        self.awaited > 0
    }

    /// Takes the rest of the batch, only to hold it.
    pub async fn finish_batch(&mut self) -> Result<()> {
        while self.is_mid_batch() {
            self.take(0).await?;
        }
        Ok(())
    }

    /// How many bytes of properties this broker takes from a publisher.
    pub fn room_for_properties(&self) -> usize {
        self.connection.room_for_properties()
    }

    fn channel(&self) -> u16 {
        self.held.len() as u16
    }

    async fn ask_for(&mut self, wanted: u64) -> Result<()> {
        // A very long queue puts more on each channel, or it would run out of them.
        let share = 2 * self.source.count.ready / u64::from(self.connection.channel_max);
        let room = share.clamp(HELD_PER_CHANNEL, u64::from(u16::MAX) - 2 * MAX_BATCH);
        if self.held.last().is_none_or(|held| held.len() as u64 >= room) {
            self.held.push(BTreeSet::new());
            self.connection.open_channel(self.channel()).await?;
            // A commit settles many messages in one write to the queue, and tells us that the broker has them.
            self.call(self.channel(), AMQPClass::Tx(Tx::Select(Select {}))).await?;
        }
        // A quorum queue counts what the earlier consumers with this tag still hold.
        let held = self.held.last().filter(|_| self.source.is_quorum).map_or(0, BTreeSet::len);
        let qos = Qos { prefetch_count: (held as u64 + wanted) as u16, global: false };
        let queue = Connection::name(&self.source.queue)?;
        let consume = Consume { queue, consumer_tag: TAG.into(), ..Consume::default() };
        self.connection.send(self.channel(), AMQPClass::Basic(Basic::Qos(qos)))?;
        self.connection.send(self.channel(), AMQPClass::Basic(Basic::Consume(consume)))?;
        self.awaited = wanted;
        Ok(())
    }

    /// Up to the end of the batch, or as much as may be in memory. Returns whether the queue kept up.
    async fn receive_part(&mut self, messages: &mut Vec<Message>) -> Result<bool> {
        let mut bytes = 0;
        while self.is_mid_batch() && bytes < BATCH_BYTES {
            let Some(message) = self.receive().await? else { return Ok(false) };
            (self.awaited, bytes) = (self.awaited - 1, bytes + size(&message));
            messages.push(message);
        }
        Ok(true)
    }

    /// `None` if the queue has run dry, as when its messages expire or its consumers take them.
    async fn receive(&mut self) -> Result<Option<Message>> {
        let began = Instant::now();
        loop {
            match self.connection.receive_within(IDLE).await? {
                Some(Incoming::Delivery(message)) => return Ok(Some(self.hold(message))),
                Some(_) => continue,
                None => {}
            }
            let Count { ready, consumers } = self.amqp.count(&self.source.queue).await?;
            let ours = 1 + self.held.iter().rev().skip(1).filter(|held| !held.is_empty()).count();
            let is_shared = self.source.is_store && consumers > ours as u64;
            if is_shared && began.elapsed() > OTHER_READER_PATIENCE {
                return Err(Error::Busy(self.source.queue.clone()));
            } else if began.elapsed() > PATIENCE {
                return Err(Error::Withheld(self.source.queue.clone()));
            } else if ready == 0 && !is_shared {
                return Ok(None);
            }
        }
    }

    fn hold(&mut self, message: Message) -> Message {
        let Receipt { channel, tag } = message.receipt;
        if let Some(held) = self.held.get_mut(usize::from(channel).wrapping_sub(1)) {
            held.insert(tag);
        }
        (self.remaining, self.was_last_redelivered) = (self.remaining.saturating_sub(1), message.redelivered);
        message
    }

    /// Sends a method, and returns any messages that arrive ahead of its answer.
    async fn call(&mut self, channel: u16, method: AMQPClass) -> Result<Vec<Message>> {
        self.connection.send(channel, method)?;
        let mut messages = Vec::new();
        loop {
            match self.connection.receive().await? {
                Incoming::Delivery(message) => messages.push(self.hold(message)),
                Incoming::Method(AMQPClass::Basic(Basic::QosOk(_) | Basic::ConsumeOk(_))) => {}
                _ => return Ok(messages),
            }
        }
    }

    /// The messages must be in the order in which they were taken.
    pub async fn settle(&mut self, messages: &[(Receipt, Verdict)]) -> Result<()> {
        for on_channel in messages.chunk_by(|(a, _), (b, _)| a.channel == b.channel) {
            let channel = on_channel[0].0.channel;
            for alike in on_channel.chunk_by(|(_, a), (_, b)| a == b) {
                let tags: Vec<u64> = alike.iter().map(|(receipt, _)| receipt.tag).collect();
                self.send_verdict(channel, &tags, alike[0].1)?;
            }
            self.call(channel, AMQPClass::Tx(Tx::Commit(Commit {}))).await?;
        }
        Ok(())
    }

    fn send_verdict(&mut self, channel: u16, tags: &[u64], verdict: Verdict) -> Result<()> {
        let held = &mut self.held[usize::from(channel) - 1];
        // One method can stand for all that is held up to its tag.
        let multiple = held.iter().take(tags.len()).eq(tags);
        tags.iter().for_each(|tag| _ = held.remove(tag));
        for &delivery_tag in if multiple { &tags[tags.len() - 1..] } else { tags } {
            let method = match verdict {
                Verdict::Delete => Basic::Ack(Ack { delivery_tag, multiple }),
                // Unlike a reject, it is no failed delivery to RabbitMQ 4.3.
                Verdict::DeadLetter => Basic::Nack(Nack { delivery_tag, multiple, requeue: false }),
            };
            self.connection.send(channel, AMQPClass::Basic(method))?;
        }
        Ok(())
    }

    /// Puts back all that is still held, and waits until the queue has it.
    pub async fn close(mut self) -> Result<()> {
        self.finish_batch().await?;
        // A quorum queue puts a message back behind all those that were put back before, and ahead of the rest. So the
        // order holds only if every one of those is taken along.
        let keeps_order = self.source.is_store && self.held.iter().any(|held| !held.is_empty());
        while keeps_order && self.was_last_redelivered && !self.take(u64::MAX).await?.is_empty() {}
        self.finish_batch().await?;

        for channel in 1..=self.channel() {
            self.put_back(channel).await?;
        }
        // A channel drops what it has yet to pass to the queue when it closes. The queue counts us until it has all.
        let others = self.source.count.consumers;
        self.wait_until(|count| count.consumers <= others).await?;
        self.connection.close().await;
        Ok(())
    }

    async fn put_back(&mut self, channel: u16) -> Result<()> {
        let held = std::mem::take(&mut self.held[usize::from(channel) - 1]);
        let Some(&delivery_tag) = held.last() else { return Ok(()) };
        let expected = self.amqp.count(&self.source.queue).await?.ready + held.len() as u64;
        // RabbitMQ 4.3 counts a closed channel as a failed delivery, and 3.13 shuffles the messages of a nack.
        if self.source.has_free_nacks {
            let nack = Nack { delivery_tag, multiple: true, requeue: true };
            self.connection.send(channel, AMQPClass::Basic(Basic::Nack(nack)))?;
            self.call(channel, AMQPClass::Tx(Tx::Commit(Commit {}))).await?;
        } else {
            self.connection.close_channel(channel).await?;
        }
        self.wait_until(|count| count.ready >= expected).await
    }

    /// Gives up after a while, as others may be changing the counts.
    async fn wait_until(&mut self, holds: impl Fn(Count) -> bool) -> Result<()> {
        let began = Instant::now();
        while !holds(self.amqp.count(&self.source.queue).await?) && began.elapsed() < IDLE * 3 {
            sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    }
}

fn size(message: &Message) -> usize {
    message.body.len() + message.properties.encoded().len()
}
