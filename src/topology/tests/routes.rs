//! A failed message has exactly one route, whatever others have bound.

use serde_json::{Value, json};

use super::{built, model::Model, operator::Operator, owner, table, topology};
use crate::{api::ExchangeType, topology::*};

fn theirs(source: &str, queue: &str, key: &str) -> Binding {
    Binding { arguments: Table::default(), ..Binding::by_key(source, queue, key) }
}

/// An exchange `retries` of this type, and a queue `old` that is bound to it by `key`.
fn hand_built(type_: ExchangeType, key: &str, arguments: Value) -> Model {
    let mut model = Model::default();
    model.apply(&Step::DeclareExchange(Exchange::shared("retries", type_)));
    model.apply(&Step::DeclareExchange(Exchange::shared("shop", ExchangeType::Direct)));
    model.declare("orders", table(json!({"x-queue-type": "quorum"})));
    model.declare("old", table(arguments));
    model.apply(&Step::Bind(theirs("shop", "orders", "order.new")));
    model.apply(&Step::Bind(theirs("retries", "old", key)));
    model
}

#[test]
fn retries_are_not_bound_beside_a_route_that_leads_back() {
    use ExchangeType::{Direct, Topic};
    let to = |exchange: &str, key: Option<&str>| json!({"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": key});
    let cases = [
        (Direct, "order.new", to("shop", None), true),
        (Topic, "*.new", to("", Some("orders")), true),
        (Topic, "#", to("shop", Some("order.new")), true),
        (Direct, "#", to("shop", None), false),
        (Topic, "invoice.*", to("shop", None), false),
        (Topic, "#", to("shop", Some("invoice.new")), false),
        (Topic, "#", to("retries", Some("round.and.round")), false),
        (Topic, "#", json!({}), false),
    ];
    let bindings = json!([{"exchange": "retries", "routingKeys": ["order.new"]}]);
    let spec = topology(json!({"retry": {"trigger": "Republish", "bindings": bindings}}));
    for (type_, key, arguments, is_second) in cases {
        let mut model = hand_built(type_, key, arguments.clone());
        let expected = Vec::from_iter(is_second.then(|| Obstacle::SecondRoute(theirs("retries", "old", key))));
        assert_eq!(model.converge(&spec).obstacles, expected, "{key} {arguments}");
        let is_bound = model.listing.bindings.iter().any(|state| state.binding.destination == "orders.retry");
        assert_eq!(is_bound, !is_second, "{key} {arguments}");
    }
}

#[test]
fn the_work_queues_own_binding_can_be_the_second_route() {
    let binding = |key| json!([{"exchange": "shop", "type": "topic", "routingKeys": [key]}]);
    let obstacles = |key| {
        let spec =
            json!({"bindings": binding(key), "retry": {"trigger": "Republish", "bindings": binding("retry.orders")}});
        Model::default().converge(&topology(spec)).obstacles.len()
    };
    assert_eq!((obstacles("order.*"), obstacles("#")), (0, 1));
}

#[test]
fn a_foreign_binding_from_the_ladder_may_take_copies_but_no_retry() {
    let (mut model, spec) = built(json!({}));
    model.declare("audit", Table::default());
    model.declare("again", table(json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "orders"})));
    let cases = [
        ("orders.park", "audit", false),
        ("orders.back.1", "orders", false),
        ("orders.dlx", "audit", true),
        ("orders.park", "again", true),
        ("orders.back.1", "orders.wait.2", true),
    ];
    for (source, queue, is_obstacle) in cases {
        let mut model = model.clone();
        model.apply(&Step::Bind(theirs(source, queue, "")));
        let plan = model.plan(&spec);
        assert_eq!((plan.obstacles.len(), plan.steps.is_empty()), (usize::from(is_obstacle), true), "{source} {queue}");
    }
}

