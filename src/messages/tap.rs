//! A consumer that outranks a queue's own, so that it sees each message that still arrives.

use std::time::Duration;

use amq_protocol::{
    protocol::{
        AMQPClass,
        basic::{AMQPMethod as Basic, Ack, Consume, Qos},
    },
    types::{AMQPValue, FieldTable},
};
use tokio::time::Instant;

use super::{
    action::{Action, Fate},
    amqp::{Connection, Incoming},
    error::{Error, Result},
    guard,
    origin::{self, Left},
    publisher::Publisher,
    session::Session,
};
use crate::topology::migration::{Move, Refusal};

const CHANNEL: u16 = 1;
const PREFETCH: u16 = 200;

pub(super) struct Tap {
    connection: Connection,
    route: Move,
    /// How many of the next messages were there before it.
    backlog: u64,
}

impl Tap {
    pub async fn open(session: &Session, route: &Move) -> Result<Self> {
        match guard::put_on(session, &route.from).await {
            // It puts nothing back unless it is killed, which is a smaller risk than not to look.
            Ok(()) | Err(Error::Unguardable(_)) => {}
            Err(error) => return Err(error),
        }
        let backlog = session.amqp.count(&route.from).await?.ready;
        let mut connection = session.amqp.open().await?;
        connection.open_channel(CHANNEL).await?;
        connection.call(CHANNEL, AMQPClass::Basic(Basic::Qos(Qos { prefetch_count: PREFETCH, global: false }))).await?;
        let mut arguments = FieldTable::default();
        arguments.insert("x-priority".into(), AMQPValue::LongInt(i32::MAX));
        let consume = Consume { queue: Connection::name(&route.from)?, arguments, ..Consume::default() };
        connection.call(CHANNEL, AMQPClass::Basic(Basic::Consume(consume))).await?;
        Ok(Self { connection, route: route.clone(), backlog })
    }

    /// Moves on what arrives for this long, and returns how many. It fails at a message that a publisher has sent by
    /// the default exchange, unless that is an old one and `publishers_paused`.
    pub async fn carry(&mut self, session: &Session, time: Duration, publishers_paused: bool) -> Result<u64> {
        let (end, action, mut publisher, mut count) = (Instant::now() + time, Action::carry(&self.route), None, 0);
        while let Some(incoming) = self.connection.receive_within(end.saturating_duration_since(Instant::now())).await?
        {
            let Incoming::Delivery(mut message) = incoming else { continue };
            let is_old = message.redelivered || self.backlog > 0;
            self.backlog = self.backlog.saturating_sub(1);
            if origin::came_directly(&message, &self.route.sorting) && !(publishers_paused && is_old) {
                return Err(Refusal::CameDirectly(self.route.from.clone()).into());
            }
            origin::sort(&mut message, &self.route.sorting, &mut Left::new());
            let Fate::Copy(exchange, properties) =
                action.fate(&message, session, self.connection.room_for_properties())
            else {
                return Err(Error::HeadersTooLarge(1));
            };
            let publisher = match &mut publisher {
                Some(open) => open,
                none => none.insert(Publisher::open(&session.amqp).await?),
            };
            let copy = publisher.publish(&exchange, &message, &properties).await?;
            if !publisher.was_taken(copy).await? {
                return Err(Error::DestinationFull);
            }
            let ack = Ack { delivery_tag: message.receipt.tag, multiple: false };
            self.connection.send(CHANNEL, AMQPClass::Basic(Basic::Ack(ack)))?;
            count += 1;
            if Instant::now() > end {
                break;
            }
        }
        self.connection.flush().await?;
        if let Some(publisher) = publisher {
            publisher.close().await;
        }
        Ok(count)
    }

    pub async fn close(self) {
        self.connection.close().await;
    }
}
