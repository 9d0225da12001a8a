//! One connection, with one owner.
//!
//! Nothing reads the socket but the owner's own calls. So messages wait in the broker, not in our memory, until the
//! owner is ready for them. After an error the connection is of no more use, and dropping it returns what it held.

use std::{io, sync::Arc, time::Duration};

use amq_protocol::{
    auth::Credentials,
    frame::{AMQPFrame, ProtocolVersion},
    protocol::{
        AMQPClass, channel,
        connection::{AMQPMethod as Method, Close, Open, StartOk, Tune, TuneOk},
        constants::FRAME_MIN_SIZE,
    },
    types::{AMQPValue, FieldTable, ShortString},
};
use futures::StreamExt;
use secrecy::{ExposeSecret, SecretString};
use tokio::{
    io::{AsyncWriteExt, ReadHalf, WriteHalf},
    sync::Mutex,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};

use super::{
    address::{Address, Stream},
    error::AmqpError,
    frames::{self, Assembler, Incoming},
    message::Message,
    properties::Properties,
};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const DEADLINE: Duration = Duration::from_secs(60);
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);
const BUFFER: usize = 128 << 10;

type Writer = Arc<Mutex<WriteHalf<Box<dyn Stream>>>>;

pub struct Connection {
    frames: FramedRead<ReadHalf<Box<dyn Stream>>, LengthDelimitedCodec>,
    assembler: Assembler,
    /// Shared with the task that sends heartbeats, which ends when `heartbeats` is dropped.
    writer: Writer,
    heartbeats: JoinSet<()>,
    unsent: Vec<u8>,
    has_failed: bool,
    /// To strike it from whatever the server says.
    password: SecretString,
    frame_max: usize,
    pub channel_max: u16,
}

impl Connection {
    pub(super) async fn open(address: &Address) -> Result<Self, AmqpError> {
        let open = async {
            let (reader, writer) = tokio::io::split(address.dial().await.map_err(AmqpError::Io)?);
            let mut connection = Self {
                frames: FramedRead::with_capacity(reader, frames::codec(), BUFFER),
                assembler: Assembler::default(),
                writer: Arc::new(Mutex::new(writer)),
                heartbeats: JoinSet::new(),
                unsent: frames::encode(&AMQPFrame::ProtocolHeader(ProtocolVersion::amqp_0_9_1()))?,
                has_failed: false,
                password: address.uri.authority.userinfo.password.as_str().into(),
                frame_max: FRAME_MIN_SIZE as usize,
                channel_max: 0,
            };
            connection.log_in(address).await.map(|()| connection)
        };
        let opened = timeout(CONNECT_DEADLINE, open).await;
        opened.unwrap_or_else(|_| Err(AmqpError::Io(io::ErrorKind::TimedOut.into()))).map_err(|error| {
            AmqpError::Connect { address: format!("{}:{}", address.host(), address.port()), source: error.into() }
        })
    }

    async fn log_in(&mut self, Address { uri, .. }: &Address) -> Result<(), AmqpError> {
        let AMQPClass::Connection(Method::Start(_)) = self.reply().await? else { return Err(AmqpError::Protocol) };
        let (login, mechanism) = (&uri.authority.userinfo, uri.query.auth_mechanism.unwrap_or_default());
        let credentials = Credentials::new(login.username.as_str().into(), login.password.as_str().into());
        let start = StartOk {
            client_properties: client_properties(),
            mechanism: mechanism.to_string().into(),
            response: credentials.sasl_auth_string(mechanism),
            locale: "en_US".into(),
        };
        let tune = self.call(0, AMQPClass::Connection(Method::StartOk(start))).await?;
        let AMQPClass::Connection(Method::Tune(Tune { channel_max, frame_max, heartbeat })) = tune else {
            return Err(AmqpError::Protocol);
        };
        // Zero stands for no limit.
        self.channel_max = if channel_max == 0 { u16::MAX } else { channel_max };
        self.frame_max = if frame_max == 0 { u32::MAX } else { frame_max.max(FRAME_MIN_SIZE) } as usize;
        let heartbeat = uri.query.heartbeat.unwrap_or(heartbeat);
        self.send(0, AMQPClass::Connection(Method::TuneOk(TuneOk { channel_max, frame_max, heartbeat })))?;
        self.call(0, AMQPClass::Connection(Method::Open(Open { virtual_host: Self::name(&uri.vhost)? }))).await?;
        if heartbeat > 0 {
            let (writer, beat) = (self.writer.clone(), frames::encode(&AMQPFrame::Heartbeat)?);
            self.heartbeats.spawn(async move {
                while write(&writer, &beat).await.is_ok() {
                    sleep(Duration::from_secs(heartbeat.into()) / 2).await;
                }
            });
        }
        Ok(())
    }

