//! One table of resources, put to the API server and to `kubectl retry render`, which must agree.

use e2e::{Test, condition, yaml};
use serde_json::{Value, json};

fn list(count: usize, item: impl Fn(usize) -> Value) -> Value {
    (0..count).map(item).collect()
}

fn accepted() -> Vec<Value> {
    let mut specs = [
        "retry: {delays: []}",
        "retry: {delays: [0s, 500ms, 1m30s, 2h, 1d, 99d23h, 365d, 8760h]}",
        "retry: {backoff: {retries: 32, initial: 1s, multiplier: 1.5, max: 1h}}",
        "retry: {delays: null, backoff: {retries: 0, initial: 1s}}",
        "retry: {trigger: Republish, bindings: [{exchange: old, routingKeys: ['#']}]}",
        "queue: {type: classic, arguments: {x-max-priority: 5}, extraPolicy: {queue-mode: lazy}}",
        "queue: {deliveryLimit: 0, arguments: {x-single-active-consumer: true}}",
        "queue: {name: 'a b+c%/é', extraPolicy: {federation-upstream-set: all, target-group-size: 3}}",
        "bindings: [{exchange: x, type: headers, headers: {a: 1, x-b: true, c: d}, match: any}]",
        "bindings: [{exchange: amq.topic, routingKeys: ['']}, {exchange: x, type: fanout}]",
    ]
    .map(yaml)
    .to_vec();
    specs.push(json!({"queue": {"name": "q".repeat(233)}}));
    specs.push(json!({"retry": {"delays": list(32, |_| json!("1s"))}}));
    specs.push(json!({"bindings": list(256, |i| json!({"exchange": format!("x{i}")}))}));
    let keys = json!([{"exchange": "x".repeat(255), "routingKeys": list(256, |i| json!(format!("{i:0255}")))}]);
    specs.push(json!({"bindings": keys, "retry": {"trigger": "Republish", "bindings": keys}}));
    let headers = json!({"a": "x".repeat(3_950), "b": 1, "c": true});
    specs.push(json!({"bindings": list(256, |i| json!({"exchange": format!("x{i}"), "headers": headers}))}));
    specs
}

