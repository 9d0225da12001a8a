use e2e::{Test, binary, run_with_input};
use serde_json::{Value, json};

use super::retry;

/// Declares a durable queue, with bindings given as exchange and key.
async fn queue(t: &Test, name: &str, arguments: Value, bindings: &[(&str, &str)]) {
    t.vhost.put("queues", name, json!({"durable": true, "arguments": arguments})).await;
    for (exchange, key) in bindings {
        t.vhost.bind(exchange, name, key).await;
    }
}

async fn policy(t: &Test, queue: &str, definition: Value) {
    t.vhost.put("policies", queue, json!({"pattern": format!("^{queue}$"), "definition": definition})).await;
}

async fn import(t: &Test, flags: &str) -> String {
    retry(t, format!("import --secret rabbitmq --vhost {} {flags}", t.vhost.name).trim()).await.success()
}

/// Has `render` and kubectl take the text, and returns the names of the resources.
async fn apply(t: &Test, manifests: &str) -> Vec<String> {
    let file = t.folder.write("imported.yaml", manifests).display().to_string();
    t.retry(&["render", "-f", &file]).await.success();
    let names = t.kubectl(&["apply", "-f", &file, "-o", "name"]).await.success();
    names.lines().map(|line| line.split_once('/').unwrap().1.into()).collect()
}

async fn hand_built() -> Test {
    let t = Test::start().await;
    for (name, type_) in [("shop", "topic"), ("dead", "direct"), ("later", "fanout"), ("again", "direct")] {
        t.vhost.declare_exchange(name, type_).await;
    }
    let dies_to = |exchange, key| json!({"x-dead-letter-exchange": exchange, "x-dead-letter-routing-key": key});
    let waits =
        |queue| json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": queue, "x-message-ttl": 5_000});

    queue(&t, "keyed", dies_to("dead", "failed"), &[("shop", "keyed.*")]).await;
    let mut urgent = dies_to("", "graveyard");
    urgent["x-max-priority"] = 9.into();
    queue(&t, "urgent", urgent, &[]).await;
    queue(&t, "graveyard", json!({}), &[("dead", "failed")]).await;

    queue(&t, "looped", json!({"x-queue-type": "quorum"}), &[("shop", "looped.*")]).await;
    policy(&t, "looped", json!({"dead-letter-exchange": "later", "dead-letter-routing-key": "k", "delivery-limit": 1}))
        .await;
    queue(&t, "pause", waits("looped"), &[("later", "")]).await;

    queue(&t, "counted", json!({}), &[("shop", "counted.*")]).await;
    queue(&t, "counted.retry", waits("counted"), &[("again", "counted")]).await;

    queue(&t, "Capped_Feed", json!({"x-max-length": 3, "x-message-ttl": 60_000}), &[("shop", "feed.#")]).await;
    queue(&t, "Capped_Feed.parked", json!({}), &[]).await;
    t
}

#[tokio::test]
async fn each_resource_is_ready_at_once_or_after_a_migration() {
    let t = hand_built().await;
    let policies = t.vhost.names("policies").await;
    let manifests = import(&t, "").await;
    assert_eq!(t.vhost.names("policies").await, policies);
    assert_eq!(apply(&t, &manifests).await, ["capped-feed", "counted", "keyed", "looped", "urgent"]);

    let capped = t.ready("capped-feed").await;
    assert_eq!(
        (&capped["spec"]["queue"]["maxLength"], &capped["spec"]["queue"]["messageTtl"]),
        (&json!(3), &json!("1m"))
    );
    let looped = t.ready("looped").await;
    assert_eq!(
        (&looped["status"]["schedule"], &looped["spec"]["queue"]["deliveryLimit"]),
        (&json!("5s,5s,5s"), &json!(1))
    );
    for (name, reason, type_) in [
        ("keyed", "QueueConflict", "quorum"),
        ("urgent", "QueueConflict", "classic"),
        ("counted", "ExchangeConflict", "classic"),
    ] {
        let message = t.reason(name, reason).await;
        assert!(message.contains("kubectl retry migrate") && !message.contains("dropPolicyKeys"), "{message}");
        assert_eq!(t.get(name).await["spec"]["queue"]["type"], type_);
    }
    retry(&t, "migrate keyed urgent counted --yes --publishers-paused").await.success();
    for name in ["keyed", "urgent", "counted"] {
        t.reconcile(name).await;
        t.ready(name).await;
    }
    let refusal = retry(&t, &format!("import looped --secret rabbitmq --vhost {}", t.vhost.name)).await.failure();
    assert!(refusal.contains(&format!("belongs to RetryTopology {}/looped", t.namespace)), "{refusal}");
}

