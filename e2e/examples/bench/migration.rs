//! `kubectl retry migrate`: how long it keeps a message waiting, and how fast it carries large backlogs.

use e2e::{Application, Vhost};
use futures::{StreamExt, stream};
use lapin::BasicProperties;
use serde_json::json;

use crate::{bare::names, judge, report, rig::Rig, seconds};

const QUEUES: usize = 50;
const MESSAGES: usize = 4_100;
const BODY: usize = 16 << 10;

pub async fn run() {
    let rig = Rig::start().await;
    let (t, vhost) = (&rig.t, &rig.t.vhost);
    vhost.declare_exchange("shop", "direct").await;

    old_queue(vhost, "orders").await;
    let application = Application::on("orders").start(vhost).await;
    t.apply("orders", "retry: {delays: [1s, 30s, 5m]}").await;
    t.retry(&["migrate", "orders", "--yes"]).await.success();
    let account = application.settle("orders.parked").await;
    let wait = account.longest_wait.as_secs_f64();
    let result = format!("{wait:.1} s; {} of {} came twice", account.duplicates, account.published);
    judge("The longest wait of a message during `migrate`", result, "at most 20 s", wait <= 20.0);

    let queues = names("backlog", QUEUES);
    for queue in &queues {
        old_queue(vhost, queue).await;
        let publisher = vhost.publisher().await;
        let publish = |_| publisher.try_send("shop", queue, vec![b'x'; BODY], BasicProperties::default());
        stream::iter(0..MESSAGES).map(publish).buffer_unordered(500).count().await;
        t.apply(queue, "{}").await;
    }
    let command: Vec<&str> = ["migrate", "--yes"].into_iter().chain(queues.iter().map(String::as_str)).collect();
    let mut plugin = t.command(e2e::binary("kubectl-retry"));
    let elapsed = seconds(async {
        let output = plugin.args(command).output().await.expect("the plugin");
        assert!(output.status.success(), "{output:?}");
    })
    .await;
    for queue in &queues {
        assert_eq!(vhost.count(queue).await, MESSAGES, "{queue}");
    }
    let result = format!("{elapsed:.0} s, or {:.0} messages/s", (QUEUES * MESSAGES) as f64 / elapsed);
    report("`migrate` of 50 queues with 4,100 messages of 16 KiB each", result);
}

/// A classic queue whose dead letters come back to it a second later.
async fn old_queue(vhost: &Vhost, name: &str) {
    let wait = format!("{name}.later");
    let dies_to = |queue: &str| json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue});
    let mut waits = dies_to(name);
    waits["x-message-ttl"] = json!(1_000);
    for (queue, arguments) in [(name, dies_to(&wait)), (&wait, waits)] {
        vhost.put("queues", queue, json!({"durable": true, "arguments": arguments})).await;
    }
    vhost.bind("shop", name, name).await;
}
