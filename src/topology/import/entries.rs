//! The objects of a definitions file, with the defaults that the broker gives to fields that are left out.

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Number, Value, value::RawValue};

use crate::topology::{Binding, BindingState, Destination, Exchange, Policy, QueueState, Table};

/// The broker refuses any other value for these, as arguments and in policies.
const WHOLE_NUMBERS: [&str; 6] =
    ["message-ttl", "max-length", "max-length-bytes", "delivery-limit", "expires", "max-priority"];

/// A limit such as `"5000"` must not pass for no limit.
fn checked_table<'de, D: Deserializer<'de>>(from: D) -> Result<Table, D::Error> {
    let table = Option::<Table>::deserialize(from)?.unwrap_or_default();
    let is_wrong =
        |(key, value): &(&str, &Value)| WHOLE_NUMBERS.contains(&key.trim_start_matches("x-")) && !value.is_i64();
    if let Some((key, value)) = table.iter().find(is_wrong) {
        return Err(Error::custom(format!("{key} is {value}, but RabbitMQ takes only a whole number, such as 5000")));
    }
    Ok(table)
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a name")]
pub(super) struct QueueEntry {
    pub vhost: Option<String>,
    pub name: String,
    #[serde(rename = "type")]
    type_: Option<String>,
    durable: Option<bool>,
    auto_delete: Option<bool>,
    #[serde(default, deserialize_with = "checked_table")]
    arguments: Table,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a name and a type")]
pub(super) struct ExchangeEntry {
    pub vhost: Option<String>,
    name: String,
    #[serde(rename = "type")]
    type_: String,
    durable: Option<bool>,
    auto_delete: Option<bool>,
    internal: Option<bool>,
    arguments: Option<Table>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a source and a destination")]
pub(super) struct BindingEntry {
    pub vhost: Option<String>,
    pub source: String,
    destination: String,
    destination_type: Destination,
    routing_key: Option<String>,
    arguments: Option<Table>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a pattern and a definition")]
pub(super) struct PolicyEntry {
    pub vhost: Option<String>,
    name: String,
    pattern: String,
    #[serde(rename = "apply-to")]
    apply_to: Option<String>,
    priority: Option<Number>,
    #[serde(deserialize_with = "checked_table")]
    definition: Table,
}

/// An operator policy is one of these.
#[derive(Deserialize)]
pub(super) struct Parameter {
    pub vhost: Option<String>,
    component: Option<String>,
    name: Option<String>,
    value: Option<Box<RawValue>>,
}

impl QueueEntry {
    pub fn state(self, default_type: &str) -> QueueState {
        let arguments = self.arguments;
        let type_ = arguments.text("x-queue-type").or(self.type_.as_deref()).unwrap_or(default_type);
        QueueState {
            // Some exports give the module, as in `rabbit_quorum_queue`.
            type_: type_.trim_start_matches("rabbit_").trim_end_matches("_queue").into(),
            name: self.name,
            durable: self.durable.unwrap_or(true),
            auto_delete: self.auto_delete.unwrap_or_default(),
            state: Some("running".into()),
            arguments,
            ..QueueState::default()
        }
    }
}

impl From<ExchangeEntry> for Exchange {
    fn from(entry: ExchangeEntry) -> Self {
        Self {
            name: entry.name,
            type_: entry.type_,
            durable: entry.durable.unwrap_or(true),
            auto_delete: entry.auto_delete.unwrap_or_default(),
            internal: entry.internal.unwrap_or_default(),
            arguments: entry.arguments.unwrap_or_default(),
        }
    }
}

impl From<BindingEntry> for BindingState {
    fn from(BindingEntry { source, destination, destination_type, routing_key, arguments, .. }: BindingEntry) -> Self {
        let (routing_key, arguments) = (routing_key.unwrap_or_default(), arguments.unwrap_or_default());
        let binding = Binding { source, destination, destination_type, routing_key, arguments };
        Self { binding, properties_key: String::new() }
    }
}

impl From<PolicyEntry> for Policy {
    fn from(PolicyEntry { name, pattern, apply_to, priority, definition, .. }: PolicyEntry) -> Self {
        let (apply_to, priority) = (apply_to.unwrap_or_else(|| "all".into()), priority.unwrap_or_else(|| 0.into()));
        Self { name, pattern, apply_to, priority, definition }
    }
}

impl Parameter {
    /// `None` for any other parameter. Fails with what to tell the user.
    pub fn operator_policy(self) -> Option<Result<Policy, String>> {
        self.component.filter(|component| component == "operator_policy")?;
        let name = self.name.unwrap_or_default();
        let entry =
            serde_json::from_str(self.value.as_deref().map_or("", RawValue::get)).ok().and_then(|mut fields| {
                Map::insert(&mut fields, "name".into(), name.as_str().into());
                PolicyEntry::deserialize(fields).ok()
            });
        let fault = || format!("the value of operator policy {name:?} must have a pattern and a valid definition");
        Some(entry.map(Policy::from).ok_or_else(fault))
    }
}
