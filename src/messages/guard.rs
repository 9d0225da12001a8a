//! Putting a source under the policy that `topology::Guard` asks for, and taking it off again.

use std::time::Duration;

use super::{
    error::{Error, Result},
    session::{Event, Session},
};
use crate::topology::{Guard, Snapshot, Step};

/// The management API's counts lag by up to five seconds.
const COUNTS_LAG: Duration = Duration::from_secs(6);

/// Fails unless messages can be put back into the queue as it is.
pub fn check(session: &Session, snapshot: &Snapshot, queue: &str) -> Result<()> {
    match Guard::of(queue, &session.names, snapshot)?.policy {
        None => Ok(()),
        Some(policy) => Err(Error::Unguarded { queue: queue.into(), policy: policy.name }),
    }
}

/// Whether messages that are put back, once the queue is guarded, are all there again at once.
pub fn can_be_read_twice(session: &Session, queue: &str) -> bool {
    Guard::of(queue, &session.names, &session.snapshot).is_ok_and(|guard| guard.limit.is_none())
        && session.snapshot.settings(queue).delayed_retry().is_none()
}

/// Call it before any message is taken.
pub async fn put_on(session: &Session, queue: &str) -> Result<()> {
    if check(session, &session.snapshot, queue).is_ok() {
        return Ok(());
    }
    // The policy whose keys it repeats may have changed since the session began.
    let Some(policy) = Guard::of(queue, &session.names, &session.observe().await?)?.policy else { return Ok(()) };
    (session.report)(Event::Guarding { queue, policy: &policy });
    session.broker.apply(&Step::PutPolicy(policy)).await?;
    check(session, &session.observe().await?, queue)
}

/// Takes the policy off, also one that an earlier run left. Unless the queue was drained, what was put back needs it.
pub async fn take_off(session: &Session, queue: &str, was_drained: bool) -> Result<()> {
    let name = Guard::policy_name(queue);
    if session.snapshot.policy(&name).is_none() && check(session, &session.snapshot, queue).is_ok() {
        return Ok(());
    }
    let snapshot = session.observe().await?;
    if snapshot.policy(&name).is_none() {
        return Ok(());
    }
    let limit = Guard::of(queue, &session.names, &snapshot).ok().and_then(|guard| guard.limit);
    // A queue that stops dead-lettering at least once deletes the dead letters that it still holds.
    let holds_none = async || {
        session.sleep(COUNTS_LAG).await?;
        let depth = session.observe().await?.depth(queue);
        Ok::<_, Error>(depth.is_some_and(|depth| depth.held == 0))
    };
    if was_drained && (limit.is_none() || holds_none().await.unwrap_or(false)) {
        session.broker.apply(&Step::DeletePolicy(name)).await?;
    } else {
        (session.report)(Event::GuardKept { queue, policy: &name });
    }
    Ok(())
}
