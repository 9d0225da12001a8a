//! Tests of the inference, on definitions files that they put together.

mod files;
mod properties;
mod queues;
mod retries;

use serde_json::{Value, json};

use super::{Draft, Import, ImportError, Vhost, import, read_definitions};
use crate::api::ConnectionSpec;

#[derive(Clone, Debug)]
struct Shape(Value);

impl Shape {
    /// With the topic exchange `shop`.
    fn new() -> Self {
        let empty = json!({"rabbit_version": "4.2.5", "queues": [], "exchanges": [], "bindings": [], "policies": []});
        Self(empty).exchange("shop", "topic")
    }

    fn add(mut self, section: &str, object: Value) -> Self {
        self.0[section].as_array_mut().unwrap().push(object);
        self
    }

    fn version(mut self, version: Option<&str>) -> Self {
        self.0["rabbit_version"] = json!(version);
        self
    }

    fn exchange(self, name: &str, type_: &str) -> Self {
        self.add("exchanges", json!({"name": name, "type": type_}))
    }

    fn queue(self, name: &str, arguments: Value) -> Self {
        self.add("queues", json!({"name": name, "vhost": "/", "arguments": arguments}))
    }

    /// Binds the latest queue.
    fn bound(self, exchange: &str, key: &str) -> Self {
        self.bound_with(exchange, key, json!({}))
    }

    fn bound_with(self, exchange: &str, key: &str, arguments: Value) -> Self {
        let queue = &self.0["queues"].as_array().unwrap().last().unwrap()["name"];
        let binding = json!({
            "source": exchange, "destination": queue, "destination_type": "queue", "routing_key": key,
            "arguments": arguments,
        });
        self.add("bindings", binding)
    }

    fn policy(self, pattern: &str, definition: Value) -> Self {
        self.add("policies", json!({"name": pattern, "pattern": pattern, "definition": definition}))
    }

    fn vhost(&self) -> Vhost {
        read_definitions(&self.0.to_string(), None, None).unwrap()
    }

    fn import(&self, queues: &[&str]) -> Result<Import, ImportError> {
        import(&self.vhost(), &connection(), &queues.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    fn work_queues(&self) -> Vec<String> {
        self.import(&[]).unwrap().resources.iter().map(|draft| draft.names().queue).collect()
    }

    /// What an import of the whole vhost makes of this queue.
    fn resource(&self, queue: &str) -> Draft {
        self.import(&[]).unwrap().resources.into_iter().find(|draft| draft.names().queue == queue).unwrap()
    }
}

fn connection() -> ConnectionSpec {
    serde_json::from_value(json!({"secretRef": {"name": "rabbitmq"}})).unwrap()
}

/// A queue's arguments.
fn dies_to(exchange: &str, key: Option<&str>, ttl: Option<u64>) -> Value {
    let mut all = json!({"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": key, "x-message-ttl": ttl});
    all.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    all
}

#[track_caller]
fn assert_noted(notes: &[String], text: &str) {
    assert!(notes.iter().any(|note| note.contains(text)), "{text} in {notes:#?}");
}
