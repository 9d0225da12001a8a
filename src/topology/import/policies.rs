//! Which policy each queue of a definitions file is under. A broker reports that, but a file does not.

use std::collections::{BTreeMap, HashMap};

use crate::{
    api::QueueType,
    topology::{Policy, QueueState, matcher::Matcher},
};

/// Patterns past this many bytes share one matcher, and so its limits.
const MAX_SORTED_BYTES: usize = 1 << 20;

/// Does what the broker would. Returns a note for each queue whose policy is not certain.
pub(super) fn assign(queues: &mut [QueueState], policies: &[Policy]) -> HashMap<String, String> {
    let (matchers, mut notes) = (Matchers::new(policies), HashMap::new());
    for queue in queues {
        let type_ = if queue.type_ == "quorum" { QueueType::Quorum } else { QueueType::Classic };
        let near = matchers.near(&queue.name);
        let mut matching: Vec<&Policy> = near.iter().flat_map(|it| it.matching(&queue.name, type_).take(2)).collect();
        matching.sort_by(|a, b| b.rank().total_cmp(&a.rank()));
        let may_win = |other: &&Policy| matching.first().is_none_or(|first| other.rank() >= first.rank());
        let untried = near.iter().flat_map(|it| it.undecided(&queue.name, type_));
        let tied = matching.get(1).copied().filter(may_win).map(|policy| (policy, "it ties with another"));
        let doubt = tied.or_else(|| untried.filter(may_win).map(|it| (it, "its pattern was not tried")).next());
        if let Some((Policy { name, .. }, why)) = doubt {
            let note =
                format!("Policy {name:?} is not counted, but may apply: {why}. Import from the broker to be sure.");
            notes.insert(queue.name.clone(), note);
        }
        queue.policy = matching.first().map(|policy| policy.name.clone());
    }
    notes
}

/// By `fixed_start`, so that with a policy for each queue, each queue is not tried against them all.
struct Matchers(BTreeMap<String, Matcher>);

impl Matchers {
    fn new(policies: &[Policy]) -> Self {
        let (mut groups, mut bytes) = (BTreeMap::<String, Vec<Policy>>::new(), 0);
        for policy in policies {
            bytes += policy.pattern.len();
            let start = if bytes <= MAX_SORTED_BYTES { fixed_start(&policy.pattern) } else { String::new() };
            groups.entry(start).or_default().push(policy.clone());
        }
        Self(groups.into_iter().map(|(start, group)| (start, Matcher::ranked(group.into_iter()))).collect())
    }

    /// Those whose start fits the name.
    fn near(&self, queue: &str) -> Vec<&Matcher> {
        let leads_on =
            |start: &String| self.0.range(start.clone()..).next().is_some_and(|(key, _)| key.starts_with(start));
        let (mut starts, mut near) = (vec![String::new()], Vec::from_iter(self.0.get("")));
        // The broker matches bytes.
        for c in queue.bytes().map(char::from) {
            let choices = if c == '.' { &['.'][..] } else { &['.', c] };
            let longer = starts.iter().flat_map(|start| choices.iter().map(move |next| format!("{start}{next}")));
            starts = longer.filter(leads_on).collect();
            near.extend(starts.iter().filter_map(|start| self.0.get(start)));
        }
        near
    }
}

/// What every name that the pattern matches starts with, where a dot stands for any byte. Empty if that is not plain.
fn fixed_start(pattern: &str) -> String {
    let Some(rest) = pattern.strip_prefix('^').filter(|rest| !rest.contains('|')) else { return String::new() };
    let rest = rest.replace(r"\.", ".").replace(r"\-", "-");
    let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"._-:/".contains(c)).unwrap_or(rest.len());
    // What comes next may make the last character optional.
    let is_last_certain = end == rest.len() || rest[end..].starts_with('$');
    rest[..end.saturating_sub(usize::from(!is_last_certain))].into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::topology::Table;

    fn policy(pattern: String) -> Policy {
        Policy::ours(pattern.clone(), pattern, "all".into(), Table::default())
    }

    proptest! {
        #![proptest_config(crate::seed::config(2_000))]

        #[test]
        fn sorting_by_the_start_hides_no_match(
            pattern in r"\^?(a|b|\.|\\\.|\\-|\\\\|\?|\*|\||\$|\{0\}|é){0,5}",
            name in r"[ab.é\\-]{0,4}",
        ) {
            let matches = |matcher: &Matcher| matcher.matching(&name, QueueType::Classic).next().is_some();
            let policies = [policy(pattern)];
            let is_found = Matchers::new(&policies).near(&name).into_iter().any(matches);
            prop_assert_eq!(is_found, matches(&Matcher::ranked(policies.into_iter())));
        }
    }

    #[test]
    fn thousands_of_queues_each_find_their_own_policy() {
        let queue = |number| QueueState { name: format!("app.service{number}"), ..QueueState::default() };
        let mut queues: Vec<QueueState> = (0..3_000).map(queue).collect();
        let policies: Vec<Policy> = queues.iter().map(|queue| policy(format!("^{}$", queue.name))).collect();
        assert_eq!(assign(&mut queues, &policies), HashMap::new());
        assert!(queues.iter().zip(&policies).all(|(queue, policy)| queue.policy.as_ref() == Some(&policy.name)));
    }
}
