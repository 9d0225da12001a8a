//! Brokers that are not as we would like them, in the states that are hard to arrange on a real one.

use serde_json::json;

use super::{built, model::Model, operator::Operator, owner, policy, state, table, topology};
use crate::{api::Reason, topology::*};

fn refusal(model: &Model, topology: &Topology) -> Option<Reason> {
    let plan = model.plan(topology);
    Obstacle::together(&plan.obstacles, &owner("orders"))
        .filter(|_| plan.is_refused && plan.steps.is_empty())
        .map(|problem| problem.reason)
}

#[test]
fn editing_one_delay_is_one_write() {
    let (model, _) = built(json!({"retry": {"delays": ["1s", "2s"]}}));
    let plan = model.plan(&topology(json!({"retry": {"delays": ["1s", "3s"]}})));
    assert_eq!(
        plan.steps.iter().map(Step::to_string).collect::<Vec<_>>(),
        ["set policy \"retrytopology.orders.wait.2\""]
    );
}

#[test]
fn a_removed_wait_queue_without_a_sure_count_stays() {
    let shorter = topology(json!({"retry": {"delays": ["1s"]}}));
    let draining = || {
        let (mut model, _) = built(json!({"retry": {"delays": ["1s", "2s"]}}));
        model.put("orders.wait.2", 1);
        model.converge(&shorter);
        model.contents.clear();
        model
    };
    let is_deleted = |model: &Model| model.plan(&shorter).steps.iter().any(|step| !step.builds());
    assert!(is_deleted(&draining()));

    let mut leaderless = draining();
    state(&mut leaderless, "orders.wait.2").state = Some("minority".into());
    assert!(!is_deleted(&leaderless));

    let mut listed_twice = draining();
    let twin = state(&mut listed_twice, "orders.wait.2").clone();
    listed_twice.listing.queues.push(twin);
    assert!(!is_deleted(&listed_twice));

    let mut unlisted = draining();
    unlisted.listing.queues.retain(|queue| queue.name != "orders.wait.2");
    let implicit = json!({
        "source": "", "destination": "orders.wait.2", "destination_type": "queue",
        "routing_key": "orders.wait.2", "arguments": [], "properties_key": "",
    });
    unlisted.listing.bindings.push(serde_json::from_value(implicit).unwrap());
    assert_eq!(refusal(&unlisted, &shorter), Some(Reason::QueueUnavailable));

    let mut fed_by_another = draining();
    fed_by_another.apply(&Step::DeclareExchange(Exchange::shared("theirs", crate::api::ExchangeType::Fanout)));
    fed_by_another
        .apply(&Step::Bind(Binding { arguments: Table::default(), ..Binding::by_key("theirs", "orders.wait.2", "") }));
    assert!(!is_deleted(&fed_by_another));
}

#[test]
fn a_queue_that_only_has_a_wait_queues_name_is_neither_drained_nor_used() {
    let (mut model, spec) = built(json!({"retry": {"delays": ["1s"]}}));
    model.declare("orders.wait.2", table(json!({"x-queue-type": "quorum"})));
    model.listing.policies.push(policy("wait", 0, json!({"dead-letter-exchange": "theirs"})));
    assert_eq!(model.plan(&spec).steps, Steps::default());
    let longer = topology(json!({"retry": {"delays": ["1s", "2s"]}}));
    assert_eq!(refusal(&model, &longer), Some(Reason::QueueConflict));
}

#[test]
fn each_weakening_key_is_named_with_its_harm() {
    let cases = [
        (json!({}), "^orders$", json!({"overflow": "drop-head"}), Some("discards")),
        (json!({}), r"^(?!amq\.).*", json!({"expires": 60000}), Some("deletes the queue")),
        (json!({}), "wait", json!({"message-ttl": 10000}), Some("retries come early")),
        (json!({}), "wait", json!({"message-ttl": 300000}), None),
        (json!({}), "parked", json!({"message-ttl": 300000}), Some("parked messages expire")),
        (json!({}), "parked", json!({"delivery-limit": 20}), Some("can replay it")),
        (json!({}), "^orders$", json!({"delivery-limit": 5}), Some("parked sooner")),
        (json!({}), ".*", json!({"delivery-limit": -1}), None),
        (json!({}), ".*", json!({"max-length": 1000}), None),
        (json!({"type": "classic"}), ".*", json!({"max-length": 1000}), Some("dropped when it is full")),
        // The broker skips a policy with a key that the queue's type lacks.
        (json!({}), ".*", json!({"expires": 60000, "ha-mode": "all"}), None),
    ];
    for (queue, pattern, definition, harm) in cases {
        let (mut model, spec) = built(json!({"queue": queue}));
        model.listing.operator_policies.push(policy(pattern, 0, definition.clone()));
        let problems = Vec::from_iter(model.plan(&spec).obstacles.iter().map(|it| it.problem(&owner("orders"))));
        match harm {
            Some(harm) => assert!(problems[0].message.contains(harm), "{definition}: {problems:?}"),
            None => assert_eq!(problems, [], "{definition}"),
        }
    }
}

