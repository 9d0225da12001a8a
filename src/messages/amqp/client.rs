//! A vhost over AMQP: counting its queues, and opening further connections to it.

use std::time::Duration;

use amq_protocol::protocol::{
    AMQPClass,
    queue::{AMQPMethod, Declare},
};
use amq_protocol::types::{AMQPValue, FieldTable};
use tokio::{sync::Mutex, time::Instant};

use super::{address::Address, connection::Connection, error::AmqpError};

/// A quorum queue that takes this long to count its messages is reported as empty.
const COUNT_GIVES_UP: Duration = Duration::from_millis(250);
const COUNT_TRIES: usize = 20;
const CHANNEL: u16 = 1;

pub struct Amqp {
    address: Address,
    /// Only for counts, so that they never wait behind messages. It is opened again after an error.
    counter: Mutex<Option<Connection>>,
}

/// A queue's state now, with none of the management API's lag.
#[derive(Clone, Copy, Debug)]
pub struct Count {
    pub ready: u64,
    /// On a quorum queue, this includes any reader that holds a message.
    pub consumers: u64,
}

impl Amqp {
    pub async fn connect(address: Address) -> Result<Self, AmqpError> {
        let amqp = Self { address, counter: Mutex::default() };
        *amqp.counter.lock().await = Some(amqp.open_counter().await?);
        Ok(amqp)
    }

    pub fn username(&self) -> &str {
        &self.address.uri.authority.userinfo.username
    }

    pub(in crate::messages) async fn open(&self) -> Result<Connection, AmqpError> {
        Connection::open(&self.address).await
    }

    async fn open_counter(&self) -> Result<Connection, AmqpError> {
        let mut connection = self.open().await?;
        connection.open_channel(CHANNEL).await.map(|()| connection)
    }

    pub async fn count(&self, queue: &str) -> Result<Count, AmqpError> {
        let mut counter = self.counter.lock().await;
        let mut connection = if let Some(open) = counter.take() { open } else { self.open_counter().await? };
        let declare = Declare { queue: Connection::name(queue)?, passive: true, ..Declare::default() };
        let mut tries = 0;
        loop {
            let asked = Instant::now();
            let reply = connection.call(CHANNEL, AMQPClass::Queue(AMQPMethod::Declare(declare.clone()))).await?;
            let AMQPClass::Queue(AMQPMethod::DeclareOk(state)) = reply else { return Err(AmqpError::Protocol) };
            tries += 1;
            // On a slow link every answer is late, so the tries are limited.
            if state.message_count > 0 || asked.elapsed() < COUNT_GIVES_UP || tries == COUNT_TRIES {
                *counter = Some(connection);
                return Ok(Count { ready: state.message_count.into(), consumers: state.consumer_count.into() });
            }
        }
    }

    /// The queue lasts as long as the connection, and nobody else can declare it meanwhile.
    pub(in crate::messages) async fn hold_exclusive_queue(&self, name: &str) -> Result<Connection, AmqpError> {
        let mut connection = self.open_counter().await?;
        // The vhost's default type may be one that cannot be exclusive.
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("classic".into()));
        let declare = Declare { queue: Connection::name(name)?, exclusive: true, arguments, ..Declare::default() };
        connection.call(CHANNEL, AMQPClass::Queue(AMQPMethod::Declare(declare))).await.map(|_| connection)
    }

    pub async fn close(&self) {
        if let Some(connection) = self.counter.lock().await.take() {
            connection.close().await;
        }
    }
}
