//! What users are told of each outcome.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    outcome::{End, Leaving, Outcome},
    report::{Next, Report, report},
};
use crate::{
    api::{Reason, RetryTopologyStatus, Stored, Unfinished},
    topology::{Counts, Findings, Phase, Purpose, Removed, Stage, Step, Version, render, tests::topology},
    vhost::Journal,
};

fn stored(metadata: Value) -> Stored {
    let mut resource = json!({"metadata": metadata, "spec": {"connection": {"secretRef": {"name": "rabbitmq"}}}});
    (resource["metadata"]["name"], resource["metadata"]["generation"]) = (json!("orders"), json!(1));
    serde_json::from_str(&resource.to_string()).unwrap()
}

/// Reports the outcome, and stores its status as the operator would. Also gives the reasons of its events.
fn pass(stored: &mut Stored, outcome: impl Into<Outcome>) -> (Report, Vec<Reason>) {
    let report = report(stored, &outcome.into(), Timestamp::now());
    let mut reasons: Vec<Reason> = report.changes.iter().map(|event| event.reason).collect();
    if let Next::Status { status, news } = &report.next {
        reasons.extend(news.iter().map(|event| event.reason));
        stored.status = RetryTopologyStatus::clone(status);
    }
    (report, reasons)
}

fn in_place() -> Findings {
    Findings { is_applied: true, ..Findings::default() }
}

fn after_a_write(purpose: Purpose, loss: Option<&str>, findings: Findings) -> Outcome {
    let mut journal = Journal { losses: loss.map(String::from).into_iter().collect(), ..Journal::default() };
    let policy = render(&topology(json!({})), Version::OLDEST).fallbacks.remove(0);
    journal.record(&Step::PutPolicy(policy), Phase::Policies, purpose, 0);
    Outcome { journal, end: End::Checked(findings) }
}

#[test]
fn a_write_is_drift_only_once_the_generation_has_been_wholly_in_place() {
    let mut resource = stored(json!({}));
    let waiting = Findings { problem: Some(Reason::ExchangeNotFound.because("")), lacks_sources: true, ..in_place() };
    let passes = [
        (Purpose::Create, waiting, vec![Reason::Applied, Reason::ExchangeNotFound]),
        (Purpose::Converge, in_place(), vec![Reason::Applied, Reason::Reconciled]),
        (Purpose::Converge, in_place(), vec![Reason::DriftRepaired]),
        (Purpose::Upgrade, in_place(), vec![Reason::Upgraded]),
    ];
    for (purpose, findings, expected) in passes {
        let (report, events) = pass(&mut resource, after_a_write(purpose, None, findings));
        assert_eq!(report.repairs.len(), usize::from(expected == [Reason::DriftRepaired]));
        assert_eq!(events, expected);
    }
}

#[test]
fn only_a_repair_tells_of_a_possible_loss_and_it_does_so_first() {
    let mut resource = stored(json!({}));
    let mut note = || {
        let (report, _) =
            pass(&mut resource, after_a_write(Purpose::Converge, Some("a queue was deleted"), in_place()));
        report.changes[0].message.clone()
    };
    assert!(!note().contains("lost"));
    assert!(note().starts_with("Messages may have been lost: a queue was deleted."));
}

#[test]
fn a_quiet_pass_changes_nothing_and_a_warning_is_told_once() {
    let mut resource = stored(json!({}));
    let warned = || End::Checked(Findings { warnings: vec!["Mind the limit.".into()], ..in_place() });
    assert_eq!(pass(&mut resource, warned()).1, [Reason::NeedsAttention]);
    let before = resource.status.clone();
    assert!(before.ready().is_some_and(|ready| ready.status == "True" && ready.message.ends_with("Mind the limit.")));
    assert_eq!((pass(&mut resource, warned()).1, &resource.status), (Vec::new(), &before));
}

#[test]
fn a_stalled_topology_keeps_its_counts_and_an_unread_one_only_what_must_outlast_a_restart() {
    let (mut resource, counts) = (stored(json!({})), Counts { parked: Some(7), held: Some(2), ..Counts::default() });
    let problem = Some(Reason::QueueConflict.because(""));
    let (stalled, _) = pass(
        &mut resource,
        End::Checked(Findings { problem, counts, holds_dead_letters: true, ..Findings::default() }),
    );
    assert_eq!((stalled.sample.unwrap().counts, resource.status.parked), (counts, Some(7)));

    let (unread, _) = pass(&mut resource, End::Failed(Reason::BrokerUnreachable.because("")));
    assert_eq!((unread.sample.unwrap().counts, resource.status.parked), (Counts::default(), None));
    assert_eq!(resource.status.holds_dead_letters, Some(true));
}

#[test]
fn a_slow_pass_shows_only_for_a_new_spec_and_a_superseded_one_never() {
    let mut resource = stored(json!({}));
    assert!(matches!(pass(&mut resource, End::Superseded).0.next, Next::Nothing));
    assert_eq!((pass(&mut resource, End::Slow).1, resource.status.unfinished), (Vec::new(), Some(Unfinished::Build)));
    assert_eq!((pass(&mut resource, End::Checked(in_place())).1, resource.status.unfinished), (Vec::new(), None));
    assert!(matches!(pass(&mut resource, End::Slow).0.next, Next::Nothing));
}

#[test]
fn a_deleted_resource_goes_only_with_an_event_that_says_what_became_of_its_topology() {
    let mut resource = stored(json!({"deletionTimestamp": "2027-01-01T00:00:00Z"}));
    for waiting in
        [End::Removed(Removed::NotYet(Stage::Watching)), End::RemovalFailed(Reason::Unauthorized.because(""))]
    {
        assert_eq!(
            (pass(&mut resource, waiting).1, resource.status.unfinished),
            (Vec::new(), Some(Unfinished::Removal))
        );
    }
    let ends = [
        (End::Removed(Removed::Wholly), Reason::Deleted),
        (End::Removed(Removed::Kept { why: String::new(), problem: None }), Reason::Retained),
        (End::Left(Leaving::GaveUp(Reason::Unauthorized.because(""))), Reason::Abandoned),
    ];
    for (end, reason) in ends {
        let (report, events) = pass(&mut resource, end);
        assert!(matches!(report.next, Next::RemoveFinalizer) && events == [reason], "{report:?}");
    }
}
