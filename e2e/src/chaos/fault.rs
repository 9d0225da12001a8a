//! The faults, and the servers that they strike.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use tokio::time::sleep;

use super::Recipe;
use super::flow::Consumers;
use crate::{Broker, ControlPlane, Process, Test, binary, condition, eventually};

/// Delays, in seconds.
pub(super) const FIRST_SCHEDULE: &[u64] = &[1, 2, 3];
const LONGER_SCHEDULE: &[u64] = &[2, 2, 3, 4];
const SHORTER_SCHEDULE: &[u64] = &[1, 3];

/// Every kill is a SIGKILL.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    KillNode(usize),
    /// The node that leads the topology's first wait queue.
    FreezeNode,
    /// After the first write of an edit that lengthens the schedule.
    KillOperator,
    KillApiServer,
    KillConsumers,
    KillReplay,
    ShortenSchedule,
    /// Of the topology's work queue and of its first wait queue, while the operator is down.
    DeletePolicy,
    /// The topology's way into parking and its way back from the first wait queue, while the operator is down.
    DeleteBinding,
}

impl Fault {
    /// The replay is first, so that it moves only messages of its own share. The last node dies while
    /// the removed wait queues drain.
    pub const ALL: [Self; 11] = [
        Self::KillReplay,
        Self::KillNode(0),
        Self::KillOperator,
        Self::KillNode(1),
        Self::KillConsumers,
        Self::DeletePolicy,
        Self::DeleteBinding,
        Self::ShortenSchedule,
        Self::KillNode(2),
        Self::KillApiServer,
        Self::FreezeNode,
    ];
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KillNode(index) => f.pad(&format!("kill broker node {index}")),
            Self::FreezeNode => f.pad("freeze a broker node"),
            Self::KillOperator => f.pad("kill the operator mid-edit"),
            Self::KillApiServer => f.pad("kill the API server"),
            Self::KillConsumers => f.pad("kill the consumers"),
            Self::KillReplay => f.pad("kill a running replay"),
            Self::ShortenSchedule => f.pad("shorten the schedule"),
            Self::DeletePolicy => f.pad("delete a policy"),
            Self::DeleteBinding => f.pad("delete a binding"),
        }
    }
}

pub(super) struct Servers {
    /// First, so that it is dropped while the servers still run.
    pub t: Test,
    pub nodes: [Broker; 3],
    plane: ControlPlane,
}

impl Servers {
    pub async fn start() -> Self {
        let (plane, nodes) = tokio::join!(ControlPlane::start(), Broker::options().start_cluster());
        let options = Test::options().resync().control_plane(&plane).broker(&nodes[0]);
        let t = options.start().await;
        Self { t, nodes, plane }
    }

    /// Strikes while `share` messages are being published, and brings back what it struck after `outage`.
    pub async fn suffer(&mut self, fault: Fault, outage: Duration, share: u64, consumers: &mut [&mut Consumers]) {
        match fault {
            Fault::KillNode(index) => {
                self.nodes[index].kill();
                tokio::join!(sleep(outage), work_goes_on(consumers, share / 4));
                self.nodes[index].restart().await;
            }
            Fault::FreezeNode => {
                let node = self.leader(&format!("{}.wait.1", Recipe::Topology)).await;
                node.freeze();
                // The others take some seconds to notice.
                sleep(outage * 3).await;
                node.thaw();
            }
            Fault::KillOperator => {
                self.kill_operator_mid_edit(consumers).await;
                sleep(outage).await;
                self.t.operator().start(&[]).await;
            }
            Fault::KillApiServer => {
                self.plane.kill();
                sleep(outage).await;
                self.plane.restart().await;
            }
            Fault::KillConsumers => {
                consumers.iter_mut().for_each(|group| group.kill());
                sleep(outage).await;
                consumers.iter_mut().for_each(|group| group.start());
            }
            Fault::KillReplay => self.kill_replay(consumers, share / 25).await,
            Fault::ShortenSchedule => self.edit(consumers, SHORTER_SCHEDULE).await,
            Fault::DeletePolicy | Fault::DeleteBinding => {
                self.t.operator().kill();
                self.delete(fault).await;
                sleep(outage).await;
                self.t.operator().start(&[]).await;
            }
        }
    }

