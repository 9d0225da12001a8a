use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use crate::api::Stored;

/// What the operator last reported.
#[derive(PartialEq, Serialize)]
pub(super) struct Row {
    pub namespace: String,
    pub name: String,
    pub queue: Option<String>,
    pub schedule: Option<String>,
    pub parked: Option<u64>,
    pub ready: String,
    pub reason: String,
    pub message: String,
    pub created: Option<Timestamp>,
}

impl Row {
    pub fn of(resource: &Stored) -> Self {
        let status = &resource.status;
        let (ready, reason, message) =
            match status.ready().filter(|_| status.observed_generation == resource.generation()) {
                Some(ready) => (ready.status.as_str(), ready.reason.as_str(), ready.message.as_str()),
                None => (
                    "Unknown",
                    "NotObserved",
                    "The operator has not seen this spec yet. If this lasts, check that it is running.",
                ),
            };
        Self {
            namespace: resource.namespace().into(),
            name: resource.name_any(),
            queue: status.queue.clone(),
            schedule: status.schedule.clone(),
            parked: status.parked,
            ready: ready.into(),
            reason: reason.into(),
            message: message.into(),
            created: resource.metadata.creation_timestamp.as_ref().map(|time| time.0),
        }
    }
}
