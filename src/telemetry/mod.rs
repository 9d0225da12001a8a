//! Logs, metrics and probes.

mod metrics;
mod server;

pub use metrics::{Metrics, Sample};
pub use server::{Check, Readiness, serve};
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

/// JSON lines on standard error. Libraries stay quiet at any level, because they log request and
/// reply bodies, and those include Secrets.
pub fn init_logs(level: Level) {
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level).with_target("retry_operator", level);
    let json = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
    let json = json.with_current_span(false).with_span_list(false).with_writer(std::io::stderr);
    tracing_subscriber::registry().with(json).with(ours).init();
}
