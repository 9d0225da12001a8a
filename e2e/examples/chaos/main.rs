//! `make chaos`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand, value_parser};
use e2e::chaos::{Chaos, Fault, Recipe, consume};

/// Sends numbered messages through a RetryTopology and two hand-built recipes on a three-node cluster,
/// kills or deletes one thing after another, and accounts for every message. Fails if the topology loses one.
#[derive(Parser)]
struct Flags {
    /// Decides which attempts fail, and when each fault strikes.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// For each recipe. A replay needs some of them to be parked.
    #[arg(long, default_value_t = 100_000, value_parser = value_parser!(u64).range(5_000..=100_000_000))]
    messages: u64,
    /// Seconds of traffic for each fault. An outage lasts at least a fifth of that.
    #[arg(long, default_value_t = 30, value_parser = value_parser!(u64).range(1..=3_600))]
    period: u64,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    /// Be one of a run's consumers.
    #[command(hide = true)]
    Consume { settings: PathBuf, node: usize },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    if let Some(Role::Consume { settings, node }) = flags.role {
        consume(&settings, node).await;
    }
    let chaos = Chaos {
        seed: flags.seed,
        messages: flags.messages,
        period: Duration::from_secs(flags.period),
        faults: Fault::ALL.to_vec(),
        rivals: vec![Recipe::HandBuilt, Recipe::HandBuiltConfirmed],
    };
    eprintln!("Starting Kubernetes and three RabbitMQ nodes on loopback...");
    let report = chaos.run().await;
    print!("\n{report}");

    let topology = report.of(Recipe::Topology);
    if let Some(number) = topology.tally.lost.first() {
        eprintln!("The topology lost messages, beginning with number {number}.");
    } else if topology.settled_in.is_none() {
        eprintln!("The topology's queues never emptied.");
    } else {
        return ExitCode::SUCCESS;
    }
    ExitCode::FAILURE
}
