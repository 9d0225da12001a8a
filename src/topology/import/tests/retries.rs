use serde_json::{Value, json};

use super::{Shape, assert_noted, dies_to};
use crate::topology::{
    Listing, QueueState, Snapshot, Version,
    import::{Vhost, import},
};

fn retry(shape: &Shape, queue: &str) -> Value {
    json!(shape.resource(queue).spec.retry)
}

fn rejects(delays: &[&str]) -> Value {
    json!({"trigger": "Reject", "delays": delays})
}

#[test]
fn a_shared_dead_letter_queue_is_no_work_queue_and_implies_no_retries() {
    let shape = (Shape::new().exchange("x", "direct"))
        .queue("orders", dies_to("x", Some("k"), Some(60_000)))
        .bound("shop", "order.*")
        .queue("mail", dies_to("x", Some("k"), None))
        .queue("rest", json!({}))
        .bound("x", "k");
    assert_eq!(shape.work_queues(), ["mail", "orders"]);
    assert_eq!(retry(&shape, "orders"), rejects(&[]));
    assert_noted(&shape.resource("orders").notes, "no longer to \"rest\"");
    assert_noted(&shape.import(&[]).unwrap().notes, "\"rest\"");
    assert_eq!(shape.import(&["rest"]).unwrap().resources[0].name, "rest");
}

#[test]
fn a_reject_loop_is_found_by_its_wiring_alone() {
    let by_default_exchange =
        Shape::new().queue("a", dies_to("", Some("b"), None)).queue("b", dies_to("", Some("a"), Some(5_000)));
    let both_with_a_ttl = (Shape::new().exchange("x", "fanout"))
        .queue("a", dies_to("x", None, Some(86_400_000)))
        .bound("shop", "order.*")
        .queue("b", dies_to("shop", None, Some(5_000)))
        .bound("x", "");
    let by_policies = (Shape::new().exchange("x", "topic").exchange("y", "topic"))
        .queue("a", json!({}))
        .bound("y", "#")
        .queue("b", json!({}))
        .bound("x", "#")
        .policy("^a$", json!({"dead-letter-exchange": "x"}))
        .policy("^b$", json!({"dead-letter-exchange": "y", "message-ttl": 5_000}));
    let by_the_key = (Shape::new().exchange("x", "fanout"))
        .queue("a", dies_to("x", Some("a"), None))
        .queue("b", dies_to("", None, Some(5_000)))
        .bound("x", "");
    for shape in [by_default_exchange, both_with_a_ttl, by_policies, by_the_key] {
        assert_eq!(shape.work_queues(), ["a"], "{shape:?}");
        assert_eq!(retry(&shape, "a"), rejects(&["5s"; 3]));
        assert_noted(&shape.resource("a").notes, "is a guess");
    }
}

#[test]
fn wait_queues_in_a_row_make_one_delay() {
    let shape = (Shape::new().queue("orders", dies_to("", Some("delay1"), None)))
        .queue("delay1", dies_to("", Some("delay2"), Some(1_000)))
        .queue("delay2", dies_to("", Some("orders"), Some(2_000)));
    assert_eq!((shape.work_queues(), retry(&shape, "orders")), (vec!["orders".into()], rejects(&["3s"; 3])));
}

#[test]
fn a_shared_wait_queue_gives_its_delay_only_to_the_queues_that_reject_into_it() {
    let shape = (Shape::new().exchange("later", "fanout"))
        .queue("orders", dies_to("later", None, None))
        .bound("shop", "order.*")
        .queue("mail", dies_to("later", None, None))
        .bound("shop", "mail.*")
        .queue("audit", json!({}))
        .bound("shop", "#")
        .queue("hold", dies_to("shop", None, Some(30_000)))
        .bound("later", "");
    assert_eq!(shape.work_queues(), ["audit", "mail", "orders"]);
    assert_eq!([retry(&shape, "orders"), retry(&shape, "mail")], [rejects(&["30s"; 3]), rejects(&["30s"; 3])]);
    assert_eq!(retry(&shape, "audit"), rejects(&[]));
}

#[test]
fn steps_that_are_chosen_by_a_retry_count_keep_their_order() {
    let mut shape = Shape::new().exchange("again", "headers").queue("orders", json!({})).bound("shop", "order.*");
    for (count, ttl) in [(2, 1_000), (1, 9_000)] {
        let headers = json!({"x-match": "all-with-x", "x-retry-count": count});
        shape =
            shape.queue(&format!("t{ttl}"), dies_to("", Some("orders"), Some(ttl))).bound_with("again", "", headers);
    }
    let binding = |count| json!({"exchange": "again", "type": "headers", "headers": {"x-retry-count": count}});
    let expected = json!({"trigger": "Republish", "delays": ["9s", "1s"], "bindings": [binding(2), binding(1)]});
    assert_eq!(retry(&shape, "orders"), expected);
}

