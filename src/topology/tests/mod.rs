//! Tests of the pure pipeline, on a model of the broker.

mod messages;
pub mod model;
mod operator;

mod accidents;
mod migration;
mod nacks;
mod obstacles;
mod properties;
mod removal;
mod routes;
mod stuck;

use serde_json::{Value, json};

use self::model::Model;
use super::{Owner, Policy, QueueState, Table, Topology, validate};

pub fn topology(mut spec: Value) -> Topology {
    spec["connection"] = json!({"secretRef": {"name": "rabbitmq"}});
    validate("orders", &serde_json::from_value(spec).unwrap()).unwrap()
}

pub fn owner(name: &str) -> Owner {
    Owner { namespace: "shop".into(), name: name.into() }
}

fn built(spec: Value) -> (Model, Topology) {
    let topology = topology(spec);
    (properties::built(&topology), topology)
}

fn table(mut entries: Value) -> Table {
    entries.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    serde_json::from_value(entries).unwrap()
}

fn policy(pattern: &str, priority: i64, definition: Value) -> Policy {
    Policy {
        name: "theirs".into(),
        pattern: pattern.into(),
        apply_to: "all".into(),
        priority: priority.into(),
        definition: table(definition),
    }
}

fn state<'a>(model: &'a mut Model, queue: &str) -> &'a mut QueueState {
    model.listing.queues.iter_mut().find(|state| state.name == queue).unwrap()
}