/// Each with the field at fault, and words that the fix must contain.
fn refused() -> Vec<(Value, &'static str, &'static str)> {
    let mut cases = [
        ("retry: {delays: [5]}", "spec.retry.delays[0]", "with units"),
        ("retry: {delays: [1s, '5']}", "spec.retry.delays[1]", "with units"),
        ("retry: {delays: [-5s]}", "spec.retry.delays[0]", "non-negative"),
        ("retry: {delays: ['']}", "spec.retry.delays[0]", "with units"),
        ("retry: {delays: [366d]}", "spec.retry.delays[0]", "at most 365d"),
        ("retry: {delays: [1000d]}", "spec.retry.delays[0]", "at most 365d"),
        ("retry: {delays: [8761h]}", "spec.retry.delays[0]", "at most 365d"),
        ("retry: {delays: [1s], backoff: {retries: 1, initial: 1s}}", "spec.retry", "not both"),
        ("retry: {bindings: [{exchange: x}]}", "spec.retry.bindings", "trigger: Republish"),
        ("retry: {trigger: reject}", "spec.retry.trigger", "Reject"),
        ("queue: {name: amq.orders}", "spec.queue.name", "reserved"),
        ("queue: {name: shop.unroutable}", "spec.queue.name", "reserved"),
        ("queue: {name: '..'}", "spec.queue.name", "another name"),
        ("queue: {name: \"a\\nb\"}", "spec.queue.name", "control characters"),
        ("queue: {type: classic, deliveryLimit: 5}", "spec.queue.deliveryLimit", "type: quorum"),
        ("queue: {messageTtl: 60000}", "spec.queue.messageTtl", "with units"),
        ("queue: {arguments: {x-message-ttl: 1000}}", "spec.queue.arguments", "queue.messageTtl"),
        ("queue: {arguments: {x-dead-letter-exchange: x}}", "spec.queue.arguments", "remove it"),
        ("queue: {arguments: {x-max-priority: 5}}", "spec.queue.arguments", "type: classic"),
        ("queue: {extraPolicy: {expires: 1000}}", "spec.queue.extraPolicy", "delete the queue"),
        ("queue: {extraPolicy: {max-length: 5}}", "spec.queue.extraPolicy", "queue.maxLength"),
        ("queue: {extraPolicy: {ha-mode: all}}", "spec.queue.extraPolicy", "skip the whole policy"),
        ("queue: {type: classic, extraPolicy: {target-group-size: 3}}", "spec.queue.extraPolicy", "skip"),
        ("parking: {name: orders}", "spec.parking.name", "must differ"),
        ("vhost: '.'", "spec.vhost", "another name"),
        ("connection: {}", "spec.connection", "exactly one"),
        ("connection: {secretRef: {name: a}, clusterRef: {name: b}}", "spec.connection", "exactly one"),
        ("bindings: [{exchange: x, type: topic}]", "spec.bindings[0]", "needs routingKeys"),
        ("bindings: [{exchange: x, type: headers, routingKeys: [a]}]", "spec.bindings[0]", "needs headers"),
        ("bindings: [{exchange: x, routingKeys: [a], headers: {a: b}}]", "spec.bindings[0]", "not both"),
        ("bindings: [{exchange: x, routingKeys: [a~b]}]", "spec.bindings[0].routingKeys", "leave it out"),
        ("bindings: [{exchange: x, match: any}]", "spec.bindings[0]", "match needs headers"),
    ]
    .map(|(spec, field, fix)| (yaml(spec), field, fix))
    .to_vec();
    let keys = json!({"exchange": "x", "routingKeys": list(129, |i| json!(i.to_string()))});
    cases.extend([
        (json!({"retry": {"delays": list(33, |_| json!("1s"))}}), "spec.retry.delays", "at most 32"),
        (json!({"queue": {"name": "é".repeat(117)}}), "spec.queue.name", "at most 233 bytes"),
        (json!({"bindings": [keys, keys]}), "spec.bindings", "at most 256"),
    ]);
    cases
}

/// What the schema refuses, in the API server's own words. Each with the field, those words, and render's.
const REFUSED_BY_SCHEMA: [(&str, &str, &str, &str); 11] = [
    (
        "retry: {delays: [1.5s]}",
        "spec.retry.delays[0]",
        "should match '^([0-9]+d)?",
        "write whole, non-negative numbers",
    ),
    (
        "retry: {backoff: {retries: 33, initial: 1s}}",
        "spec.retry.backoff.retries",
        "less than or equal to 32",
        "at most 32",
    ),
    (
        "retry: {backoff: {retries: 1, initial: 1s, multiplier: 0.5}}",
        "spec.retry.backoff.multiplier",
        "greater than or equal to 1",
        "must be at least 1",
    ),
    ("queue: {maxLength: 0}", "spec.queue.maxLength", "greater than or equal to 1", "must be at least 1"),
    (
        "connection: {secretRef: {name: ../other}}",
        "spec.connection.secretRef.name",
        "should match '^[a-z0-9]",
        "lowercase letters",
    ),
    (
        "connection: {secretRef: {name: a..b}}",
        "spec.connection.secretRef.name",
        "should match '^[a-z0-9]",
        "only between them",
    ),
    ("retry: {delay: [1s]}", "spec.retry.delay", "not declared in schema", "kubectl explain rt"),
    ("retry: {delays: 1s}", "spec.retry.delays", "expected list", "expected a sequence"),
    ("suspend: 'true'", "spec.suspend", "expected boolean", "expected a boolean"),
    (
        "bindings: [{exchange: x, routingKeys: [404]}]",
        "spec.bindings[0].routingKeys[0]",
        "expected string",
        "expected a string",
    ),
    ("bindings: [{exchange: ''}]", "spec.bindings[0].exchange", "at least 1 chars long", "must not be empty"),
];