#[test]
fn of_a_shared_wait_queue_only_the_bindings_for_one_queue_are_taken_over() {
    let shape = (Shape::new().exchange("again", "topic"))
        .queue("orders", json!({}))
        .bound("shop", "order.*")
        .queue("mail", json!({}))
        .bound("shop", "mail.*")
        .queue("retry.5s", dies_to("shop", None, Some(5_000)))
        .bound("again", "order.*")
        .bound("again", "mail.*")
        .queue("retry.1m", dies_to("shop", None, Some(60_000)))
        .bound("amq.fanout", "");
    let bindings = json!([{"exchange": "again", "type": "topic", "routingKeys": ["order.*"]}]);
    assert_eq!(retry(&shape, "orders"), json!({"trigger": "Republish", "delays": ["5s", "1m"], "bindings": bindings}));
    assert_noted(&shape.resource("orders").notes, "Publish retries to exchange \"orders.retry\"");
}

#[test]
fn a_wait_queue_without_a_ttl_leaves_the_delays_to_the_user() {
    let shape = Shape::new().queue("orders", json!({})).queue("ordersRetry", dies_to("", Some("orders"), None));
    assert_eq!(retry(&shape, "orders"), json!({"trigger": "Republish"}));
    assert_noted(&shape.resource("orders").notes, "has no TTL");
}

#[test]
fn a_cascade_that_builds_any_delay_is_left_alone() {
    let mut shape = Shape::new().exchange("delay0", "topic").queue("tasks", json!({})).bound("shop", "tasks");
    for level in 1..=3 {
        let (name, next, skipped) = (format!("delay{level}"), format!("delay{}", level - 1), "*.".repeat(3 - level));
        let past = json!({
            "source": name, "destination": next, "destination_type": "exchange", "routing_key": format!("{skipped}0.#"),
        });
        shape = (shape.exchange(&name, "topic").add("bindings", past))
            .queue(&name, dies_to(&next, None, Some(1_000 << level)))
            .bound(&name, &format!("{skipped}1.#"));
    }
    assert_eq!(shape.work_queues(), ["tasks"]);
    let delivery =
        json!({"source": "delay0", "destination": "tasks", "destination_type": "queue", "routing_key": "#.tasks"});
    assert_eq!(retry(&shape.add("bindings", delivery), "tasks"), rejects(&[]));
}

#[test]
fn a_word_in_a_work_queues_name_does_not_hide_it() {
    let shape = (Shape::new().queue("payment.retry", dies_to("", Some("payment.retry.dlq"), Some(60_000))))
        .queue("payment.retry.dlq", json!({}))
        .queue("payment.failed", json!({}))
        .queue("payment.failed_error", json!({}));
    assert_eq!(shape.work_queues(), ["payment.failed", "payment.retry"]);
}

#[test]
fn a_queue_with_a_consumer_is_no_wait_queue() {
    let shape = Shape::new().queue("a.delay", dies_to("", Some("b"), Some(1_000))).queue("b", json!({}));
    assert_eq!(shape.work_queues(), ["b"]);
    let file = shape.vhost();
    let queues = file.snapshot.all_queues().map(|state| QueueState { consumers: Some(1), ..state.clone() }).collect();
    let live = Vhost::live("/".into(), Snapshot::new(Version(4, 2, 5), Listing { queues, ..Listing::default() }));
    let draft = &import(&live, &super::connection(), &[]).unwrap().resources[0];
    assert_eq!(draft.name, "a.delay");
    assert_noted(&draft.notes, "Whatever consumes \"b\" gets no more");
}

#[test]
fn old_objects_with_the_ladders_names_are_avoided_or_noted() {
    let shape = (Shape::new().exchange("orders.dlx", "fanout"))
        .queue("orders", dies_to("orders.dlx", None, None))
        .queue("mail", dies_to("orders.dlx", None, None))
        .queue("orders.wait.1", dies_to("", Some("orders"), Some(1_000)))
        .bound("orders.dlx", "")
        .queue("orders.parked", json!({}));
    let draft = shape.resource("orders");
    assert_eq!(draft.names().parked, "orders.parking");
    for text in ["replace exchange \"orders.dlx\"", "Other queues dead-letter", "replace queue \"orders.wait.1\""] {
        assert_noted(&draft.notes, text);
    }
}
