//! Policies that take over when one of ours is deleted, so that no message is dropped before the repair.

use std::collections::BTreeMap;

use super::{
    Names, Policy, Table,
    names::{escaped, exact_pattern},
    objects::{ALTERNATE_EXCHANGE, DEAD_LETTER_EXCHANGE, DEAD_LETTER_STRATEGY, DELIVERY_LIMIT, OVERFLOW},
};
use crate::api::rules::MAX_DELIVERY_LIMIT;

/// A quorum queue holds a dead letter whose exchange does not exist. Nobody can declare a name that starts with
/// `amq.`, so no binding or alternate exchange can ever lead one away.
pub(super) const NO_EXCHANGE: &str = "amq.retrytopology.hold";

/// Has these quorum queues of the topology hold their dead letters.
pub(super) fn hold<'a>(names: &Names, queues: impl IntoIterator<Item = &'a str>) -> Policy {
    let definition = Table::default()
        .with(DEAD_LETTER_EXCHANGE, NO_EXCHANGE)
        .with(DEAD_LETTER_STRATEGY, "at-least-once")
        .with(DELIVERY_LIMIT, MAX_DELIVERY_LIMIT)
        .with(OVERFLOW, "reject-publish");
    fallback(names.hold_policy(), pattern(names, queues), "quorum_queues", definition)
}

/// A classic work queue cannot hold a dead letter, so it parks it.
pub(super) fn park(names: &Names) -> Policy {
    let definition = Table::default().with(DEAD_LETTER_EXCHANGE, names.park()).with(OVERFLOW, "reject-publish");
    fallback(names.park_policy(), exact_pattern(&names.queue), "classic_queues", definition)
}

/// While the parking queue is missing, this sends a classic work queue's dead letters to the first wait queue.
pub(super) fn wait_in_place_of_parking(names: &Names) -> Policy {
    let (park, definition) = (names.park(), Table::default().with(ALTERNATE_EXCHANGE, names.first()));
    fallback(Names::exchange_policy(&park), exact_pattern(&park), "exchanges", definition)
}

fn fallback(name: String, pattern: String, apply_to: &str, definition: Table) -> Policy {
    Policy { name, pattern, apply_to: apply_to.into(), priority: (Policy::PRIORITY - 1).into(), definition }
}

/// Matches these queues and no other, as a queue that only has a wait queue's name may be anybody's.
/// The broker takes 1,024 bytes, so the work queue's name comes once, and the steps are grouped by tens.
fn pattern<'a>(names: &Names, queues: impl IntoIterator<Item = &'a str>) -> String {
    let (mut suffixes, mut others, mut digits_by_ten) = (Vec::new(), Vec::new(), BTreeMap::<usize, String>::new());
    for queue in queues {
        match (names.wait_rung(queue), queue.strip_prefix(&names.queue)) {
            (Some(step), _) => *digits_by_ten.entry(step / 10).or_default() += &(step % 10).to_string(),
            (None, Some(suffix)) => suffixes.push(escaped(suffix)),
            (None, None) => others.push(escaped(queue)),
        }
    }
    let steps = digits_by_ten.iter().map(|(ten, digits)| match ten {
        0 => format!("[{digits}]"),
        _ => format!("{ten}[{digits}]"),
    });
    let steps: Vec<String> = steps.collect();
    if !steps.is_empty() {
        suffixes.push(format!(r"\.wait\.({})", steps.join("|")));
    }
    if !suffixes.is_empty() {
        suffixes.sort();
        others.insert(0, format!("{}({})", escaped(&names.queue), suffixes.join("|")));
    }
    format!("^({})$", others.join("|"))
}

#[cfg(test)]
mod tests {
    use fancy_regex::Regex;

    use super::*;
    use crate::api::rules::{MAX_PARKING_NAME, MAX_QUEUE_NAME};

    #[test]
    fn the_pattern_matches_only_the_queues_given() {
        let names = Names { queue: "a.b".into(), parked: "lot".into() };
        let given = ["a.b.wait.1", "a.b.wait.12", "lot", "a.b"];
        let pattern = Regex::new(&pattern(&names, given)).unwrap();
        let others = ["a.b.wait.2", "a.b.wait.11", "a.b.wait.1x", "aXb", "a.b.parked", "slot", ""];
        let matching: Vec<_> = given.into_iter().chain(others).filter(|name| pattern.is_match(name).unwrap()).collect();
        assert_eq!(matching, given);
    }

    #[test]
    fn the_longest_pattern_fits_the_brokers_limit() {
        let names = Names { queue: "*".repeat(MAX_QUEUE_NAME), parked: "+".repeat(MAX_PARKING_NAME) };
        let queues: Vec<String> = names.queues().chain([names.unjam()]).collect();
        assert!(pattern(&names, queues.iter().map(String::as_str)).len() <= 1_024);
    }
}
