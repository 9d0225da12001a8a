use serde_json::json;

use super::{PARKED, fail, json, orders, peek, retry};

#[tokio::test]
async fn it_deletes_what_was_selected_and_nothing_else() {
    let t = orders().await;
    fail(&t, "order.placed", 0..3).await;
    fail(&t, "test.ping", 3..5).await;
    fail(&t, "order.placed", 5..6).await;
    t.vhost.publish("shop", "test.ping", [9]).await;

    let dry = json!({"messages": 6, "inDoubt": 0, "gone": 0, "dryRun": true, "complete": true});
    assert_eq!(json(&t, "purge orders --dry-run").await, dry);
    assert_eq!(
        retry(&t, "purge orders --routing-key test.# -y").await.success(),
        "Deleted 2 messages from \"orders.parked\".\n"
    );
    assert_eq!(peek(&t, "").await, [0, 1, 2, 5]);
    assert_eq!(json(&t, "purge orders --yes").await["messages"], 4);
    assert_eq!((t.vhost.count(PARKED).await, t.vhost.count("orders").await), (0, 1));
}

#[tokio::test]
async fn nothing_changes_without_a_terminal_or_a_yes() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..3).await;
    for line in ["purge orders", "replay orders", "flush orders", "move orders --from orders.parked"] {
        assert!(retry(&t, line).await.failure().contains("pass --yes"), "{line}");
    }
    assert_eq!(t.vhost.count(PARKED).await, 3);
}
