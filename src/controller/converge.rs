//! The pass over a resource that is not being deleted.

use super::{
    context::Memory,
    dispatch::dispatch,
    outcome::{End, Outcome},
    resource::Resource,
};
use crate::{
    api::{DeletionPolicy, Reason},
    topology::{Goal, Owner, Terms, validate},
};

/// An owner whose claim has gone missing gets this many resyncs to repair it.
const RESYNCS_TO_REPAIR: u32 = 3;

pub(super) async fn converge(resource: &mut Resource<'_>, memory: &mut Memory) -> Outcome {
    let stored = resource.stored.clone();
    let spec = match &stored.spec {
        Ok(spec) => spec,
        Err(error) => {
            let message = format!("The spec cannot be read: {error}. Correct it, and update the CRD.");
            return End::Failed(Reason::InvalidSpec.because(message)).into();
        }
    };
    let topology =
        validate(&Owner::of(&stored).name, spec).map_err(|error| Reason::InvalidSpec.because(format!("{error}.")));
    match topology {
        Ok(_) if spec.suspend => {
            memory.history = None;
            End::Suspended.into()
        }
        Ok(topology) => {
            let removes = spec.deletion_policy != DeletionPolicy::Retain;
            let terms = Terms { removes, repair_time: resource.context.resync_interval * RESYNCS_TO_REPAIR };
            dispatch(resource, memory, spec, Goal::Converge(topology, terms)).await
        }
        Err(invalid) if spec.suspend || stored.status.applied_generation.is_none() => End::Failed(invalid).into(),
        // The topology of an earlier spec goes on working, so its messages are still counted.
        Err(invalid) => match dispatch(resource, memory, spec, Goal::Count(invalid.clone())).await {
            Outcome { end: End::Failed(_), .. } => End::Failed(invalid).into(),
            counted => counted,
        },
    }
}
