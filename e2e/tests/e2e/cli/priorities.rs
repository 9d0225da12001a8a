//! From RabbitMQ 4.0 on, a message of a higher priority overtakes those in a quorum queue.

use e2e::eventually;
use serde_json::json;

use super::{PARKED, json, numbers, orders, peek, publish_urgent, range, terminal::answering};

#[tokio::test]
async fn a_message_that_is_parked_during_the_question_is_not_deleted() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..5).await;
    let one_overtakes = async || {
        publish_urgent(&t, "orders.park", "", 99).await;
        "y\n"
    };
    assert!(answering(&t, "purge orders", "", one_overtakes).await.contains("Deleted 5"));
    assert_eq!(peek(&t, "").await, [99]);
}

#[tokio::test]
async fn a_message_that_keeps_failing_is_replayed_once_like_the_others() {
    for (line, count) in [("replay orders --yes --rate 10", 20), ("replay orders --yes", 3_000)] {
        let t = orders().await;
        publish_urgent(&t, "orders.park", "", count).await;
        t.vhost.publish("orders.park", "", 0..count).await;
        let mut consumer = t.vhost.consume("orders").await;
        let handle = async {
            let mut seen = Vec::new();
            for _ in 0..=count {
                let message = consumer.next().await;
                if message.number() == count {
                    message.reject().await
                } else {
                    message.ack().await
                }
                seen.push(message.number());
            }
            seen
        };
        let (totals, mut seen) = tokio::join!(json(&t, line), handle);
        seen.sort_unstable();
        assert_eq!((seen, totals["messages"].as_u64()), (range(0..count + 1), Some(count + 1)), "{line}");
        t.vhost.wait_count(PARKED, 1).await;
    }
}

#[tokio::test]
async fn arrivals_take_nobodys_place_in_a_slow_move() {
    let t = orders().await;
    for (source, arguments) in [
        ("quorum", json!({"x-queue-type": "quorum"})),
        ("classic", json!({"x-queue-type": "classic", "x-max-priority": 9})),
    ] {
        t.vhost.put("queues", source, json!({"durable": true, "arguments": arguments})).await;
        t.vhost.publish("", source, 0..30).await;
        let overtake = async {
            eventually("the move to begin", async || t.vhost.count("orders").await > 0).await;
            publish_urgent(&t, "", source, 99).await;
        };
        let line = format!("move orders --from {source} --yes --rate 10");
        tokio::join!(json(&t, &line), overtake);
        assert_eq!(numbers(&t.vhost.drain("orders").await), range(0..30), "{source}");
        assert_eq!(numbers(&t.vhost.drain(source).await), [99]);
    }
}
