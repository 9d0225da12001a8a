//! What the commands that change messages share: asking first, and printing the totals.

use std::num::NonZeroU32;

use anyhow::Result;
use serde::Serialize;

use super::{
    access::{ClusterFlags, NameArgument},
    consent::Consent,
    output::{OutputFlag, counted, say},
};
use crate::messages::{Action, Job, Selection, Session, Totals};

#[derive(clap::Args)]
pub struct ChangeFlags {
    #[command(flatten)]
    name: NameArgument,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    output: OutputFlag,
}

#[derive(clap::Args)]
pub struct RateFlag {
    /// At most this many messages a second
    #[arg(long, value_name = "N")]
    pub rate: Option<NonZeroU32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    #[serde(flatten)]
    totals: Totals,
    dry_run: bool,
    complete: bool,
}

impl ChangeFlags {
    pub async fn run(
        &self,
        cluster: &ClusterFlags,
        action: &Action,
        selection: &Selection,
        rate: Option<NonZeroU32>,
    ) -> Result<()> {
        self.run_with(cluster, action, |_| selection.clone(), rate).await
    }

    /// For a selection that depends on the vhost.
    pub async fn run_with(
        &self,
        cluster: &ClusterFlags,
        action: &Action,
        select: impl FnOnce(&Session) -> Selection,
        rate: Option<NonZeroU32>,
    ) -> Result<()> {
        self.consent.check_terminal()?;
        // A move asks whether other queues still have consumers.
        let session = self.name.open(cluster, matches!(action, Action::Move { .. })).await?;
        let selection = &select(&session);
        let outcome = async {
            self.carry_out(&session, action, Job::new(&session, action, selection, rate).await?, selection.follows)
                .await
        };
        let outcome = outcome.await;
        session.amqp.close().await;
        outcome
    }

    async fn carry_out(&self, session: &Session, action: &Action, mut job: Job<'_>, follows: bool) -> Result<()> {
        let words = Words::of(action, session);
        let (totals, outcome) = if self.consent.dry_run {
            (Totals { messages: job.count().await?, ..Totals::default() }, Ok(()))
        } else {
            let count = if self.consent.yes { 0 } else { job.fix_messages().await? };
            if count > 0 || follows {
                let (verb, count, route) = (words.verb, counted(count, "message"), &words.route);
                let later = if follows { ", and all that follow" } else { "" };
                self.consent.ask(&session.cancel, format_args!("{verb} {count} {route}{later}?")).await?;
            }
            job.run().await
        };
        let report = Report { totals, dry_run: self.consent.dry_run, complete: outcome.is_ok() };
        let printed = self.output.print(&report, |report| say(words.summary(report)));
        outcome.map_err(Into::into).and(printed)
    }
}

struct Words {
    verb: &'static str,
    past: &'static str,
    /// Follows "3 messages".
    route: String,
}

impl Words {
    fn of(action: &Action, Session { names, .. }: &Session) -> Self {
        let (work, parked) = (&names.queue, &names.parked);
        let (verb, past, route) = match action {
            Action::Replay => ("Replay", "Replayed", format!("from {parked:?} to {work:?}")),
            Action::Purge => ("Delete", "Deleted", format!("from {parked:?}")),
            Action::Flush => ("Flush", "Flushed", format!("from the wait queues to {work:?}")),
            Action::Move { from, to } | Action::Carry { from, to, .. } => {
                ("Move", "Moved", format!("from {from:?} to {:?}", to.queue(names)))
            }
        };
        Self { verb, past, route }
    }

    fn summary(&self, Report { totals, dry_run, complete }: &Report) -> String {
        let verb = if *dry_run { format!("Would {}", self.verb.to_lowercase()) } else { self.past.into() };
        let summary = format!("{verb} {} {}", counted(totals.messages, "message"), self.route);
        match totals {
            Totals { in_doubt: more @ 1.., .. } => {
                format!("{summary}, then stopped. Up to {more} more may have been handled.")
            }
            _ if !complete => format!("{summary}, then stopped. The rest were left."),
            Totals { gone: gone @ 1.., .. } => format!("{summary}. Another {gone} had left meanwhile."),
            _ => summary + ".",
        }
    }
}
