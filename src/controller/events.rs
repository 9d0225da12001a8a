//! Which events a pass deserves.

use crate::{
    api::{Problem, Reason, RetryTopologyStatus},
    topology::Purpose,
    vhost::{Change, Journal},
};

type Repairs = Vec<(&'static str, u64)>;

/// The events for what a job did on the broker, and its repairs by kind.
pub(super) fn of(journal: &Journal, is_drift: bool) -> (Vec<Problem>, Repairs) {
    let with = |wanted: fn(&Change) -> bool| journal.changes.iter().filter(|it| wanted(it)).collect::<Vec<_>>();
    let drained = with(|it| it.deletes_empty_queue && it.purpose != Purpose::Unstick);
    let upgrade = with(|it| it.purpose == Purpose::Upgrade);
    let unstick = with(|it| it.purpose == Purpose::Unstick && it.builds);
    let ordinary = with(|it| ![Purpose::Upgrade, Purpose::Unstick].contains(&it.purpose) && !it.deletes_empty_queue);
    let is_for = |purpose| ordinary.iter().any(|change| change.purpose == purpose);
    let is_drift = is_drift || is_for(Purpose::Protect);

    let (mut events, mut repairs) = (Vec::new(), Repairs::new());
    if !drained.is_empty() {
        events.push(Reason::Drained.because(format!("Removed wait queues have drained: {}.", list(&drained))));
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
    if is_drift {
        events.extend(drift(journal, &ordinary));
        repairs.extend(ordinary.iter().filter(|change| change.builds).map(|change| (change.kind, 1)));
    } else if is_for(Purpose::Adopt) {
        let message = format!("Adopted the queue, with its messages and consumers: {}.", list(&ordinary));
        events.push(Reason::Adopted.because(message));
    } else if !ordinary.is_empty() {
        let message = format!("Made {} change(s) on the broker: {}.", ordinary.len(), list(&ordinary));
        events.push(Reason::Applied.because(message));
    }
    if !is_drift && (is_for(Purpose::Create) || is_for(Purpose::Adopt)) {
        events.extend(journal.notices.iter().map(|notice| Reason::NeedsAttention.because(notice)));
    }
    for (queue, count) in &journal.released {
        events.push(released(queue, *count));
        repairs.push(("message", *count));
    }
    (events, repairs)
}

/// `None` if nothing was missing, as when only leftovers were cleared away.
fn drift(journal: &Journal, ordinary: &[&Change]) -> Option<Problem> {
    let (losses, changes) = if journal.losses.is_empty() || journal.changes.is_empty() {
        ordinary.iter().any(|change| change.builds).then(|| (String::new(), list(ordinary)))?
    } else {
        let causes = Vec::from_iter(journal.losses.iter().map(String::as_str)).join("; ");
        (format!("Messages may have been lost: {causes}. "), list(&Vec::from_iter(&journal.changes)))
    };
    Some(Reason::DriftRepaired.because(format!("{losses}The broker had drifted from the spec. Repairs: {changes}.")))
}

fn released(queue: &str, count: u64) -> Problem {
    Reason::DriftRepaired.because(if queue.ends_with(".unjam") {
        format!("Parked {count} looped dead letter(s) from queue {queue:?}.")
    } else {
        format!("Unblocked wait queue {queue:?}: sent on {count} message(s) that had outstayed its delay.")
    })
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
