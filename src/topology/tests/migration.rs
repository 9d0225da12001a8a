//! A migration that stops after any task loses nothing, and can be finished or put back.

use std::time::Duration;

use serde_json::{Value, json};

use super::{model::Model, operator::Operator, owner, policy, table, topology};
use crate::{
    api::{ExchangeType, Reason},
    topology::{
        migration::{Cargo, Migration, Proof, Proven, Refusal, Task},
        *,
    },
};

const HOLD: &str = "orders.migration.hold";

fn migration(spec: &Value) -> Migration {
    let topology = topology(spec.clone());
    let claim = Claim { owner: owner("orders"), names: topology.names.clone() };
    Migration { topology, claim, rival: Presence::Unknown, publishers_paused: false, consumers: 1 }
}

/// Queues by name and arguments, and bindings of direct exchanges by source, key and queue.
fn hand_built(queues: Value, bindings: &[(&str, &str, &str)]) -> Model {
    let mut model = Model::default();
    for (name, arguments) in queues.as_object().unwrap() {
        model.declare(name, table(arguments.clone()));
    }
    for (source, key, queue) in [("shop", "key", "orders")].iter().chain(bindings) {
        model.try_apply(&Step::DeclareExchange(Exchange::shared(source, ExchangeType::Direct))).unwrap();
        model.apply(&Step::Bind(Binding { arguments: Table::default(), ..Binding::by_key(source, queue, key) }));
    }
    model.put("orders", 3);
    model
}

fn dies_to(exchange: &str, key: &str) -> Value {
    json!({"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": key})
}

fn shapes() -> Vec<(Model, Value)> {
    let feeds = json!([{"exchange": "shop", "routingKeys": ["key"]}]);
    let republish = json!({"trigger": "Republish", "bindings": [{"exchange": "again", "routingKeys": ["key"]}]});
    let quorum = json!({"x-queue-type": "quorum", "x-dead-letter-exchange": "dead"});
    let mut taken_names = hand_built(
        json!({"orders": dies_to("orders.dlx", "k"), "orders.wait.1": dies_to("shop", "key"), "orders.parked": {}}),
        &[("orders.dlx", "k", "orders.wait.1"), ("give-up", "k", "orders.parked")],
    );
    taken_names.put("orders.parked", 2);
    taken_names.put("orders.wait.1", 2);
    vec![
        (hand_built(json!({"orders": dies_to("dead", "k"), "dlq": {}}), &[("dead", "k", "dlq")]), json!({})),
        (hand_built(json!({"orders": quorum}), &[("audit", "all", "orders")]), json!({"bindings": feeds})),
        (
            hand_built(json!({"orders": {}, "wait": dies_to("shop", "key")}), &[("again", "key", "wait")]),
            json!({"bindings": feeds, "retry": republish}),
        ),
        (taken_names, json!({"bindings": feeds})),
    ]
}

fn carry_out(model: &mut Model, task: &Task) {
    match task {
        Task::Step(step) => drop(model.try_apply(step).unwrap_or_else(|why| panic!("{step}: {why}"))),
        Task::Move(route) if route.cargo == Cargo::DeadLetters || !route.sorting.takes_live => {}
        Task::Move(route) => {
            assert_eq!(Vec::from_iter(model.route(&route.exchange, "any", &Table::default())), [route.to.as_str()]);
            model.take_all(&route.from).into_iter().for_each(|message| model.enqueue(&route.to, message));
        }
        Task::Empty { queues, moves, .. } => {
            moves.iter().for_each(|route| carry_out(model, &Task::Move(route.clone())));
            assert!(queues.iter().all(|queue| model.total(queue) == 0), "{queues:?}");
        }
        Task::Replace(queue) => {
            model.apply(&Step::DeleteQueue(queue.name.clone()));
            model.apply(&Step::DeclareQueue(queue.clone()));
        }
        Task::AwaitConsumer(_) => {}
    }
}

/// After each task one more message is published, which exactly one queue must take.
fn run(model: &mut Model, tasks: &[Task]) {
    for task in tasks {
        carry_out(model, task);
        let routed = Vec::from_iter(model.route("shop", "key", &Table::default()));
        assert!(routed == ["orders"] || routed == [HOLD], "{routed:?} after: {task}");
        model.put(&routed[0], 1);
        assert_eq!(model.lost, [], "{task}");
    }
}

fn assert_all_messages_are_in(model: &Model, queues: &[&str]) {
    assert_eq!(queues.iter().map(|queue| model.total(queue) as u64).sum::<u64>(), model.published);
    assert!(!model.inventory().iter().any(|object| object.contains("migrat")), "{:#?}", model.inventory());
}

fn their_bindings(model: &Model) -> Vec<String> {
    let bindings = model.listing.bindings.iter().map(|state| &state.binding);
    let theirs =
        bindings.filter(|it| !it.is_marked() && ["orders", "orders.parked"].contains(&it.destination.as_str()));
    let mut theirs: Vec<String> = theirs.map(ToString::to_string).collect();
    theirs.sort();
    theirs
}