/// What CEL cannot check, each with the field at fault and the fix.
const STALLED: [(&str, &str, &str); 5] = [
    ("retry: {backoff: {retries: 32, initial: 1d}}", "spec.retry.backoff", "set max, or lower retries"),
    ("retry: {delays: [1d9000h]}", "spec.retry.delays[0]", "at most 365d"),
    ("parking: {name: orders.wait.1}", "spec.parking.name", "choose another name"),
    ("bindings: [{exchange: orders.replay}]", "spec.bindings[0].exchange", "remove it"),
    ("bindings: [{exchange: x, headers: {a: [1]}}]", "spec.bindings[0].headers", "must be a string, a whole number"),
];

fn save(t: &Test, spec: &Value) -> String {
    let file = t.folder.join("orders.yaml");
    std::fs::write(&file, serde_saphyr::to_string(&t.manifest("orders", spec)).unwrap()).unwrap();
    file.to_str().unwrap().to_owned()
}

#[tokio::test]
async fn the_api_server_refuses_bad_input_and_says_how_to_fix_it() {
    let t = Test::start().await;
    let by_schema = REFUSED_BY_SCHEMA.map(|(spec, field, fix, _)| (yaml(spec), field, fix));
    for (spec, field, fix) in refused().into_iter().chain(by_schema) {
        let refusal = t.try_apply_object(t.manifest("orders", &spec)).await.expect_err(&spec.to_string());
        assert!(refusal.contains(field) && refusal.contains(fix), "{spec}: {refusal}");
    }
    for name in ["amq.orders", &"q".repeat(234)] {
        let refusal = t.try_apply_object(t.manifest(name, "{}")).await.unwrap_err();
        assert!(refusal.contains("queue.name defaults to metadata.name"), "{refusal}");
    }
}

#[tokio::test]
async fn the_api_server_accepts_input_at_the_limits() {
    let t = Test::start().await;
    for spec in accepted() {
        t.kubectl(&["create", "--dry-run=server", "-f", &save(&t, &spec)]).await.success();
    }
}

#[tokio::test]
async fn render_gives_the_same_answers_with_the_line_and_the_field() {
    let t = Test::start().await;
    for spec in accepted() {
        t.retry(&["render", "-f", &save(&t, &spec)]).await.success();
    }
    let by_schema = REFUSED_BY_SCHEMA.map(|(spec, field, _, fix)| (yaml(spec), field, fix));
    let stalled = STALLED.map(|(spec, field, fix)| (yaml(spec), field, fix));
    for (spec, field, fix) in refused().into_iter().chain(by_schema).chain(stalled) {
        let refusal = t.retry(&["render", "-f", &save(&t, &spec)]).await.failure();
        let (line, message) = refusal.split_once("orders.yaml:").and_then(|(_, rest)| rest.split_once(": ")).unwrap();
        assert!(
            line.parse::<u32>().is_ok() && message.starts_with(field) && message.contains(fix),
            "{spec}: {refusal}"
        );
    }
}

#[tokio::test]
async fn render_and_the_api_server_agree_on_labels_and_annotations() {
    let t = Test::start().await;
    let cases = [
        ("labels", json!({"app.kubernetes.io/part-of": "Shop_1.a", "empty": ""}), true),
        ("labels", json!({"team": "a b"}), false),
        ("labels", json!({"team": "a".repeat(64)}), false),
        ("labels", json!({"Example.com/team": "a"}), false),
        ("annotations", json!({"Example.com/note": "any text"}), true),
        ("annotations", json!({"a/b/c": ""}), false),
    ];
    for (field, entries, is_valid) in cases {
        let mut manifest = t.manifest("orders", "{}");
        manifest["metadata"][field] = entries;
        let file = t.folder.write("orders.json", manifest.to_string()).display().to_string();
        let server = t.kubectl(&["create", "--dry-run=server", "-f", &file]).await;
        let render = t.retry(&["render", "-f", &file]).await;
        assert_eq!([server.code == Some(0), render.code == Some(0)], [is_valid; 2], "{manifest}");
    }
}

