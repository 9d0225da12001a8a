//! One topology, as the broker has it now.

use anyhow::Result;
use console::Style;
use serde::Serialize;

use super::row::Row;
use crate::{
    api::Stored,
    cli::{
        access::{Cluster, Link, claim_of},
        output::{counted, heading, or_dash, say, say_in, table},
    },
    messages::amqp::{Amqp, Count},
    topology::{self, ManagedQueue, Role, Snapshot, Source, Version, is_slowing_nacks, requeue_warning},
};

#[derive(PartialEq, Serialize)]
pub(super) struct Detail {
    #[serde(flatten)]
    row: Row,
    broker: Option<String>,
    sources: Vec<String>,
    /// The work queue, the wait queues, then parking.
    queues: Vec<Rung>,
    problems: Vec<String>,
}

#[derive(PartialEq, Serialize)]
struct Rung {
    name: String,
    role: &'static str,
    delay: Option<String>,
    ready: Option<u64>,
    unacked: Option<u64>,
    /// By the broker itself, after a consumer put them back.
    delayed: Option<u64>,
    held: Option<u64>,
    consumers: Option<u64>,
}

/// Keeps its connections from one look to the next.
pub(super) struct Inspector<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    open: Option<(Link, Result<Amqp>)>,
}

impl<'a> Inspector<'a> {
    pub fn new(cluster: &'a Cluster, name: &'a str) -> Self {
        Self { cluster, name, open: None }
    }

    /// Whatever keeps it from reading the broker is one of the problems, as that is when the rest is needed most.
    pub async fn look(&mut self) -> Result<Detail> {
        let resource = self.cluster.get(self.name).await?;
        let row = Row::of(&resource);
        let problems = Vec::from_iter((row.ready != "True").then(|| row.message.clone()));
        let mut detail = Detail { row, broker: None, sources: Vec::new(), queues: Vec::new(), problems };
        resource.status.warnings.iter().flatten().for_each(|warning| detail.add_problem(warning.clone()));
        if let Err(error) = self.look_at_broker(&resource, &mut detail).await {
            self.close().await;
            detail.add_problem(format!("{error:#}"));
        }
        Ok(detail)
    }

    pub async fn close(&mut self) {
        if let Some((_, Ok(amqp))) = self.open.take() {
            amqp.close().await;
        }
    }

    async fn look_at_broker(&mut self, resource: &Stored, detail: &mut Detail) -> Result<()> {
        let (spec, claim) = claim_of(resource)?;
        let topology = topology::validate(self.name, spec)?;
        detail.sources = topology.sources.iter().map(source).collect();
        if !matches!(self.open, Some((_, Ok(_)))) {
            let link = Link::open(self.cluster, resource.namespace(), spec).await?;
            let amqp = link.amqp(self.cluster).await;
            self.open = Some((link, amqp));
        }
        let (link, amqp) = self.open.as_ref().expect("just opened");
        let snapshot = link.snapshot(true).await?;
        detail.broker =
            Some(format!("Vhost {:?} of RabbitMQ {} at {}", spec.vhost, snapshot.version, link.endpoint.url));

        let standing = self.cluster.standing(&claim, &spec.vhost, &snapshot).await;
        let plan = topology::plan(&topology, &claim.owner, &standing, &snapshot);
        plan.obstacles.iter().for_each(|obstacle| detail.add_problem(obstacle.problem(&claim.owner).message));
        if let Some(step) = plan.steps.iter().next() {
            let steps = counted(plan.steps.iter().count() as u64, "step");
            detail.add_problem(format!("The broker differs from the spec by {steps}. The first is to {step}."));
        }
        let requeues = is_slowing_nacks(&claim.names, &snapshot).then(|| requeue_warning(&claim.names));
        plan.warnings.into_iter().chain(requeues).for_each(|warning| detail.add_problem(warning));
        let mut queues = plan.queues;
        if queues.is_empty() {
            queues = topology::render(&topology, Version::OLDEST).queues;
        }
        queues.rotate_right(1);
        for managed in &queues {
            let mut rung = Rung::new(managed, topology.delays.len(), &snapshot);
            // The management API's counts lag by seconds, which would hide what the last command did.
            if let (Ok(amqp), Some(_)) = (amqp, snapshot.queue(&rung.name).filter(|queue| queue.is_running())) {
                let Count { ready, consumers } = amqp.count(&rung.name).await?;
                (rung.ready, rung.consumers) = (Some(ready), Some(consumers));
            }
            rung.problems().for_each(|problem| detail.add_problem(problem));
            detail.queues.push(rung);
        }
        if let Err(error) = amqp {
            detail.add_problem(format!("Counts are a few seconds old, and peek and replay will fail: {error:#}"));
        }
        Ok(())
    }
}

