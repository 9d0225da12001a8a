use e2e::{Test, yaml};

use super::{retry, save};

const FEED: &str = "bindings: [{exchange: shop, type: topic, routingKeys: ['order.*'], keepUnroutable: true}]";

#[tokio::test]
async fn the_definitions_import_as_a_working_ladder_that_the_operator_takes_up_as_it_is() {
    let t = Test::start().await;
    let resources = [("orders", &*format!("{{retry: {{delays: [1ms]}}, {FEED}}}")), ("audit", FEED)];
    let file = save(&t, &resources);
    let version = t.vhost.api.version().await.map(|number| number.to_string()).join(".");
    let definitions = retry(&t, &format!("render -f {file} -o definitions --broker-version {version}")).await;
    let definitions = yaml(definitions.success());
    t.vhost.api.post(&["definitions"], definitions).await;

    t.vhost.publish("shop", "order.placed", [1]).await;
    t.vhost.consume("orders").await.reject_next(2).await;
    t.vhost.wait_count("orders.parked", 1).await;
    let plan = retry(&t, &format!("plan -f {file}")).await.stdout;
    let steps: Vec<&str> = plan.lines().filter(|line| line.trim().starts_with(['+', '-', '~'])).collect();
    assert_eq!(steps, ["  + create exchange \"orders.owner\"", "  + create exchange \"audit.owner\""], "{plan}");
    t.create("orders", resources[0].1).await;
}

#[tokio::test]
async fn it_needs_no_cluster_and_knows_what_a_newer_broker_gets() {
    let t = Test::start().await;
    let file = save(&t, &[("orders", FEED)]);
    let text = retry(&t, &format!("render -f {file} --kubeconfig /absent")).await.success();
    for object in ["orders.wait.3", "message-ttl=300000", "shop.unroutable", "on \"order.*\""] {
        assert!(text.contains(object), "{object} in {text}");
    }
    assert!(!text.contains("delayed-retry"));
    assert!(retry(&t, &format!("render -f {file} --broker-version 4.3.1")).await.success().contains("delayed-retry"));
}

#[tokio::test]
async fn names_stay_text_in_a_diagram() {
    let t = Test::start().await;
    let file = save(&t, &[("orders", r#"{queue: {name: 'a"] --> <b>`x'}, retry: {delays: [5s]}}"#)]);
    let name = "a#34;#93; --#62; #60;b#62;#96;x";
    let expected = format!(
        r#"flowchart LR
  n0["{name}"]
  n1["{name}.parked"]
  n2["{name}.wait.1"]
  n0 -->|"rejection 1"| n2
  n2 -->|"after 5s"| n0
  n0 -->|"rejection 2, or expired, or over the delivery limit"| n1
  n1 -->|"replay"| n0
"#
    );
    assert_eq!(retry(&t, &format!("render -f {file} -o mermaid")).await.success(), expected);
}
