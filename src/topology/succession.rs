//! When a resource that found its queue owned by another may have it.
//!
//! Such a resource is a rename, or a duplicate made by mistake. The owner may also be away only for a moment.

use std::time::{Duration, Instant};

use super::{Claim, Owner, Presence, Standing};
use crate::api::Reason;

/// Long enough for a resource that was deleted to be applied again, as by `kubectl replace --force`.
const REAPPLY: Duration = Duration::from_secs(15);

#[derive(Debug, Default)]
pub(super) struct Succession {
    /// The claim that was in this resource's way.
    pub former: Option<Claim>,
    waits_until: Option<Instant>,
}

/// What a resource asks of a topology's ownership.
#[derive(Clone, Copy, Debug)]
pub struct Terms {
    /// Whether deleting the resource would remove the topology.
    pub removes: bool,
    /// How long an owner whose claim has gone missing gets to repair it.
    pub repair_time: Duration,
}

impl Succession {
    /// The standing that this resource is to act on.
    pub fn judge(
        &mut self,
        owner: &Owner,
        standing: Standing,
        terms: Terms,
        presence: impl Fn(&Claim) -> Presence,
        now: Instant,
    ) -> Standing {
        let (former, wait) = match (&standing, &self.former) {
            (Standing::Retained, Some(former)) => (former.clone(), REAPPLY),
            // A lost claim, as on a replaced broker, is drift that its owner gets the time to repair.
            (Standing::Unclaimed, Some(former)) if presence(former) == Presence::Present => {
                (former.clone(), terms.repair_time)
            }
            (Standing::Taken { by, .. }, _) if by.owner != *owner => {
                *self = Self { former: Some(by.clone()), waits_until: None };
                return standing;
            }
            _ => {
                *self = Self::default();
                return standing;
            }
        };
        let problem = if terms.removes {
            Reason::OwnedByAnother.because(format!(
                "Queue {:?} belonged to RetryTopology {} when this resource came. It is not taken over, since deleting \
                 this resource would then remove it. To take it over, set deletionPolicy: Retain, which you can change \
                 once it is Ready. Or delete this resource, which removes nothing.",
                former.names.queue, former.owner
            ))
        } else if now < *self.waits_until.get_or_insert(now + wait) {
            Reason::Progressing
                .because(format!("Waiting to see whether RetryTopology {} claims its queues again.", former.owner))
        } else {
            return standing;
        };
        Standing::Taken { by: former, problem }
    }

    pub fn due(&self) -> Option<Instant> {
        self.waits_until
    }
}
