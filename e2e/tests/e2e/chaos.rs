//! Nothing is lost on a cluster whose nodes die, or that answers through a node with no count of its own.

mod local {
    use std::time::Duration;

    use e2e::chaos::{Chaos, Fault, Recipe};
    use e2e::{Broker, Proxy, Test, eventually};
    use reqwest::Method;
    use serde_json::json;

    const MESSAGES: usize = 20;

    #[tokio::test]
    async fn every_confirmed_message_is_handled_or_parked_after_a_run_of_faults() {
        let chaos = Chaos {
            seed: 1,
            messages: 2_000,
            period: Duration::from_secs(3),
            faults: vec![Fault::KillOperator, Fault::KillConsumers, Fault::ShortenSchedule, Fault::KillNode(0)],
            rivals: vec![Recipe::HandBuilt],
        };
        let report = chaos.run().await;
        let tally = &report.of(Recipe::Topology).tally;
        assert_eq!(tally.lost, [0; 0], "\n{report}");
        assert_eq!(tally.confirmed, 2_000);
        assert!(tally.parked > 0 && tally.handled > tally.parked, "\n{report}");
        assert!(report.of(Recipe::Topology).settled_in.is_some(), "\n{report}");
        // Its wait queues live on the node that died, so a count that finds nothing missing is blind.
        assert!(!report.of(Recipe::HandBuilt).tally.lost.is_empty(), "\n{report}");
    }

    /// Builds, with node 0 as every queue's leader:
    /// - `shrunk`, with messages in the second of its three wait queues;
    /// - `kept`, under `DeleteIfEmpty`, with parked messages.
    async fn filled(nodes: &[Broker; 3]) -> Test {
        let t = Test::options().broker(&nodes[0]).resync().start().await;
        t.create("shrunk", "retry: {delays: [1h, 1h, 1h]}").await;
        t.create("kept", "deletionPolicy: DeleteIfEmpty").await;
        for queue in ["shrunk.wait.2", "kept.parked"] {
            t.vhost.publish("", queue, 0..MESSAGES as u64).await;
        }
        for queue in t.vhost.try_live_queues().await.unwrap() {
            assert_eq!(queue["leader"], nodes[0].node, "{queue}");
        }
        t
    }

    /// Moves the operator to this node.
    async fn talk_to(t: &Test, node: &Broker) -> Proxy {
        let proxy = Proxy::start(&node.access.management).await;
        t.secret("rabbitmq", &[("uri", &proxy.url)]).await;
        eventually("the operator to move", async || !proxy.reads().is_empty()).await;
        proxy
    }

    fn deleted_queues(proxy: &Proxy) -> Vec<String> {
        let writes = proxy.writes().into_iter();
        let deletions = writes.filter(|r| r.method == Method::DELETE);
        let queues = deletions.filter(|r| r.path.starts_with("/api/queues/"));
        queues.map(|request| request.path).collect()
    }

    /// The empty wait queue has been watched for as long as the other, so its going shows that both were judged.
    async fn only_the_empty_wait_queue_goes(t: &Test) {
        let drained = |it: &serde_json::Value| it["status"]["draining"] == json!(["shrunk.wait.2"]);
        t.until("shrunk", "to drop its empty wait queue", drained).await;
        t.reconcile("shrunk").await;
        for queue in ["shrunk.wait.2", "kept.parked"] {
            t.vhost.wait_count(queue, MESSAGES).await;
        }
        let policy = t.vhost.get("policies", "retrytopology.shrunk.wait.2").await;
        assert_eq!(policy["definition"]["dead-letter-exchange"], "shrunk.back.2");
        t.vhost.get("exchanges", "shrunk.back.2").await;
    }

    #[tokio::test]
    async fn through_a_follower_only_empty_queues_are_deleted() {
        let nodes = Broker::options().start_cluster().await;
        let t = filled(&nodes).await;
        t.create("unused", "deletionPolicy: DeleteIfEmpty").await;
        let proxy = talk_to(&t, &nodes[1]).await;

        t.apply("shrunk", "retry: {delays: [1h]}").await;
        t.delete("kept").await;
        t.delete("unused").await;

        t.event("kept", "Retained", "holds 20 message(s)").await;
        t.event("unused", "Deleted", "Deleted queue").await;
        only_the_empty_wait_queue_goes(&t).await;
        for path in deleted_queues(&proxy) {
            assert!(path.contains("/unused") || path.ends_with("/shrunk.wait.3"), "{path}");
        }
        let left = t.vhost.names("queues").await;
        assert!(!left.iter().any(|name| name.starts_with("unused")), "{left:?}");
    }

    #[tokio::test]
    async fn a_queue_without_a_leader_is_not_taken_for_empty() {
        let mut nodes = Broker::options().start_cluster().await;
        let t = filled(&nodes).await;
        t.create("early", "deletionPolicy: DeleteIfEmpty").await;
        t.vhost.publish("", "early.parked", 0..1).await;
        // With two members, a queue loses its majority while the cluster keeps its own, and can still delete.
        nodes[0].tool("rabbitmq-queues", &["shrink", &nodes[2].node]).await;
        let proxy = talk_to(&t, &nodes[2]).await;

        // The leader is dead, and nobody answers for its queues.
        nodes[0].kill();
        t.apply("shrunk", "retry: {delays: [1h]}").await;
        t.delete("early").await;
        t.event("early", "Retained", "gives no message count").await;
        t.reason("shrunk", "QueueUnavailable").await;

        // It is back without its follower, and answers zero for queues that it has not counted.
        nodes[1].kill();
        nodes[0].restart().await;
        t.delete("kept").await;
        t.event("kept", "Retained", "gives no message count").await;
        t.reason("shrunk", "QueueUnavailable").await;
        assert_eq!(deleted_queues(&proxy), [""; 0]);

        nodes[1].restart().await;
        only_the_empty_wait_queue_goes(&t).await;
        t.vhost.wait_count("early.parked", 1).await;
    }
}
