//! What someone else's queue needs before messages are taken from it.
//!
//! Whatever is taken may have to be put back, by us or by the broker if we are killed. A quorum queue then gives up
//! each message that is past its delivery limit. On RabbitMQ 4.3 a poison message is past it on arrival.

use super::{
    Names, Origin, Policy, Setting, Settings, Snapshot,
    names::exact_pattern,
    objects::{DEAD_LETTER_EXCHANGE, DEAD_LETTER_STRATEGY, DELIVERY_LIMIT, OVERFLOW},
};
use crate::api::rules::MAX_DELIVERY_LIMIT;

#[derive(Debug, Default, PartialEq)]
pub struct Guard {
    /// To put on the queue first. Only one policy applies, so it repeats the keys of the one in force.
    pub policy: Option<Policy>,
    /// A limit that no policy can raise. A message that passes it is dead-lettered, at least once.
    pub limit: Option<Setting>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "no message was taken, as queue {queue:?} drops any that is put back too often, under {limit}, and {obstacle} \
     keeps it from dead-lettering them safely; {advice}"
)]
pub struct Unguardable {
    queue: String,
    limit: String,
    obstacle: String,
    advice: &'static str,
}

impl Guard {
    pub fn policy_name(queue: &str) -> String {
        format!("retrytopology-move.{queue}")
    }

    /// `names` are those of the topology that the messages are going to.
    pub fn of(queue: &str, names: &Names, snapshot: &Snapshot) -> Result<Self, Unguardable> {
        Self::under(snapshot.settings(queue), queue, names)
    }

    fn under(now: Settings, queue: &str, names: &Names) -> Result<Self, Unguardable> {
        let limit_under = |settings: Settings| {
            let is_reachable = settings.delivery_limit().is_some_and(|limit| limit < MAX_DELIVERY_LIMIT as u64);
            settings.get(DELIVERY_LIMIT).filter(|_| is_reachable)
        };
        let Some(limit) = limit_under(now) else { return Ok(Self::default()) };
        let refusal = |limit: &Setting, obstacle: String, advice| {
            Err(Unguardable { queue: queue.into(), limit: limit.to_string(), obstacle, advice })
        };
        // The operator would stall on a policy above its own.
        let is_operators = |name: &str| name.starts_with("retrytopology") && name != Self::policy_name(queue);
        if let Some(ours) = now.policy.filter(|policy| is_operators(&policy.name)) {
            if now.is_at_least_once() {
                return Ok(Self { policy: None, limit: Some(limit) });
            }
            return refusal(&limit, format!("policy {:?}", ours.name), "run this again once its topology is Ready");
        }

        let mut policy = Policy {
            name: Self::policy_name(queue),
            pattern: exact_pattern(queue),
            apply_to: "quorum_queues".into(),
            priority: now.policy.map_or(0, |policy| (policy.rank() as i64).saturating_add(1)).into(),
            definition: now.policy.map(|policy| policy.definition.clone()).unwrap_or_default(),
        };
        policy.definition = policy.definition.with(DELIVERY_LIMIT, MAX_DELIVERY_LIMIT);
        let Some(limit) = limit_under(Settings { policy: Some(&policy), ..now }) else {
            return Ok(Self { policy: Some(policy), limit: None });
        };
        if now.is_at_least_once() {
            return Ok(Self { policy: None, limit: now.get(DELIVERY_LIMIT) });
        }

        if now.get(DEAD_LETTER_EXCHANGE).is_none() {
            policy.definition = policy.definition.with(DEAD_LETTER_EXCHANGE, names.park());
        }
        let needed = [(DEAD_LETTER_STRATEGY, "at-least-once"), (OVERFLOW, "reject-publish")];
        policy.definition = needed.iter().fold(policy.definition, |keys, (key, value)| keys.with(key, *value));
        let guarded = Settings { policy: Some(&policy), ..now };
        let overruling =
            needed.iter().find_map(|(key, value)| guarded.get(key).filter(|setting| setting.value != *value));
        let Some(overruling) = overruling else { return Ok(Self { policy: Some(policy), limit: Some(limit) }) };
        let advice = if limit.origin == Origin::Argument && overruling.origin == Origin::Argument {
            "a queue's arguments cannot be changed, so have its own consumers drain it"
        } else {
            "take the key out of that operator policy, and run this again"
        };
        refusal(&limit, overruling.to_string(), advice)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::{api::QueueType, topology::Version};

    /// The guard's priority and keys, given the queue's arguments and the keys of its policy and operator policy.
    fn guard(version: Version, [arguments, policy, operators]: [Value; 3]) -> Result<Value, String> {
        let policy_of = |keys: Value| {
            let policy = json!({"name": "p", "pattern": "", "apply-to": "all", "priority": 7.5, "definition": keys});
            serde_json::from_value::<Policy>(policy).ok()
        };
        let (arguments, policy, operators) =
            (serde_json::from_value(arguments).ok(), policy_of(policy), policy_of(operators));
        let settings = Settings {
            version,
            type_: QueueType::Quorum,
            arguments: arguments.as_ref(),
            policy: policy.as_ref(),
            operator_policy: operators.as_ref(),
        };
        let names = Names { queue: "orders".into(), parked: "orders.parked".into() };
        let guard = Guard::under(settings, "old", &names).map_err(|error| error.to_string())?;
        Ok(json!(guard.policy.map(|policy| json!([policy.priority, policy.definition]))))
    }

    const NONE: Value = Value::Null;
    const NEW: Version = Version(4, 3, 1);

    #[test]
    fn a_limit_is_raised_above_the_policy_in_force_whose_other_keys_stay() {
        assert_eq!(guard(Version::OLDEST, [NONE; 3]), Ok(NONE));
        assert_eq!(guard(NEW, [json!({"x-delivery-limit": -1}), NONE, NONE]), Ok(NONE));
        assert_eq!(guard(NEW, [NONE; 3]), Ok(json!([0, {"delivery-limit": MAX_DELIVERY_LIMIT}])));
        assert_eq!(
            guard(NEW, [NONE, json!({"delivery-limit": 3, "max-length": 9}), NONE]),
            Ok(json!([8, {"delivery-limit": MAX_DELIVERY_LIMIT, "max-length": 9}]))
        );
    }

    #[test]
    fn past_a_limit_that_cannot_be_raised_messages_are_dead_lettered_or_the_queue_is_refused() {
        let limit = json!({"x-delivery-limit": 1});
        let keys = guard(NEW, [limit.clone(), NONE, NONE]).unwrap()[1].clone();
        assert!(keys[DEAD_LETTER_EXCHANGE] == "orders.park" && keys[DEAD_LETTER_STRATEGY] == "at-least-once", "{keys}");
        assert_eq!(guard(NEW, [limit.clone(), keys, NONE]), Ok(NONE));

        let own = json!({"dead-letter-exchange": "theirs"});
        assert_eq!(guard(NEW, [NONE, own, json!({"delivery-limit": 5})]).unwrap()[1][DEAD_LETTER_EXCHANGE], "theirs");

        let refusal = guard(NEW, [limit, NONE, json!({"overflow": "drop-head"})]).unwrap_err();
        assert!(refusal.contains("x-delivery-limit=1") && refusal.contains("operator policy \"p\""), "{refusal}");
    }
}
