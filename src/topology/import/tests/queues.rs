use serde_json::{Value, json};

use super::{Shape, assert_noted};
use crate::topology::{Claim, Names, Owner};

fn queue(shape: &Shape) -> Value {
    let mut queue = json!(shape.resource("orders").spec.queue);
    queue.as_object_mut().unwrap().retain(|_, value| *value != json!({}));
    queue
}

fn orders(arguments: Value) -> Shape {
    Shape::new().queue("orders", arguments)
}

#[test]
fn a_queue_changes_its_type_only_if_it_is_rebuilt_anyway_and_needs_nothing_classic() {
    let quorum = json!({"type": "quorum", "deliveryLimit": 20});
    let cases = [
        (json!({}), json!({"type": "classic"})),
        (json!({"x-message-ttl": 90_000}), json!({"type": "classic", "messageTtl": "1m30s"})),
        (json!({"x-dead-letter-exchange": "", "x-queue-mode": "lazy"}), quorum.clone()),
        (json!({"x-expires": 1_000}), quorum.clone()),
        (
            json!({"x-dead-letter-exchange": "", "x-max-priority": 5, "x-queue-mode": "lazy"}),
            json!({"type": "classic", "arguments": {"x-max-priority": 5}, "extraPolicy": {"queue-mode": "lazy"}}),
        ),
        (
            json!({"x-queue-type": "quorum", "x-delivery-limit": -1, "x-single-active-consumer": true}),
            json!({"type": "quorum", "deliveryLimit": 1_000_000_000, "arguments": {"x-single-active-consumer": true}}),
        ),
    ];
    for (arguments, expected) in cases {
        assert_eq!(queue(&orders(arguments)), expected);
    }
    assert_eq!(queue(&Shape::new().add("queues", json!({"name": "orders", "durable": false}))), quorum);
}

#[test]
fn a_cap_that_keeps_the_newest_gives_that_up_and_says_so() {
    let shape = orders(json!({"x-max-length": 9})).policy(".*", json!({"max-length": 3}));
    assert_eq!(queue(&shape), json!({"type": "classic", "maxLength": 3, "dropPolicyKeys": ["overflow"]}));
    assert_noted(&shape.resource("orders").notes, "it will refuse new messages");
    let refusing = orders(json!({"x-max-length": 9, "x-overflow": "reject-publish"}));
    assert_eq!(queue(&refusing), json!({"type": "classic", "maxLength": 9}));
}

#[test]
fn each_key_of_the_policy_is_carried_or_given_up() {
    let keys = json!({
        "dead-letter-exchange": "x", "dead-letter-routing-key": "k", "expires": 9, "federation-upstream-set": "all",
        "message-ttl": 40_000_000_000u64,
    });
    let shape = orders(json!({})).policy("^ord", keys);
    let expected = json!({
        "type": "classic",
        "extraPolicy": {"federation-upstream-set": "all"},
        "dropPolicyKeys": ["message-ttl", "dead-letter-routing-key", "expires"],
    });
    assert_eq!(queue(&shape), expected);
    assert_noted(&shape.resource("orders").notes, "message-ttl=40000000000");
}

#[test]
fn a_mirrored_queue_stays_replicated() {
    let mirrored = |version, nodes: Value| {
        queue(&orders(json!({})).policy(".*", json!({"ha-mode": "m", "ha-params": nodes})).version(version))
    };
    let kept = json!({"type": "classic", "extraPolicy": {"ha-mode": "m", "ha-params": 2}});
    assert_eq!(mirrored(Some("3.13.7"), json!(2)), kept);
    let quorum = json!({"type": "quorum", "deliveryLimit": 20, "dropPolicyKeys": ["ha-mode", "ha-params"]});
    assert_eq!(mirrored(Some("3.13.7"), json!(["rabbit@a"])), quorum);
    assert_eq!(mirrored(None, json!(2)), quorum);
    // It has had no mirrors since the upgrade.
    assert_eq!(
        mirrored(Some("4.0.0"), json!(2)),
        json!({"type": "classic", "dropPolicyKeys": ["ha-mode", "ha-params"]})
    );
}

#[test]
fn a_binding_is_expressed_or_noted() {
    let shape = (orders(json!({})).exchange("ring", "x-consistent-hash").bound("ring", "1"))
        .bound("shop", "a")
        .bound("shop", "b")
        .bound("shop", "a~b")
        .bound("undeclared", "")
        .bound("amq.fanout", "ignored")
        .bound_with("amq.match", "", json!({"x-match": "any", "region": "eu", "x-ignored": 1}))
        .bound_with("amq.match", "", json!({"weight": 1.5}));
    let draft = shape.resource("orders");
    let expected = json!([
        {"exchange": "amq.fanout"},
        {"exchange": "amq.match", "headers": {"region": "eu"}, "match": "any"},
        {"exchange": "shop", "type": "topic", "routingKeys": ["a", "b"]},
        {"exchange": "undeclared", "routingKeys": [""]},
    ]);
    assert_eq!(json!(draft.spec.bindings), expected);
    ["\"ring\"", "a~b", "whole number"].into_iter().for_each(|text| assert_noted(&draft.notes, text));

    let many = (0..300).fold(orders(json!({})), |shape, key| shape.bound("shop", &key.to_string()));
    assert_noted(&many.resource("orders").notes, "no room for 44 more");
}

#[test]
fn a_resources_name_does_not_depend_on_what_else_is_imported() {
    let names = ["Order_Events", "a-b", "a_b", "注文"];
    let shape = names.iter().fold(Shape::new(), |shape, name| shape.queue(name, json!({})));
    let together: Vec<String> = shape.import(&[]).unwrap().resources.into_iter().map(|draft| draft.name).collect();
    assert_eq!(together, names.map(|name| shape.import(&[name]).unwrap().resources.remove(0).name));
    assert_eq!([&together[0], &together[1], &together[2][..4], &together[3]], ["order-events", "a-b", "a-b-", "queue"]);
}

#[test]
fn a_queue_that_can_have_no_resource_is_listed_or_if_named_refused() {
    let names = Names { queue: "owned".into(), parked: "owned.parked".into() };
    let claim = Claim { owner: Owner::parse("shop/other").unwrap(), names };
    let shape = (Shape::new().add("exchanges", json!(claim.exchange())).queue("owned", json!({})))
        .queue("log", json!({"x-queue-type": "stream"}))
        .queue("a.unroutable", json!({}))
        .queue("held", json!({}))
        .add("policies", json!({"name": "retrytopology.held", "pattern": "^held$", "definition": {}}));
    for (queue, why) in
        [("owned", "shop/other"), ("held", "retry-topology wrote"), ("log", "\"stream\""), ("a.unroutable", "reserved")]
    {
        assert_noted(&shape.import(&[]).unwrap().notes, why);
        assert_noted(&[shape.import(&[queue]).unwrap_err().to_string()], why);
    }
    assert_noted(&[shape.import(&["absent"]).unwrap_err().to_string()], "has no queue \"absent\"");
}
