//! `migrate`: it outlines each migration, asks once, and runs them side by side.

mod finalizer;
mod report;

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::MultiProgress;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use self::report::Report;
use super::{
    access::{Cluster, ClusterFlags, claim_of, open_session},
    consent::Consent,
    interrupt,
    output::OutputFlag,
    progress::TaskBar,
};
use crate::{
    api::Stored,
    messages::{
        Error, Session,
        migration::{self, Locks},
    },
    topology::{Presence, Standing, migration::Migration, validate},
};

/// Each spends most of its time waiting for proof, and has up to five connections.
const SIDE_BY_SIDE: usize = 16;

#[derive(clap::Args)]
pub struct Migrate {
    /// The RetryTopologies
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    /// Nothing publishes to these queues by the default exchange until this command ends
    #[arg(long)]
    publishers_paused: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: OutputFlag,
}

struct Planned {
    resource: Stored,
    session: Session,
    migration: Migration,
    report: Report,
}

impl Migrate {
    pub async fn run(self, flags: &ClusterFlags) -> Result<()> {
        self.consent.check_terminal()?;
        let (cluster, cancel, mut seen) = (flags.connect().await?, interrupt::on_signal(), HashSet::new());
        let planned = self.names.iter().filter(|name| seen.insert(*name)).map(async |name| {
            self.prepare(&cluster, name, &cancel).await.with_context(|| format!("cannot migrate {name}"))
        });
        let planned: Vec<Planned> = stream::iter(planned).buffered(4).try_collect().await?;
        if self.consent.dry_run {
            let reports: Vec<Report> = planned.into_iter().map(|it| it.report).collect();
            return self.output.print(&reports, |reports| reports.iter().try_for_each(Report::print_steps));
        }
        planned.iter().for_each(|it| it.report.announce());
        self.consent.ask(&cancel, "Migrate?").await?;

        let (locks, bars) = (Locks::default(), MultiProgress::new());
        let runs = planned.into_iter().map(|it| it.migrate(&cluster, &locks, &bars));
        let mut reports: Vec<Report> = stream::iter(runs).buffer_unordered(SIDE_BY_SIDE).collect().await;
        reports.sort_by_key(|report| self.names.iter().position(|name| *name == report.name));
        let printed = self.output.print(&reports, |reports| reports.iter().try_for_each(Report::print_summary));
        let failures: Vec<String> = reports.iter().filter_map(Report::failure).collect();
        match &failures[..] {
            [] => printed,
            _ if cancel.is_cancelled() => Err(Error::Cancelled.into()),
            _ => bail!(failures.join("\n")),
        }
    }

    async fn prepare(&self, cluster: &Cluster, name: &str, cancel: &CancellationToken) -> Result<Planned> {
        let resource = cluster.get(name).await?;
        let (spec, claim) = claim_of(&resource)?;
        let topology = validate(name, spec)?;
        ensure!(!spec.suspend, "it is suspended; set spec.suspend to false, and run this again");
        let (session, standing) = open_session(cluster, &resource, cancel.clone(), true).await?;
        let (snapshot, queue) = (&session.snapshot, &session.names.queue);
        let is_resumed = snapshot.is_migrating(&claim.names);
        if resource.metadata.deletion_timestamp.is_some() && !is_resumed {
            finalizer::set(cluster, &resource, false).await;
            bail!("it is being deleted");
        }
        let has_queue = snapshot.queue(queue).is_some_and(|state| state.is_running() && !state.exclusive);
        let consumers = if has_queue { session.amqp.count(queue).await?.consumers } else { 0 };
        let rival = if standing == Standing::Retained { Presence::Gone } else { Presence::Unknown };
        let migration = Migration { topology, claim, rival, publishers_paused: self.publishers_paused, consumers };
        let outline = match migration.plan(snapshot) {
            // The run then puts back what an earlier one left.
            Err(_) if is_resumed && !self.consent.dry_run => None,
            planned => Some(planned?),
        };
        session.amqp.close().await;
        Ok(Planned { report: Report::new(name, queue, is_resumed, outline), resource, session, migration })
    }
}

impl Planned {
    async fn migrate(mut self, cluster: &Cluster, locks: &Locks, bars: &MultiProgress) -> Report {
        if self.session.cancel.is_cancelled() {
            return self.report.ended(Default::default(), Err(Error::Cancelled));
        }
        let bar = TaskBar::new(bars, self.resource.name_any());
        self.session.report = Box::new(move |event| bar.report(event));
        finalizer::set(cluster, &self.resource, true).await;
        let running = migration::run(&mut self.session, &self.migration, locks);
        let (summary, outcome) = finalizer::with_status_refreshed(cluster, &self.resource, running).await;
        finalizer::set(cluster, &self.resource, summary.unfinished).await;
        self.session.amqp.close().await;
        self.report.ended(summary, outcome)
    }
}
