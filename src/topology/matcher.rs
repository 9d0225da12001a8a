//! Predicts which queues the broker applies a policy to.

use fancy_regex::Regex;

use super::Policy;
use crate::api::{QueueType, rules};

#[derive(Debug)]
pub(super) struct Matcher {
    pub policy: Policy,
    /// `None` for PCRE that cannot be read here, which leaves the broker's own report.
    pattern: Option<Regex>,
}

impl Matcher {
    pub fn ranked(policies: impl Iterator<Item = Policy>) -> Vec<Self> {
        let mut all: Vec<_> =
            policies.map(|policy| Self { pattern: Regex::new(&policy.pattern).ok(), policy }).collect();
        all.sort_by(|a, b| b.policy.rank().total_cmp(&a.policy.rank()));
        all
    }

    pub fn matches(&self, queue: &str, type_: QueueType) -> bool {
        let Policy { apply_to, definition, .. } = &self.policy;
        (apply_to == "all" || apply_to == "queues" || *apply_to == format!("{type_}_queues"))
            && self.pattern.as_ref().is_some_and(|pattern| pattern.is_match(queue).unwrap_or(true))
            && rules::unsupported_keys(type_).iter().all(|key| definition.get(key).is_none())
    }
}
