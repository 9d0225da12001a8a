//! `kubectl retry`. Each command has a file; the rest is what they share, and `crate::messages` does their work.

mod access;
mod change;
mod completion;
mod consent;
mod diagram;
mod files;
mod flush;
mod import;
mod interrupt;
mod migrate;
mod r#move;
mod output;
mod peek;
mod plan;
mod progress;
mod purge;
mod render;
mod replay;
mod selection;
mod spool;
mod status;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::{
    access::ClusterFlags,
    output::{ClosedPipe, note},
};
use crate::messages;

/// Look at RetryTopology resources, and handle their parked and waiting messages.
#[derive(Parser)]
#[command(name = "kubectl-retry", bin_name = "kubectl retry", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: ClusterFlags,
}

const EXAMPLES: &str = "Examples:
  kubectl retry status orders                       What is where, and what is wrong
  kubectl retry peek orders --summary               Why messages were parked
  kubectl retry replay orders --limit 1             Try a fix on one message
  kubectl retry replay orders --rate 100            Send the rest back";

#[derive(Subcommand)]
enum Command {
    /// List topologies, or draw one with its live message counts
    Status(status::Status),
    /// Show parked messages, and leave them where they are
    Peek(peek::Peek),
    /// Send parked messages back to the work queue, with a fresh set of retries
    Replay(replay::Replay),
    /// Delete parked messages for good
    Purge(purge::Purge),
    /// Retry the waiting messages now
    Flush(flush::Flush),
    /// Print resources that match the queues on a broker, or in a definitions file; changes nothing
    Import(import::Import),
    /// Drain another queue into a topology
    Move(r#move::Move),
    /// Rebuild existing queues under their own names, and bring over their retries and dead letters
    Migrate(migrate::Migrate),
    /// Print the broker objects that manifests stand for; needs no cluster
    Render(render::Render),
    /// Show what applying manifests would change on the broker; exits with 0 if nothing, 1 if something, 2 on an error
    Plan(plan::Plan),
    /// Print a completion script
    Completion(completion::Completion),
    #[command(name = "__complete", hide = true, disable_help_flag = true)]
    Complete(completion::Complete),
}

pub fn main() -> ExitCode {
    let arguments = Arguments::parse();
    // As with `kubectl diff`, 1 means that there are changes.
    let failure = if matches!(arguments.command, Command::Plan(_)) { 2 } else { 1 };
    match block_on(run(arguments)) {
        Ok(code) => code,
        Err(error) if error.is::<ClosedPipe>() => ExitCode::SUCCESS,
        Err(error) if matches!(error.downcast_ref(), Some(messages::Error::Cancelled)) => ExitCode::from(130),
        Err(error) => {
            note(format_args!("error: {error:#}"));
            ExitCode::from(failure)
        }
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    crate::broker::install_crypto();
    // Heartbeats and tunnels get a thread of their own, as a pager can block this one for hours.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let result = runtime.block_on(command);
    // An unanswered question must not hold up the exit.
    runtime.shutdown_background();
    result
}

async fn run(Arguments { command, cluster }: Arguments) -> anyhow::Result<ExitCode> {
    match command {
        Command::Status(status) => status.run(&cluster).await,
        Command::Peek(peek) => peek.run(&cluster).await,
        Command::Replay(replay) => replay.run(&cluster).await,
        Command::Purge(purge) => purge.run(&cluster).await,
        Command::Flush(flush) => flush.run(&cluster).await,
        Command::Import(import) => import.run(&cluster).await,
        Command::Move(r#move) => r#move.run(&cluster).await,
        Command::Migrate(migrate) => migrate.run(&cluster).await,
        Command::Render(render) => render.run(),
        Command::Plan(plan) => return plan.run(&cluster).await,
        Command::Completion(completion) => completion.run(),
        Command::Complete(complete) => complete.run().await,
    }?;
    Ok(ExitCode::SUCCESS)
}
