//! What the operator reports, in the form that kstatus expects.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Problem, Severity};

pub const READY: &str = "Ready";

// Unset fields are written as null, which is how a merge patch clears them.
/// What the operator last saw on the broker.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RetryTopologyStatus {
    /// The generation that the conditions describe, or -1 before the operator has seen the resource.
    #[serde(default = "unobserved")]
    pub observed_generation: i64,
    /// The last generation that was carried out on the broker.
    pub applied_generation: Option<i64>,
    /// Ready is the summary. Reconciling is present while a problem may pass by itself, and Stalled while a person must act.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
    /// The name of the work queue.
    pub queue: Option<String>,
    /// The delays, for display.
    pub schedule: Option<String>,
    /// The number of parked messages, absent when the broker gave none. It never affects Ready.
    pub parked: Option<u64>,
    /// Wait queues that have left the schedule, and stay until they are empty.
    pub draining: Option<Vec<String>>,
    /// What users should know, though it does not affect Ready.
    pub warnings: Option<Vec<String>>,
    /// The RetryTopology, as namespace/name, that has or had the queues which this one asks for.
    pub blocked_by: Option<String>,
    /// True while a queue holds dead letters that do not move on.
    pub holds_dead_letters: Option<bool>,
    /// Work on the broker that has begun and not ended: Build or Removal.
    pub unfinished: Option<Unfinished>,
    /// The last value of the annotation retrytopology.dev/reconcile-at that led to a pass.
    pub last_handled_reconcile_at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Unfinished {
    Build,
    Removal,
}

fn unobserved() -> i64 {
    -1
}

impl RetryTopologyStatus {
    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.type_ == READY)
    }

    /// Replaces the conditions. One whose truth is unchanged keeps its time, so that an unchanged status compares equal.
    pub fn conclude(&mut self, summary: &Problem, generation: i64, now: jiff::Timestamp) {
        let conditions: &[(&str, &str)] = match summary.reason.severity() {
            Severity::Fine => &[(READY, "True")],
            Severity::Unknown => &[(READY, "Unknown")],
            Severity::Reconciling => &[(READY, "False"), ("Reconciling", "True")],
            Severity::Stalled => &[(READY, "False"), ("Stalled", "True")],
        };
        let condition = |&(type_, status): &(&str, &str)| {
            let same = self.conditions.iter().find(|old| old.type_ == type_ && old.status == status);
            Condition {
                type_: type_.into(),
                status: status.into(),
                reason: summary.reason.to_string(),
                message: summary.message.clone(),
                observed_generation: Some(generation),
                last_transition_time: same.map_or(Time(now), |old| old.last_transition_time.clone()),
            }
        };
        self.conditions = conditions.iter().map(condition).collect();
        self.observed_generation = generation;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Reason;

    fn after(reasons: &[Reason]) -> Vec<(String, String, i64)> {
        let mut status = RetryTopologyStatus::default();
        for (second, reason) in (1..).zip(reasons) {
            status.conclude(&reason.because("why"), 1, jiff::Timestamp::from_second(second).unwrap());
        }
        status.conditions.into_iter().map(|c| (c.type_, c.status, c.last_transition_time.0.as_second())).collect()
    }

    #[test]
    fn reconciling_and_stalled_never_stand_together() {
        assert_eq!(
            after(&[Reason::SecretNotFound, Reason::QueueConflict]),
            [("Ready".into(), "False".into(), 1), ("Stalled".into(), "True".into(), 2)]
        );
    }

    #[test]
    fn ready_stands_alone_and_keeps_its_time() {
        assert_eq!(
            after(&[Reason::QueueConflict, Reason::Reconciled, Reason::Draining]),
            [("Ready".into(), "True".into(), 2)]
        );
    }
}
