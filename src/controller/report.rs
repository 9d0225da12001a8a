//! From a pass's outcome to the status, events and metrics that users see. It does no I/O and reads no clock.

use jiff::Timestamp;

use super::{
    events,
    outcome::{DELETION_PATIENCE, End, Leaving, Outcome},
};
use crate::{
    api::{Problem, Reason, RetryTopologyStatus, Severity, Stored, Unfinished},
    telemetry::Sample,
    topology::{Findings, Names, Owner, Removed, Stage, schedule, validate},
    vhost::Journal,
};

#[derive(Debug)]
pub(super) struct Report {
    pub reason: Reason,
    /// What was done on the broker. These are told even if the status cannot be written.
    pub changes: Vec<Problem>,
    pub repairs: Vec<(&'static str, u64)>,
    pub sample: Option<Sample>,
    pub next: Next,
}

#[derive(Debug)]
pub(super) enum Next {
    /// `news` is told once the status is written.
    Status {
        status: Box<RetryTopologyStatus>,
        news: Vec<Problem>,
    },
    /// The deleted resource may go.
    RemoveFinalizer,
    Nothing,
}

pub(super) fn report(stored: &Stored, Outcome { journal, end }: &Outcome, now: Timestamp) -> Report {
    let old = &stored.status;
    // If all of this generation that can be built was in place, anything built now had gone missing.
    let lacks_sources = matches!(end, End::Checked(findings) if findings.lacks_sources);
    let is_drift = old.applied_generation == Some(stored.generation()) && (old.unfinished.is_none() || lacks_sources);
    let (changes, repairs) = if stored.is_deleted() { Default::default() } else { events::of(journal, is_drift) };
    let mut report = Report { reason: Reason::Progressing, changes, repairs, sample: None, next: Next::Nothing };

    let summary = summary(stored, end, journal);
    report.reason = summary.reason;
    let status = match end {
        End::Superseded | End::Left(Leaving::NoFinalizer) => return report,
        End::Slow if stored.is_deleted() || old.observed_generation == stored.generation() => return report,
        End::Left(_) | End::Removed(Removed::Wholly | Removed::Kept { .. }) => {
            return Report { changes: vec![summary], next: Next::RemoveFinalizer, ..report };
        }
        End::Removed(Removed::NotYet(_)) | End::RemovalFailed(_) => {
            RetryTopologyStatus { unfinished: Some(Unfinished::Removal), ..old.clone() }
        }
        End::Slow => RetryTopologyStatus { unfinished: Some(Unfinished::Build), ..with_spec(stored) },
        End::Checked(_) | End::Failed(_) | End::Suspended => {
            let findings = if let End::Checked(findings) = end { Some(findings) } else { None };
            report.sample = Some(sample(findings, summary.reason));
            finished(stored, findings, !is_drift && !journal.changes.is_empty())
        }
    };
    let mut status = Box::new(status);
    status.conclude(&summary, stored.generation(), now);
    let news = events::of_status(old, &status, summary);
    Report { next: Next::Status { status, news }, ..report }
}

/// The old status, with what the spec itself says.
fn with_spec(stored: &Stored) -> RetryTopologyStatus {
    let mut status = stored.status.clone();
    if let Some(topology) = stored.spec.as_ref().ok().and_then(|spec| validate(&Owner::of(stored).name, spec).ok()) {
        (status.queue, status.schedule) = (Some(topology.names.queue), Some(schedule(&topology.delays)));
    }
    status
}

/// `findings` is `None` if the broker was not read. What only a reading can tell then stays, but for the count.
fn finished(stored: &Stored, findings: Option<&Findings>, has_begun_to_build: bool) -> RetryTopologyStatus {
    let mut status = with_spec(stored);
    status.last_handled_reconcile_at = stored.reconcile_at();
    status.parked = findings.and_then(|findings| findings.counts.parked);
    status.unfinished = has_begun_to_build.then_some(Unfinished::Build).or(status.unfinished);
    let Some(findings) = findings else { return status };

    let unless_empty = |list: &Vec<String>| Some(list.clone()).filter(|list| !list.is_empty());
    status.warnings = unless_empty(&findings.warnings);
    status.blocked_by = findings.blocked_by.as_ref().map(Owner::to_string);
    status.holds_dead_letters = findings.holds_dead_letters.then_some(true);
    if findings.is_applied {
        status.applied_generation = Some(stored.generation());
        status.unfinished = findings.lacks_sources.then_some(Unfinished::Build);
        status.draining = unless_empty(&findings.draining);
    }
    status
}

fn sample(findings: Option<&Findings>, reason: Reason) -> Sample {
    let counts = findings.map(|findings| findings.counts).unwrap_or_default();
    Sample {
        is_ready: (reason.severity() != Severity::Unknown).then_some(reason.severity() == Severity::Fine),
        has_requeue_loop: findings.filter(|_| counts.ready.is_some()).map(|findings| findings.has_requeue_loop),
        counts,
    }
}

/// The reason and the message of the `Ready` condition, or of a deleted resource's last event.
fn summary(stored: &Stored, end: &End, journal: &Journal) -> Problem {
    let topology = stored.spec.as_ref().map_or_else(
        |_| String::new(),
        |spec| {
            let Names { queue, parked } = Names::of(&Owner::of(stored).name, spec);
            format!(
                "queue {queue:?} in vhost {:?}, with its wait queues, {parked:?}, exchanges and policies",
                spec.vhost
            )
        },
    );
    match end {
        End::Checked(findings) => findings.problem.clone().unwrap_or_else(|| in_place(findings)),
        End::Failed(problem) => problem.clone(),
        End::Suspended => {
            Reason::Suspended.because("The operator leaves the broker alone while spec.suspend is true. Retries go on.")
        }
        End::Slow | End::Superseded => {
            Reason::Progressing.because("Waiting for the broker, which is busy or slow to answer.")
        }
        End::RemovalFailed(problem) => Reason::Deleting.because(format!(
            "The resource goes after {DELETION_PATIENCE:?} in any case, leaving its topology behind. {problem}"
        )),
        End::Removed(removed) => removal(removed, &topology, journal),
        End::Left(leaving) => departure(leaving, &topology),
    }
}

fn in_place(Findings { draining, warnings, .. }: &Findings) -> Problem {
    let (reason, message) = match draining.as_slice() {
        [] => (Reason::Reconciled, "The topology is in place, and every queue is under its policy.".into()),
        _ => (
            Reason::Draining,
            format!(
                "The topology is in place. These removed wait queues are draining, and go once they are empty: {draining:?}."
            ),
        ),
    };
    reason.because([&[message], &warnings[..]].concat().join(" "))
}

fn removal(removed: &Removed, topology: &str, journal: &Journal) -> Problem {
    match removed {
        Removed::Wholly if journal.changes.is_empty() => {
            Reason::Deleted.because("Deleted nothing, as nothing on the broker belongs to this resource.")
        }
        Removed::Wholly => Reason::Deleted.because(format!("Deleted {topology}.")),
        Removed::Kept { why, problem } => {
            let state = problem.as_ref().map_or("It goes on working.", |problem| &problem.message);
            Reason::Retained.because(format!("Kept {topology}, because {why}. {state}"))
        }
        Removed::NotYet(Stage::CutOff) => {
            Reason::Deleting.because("The bindings are cut. Checking that the queues stay empty and unused.")
        }
        Removed::NotYet(_) => Reason::Deleting.because("Checking that the queues stay empty and unused."),
    }
}

fn departure(leaving: &Leaving, topology: &str) -> Problem {
    match leaving {
        Leaving::NoFinalizer => Reason::Deleted.because("Nothing is left to do."),
        Leaving::VhostGone => Reason::Deleted.because("Deleted nothing, as its vhost is gone, or closed to this user."),
        Leaving::UnreadableSpec => {
            Reason::Abandoned.because("The spec cannot be read, so anything built from it stays on the broker.")
        }
        Leaving::NeverWorked(problem) => Reason::Abandoned
            .because(format!("The resource never worked, and goes without a look at the broker. {problem}")),
        Leaving::GaveUp(problem) => Reason::Abandoned.because(format!(
            "Left behind {topology}, or what remains of them, perhaps without their bindings. Apply the resource again \
             to make them whole. {problem}"
        )),
    }
}
