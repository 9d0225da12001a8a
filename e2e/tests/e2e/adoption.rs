//! Taking over a queue that was there first.

use e2e::{Test, Traffic, binary, deliveries_until_parked, inventory, run, yaml};
use serde_json::{Value, json};

#[tokio::test]
async fn a_queue_is_adopted_with_its_messages_and_consumers() {
    let t = Test::start().await;
    t.vhost.declare_queue("orders", "quorum").await;
    t.vhost.publish("", "orders", 0..3).await;
    let mut consumer = t.vhost.consume_with_prefetch("orders", 1).await;
    let unacked = consumer.next().await;

    t.create("orders", "retry: {delays: [1ms]}").await;
    t.event("orders", "Adopted", "\"orders\"").await;
    unacked.reject().await;
    let mut seen = Vec::new();
    for _ in 0..3 {
        let message = consumer.next().await;
        seen.push((message.number(), message.exchange.to_string()));
        message.ack().await;
    }
    seen.sort();
    assert_eq!(seen, [(0, "orders.back.1".into()), (1, String::new()), (2, String::new())]);
}

#[tokio::test]
async fn a_queue_that_dead_letters_by_policy_is_adopted_under_load_with_its_old_dead_letter_queue() {
    let t = Test::start().await;
    t.vhost.declare_queue("orders", "quorum").await;
    t.vhost.declare_queue("orders.parked", "quorum").await;
    t.vhost.declare_exchange("dead", "fanout").await;
    t.vhost.bind("dead", "orders.parked", "").await;
    let keys =
        json!({"dead-letter-exchange": "dead", "dead-letter-strategy": "at-least-once", "overflow": "reject-publish"});
    t.vhost.put("policies", "old", json!({"pattern": "^orders$", "definition": keys})).await;
    let traffic = Traffic::start(&t.vhost, "", "orders").await;
    traffic.flow(20).await;
    t.create("orders", "retry: {delays: [50ms, 50ms]}").await;
    traffic.flow(100).await;
    traffic.settle().await;
}

#[tokio::test]
async fn what_cannot_be_adopted_safely_is_left_untouched_with_the_way_to_proceed() {
    let t = Test::start().await;
    let quorum_with = |key: &str, value| json!({"durable": true, "arguments": {"x-queue-type": "quorum", key: value}});
    let cases = [
        (
            "queues",
            "orders",
            json!({"durable": true, "arguments": {"x-queue-type": "classic"}}),
            "QueueConflict",
            "is a classic queue",
        ),
        (
            "queues",
            "orders",
            quorum_with("x-dead-letter-exchange", json!("old")),
            "QueueConflict",
            "x-dead-letter-exchange",
        ),
        ("queues", "orders", quorum_with("x-expires", json!(3_600_000)), "QueueConflict", "x-expires"),
        ("queues", "orders.parked", quorum_with("x-message-ttl", json!(1000)), "QueueConflict", "x-message-ttl"),
        ("exchanges", "orders.dlx", json!({"type": "direct", "durable": true}), "ExchangeConflict", "orders.dlx"),
    ];
    for (kind, name, object, reason, cause) in cases {
        t.vhost.put(kind, name, object).await;
        let before = inventory(&t.vhost).await;
        t.apply("orders", "deletionPolicy: Delete").await;
        let message = t.reason("orders", reason).await;
        assert!(message.contains(cause) && (kind != "queues" || message.contains("`kubectl retry m")), "{message}");
        t.delete("orders").await;
        t.gone("orders").await;
        assert_eq!(inventory(&t.vhost).await, before);
        t.vhost.delete(kind, name).await;
    }
}

/// Follows the advice that ends a `PolicyDisplaced` message, and returns it.
async fn merge_advised_spec(t: &Test, name: &str, message: &str) -> Value {
    let spec = yaml(message.rsplit_once("the rest: ").expect(message).1);
    t.patch(name, json!({"spec": spec})).await;
    t.ready(name).await;
    spec
}