#[test]
fn after_any_task_the_operator_stands_back_and_the_next_plan_reaches_ready() {
    for (start, spec) in shapes() {
        let migration = migration(&spec);
        let tasks = migration.plan(&start.snapshot()).unwrap().tasks;
        for done in 1..tasks.len() {
            let mut model = start.clone();
            run(&mut model, &tasks[..done]);

            let before = model.inventory();
            let problem = Operator::new(&migration.topology).findings(&mut model).problem;
            assert_eq!(problem.map(|problem| problem.reason), Some(Reason::MigrationUnfinished));
            let mut deleting = Operator::deleting(&migration.topology);
            deleting.goal = Goal::Remove(Deletion { only_if_empty: false, topology: None, called_off: None });
            assert!(matches!(deleting.pass(&mut model), Verdict::Removed(Removed::Kept { .. })));
            assert_eq!(model.inventory(), before);

            let rest = migration.plan(&model.snapshot()).unwrap_or_else(|why| panic!("{}: {why}", tasks[done - 1]));
            run(&mut model, &rest.tasks);
            let plan = model.plan(&migration.topology);
            assert!(plan.steps.is_empty() && plan.obstacles.is_empty(), "{}: {plan:#?}", tasks[done - 1]);
            assert!(!migration.plan(&model.snapshot()).unwrap().changes_objects());
            assert_eq!(their_bindings(&model), their_bindings(&start), "{}", tasks[done - 1]);
            assert_all_messages_are_in(&model, &["orders", "orders.parked"]);
        }
    }
}

#[test]
fn until_an_old_object_is_deleted_everything_can_be_put_back() {
    for (start, spec) in shapes() {
        let migration = migration(&spec);
        let tasks = migration.plan(&start.snapshot()).unwrap().tasks;
        let deletes = |task: &Task| matches!(task, Task::Replace(_) | Task::Step(Step::DeleteEmptyQueue(_)));
        for done in 1..=tasks.iter().position(deletes).unwrap() {
            let mut model = start.clone();
            run(&mut model, &tasks[..done]);
            let way_back = migration.way_back(&model.snapshot()).unwrap();
            run(&mut model, &way_back);
            assert_eq!(their_bindings(&model), their_bindings(&start), "{}", tasks[done - 1]);
            assert_eq!(model.policy_of("orders"), None);
            assert_all_messages_are_in(&model, &["orders", "orders.parked", "orders.wait.1"]);
        }
    }
}

#[test]
fn what_would_harm_a_message_or_another_queue_is_refused() {
    let refusal = |model: &Model, spec| migration(&spec).plan(&model.snapshot()).unwrap_err();
    let mut unbound = Model::default();
    unbound.declare("orders", Table::default());
    assert!(matches!(refusal(&unbound, json!({})), Refusal::NeedsPause(_)));

    let shared = json!({"orders": dies_to("orders.dlx", "k"), "refunds": dies_to("orders.dlx", "k"), "dlq": {}});
    let error = refusal(&hand_built(shared, &[("orders.dlx", "k", "dlq")]), json!({}));
    assert!(matches!(&error, Refusal::NameInUse { user, .. } if user.contains("refunds")), "{error}");

    let shared = json!({"orders": {}, "refunds": dies_to("", "orders.parked"), "orders.parked": {}});
    assert!(matches!(refusal(&hand_built(shared, &[]), json!({})), Refusal::ParkingInUse { .. }));

    for key in ["message-ttl", "expires", "max-length"] {
        let mut model = hand_built(json!({"orders": {}}), &[]);
        model.listing.operator_policies.push(policy("migration", 0, json!({key: 1_000})));
        assert!(matches!(refusal(&model, json!({})), Refusal::UnsafeHolding { cause, .. } if cause.contains(key)));
    }

    let keeps_newest = hand_built(json!({"orders": {"x-max-length": 3}}), &[]);
    let error = refusal(&keeps_newest, json!({"queue": {"maxLength": 3}}));
    assert!(error.to_string().contains("drop-head"), "{error}");
}

#[test]
fn a_zero_is_proof_only_long_after_the_last_message_and_a_queue_that_stays_full_is_given_up() {
    let queues = ["orders".to_owned()];
    let seconds_until_verdict = |model: &Model, disturbed_at| {
        let (snapshot, mut proof) = (model.snapshot(), Proof::new(model.now));
        (0..).find_map(|second| {
            let now = model.now + Duration::from_secs(second);
            if second == disturbed_at {
                proof.disturb(now);
            }
            let verdict = proof.judge(&queues, Reading { snapshot: &snapshot, began: now, ended: now });
            (verdict != Proven::NotYet).then_some((second, verdict))
        })
    };
    let mut model = hand_built(json!({"orders": {}}), &[]);
    assert_eq!(seconds_until_verdict(&model, 0), Some((60, Proven::Stuck("orders".into()))));
    model.take_all("orders");
    assert_eq!(seconds_until_verdict(&model, 0), Some((12, Proven::Empty)));
    assert_eq!(seconds_until_verdict(&model, 11), Some((23, Proven::Empty)));
}
