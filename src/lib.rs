//! Retries with backoff and a parking queue for RabbitMQ, as a Kubernetes resource.
//!
//! Each module imports only from those listed before it. The library serves the two binaries and
//! makes no promise of a stable interface.

pub mod api;

pub mod topology;

pub mod broker;

pub mod connection;

pub mod messages;

pub mod telemetry;

pub mod vhost;

pub mod controller;

pub mod cli;

#[cfg(test)]
mod seed;