#[tokio::test]
async fn the_keys_of_a_displaced_policy_must_be_carried_or_given_up_and_the_advice_does_that() {
    let t = Test::start().await;
    t.vhost.declare_queue("orders", "quorum").await;
    let keys = json!({
        "max-length": 1000, "queue-leader-locator": "balanced", "consumer-timeout": 3_600_000, "delivery-limit": 1,
        "dead-letter-exchange": "old", "dead-letter-routing-key": "dead", "expires": 3_600_000,
    });
    t.vhost.put("policies", "old", json!({"pattern": "^ord", "definition": keys})).await;
    let before = inventory(&t.vhost).await;

    t.apply("orders", "{queue: {dropPolicyKeys: [expires]}, retry: {delays: [1ms]}}").await;
    let message = t.reason("orders", "PolicyDisplaced").await;
    assert!(message.contains("delivery-limit=1 from policy \"old\" would become 20"), "{message}");
    assert_eq!(inventory(&t.vhost).await, before);

    let queue = json!({
        "maxLength": 1000, "consumerTimeout": "1h", "deliveryLimit": 1, "extraPolicy": {"queue-leader-locator": "balanced"},
        "dropPolicyKeys": ["expires", "dead-letter-routing-key", "overflow"],
    });
    assert_eq!(merge_advised_spec(&t, "orders", &message).await["queue"], queue);
    assert_eq!(deliveries_until_parked(&t.vhost, "orders").await, 2);
}

#[tokio::test]
async fn a_queue_that_keeps_the_newest_goes_on_doing_so_until_the_spec_chooses() {
    let t = Test::start().await;
    t.vhost
        .put("queues", "orders", json!({"durable": true, "arguments": {"x-queue-type": "quorum", "x-max-length": 3}}))
        .await;
    t.apply("orders", "{}").await;
    let message = t.reason("orders", "PolicyDisplaced").await;
    t.vhost.publish("", "orders", 0..10).await;

    let file = t.folder.write("orders.json", t.manifest("orders", "queue: {dropPolicyKeys: [overflow]}").to_string());
    let plan = t.retry(&["plan", "-f", file.to_str().unwrap()]).await.stdout;
    for text in [&message, &plan] {
        assert!(text.contains("overflow=\"drop-head\" would become \"reject-publish\""), "{text}");
    }
    merge_advised_spec(&t, "orders", &message).await;
}

#[tokio::test]
async fn a_new_queue_that_escapes_a_catch_all_policy_is_ready_and_the_keys_are_named() {
    let t = Test::start().await;
    t.vhost.put("policies", "all", json!({"pattern": ".*", "definition": {"max-length": 5, "message-ttl": 9}})).await;
    let spec = "queue: {messageTtl: 1h}";
    let file = t.folder.write("orders.json", t.manifest("orders", spec).to_string());
    let notice =
        "Policy \"all\" matches queue \"orders\", but ours applies in its place, so its keys \"max-length\" do not";
    assert!(t.retry(&["plan", "-f", file.to_str().unwrap()]).await.stdout.contains(notice));
    t.create("orders", spec).await;
    t.event("orders", "NeedsAttention", notice).await;
}

#[tokio::test]
async fn every_obstacle_is_named_at_once() {
    let t = Test::start().await;
    let arguments = json!({"x-dead-letter-exchange": "old", "x-expires": 3_600_000});
    t.vhost.put("queues", "orders", json!({"durable": true, "arguments": arguments})).await;
    t.vhost.put("policies", "old", json!({"pattern": "^orders$", "definition": {"message-ttl": 5_000}})).await;
    t.vhost.declare_exchange("orders.dlx", "direct").await;
    t.apply("orders", "bindings: [{exchange: absent}]").await;
    let message = t.reason("orders", "QueueConflict").await;
    for cause in
        ["is a classic queue", "x-dead-letter-exchange", "x-expires", "message-ttl", "\"orders.dlx\"", "\"absent\""]
    {
        assert!(message.contains(cause), "{cause} in {message}");
    }
}

#[tokio::test]
async fn the_advice_for_a_classic_work_queue_or_parking_queue_works_as_it_is_written() {
    let t = Test::start().await;
    for queue in ["orders", "dead letters"] {
        t.vhost.declare_queue(queue, "classic").await;
        t.vhost.publish("", queue, 0..3).await;
    }
    t.apply("orders", "parking: {name: dead letters}").await;
    let message = t.reason("orders", "QueueConflict").await;
    for advice in
        ["create it with queue.type: classic", "a parking.name that no queue has", "kubectl retry migrate orders -n"]
    {
        assert!(message.contains(advice), "{message}");
    }
    t.delete("orders").await;
    t.gone("orders").await;
    t.create("orders", "{queue: {type: classic}, parking: {name: lot}}").await;

    let command = message.split('`').find(|part| part.starts_with("kubectl retry move")).unwrap();
    let command = command.replace("kubectl retry", binary("kubectl-retry").to_str().unwrap());
    run(t.command("sh").args(["-c", &format!("{command} --yes")])).await.success();
    assert_eq!((t.vhost.count("orders").await, t.vhost.count("lot").await), (3, 3));
}
