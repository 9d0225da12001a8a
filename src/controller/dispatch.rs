//! Handing a resource's goal to the worker of its vhost, and waiting for the end.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::timeout;

use super::{
    context::{Context, Memory},
    outcome::{End, Outcome},
    report::report,
    resource::Resource,
};
use crate::{
    api::{ConnectionKind, Problem, RetryTopologySpec, Stored},
    connection::{Connection, Reference},
    topology::{Claim, Goal, History, Names, Owner, Presence},
    vhost::{Finished, Occasion, Request, Requester, Worker},
};

/// A pass that takes longer says so in the status. Saying so always would double the writes.
const SLOW_PASS: Duration = Duration::from_secs(10);

pub(super) async fn dispatch(
    resource: &mut Resource<'_>,
    memory: &mut Memory,
    spec: &RetryTopologySpec,
    goal: Goal,
) -> Outcome {
    let (context, stored) = (resource.context, resource.stored.clone());
    let (connection, worker) = match connect(context, &stored, spec, memory).await {
        Ok(connected) => connected,
        Err(problem) => return End::Failed(problem).into(),
    };
    let owner = Owner::of(&stored);
    let claim = Claim { names: Names::of(&owner.name, spec), owner };
    let history = memory.history.take().unwrap_or_else(|| resume(&stored, &claim));
    let (occasion, created) = (occasion(&stored), stored.metadata.creation_timestamp.as_ref().map(|time| time.0));
    let waiter = Arc::new(Waiter { context: context.clone(), stored, connection, is_cut_off: AtomicBool::new(false) });
    let mut running = pin!(worker.run(Request { claim, goal, occasion, created, requester: waiter.clone() }, history));

    let Finished { history, journal, result } = loop {
        if let Ok(finished) = timeout(SLOW_PASS, &mut running).await {
            break finished;
        }
        // The final report follows, and its failure is handled.
        let _ = resource.publish(&report(&resource.stored, &End::Slow.into(), jiff::Timestamp::now())).await;
        // No watch tells of a change to a RabbitmqCluster, such as a grant that is withdrawn.
        let again = connect(context, &waiter.stored, spec, memory).await;
        waiter.is_cut_off.fetch_or(!again.is_ok_and(|(_, now)| Arc::ptr_eq(&now, &worker)), Relaxed);
    };
    memory.history = Some(history);
    Outcome { journal, end: result.map_or(End::Superseded, |result| result.map_or_else(End::Failed, End::from)) }
}

async fn connect(
    context: &Context,
    stored: &Stored,
    spec: &RetryTopologySpec,
    memory: &mut Memory,
) -> Result<(Arc<Connection>, Arc<Worker>), Problem> {
    let reference = Reference::of(&spec.connection, stored.namespace())?;
    let is_watched = reference.kind == ConnectionKind::Secret && context.scopes.of(&reference.namespace).is_some();
    let connection = context.connections.get(&reference, (!is_watched).then(|| context.resync_interval / 2));
    let target = memory.connection.insert(connection.clone()).target(&context.client, &reference).await;
    let endpoint = target.endpoint_for(stored.namespace(), &spec.vhost);
    let worker = endpoint.and_then(|endpoint| context.workers.get(endpoint, &spec.vhost));
    memory.worker = worker.as_ref().ok().cloned();
    Ok((connection, worker?))
}

fn resume(stored: &Stored, claim: &Claim) -> History {
    let blocked_by = stored.status.blocked_by.as_deref().and_then(Owner::parse);
    let their_claim = blocked_by.map(|owner| Claim { owner, names: claim.names.clone() });
    History::resume(their_claim, stored.status.holds_dead_letters == Some(true))
}

fn occasion(stored: &Stored) -> Occasion {
    let status = &stored.status;
    match status.applied_generation {
        _ if stored.is_deleted() => Occasion::Edit,
        None => Occasion::First,
        Some(_) if status.observed_generation != stored.generation() => Occasion::Edit,
        Some(_) if status.last_handled_reconcile_at != stored.reconcile_at() => Occasion::Asked,
        Some(_) => Occasion::Resync,
    }
}

/// A pass that waits for a worker.
struct Waiter {
    context: Arc<Context>,
    stored: Arc<Stored>,
    connection: Arc<Connection>,
    /// Whether the resource's connection no longer leads to this worker.
    is_cut_off: AtomicBool,
}

impl Requester for Waiter {
    fn is_current(&self) -> bool {
        let version = |stored: &Stored| (stored.metadata.uid.clone(), stored.generation(), stored.is_deleted());
        let latest = self.context.scopes.find(&Owner::of(&self.stored));
        latest.is_some_and(|latest| version(&latest) == version(&self.stored))
            && !self.connection.has_changed()
            && !self.is_cut_off.load(Relaxed)
    }

    fn presence(&self, claim: &Claim) -> Presence {
        self.context.scopes.presence(claim, self.stored.spec.as_ref().map_or("", |spec| &spec.vhost))
    }
}
