//! After any failure the same command finishes the migration, and no message is lost.

mod local {
    use std::{
        sync::{Arc, OnceLock},
        time::Duration,
    };

    use e2e::{Application, Broker, Process, Test, binary, eventually};
    use futures::future::join_all;
    use serde_json::json;

    use crate::cli::{
        json,
        migrate::{QUICK, keys, migrate, with_dead_letter_queue},
        retry,
    };

    /// Runs `migrate`, and kills it once the broker has taken this many writes. The resource has a Secret of its name.
    async fn kill_after(t: &Test, name: &str, writes: usize) {
        let (proxy, process) = (t.proxy(name).await, Arc::new(OnceLock::<Process>::new()));
        let victim = process.clone();
        proxy.after_writes(writes, move || victim.wait().signal(libc::SIGKILL));
        let mut command = t.command(binary("kubectl-retry")).into_std();
        let spawned = Process::spawn(command.args(["migrate", name, "--yes"]), &t.folder.join(name));
        let process = process.get_or_init(|| spawned);
        assert_eq!(process.ended().await.code(), None, "{}", process.log());
        t.secret(name, &[]).await;
    }

    fn spec(name: &str) -> serde_json::Value {
        json!({"retry": {"delays": []}, "connection": {"secretRef": {"name": name}}})
    }

    #[tokio::test]
    async fn kill_9_after_each_step_loses_nothing() {
        let t = Test::options().operator_stopped().start().await;
        with_dead_letter_queue(&t.vhost, "sample", "classic").await;
        t.apply("sample", "retry: {delays: []}").await;
        let plan = json(&t, "migrate sample --dry-run").await;
        let steps = plan[0]["steps"].as_array().unwrap().iter().map(|step| step.as_str().unwrap());
        // Replacing the queue takes two.
        let writes = 1 + steps.filter(|step| !step.starts_with("move") && !step.starts_with("wait")).count();

        // A queue for each step, so that they share their waiting.
        let (names, mut applications) = (Vec::from_iter((1..=writes).map(|step| format!("q{step}"))), Vec::new());
        for name in &names {
            with_dead_letter_queue(&t.vhost, name, "classic").await;
            t.apply(name, spec(name)).await;
        }
        let start = |name| Application { pause: Duration::from_millis(400), ..Application::on(name) }.start(&t.vhost);
        applications.extend(join_all(names.iter().map(|name| start(name))).await);
        join_all(names.iter().zip(1..).map(|(name, writes)| kill_after(&t, name, writes))).await;

        migrate(&t, &names.join(" ")).await;
        let parked: Vec<String> = names.iter().map(|name| format!("{name}.parked")).collect();
        let accounts = join_all(applications.into_iter().zip(&parked).map(|(it, parked)| it.settle(parked))).await;
        let sum = |of: fn(&e2e::Account) -> usize| accounts.iter().map(of).sum::<usize>();
        println!("{writes} kills: {} duplicates in {}", sum(|it| it.duplicates), sum(|it| it.published));
        t.operator().start(&[]).await;
        for name in &names {
            t.ready(name).await;
        }
    }

    #[tokio::test]
    async fn a_resource_that_is_deleted_halfway_stays_until_its_messages_are_back() {
        let t = Test::options().operator_stopped().start().await;
        with_dead_letter_queue(&t.vhost, "orders", "classic").await;
        t.vhost.publish("shop", "orders", 0..2).await;
        t.apply("orders", spec("orders")).await;
        t.patch("orders", "spec: {deletionPolicy: Delete}").await;
        // Past the diversion.
        kill_after(&t, "orders", 12).await;
        t.vhost.publish("shop", "orders", [2]).await;
        t.operator().start(&[]).await;
        assert!(t.reason("orders", "MigrationUnfinished").await.contains("kubectl retry migrate orders"));

        t.delete("orders").await;
        t.event("orders", "Retained", "being migrated").await;
        assert_eq!(t.vhost.count("orders.migration.hold").await, 3);
        migrate(&t, "orders").await;
        t.gone("orders").await;
        assert_eq!(keys(&t.vhost, "orders").await, ["0 orders", "1 orders", "2 orders"]);
    }

    #[tokio::test]
    async fn the_death_of_the_node_that_it_talks_to_loses_nothing() {
        let mut nodes: [Broker; 3] = Broker::options().start_cluster().await;
        let t = Test::options().broker(&nodes[0]).start().await;
        let survivor = t.vhost.through(&nodes[1].access);
        with_dead_letter_queue(&survivor, "orders", "classic").await;
        let application = Application::on("orders").start(&survivor).await;
        t.apply("orders", QUICK).await;
        let kill = async {
            let is_holding = async || survivor.try_count("orders.migration.hold").await.is_ok_and(|count| count > 20);
            eventually("messages in the holding queue", is_holding).await;
            nodes[0].kill();
        };
        let (run, ()) = tokio::join!(retry(&t, "migrate orders --yes"), kill);
        assert!(run.stdout.contains("the same command carries on"), "{run:?}");

        nodes[0].restart().await;
        let has_recovered =
            async || t.vhost.try_live_queues().await.is_ok_and(|all| all.iter().all(|it| it["state"] == "running"));
        eventually("the queues to run", has_recovered).await;
        migrate(&t, "orders").await;
        println!("with a node killed: {:?}", application.settle("orders.parked").await);
        t.ready("orders").await;
    }
}
