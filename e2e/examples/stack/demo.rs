//! The main job from end to end: one message succeeds on a retry, and one is parked, then replayed.

use std::time::Instant;

use e2e::{ClusterAccess, Message, Vhost, binary, repository, run};

const SAMPLE: &str = "config/samples/backoff.yaml";
const QUEUE: &str = "payments";
const PARKED: &str = "payments.parked";
const ATTEMPTS: u64 = 4;

/// Orders, by number. The consumer fails the first one twice, and the second one always.
const RECOVERS: u64 = 1;
const DOOMED: u64 = 2;

pub async fn show(cluster: &ClusterAccess, vhost: &Vhost) {
    let sample = repository(SAMPLE);
    println!("\n$ cat {SAMPLE}");
    print!("{}", std::fs::read_to_string(&sample).expect("the sample"));
    println!("\n$ kubectl apply -f {SAMPLE}");
    print!("{}", cluster.kubectl(&["apply", "-f", &sample.to_string_lossy()]).await);
    cluster.kubectl(&["wait", "--for=condition=Ready", "rt", QUEUE, "--timeout=3m"]).await;

    println!("\nThe consumer only acks and rejects. The broker counts, waits and parks.\n");
    timeline(vhost).await;

    plugin(cluster, &["status", QUEUE]).await;
    plugin(cluster, &["peek", QUEUE]).await;
    println!("The consumer has been fixed.");
    let mut consumer = vhost.consume(QUEUE).await;
    plugin(cluster, &["replay", QUEUE, "--yes"]).await;
    let message = consumer.next().await;
    message.ack().await;
    println!("\norder {} is back, and attempt {} works: ack", message.number(), attempt(&message));
}

async fn plugin(cluster: &ClusterAccess, words: &[&str]) {
    println!("\n$ kubectl retry {}", words.join(" "));
    print!("{}", run(cluster.command(binary("kubectl-retry")).args(words)).await.success());
}

async fn timeline(vhost: &Vhost) {
    let mut consumer = vhost.consume(QUEUE).await;
    let start = Instant::now();
    let say = |order: u64, what: &str| {
        println!("{:5.1}s  order {order}  {what}", start.elapsed().as_secs_f64());
    };
    for order in [RECOVERS, DOOMED] {
        vhost.publish("shop", "order.placed", [order]).await;
        say(order, "published to shop as order.placed");
    }

    let mut unfinished = 2;
    while unfinished > 0 {
        let message = consumer.next().await;
        let (order, attempt) = (message.number(), attempt(&message));
        if order == RECOVERS && attempt == 3 {
            message.ack().await;
            say(order, &format!("attempt {attempt} works: ack"));
            unfinished -= 1;
            continue;
        }
        message.reject().await;
        say(order, &format!("attempt {attempt} fails: reject"));
        if attempt == ATTEMPTS {
            vhost.wait_count(PARKED, 1).await;
            say(order, &format!("is out of retries, and kept in {PARKED}"));
            unfinished -= 1;
        }
    }
    consumer.close().await;
}

fn attempt(message: &Message) -> u64 {
    let retry = message.exchange.as_str().strip_prefix(&format!("{QUEUE}.back."));
    retry.map_or(1, |k| k.parse::<u64>().expect("a rung's number") + 1)
}
