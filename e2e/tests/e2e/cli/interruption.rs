//! A command that is stopped halfway loses nothing.

use std::collections::BTreeSet;

use e2e::{eventually, with_headers};
use serde_json::json;

use super::{PARKED, numbers, orders, stop};

#[tokio::test]
async fn after_ctrl_c_the_total_is_what_moved() {
    let t = orders().await;
    t.vhost.publish("orders.park", "key", 0..10_000).await;
    let mut moved = 0;
    for line in ["replay orders --yes --rate 100", "replay orders --yes --rate 100 --routing-key key"] {
        let process = stop(&t, line, libc::SIGINT).await;
        let log = process.log();
        assert_eq!(process.status().unwrap().code(), Some(130), "{log}");
        let total = log.split_once("Replayed ").and_then(|(_, rest)| rest.split(' ').next()?.parse::<usize>().ok());
        moved += total.expect(&log);
        assert_eq!(t.vhost.count(PARKED).await, 10_000 - moved);
        t.vhost.wait_count("orders", moved).await;
    }
}

#[tokio::test]
async fn kill_9_loses_nothing() {
    let t = orders().await;
    t.vhost.declare_queue("old", "classic").await;
    t.vhost.publish("", "old", 0..600).await;
    let publisher = t.vhost.publisher().await;
    for number in 600..1_200 {
        // Every other one takes the way of a copy.
        let headers = if number % 2 == 0 { json!({"x-retry-count": 9}) } else { json!({}) };
        publisher.try_send("orders.park", "key", number.to_string(), with_headers(headers)).await;
    }
    for line in ["replay orders --yes --routing-key key", "move orders --yes --from old"] {
        for rate in [30, 50] {
            stop(&t, &format!("{line} --rate {rate}"), libc::SIGKILL).await;
        }
    }
    let found = std::sync::Mutex::new(BTreeSet::new());
    eventually("every message to be somewhere", async || {
        for queue in ["orders", "old", PARKED] {
            let taken = numbers(&t.vhost.drain(queue).await);
            found.lock().unwrap().extend(taken);
        }
        found.lock().unwrap().len() == 1_200
    })
    .await;
}

#[tokio::test]
async fn ctrl_c_puts_nothing_back_into_a_source_that_would_drop_it() {
    let t = orders().await;
    let arguments = json!({"x-queue-type": "quorum", "x-delivery-limit": 0});
    t.vhost.put("queues", "old", json!({"durable": true, "arguments": arguments})).await;
    t.vhost.publish("", "old", 0..5_000).await;
    stop(&t, "move orders --yes --from old --rate 50", libc::SIGINT).await;
    assert_eq!(t.vhost.count("old").await + t.vhost.count("orders").await, 5_000);
}

#[tokio::test]
async fn a_slow_replay_stops_when_its_way_is_cut() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..5_000).await;
    t.patch("orders", "spec: {suspend: true}").await;
    t.reason("orders", "Suspended").await;
    let cut = async {
        eventually("the replay to begin", async || t.vhost.count("orders").await > 0).await;
        t.vhost.delete("exchanges", "orders.replay").await;
    };
    let (replay, ()) = tokio::join!(super::retry(&t, "replay orders --yes --rate 10"), cut);
    assert!(replay.failure().contains("is not bound"));
}