    pub fn name(name: &str) -> Result<ShortString, AmqpError> {
        ShortString::try_new(name).map_err(|_| AmqpError::NameTooLong)
    }

    pub fn room_for_properties(&self) -> usize {
        frames::room_for_properties(self.frame_max)
    }

    pub async fn open_channel(&mut self, channel: u16) -> Result<(), AmqpError> {
        self.call(channel, AMQPClass::Channel(channel::AMQPMethod::Open(channel::Open {}))).await.map(drop)
    }

    pub async fn close_channel(&mut self, channel: u16) -> Result<(), AmqpError> {
        let close = channel::Close { reply_code: 200, reply_text: "done".into(), class_id: 0, method_id: 0 };
        self.call(channel, AMQPClass::Channel(channel::AMQPMethod::Close(close))).await.map(drop)
    }

    /// Queues a method. It goes out with the next `flush` or `receive`.
    pub fn send(&mut self, channel: u16, method: AMQPClass) -> Result<(), AmqpError> {
        self.unsent.extend(frames::encode(&AMQPFrame::Method(channel, method))?);
        Ok(())
    }

    /// Queues a copy of the message, with other properties.
    pub async fn publish(
        &mut self,
        channel: u16,
        exchange: &str,
        message: &Message,
        properties: &Properties,
    ) -> Result<(), AmqpError> {
        frames::put_publish(&mut self.unsent, (channel, self.frame_max), exchange, message, properties)?;
        if self.unsent.len() >= BUFFER { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&mut self) -> Result<(), AmqpError> {
        // A closed channel ignores what it is sent, so the answer would be awaited in vain.
        if self.has_failed {
            return Err(AmqpError::Io(io::ErrorKind::NotConnected.into()));
        }
        if !self.unsent.is_empty() {
            let written = timeout(DEADLINE, write(&self.writer, &self.unsent)).await;
            self.has_failed = !matches!(written, Ok(Ok(())));
            written.map_err(|_| AmqpError::Silent)?.map_err(AmqpError::Io)?;
            self.unsent.clear();
        }
        Ok(())
    }

    pub async fn call(&mut self, channel: u16, method: AMQPClass) -> Result<AMQPClass, AmqpError> {
        self.send(channel, method)?;
        self.reply().await
    }

    async fn reply(&mut self) -> Result<AMQPClass, AmqpError> {
        if let Incoming::Method(method) = self.receive().await? { Ok(method) } else { Err(AmqpError::Protocol) }
    }

    pub async fn receive(&mut self) -> Result<Incoming, AmqpError> {
        let incoming = self.receive_within(DEADLINE).await?;
        self.has_failed = incoming.is_none();
        incoming.ok_or(AmqpError::Silent)
    }

    /// `None` if the broker sends nothing but heartbeats for that long.
    pub async fn receive_within(&mut self, patience: Duration) -> Result<Option<Incoming>, AmqpError> {
        self.flush().await?;
        let next = async {
            while let Some(frame) = self.frames.next().await {
                // The codec's only complaint is of a length that no AMQP frame has.
                let frame = frame.map_err(|error| match error.get_ref() {
                    Some(cause) if cause.is::<tokio_util::codec::LengthDelimitedCodecError>() => AmqpError::Protocol,
                    _ => AmqpError::Io(error),
                })?;
                if let Some(incoming) = self.assembler.add(&frame)? {
                    return Ok(incoming);
                }
            }
            Err(AmqpError::Io(io::Error::other("the other end closed it")))
        };
        let incoming = timeout(patience, next).await.ok().transpose();
        self.has_failed = incoming.is_err();
        incoming.map_err(|error| match (error, self.password.expose_secret()) {
            (AmqpError::Refused(reason), password) if !password.is_empty() => {
                AmqpError::Refused(reason.replace(password, "***"))
            }
            (other, _) => other,
        })
    }

    /// Spares the broker's log a warning. All that matters has been confirmed by now.
    pub async fn close(mut self) {
        let close = Close { reply_code: 200, reply_text: "done".into(), class_id: 0, method_id: 0 };
        let _ = timeout(CLOSE_DEADLINE, self.call(0, AMQPClass::Connection(Method::Close(close)))).await;
    }
}

async fn write(writer: &Writer, bytes: &[u8]) -> io::Result<()> {
    let mut writer = writer.lock().await;
    writer.write_all(bytes).await?;
    writer.flush().await
}

fn client_properties() -> FieldTable {
    let (mut properties, mut capabilities) = (FieldTable::default(), FieldTable::default());
    for capability in ["authentication_failure_close", "consumer_cancel_notify"] {
        capabilities.insert(capability.into(), AMQPValue::Boolean(true));
    }
    properties.insert("capabilities".into(), AMQPValue::FieldTable(capabilities));
    properties.insert("connection_name".into(), AMQPValue::LongString("kubectl-retry".into()));
    properties
}