#[test]
fn another_topologys_retries_are_not_taken_and_a_binding_that_took_them_goes() {
    let (mut model, first) = built(json!({}));
    let whole = model.inventory();
    let spec = |exchange| {
        topology(json!({"queue": {"name": "spy"}, "bindings": [{"exchange": exchange, "headers": {"a": 1}}]}))
    };
    let operator = |spec: &Topology| Operator {
        claim: Claim { owner: owner("spy"), names: spec.names.clone() },
        ..Operator::new(spec)
    };
    assert_eq!(operator(&spec("orders.park")).findings(&mut model).problem, None);

    let spy = spec("orders.dlx");
    model.apply(&Step::Bind(render(&spy, model.version).feeds[0].bindings[0].clone()));
    let problem = operator(&spy).findings(&mut model).problem.unwrap();
    assert!(problem.message.contains("part of RetryTopology shop/orders"), "{problem}");
    assert!(model.plan(&first).obstacles.is_empty() && model.inventory().is_superset(&whole));
}

#[test]
fn a_repair_names_a_possible_loss_only_where_there_may_have_been_one() {
    let losses = |type_: &str, deletions: &[Step]| {
        let (mut model, spec) =
            built(json!({"queue": {"type": type_}, "bindings": [{"exchange": "shop", "type": "fanout"}]}));
        deletions.iter().for_each(|step| model.apply(step));
        model.plan(&spec).losses.join("; ")
    };
    let [own, fallback] =
        ["retrytopology.orders", "retrytopology-hold.orders"].map(|name| Step::DeletePolicy(name.into()));
    let exchange = |name: &str| [Step::DeleteExchange(name.into())];
    for harmless in [std::slice::from_ref(&own), std::slice::from_ref(&fallback), &exchange("orders.dlx")] {
        assert_eq!(losses("quorum", harmless), "");
    }
    assert_eq!(losses("classic", std::slice::from_ref(&own)), "");
    assert_eq!(losses("quorum", &[own, fallback]), "queue \"orders\" did not keep its dead letters");
    assert_eq!(losses("classic", &exchange("orders.dlx")), "some that reached exchange \"orders.dlx\" had no route");
    assert_eq!(losses("quorum", &exchange("shop")), "some that reached exchange \"shop\" had no route");
    assert!(
        losses("quorum", &[Step::DeleteQueue("orders.wait.2".into())])
            .starts_with("queue \"orders.wait.2\" was deleted")
    );
}

#[test]
fn an_upgrade_deletes_no_exchange_that_somebody_has_bound() {
    let (mut model, spec) = built(json!({"retry": {"delays": ["1s", "1s"]}}));
    model.downgrade_to_layout_1(&spec.names);
    model.declare("audit", Table::default());
    model.apply(&Step::Bind(theirs("orders.back.2", "audit", "")));
    let warnings = model.converge(&spec).warnings;
    assert!(matches!(&warnings[..], [only] if only.contains("\"orders.back.2\" refuses publishes")), "{warnings:?}");
    assert!(model.route("orders.back.2", "", &Table::default()).contains("audit"));
}

#[test]
fn a_binding_for_retries_does_not_stay_beside_a_feed_that_takes_the_same_messages() {
    let from_shop = json!([{"exchange": "shop", "type": "direct", "routingKeys": ["order.new"]}]);
    let (mut model, _) = built(json!({"retry": {"trigger": "Republish", "bindings": from_shop}}));
    let fed = topology(json!({"bindings": from_shop}));
    model.converge(&fed);
    assert_eq!(Vec::from_iter(model.route("shop", "order.new", &Table::default())), ["orders"]);

    let into_retry = Binding { destination_type: Destination::Exchange, ..theirs("shop", "orders.retry", "order.new") };
    model.apply(&Step::Bind(into_retry.clone()));
    assert_eq!(model.plan(&fed).obstacles, [Obstacle::SecondRoute(into_retry)]);
}

#[test]
fn an_upgrade_is_not_taken_for_a_loss() {
    let (mut model, spec) = built(json!({"queue": {"type": "classic"}}));
    model.downgrade_to_layout_1(&spec.names);
    let plan = model.plan(&spec);
    assert_eq!((plan.purpose, plan.losses), (Purpose::Upgrade, vec![]));
}
