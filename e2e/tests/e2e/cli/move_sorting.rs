//! `move` from queues that others share, with filters, and with `--follow`.

use e2e::{Process, Test, binary};
use serde_json::json;

use super::{
    PARKED, json,
    migrate::{dies_to, keys, queue, reject},
    orders, retry,
};

/// Two messages of each queue die, and reach `dlq` with the key `dead`.
async fn dead_letters(t: &Test, queues: &[&str]) {
    queue(&t.vhost, "dlq", json!({"x-queue-type": "quorum"}), &[("dead", "dead")]).await;
    for (name, first) in queues.iter().zip((0..).step_by(2)) {
        queue(&t.vhost, name, dies_to("dead", "dead"), &[("legacy", &format!("{name}.*"))]).await;
        t.vhost.publish("legacy", &format!("{name}.a"), [first]).await;
        t.vhost.publish("legacy", &format!("{name}.b"), [first + 1]).await;
        reject(&t.vhost, name, 2).await;
    }
    t.vhost.wait_count("dlq", 2 * queues.len()).await;
}

#[tokio::test]
async fn a_shared_dead_letter_queue_gives_only_this_queues_messages_with_their_own_keys() {
    let t = Test::start().await;
    dead_letters(&t, &["orders", "refunds", "mail"]).await;
    t.vhost.delete("queues", "orders").await;
    t.create("orders", "retry: {delays: []}").await;

    assert_eq!(json(&t, "move orders --from dlq --dry-run").await["messages"], 2);
    let run = retry(&t, "move orders --from dlq --yes").await;
    assert!(run.stderr.contains("Left out 2 messages that died in \"refunds\""), "{run:?}");
    assert_eq!(keys(&t.vhost, "orders").await, ["0 orders.a", "1 orders.b"]);

    retry(&t, "move orders --from dlq --yes --died-in refunds --routing-key *.b --reason rejected").await.success();
    assert_eq!(keys(&t.vhost, "orders").await, ["3 refunds.b"]);
    retry(&t, "move orders --from dlq --yes --all --to parked").await.success();
    assert_eq!(keys(&t.vhost, PARKED).await, ["2 refunds.a", "4 mail.a", "5 mail.b"]);
    assert!(!t.vhost.names("policies").await.contains(&"retrytopology-move.dlq".into()));
}

#[tokio::test]
async fn the_dead_letters_of_a_queue_that_was_given_up_for_a_new_name_come_along() {
    let t = orders().await;
    dead_letters(&t, &["old"]).await;
    assert_eq!(json(&t, "move orders --from dlq --to parked --yes").await["messages"], 0);
    t.vhost.delete("exchanges", "legacy").await;
    let is_idle = async || t.vhost.get("queues", "old").await["consumers"] == 0;
    e2e::eventually("its consumer to be gone", is_idle).await;
    retry(&t, "move orders --from dlq --to parked --yes").await.success();
    assert_eq!(keys(&t.vhost, PARKED).await, ["0 old.a", "1 old.b"]);
}

#[tokio::test]
async fn follow_moves_what_arrives_until_ctrl_c() {
    let t = orders().await;
    t.vhost.declare_queue("old", "quorum").await;
    let mut command = t.command(binary("kubectl-retry")).into_std();
    let process =
        Process::spawn(command.args("move orders --from old --follow --yes".split(' ')), &t.folder.join("log"));
    for round in 0..3 {
        t.vhost.publish("", "old", round * 10..round * 10 + 10).await;
        t.vhost.wait_count("orders", round as usize * 10 + 10).await;
    }
    process.signal(libc::SIGINT);
    assert!(process.ended().await.success() && process.log().contains("Moved 30 messages"), "{}", process.log());
}
