use std::process::Stdio;

use e2e::{Process, Test, binary, with_headers, yaml};
use lapin::{
    BasicProperties,
    types::{AMQPValue, DecimalValue, FieldTable},
};
use serde_json::json;

use super::{PARKED, fail, json, numbers, orders, peek, range, retry};

#[tokio::test]
async fn it_tells_why_and_after_how_many_attempts_each_message_was_parked() {
    let t = Test::start().await;
    t.create("orders", "{retry: {delays: [1ms, 1ms]}, queue: {deliveryLimit: 0}}").await;
    let began = jiff::Timestamp::now() - jiff::SignedDuration::from_secs(1);
    t.vhost.publish("", "orders", [0]).await;
    let mut consumer = t.vhost.consume("orders").await;
    consumer.reject_next(3).await;
    t.vhost.wait_count(PARKED, 1).await;
    t.vhost.publish("", "orders", [1]).await;
    consumer.next().await;
    consumer.close().await;
    t.vhost.wait_count(PARKED, 2).await;
    t.vhost.publish_with("", "orders", "2", BasicProperties::default().with_expiration("1".into())).await;
    t.vhost.wait_count(PARKED, 3).await;
    t.vhost.publish("orders.park", "order.bad", [3]).await;

    let messages = json(&t, "peek orders").await;
    let told: Vec<_> = messages.as_array().unwrap().iter().map(|m| json!([m["reason"], m["attempts"]])).collect();
    assert_eq!(json!(told), json!([["rejected", 3], ["delivery_limit", 1], ["expired", 0], ["published", null]]));
    let first_failed: jiff::Timestamp = messages[0]["firstFailed"].as_str().unwrap().parse().unwrap();
    assert!((began..=jiff::Timestamp::now()).contains(&first_failed));

    let text = retry(&t, "peek orders --limit 1").await.success();
    for line in
        ["Id:           0", "Routing key:  orders", "Reason:       rejected", "Attempts:     3", "Body:         0"]
    {
        assert!(text.lines().any(|shown| shown == line), "{line} in\n{text}");
    }
}

#[tokio::test]
async fn filters_combine_and_the_summary_groups() {
    let t = orders().await;
    fail(&t, "order.placed.eu", 0..3).await;
    fail(&t, "order.paid", 3..5).await;
    t.vhost.publish("orders.park", "order.paid", [5]).await;

    assert_eq!(peek(&t, "--routing-key order.*").await, [3, 4, 5]);
    assert_eq!(peek(&t, "--routing-key #.eu --limit 2").await, [0, 1]);
    assert_eq!(peek(&t, "--routing-key order.paid --reason rejected").await, [3, 4]);
    assert_eq!(peek(&t, "--message-id 4 --message-id 1").await, [1, 4]);
    assert_eq!(peek(&t, "--since 1h").await, range(0..5));
    assert_eq!(peek(&t, "--since 2999-01-01T00:00:00Z").await, range(0..0));
    assert!(retry(&t, "peek orders --since 1h").await.stderr.contains("left out 1 message"));

    let groups = json(&t, "peek orders --summary").await;
    let groups: Vec<_> =
        groups.as_array().unwrap().iter().map(|g| json!([g["count"], g["reason"], g["routingKey"]])).collect();
    let expected =
        json!([[3, "rejected", "order.placed.eu"], [2, "rejected", "order.paid"], [1, "published", "order.paid"]]);
    assert_eq!(json!(groups), expected);
    let table = retry(&t, "peek orders --summary").await.success();
    assert!(table.starts_with("COUNT   REASON      ROUTING KEY       FIRST FAILED\n3       rejected"), "{table}");
}

#[tokio::test]
async fn it_takes_nothing_and_keeps_the_order_however_far_it_reads() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..2_500).await;
    for limit in [3, 50, 2, 1_500, 1, 2_500, 7] {
        assert_eq!(peek(&t, &format!("--limit {limit}")).await, range(0..limit));
        assert_eq!(t.vhost.count(PARKED).await, 2_500);
    }
    assert_eq!(peek(&t, "").await, range(0..2_500));
    assert_eq!(t.vhost.count("orders").await, 0);
}

#[tokio::test]
async fn a_filter_finds_the_last_of_100_000() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..100_000).await;
    assert_eq!(peek(&t, "--message-id 99999").await, [99_999]);
    assert_eq!(t.vhost.count(PARKED).await, 100_000);
    let mut consumer = t.vhost.consume_with_prefetch(PARKED, 30_000).await;
    for number in 0..30_000 {
        assert_eq!(consumer.next().await.number(), number);
    }
}

