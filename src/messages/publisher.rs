//! Publishing copies, and learning which of them a queue has taken.

use std::collections::BTreeMap;

use amq_protocol::protocol::{
    AMQPClass,
    basic::{AMQPMethod as Basic, Ack, Nack},
    confirm::{AMQPMethod as Confirm, Select},
};

use super::{
    amqp::{Amqp, AmqpError, Connection, Incoming, Message, Properties},
    error::{Error, Result},
};

const CHANNEL: u16 = 1;

/// It has a connection of its own, as the broker stops reading from one that publishes too fast.
pub struct Publisher {
    connection: Connection,
    published: u64,
    /// By the number of each copy, whether it was taken. `None` until the broker has answered.
    answers: BTreeMap<u64, Option<bool>>,
}

impl Publisher {
    pub async fn open(amqp: &Amqp) -> Result<Self> {
        let mut connection = amqp.open().await?;
        connection.open_channel(CHANNEL).await?;
        connection.call(CHANNEL, AMQPClass::Confirm(Confirm::Select(Select { nowait: false }))).await?;
        Ok(Self { connection, published: 0, answers: BTreeMap::new() })
    }

    /// Returns the number of the copy.
    pub async fn publish(&mut self, exchange: &str, message: &Message, properties: &Properties) -> Result<u64> {
        self.connection.publish(CHANNEL, exchange, message, properties).await?;
        self.published += 1;
        self.answers.insert(self.published, None);
        Ok(self.published)
    }

    pub async fn flush(&mut self) -> Result<()> {
        Ok(self.connection.flush().await?)
    }

    /// Waits for the broker's answer to a copy. Ask once for each.
    pub async fn was_taken(&mut self, copy: u64) -> Result<bool> {
        while self.answers.get(&copy) == Some(&None) {
            let (last, multiple, is_taken) = match self.connection.receive().await? {
                Incoming::Method(AMQPClass::Basic(Basic::Ack(Ack { delivery_tag, multiple }))) => {
                    (delivery_tag, multiple, true)
                }
                Incoming::Method(AMQPClass::Basic(Basic::Nack(Nack { delivery_tag, multiple, .. }))) => {
                    (delivery_tag, multiple, false)
                }
                // An ack follows, and the return does not say for which copy. So no later ack can be believed.
                Incoming::Returned => return Err(Error::Unroutable),
                _ => return Err(AmqpError::Protocol.into()),
            };
            let first = if multiple { 0 } else { last };
            self.answers.range_mut(first..=last).for_each(|(_, answer)| _ = answer.get_or_insert(is_taken));
        }
        Ok(self.answers.remove(&copy) == Some(Some(true)))
    }

    pub async fn close(self) {
        self.connection.close().await;
    }
}
