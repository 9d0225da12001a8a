//! What the commands that change messages share: asking first, and printing the totals.

use std::{
    io::{self, IsTerminal},
    num::NonZeroU32,
};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{
    access::{ClusterFlags, NameArgument},
    output::{OutputFlag, counted, note, say},
};
use crate::messages::{Action, Job, Selection, Session, Totals};

#[derive(clap::Args)]
pub struct ChangeFlags {
    #[command(flatten)]
    name: NameArgument,
    /// Count the messages, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    yes: bool,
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
        // This comes first, so that a script fails in the same way whatever the queues hold.
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        ensure!(
            self.yes || self.dry_run || can_ask,
            "there is no terminal to ask on; pass --yes to go ahead, or --dry-run"
        );
        let session = self.name.open(cluster).await?;
        let outcome =
            async { self.carry_out(&session, action, Job::new(&session, action, selection, rate).await?).await };
        let outcome = outcome.await;
        session.amqp.close().await;
        outcome
    }

    async fn carry_out(&self, session: &Session, action: &Action, mut job: Job<'_>) -> Result<()> {
        let words = Words::of(action, session);
        let (totals, outcome) = if self.dry_run {
            (Totals { messages: job.count().await?, ..Totals::default() }, Ok(()))
        } else {
            if !self.yes {
                words.ask(session, job.fix_messages().await?).await?;
            }
            job.run().await
        };
        let report = Report { totals, dry_run: self.dry_run, complete: outcome.is_ok() };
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
            Action::Move { from, to } => ("Move", "Moved", format!("from {from:?} to {:?}", to.queue(names))),
        };
        Self { verb, past, route }
    }

    async fn ask(&self, session: &Session, count: u64) -> Result<()> {
        if count == 0 {
            return Ok(());
        }
        note(format_args!("{} {} {}? [y/N]", self.verb, counted(count, "message"), self.route));
        let line = session.unless_cancelled(tokio::task::spawn_blocking(|| io::stdin().lines().next())).await??;
        let answer = line.transpose()?.unwrap_or_default().trim().to_lowercase();
        ensure!(answer == "y" || answer == "yes", "not confirmed, so nothing was changed");
        Ok(())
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
