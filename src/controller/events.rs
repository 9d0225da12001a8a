//! Which events a pass deserves.

use crate::{
    api::{Problem, Reason, RetryTopologyStatus},
    topology::Purpose,
    vhost::{Change, Journal},
};

/// The events for what a job did on the broker, and its repairs by kind.
pub(super) fn of(journal: &Journal, is_drift: bool) -> (Vec<Problem>, Vec<(&'static str, u64)>) {
    let with = |wanted: fn(&Change) -> bool| journal.changes.iter().filter(|it| wanted(it)).collect::<Vec<_>>();
    let drained = with(|it| it.deletes_empty_queue && it.purpose != Purpose::Unstick);
    let upgrade = with(|it| it.purpose == Purpose::Upgrade);
    let unstick = with(|it| it.purpose == Purpose::Unstick && it.builds);
    let rest = with(|it| ![Purpose::Upgrade, Purpose::Unstick].contains(&it.purpose) && !it.deletes_empty_queue);
    let may_have_lost = is_drift && !journal.losses.is_empty() && !journal.changes.is_empty();

    let (mut events, mut repairs) = (Vec::new(), Vec::new());
    if !drained.is_empty() {
        events.push(Reason::Drained.because(format!("Removed steps have drained: {}.", list(&drained))));
    }
    if !upgrade.is_empty() {
        let message = format!("Brought the topology up to date with the operator and the broker: {}.", list(&upgrade));
        events.push(Reason::Upgraded.because(message));
    }
    if unstick.iter().any(|change| change.kind == "queue") {
        events.push(Reason::DriftRepaired.because(format!(
            "Dead letters were stuck although their destination has room. They take a detour, which parks those that \
             the broker takes for a loop: {}.",
            list(&unstick)
        )));
    }
    if may_have_lost || (is_drift && rest.iter().any(|change| change.builds)) {
        let causes = Vec::from_iter(journal.losses.iter().map(String::as_str)).join("; ");
        let losses = if may_have_lost { format!("Messages may have been lost: {causes}. ") } else { String::new() };
        let changes = list(if rest.is_empty() { &upgrade } else { &rest });
        events.push(
            Reason::DriftRepaired.because(format!("{losses}The broker had drifted from the spec. Repairs: {changes}.")),
        );
        repairs.extend(rest.iter().filter(|change| change.builds).map(|change| (change.kind, 1)));
    } else if rest.iter().any(|change| change.purpose == Purpose::Adopt) {
        events.push(
            Reason::Adopted.because(format!("Adopted the queue, with its messages and consumers: {}.", list(&rest))),
        );
    } else if !is_drift && !rest.is_empty() {
        events.push(Reason::Applied.because(format!("Made {} change(s) on the broker: {}.", rest.len(), list(&rest))));
    }
    if !is_drift && rest.iter().any(|change| change.purpose == Purpose::Create) {
        events.extend(journal.notices.iter().map(|notice| Reason::NeedsAttention.because(notice)));
    }
    for (queue, count) in &journal.released {
        let message = if queue.ends_with(".unjam") {
            format!("Parked {count} looped dead letter(s) from queue {queue:?}.")
        } else {
            format!("Unblocked wait queue {queue:?}: sent on {count} message(s) that had outstayed its delay.")
        };
        events.push(Reason::DriftRepaired.because(message));
        repairs.push(("message", *count));
    }
    (events, repairs)
}

/// A long message loses its end, so queues come first, as they say the most.
fn list(changes: &[&Change]) -> String {
    let (queues, others): (Vec<&Change>, Vec<_>) = changes.iter().partition(|change| change.kind == "queue");
    Vec::from_iter(queues.into_iter().chain(others).map(|change| change.description.as_str())).join("; ")
}

/// The events for what is new in a status.
pub(super) fn of_status(old: &RetryTopologyStatus, new: &RetryTopologyStatus, summary: Problem) -> Vec<Problem> {
    let reason = |status: &RetryTopologyStatus| status.ready().map(|ready| ready.reason.clone());
    let is_new = reason(old) != reason(new) || old.observed_generation != new.observed_generation;
    let is_worth_telling = match summary.reason {
        Reason::Progressing | Reason::Deleting => false,
        // Only as the end of a failure that was told.
        Reason::Reconciled => {
            old.ready().is_some_and(|ready| ready.status == "False" && ready.reason != Reason::Progressing.to_string())
        }
        _ => true,
    };
    let is_known = |warning: &&String| old.warnings.iter().flatten().any(|known| known == *warning);
    let warnings = new.warnings.iter().flatten().filter(|warning| !is_known(warning));
    let warnings = warnings.map(|warning| Reason::NeedsAttention.because(warning));
    (is_new && is_worth_telling).then_some(summary).into_iter().chain(warnings).collect()
}
