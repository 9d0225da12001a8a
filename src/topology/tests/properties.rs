//! What must hold for any valid spec, and at any moment between two.

use std::collections::BTreeSet;

use proptest::{collection::vec, option, prelude::*, sample::select};
use serde_json::{Value, json};

use super::{model::Model, topology};
use crate::{
    api::{QueueType, Trigger},
    seed,
    topology::*,
};

/// The immutable part of a spec.
fn queue() -> impl Strategy<Value = Value> {
    let name = select(vec!["orders", "a.b", "a b+c%2F/é", r"(x|y)[*]\d$", "orders.wait.1"]);
    (name, select(vec!["quorum", "classic"]), option::of(Just("lot")))
        .prop_map(|(name, type_, lot)| json!({"queue": {"name": name, "type": type_}, "parking": {"name": lot}}))
}

fn bindings(prefix: &'static str) -> impl Strategy<Value = Vec<Value>> {
    let choices = vec![
        json!({"exchange": format!("{prefix}direct"), "type": "direct", "routingKeys": ["a"]}),
        json!({"exchange": format!("{prefix}direct"), "type": "direct", "routingKeys": ["a", "b"], "keepUnroutable": true}),
        json!({"exchange": format!("{prefix}fanout"), "type": "fanout"}),
        json!({"exchange": format!("{prefix}headers"), "type": "headers", "headers": {"kind": "a"}}),
        json!({"exchange": format!("{prefix}headers"), "type": "headers", "headers": {"kind": "a", "x-size": 1}, "match": "any"}),
    ];
    vec(select(choices), 0..3)
}

/// `N` specs of one resource.
pub fn specs<const N: usize>() -> impl Strategy<Value = [Topology; N]> {
    let delays = prop_oneof![9 => vec(select(vec!["1s", "2s"]), 0..5), 1 => vec(Just("3s"), 9..12)];
    let mutable = (delays, option::of(bindings("retry-")), bindings(""), option::of(1..100));
    (queue(), vec(mutable, N)).prop_map(|(queue, mutable)| {
        std::array::from_fn(|i| {
            let ((delays, republish, bindings, max_length), mut spec) = (&mutable[i], queue.clone());
            spec["queue"]["maxLength"] = json!(max_length);
            spec["bindings"] = json!(bindings);
            spec["retry"] = match republish {
                Some(bindings) => json!({"delays": delays, "trigger": "Republish", "bindings": bindings}),
                None => json!({"delays": delays}),
            };
            topology(spec)
        })
    })
}

/// The steps in one of the orders in which they could land.
pub fn shuffled(mut steps: Steps, seed: u64) -> Vec<Step> {
    let mut order = Vec::new();
    while !steps.is_empty() {
        let mut phase: Vec<_> = (1..).zip(steps.take_phase()).collect();
        phase.sort_by_key(|(i, _): &(u64, Step)| (seed | 1).wrapping_mul(*i).wrapping_mul(0x9e37_79b9_7f4a_7c15));
        order.extend(phase.into_iter().map(|(_, step)| step));
    }
    order
}

#[track_caller]
fn only(queues: BTreeSet<String>) -> String {
    assert_eq!(queues.len(), 1, "a message would go to {queues:?}");
    queues.into_iter().next().unwrap()
}

/// Every queue has its policy, and a message at any place has exactly one way on.
fn assert_safe(model: &Model, names: &Names) {
    for queue in &model.listing.queues {
        let policy = model.policy_of(&queue.name).unwrap_or_else(|| panic!("{} has no policy", queue.name));
        assert_eq!(policy.name, Names::policy(&queue.name));
        let Some(exchange) = policy.definition.text("dead-letter-exchange") else { continue };
        if queue.name == names.queue {
            for came_by in (1..=12).map(|rung| names.back(rung)).chain([String::new()]) {
                only(model.dead_letter(exchange, "rejected", &came_by));
            }
            for reason in ["expired", "maxlen", "delivery_limit"] {
                assert_eq!(only(model.dead_letter(exchange, reason, &names.back(1))), names.parked);
            }
        } else if model.total(&queue.name) > 0 || is_fed(model, &queue.name) {
            assert_eq!(only(model.dead_letter(exchange, "expired", "")), names.queue);
        }
    }
    if model.has(Destination::Exchange, &names.retry()) {
        for count in 0..=12 {
            only(model.route(&names.retry(), "key", &Table::default().with(RETRY_COUNT, count)));
        }
    }
}