#[tokio::test]
async fn the_longest_names_work_on_the_broker() {
    let t = Test::start().await;
    let name = "q".repeat(233);
    t.create(&name, json!({"retry": {"delays": list(10, |_| json!("1ms"))}})).await;
    t.event(&name, "Applied", "").await;
    t.vhost.publish("", &name, 0..1).await;
    let mut consumer = t.vhost.consume(&name).await;
    for _ in 0..=10 {
        consumer.next().await.reject().await;
    }
    t.vhost.wait_count(&format!("{name}.parked"), 1).await;
}

#[tokio::test]
async fn what_the_api_server_cannot_check_stalls_with_the_broker_untouched() {
    let t = Test::start().await;
    for (spec, field, fix) in STALLED {
        t.apply("orders", spec).await;
        let message = t.reason("orders", "InvalidSpec").await;
        assert!(message.starts_with(field) && message.contains(fix), "{spec}: {message}");
        assert_eq!(condition(&t.get("orders").await, "Stalled")["status"], "True");
        t.delete("orders").await;
    }
    for kind in ["queues", "exchanges", "policies"] {
        assert_eq!(t.vhost.names(kind).await, [""; 0]);
    }
}

#[tokio::test]
async fn a_policy_key_that_the_broker_does_not_know_stalls_before_any_queue_is_made() {
    let t = Test::start().await;
    t.apply("orders", "queue: {extraPolicy: {max-lenght: 5}}").await;
    assert!(t.reason("orders", "BrokerRefused").await.contains("max-lenght"));
    assert_eq!(t.vhost.names("queues").await, [""; 0]);
}

#[tokio::test]
async fn the_api_server_refuses_to_change_what_would_strand_messages() {
    let t = Test::start().await;
    let whole = "queue: {name: q, type: classic, arguments: {x-max-priority: 5}}\nparking: {name: lot}\nsuspend: true";
    t.apply("set", whole).await;
    t.apply_object("{apiVersion: retrytopology.dev/v1alpha1, kind: RetryTopology, metadata: {name: unset}, spec: {connection: {secretRef: {name: none}}}}").await;
    let edits = [
        ("set", json!({"vhost": null}), "vhost"),
        ("set", json!({"queue": {"name": "other"}}), "queue.name"),
        ("set", json!({"queue": null}), "queue.type"),
        ("set", json!({"queue": {"arguments": null}}), "queue.arguments"),
        ("set", json!({"parking": null}), "parking.name"),
        ("unset", json!({"vhost": "other"}), "vhost"),
        ("unset", json!({"queue": {"name": "other"}}), "queue.name"),
        ("unset", json!({"queue": {"type": "classic"}}), "queue.type"),
        ("unset", json!({"queue": {"arguments": {"x-of-a-plugin": 1}}}), "queue.arguments"),
        ("unset", json!({"parking": {"name": "lot"}}), "parking.name"),
    ];
    for (name, spec, field) in edits {
        let patch = json!({"spec": spec}).to_string();
        let refusal = t.kubectl(&["patch", "rt", name, "--type=merge", "-p", &patch]).await.failure();
        assert!(refusal.contains(&format!("{field} is immutable")), "{patch}: {refusal}");
    }
    // Spelling out a default changes nothing.
    t.patch("unset", "spec: {vhost: /, queue: {name: unset}, parking: {name: unset.parked}}").await;
}

#[tokio::test]
async fn a_resource_is_not_healthy_before_the_operator_has_seen_it() {
    let t = Test::start().await;
    let file = save(&t, &json!({}));
    let stored = t.kubectl(&["create", "-f", &file, "-o", "json"]).await.success();
    assert_eq!(yaml(stored)["status"]["observedGeneration"], -1);
}
