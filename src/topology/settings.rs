//! Which setting is in force on a queue. An argument, a policy, an operator policy and the broker's default can each
//! give one, and the broker has a rule for each key.

use std::fmt;

use serde_json::Value;

use super::{
    ManagedQueue, Policy, Snapshot, Table, Version,
    objects::{DEAD_LETTER_EXCHANGE, DEAD_LETTER_STRATEGY, DELIVERY_LIMIT, OVERFLOW},
};
use crate::api::QueueType;

/// What RabbitMQ 4 gives a quorum queue that has no limit from anywhere else.
const DEFAULT_DELIVERY_LIMIT: i64 = 20;

pub(super) const LENGTH_LIMITS: [&str; 2] = ["max-length", "max-length-bytes"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Argument,
    Policy(String),
    OperatorPolicy(String),
    Default,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// As a policy names it, without the `x-` of an argument.
    pub key: String,
    pub value: Value,
    pub origin: Origin,
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, value, origin } = self;
        match origin {
            Origin::Argument => write!(f, "the argument x-{key}={value}"),
            Origin::Policy(name) => write!(f, "{key}={value} from policy {name:?}"),
            Origin::OperatorPolicy(name) => write!(f, "{key}={value} from operator policy {name:?}"),
            Origin::Default => write!(f, "the broker's default {key}={value}"),
        }
    }
}

/// Everything that has a say in one queue's settings.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub version: Version,
    pub type_: QueueType,
    pub arguments: Option<&'a Table>,
    pub policy: Option<&'a Policy>,
    pub operator_policy: Option<&'a Policy>,
}

impl Snapshot {
    /// What is in force on the queue now. A queue that does not exist has no settings.
    pub fn settings(&self, queue: &str) -> Settings<'_> {
        let state = self.queue(queue);
        let is_quorum = state.is_some_and(|state| state.type_ == "quorum");
        let type_ = if is_quorum { QueueType::Quorum } else { QueueType::Classic };
        Settings {
            version: self.version,
            type_,
            arguments: state.map(|state| &state.arguments),
            policy: self.policy_of(queue),
            operator_policy: state.and_then(|_| self.operator_policy_for(queue, type_)),
        }
    }

    /// What would be in force on the queue under our policy.
    pub(super) fn planned_settings<'a>(&'a self, managed: &'a ManagedQueue) -> Settings<'a> {
        let name = &managed.queue.name;
        Settings {
            version: self.version,
            type_: managed.type_,
            arguments: Some(self.queue(name).map_or(&managed.queue.arguments, |queue| &queue.arguments)),
            policy: Some(&managed.policy),
            operator_policy: self.operator_policy_for(name, managed.type_),
        }
    }
}

impl Settings<'_> {
    pub fn get(&self, key: &str) -> Option<Setting> {
        let setting = |value: &Value, origin| Setting { key: key.into(), value: value.clone(), origin };
        let of_policy = |policy: Option<&Policy>, origin: fn(String) -> Origin| {
            policy.and_then(|policy| Some(setting(policy.definition.get(key)?, origin(policy.name.clone()))))
        };
        let by_policies =
            stronger(of_policy(self.policy, Origin::Policy), of_policy(self.operator_policy, Origin::OperatorPolicy));
        let argument = self.arguments.and_then(|arguments| arguments.get(&format!("x-{key}")));
        let argument = argument.map(|value| setting(value, Origin::Argument));

        let is_quorum = self.type_ == QueueType::Quorum;
        let policies_win = key == "delayed-retry-type" || (key == OVERFLOW && is_quorum);
        let given = if policies_win { by_policies.or(argument) } else { stronger(by_policies, argument) };
        given.or_else(|| match key {
            OVERFLOW => Some(setting(&"drop-head".into(), Origin::Default)),
            DELIVERY_LIMIT if is_quorum && self.version >= Version::DEFAULT_DELIVERY_LIMIT => {
                Some(setting(&DEFAULT_DELIVERY_LIMIT.into(), Origin::Default))
            }
            _ => None,
        })
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.value.as_str().map(String::from)
    }

    /// `None` also for a negative number, which means no limit.
    pub fn number(&self, key: &str) -> Option<u64> {
        self.get(key)?.value.as_u64()
    }

    /// How often a message can be put back before the queue gives it up. `None` if there is no limit.
    pub fn delivery_limit(&self) -> Option<u64> {
        self.number(DELIVERY_LIMIT).filter(|_| self.type_ == QueueType::Quorum)
    }

    pub fn length_limits(&self) -> impl Iterator<Item = Setting> {
        LENGTH_LIMITS.into_iter().filter_map(|key| self.get(key))
    }

    /// Whether the queue keeps each dead letter until another queue has confirmed it.
    pub fn is_at_least_once(&self) -> bool {
        self.type_ == QueueType::Quorum
            && self.get(DEAD_LETTER_EXCHANGE).is_some()
            && self.text(DEAD_LETTER_STRATEGY).as_deref() == Some("at-least-once")
            && self.text(OVERFLOW).as_deref() == Some("reject-publish")
    }

    /// Which returned messages the broker itself delays: `all`, `failed` or `returned`.
    pub fn delayed_retry(&self) -> Option<Setting> {
        let is_possible = self.type_ == QueueType::Quorum && self.version >= Version::UNCOUNTED_NACKS;
        let has_delay = self.number("delayed-retry-min").is_some_and(|delay| delay > 0);
        self.get("delayed-retry-type").filter(|type_| is_possible && has_delay && type_.value != "disabled")
    }

    pub fn has_single_active_consumer(&self) -> bool {
        self.arguments.and_then(|arguments| arguments.get("x-single-active-consumer")).is_some_and(|on| on == true)
    }
}

