//! Predicts which policies the broker applies to a queue.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::{Policy, pattern::Pattern};
use crate::api::{QueueType, rules};

/// Longer patterns are not tried. Recent brokers take only 1,024 bytes.
const MAX_PATTERN_BYTES: usize = 4 << 10;
/// For all the patterns of one list. Parsed, they take about a hundred times as much.
const MAX_TOTAL_BYTES: usize = 32 << 10;
/// A usual pattern takes a few steps for each byte of a name that it matches, and about ten for any other.
const STEPS_PER_PATTERN: usize = 4_000;
const STEPS_PER_QUEUE: usize = 20_000;
/// For all the queues of one snapshot, so that many topologies cannot keep the operator's one thread for long.
const STEPS_IN_ALL: usize = 20_000_000;

#[derive(Debug)]
pub(super) struct Matcher {
    /// From the highest priority down.
    policies: Vec<(Option<Pattern>, Policy)>,
    steps_taken: AtomicUsize,
}

impl Matcher {
    pub fn ranked(policies: impl Iterator<Item = Policy>) -> Self {
        let mut policies: Vec<Policy> = policies.collect();
        policies.sort_by(|a, b| b.rank().total_cmp(&a.rank()));
        let mut room = MAX_TOTAL_BYTES;
        let mut parse = |text: &str| {
            room = room.checked_sub(text.len().max(1)).filter(|_| text.len() <= MAX_PATTERN_BYTES)?;
            Pattern::parse(text)
        };
        let policies = policies.into_iter().map(|policy| (parse(&policy.pattern), policy)).collect();
        Self { policies, steps_taken: AtomicUsize::new(0) }
    }

    pub fn all(&self) -> impl Iterator<Item = &Policy> {
        self.policies.iter().map(|(_, policy)| policy)
    }

    pub fn named(&self, name: &str) -> Option<&Policy> {
        self.all().find(|policy| policy.name == name)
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
        let mut steps_left = STEPS_PER_QUEUE.min(STEPS_IN_ALL.saturating_sub(self.steps_taken.load(Relaxed)));
        self.policies.iter().filter(move |(_, policy)| suits(policy)).map(move |(pattern, policy)| {
            let allowed = steps_left.min(STEPS_PER_PATTERN);
            let mut steps = allowed;
            let matches = pattern.as_ref().and_then(|pattern| pattern.matches(queue, &mut steps));
            steps_left -= allowed - steps;
            self.steps_taken.fetch_add(allowed - steps, Relaxed);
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
    fn the_queues_of_a_snapshot_share_one_limit() {
        let matcher = matcher(["^orders$".into()]);
        matcher.steps_taken.store(STEPS_IN_ALL - 30, Relaxed);
        assert_eq!(matcher.matching("orders", QueueType::Quorum).count(), 1);
        assert_eq!(counts(&matcher, "orders"), (0, 1));
    }

    #[test]
    fn many_costly_patterns_share_one_limit() {
        let (matching, undecided) = counts(&matcher(vec!["(a?){100}".into(); 100]), "orders");
        assert!(matching > 0 && undecided > 50 && matching + undecided == 100, "{matching}, {undecided}");
    }
}
