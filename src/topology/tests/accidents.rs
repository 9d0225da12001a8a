//! No single accident loses a message, or leaves one stuck.

use std::time::Duration;

use proptest::prelude::*;

use super::{
    model::Model,
    operator::{Operator, RESYNC},
    properties::{built, shuffled, specs},
};
use crate::{api::QueueType, seed, topology::*};

/// The deletion of each policy, binding, exchange and empty queue that is the topology's own.
fn accidents(model: &Model, topology: &Topology) -> Vec<Step> {
    let (Listing { queues, exchanges, bindings, policies, .. }, names) = (&model.listing, &topology.names);
    let policies = policies.iter().map(|policy| Step::DeletePolicy(policy.name.clone()));
    let empty = queues.iter().filter(|queue| model.total(&queue.name) == 0).map(|queue| queue.name.clone());
    // A classic queue cannot hold a dead letter that has no route, so only its policies are covered.
    if topology.queue_type == QueueType::Classic {
        return policies.collect();
    }
    let exchanges = exchanges.iter().map(|state| state.exchange.name.clone()).filter(|name| names.has_exchange(name));
    let bindings = bindings.iter().cloned().map(Step::Unbind);
    policies.chain(empty.map(Step::DeleteQueue)).chain(exchanges.map(Step::DeleteExchange)).chain(bindings).collect()
}

/// New messages come, and die in every way. Those that have waited come back, and die again.
fn churn(model: &mut Model, names: &Names, count: usize) {
    for reason in ["rejected", "expired", "rejected", "delivery_limit"] {
        if model.has(Destination::Queue, &names.queue) {
            model.put(&names.queue, count);
            model.fail_all(&names.queue, reason);
        }
        model.advance(Duration::from_secs(1));
    }
}

/// With a consumer that rejects everything, every message ends up parked, once, and nothing else is left to do.
fn assert_all_are_parked(model: &mut Model, topology: &Topology) {
    let (names, mut operator) = (&topology.names, Operator::new(topology));
    for _ in 0..300 {
        let findings = operator.findings(model);
        let is_at_rest = findings.problem.is_none() && !model.has(Destination::Queue, &names.unjam());
        if is_at_rest && model.ready(&names.parked) as u64 >= model.published {
            break;
        }
        model.advance(RESYNC);
        model.fail_all(&names.queue, "rejected");
    }
    assert_eq!(model.lost, []);
    let mut parked: Vec<u64> = model.take_all(&names.parked).iter().map(|message| message.id).collect();
    parked.sort_unstable();
    let left: Vec<_> = model.contents.keys().map(|queue| (queue, model.total(queue))).filter(|(_, n)| *n > 0).collect();
    assert!(parked.iter().copied().eq(1..=model.published), "{} of {}; left: {left:?}", parked.len(), model.published);
    assert_eq!(operator.findings(model).problem, None);
}

proptest! {
    #![proptest_config(seed::config(48))]

    #[test]
    fn one_deletion_at_any_prefix_of_an_edit([from, to] in specs(), seed: u64, cut in 0..30usize, choice: usize, goes_on: bool) {
        let (mut model, names) = (built(&from), &from.names);
        churn(&mut model, names, (seed % 2) as usize);
        let mut steps = shuffled(model.plan(&to).steps, seed).into_iter();
        steps.by_ref().take(cut).for_each(|step| model.apply(&step));

        let possible = accidents(&model, &from);
        model.apply(&possible[choice % possible.len()]);
        churn(&mut model, names, 1 + (seed % 20) as usize);
        // The operator has died, or goes on with a plan that is out of date until a step fails.
        for step in steps.filter(|_| goes_on) {
            if model.try_apply(&step).is_err() {
                break;
            }
            churn(&mut model, names, 0);
        }
        assert_all_are_parked(&mut model, &to);
    }

    #[test]
    fn a_second_deletion_while_the_first_is_repaired([spec] in specs(), seed: u64, [first, second]: [usize; 2], at in 0..60usize) {
        prop_assume!(spec.queue_type == QueueType::Quorum);
        let (mut model, names) = (built(&spec), &spec.names);
        let is_policy = |step: &Step| step.writes_policy();
        let all = accidents(&model, &spec);
        let first = &all[first % all.len()];
        model.apply(first);
        churn(&mut model, names, 1 + (seed % 20) as usize);

        let (mut operator, mut steps) = (Operator::new(&spec), 0);
        for _ in 0..15 {
            operator.pass_with(&mut model, |model, _| {
                // With a queue's policy and its fallback both gone, nothing is left to hold its dead letters.
                let possible: Vec<_> = accidents(model, &spec).into_iter().filter(|it| !(is_policy(first) && is_policy(it))).collect();
                if steps == at % 20 {
                    model.apply(&possible[second % possible.len()]);
                }
                steps += 1;
            });
            model.advance(RESYNC);
        }
        assert_all_are_parked(&mut model, &spec);
    }

    #[test]
    fn an_upgrade_keeps_every_message_in_its_place([spec] in specs(), seed: u64, cut in 0..30usize) {
        let (mut model, names) = (built(&spec), &spec.names);
        let current = model.inventory();
        model.downgrade_to_layout_1(names);
        let mut never_upgraded = model.clone();

        let places = |model: &Model| model.contents.iter().map(|(queue, it)| (queue.clone(), it.ready.len())).collect::<Vec<_>>();
        let (mut count, mut operator) = (0, Operator::new(&spec));
        operator.pass_with(&mut model, |model, _| {
            if count == cut {
                for model in [model, &mut never_upgraded] {
                    model.put(&names.queue, 1 + (seed % 40) as usize);
                    model.fail_all(&names.queue, "rejected");
                }
            }
            count += 1;
        });
        for _ in 0..4 {
            for model in [&mut model, &mut never_upgraded] {
                model.advance(RESYNC);
                model.fail_all(&names.queue, "rejected");
            }
            prop_assert_eq!(places(&model), places(&never_upgraded));
        }
        prop_assert_eq!(model.inventory(), current);
    }

    #[test]
    fn an_upgrade_that_is_cut_off_under_traffic_loses_nothing([spec] in specs(), seed: u64, cut in 0..30usize) {
        let (mut model, names) = (built(&spec), &spec.names);
        model.downgrade_to_layout_1(names);
        let mut left = cut;
        while let steps @ [_, ..] = &shuffled(model.plan(&spec).steps, seed)[..] && left > 0 {
            for step in steps.iter().take(left) {
                model.apply(step);
                churn(&mut model, names, 1);
            }
            left = left.saturating_sub(steps.len());
        }
        assert_all_are_parked(&mut model, &spec);
        prop_assert_eq!(model.inventory(), built(&spec).inventory());
    }
}
