use lapin::BasicProperties;
use serde_json::{Value, json};

use super::{json, numbers, orders, range, retry};

#[tokio::test]
async fn a_classic_queue_drains_in_order_with_its_routing_keys() {
    let t = orders().await;
    t.vhost.declare_exchange("legacy", "topic").await;
    t.vhost.declare_queue("old", "classic").await;
    t.vhost.bind("legacy", "old", "#").await;
    t.vhost.publish("legacy", "order.placed", 0..1_500).await;
    assert!(retry(&t, "move orders --from old --dry-run").await.success().starts_with("Would move 1500 messages"));

    let moved = retry(&t, "move orders --from old --yes").await;
    assert!(moved.stderr.contains("still bound"), "{moved:?}");
    assert_eq!(moved.success(), "Moved 1500 messages from \"old\" to \"orders\".\n");
    assert_eq!((t.vhost.count("old").await, t.vhost.count("orders").await), (0, 1_500));
    let mut consumer = t.vhost.consume_with_prefetch("orders", 1_500).await;
    for number in 0..1_500 {
        let message = consumer.next().await;
        assert_eq!((message.number(), message.routing_key.as_str()), (number, "order.placed"));
    }
}

#[tokio::test]
async fn an_old_dead_letter_queue_moves_into_parking_and_can_be_replayed() {
    let t = orders().await;
    t.vhost.declare_queue("dlq", "quorum").await;
    let arguments = json!({"x-message-ttl": 0, "x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dlq"});
    t.vhost.put("queues", "old", json!({"durable": true, "arguments": arguments})).await;
    t.vhost.publish("", "old", [0]).await;
    t.vhost.wait_count("dlq", 1).await;
    t.vhost.publish_with("", "dlq", "1", BasicProperties::default().with_expiration("3600000".into())).await;

    retry(&t, "move orders --from dlq --to parked --yes").await.success();
    let parked = json(&t, "peek orders").await;
    let headers = &parked[0]["headers"];
    let death = &headers["x-original-death"][0];
    assert!(death["queue"] == "old" && death["reason"] == "expired" && headers["x-death"].is_null(), "{headers}");
    assert_eq!(parked[1]["properties"]["expiration"], Value::Null);
    retry(&t, "replay orders --yes").await.success();
    assert_eq!(numbers(&t.vhost.take("orders", 2).await), [0, 1]);
}

#[tokio::test]
async fn what_a_full_queue_refuses_stays_in_the_source() {
    let t = orders().await;
    t.create("orders", "{retry: {delays: []}, queue: {maxLength: 5}}").await;
    t.vhost.declare_queue("old", "classic").await;
    t.vhost.publish("", "old", 0..200).await;

    let run = retry(&t, "move orders --from old --yes -o json").await;
    let totals: Value = serde_json::from_str(&run.stdout).unwrap();
    assert!(run.failure().contains("maxLength"));
    let moved = numbers(&t.vhost.drain("orders").await);
    assert!(totals["messages"] == moved.len() && totals["inDoubt"] == 0, "{totals}");
    assert_eq!([moved, numbers(&t.vhost.drain("old").await)].concat(), range(0..200));
}

#[tokio::test]
async fn a_source_that_cannot_be_drained_is_refused() {
    let t = orders().await;
    t.vhost.declare_queue("log", "stream").await;
    t.vhost
        .put(
            "queues",
            "fleeting",
            json!({"durable": true, "auto_delete": true, "arguments": {"x-queue-type": "classic"}}),
        )
        .await;
    for (from, cause) in
        [("typo", "no queue \"typo\""), ("orders", "itself"), ("log", "stream"), ("fleeting", "auto-delete")]
    {
        let error = retry(&t, &format!("move orders --yes --from {from}")).await.failure();
        assert!(error.contains(cause), "{error}");
    }
}

#[tokio::test]
async fn empty_bodies_and_those_of_many_frames_arrive_whole() {
    let t = orders().await;
    t.vhost.declare_queue("old", "quorum").await;
    // The small ones make the batches grow, so that the large ones overfill one.
    let sizes = [vec![0; 100], vec![131_063, 131_064, 131_065], vec![1 << 20; 20], vec![1; 100]].concat();
    let bodies: Vec<Vec<u8>> = sizes.into_iter().zip(0u8..).map(|(size, byte)| vec![byte; size]).collect();
    let publisher = t.vhost.publisher().await;
    for body in &bodies {
        publisher.try_send("", "old", body, BasicProperties::default()).await;
    }
    assert_eq!(json(&t, "move orders --from old --yes").await["messages"], bodies.len());
    assert!(t.vhost.drain("orders").await.iter().map(|message| &message.data).eq(&bodies));
}