fn is_fed(model: &Model, queue: &str) -> bool {
    model.listing.bindings.iter().any(|state| state.binding.destination == queue)
}

/// Which of some typical publishes reach the work queue.
fn fed_by(model: &Model, names: &Names) -> BTreeSet<(&'static str, &'static str)> {
    let publishes = [("direct", "a"), ("direct", "b"), ("fanout", ""), ("headers", "")];
    let headers = Table::default().with("kind", "a");
    publishes
        .into_iter()
        .filter(|(exchange, key)| model.route(exchange, key, &headers).contains(&names.queue))
        .collect()
}

/// The queues that a message that always fails goes through, having come in by `came_by`.
fn journey(model: &Model, topology: &Topology, mut came_by: String) -> Vec<String> {
    let (names, mut visited) = (&topology.names, Vec::new());
    while visited.last() != Some(&names.parked) {
        let next = only(match topology.trigger {
            Trigger::Reject => {
                model.dead_letter(model.dead_letter_exchange(&names.queue).unwrap(), "rejected", &came_by)
            }
            Trigger::Republish => {
                model.route(&names.retry(), "key", &Table::default().with(RETRY_COUNT, visited.len() + 1))
            }
        });
        came_by = model.dead_letter_exchange(&next).unwrap().into();
        assert_eq!(only(model.dead_letter(&came_by, "expired", "")), names.queue);
        visited.push(next);
        assert!(visited.len() < 40, "it is never parked");
    }
    visited
}

fn assert_ladder(model: &Model, topology: &Topology) {
    let names = &topology.names;
    let expected: Vec<String> =
        (1..=topology.delays.len()).map(|rung| names.wait(rung)).chain([names.parked.clone()]).collect();
    assert_eq!(journey(model, topology, String::new()), expected);
    assert_eq!(journey(model, topology, names.replay()), expected);
    for (queue, delay) in expected.iter().zip(&topology.delays) {
        assert_eq!(model.policy_of(queue).unwrap().definition.get("message-ttl"), Some(&json!(delay.0)));
    }
}

pub fn built(topology: &Topology) -> Model {
    let mut model = Model::default();
    model.converge(topology);
    model
}

fn fill(model: &mut Model) {
    model.listing.queues.clone().iter().for_each(|queue| model.put(&queue.name, 1));
}

