//! `kubectl retry`, a file for each command or hazard. Against kind, these reach the broker by the plugin's own port-forward.

mod connecting;
mod files;
mod flush;
mod import;
mod interruption;
mod migrate;
mod r#move;
mod move_sorting;
mod odd_messages;
mod outage;
mod peek;
mod plan;
mod priorities;
mod purge;
mod put_back;
mod readers;
mod render;
mod replay;
mod status;
mod terminal;

use e2e::{Message, Output, Process, Test, binary, yaml};
use lapin::BasicProperties;
use serde_json::Value;

const PARKED: &str = "orders.parked";

/// A topology `orders` that parks on the first failure, and takes every key of the exchange `shop`.
async fn orders() -> Test {
    let t = Test::start().await;
    t.create("orders", "{retry: {delays: []}, bindings: [{exchange: shop, type: topic, routingKeys: ['#']}]}").await;
    t
}

/// Has a consumer fail these messages.
async fn fail(t: &Test, key: &str, numbers: std::ops::Range<u64>) {
    let (before, count) = (t.vhost.count(PARKED).await, numbers.clone().count());
    t.vhost.publish("shop", key, numbers).await;
    let mut consumer = t.vhost.consume("orders").await;
    consumer.reject_next(count).await;
    t.vhost.wait_count(PARKED, before + count).await;
    consumer.close().await;
}

async fn retry(t: &Test, line: &str) -> Output {
    t.retry(&line.split(' ').collect::<Vec<_>>()).await
}

/// Sends the signal once the command has moved some messages into the work queue.
async fn stop(t: &Test, line: &str, signal: i32) -> Process {
    let before = t.vhost.count("orders").await;
    let mut command = t.command(binary("kubectl-retry")).into_std();
    let process = Process::spawn(command.args(line.split(' ')), &t.folder.join(&format!("log-{before}")));
    process.until("to move messages", async || t.vhost.count("orders").await > before + 20).await;
    process.signal(signal);
    process.ended().await;
    process
}

async fn publish_urgent(t: &Test, exchange: &str, key: &str, number: u64) {
    let properties = BasicProperties::default().with_priority(9).with_message_id(number.to_string().into());
    t.vhost.publish_with(exchange, key, number.to_string(), properties).await;
}

async fn json(t: &Test, line: &str) -> Value {
    serde_json::from_str(&retry(t, &format!("{line} -o json")).await.success()).expect("JSON")
}

/// The numbers of the messages that `peek` shows.
async fn peek(t: &Test, flags: &str) -> Vec<u64> {
    let messages = json(t, format!("peek orders {flags}").trim()).await;
    messages.as_array().unwrap().iter().map(|message| message["id"].as_str().unwrap().parse().unwrap()).collect()
}

fn words(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn numbers(messages: &[Message]) -> Vec<u64> {
    messages.iter().map(Message::number).collect()
}

fn range(numbers: std::ops::Range<u64>) -> Vec<u64> {
    numbers.collect()
}

/// Saves manifests, each given by name and spec, as one file.
fn save(t: &Test, resources: &[(&str, &str)]) -> String {
    let documents: Vec<Value> = resources.iter().map(|(name, spec)| t.manifest(name, yaml(spec))).collect();
    let file = t.folder.write("manifests.yaml", serde_saphyr::to_string_multiple(&documents).unwrap());
    file.to_str().unwrap().to_owned()
}
