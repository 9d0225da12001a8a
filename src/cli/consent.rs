//! Asking before a change.

use std::{
    fmt::Display,
    io::{self, IsTerminal},
};

use anyhow::{Result, ensure};
use tokio_util::sync::CancellationToken;

use super::output::note;
use crate::messages::Error;

#[derive(clap::Args)]
pub struct Consent {
    /// Say what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
}

impl Consent {
    /// Call it first, so that a script fails in the same way whatever the queues hold.
    pub fn check_terminal(&self) -> Result<()> {
        let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
        ensure!(
            self.yes || self.dry_run || can_ask,
            "there is no terminal to ask on; pass --yes to go ahead, or --dry-run"
        );
        Ok(())
    }

    pub async fn ask(&self, cancel: &CancellationToken, question: impl Display) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        note(format_args!("{question} [y/N]"));
        let line = cancel.run_until_cancelled(tokio::task::spawn_blocking(|| io::stdin().lines().next())).await;
        let answer = line.ok_or(Error::Cancelled)??.transpose()?.unwrap_or_default().trim().to_lowercase();
        ensure!(answer == "y" || answer == "yes", "not confirmed, so nothing was changed");
        Ok(())
    }
}
