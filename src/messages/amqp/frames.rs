//! From frames to methods and messages, and back.

use amq_protocol::{
    frame::{AMQPFrame, FRAME_HEADER_SIZE, FRAME_OVERHEAD, WriteContext, gen_frame},
    protocol::{
        AMQPClass, basic, channel, connection,
        constants::{FRAME_BODY, FRAME_END, FRAME_HEADER, FRAME_HEARTBEAT, FRAME_METHOD},
        parse_class,
    },
};
use tokio_util::codec::LengthDelimitedCodec;

use super::{
    error::AmqpError,
    message::{Message, Receipt, text},
    properties::Properties,
    table::{put_long, put_short, take_array, take_short},
};

/// The broker does not split properties, so their frame can be of any size. No message is larger than this.
const LARGEST_FRAME: usize = 512 << 20;
/// The class, a weight and the size of the body come before the properties.
const BEFORE_PROPERTIES: usize = 12;

pub enum Incoming {
    Method(AMQPClass),
    Delivery(Message),
    /// A message that we published, and that no queue took.
    Returned,
}

/// Cuts the stream into whole frames.
pub fn codec() -> LengthDelimitedCodec {
    let mut builder = LengthDelimitedCodec::builder();
    builder.length_field_offset(3).length_adjustment(FRAME_OVERHEAD as isize).num_skip(0);
    builder.max_frame_length(LARGEST_FRAME).new_codec()
}

/// Puts together the frames of one message after another.
#[derive(Default)]
pub struct Assembler {
    /// `None` while a returned message goes by.
    message: Option<Message>,
    body_left: u64,
}

impl Assembler {
    pub fn add(&mut self, frame: &[u8]) -> Result<Option<Incoming>, AmqpError> {
        let (&[type_, high, low, ..], rest) =
            frame.split_first_chunk::<FRAME_HEADER_SIZE>().ok_or(AmqpError::Protocol)?;
        let payload = rest.strip_suffix(&[FRAME_END]).ok_or(AmqpError::Protocol)?;
        match type_ {
            FRAME_HEARTBEAT => return Ok(None),
            FRAME_METHOD => return self.method(u16::from_be_bytes([high, low]), payload).ok_or(AmqpError::Protocol)?,
            FRAME_HEADER => self.header(payload),
            FRAME_BODY => self.body(payload),
            _ => None,
        }
        .ok_or(AmqpError::Protocol)?;
        Ok((self.body_left == 0).then(|| self.message.take().map_or(Incoming::Returned, Incoming::Delivery)))
    }

    /// `None` if it is malformed. Methods that quote a publisher's bytes are read here, as the library wants UTF-8.
    fn method(&mut self, channel: u16, payload: &[u8]) -> Option<Result<Option<Incoming>, AmqpError>> {
        let mut rest = payload;
        let ids = (u16::from_be_bytes(take_array(&mut rest)?), u16::from_be_bytes(take_array(&mut rest)?));
        Some(match ids {
            (basic::CLASS_ID, basic::Deliver::METHOD_ID) => {
                let _consumer = take_short(&mut rest)?;
                let receipt = Receipt { channel, tag: u64::from_be_bytes(take_array(&mut rest)?) };
                let redelivered = rest.split_off_first()? & 1 == 1;
                let (exchange, routing_key) = (take_short(&mut rest)?.into(), take_short(&mut rest)?.into());
                self.message = Some(Message { exchange, routing_key, redelivered, receipt, ..Message::default() });
                Ok(None)
            }
            (basic::CLASS_ID, basic::Return::METHOD_ID) => Ok(None),
            (basic::CLASS_ID, basic::Cancel::METHOD_ID) => Err(AmqpError::ConsumerCancelled),
            (channel::CLASS_ID, channel::Close::METHOD_ID) | (connection::CLASS_ID, connection::Close::METHOD_ID) => {
                let _code: [u8; 2] = take_array(&mut rest)?;
                Err(AmqpError::Refused(text(take_short(&mut rest)?).into()))
            }
            _ => Ok(Some(Incoming::Method(parse_class(payload).ok()?.1))),
        })
    }

    fn header(&mut self, payload: &[u8]) -> Option<()> {
        let (before, properties) = payload.split_at_checked(BEFORE_PROPERTIES)?;
        self.body_left = u64::from_be_bytes(*before.last_chunk()?);
        if let Some(message) = &mut self.message {
            message.properties = Properties::parse(properties)?;
        }
        Some(())
    }

    fn body(&mut self, payload: &[u8]) -> Option<()> {
        self.body_left = self.body_left.checked_sub(payload.len() as u64)?;
        if let Some(message) = &mut self.message {
            message.body.extend_from_slice(payload);
        }
        Some(())
    }
}

pub fn encode(frame: &AMQPFrame) -> Result<Vec<u8>, AmqpError> {
    let written = gen_frame(frame)(WriteContext::from(Vec::new()));
    written.map(|context| context.write).map_err(|_| AmqpError::NameTooLong)
}

/// How many bytes of properties the broker takes from a publisher.
pub fn room_for_properties(frame_max: usize) -> usize {
    frame_max - FRAME_OVERHEAD - BEFORE_PROPERTIES
}

/// A mandatory `basic.publish` of the message's routing key and body, with these properties.
pub fn put_publish(
    out: &mut Vec<u8>,
    (channel, frame_max): (u16, usize),
    exchange: &str,
    message: &Message,
    properties: &Properties,
) -> Result<(), AmqpError> {
    u8::try_from(exchange.len()).map_err(|_| AmqpError::NameTooLong)?;
    let mut put_frame = |type_: u8, payload: &[u8]| {
        out.push(type_);
        out.extend(channel.to_be_bytes());
        put_long(out, payload);
        out.push(FRAME_END);
    };
    let (class, unused, mandatory) = (basic::CLASS_ID.to_be_bytes(), [0, 0], 1);
    let mut method = [class, basic::Publish::METHOD_ID.to_be_bytes(), unused].concat();
    put_short(&mut method, exchange.as_bytes());
    put_short(&mut method, &message.routing_key);
    method.push(mandatory);
    put_frame(FRAME_METHOD, &method);

    let size = (message.body.len() as u64).to_be_bytes();
    put_frame(FRAME_HEADER, &[&class[..], &unused, &size, properties.encoded()].concat());
    message.body.chunks(frame_max - FRAME_OVERHEAD).for_each(|chunk| put_frame(FRAME_BODY, chunk));
    Ok(())
}
