//! Consumers that requeue, and the delay that RabbitMQ 4.3 can give them.

use std::time::Duration;

use serde_json::{Value, json};

use super::{built, model::Model, operator::Operator, policy, state, table, topology};
use crate::{api::Reason, topology::*};

const NEW: Version = Version(4, 3, 1);

/// The delay that is in force on the work queue once the topology is built, or why it is not.
fn delay(mut model: Model, version: Version, queue: Value) -> Result<Option<u64>, Reason> {
    model.version = version;
    match Operator::new(&topology(json!({"queue": queue}))).findings(&mut model).problem {
        Some(problem) => Err(problem.reason),
        None => Ok(model.snapshot().settings("orders").number("delayed-retry-min")),
    }
}

#[test]
fn our_default_gives_way_to_anybodys_own_delay_and_to_a_single_active_consumer() {
    let empty = Model::default;
    assert_eq!(delay(empty(), NEW, json!({})), Ok(Some(1_000)));
    assert_eq!(delay(empty(), Version(4, 3, 0), json!({})), Ok(None));
    assert_eq!(delay(empty(), NEW, json!({"type": "classic"})), Ok(None));
    assert_eq!(delay(empty(), NEW, json!({"arguments": {"x-single-active-consumer": true}})), Ok(None));

    let own = json!({"delayed-retry-type": "all", "delayed-retry-min": 5_000});
    assert_eq!(delay(empty(), NEW, json!({"extraPolicy": own})), Ok(Some(5_000)));
    let existing = |arguments: Value| {
        let mut model = empty();
        model.declare("orders", table(arguments).with("x-queue-type", "quorum"));
        model
    };
    let by_argument = existing(json!({"x-delayed-retry-type": "all", "x-delayed-retry-min": 5_000}));
    assert_eq!(delay(by_argument, NEW, json!({})), Ok(Some(5_000)));
    let (mut by_policy, mut by_operator) = (existing(json!({})), empty());
    by_policy.listing.policies.push(policy("^orders$", 0, own.clone()));
    assert_eq!(delay(by_policy, NEW, json!({})), Err(Reason::PolicyDisplaced));
    by_operator.listing.operator_policies.push(policy("^orders$", 0, own.clone()));
    assert_eq!(delay(by_operator.clone(), NEW, json!({})), Ok(Some(5_000)));
    by_operator.listing.operator_policies[0].pattern = "parked".into();
    assert_eq!(delay(by_operator, NEW, json!({})), Err(Reason::PolicyOverridden));
}

#[test]
fn old_and_new_nodes_that_answer_in_turn_cause_one_write() {
    let (mut model, spec) = built(json!({}));
    let mut operator = Operator::new(&spec);
    for version in [NEW, Version(4, 2, 5)].repeat(3) {
        model.version = version;
        operator.pass(&mut model);
    }
    assert_eq!(operator.done.len(), 1);
}

#[test]
fn what_the_broker_delays_is_waiting_and_not_held() {
    for has_statistics in [true, false] {
        let native = json!({"delayed-retry-type": "failed", "delayed-retry-min": 5_000});
        let (mut model, spec) = built(json!({"queue": {"extraPolicy": native}}));
        (model.version, model.has_statistics, model.delayed) = (NEW, has_statistics, 50);
        let findings = Operator::new(&spec).run(&mut model, 120);
        assert_eq!((findings.counts.waiting, findings.counts.held), (Some(50), Some(0)));
        assert_eq!((findings.problem, findings.warnings), (None, Vec::new()));
    }
}

#[test]
fn a_loop_is_told_from_retries_by_redeliveries_that_end_nowhere() {
    // Redeliveries and acks in each of twenty readings, which are this many seconds apart.
    let is_loop = |traffic: fn(u64) -> (u64, u64), apart: u64| {
        let (mut model, spec) = built(json!({}));
        model.put("orders", 1);
        let (mut operator, mut total) = (Operator::new(&spec), Traffic::default());
        let readings = (0..20).map(|reading| {
            (total.redeliver, total.ack) = (total.redeliver + traffic(reading).0, total.ack + traffic(reading).1);
            state(&mut model, "orders").message_stats = Some(total);
            model.advance(Duration::from_secs(apart));
            operator.findings(&mut model).has_requeue_loop
        });
        readings.fold(false, |_, latest| latest)
    };
    assert!(is_loop(|_| (90_000, 100), 30));
    assert!(is_loop(|reading| (u64::from(reading % 6 == 1), 0), 300), "a consumer that hangs");
    assert!(!is_loop(|_| (300, 100), 30), "short retries");
    assert!(!is_loop(|reading| (u64::from(reading == 3) * 250, 0), 30), "one crash");
    assert!(!is_loop(|reading| if reading < 10 { (90_000, 0) } else { (0, 100) }, 30), "a consumer that was mended");
}

#[test]
fn a_setting_that_does_nothing_on_a_classic_queue_is_not_passed_over() {
    let warnings = |version| {
        let (mut model, spec) = built(json!({"queue": {"type": "classic", "consumerTimeout": "1m"}}));
        model.version = version;
        model.plan(&spec).warnings.concat()
    };
    assert_eq!(warnings(Version(4, 2, 5)), "");
    assert!(warnings(NEW).contains("has no effect"));
}