#[tokio::test]
async fn its_memory_does_not_grow_with_the_bodies() {
    const BODY: usize = 256 << 10;
    let t = orders().await;
    let publisher = t.vhost.publisher().await;
    let mut peaks = Vec::new();
    for count in [80, 720] {
        // These make the batches grow before the large bodies come.
        t.vhost.publish("orders.park", "", 0..2_000).await;
        for _ in 0..count {
            publisher.try_send("orders.park", "", vec![b'x'; BODY], BasicProperties::default()).await;
        }
        let id = format!("last-{count}");
        publisher
            .try_send(
                "orders.park",
                "",
                vec![b'x'; BODY],
                BasicProperties::default().with_message_id(id.as_str().into()),
            )
            .await;
        // The last message overfills the pipe, which keeps the process there to be measured.
        let (mut output, input) = std::io::pipe().unwrap();
        let mut command = t.command(binary("kubectl-retry")).into_std();
        let process =
            Process::spawn_unlogged(command.args(["peek", "orders", "-o=json", "--message-id", &id]).stdout(input));
        drop(command);
        std::io::Read::read_exact(&mut output, &mut [0]).unwrap();
        peaks.push(process.peak_memory());
        drop(output);
        assert!(process.ended().await.success());
    }
    assert!(peaks[1] < peaks[0] + 100 * BODY, "{peaks:?}");
}

#[tokio::test]
async fn the_export_loses_nothing() {
    let t = orders().await;
    let mut headers = FieldTable::default();
    headers.insert("small".into(), AMQPValue::ShortShortInt(-1));
    headers.insert("large".into(), AMQPValue::LongLongInt(i64::MAX));
    headers.insert("price".into(), AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 1999 }));
    headers.insert("raw".into(), AMQPValue::LongString(vec![0xff, 0].into()));
    headers.insert("list".into(), AMQPValue::FieldArray(vec![AMQPValue::Timestamp(5), AMQPValue::Void].into()));
    let properties = BasicProperties::default().with_correlation_id("c".into()).with_priority(3).with_type("t".into());
    t.vhost.publish_with("orders.park", "key", [0, 0xfe, 0xff], properties.with_headers(headers)).await;

    let expected = json!([{
        "id": null, "routingKey": "key", "exchange": "orders.park",
        "reason": "published", "attempts": null, "firstFailed": null,
        "properties": {"correlationId": "c", "deliveryMode": 2, "priority": 3, "type": "t"},
        "headers": {"small": -1, "large": i64::MAX, "price": "1999e-2", "raw": "/wA=", "list": [5, null]},
        "headerTypes": {"small": "int8", "large": "int64", "price": "decimal", "raw": "string-base64", "list": ["timestamp", "void"]},
        "bodyEncoding": "base64", "body": "AP7/",
    }]);
    let mut exported = json(&t, "peek orders").await;
    let mut as_yaml = yaml(retry(&t, "peek orders -o yaml").await.success());
    for export in [&mut exported, &mut as_yaml] {
        for table in ["headers", "headerTypes"] {
            // The broker's counts of the looks differ between versions.
            export[0][table].as_object_mut().unwrap().retain(|name, _| !name.ends_with("-count"));
        }
        assert_eq!(*export, expected);
    }
}

#[tokio::test]
async fn a_message_cannot_give_orders_to_the_terminal() {
    let t = orders().await;
    let evil = "a\x1b[2J\r\u{9b}31m\x07\u{202e}\nReason: forged";
    let properties = with_headers(json!({evil: [evil]})).with_message_id(evil.into()).with_content_type(evil.into());
    t.vhost.publish_with("orders.park", evil, evil, properties).await;
    for line in ["peek orders", "peek orders --summary", "peek orders -o json", "peek orders -o yaml"] {
        let shown = retry(&t, line).await.success();
        assert!(shown.contains("forged") && !shown.contains("\nReason: forged"), "{shown:?}");
        assert!(!shown.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{shown:?}");
    }
    assert_eq!(json(&t, "peek orders").await[0]["body"], evil);
}

#[tokio::test]
async fn a_closed_pipe_ends_it_quietly() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..100).await;
    peek(&t, "").await;
    let (_, input) = std::io::pipe().unwrap();
    let mut command = t.command(binary("kubectl-retry"));
    let child = command.args(["peek", "orders"]).stdout(input).stderr(Stdio::piped()).spawn().unwrap();
    let ended = child.wait_with_output().await.unwrap();
    assert!(ended.status.success() && !String::from_utf8_lossy(&ended.stderr).contains("error"), "{ended:?}");
    assert_eq!(numbers(&t.vhost.drain(PARKED).await), range(0..100));
}

#[tokio::test]
async fn it_will_not_read_a_queue_that_could_drop_what_it_reads() {
    let t = orders().await;
    t.vhost.publish("orders.park", "", 0..1).await;
    t.patch("orders", "spec: {suspend: true}").await;
    t.reason("orders", "Suspended").await;
    t.vhost.delete("policies", "retrytopology.orders.parked").await;
    for line in ["peek orders", "replay orders --yes", "purge orders --yes"] {
        assert!(retry(&t, line).await.failure().contains("is not under policy"), "{line}");
    }
    assert!(!t.vhost.take(PARKED, 1).await[0].redelivered);
}