#[tokio::test]
async fn both_kinds_of_export_give_what_the_broker_gives_and_need_no_cluster() {
    let t = hand_built().await;
    let cap = json!({"pattern": "^keyed$", "apply-to": "queues", "definition": {"max-length": 7}});
    t.vhost.put("operator-policies", "cap", cap).await;
    let live = import(&t, "").await;
    assert!(live.contains("maxLength: 7"), "{live}");
    for path in [&["definitions", &t.vhost.name][..], &["definitions"]] {
        // An export of all vhosts fails while another test is deleting its own.
        let export = e2e::eventually("an export", async || t.vhost.api.try_get(path).await).await;
        let mut command = t.command(binary("kubectl-retry"));
        command.args([
            "import",
            "--secret=rabbitmq",
            "--definitions=-",
            "--kubeconfig=absent",
            "--vhost",
            &t.vhost.name,
        ]);
        assert_eq!(run_with_input(&mut command, export.to_string()).await.success(), live, "{path:?}");
    }
}

#[tokio::test]
async fn names_and_keys_reach_the_api_server_as_text() {
    let t = Test::options().operator_stopped().start().await;
    let texts = [
        "yes",
        "n",
        "1e3",
        "0x1f",
        "0o7",
        "012",
        "1_000",
        "1:30",
        "2027-01-04",
        "null",
        "<<",
        "=",
        ".inf",
        "- a",
        "a: b",
        "a #b",
        "'\"",
        "{{ x }}",
        " a ",
        "\u{2028}kind: Pod",
        "\u{feff}\u{ffff}",
        "\u{85}",
        "\n---\nkind: Pod",
        "\u{1b}[2J",
    ];
    let queues = texts.iter().map(|text| json!({"name": text, "arguments": {*text: text, format!("x-{text}"): [1]}}));
    let binding = |text: &&str| json!({"source": "amq.direct", "destination": text, "destination_type": "queue", "routing_key": text});
    let file = json!({"queues": Value::from_iter(queues), "bindings": Value::from_iter(texts.iter().map(binding))});
    let path = t.folder.write("definitions.json", file.to_string());
    let manifests = import(&t, &format!("--definitions {}", path.display())).await;
    assert!(!manifests.contains('\u{1b}'));

    let mut stored = Vec::new();
    for name in apply(&t, &manifests).await {
        let spec = t.get(&name).await["spec"].take();
        let text = spec["queue"]["name"].as_str().unwrap_or(&name).to_owned();
        assert_eq!(spec["queue"]["arguments"], json!({&text: text}));
        assert_eq!(spec["bindings"][0]["routingKeys"], json!([text]));
        stored.push(text);
    }
    let mut usable: Vec<&str> = texts.into_iter().filter(|text| !text.contains(char::is_control)).collect();
    usable.sort_unstable();
    assert_eq!(stored, usable);
}

#[tokio::test]
async fn a_mirrored_queue_is_adopted_and_stays_mirrored() {
    let t = Test::start().await;
    if t.vhost.api.version().await >= [4, 0, 0] {
        return;
    }
    t.vhost.declare_queue("orders", "classic").await;
    policy(&t, "orders", json!({"ha-mode": "exactly", "ha-params": 2, "ha-sync-mode": "automatic"})).await;
    apply(&t, &import(&t, "orders").await).await;
    t.ready("orders").await;
    assert_eq!(t.vhost.get("policies", "retrytopology.orders").await["definition"]["ha-params"], 2);
}
