//! Numbered messages flowing through the topology `orders`, with an account of each.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use crate::{Message, Publisher, Vhost, eventually, with_headers};
use lapin::Confirmation;
use serde_json::json;
use tokio::task::JoinHandle;

pub struct Traffic {
    vhost: Vhost,
    state: Arc<State>,
    publisher: JoinHandle<()>,
    consumer: JoinHandle<()>,
}

#[derive(Default)]
struct State {
    stopping: AtomicBool,
    republishing: AtomicBool,
    published: AtomicU64,
    acked: Mutex<Vec<u64>>,
    /// For each message, the rung that each of its deliveries came from.
    rungs: Mutex<BTreeMap<u64, Vec<u64>>>,
}

impl Traffic {
    /// Message `n` succeeds on retry `n % 6`, if the ladder has that many.
    pub async fn start(vhost: &Vhost, exchange: &'static str, key: &'static str) -> Self {
        let state = Arc::new(State::default());
        let (shared, publisher) = (state.clone(), vhost.publisher().await);
        let publisher = tokio::spawn(async move {
            while !shared.stopping.load(SeqCst) {
                let next = shared.published.load(SeqCst);
                publisher.numbered(exchange, key, next..next + 6).await;
                shared.published.store(next + 6, SeqCst);
                tokio::time::sleep(Duration::from_millis(40)).await;
            }
        });
        let (shared, retries, mut consumer) = (state.clone(), vhost.publisher().await, vhost.consume("orders").await);
        let consumer = tokio::spawn(async move {
            loop {
                shared.handle(&consumer.next().await, &retries).await;
            }
        });
        Self { vhost: vhost.clone(), state, publisher, consumer }
    }

    /// Makes the consumer ask for retries by republishing, or by rejecting.
    pub fn republish(&self, on: bool) {
        self.state.republishing.store(on, SeqCst);
    }

    /// Waits until this many more messages have succeeded.
    pub async fn flow(&self, count: usize) {
        let acked = || self.state.acked.lock().unwrap().len();
        let target = acked() + count;
        eventually("messages to flow", async || acked() >= target).await;
    }

    /// Stops publishing, and asserts that each message ends up acked or parked, exactly once.
    pub async fn settle(self) {
        self.state.stopping.store(true, SeqCst);
        self.publisher.await.expect("every publish is routed and confirmed");
        let published = self.state.published.load(SeqCst);
        eventually("every message to be acked or parked", async || {
            let ended = self.vhost.count("orders.parked").await + self.state.acked.lock().unwrap().len();
            if ended as u64 >= published { Ok(()) } else { Err(format!("{ended} of {published}")) }
        })
        .await;
        let mut ended: Vec<u64> = self.vhost.drain("orders.parked").await.iter().map(Message::number).collect();
        ended.extend(self.state.acked.lock().unwrap().iter());
        ended.sort_unstable();
        assert!(ended.iter().copied().eq(0..published), "lost or duplicated among {published}: {ended:?}");
        assert!(!self.consumer.is_finished(), "the consumer was cut off");
        self.consumer.abort();
    }

    /// [`Traffic::settle`], for a ladder that kept its shape. No message may have skipped or repeated a rung.
    pub async fn settle_with_exact_attempts(self) {
        let state = self.state.clone();
        self.settle().await;
        for (number, rungs) in state.rungs.lock().unwrap().iter() {
            assert!(rungs.iter().copied().eq(0..rungs.len() as u64), "message {number} came from {rungs:?}");
        }
    }
}

impl State {
    async fn handle(&self, message: &Message, retries: &Publisher) {
        let retry = message.exchange.as_str().strip_prefix("orders.back.").map_or(0, |rung| rung.parse().unwrap());
        self.rungs.lock().unwrap().entry(message.number()).or_default().push(retry);
        if retry >= message.number() % 6 {
            self.acked.lock().unwrap().push(message.number());
        } else if self.republishing.load(SeqCst) {
            let count = with_headers(json!({"x-retry-count": retry + 1}));
            let answer = retries.try_send("orders.retry", message.routing_key.as_str(), &message.data, count).await;
            assert_eq!(answer, Confirmation::Ack(None));
        } else {
            return message.reject().await;
        }
        message.ack().await;
    }
}
