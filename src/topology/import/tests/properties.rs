use std::collections::HashSet;

use proptest::{collection::vec, prelude::*, sample::select};
use serde_json::{Value, json};

use super::{Shape, connection};
use crate::{
    api::odd,
    topology::{
        Obstacle, Owner, Role, Standing,
        import::{import, read_definitions},
        object_name, plan, validate,
    },
};

/// Few, so that objects refer to each other, and among them the ladder's own.
fn name() -> impl Strategy<Value = String> {
    let usual =
        ["a", "b", "A", "a.retry", "a.dlx", "a.dlq", "a.parked", "a.wait.1", "a.park", "", "#", "a.*", "amq.topic"];
    prop_oneof![12 => select(usual.to_vec()).prop_map(String::from), 1 => "(?s).{0,4}", 1 => "a{228,256}"]
}

fn table(prefix: &'static str) -> impl Strategy<Value = Value> {
    let number = prop_oneof![4 => 0..9_000i64, 1 => any::<i64>()].prop_map(Value::from);
    let text = name().prop_map(Value::from).boxed();
    let numbers = ["message-ttl", "max-length", "max-length-bytes", "delivery-limit", "expires", "max-priority"];
    let others = ["ha-mode", "ha-params", "queue-mode", "consumer-timeout", "single-active-consumer", "match", "odd"];
    let entry = prop_oneof![
        4 => (Just("dead-letter-exchange"), text.clone()),
        2 => (Just("dead-letter-routing-key"), text.clone()),
        4 => (select(numbers.to_vec()), number.clone()),
        1 => (Just("overflow"), select(vec![json!("drop-head"), json!("reject-publish")])),
        1 => (Just("queue-type"), select(vec![json!("quorum"), json!("stream")])),
        2 => (select(others.to_vec()), prop_oneof![text, number, select(vec![json!(true), json!([1]), json!(0.5)])]),
    ];
    vec(entry, 0..5).prop_map(move |all| all.into_iter().map(|(key, it)| (format!("{prefix}{key}"), it)).collect())
}

fn shape() -> impl Strategy<Value = Shape> {
    let types = select(vec!["direct", "topic", "fanout", "headers", "x-random"]);
    let queues = vec((name(), table("x-"), vec((name(), name(), table("")), 0..3)), 1..7);
    let policies = vec((select(vec![".*", "^a$", "retry"]), table("")), 0..3);
    let version = select(vec![None, Some("3.13.7"), Some("4.3.5")]);
    (vec((name(), types), 0..6), queues, policies, version).prop_map(|(exchanges, queues, policies, version)| {
        let mut shape =
            exchanges.iter().fold(Shape::new().version(version), |all, (it, type_)| all.exchange(it, type_));
        for (queue, arguments, bindings) in queues {
            shape = shape.queue(&queue, arguments);
            shape = bindings.into_iter().fold(shape, |all, (from, key, headers)| all.bound_with(&from, &key, headers));
        }
        policies.into_iter().fold(shape, |all, (pattern, keys)| all.policy(pattern, keys))
    })
}

/// Whether it is one of the old objects, which no spec can get round.
fn is_for_a_migration(obstacle: &Obstacle) -> bool {
    match obstacle {
        Obstacle::UnfitQueue { role, .. } => matches!(role, Role::Work | Role::Wait { .. }),
        Obstacle::SecondRoute(binding) | Obstacle::Diversion { binding, .. } => !binding.is_marked(),
        Obstacle::ForeignExchange(_) => true,
        _ => false,
    }
}

proptest! {
    #![proptest_config(crate::seed::config(512))]

    #[test]
    fn every_queue_is_listed_or_gets_a_valid_resource_that_only_old_objects_can_stall(shape in shape()) {
        let vhost = shape.vhost();
        let (snapshot, import) = (&vhost.snapshot, import(&vhost, &connection(), &[]).unwrap());
        let (mut names, mut queues) = (HashSet::new(), HashSet::new());
        for draft in &import.resources {
            let topology = validate(&draft.name, &draft.spec).unwrap();
            prop_assert!(object_name("", &draft.name, 253).is_ok() && names.insert(&draft.name));
            prop_assert!(topology.names.queues().all(|queue| queues.insert(queue)));
            let owner = Owner { namespace: "shop".into(), name: draft.name.clone() };
            let has_old_wait_queue = (1..=topology.delays.len()).any(|k| snapshot.queue(&topology.names.wait(k)).is_some());
            for obstacle in plan(&topology, &owner, &Standing::Unclaimed, snapshot).obstacles {
                let is_undeclared = matches!(&obstacle, Obstacle::Source { exchange, .. } if snapshot.exchange(exchange).is_none());
                prop_assert!(is_for_a_migration(&obstacle) || is_undeclared || has_old_wait_queue, "{obstacle:?} for {draft:?}");
            }
        }
        for queue in snapshot.all_queues() {
            let is_imported = import.resources.iter().any(|draft| draft.names().queue == queue.name);
            prop_assert_ne!(is_imported, import.notes.contains(&format!("  {:?}", queue.name)));
        }
    }

    #[test]
    fn an_odd_file_is_refused_or_gives_valid_resources(file in shape().prop_flat_map(|shape| odd::variant_of(shape.0))) {
        if let Ok(vhost) = read_definitions(&file.to_string(), None, None) {
            for draft in import(&vhost, &connection(), &[]).unwrap().resources {
                prop_assert!(validate(&draft.name, &draft.spec).is_ok());
            }
        }
    }
}
