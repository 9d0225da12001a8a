//! What ack, reject, nack and a crash do to a delivery. This is the table in `docs/consumers.md`.

use e2e::{Message, Test};

#[derive(Clone, Copy, Debug)]
enum Action {
    Ack,
    Reject,
    Nack,
    RejectAndRequeue,
    NackAndRequeue,
    Crash,
}

const HAND_BACK: [Action; 3] = [Action::RejectAndRequeue, Action::NackAndRequeue, Action::Crash];

/// Receives a message from `orders` on a channel of its own, acts on it, and closes the channel.
async fn act(t: &Test, action: Action) -> Message {
    let mut consumer = t.vhost.consume("orders").await;
    let message = consumer.next().await;
    // Otherwise a requeued message would come straight back here, and be counted again at the close.
    consumer.cancel().await;
    match action {
        Action::Ack => message.ack().await,
        Action::Reject => message.reject().await,
        Action::Nack => message.nack(false).await,
        Action::RejectAndRequeue => message.requeue().await,
        Action::NackAndRequeue => message.nack(true).await,
        Action::Crash => {}
    }
    consumer.close().await;
    message
}

#[tokio::test]
async fn reject_and_nack_without_requeue_retry_and_ack_ends_it() {
    let t = Test::start().await;
    t.create("orders", "retry: {delays: [100ms, 100ms]}").await;
    t.vhost.publish("", "orders", [1]).await;
    for (action, exchange) in [(Action::Reject, ""), (Action::Nack, "orders.back.1"), (Action::Ack, "orders.back.2")] {
        assert_eq!(act(&t, action).await.exchange.as_str(), exchange);
    }
    assert_eq!((t.vhost.count("orders").await, t.vhost.count("orders.parked").await), (0, 0));
}

#[tokio::test]
async fn requeues_and_crashes_use_up_the_delivery_limit_and_no_retry() {
    let t = Test::start().await;
    t.create("orders", "{queue: {deliveryLimit: 2}, retry: {delays: [1h]}}").await;
    let counts_nacks = t.vhost.api.version().await < [4, 3, 0];
    for action in HAND_BACK.into_iter().filter(|action| counts_nacks || !matches!(action, Action::NackAndRequeue)) {
        t.vhost.publish("", "orders", [1]).await;
        for delivery in 0..3 {
            let message = act(&t, action).await;
            assert_eq!((message.exchange.as_str(), message.redelivered), ("", delivery > 0));
        }
        let parked = &t.vhost.take("orders.parked", 1).await[0];
        assert_eq!(parked.header("x-last-death-reason"), "delivery_limit", "{action:?}");
    }
}

#[tokio::test]
async fn a_classic_queue_never_parks_a_message_for_requeues_or_crashes() {
    let t = Test::start().await;
    t.create("orders", "{queue: {type: classic}, retry: {delays: []}}").await;
    t.vhost.publish("", "orders", [1]).await;
    for action in HAND_BACK.repeat(10) {
        act(&t, action).await;
    }
    t.vhost.wait_count("orders", 1).await;
}

#[tokio::test]
async fn each_attempt_has_the_whole_delivery_limit_only_before_4_3() {
    let t = Test::start().await;
    let version = t.vhost.api.version().await;
    t.create("orders", "{queue: {deliveryLimit: 2}, retry: {delays: [100ms]}}").await;
    t.vhost.publish("", "orders", [1]).await;
    let attempt = [Action::Crash, Action::Crash, Action::Reject];
    let (retry, reason) =
        if version < [4, 3, 0] { (&attempt[..], "rejected") } else { (&attempt[..1], "delivery_limit") };
    let mut deliveries = Vec::new();
    for action in attempt.iter().chain(retry) {
        deliveries.push(act(&t, *action).await);
    }
    let parked = &t.vhost.take("orders.parked", 1).await[0];
    assert_eq!(parked.header("x-last-death-reason"), reason);

    // On 4.x a retry arrives with the earlier count in its header, whether or not that counts.
    let carried = version >= [4, 0, 0];
    assert_eq!(deliveries[3].redelivered, carried);
    assert_eq!(deliveries[3].header("x-delivery-count").as_u64(), carried.then_some(3));
}

#[tokio::test]
async fn a_crash_counts_against_every_prefetched_message() {
    let t = Test::start().await;
    t.create("orders", "{queue: {deliveryLimit: 1}, retry: {delays: []}}").await;
    t.vhost.publish("", "orders", 0..3).await;
    for _ in 0..2 {
        let mut consumer = t.vhost.consume("orders").await;
        for _ in 0..3 {
            consumer.next().await;
        }
        consumer.close().await;
    }
    t.vhost.wait_count("orders.parked", 3).await;
}