#[test]
fn nothing_is_built_under_a_policy_that_would_outrank_or_tie_with_ours() {
    for priority in [Policy::PRIORITY, Policy::PRIORITY + 1] {
        let mut model = Model::default();
        model.listing.policies.push(policy("wait", priority, json!({"max-length": 5})));
        assert_eq!(refusal(&model, &topology(json!({}))), Some(Reason::PolicyOverridden));
    }
}

#[test]
fn a_topology_in_use_that_is_outranked_says_so_and_writes_nothing() {
    let (mut model, spec) = built(json!({}));
    model.listing.policies.push(policy("^orders$", Policy::PRIORITY + 1, json!({"max-length": 5})));
    let plan = model.plan(&spec);
    assert!(matches!(&plan.obstacles[..], [Obstacle::Outranked { .. }]) && plan.steps.is_empty(), "{plan:?}");
}

#[test]
fn an_old_binding_stays_until_its_replacement_can_be_made() {
    let (model, _) = built(json!({"bindings": [{"exchange": "old", "type": "fanout"}]}));
    let plan = model.plan(&topology(json!({"bindings": [{"exchange": "new"}]})));
    assert_eq!(
        (plan.obstacles[0].problem(&owner("orders")).reason, plan.steps.is_empty()),
        (Reason::ExchangeNotFound, true)
    );
}

#[test]
fn only_the_same_names_take_up_a_retained_topology() {
    let (model, spec) = built(json!({}));
    let of = |queue: &str, parked: &str, presence| {
        let claim = Claim { owner: owner("heir"), names: Names { queue: queue.into(), parked: parked.into() } };
        standing(&claim, &model.snapshot(), |_| presence)
    };
    assert_eq!(of("orders", &spec.names.parked, Presence::Gone), Standing::Retained);
    assert_eq!(of("orders.wait.33", "lot", Presence::Present), Standing::Unclaimed);
    let taken = [
        of("orders", "orders.parked", Presence::Present),
        of("orders", "orders.parked", Presence::Unknown),
        of("orders", "lot", Presence::Gone),
        of("orders.wait.32", "lot", Presence::Gone),
        of("other", "orders.parked", Presence::Present),
    ];
    for standing in taken {
        assert!(matches!(standing, Standing::Taken { .. }), "{standing:?}");
    }
}

#[test]
fn a_resource_that_never_took_a_queue_deletes_nothing() {
    let mut model = Model::default();
    model.declare("orders", Table::default());
    let spec = topology(json!({}));
    assert_eq!(
        Teardown::new(&spec.names, &model.standing(&spec), &model.snapshot()).remove_with_messages(),
        Steps::default()
    );
}

#[test]
fn an_obstacle_does_not_keep_a_topology_in_use_from_its_policies_or_its_bindings() {
    let spec =
        |delays: &[&str]| json!({"retry": {"delays": delays}, "bindings": [{"exchange": "shop", "type": "fanout"}]});
    let (mut model, _) = built(spec(&["1s"]));
    model.declare("orders.wait.2", Table::default());
    let (longer, whole) = (topology(spec(&["1s", "1s"])), model.inventory());
    model.listing.policies.clear();
    model.listing.bindings.retain(|state| state.binding.source != "shop");

    model.put("orders.parked", 2);
    assert_eq!(Operator::new(&longer).findings(&mut model).counts.parked, Some(2));
    assert_eq!(refusal(&model, &longer), Some(Reason::QueueConflict));
    assert_eq!(model.inventory(), whole);
}

#[test]
fn a_work_queue_that_lost_its_policy_gets_it_before_any_other_repair() {
    let (mut model, topology) = built(json!({}));
    model.apply(&Step::DeletePolicy("retrytopology.orders".into()));
    model.apply(&Step::DeleteQueue("orders.wait.1".into()));
    let first = model.plan(&topology).steps.take_phase();
    assert_eq!(first.iter().map(Step::to_string).collect::<Vec<_>>(), ["set policy \"retrytopology.orders\""]);
}

#[test]
fn no_message_is_released_from_a_queue_whose_arguments_send_it_elsewhere() {
    let (mut model, Topology { names, .. }) = built(json!({}));
    let may_release =
        |model: &Model| Safety { names: &names, snapshot: &model.snapshot() }.may_release(&names.parked).is_ok();
    assert!(may_release(&model));
    for arguments in [json!({"x-dead-letter-exchange": "gone"}), json!({"x-dead-letter-strategy": "at-most-once"})] {
        state(&mut model, &names.parked).arguments = table(arguments);
        assert!(!may_release(&model));
    }
}

#[test]
fn a_stalled_classic_queue_is_not_pointed_at_an_exchange_that_is_not_built() {
    let spec = |retry| json!({"queue": {"type": "classic"}, "retry": retry});
    let (mut model, _) = built(spec(json!({"trigger": "Republish", "delays": ["1s"]})));
    model.declare("orders.wait.2", Table::default());
    model.apply(&Step::DeleteExchange("orders.dlx".into()));
    model.apply(&Step::DeletePolicy("retrytopology.orders".into()));
    Operator::new(&topology(spec(json!({"delays": ["1s", "1s"]})))).findings(&mut model);
    assert_eq!(model.snapshot().settings("orders").text("dead-letter-exchange").as_deref(), Some("orders.park"));
}
