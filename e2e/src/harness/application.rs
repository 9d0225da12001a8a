//! An application on a queue that is being migrated. It reconnects after any failure, and accounts for each message.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures::StreamExt;
use lapin::{
    BasicProperties, Channel, Confirmation,
    options::{BasicPublishOptions, QueueDeclareOptions},
};
use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::sleep};

use crate::{Message, Vhost, eventually, field_table, with_headers};

const RECONNECT: Duration = Duration::from_millis(100);

/// It publishes to the exchange `shop`, with the queue's name as the key. Every fifth message fails once.
#[derive(Clone)]
pub struct Application {
    pub queue: String,
    /// Between two messages.
    pub pause: Duration,
    /// The exchange that it republishes a failed message to, in place of rejecting it.
    pub republishes_to: Option<&'static str>,
    /// The arguments with which it tries to declare the queue each time that it connects.
    pub declares: Option<Value>,
}

#[derive(Default)]
struct Ledger {
    confirmed: BTreeMap<u64, Instant>,
    seen: BTreeSet<u64>,
    acked: Vec<u64>,
    longest_wait: Duration,
}

pub struct Running {
    vhost: Vhost,
    queue: String,
    ledger: Arc<Mutex<Ledger>>,
    stopping: Arc<AtomicBool>,
    tasks: [JoinHandle<()>; 2],
}

#[derive(Debug)]
pub struct Account {
    pub published: usize,
    pub duplicates: usize,
    /// From a message's confirm to its first delivery.
    pub longest_wait: Duration,
}

impl Application {
    pub fn on(queue: &str) -> Self {
        Self { queue: queue.into(), pause: Duration::from_millis(25), republishes_to: None, declares: None }
    }

    pub async fn start(self, vhost: &Vhost) -> Running {
        let (ledger, stopping) = (Arc::<Mutex<Ledger>>::default(), Arc::<AtomicBool>::default());
        let (app, host, book, stop) = (self.clone(), vhost.clone(), ledger.clone(), stopping.clone());
        let publisher = tokio::spawn(async move {
            let mut number = 0;
            while app.publish(&host, &book, &stop, &mut number).await.is_err() {
                sleep(RECONNECT).await;
            }
        });
        let (queue, host, book) = (self.queue.clone(), vhost.clone(), ledger.clone());
        let consumer = tokio::spawn(async move {
            loop {
                if self.consume(&host, &book).await.is_err() {
                    sleep(RECONNECT).await;
                }
            }
        });
        let running = Running { vhost: vhost.clone(), queue, ledger, stopping, tasks: [publisher, consumer] };
        running.flow().await;
        running
    }

    async fn publish(&self, vhost: &Vhost, ledger: &Mutex<Ledger>, stop: &AtomicBool, number: &mut u64) -> Result<()> {
        let connection = vhost.try_connect().await?;
        let channel = connection.create_channel().await?;
        channel.confirm_select(Default::default()).await?;
        while !stop.load(SeqCst) {
            *number += 1;
            // Not mandatory, so a message with no route is confirmed, and counts as lost.
            self.send(&channel, "shop", number.to_string().as_bytes(), BasicProperties::default()).await?;
            ledger.lock().unwrap().confirmed.insert(*number, Instant::now());
            sleep(self.pause).await;
        }
        Ok(())
    }

    async fn send(&self, channel: &Channel, exchange: &str, body: &[u8], properties: BasicProperties) -> Result<()> {
        let (key, options) = (self.queue.as_str().into(), BasicPublishOptions::default());
        let confirm =
            channel.basic_publish(exchange.into(), key, options, body, properties.with_delivery_mode(2)).await?;
        ensure!(confirm.await? == Confirmation::Ack(None));
        Ok(())
    }

    /// Returns when the broker cancels it.
    async fn consume(&self, vhost: &Vhost, ledger: &Mutex<Ledger>) -> Result<()> {
        let connection = vhost.try_connect().await?;
        let (queue, channel) = (self.queue.as_str(), connection.create_channel().await?);
        if let Some(arguments) = &self.declares {
            let durable = QueueDeclareOptions { durable: true, ..Default::default() };
            channel.queue_declare(queue.into(), durable, field_table(arguments)).await?;
            channel
                .queue_bind(queue.into(), "shop".into(), queue.into(), Default::default(), Default::default())
                .await?;
        }
        channel.confirm_select(Default::default()).await?;
        channel.basic_qos(20, Default::default()).await?;
        let mut deliveries =
            channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default()).await?;
        while let Some(delivery) = deliveries.next().await {
            let delivery = delivery?;
            let number: u64 = str::from_utf8(&delivery.data)?.parse()?;
            let fails = ledger.lock().unwrap().receive(number);
            match self.republishes_to.filter(|_| fails) {
                Some(exchange) => {
                    self.send(&channel, exchange, &delivery.data, with_headers(json!({"x-retry-count": 1}))).await?
                }
                None if fails => {
                    delivery.acker.reject(Default::default()).await?;
                    continue;
                }
                None => ledger.lock().unwrap().acked.push(number),
            }
            delivery.acker.ack(Default::default()).await?;
        }
        Ok(())
    }
}

impl Ledger {
    /// Returns whether it is to fail.
    fn receive(&mut self, number: u64) -> bool {
        let is_first = self.seen.insert(number);
        if let Some(confirmed) = self.confirmed.get(&number).filter(|_| is_first) {
            self.longest_wait = self.longest_wait.max(confirmed.elapsed());
        }
        is_first && number.is_multiple_of(5)
    }
}

impl Running {
    /// Waits until some more messages have succeeded, and one has failed.
    pub async fn flow(&self) {
        let acked = || self.ledger.lock().unwrap().acked.len();
        let target = acked() + 5;
        eventually("messages to flow", async || acked() >= target).await;
    }

    /// Stops publishing, and asserts that each confirmed message is acked, or ends in the queue `dead`.
    pub async fn settle(mut self, dead: &str) -> Account {
        self.stopping.store(true, SeqCst);
        (&mut self.tasks[0]).await.expect("a publisher");
        eventually(&format!("every message of {} to be acked or in {dead}", self.queue), async || {
            let dead = self.vhost.drain(dead).await;
            let mut ledger = self.ledger.lock().unwrap();
            ledger.acked.extend(dead.iter().map(Message::number));
            let ended: BTreeSet<u64> = ledger.acked.iter().copied().collect();
            let missing: Vec<u64> = ledger.confirmed.keys().copied().filter(|it| !ended.contains(it)).collect();
            let (published, duplicates) = (ledger.confirmed.len(), ledger.acked.len() - ended.len());
            if missing.is_empty() {
                Ok(Account { published, duplicates, longest_wait: ledger.longest_wait })
            } else {
                Err(missing)
            }
        })
        .await
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.tasks.iter().for_each(JoinHandle::abort);
    }
}
