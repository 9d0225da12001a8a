//! What a migration cannot hide, which the user is told before agreeing to it.

use std::collections::BTreeSet;

use super::survey::Survey;
use crate::topology::objects::OVERFLOW;

pub(super) fn warnings(queue: &String, Survey { view, in_the_way, plan, .. }: &Survey) -> Vec<String> {
    let mut warnings = Vec::new();
    let new = plan.queues.last().filter(|_| in_the_way.queues.contains(queue));
    if let Some((new, old)) = new.zip(view.queue(queue)) {
        warnings.push(format!(
            "Deleting {queue:?} cancels its consumers. An application must then declare it passively, or with only \
                 {}; one that declares the old arguments is refused.",
            new.queue.arguments
        ));
        warnings.push(format!(
            "What is published to {queue:?} by the default exchange while it is replaced is dropped. If such \
                 messages arrive, the migration stops and puts everything back."
        ));
        let (before, mut after) = (view.settings(queue), view.planned_settings(new));
        after.arguments = Some(&new.queue.arguments);
        let by_policy = before.policy.into_iter().flat_map(|policy| policy.definition.keys());
        let keys = old.arguments.keys().filter_map(|key| key.strip_prefix("x-")).chain(by_policy);
        let is_capped = before.length_limits().next().is_some();
        let keys: BTreeSet<&str> = keys.chain(is_capped.then_some(OVERFLOW)).collect();
        let keys = keys.into_iter().filter(|key| !key.starts_with("dead-letter-") && *key != "queue-type");
        for was in keys.filter_map(|key| before.get(key)) {
            match after.get(&was.key) {
                Some(now) if now.value == was.value => {}
                Some(now) => warnings.push(format!("In place of {was}, the new queue has {}.", now.value)),
                None => warnings.push(format!("The new queue does not have {was}.")),
            }
        }
    }
    let others = in_the_way.queues.iter().filter(|it| *it != queue).map(|name| ("Queue", name));
    warnings.extend(others.chain(in_the_way.exchanges.iter().map(|name| ("Exchange", name))).map(|(kind, name)| {
        format!("{kind} {name:?} is replaced by the topology's own, so applications must stop declaring it.")
    }));
    warnings
}
