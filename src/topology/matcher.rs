//! Predicts which policies the broker applies to a queue.

use super::{Policy, pattern::Pattern};
use crate::api::{QueueType, rules};

/// Longer patterns are not tried. Recent brokers take only 1,024 bytes.
const MAX_PATTERN_BYTES: usize = 4 << 10;
/// For all the patterns of one list. Parsed, they take about a hundred times as much.
const MAX_TOTAL_BYTES: usize = 32 << 10;
/// A usual pattern takes a few steps for each byte of a name that it matches, and about ten for any other.
const STEPS_PER_PATTERN: usize = 4_000;
const STEPS_PER_QUEUE: usize = 20_000;

/// Policies, from the highest priority down.
#[derive(Debug)]
pub(super) struct Matcher(Vec<(Option<Pattern>, Policy)>);

impl Matcher {
    pub fn ranked(policies: impl Iterator<Item = Policy>) -> Self {
        let mut policies: Vec<Policy> = policies.collect();
        policies.sort_by(|a, b| b.rank().total_cmp(&a.rank()));
        let mut room = MAX_TOTAL_BYTES;
        let mut parse = |text: &str| {
            room = room.checked_sub(text.len().max(1)).filter(|_| text.len() <= MAX_PATTERN_BYTES)?;
            Pattern::parse(text)
        };
        Self(policies.into_iter().map(|policy| (parse(&policy.pattern), policy)).collect())
    }

    pub fn named(&self, name: &str) -> Option<&Policy> {
        self.0.iter().map(|(_, policy)| policy).find(|policy| policy.name == name)
    }

    pub fn matching<'a>(&'a self, queue: &str, type_: QueueType) -> impl Iterator<Item = &'a Policy> {
        self.verdicts(queue, type_).filter(|(_, matches)| *matches == Some(true)).map(|(policy, _)| policy)
    }

    /// The policies that may or may not match, as their patterns are beyond us, and that no certain match outranks.
    pub fn undecided<'a>(&'a self, queue: &str, type_: QueueType) -> impl Iterator<Item = &'a Policy> {
        let mut highest_match = f64::NEG_INFINITY;
        self.verdicts(queue, type_).filter_map(move |(policy, matches)| {
            if matches == Some(true) {
                highest_match = highest_match.max(policy.rank());
            }
            (matches.is_none() && policy.rank() >= highest_match).then_some(policy)
        })
    }

    fn verdicts<'a>(&'a self, queue: &str, type_: QueueType) -> impl Iterator<Item = (&'a Policy, Option<bool>)> {
        let (own_kind, unsupported) = (format!("{type_}_queues"), rules::unsupported_keys(type_));
        let suits = move |Policy { apply_to, definition, .. }: &Policy| {
            ["all", "queues", &own_kind].contains(&apply_to.as_str())
                && unsupported.iter().all(|key| definition.get(key).is_none())
        };
        let mut steps_left = STEPS_PER_QUEUE;
        self.0.iter().filter(move |(_, policy)| suits(policy)).map(move |(pattern, policy)| {
            let mut steps = steps_left.min(STEPS_PER_PATTERN);
            steps_left -= steps;
            let matches = pattern.as_ref().and_then(|pattern| pattern.matches(queue, &mut steps));
            steps_left += steps;
            (policy, matches)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matcher(patterns: impl IntoIterator<Item = String>) -> Matcher {
        Matcher::ranked(patterns.into_iter().map(|pattern| Policy {
            name: pattern.clone(),
            pattern,
            apply_to: "all".into(),
            priority: 0.into(),
            definition: Default::default(),
        }))
    }

    fn counts(matcher: &Matcher, queue: &str) -> (usize, usize) {
        (matcher.matching(queue, QueueType::Quorum).count(), matcher.undecided(queue, QueueType::Quorum).count())
    }

    #[test]
    fn a_policy_for_each_of_a_thousand_teams_is_decided() {
        let teams = matcher((0..1_000).map(|team| format!(r"^team{team}\.[\w.]{{1,240}}$")));
        assert_eq!(counts(&teams, &format!("team999.{}", "a".repeat(230))), (1, 0));
    }

    #[test]
    fn a_pattern_past_a_limit_is_undecided_and_the_next_is_still_tried() {
        for pattern in ["a?".repeat(MAX_PATTERN_BYTES), "((a?){999}){999}".into()] {
            assert_eq!(counts(&matcher([pattern, "^orders$".into()]), "orders"), (1, 1));
        }
    }

    #[test]
    fn many_costly_patterns_share_one_limit() {
        let (matching, undecided) = counts(&matcher(vec!["(a?){100}".into(); 100]), "orders");
        assert!(matching > 0 && undecided > 50 && matching + undecided == 100, "{matching}, {undecided}");
    }
}
