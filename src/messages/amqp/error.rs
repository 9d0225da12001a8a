//! What can go wrong between us and the broker.

#[derive(Debug, thiserror::Error)]
pub enum AmqpError {
    #[error("the Secret's amqpUri must be a URL such as amqp://rabbitmq:5672 or amqps://rabbitmq:5671")]
    InvalidUri,
    #[error("{0}")]
    InvalidTls(String),
    #[error("could not connect over AMQP to {address}; the Secret's key amqpUri sets that address")]
    Connect { address: String, source: Box<Self> },
    #[error("the connection to the broker failed: {0}")]
    Io(std::io::Error),
    #[error("the broker did not answer for a minute; it may have a memory or disk alarm")]
    Silent,
    /// It closed a channel or the connection, and gave this reason.
    #[error("the broker answered: {0}")]
    Refused(String),
    #[error("the broker cancelled the read, as it does when the queue is deleted or its consumer timeout passes")]
    ConsumerCancelled,
    #[error("the server does not speak AMQP 0-9-1")]
    Protocol,
    #[error("a name is longer than the 255 bytes that AMQP allows")]
    NameTooLong,
}
