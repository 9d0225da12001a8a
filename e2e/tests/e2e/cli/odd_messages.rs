//! Messages that the broker takes, and that most clients cannot read.

use base64::prelude::{BASE64_STANDARD, Engine};
use e2e::{Test, run};
use serde_json::json;

use super::{PARKED, json, orders, retry};

/// The tests' own client can neither send nor read these.
const PRELUDE: &str = r#"
import functools, pika, sys
channel = pika.BlockingConnection(pika.URLParameters(sys.argv[1])).channel()
channel.confirm_delivery()
ODD = {
    "binary": (b"key.\xfe", dict(correlation_id=b"\xff\x1b[2J", headers={b"\xfd": 1})),
    "deep": ("key", dict(headers={"nested": functools.reduce(lambda inner, _: {"a": inner}, range(100), 1)})),
    "wide": ("key", dict(headers={"trace": "x" * 130_990})),
}
def publish(exchange, **headers):
    for name, (key, properties) in ODD.items():
        properties = {**properties, "headers": {**properties["headers"], **headers}}
        channel.basic_publish(exchange, key, name, pika.BasicProperties(message_id=name, **properties))
def take(queue):
    for _, (method, properties, body) in zip(ODD, channel.consume(queue)):
        key, sent = ODD[body.decode()]
        assert method.routing_key == key and properties.correlation_id == sent.get("correlation_id"), body
        assert sent["headers"].items() <= properties.headers.items(), body
        yield method.delivery_tag
"#;

async fn python(t: &Test, code: &str) {
    run(t.command("python").args(["-c", &format!("{PRELUDE}{code}"), &t.vhost.amqp_url()])).await.success();
}

/// A consumer fails them, so the broker's death headers take the wide one past the frame size.
const FAIL: &str = "publish('shop')\nfor tag in take('orders'): channel.basic_reject(tag, False)\nchannel.close()";
const ARRIVE_WHOLE: &str = "for tag in take('orders'): channel.basic_ack(tag)\nchannel.close()";

#[tokio::test]
async fn they_are_shown_replayed_and_purged_like_any_other() {
    let t = orders().await;
    t.vhost.publish("orders.park", "plain", 0..10).await;
    python(&t, FAIL).await;
    t.vhost.wait_count(PARKED, 13).await;

    let exported = json(&t, "peek orders").await;
    let (binary, deep) = (&exported[10], &exported[11]);
    assert_eq!((&binary["routingKey"], &binary["headers"][r"\xfd"]), (&json!(r"key.\xfe"), &json!(1)));
    assert_eq!(BASE64_STANDARD.decode(binary["raw"]["routingKey"].as_str().unwrap()).unwrap(), b"key.\xfe");
    assert!(deep["raw"].is_null() && deep["headerTypes"]["nested"].to_string().contains("field-base64"), "{deep}");
    for line in ["peek orders", "peek orders --summary", "peek orders -o yaml"] {
        let shown = retry(&t, line).await.success();
        assert!(shown.contains("xfe") && !shown.contains('\x1b'), "{line}");
    }

    assert_eq!(json(&t, "replay orders --yes --reason rejected").await["messages"], 3);
    python(&t, ARRIVE_WHOLE).await;
    python(&t, "publish('orders.park')").await;
    assert_eq!(json(&t, "purge orders --yes --routing-key key.#").await["messages"], 3);
    assert_eq!(t.vhost.count(PARKED).await, 10);
}

#[tokio::test]
async fn a_copy_keeps_every_byte() {
    let t = orders().await;
    python(&t, "publish('orders.park', **{'x-retry-count': 1})").await;
    assert_eq!(json(&t, "replay orders --yes").await["messages"], 3);
    python(&t, ARRIVE_WHOLE).await;

    python(&t, FAIL).await;
    t.vhost.wait_count(PARKED, 3).await;
    assert_eq!(json(&t, "move orders --yes --from orders.parked").await["messages"], 3);
    python(&t, ARRIVE_WHOLE).await;
}

#[tokio::test]
async fn a_message_that_no_copy_can_hold_stays_and_the_others_move() {
    let t = orders().await;
    t.vhost.declare_queue("old", "classic").await;
    // The copy has to put the user's name in a header, for which there is no room.
    let headers = e2e::with_headers(json!({"trace": "x".repeat(131_025 - t.vhost.broker.username.len())}));
    t.vhost.publish_with("", "old", "0", headers.with_user_id(t.vhost.broker.username.as_str().into())).await;
    t.vhost.publish("", "old", 1..20).await;
    assert!(retry(&t, "move orders --yes --from old").await.failure().contains("frame_max"));
    assert_eq!((t.vhost.count("old").await, t.vhost.count("orders").await), (1, 19));
}