    async fn delete(&self, fault: Fault) {
        let (vhost, queue) = (&self.t.vhost, Recipe::Topology.queue());
        if let Fault::DeletePolicy = fault {
            for suffix in ["", ".wait.1"] {
                vhost.delete("policies", &format!("retrytopology.{queue}{suffix}")).await;
            }
        } else {
            let bindings = vhost.list("bindings").await;
            for source in [format!("{queue}.park"), format!("{queue}.back.1")] {
                vhost.unbind(bindings.iter().find(|binding| binding["source"] == source).expect("a binding")).await;
            }
        }
    }

    pub async fn edit(&self, consumers: &mut [&mut Consumers], delays: &[u64]) {
        for group in consumers {
            group.set_delays(&self.t, delays).await;
        }
    }

    /// The status may date from before the fault, so it counts only once a new pass has borne it out.
    pub async fn ready(&self) {
        let name = Recipe::Topology.queue();
        eventually("a pass that ends Ready", async || {
            self.t.ready(name).await;
            condition(&self.t.reconcile(name).await, "Ready")["status"] == "True"
        })
        .await;
    }

    async fn leader(&self, queue: &str) -> &Broker {
        eventually(&format!("{queue} to have a leader"), async || {
            let queues = self.t.vhost.try_live_queues().await.ok()?;
            let leader = &queues.iter().find(|listed| listed["name"] == queue)?["leader"];
            self.nodes.iter().find(|node| *leader == node.node)
        })
        .await
    }

    async fn kill_operator_mid_edit(&self, consumers: &mut [&mut Consumers]) {
        let (t, operator) = (&self.t, self.t.operator().clone());
        let proxy = t.proxy("rabbitmq").await;
        let in_use = async || !proxy.reads().is_empty();
        eventually("the operator to use the proxy", in_use).await;
        proxy.after_writes(1, move || operator.kill());
        self.edit(consumers, LONGER_SCHEDULE).await;
        t.operator().process().ended().await;
        t.secret("rabbitmq", &[]).await;
    }

    async fn kill_replay(&self, consumers: &[&mut Consumers], enough: u64) {
        let parking_queue = Recipe::Topology.parking_queue();
        let count = async || Some(self.t.vhost.count(&parking_queue).await).filter(|count| *count as u64 >= enough);
        let parked = eventually("messages to replay", count).await;
        // Slow enough to be caught at it.
        let rate = (parked / 30).max(1).to_string();
        let mut command = Command::new(binary("kubectl-retry"));
        command.args(["replay", Recipe::Topology.queue(), "--yes", "--rate", &rate]);
        command.env("KUBECONFIG", self.t.kubeconfig());
        let replay = Process::spawn(&mut command, &self.t.folder.join("replay.log"));
        let under_way = async || consumers.iter().map(|group| group.replayed()).sum::<usize>() > parked / 8;
        replay.until("to replay some messages", under_way).await;
        replay.kill();
        assert_eq!(replay.ended().await.signal(), Some(libc::SIGKILL), "it ended by itself:\n{}", replay.log());
    }
}

/// Waits for `count` more messages to be handled, so that no outage is over before traffic has met it.
async fn work_goes_on(consumers: &[&mut Consumers], count: u64) {
    // That one stops for as long as a wait queue is down: its prefetch fills with retries that nobody confirms.
    let groups = consumers.iter().filter(|group| group.recipe() != Recipe::HandBuiltConfirmed);
    let goals: Vec<_> = groups.map(|group| (group, group.handled().len() + count as usize)).collect();
    for (group, goal) in goals {
        let reached = async || group.handled().len() >= goal;
        eventually(&format!("{} to work without the node", group.recipe()), reached).await;
    }
}