/// Of two numbers the smaller wins, and a negative one means no limit. Otherwise `second` wins. Where the two agree,
/// `first` is named, as the other changes nothing.
fn stronger(first: Option<Setting>, second: Option<Setting>) -> Option<Setting> {
    let (Some(a), Some(b)) = (&first, &second) else { return first.or(second) };
    let limit = |setting: &Setting| setting.value.as_u64().unwrap_or(u64::MAX);
    let first_wins = if a.value.is_number() && b.value.is_number() { limit(a) <= limit(b) } else { a.value == b.value };
    if first_wins { first } else { second }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Who sets the key, given an argument's, a policy's and an operator policy's value.
    fn winner(type_: QueueType, key: &str, values: Value) -> String {
        let table = |key: &str, value: &Value| match value {
            Value::Null => Table::default(),
            value => Table::default().with(key, value.clone()),
        };
        let policy = |value| Policy {
            name: "p".into(),
            pattern: String::new(),
            apply_to: "all".into(),
            priority: 0.into(),
            definition: table(key, value),
        };
        let (arguments, ordinary, operators) =
            (table(&format!("x-{key}"), &values[0]), policy(&values[1]), policy(&values[2]));
        let settings = Settings {
            version: Version(4, 3, 1),
            type_,
            arguments: Some(&arguments),
            policy: Some(&ordinary),
            operator_policy: Some(&operators),
        };
        settings.get(key).map(|setting| setting.to_string()).unwrap_or_default()
    }

    #[test]
    fn each_key_is_settled_by_the_brokers_rule_for_it() {
        use QueueType::{Classic, Quorum};
        let cases = [
            (Quorum, "message-ttl", json!([5, 9, 7]), "the argument x-message-ttl=5"),
            (Quorum, "message-ttl", json!([9, 9, 9]), "message-ttl=9 from policy \"p\""),
            (Quorum, "delivery-limit", json!([-1, 9, 7]), "delivery-limit=7 from operator policy \"p\""),
            (Quorum, "delivery-limit", json!([null, -1, null]), "delivery-limit=-1 from policy \"p\""),
            (Quorum, "delivery-limit", json!([]), "the broker's default delivery-limit=20"),
            (Classic, "delivery-limit", json!([]), ""),
            (Quorum, "dead-letter-exchange", json!(["a", "b"]), "the argument x-dead-letter-exchange=\"a\""),
            (Quorum, "overflow", json!(["a", "b"]), "overflow=\"b\" from policy \"p\""),
            (Quorum, "overflow", json!(["a", "b", "c"]), "overflow=\"c\" from operator policy \"p\""),
            (Classic, "overflow", json!(["a", "b", "c"]), "the argument x-overflow=\"a\""),
            (Quorum, "delayed-retry-type", json!(["all", "failed"]), "delayed-retry-type=\"failed\" from policy \"p\""),
        ];
        for (type_, key, values, expected) in cases {
            assert_eq!(winner(type_, key, values), expected);
        }
    }
}
