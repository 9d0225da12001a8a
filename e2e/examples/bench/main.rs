//! `make bench`. Each comparison is a ratio between two things measured in this run, on fresh servers.

mod bare;
mod crowd;
mod fleet;
mod flow;
mod import;
mod migration;
mod plugin;
mod rig;

use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    /// One topology on an empty broker, and one edit
    Single,
    /// 200 topologies, against the broker's own import; 100, against one after another; a repair meanwhile
    Bulk,
    /// The operator's memory and writes with 1,000 topologies in 10 vhosts, and with 300 in a vhost each
    Fleet,
    /// One more topology in a vhost that has many
    Crowd,
    /// Throughput and lateness of messages
    Flow,
    /// The commands of kubectl retry
    Plugin,
    /// `import` on 1,000 hand-built queues
    Import,
    /// The longest wait of a message during a migration, and 50 queues with large backlogs
    Migration,
}

/// Measures the operator and the plugin, and prints a Markdown table.
#[derive(Parser)]
struct Arguments {
    /// All of them by default
    sections: Vec<Section>,
}

async fn measure(sections: &[Section]) {
    println!("| Measure | Result | Target | Met |\n|---|---|---|---|");
    for section in if sections.is_empty() { Section::value_variants() } else { sections } {
        match section {
            Section::Single => fleet::single().await,
            Section::Bulk => fleet::bulk().await,
            Section::Fleet => fleet::fleet().await,
            Section::Crowd => crowd::run().await,
            Section::Flow => flow::run().await,
            Section::Plugin => plugin::run().await,
            Section::Import => import::run().await,
            Section::Migration => migration::run().await,
        }
    }
}

#[tokio::main]
async fn main() {
    let sections = Arguments::parse().sections;
    // Dropping the measurement stops its servers.
    tokio::select! { () = measure(&sections) => {}, _ = tokio::signal::ctrl_c() => {} }
}

/// A row without a target.
fn report(measure: &str, result: impl std::fmt::Display) {
    println!("| {measure} | {result} | | |");
}

fn judge(measure: &str, result: impl std::fmt::Display, target: &str, is_met: bool) {
    println!("| {measure} | {result} | {target} | {} |", if is_met { "yes" } else { "**no**" });
}

async fn seconds(work: impl Future) -> f64 {
    let start = std::time::Instant::now();
    work.await;
    start.elapsed().as_secs_f64()
}

fn percentile(mut values: Vec<f64>, percent: usize) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) * percent / 100]
}

fn median(values: Vec<f64>) -> f64 {
    percentile(values, 50)
}
