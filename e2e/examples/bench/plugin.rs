//! Each command of `kubectl retry`, on a small and a large input.

use std::time::Duration;

use e2e::{Process, Vhost, binary, in_time};
use futures::{StreamExt, stream};
use lapin::BasicProperties;
use serde_json::json;

use crate::{bare::names, judge, median, report, rig::Rig, seconds};

const MESSAGES: [u64; 2] = [100, 100_000];
const RESOURCES: [usize; 2] = [1, 100];
const REPLAYED: u64 = 30_000;
/// The size of a body, and how many.
const MOVED: [(usize, usize); 2] = [(1 << 10, 100_000), (16 << 10, 20_000)];

pub async fn run() {
    let rig = Rig::start().await;
    let vhost = &rig.t.vhost;
    rig.t.create("orders", "retry: {delays: [1h]}").await;
    vhost.declare_queue("old", "classic").await;
    let time = async |command: &str| {
        let words: Vec<&str> = command.split(' ').collect();
        seconds(async { rig.t.retry(&words).await.success() }).await
    };

    replay(vhost, async || time("replay orders --yes").await).await;
    for (body, count) in MOVED {
        r#move(&rig, body, count).await;
    }

    // Each with the queue that it needs filled first.
    let commands = [
        ("status orders", Some("orders.parked")),
        ("peek orders", None),
        ("peek orders --summary", None),
        ("peek orders --message-id LAST", None),
        ("purge orders --yes --message-id LAST", None),
        ("replay orders --yes", None),
        ("purge orders --yes", Some("orders.parked")),
        ("flush orders --yes", Some("orders.wait.1")),
        ("move orders --yes --from old", Some("old")),
    ];
    let mut times = vec![Vec::new(); commands.len()];
    for size in MESSAGES {
        for ((command, filled), times) in commands.iter().zip(&mut times) {
            if let Some(queue) = filled {
                vhost.publish("", queue, 0..size).await;
            }
            times.push(time(&command.replace("LAST", &(size - 1).to_string())).await);
        }
        vhost.wait_count("orders", 3 * size as usize - 1).await;
        empty(vhost).await;
    }
    for ((command, _), times) in commands.iter().zip(times) {
        report(&format!("`{command}`"), format!("{:.2} s with 100 messages, {:.2} s with 100,000", times[0], times[1]));
    }

    let commands = ["render -f FILE", "plan -f FILE", "status"];
    let mut times = vec![Vec::new(); commands.len()];
    for size in RESOURCES {
        let many = rig.vhost(&format!("many{size}")).await;
        let manifests: Vec<_> = names(&many.name, size).iter().map(|name| rig.manifest(&many, name)).collect();
        rig.apply(&manifests).await;
        for (command, times) in commands.iter().zip(&mut times) {
            times.push(time(&command.replace("FILE", &rig.file(&manifests))).await);
        }
    }
    for (command, times) in commands.iter().zip(times) {
        report(&format!("`{command}`"), format!("{:.2} s with 1 resource, {:.2} s with 100", times[0], times[1]));
    }
}

async fn empty(vhost: &Vhost) {
    vhost.api.delete(&["queues", &vhost.name, "orders", "contents"]).await;
    vhost.wait_count("orders", 0).await;
}

async fn replay(vhost: &Vhost, command: impl AsyncFn() -> f64) {
    let reject_all = async || {
        let mut consumer = vhost.consume_with_prefetch("orders.parked", 1_000).await;
        for _ in 0..REPLAYED {
            consumer.next().await.reject().await;
        }
        vhost.wait_count("orders", REPLAYED as usize).await;
        consumer.close().await;
    };
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..3 {
        ours.push(rate(vhost, command()).await);
        theirs.push(rate(vhost, reject_all()).await);
    }
    let (ours, theirs, shovel) =
        (median(ours), median(theirs), rate(vhost, shovel(vhost, "orders.parked", REPLAYED as usize)).await);
    delete_shovel(vhost).await;
    let result = format!(
        "{ours:.0}/s, {:.2} times bare rejections ({theirs:.0}/s); a shovel moves {shovel:.0}/s",
        ours / theirs
    );
    judge("`replay` of 30,000 messages", result, "at least 0.9", ours >= 0.9 * theirs);
}

/// Messages a second, until the last has reached the work queue.
async fn rate(vhost: &Vhost, moving: impl Future) -> f64 {
    vhost.publish("orders.park", "", 0..REPLAYED).await;
    let elapsed = seconds(async {
        moving.await;
        vhost.wait_count("orders", REPLAYED as usize).await;
    })
    .await;
    empty(vhost).await;
    REPLAYED as f64 / elapsed
}

/// Looks more often than `wait_count`, whose pauses would blur a time of a second or two.
async fn arrived(vhost: &Vhost, count: usize) {
    let wait = async {
        while vhost.count("orders").await < count {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    in_time("messages in the work queue", wait).await;
}

/// Has a shovel with default settings move a queue's messages into the work queue.
async fn shovel(vhost: &Vhost, queue: &str, count: usize) {
    let (uri, path) = (format!("amqp:///{}", vhost.name), ["parameters", "shovel", &vhost.name, "bench"]);
    let value = json!({"src-uri": uri, "src-queue": queue, "dest-uri": uri, "dest-exchange": "orders.replay"});
    vhost.api.put(&path, json!({"value": value})).await;
    arrived(vhost, count).await;
}

async fn delete_shovel(vhost: &Vhost) {
    vhost.api.delete(&["parameters", "shovel", &vhost.name, "bench"]).await;
}

async fn r#move(rig: &Rig, body: usize, count: usize) {
    let vhost = &rig.t.vhost;
    // Deleting a shovel can put back messages that it has copied already.
    let clear = async || {
        empty(vhost).await;
        vhost.delete("queues", "old").await;
        vhost.declare_queue("old", "classic").await;
    };
    let fill = async || {
        let publisher = vhost.publisher().await;
        let publish = |_| publisher.try_send("", "old", vec![b'x'; body], BasicProperties::default());
        stream::iter(0..count).map(publish).buffer_unordered(500).count().await;
    };
    let (mut ours, mut theirs, mut memory) = (Vec::new(), Vec::new(), 0);
    for _ in 0..3 {
        fill().await;
        let mut command = rig.t.command(binary("kubectl-retry")).into_std();
        let plugin = Process::spawn(command.args(["move", "orders", "--yes", "--from=old"]), &rig.t.folder.join("log"));
        let moving = async {
            arrived(vhost, count / 2).await;
            memory = memory.max(plugin.peak_memory());
            arrived(vhost, count).await;
        };
        ours.push(count as f64 / seconds(moving).await);
        assert!(plugin.ended().await.success(), "{}", plugin.log());
        clear().await;

        fill().await;
        theirs.push(count as f64 / seconds(shovel(vhost, "old", count)).await);
        delete_shovel(vhost).await;
        clear().await;
    }
    let (ours, theirs) = (median(ours), median(theirs));
    let result = format!("{ours:.0}/s in {} MiB, {:.2} times a shovel ({theirs:.0}/s)", memory >> 20, ours / theirs);
    judge(&format!("`move` of {count} messages of {} KiB", body >> 10), result, "at least 0.9", ours >= 0.9 * theirs);
}
