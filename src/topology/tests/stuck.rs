//! Messages that are stuck: behind a head that never expires, or as dead letters that the broker takes for a loop.

use std::time::Duration;

use serde_json::json;

use super::{built, model::Model, operator::Operator, policy};
use crate::{api::Reason, topology::*};

const SECOND: Duration = Duration::from_secs(1);
const WAIT: &str = "orders.wait.1";

/// Has `count` messages expire in the work queue while the route for that is missing, so that they loop.
fn jam(model: &mut Model, count: usize) {
    let is_route = |state: &&BindingState| state.binding.arguments.text(LAST_REASON) == Some("expired");
    model.apply(&Step::Unbind(model.listing.bindings.iter().find(is_route).unwrap().clone()));
    model.put("orders", count);
    model.fail_all("orders", "expired");
    model.advance(SECOND * 2);
}

#[test]
fn looped_dead_letters_are_parked_and_the_retries_behind_them_keep_their_rung() {
    for looped in [3, 40] {
        let (mut model, spec) = built(json!({"retry": {"delays": ["1s"]}}));
        let whole = model.inventory();
        jam(&mut model, looped);
        model.put("orders", 5);
        model.fail_all("orders", "rejected");

        let findings = Operator::new(&spec).run(&mut model, 120);
        assert_eq!((findings.problem, model.ready("orders.parked")), (None, looped));
        let returned: Vec<_> = model.take_all("orders").into_iter().map(|message| message.came_by).collect();
        assert_eq!(returned, ["orders.back.1"; 5]);
        assert_eq!(model.inventory(), whole);
    }
}

#[test]
fn a_loop_between_the_work_queue_and_parking_ends_in_parking() {
    for expires_first_in in ["orders", "orders.parked"] {
        let (mut model, spec) = built(json!({"retry": {"delays": ["1h"]}}));
        model.put(expires_first_in, 40);
        for queue in [expires_first_in, "orders", "orders.parked"] {
            model.fail_all(queue, "expired");
        }
        assert_eq!(model.ready("orders") + model.ready("orders.parked"), 0);
        model.put("orders", 5);
        model.fail_all("orders", "rejected");

        assert_eq!(Operator::new(&spec).run(&mut model, 120).problem, None);
        assert_eq!((model.ready("orders.parked"), model.ready(WAIT)), (40, 5), "{expires_first_in}");
    }
}

#[test]
fn dead_letters_for_a_full_queue_are_no_loop_and_the_limit_is_named() {
    let (mut model, spec) = built(json!({"retry": {"delays": []}}));
    model.listing.operator_policies.push(policy("parked", 0, json!({"max-length": 10})));
    let mut operator = Operator::new(&spec);
    let warning = operator.findings(&mut model).warnings.concat();
    assert!(warning.contains("\"orders.parked\"") && warning.contains("operator policy \"theirs\""), "{warning}");

    model.put("orders.parked", 10);
    model.contents.entry("orders".into()).or_default().held = vec![Default::default(); 40];
    let problem = operator.run(&mut model, 600).problem.unwrap();
    assert_eq!((problem.reason, &operator.done[..]), (Reason::DeadLettersHeld, &[][..]));
    assert!(
        problem.message.contains("\"orders.parked\" refuses") && problem.message.contains("\"theirs\""),
        "{problem}"
    );
}

#[test]
fn held_dead_letters_are_reported_straight_after_a_restart_until_they_move() {
    let (mut model, spec) = built(json!({}));
    model.contents.entry(WAIT.into()).or_default().held = vec![Default::default(); 3];
    assert_eq!(Operator::new(&spec).findings(&mut model).problem, None);

    let mut restarted = Operator { history: History::resume(None, true), ..Operator::new(&spec) };
    assert_eq!(restarted.findings(&mut model).problem.unwrap().reason, Reason::DeadLettersHeld);
    model.contents.clear();
    assert_eq!(restarted.findings(&mut model).problem, None);
}

/// Runs for `seconds`, with this many arrivals in the wait queue before each second and each step. No message may
/// come back before its delay. Returns how many came back.
fn run_with_arrivals(model: &mut Model, spec: &Topology, seconds: usize, arrivals: impl Fn(usize) -> usize) -> usize {
    let (mut operator, mut arrived, mut returned) = (Operator::new(spec), Vec::new(), 0);
    for second in 0..seconds {
        model.put(WAIT, arrivals(second));
        operator.pass_with(model, |model, _| {
            model.put(WAIT, arrivals(second).min(1));
            model.advance(Duration::from_millis(100));
        });
        arrived.extend(model.contents[WAIT].ready.iter().map(|message| (message.id, message.arrived.unwrap())));
        for message in model.take_all("orders") {
            let since = arrived.iter().find(|(id, _)| *id == message.id).map(|(_, since)| *since);
            let waited = since.map(|since| message.arrived.unwrap() - since);
            assert!(waited.is_none_or(|waited| waited >= SECOND * 40), "{waited:?}, at second {second}");
            returned += 1;
        }
        model.advance(SECOND);
    }
    returned
}

#[test]
fn identical_messages_at_a_rising_rate_never_come_back_early() {
    let (mut model, spec) = built(json!({"retry": {"delays": ["40s"], "trigger": "Republish"}}));
    assert!(run_with_arrivals(&mut model, &spec, 200, |second| 1 + second / 20) > 500);
}

#[test]
fn only_overdue_messages_are_sent_on_however_many_block_the_queue() {
    for (blocking, rate) in [(1, 0), (1, 3), (2, 3), (25, 3), (26, 1), (700, 2)] {
        let (mut model, spec) = built(json!({"retry": {"delays": ["40s"]}}));
        model.apply(&Step::DeletePolicy(Names::policy(WAIT)));
        model.put(WAIT, blocking);
        run_with_arrivals(&mut model, &spec, 60, |_| rate);
        let oldest = model.contents[WAIT].ready.front().map(|message| model.now - message.arrived.unwrap());
        assert!(oldest.is_none_or(|age| age <= SECOND * 40), "{blocking}, {rate}: {oldest:?}");
    }
}

#[test]
fn a_policy_that_goes_again_during_the_unblocking_loses_nothing() {
    let (mut model, spec) = built(json!({"retry": {"delays": ["1s"]}}));
    model.apply(&Step::DeletePolicy(Names::policy(WAIT)));
    model.put(WAIT, 200);
    let (mut operator, mut releases) = (Operator::new(&spec), 0);
    for _ in 0..10 {
        operator.pass_with(&mut model, |model, step| {
            releases += usize::from(matches!(step, Step::Release(..)));
            if releases == 2 && matches!(step, Step::Release(..)) {
                model.apply(&Step::DeletePolicy(Names::policy(WAIT)));
            }
        });
        model.advance(SECOND * 6);
    }
    assert_eq!((releases > 2, model.ready("orders")), (true, 200));
}

#[test]
fn a_look_that_fails_is_a_warning_and_costs_no_other_finding() {
    let (mut model, spec) = built(json!({"retry": {"delays": ["1s"]}}));
    model.apply(&Step::DeletePolicy(Names::policy(WAIT)));
    model.put(WAIT, 1);
    model.put("orders.parked", 7);
    model.refuses_looks = true;
    let findings = Operator::new(&spec).findings(&mut model);
    assert_eq!((findings.problem, findings.counts.parked), (None, Some(7)));
    assert!(findings.warnings[0].contains("kubectl retry flush orders"), "{:?}", findings.warnings);
}
