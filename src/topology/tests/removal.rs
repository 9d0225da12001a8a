//! Deleting a resource, and who has its topology afterwards.

use std::time::Duration;

use serde_json::json;

use super::{
    built,
    model::Model,
    operator::{Operator, TERMS},
    owner, state,
};
use crate::{api::Reason, topology::*};

fn fed() -> (Model, Topology) {
    built(json!({"bindings": [{"exchange": "shop", "type": "fanout"}]}))
}

/// Polls every `interval` seconds until the deletion ends. `before` is given the number of each poll.
fn delete(model: &mut Model, spec: &Topology, interval: u64, mut before: impl FnMut(&mut Model, u64)) -> Removed {
    let mut operator = Operator::deleting(spec);
    for poll in 0..100 {
        before(model, poll);
        match operator.pass(model) {
            Verdict::Removed(Removed::NotYet(_)) => model.advance(Duration::from_secs(interval)),
            Verdict::Removed(removed) => return removed,
            other => panic!("{other:?}"),
        }
    }
    panic!("the deletion never ends");
}

fn kept_because(removed: Removed) -> String {
    match removed {
        Removed::Kept { why, problem: None } => why,
        other => panic!("{other:?}"),
    }
}

#[test]
fn an_unused_topology_is_watched_then_cut_off_then_watched_again() {
    let (mut model, spec) = fed();
    let mut operator = Operator::deleting(&spec);
    let verdicts = [0, 14, 1, 14, 1].map(|seconds| {
        model.advance(Duration::from_secs(seconds));
        (operator.pass(&mut model), model.route("shop", "", &Table::default()).len())
    });
    let waits = |stage, routes| (Verdict::Removed(Removed::NotYet(stage)), routes);
    let (watching, cut_off) = (|| waits(Stage::Watching, 1), || waits(Stage::CutOff, 0));
    assert_eq!(verdicts, [watching(), watching(), cut_off(), cut_off(), (Verdict::Removed(Removed::Wholly), 0)]);
    assert_eq!((model.listing.queues.len(), model.listing.policies.len(), model.listing.exchanges.len()), (0, 0, 1));
}

#[test]
fn a_message_that_the_counts_have_not_shown_keeps_the_topology_whichever_step_it_precedes() {
    for at in 0..16 {
        let (mut model, spec) = fed();
        let (whole, mut operator, mut steps) = (model.inventory(), Operator::deleting(&spec), 0);
        let mut arrives = |model: &mut Model, _: &Step| {
            model.put("orders", usize::from(steps == at));
            steps += 1;
        };
        let verdicts = [(); 5].map(|()| {
            model.advance(Duration::from_secs(15));
            operator.pass_with(&mut model, &mut arrives)
        });
        assert!(matches!(verdicts[4], Verdict::Removed(Removed::Kept { .. })), "{at}: {verdicts:?}");
        assert_eq!((model.ready("orders"), model.inventory()), (1, whole), "{at}");
    }
}

#[test]
fn a_work_queue_in_use_is_kept_whole_though_it_has_no_policy() {
    let (mut model, spec) = fed();
    let whole = model.inventory();
    model.listing.policies.retain(|policy| policy.name.contains(".wait.") || policy.name.ends_with(".parked"));
    model.put("orders", 3);
    let removed = delete(&mut model, &spec, 2, |model, _| assert!(model.snapshot().is_bound("orders")));
    assert_eq!(kept_because(removed), "queue \"orders\" holds 3 message(s)");
    assert_eq!(model.inventory(), whole);
}

#[test]
fn neither_a_busy_vhost_nor_a_failed_read_of_statistics_makes_it_give_up() {
    for (interval, failing) in [(70, 99), (70, 1), (2, 15), (30, 2)] {
        let (mut model, spec) = fed();
        let removed = delete(&mut model, &spec, interval, |model, poll| model.has_statistics = poll != failing);
        assert_eq!(removed, Removed::Wholly, "{interval} {failing}");
    }
}

#[test]
fn what_can_never_be_proven_unused_is_kept() {
    let (mut model, spec) = fed();
    assert!(
        kept_because(delete(&mut model, &spec, 2, |model, _| model.has_statistics = false))
            .contains("no consumer count")
    );

    let (mut model, spec) = fed();
    let new_leader = |model: &mut Model, poll: u64| state(model, "orders").leader = Some((poll / 5).to_string());
    assert!(kept_because(delete(&mut model, &spec, 2, new_leader)).contains("one leader"));
}

#[test]
fn a_resource_that_waited_behind_an_owner_takes_over_late_and_only_if_it_would_not_remove() {
    for removes in [true, false] {
        let (mut model, spec) = fed();
        let (whole, mut second) = (model.inventory(), Operator::new(&spec));
        (second.claim.owner, second.goal) = (owner("second"), Goal::Converge(spec.clone(), Terms { removes, ..TERMS }));
        assert_eq!(second.findings(&mut model).blocked_by, Some(owner("orders")));

        // The owner is deleted, and the operator restarts.
        second.presence = Presence::Gone;
        second.history = History::resume(Some(Operator::new(&spec).claim), false);
        assert!(second.run(&mut model, 12).problem.is_some());
        assert_eq!(model.inventory(), whole);
        let reason = second.run(&mut model, 600).problem.map(|problem| problem.reason);
        assert_eq!((reason, model.inventory() == whole), (removes.then_some(Reason::OwnedByAnother), removes));
    }
}

#[test]
fn an_owner_whose_claim_was_lost_gets_time_to_make_it_again() {
    let (mut model, spec) = fed();
    let mut second = Operator::new(&spec);
    second.claim.owner = owner("second");
    second.pass(&mut model);
    model.apply(&Step::DeleteExchange("orders.owner".into()));
    assert_eq!(second.run(&mut model, 84).problem.unwrap().reason, Reason::Progressing);
    assert_eq!(second.run(&mut model, 6).problem, None);
}

#[test]
fn a_layout_from_a_later_release_is_left_alone() {
    let (mut model, spec) = fed();
    let record = model.listing.exchanges.iter_mut().find(|state| state.exchange.name == "orders.owner").unwrap();
    record.exchange = record.exchange.clone().with("layout", 3);
    model.listing.policies.clear();
    let whole = model.inventory();
    assert!(Operator::new(&spec).findings(&mut model).problem.unwrap().message.contains("layout 3"));
    delete(&mut model, &spec, 2, |_, _| {});
    assert_eq!(model.inventory(), whole);
}
