//! What the broker reports of one queue, and how far its counts can be believed.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, Visitor},
};
use serde_json::{Map, Value};

use super::Table;
use crate::api::or_default;

/// For what a queue's type or state leaves undefined, the broker writes null or an empty string.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, remote = "Self")]
pub struct QueueState {
    pub name: String,
    /// Empty for a queue that exists, but that the broker left out of its list.
    #[serde(rename = "type")]
    pub type_: String,
    pub durable: bool,
    pub auto_delete: bool,
    #[serde(deserialize_with = "or_default")]
    pub exclusive: bool,
    pub arguments: Table,
    pub policy: Option<String>,
    pub operator_policy: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub state: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub leader: Option<String>,
    #[serde(deserialize_with = "or_default")]
    pub messages: Option<u64>,
    #[serde(deserialize_with = "or_default")]
    pub messages_ready: Option<u64>,
    #[serde(deserialize_with = "or_default")]
    pub messages_unacknowledged: Option<u64>,
    /// Only with statistics.
    #[serde(deserialize_with = "or_default")]
    pub messages_dlx: Option<u64>,
    /// Only with statistics.
    #[serde(deserialize_with = "or_default")]
    pub consumers: Option<u64>,
    /// Only with statistics.
    #[serde(deserialize_with = "or_default")]
    pub message_bytes_ready: Option<u64>,
    /// Only with statistics.
    #[serde(deserialize_with = "or_default")]
    pub message_stats: Option<Traffic>,
}

/// Counters that only rise, until the broker starts them again.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Traffic {
    pub redeliver: u64,
    pub ack: u64,
}

fn is_running(state: &str) -> bool {
    matches!(state, "running" | "idle" | "flow" | "live")
}

/// The broker repeats fields, which a derived parser refuses. RabbitMQ 4.1 writes a quorum queue's `type` twice. It
/// and 3.13 give a queue without a majority two states, `minority` and `running`, of which the worse counts.
impl<'de> Deserialize<'de> for QueueState {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Fields;

        impl<'de> Visitor<'de> for Fields {
            type Value = QueueState;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a queue")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut written: M) -> Result<QueueState, M::Error> {
                let mut fields = Map::new();
                while let Some((key, value)) = written.next_entry::<String, Value>()? {
                    let earlier = fields.get(&key).and_then(Value::as_str);
                    if key != "state" || earlier.is_none_or(is_running) {
                        fields.insert(key, value);
                    }
                }
                QueueState::deserialize(fields).map_err(M::Error::custom)
            }
        }

        from.deserialize_map(Fields)
    }
}

impl QueueState {
    pub fn is_running(&self) -> bool {
        self.state.as_deref().is_some_and(is_running)
    }

    /// `None` is not zero. A queue without a leader reports zeros, so only a running one is believed.
    pub fn total(&self) -> Option<u64> {
        self.messages.filter(|_| self.is_running())
    }

    pub(super) fn looks_empty(&self) -> bool {
        self.total() == Some(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zero_is_believed_only_if_every_state_that_the_broker_gives_is_running() {
        let looks_empty = |states: &str| {
            let json = format!(r#"{{"name":"q",{states}"messages":0,"messages_ready":0,"messages_unacknowledged":0}}"#);
            serde_json::from_str::<QueueState>(&json).unwrap().looks_empty()
        };
        assert!(looks_empty(r#""state":"running","node":"rabbit@a","#));
        assert!(!looks_empty(r#""state":"minority","state":"running","#));
        assert!(!looks_empty(r#""state":"running","state":"minority","#));
        assert!(!looks_empty(r#""state":null,"#));
        assert!(!looks_empty(""));
    }

    #[test]
    fn any_field_may_be_repeated() {
        let json = r#"[{"name":"q","exclusive":null,"state":"running","type":"quorum","type":"quorum","name":"q"}]"#;
        let [queue]: [QueueState; 1] = serde_json::from_str(json).unwrap();
        assert_eq!((queue.name.as_str(), queue.type_.as_str(), queue.is_running()), ("q", "quorum", true));
    }
}
