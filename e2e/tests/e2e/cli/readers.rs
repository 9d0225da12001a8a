//! Two readers of one queue.

use std::io::Read;

use e2e::{Process, binary};

use super::{json, orders, peek, range, retry};

#[tokio::test]
async fn a_peek_that_waits_in_a_pager_holds_no_messages() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..1_000).await;
    // Its output overfills the pipe.
    let (mut pager, input) = std::io::pipe().unwrap();
    let mut command = t.command(binary("kubectl-retry")).into_std();
    let waiting = Process::spawn_unlogged(command.args(["peek", "orders", "-o=json"]).stdout(input));
    drop(command);
    let mut shown = vec![0];
    pager.read_exact(&mut shown).unwrap();

    assert_eq!(peek(&t, "").await, range(0..1_000));
    assert_eq!(json(&t, "replay orders --yes").await["messages"], 1_000);
    pager.read_to_end(&mut shown).unwrap();
    assert_eq!(serde_json::from_slice::<Vec<serde_json::Value>>(&shown).unwrap().len(), 1_000);
    assert!(waiting.ended().await.success());
}

#[tokio::test]
async fn no_command_passes_over_messages_that_someone_else_holds() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..5).await;
    let mut other = t.vhost.consume_with_prefetch(super::PARKED, 2).await;
    other.next().await;
    other.next().await;
    other.cancel().await;

    let lines = ["peek orders -o json", "replay orders --yes", "purge orders --dry-run"];
    for run in futures::future::join_all(lines.map(|line| retry(&t, line))).await {
        assert_eq!(run.stdout, "");
        assert!(run.failure().contains("another reader"));
    }
    other.close().await;
    assert_eq!(peek(&t, "").await, range(0..5));
}
