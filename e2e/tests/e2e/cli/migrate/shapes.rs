use e2e::{Application, Test, inventory};
use lapin::BasicProperties;
use serde_json::json;

use super::{QUICK, dies_to, keys, migrate, queue, reject, retry, with};

#[tokio::test]
async fn a_backlog_its_retries_and_its_dead_letters_come_over_and_those_of_others_stay() {
    let t = Test::start().await;
    let v = &t.vhost;
    // Two queues share a classic dead-letter queue, by a dead-letter routing key.
    queue(v, "orders", dies_to("dead", "dead"), &[("shop", "order.*"), ("audit", "#")]).await;
    queue(v, "refunds", dies_to("dead", "dead"), &[("shop", "refund.*")]).await;
    queue(v, "dlq", json!({}), &[("dead", "dead")]).await;
    // A reject loop, which returns by the default exchange.
    queue(v, "mail", dies_to("", "mail.wait"), &[("shop", "mail.*")]).await;
    queue(v, "mail.wait", with(dies_to("", "mail"), "x-message-ttl", 3_600_000), &[]).await;
    // Priorities, a cap that keeps the newest, and a dead-letter queue that has a consumer.
    let urgent = with(with(dies_to("", "urgent.dlq"), "x-max-priority", 9), "x-max-length", 3);
    queue(v, "urgent", urgent, &[("shop", "urgent")]).await;
    queue(v, "urgent.dlq", json!({}), &[]).await;
    // Objects with the ladder's own names.
    queue(v, "pay", dies_to("pay.dlx", "failed"), &[("shop", "pay.*")]).await;
    queue(v, "pay.parked", json!({}), &[("pay.dlx", "failed")]).await;
    for (name, key, store) in [
        ("orders", "order.placed", "dlq"),
        ("refunds", "refund.asked", "dlq"),
        ("mail", "mail.sent", "mail.wait"),
        ("pay", "pay.due", "pay.parked"),
    ] {
        let before = v.count(store).await;
        v.publish("shop", key, 0..3).await;
        reject(v, name, 2).await;
        v.wait_count(store, before + 2).await;
    }
    let watcher = v.consume_with_prefetch("urgent.dlq", 1).await;
    v.publish("shop", "urgent", 0..2).await;
    reject(v, "urgent", 2).await;
    for number in 2..5 {
        let priority = BasicProperties::default().with_priority(if number == 4 { 9 } else { 0 });
        v.publish_with("shop", "urgent", number.to_string(), priority).await;
    }
    // A catch-all policy must not reach the holding queues.
    let mut catch_all = json!({"message-ttl": 1, "max-length": 1});
    if v.api.version().await < [4, 0, 0] {
        v.put("policies", "mirror", json!({"pattern": "^orders$", "definition": {"ha-mode": "all"}})).await;
        catch_all["expires"] = json!(1_000);
    }
    v.put("policies", "all", json!({"pattern": "migration", "priority": 9, "definition": catch_all})).await;

    t.apply("orders", "queue: {dropPolicyKeys: [ha-mode]}").await;
    t.apply("mail", QUICK).await;
    t.apply("pay", QUICK).await;
    let spec = "{type: classic, arguments: {x-max-priority: 9}, maxLength: 3, dropPolicyKeys: [overflow]}";
    t.apply("urgent", format!("queue: {spec}")).await;
    assert!(t.reason("orders", "QueueConflict").await.contains("kubectl retry migrate orders"));

    let before = inventory(v).await;
    let steps = retry(&t, "migrate orders --dry-run").await.success();
    for step in
        ["delete queue \"orders\", and at once", "dead letters of \"orders\" from \"dlq\"", "cancels its consumers"]
    {
        assert!(steps.contains(step), "{steps}");
    }
    assert_eq!(inventory(v).await, before);

    let summary = migrate(&t, "orders mail urgent pay").await;
    for name in ["orders", "mail", "urgent", "pay"] {
        t.ready(name).await;
    }
    for line in [
        "Moved 2 dead letters from \"dlq\" to \"orders.parked\"",
        "Left 2 messages in \"dlq\", as they did not die in \"orders\"",
        "Left 1 message in \"urgent.dlq\", as something consumes it",
        "there: queue \"mail.wait\"",
    ] {
        assert!(summary.contains(line), "{summary}");
    }
    drop(watcher);
    assert_eq!(keys(v, "orders").await, ["2 order.placed"]);
    assert_eq!(keys(v, "orders.parked").await, ["0 order.placed", "1 order.placed"]);
    assert!(v.drain("dlq").await.iter().all(|message| message.header("x-first-death-queue") == "refunds"));
    assert_eq!(keys(v, "mail").await, ["0 mail.sent", "1 mail.sent", "2 mail.sent"]);
    assert_eq!(keys(v, "pay").await, ["2 pay.due"]);
    assert_eq!(keys(v, "pay.parked").await, ["0 pay.due", "1 pay.due"]);
    assert_eq!(super::super::numbers(&v.drain("urgent").await), [4, 2, 3]);
    // A binding that the spec does not list.
    v.publish("audit", "anything", [9]).await;
    assert_eq!(keys(v, "orders").await, ["9 anything"]);
}

