//! Letting a deleted resource go, within a bounded time whatever has become of its broker.

use tokio::time::Instant;

use super::{
    context::Memory,
    dispatch::dispatch,
    outcome::{DELETION_PATIENCE, End, Leaving, Outcome},
    resource::Resource,
};
use crate::{
    api::{DeletionPolicy, Problem, Reason, RetryTopologyStatus, Unfinished},
    topology::{Deletion, Goal, History, Owner, Removed, validate},
};

pub(super) async fn finalize(resource: &mut Resource<'_>, memory: &mut Memory) -> Outcome {
    let stored = resource.stored.clone();
    if !stored.has_finalizer() {
        return End::Left(Leaving::NoFinalizer).into();
    }
    let Ok(spec) = &stored.spec else { return End::Left(Leaving::UnreadableSpec).into() };
    let called_off = match (spec.deletion_policy, spec.suspend) {
        (DeletionPolicy::Retain, _) => Some("its deletionPolicy is now Retain".to_owned()),
        (_, true) => Some("the resource was suspended".to_owned()),
        _ => None,
    };
    // A removal that has begun may have cut the bindings, which must come back first.
    let has_begun = stored.status.unfinished == Some(Unfinished::Removal)
        || memory.history.as_ref().is_some_and(History::has_begun_removal);
    if let Some(why) = called_off.clone().filter(|_| !has_begun) {
        return End::Removed(Removed::Kept { why, problem: None }).into();
    }

    let only_if_empty = spec.deletion_policy == DeletionPolicy::DeleteIfEmpty;
    let deletion = Deletion { only_if_empty, topology: validate(&Owner::of(&stored).name, spec).ok(), called_off };
    let began = Instant::now();
    match dispatch(resource, memory, spec, Goal::Remove(deletion)).await {
        Outcome { end: End::Failed(problem), journal } => {
            // A broker that hangs makes each attempt long, so the next one counts too. One failure is never enough.
            let waited = memory.unreachable_since.map(|since| since.elapsed() + began.elapsed());
            memory.unreachable_since.get_or_insert(began);
            Outcome { end: after_failure(problem, &stored.status, waited >= Some(DELETION_PATIENCE)), journal }
        }
        outcome => {
            memory.unreachable_since.take_if(|_| matches!(outcome.end, End::Removed(_)));
            outcome
        }
    }
}

fn after_failure(problem: Problem, status: &RetryTopologyStatus, has_waited_enough: bool) -> End {
    let has_built_nothing = status.applied_generation.is_none() && status.unfinished.is_none();
    match problem.reason {
        Reason::VhostNotFound => End::Left(Leaving::VhostGone),
        // These two say nothing about the broker.
        reason if has_built_nothing && ![Reason::KubernetesError, Reason::Progressing].contains(&reason) => {
            End::Left(Leaving::NeverWorked(problem))
        }
        _ if has_waited_enough => End::Left(Leaving::GaveUp(problem)),
        _ => End::RemovalFailed(problem),
    }
}
