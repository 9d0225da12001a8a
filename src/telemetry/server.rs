//! `/metrics`, `/healthz` and `/readyz`.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::net::TcpListener;

use super::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The names of the checks that fail. The operator is ready while there are none.
#[derive(Clone, Default)]
pub struct Readiness(Arc<Mutex<BTreeSet<String>>>);

/// Something that the operator must be able to read from the API server. It counts until it is dropped.
pub struct Check {
    readiness: Readiness,
    name: String,
}

impl Readiness {
    /// A new check fails until it is set.
    pub fn check(&self, name: impl Into<String>) -> Check {
        let check = Check { readiness: self.clone(), name: name.into() };
        check.set(false);
        check
    }

    fn answer(&self) -> (StatusCode, String) {
        let failing: String = self.0.lock().unwrap().iter().map(|name| format!("not watching {name}\n")).collect();
        if failing.is_empty() { (StatusCode::OK, "ok\n".into()) } else { (StatusCode::SERVICE_UNAVAILABLE, failing) }
    }
}

impl Check {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn set(&self, passes: bool) {
        let mut failing = self.readiness.0.lock().unwrap();
        if passes {
            failing.remove(&self.name);
        } else {
            failing.insert(self.name.clone());
        }
    }
}

impl Drop for Check {
    fn drop(&mut self) {
        self.set(true);
    }
}

/// `/healthz` depends on no broker and no watch. A restart would mend neither, and would interrupt every tenant.
pub async fn serve(listener: TcpListener, metrics: Arc<Metrics>, readiness: Readiness) -> std::io::Result<()> {
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(async move || readiness.answer()))
        .route("/metrics", get(async move || ([(CONTENT_TYPE, OPEN_METRICS)], metrics.encode())));
    axum::serve(listener, routes).await
}