#[tokio::test]
async fn under_traffic_shared_wait_queues_and_republishing_consumers_lose_nothing() {
    let t = Test::start().await;
    let v = &t.vhost;
    queue(v, "wait", json!({"x-dead-letter-exchange": "", "x-message-ttl": 1_000}), &[("again", "#")]).await;
    for name in ["orders", "refunds"] {
        queue(v, name, json!({"x-dead-letter-exchange": "again"}), &[("shop", name)]).await;
    }
    // This one is fit to be adopted, but for its second route.
    queue(v, "mail", json!({"x-queue-type": "quorum"}), &[("shop", "mail")]).await;
    queue(v, "mail.later", with(dies_to("shop", "mail"), "x-message-ttl", 3_600_000), &[("later", "mail")]).await;
    let orders = Application::on("orders").start(v).await;
    let refunds = Application::on("refunds").start(v).await;
    let mail = Application { republishes_to: Some("later"), ..Application::on("mail") }.start(v).await;
    t.apply("orders", QUICK).await;
    let bindings = "[{exchange: later, routingKeys: [mail]}]";
    t.apply("mail", format!("retry: {{delays: [200ms], trigger: Republish, bindings: {bindings}}}")).await;
    t.reason("mail", "ExchangeConflict").await;

    let (summary, _) = tokio::join!(migrate(&t, "orders mail"), t.reason("orders", "MigrationUnfinished"));
    assert!(summary.contains("come back: 1 of 1"), "{summary}");
    assert_eq!(orders.settle("orders.parked").await.duplicates, 0);
    assert_eq!(refunds.settle("orders.parked").await.duplicates, 0);
    println!("with a second route: {:?}", mail.settle("mail.parked").await);
    t.ready("orders").await;
    t.ready("mail").await;
}

#[tokio::test]
async fn a_backlog_outlasts_its_ttl_in_the_holding_queue() {
    let t = Test::start().await;
    let v = &t.vhost;
    queue(v, "orders", json!({"x-message-ttl": 8_000}), &[("shop", "#")]).await;
    let _idle = v.consume_with_prefetch("orders", 1).await;
    t.apply("orders", "queue: {messageTtl: 8s}").await;
    let traffic = async {
        let is_diverted = async || {
            let bindings = v.list("bindings").await;
            bindings.iter().all(|it| it["destination"] != "orders" || it["source"] == "")
        };
        e2e::eventually("the diversion", is_diverted).await;
        v.publish("shop", "key", 0..70).await;
        v.publish_with("shop", "key", "70", BasicProperties::default().with_expiration("1".into())).await;
        e2e::eventually("the new queue", async || v.names("exchanges").await.contains(&"orders.owner".into())).await;
        // The messages wait for a consumer.
        assert_eq!(v.count("orders").await, 0);
        let (mut consumer, mut numbers) =
            (v.consume_with_prefetch("orders", 1).await, std::collections::BTreeSet::new());
        while numbers.len() < 71 {
            let message = consumer.next().await;
            numbers.insert(message.number());
            // At this pace the whole backlog takes longer than the TTL.
            tokio::time::sleep(std::time::Duration::from_millis(150)).await;
            message.ack().await;
        }
    };
    tokio::join!(migrate(&t, "orders"), traffic);
    assert_eq!(v.count("orders.parked").await, 0);
}

#[tokio::test]
async fn an_adopted_queue_gets_its_old_dead_letters() {
    let t = Test::start().await;
    let v = &t.vhost;
    queue(v, "orders", json!({"x-queue-type": "quorum"}), &[("shop", "#")]).await;
    queue(v, "graveyard", json!({}), &[("dead", "#")]).await;
    v.put("policies", "old", json!({"pattern": "^orders$", "definition": {"dead-letter-exchange": "dead"}})).await;
    v.publish("shop", "key", 0..2).await;
    reject(v, "orders", 2).await;
    v.wait_count("graveyard", 2).await;
    t.create("orders", QUICK).await;

    let summary = migrate(&t, "orders").await;
    assert!(summary.contains("queue \"graveyard\", exchange \"dead\", policy \"old\""), "{summary}");
    assert_eq!(keys(v, "orders.parked").await, ["0 key", "1 key"]);
}