proptest! {
    #![proptest_config(seed::config(96))]

    #[test]
    fn one_plan_builds_the_ladder_and_the_next_is_empty([spec] in specs(), seed: u64) {
        let mut model = Model::default();
        for step in shuffled(model.plan(&spec).steps, seed) {
            model.apply(&step);
            prop_assert!(model.listing.queues.iter().all(|queue| model.policy_of(&queue.name).is_some()), "after {step}");
            if let Some(exchange) = model.dead_letter_exchange(&spec.names.queue) {
                only(model.dead_letter(exchange, "rejected", ""));
            }
        }
        let again = model.plan(&spec);
        prop_assert_eq!((again.steps, again.obstacles), Default::default());
        assert_safe(&model, &spec.names);
        assert_ladder(&model, &spec);
    }

    #[test]
    fn no_prefix_of_an_edit_loses_or_doubles_a_message([from, to] in specs(), seed: u64) {
        let (mut model, names) = (built(&from), &from.names);
        let always_fed = &fed_by(&model, names) & &fed_by(&built(&to), names);
        fill(&mut model);
        for round in 0..4 {
            for step in shuffled(model.plan(&to).steps, seed) {
                model.apply(&step);
                assert_safe(&model, names);
                prop_assert!(fed_by(&model, names).is_superset(&always_fed), "after {step}");
            }
            assert_ladder(&model, &to);
            // The work queue is never empty, so it may always hold a message from a removed rung.
            if to.trigger == Trigger::Reject && from.trigger == Trigger::Reject {
                for rung in to.delays.len() + 1..=from.delays.len() {
                    prop_assert_eq!(journey(&model, &to, names.back(rung)), [names.parked.clone()]);
                }
            }
            if round == 1 {
                model.contents.retain(|queue, _| names.wait_rung(queue).is_none_or(|rung| rung <= to.delays.len()));
            }
        }
        let last = model.plan(&to);
        prop_assert_eq!(&model.lost, &[]);
        prop_assert_eq!((last.steps, last.draining), Default::default());
        prop_assert!(!model.has(Destination::Queue, &names.wait(to.delays.len() + 1)));
        prop_assert_eq!(fed_by(&model, names), fed_by(&built(&to), names));
    }

    #[test]
    fn an_edit_that_was_cut_off_can_be_followed_by_any_other([from, via, to] in specs(), seed: u64, cut in 0..40usize) {
        let mut model = built(&from);
        fill(&mut model);
        shuffled(model.plan(&via).steps, seed).iter().take(cut).for_each(|step| model.apply(step));
        for step in shuffled(model.plan(&to).steps, seed) {
            model.apply(&step);
            assert_safe(&model, &from.names);
        }
        model.converge(&to);
        assert_ladder(&model, &to);
    }

    #[test]
    fn whatever_is_deleted_comes_back([spec] in specs(), seed: u64) {
        let whole = built(&spec);
        let Listing { queues, exchanges, bindings, policies, .. } = whole.listing.clone();
        let deletions = (bindings.into_iter().map(Step::Unbind))
            .chain(queues.into_iter().map(|queue| Step::DeleteQueue(queue.name)))
            .chain(exchanges.into_iter().map(|state| Step::DeleteExchange(state.exchange.name)))
            .chain(policies.into_iter().map(|policy| Step::DeletePolicy(policy.name)));
        let mut model = whole.clone();
        (0..).zip(deletions).filter(|(i, _)| seed.rotate_left(*i) % 4 == 0).for_each(|(_, step)| model.apply(&step));
        // The broker would find that it loops without a rejection. That is still better than a classic queue's drop.
        let expired_can_wait = |model: &Model| {
            model.dead_letter(&spec.names.dlx(), "expired", "").iter().any(|queue| *queue != spec.names.parked)
        };
        for step in shuffled(model.plan(&spec).steps, seed) {
            let before = expired_can_wait(&model);
            model.apply(&step);
            prop_assert!(before || spec.queue_type == QueueType::Classic || !expired_can_wait(&model), "after {step}");
        }
        model.converge(&spec);
        prop_assert_eq!(model.inventory(), whole.inventory());
    }

    #[test]
    fn a_teardown_removes_all_that_is_ours_wherever_it_is_cut_off([from, spec] in specs(), seed: u64, cut in 0..40usize) {
        let mut model = built(&from);
        fill(&mut model);
        model.converge(&spec);
        for limit in [cut, usize::MAX] {
            let steps = Teardown::new(&spec.names, &model.standing(&spec), &model.snapshot()).remove_with_messages();
            for step in shuffled(steps, seed).iter().take(limit) {
                model.apply(step);
                prop_assert!(model.listing.queues.iter().all(|queue| model.policy_of(&queue.name).is_some()), "after {step}");
            }
        }
        let is_shared = |name: &String| ["direct", "fanout", "headers", ".unroutable"].iter().any(|end| name.ends_with(end));
        let Listing { queues, exchanges, policies, .. } = model.listing;
        let left = (queues.into_iter().map(|queue| queue.name))
            .chain(exchanges.into_iter().map(|state| state.exchange.name))
            .chain(policies.into_iter().map(|policy| policy.name));
        prop_assert_eq!(left.filter(|name| !is_shared(name)).collect::<Vec<_>>(), Vec::<String>::new());
    }
}
