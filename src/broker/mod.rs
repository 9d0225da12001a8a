//! The RabbitMQ management HTTP API.

mod apply;
mod client;
mod endpoint;
mod failures;
mod lists;
mod messages;
mod observe;
mod replies;
mod shared;
mod tls;
mod transport;
mod turns;

pub use client::{Broker, Outcome, Supervisor, Unsupervised};
pub use endpoint::{Endpoint, EndpointParts};
pub use failures::BrokerError;
pub use observe::Facts;
pub use shared::Shared;
pub use tls::{TlsParts, install_crypto};
