//! The four kinds of object on a broker, in the management API's own shape.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Deserializer, Serialize, de::IgnoredAny};
use serde_json::Value;

use crate::api::ExchangeType;

/// Tells our exchanges and bindings from those that others made, with no record kept elsewhere.
pub(super) const MARK_ARGUMENT: &str = "x-retrytopology";
/// A binding that matches on headers may match on any argument, but never on its routing key.
const MARK_KEY: &str = "retrytopology";
const X_MATCH: &str = "x-match";
pub(super) const ALTERNATE_EXCHANGE: &str = "alternate-exchange";
pub(super) const DEAD_LETTER_EXCHANGE: &str = "dead-letter-exchange";
pub(super) const DEAD_LETTER_STRATEGY: &str = "dead-letter-strategy";
pub(super) const DELIVERY_LIMIT: &str = "delivery-limit";
pub(super) const OVERFLOW: &str = "overflow";
pub(super) const MESSAGE_TTL: &str = "message-ttl";
/// The header by which a `Republish` consumer picks the rung.
pub const RETRY_COUNT: &str = "x-retry-count";
pub const LAST_EXCHANGE: &str = "x-last-death-exchange";
pub const LAST_REASON: &str = "x-last-death-reason";

/// Arguments, or a policy's keys.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Table(BTreeMap<String, Value>);

impl Table {
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.0.get(key)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.iter().map(|(key, _)| key)
    }

    pub fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0.insert(key.into(), value.into());
        self
    }
}

impl From<BTreeMap<String, Value>> for Table {
    fn from(map: BTreeMap<String, Value>) -> Self {
        Self(map)
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // Erlang's empty table is also its empty list, and the broker writes either.
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Map(BTreeMap<String, Value>),
            Empty([IgnoredAny; 0]),
        }
        Ok(match Written::deserialize(deserializer)? {
            Written::Map(map) => map.into(),
            Written::Empty(_) => Self::default(),
        })
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", "))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Queue {
    pub name: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub arguments: Table,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Exchange {
    pub name: String,
    #[serde(rename = "type")]
    pub type_: String,
    pub durable: bool,
    pub auto_delete: bool,
    pub internal: bool,
    pub arguments: Table,
}

impl Exchange {
    /// An exchange that belongs to no one topology.
    pub(super) fn shared(name: &str, type_: ExchangeType) -> Self {
        Self {
            name: name.into(),
            type_: type_.to_string(),
            durable: true,
            auto_delete: false,
            internal: false,
            arguments: Table::default(),
        }
    }

    pub(super) fn ours(name: &str, type_: ExchangeType) -> Self {
        Self::shared(name, type_).with(MARK_ARGUMENT, true)
    }

    pub(super) fn internal(self) -> Self {
        Self { internal: true, ..self }
    }

    pub(super) fn with(self, key: &str, value: impl Into<Value>) -> Self {
        Self { arguments: self.arguments.with(key, value), ..self }
    }

    pub(super) fn is_marked(&self) -> bool {
        self.arguments.get(MARK_ARGUMENT).is_some()
    }

    pub fn alternate(&self) -> Option<&str> {
        self.arguments.text(ALTERNATE_EXCHANGE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Destination {
    Queue,
    Exchange,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Binding {
    pub source: String,
    pub destination: String,
    pub destination_type: Destination,
    pub routing_key: String,
    pub arguments: Table,
}

impl Binding {
    pub(super) fn by_key(source: &str, queue: &str, key: &str) -> Self {
        Self {
            source: source.into(),
            destination: queue.into(),
            destination_type: Destination::Queue,
            routing_key: key.into(),
            arguments: Table::default().with(MARK_ARGUMENT, true),
        }
    }

    /// `mode` is `all` or `any`.
    pub(super) fn by_headers(source: &str, queue: &str, mode: impl fmt::Display, headers: Table) -> Self {
        // The broker ignores `x-` headers unless it is told otherwise.
        let suffix = if headers.keys().any(|key| key.starts_with("x-")) { "-with-x" } else { "" };
        Self { arguments: headers.with(X_MATCH, format!("{mode}{suffix}")), ..Self::by_key(source, queue, MARK_KEY) }
    }

    /// The same, to the exchange that has the destination's name.
    pub(super) fn into_exchange(self) -> Self {
        Self { destination_type: Destination::Exchange, ..self }
    }

    pub(super) fn is_marked(&self) -> bool {
        self.arguments.get(MARK_ARGUMENT).is_some() || (self.routing_key == MARK_KEY && self.matches_headers())
    }

    pub(super) fn matches_headers(&self) -> bool {
        self.arguments.get(X_MATCH).is_some()
    }

    /// Which messages it takes, as in ` on "order.*"`. Empty if it has no key.
    pub fn condition(&self) -> String {
        match self.routing_key.as_str() {
            _ if self.matches_headers() => format!(" on {}", self.arguments),
            "" => String::new(),
            key => format!(" on {key:?}"),
        }
    }

    pub(super) fn same_ends(&self, other: &Self) -> bool {
        (&self.source, &self.destination, self.destination_type)
            == (&other.source, &other.destination, other.destination_type)
    }

    /// On a headers exchange, one message can match both unless each demands another value of some header.
    pub(super) fn may_match_same_headers(&self, other: &Self) -> bool {
        fn demands<'a>(binding: &'a Binding, header: &str) -> Option<&'a Value> {
            let mode = binding.arguments.text(X_MATCH).unwrap_or("all");
            let counts = header != X_MATCH && (mode.ends_with("-with-x") || !header.starts_with("x-"));
            binding.arguments.get(header).filter(|_| counts && mode.starts_with("all"))
        }
        !self
            .arguments
            .keys()
            .any(|header| demands(self, header).zip(demands(other, header)).is_some_and(|(a, b)| a != b))
    }

    /// Whether both take the same messages, wherever they send them.
    pub(super) fn same_filter(&self, other: &Self) -> bool {
        (&self.source, &self.routing_key, &self.arguments) == (&other.source, &other.routing_key, &other.arguments)
    }
}

impl fmt::Display for Binding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {:?} to {} {:?}{}", self.source, self.destination_type, self.destination, self.condition())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Policy {
    pub name: String,
    pub pattern: String,
    #[serde(rename = "apply-to")]
    pub apply_to: String,
    pub priority: serde_json::Number,
    pub definition: Table,
}

impl Policy {
    pub const PRIORITY: i64 = 1_000_000;

    pub(super) fn ours(name: String, pattern: String, apply_to: String, definition: Table) -> Self {
        Self { name, pattern, apply_to, priority: Self::PRIORITY.into(), definition }
    }

    /// The broker takes any number for a priority.
    pub(super) fn rank(&self) -> f64 {
        self.priority.as_f64().unwrap_or_default()
    }

    pub(super) fn rivals_ours(&self) -> bool {
        self.rank() >= Self::PRIORITY as f64
    }
}