fn source(source: &Source) -> String {
    let filter = match &source.filter {
        topology::Filter::Everything => "everything".into(),
        topology::Filter::Keys(keys) => keys.join(", "),
        topology::Filter::Headers(mode, headers) => format!("{mode} of {headers}"),
    };
    format!("{} ({filter}{})", source.exchange, if source.retries { ", as retries" } else { "" })
}

impl Rung {
    fn new(managed: &ManagedQueue, rungs: usize, snapshot: &Snapshot) -> Self {
        let state = snapshot.queue(&managed.queue.name);
        let depth = snapshot.depth(&managed.queue.name);
        let (role, delay) = match managed.role {
            Role::Work => ("work", None),
            Role::Wait { rung, delay } => (if rung > rungs { "draining" } else { "wait" }, Some(delay.to_string())),
            Role::Parking | Role::Unroutable => ("parking", None),
        };
        Self {
            name: managed.queue.name.clone(),
            role,
            delay,
            ready: depth.map(|depth| depth.ready),
            unacked: depth.map(|depth| depth.unacked),
            delayed: depth.map(|depth| depth.delayed),
            held: depth.map(|depth| depth.held),
            consumers: state.and_then(|state| state.consumers),
        }
    }

    fn problems(&self) -> impl Iterator<Item = String> {
        let is_unattended = self.role == "work" && self.consumers == Some(0);
        let backlog = self.ready.filter(|ready| *ready > 0 && is_unattended);
        backlog
            .map(|ready| format!("Queue {:?} has {} and no consumer.", self.name, counted(ready, "message")))
            .into_iter()
    }
}

impl Detail {
    fn add_problem(&mut self, problem: String) {
        if !self.problems.iter().any(|known| known.contains(&problem)) {
            self.problems.push(problem);
        }
    }

    pub fn print(&self) -> Result<()> {
        let Row { namespace, name, ready, reason, .. } = &self.row;
        let (style, verdict) = match ready.as_str() {
            "True" => (Style::new().green(), "Ready"),
            "False" => (Style::new().red(), "Not Ready"),
            _ => (Style::new().yellow(), "Unknown"),
        };
        say_in(style.bold(), format_args!("{namespace}/{name}: {verdict} ({reason})"))?;
        self.broker.iter().try_for_each(say)?;
        self.sources
            .iter()
            .try_for_each(|source| say(format_args!("Fed by {}", crate::cli::output::inline(source))))?;
        if !self.queues.is_empty() {
            say(format_args!("\n{}", self.ladder()))?;
        }
        if let Some(delayed @ 1..) = self.queues.first().and_then(|work| work.delayed) {
            say(format_args!("Waiting in the work queue, delayed by the broker: {}", counted(delayed, "message")))?;
        }
        if !self.problems.is_empty() {
            say("\nProblems:")?;
            self.problems.iter().try_for_each(|problem| say_in(Style::new().yellow(), format_args!("  {problem}")))?;
        }
        if self.queues.last().is_some_and(|parking| parking.ready > Some(0)) {
            say(format_args!("\nTo see why messages were parked: kubectl retry peek {name} -n {namespace} --summary"))?;
        }
        Ok(())
    }

    fn ladder(&self) -> String {
        let mut failures = 0;
        let rows = self.queues.iter().map(|rung| {
            failures += usize::from(matches!(rung.role, "wait" | "parking"));
            let way = match rung.role {
                "work" => String::new(),
                "draining" => "│  draining    ".into(),
                "parking" => format!("└─ failure {failures} ─► "),
                _ => format!("├─ failure {failures} ─► "),
            };
            let counts = [rung.ready, rung.unacked, rung.held, rung.consumers].map(or_dash);
            [format!("{way}{}", rung.name), or_dash(rung.delay.as_ref())].into_iter().chain(counts).collect()
        });
        table([heading(&["QUEUE", "DELAY", "READY", "UNACKED", "HELD", "CONSUMERS"])].into_iter().chain(rows))
    }
}
