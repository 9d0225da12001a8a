//! A small AMQP 0-9-1 client.
//!
//! Other clients decode each message as it arrives, and drop the connection over one that they cannot: a routing key
//! that is not UTF-8, deeply nested headers, or headers that the broker has grown past the frame size. Such messages
//! are the ones that get parked. This client has `amq-protocol` read and write methods, and keeps messages as bytes.

mod address;
mod client;
mod connection;
mod error;
mod frames;
mod message;
mod properties;
mod table;

pub use address::Address;
pub use client::{Amqp, Count};
pub(super) use connection::Connection;
pub use error::AmqpError;
pub(super) use frames::Incoming;
pub(super) use message::Receipt;
pub use message::{Message, text};
pub use properties::{Properties, Property};
pub use table::{Field, Table};
