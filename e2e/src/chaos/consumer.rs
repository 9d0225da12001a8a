//! A consumer that fails by a seeded rule. It is a process of its own, so that it can be killed.
//!
//! Its standard output is a journal: the number of each message that it handled, written before the ack.

use std::path::Path;

use anyhow::Result;
use futures::TryStreamExt;
use lapin::message::Delivery;
use lapin::options::BasicRejectOptions;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::client::{Link, Nodes, PAUSE, SILENCE, is_taken};
use super::{Recipe, Seed};
use crate::with_headers;

/// The journal's line for a message that came from the parking queue.
pub(super) const REPLAYED: &str = "replayed";
const RETRY_COUNT: &str = "x-retry-count";
const PREFETCH: u16 = 100;

#[derive(Serialize, Deserialize)]
pub(super) struct Settings {
    pub recipe: Recipe,
    pub seed: Seed,
    pub urls: Vec<String>,
    /// In seconds. A hand-built consumer reads them anew at each failure.
    pub delays: Vec<u64>,
}

impl Settings {
    fn read(path: &Path) -> Self {
        let json = std::fs::read(path).expect("a consumer's settings");
        serde_json::from_slice(&json).expect("a consumer's settings")
    }
}

/// Consumes until it is killed, beginning on the node with this index.
pub async fn consume(path: &Path, node: usize) -> ! {
    let settings = Settings::read(path);
    let mut nodes = Nodes::new(&settings.urls, node);
    let confirms = settings.recipe == Recipe::HandBuiltConfirmed;
    loop {
        let consumer = Consumer {
            link: nodes.connect(confirms).await,
            recipe: settings.recipe,
            seed: settings.seed,
            settings: path,
        };
        // However it ends, the broker takes back what is unacknowledged.
        let _ = consumer.run().await;
        sleep(PAUSE).await;
    }
}

struct Consumer<'a> {
    link: Link,
    recipe: Recipe,
    seed: Seed,
    settings: &'a Path,
}

impl Consumer<'_> {
    async fn run(&self) -> Result<()> {
        let subscribe = async {
            let (channel, queue) = (&self.link.channel, self.recipe.queue().into());
            channel.basic_qos(PREFETCH, Default::default()).await?;
            let (options, arguments) = Default::default();
            channel.basic_consume(queue, "".into(), options, arguments).await
        };
        let deliveries = timeout(SILENCE, subscribe).await??.err_into();
        deliveries.try_for_each_concurrent(None, |delivery| self.handle(delivery)).await
    }

    async fn handle(&self, delivery: Delivery) -> Result<()> {
        let number: u64 = std::str::from_utf8(&delivery.data)?.parse()?;
        if delivery.exchange.as_str().ends_with(".replay") {
            println!("{REPLAYED}");
        }
        let retries = self.retries(&delivery).unwrap_or(0);
        if !self.seed.fails(number, retries) {
            println!("{number}");
        } else if self.recipe == Recipe::Topology {
            let reject = BasicRejectOptions { requeue: false };
            delivery.acker.reject(reject).await?;
            return Ok(());
        } else {
            self.republish(number, retries).await?;
        }
        delivery.acker.ack(Default::default()).await?;
        Ok(())
    }

    fn retries(&self, delivery: &Delivery) -> Option<usize> {
        if self.recipe == Recipe::Topology {
            let (_, rung) = delivery.exchange.as_str().rsplit_once(".back.")?;
            return rung.parse().ok();
        }
        let headers = delivery.properties.headers().as_ref()?;
        let count = headers.inner().get(RETRY_COUNT)?.as_long_long_int()?;
        count.try_into().ok()
    }

    async fn republish(&self, number: u64, retries: usize) -> Result<()> {
        let queue = match Settings::read(self.settings).delays.get(retries) {
            Some(delay) => self.recipe.wait_queue(*delay),
            None => self.recipe.parking_queue(),
        };
        let properties = with_headers(json!({RETRY_COUNT: retries + 1}));
        loop {
            let confirm = self.link.send(&queue, number, properties.clone()).await?;
            if self.recipe == Recipe::HandBuilt || is_taken(confirm).await? {
                return Ok(());
            }
            sleep(PAUSE).await;
        }
    }
}
