//! `import` on a vhost of hand-built queues, from the broker and from its export.

use futures::{StreamExt, stream};
use serde_json::json;

use crate::{median, report, rig::Rig, seconds};

/// Each has a wait queue, which makes 1,000 queues.
const WORK_QUEUES: usize = 500;

pub async fn run() {
    let rig = Rig::start().await;
    let vhost = &rig.t.vhost;
    for exchange in ["events", "dead"] {
        vhost.declare_exchange(exchange, "topic").await;
    }
    let reject_loop = async |number: usize| {
        let (work, key) = (format!("service{number}"), format!("service{number}.*"));
        let wait = format!("{work}.retry");
        vhost.put("queues", &work, json!({"durable": true, "arguments": {"x-dead-letter-exchange": "dead"}})).await;
        let arguments = json!({"x-dead-letter-exchange": "events", "x-message-ttl": 5_000});
        vhost.put("queues", &wait, json!({"durable": true, "arguments": arguments})).await;
        vhost.bind("events", &work, &key).await;
        vhost.bind("dead", &wait, &key).await;
    };
    stream::iter(0..WORK_QUEUES).for_each_concurrent(8, reject_loop).await;
    let export = rig.t.folder.write("export.json", vhost.api.get(&["definitions", &vhost.name]).await.to_string());

    let from_file = format!("--definitions={}", export.display());
    for (source, flags) in [("a broker", vec![]), ("a definitions file", vec![from_file.as_str()])] {
        let line = [vec!["import", "--secret=rabbitmq", "--vhost", &vhost.name], flags].concat();
        let import = async || assert_eq!(rig.t.retry(&line).await.success().matches("\nkind: ").count(), WORK_QUEUES);
        let times = vec![seconds(import()).await, seconds(import()).await, seconds(import()).await];
        report(&format!("`import` of 1,000 queues from {source}"), format!("{:.2} s", median(times)));
    }
}
