//! A migration that cannot go on gives the old queue everything back.

use std::{pin::pin, time::Duration};

use e2e::{Application, Process, Request, Test, binary, eventually, inventory};
use serde_json::json;
use tokio::time::timeout;

use super::{QUICK, assert_nothing_is_left_over, keys, migrate, queue, retry, with_dead_letter_queue};

#[tokio::test]
async fn publishers_that_use_the_default_exchange_must_be_paused() {
    let t = Test::start().await;
    let v = &t.vhost;
    queue(v, "unbound", json!({}), &[]).await;
    for name in ["used", "busy"] {
        queue(v, name, json!({}), &[("shop", name)]).await;
        v.publish("shop", name, [0]).await;
    }
    for name in ["unbound", "used", "busy"] {
        t.apply(name, QUICK).await;
    }
    v.publish("", "unbound", [0]).await;
    v.publish("", "used", [1]).await;
    let before = inventory(v).await;

    // This one claims a pause, but its publisher goes on.
    let busy = async {
        let (mut run, mut published) = (pin!(retry(&t, "migrate busy --yes --publishers-paused")), 1);
        loop {
            if let Ok(output) = timeout(Duration::from_millis(500), &mut run).await {
                return (output, published);
            }
            v.publish("", "busy", [published]).await;
            published += 1;
        }
    };
    let (unbound, used, (busy, published)) =
        tokio::join!(retry(&t, "migrate unbound --yes"), retry(&t, "migrate used --yes"), busy);
    assert!(used.stdout.contains("has its bindings and messages back"), "{used:?}");
    for run in [unbound, used, busy] {
        assert!(run.failure().contains("--publishers-paused"));
    }
    eventually("all to be as it was", async || inventory(v).await == before).await;
    assert_eq!(keys(v, "used").await, ["0 used", "1 used"]);

    migrate(&t, "unbound busy --publishers-paused").await;
    assert_eq!(keys(v, "unbound").await, ["0 unbound"]);
    assert_eq!(keys(v, "busy").await, Vec::from_iter((0..published).map(|number| format!("{number} busy"))));
}

#[tokio::test]
async fn ctrl_c_puts_everything_back_and_a_second_command_is_kept_out() {
    let t = Test::start().await;
    with_dead_letter_queue(&t.vhost, "orders", "classic").await;
    // It holds a message, so the queue is never proven empty.
    let mut slow = t.vhost.consume_with_prefetch("orders", 1).await;
    t.vhost.publish("shop", "orders", 0..3).await;
    let _held = slow.next().await;
    t.apply("orders", QUICK).await;
    let mut command = t.command(binary("kubectl-retry")).into_std();
    let process = Process::spawn(command.args(["migrate", "orders", "--yes"]), &t.folder.join("log"));
    t.vhost.wait_count("orders.migration.hold", 2).await;
    assert!(retry(&t, "migrate orders --yes").await.failure().contains("another `kubectl retry migrate`"));

    process.signal(libc::SIGINT);
    assert_eq!(process.ended().await.code(), Some(130), "{}", process.log());
    assert_eq!(keys(&t.vhost, "orders").await, ["1 orders", "2 orders"]);
    assert_nothing_is_left_over(&t).await;
    t.reason("orders", "QueueConflict").await;
}

#[tokio::test]
async fn the_summary_says_when_a_cancelled_consumer_has_not_come_back() {
    let t = Test::start().await;
    with_dead_letter_queue(&t.vhost, "orders", "classic").await;
    let _idle = t.vhost.consume("orders").await;
    eventually("the consumer to be counted", async || t.vhost.get("queues", "orders").await["consumers"] == 1).await;
    t.apply("orders", QUICK).await;
    let summary = retry(&t, "migrate orders --yes").await.success();
    assert!(summary.contains("come back: 0 of 1. Restart the others"), "{summary}");
}

mod local {
    use super::*;

    #[tokio::test]
    async fn an_application_that_wins_the_race_for_the_name_keeps_its_queue_and_messages() {
        let t = Test::options().operator_stopped().start().await;
        let declares = Some(with_dead_letter_queue(&t.vhost, "orders", "quorum").await);
        let application = Application { declares, ..Application::on("orders") }.start(&t.vhost).await;
        let proxy = t.proxy("rabbitmq").await;
        t.apply("orders", QUICK).await;
        let declares_it =
            |it: &Request| it.method == "PUT" && it.path.starts_with("/api/queues/") && it.path.ends_with("/orders");
        proxy.hang_at(declares_it);
        let referee = async {
            eventually("the gap", async || proxy.writes().iter().any(declares_it)).await;
            application.flow().await;
            proxy.resume();
        };
        let (run, ()) = tokio::join!(retry(&t, "migrate orders --yes"), referee);
        assert!(run.failure().contains("won the race"));
        application.flow().await;
        println!("after a lost race: {:?}", application.settle("orders.dlq").await);
        assert_nothing_is_left_over(&t).await;
        assert_eq!(t.vhost.get("queues", "orders").await["arguments"]["x-dead-letter-exchange"], "dead");
    }
}
