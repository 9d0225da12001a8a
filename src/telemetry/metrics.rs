//! Prometheus metrics. A label is a fixed word or a Kubernetes name, never text from a broker or an error.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex},
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, text},
    metrics::{MetricType, counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use reqwest::Method;

use crate::{
    api::Reason,
    broker::Outcome,
    topology::{Counts, Owner},
};

type Counters<const LABELS: usize> = Family<[(&'static str, &'static str); LABELS], Counter>;

/// One topology's gauges. What is unknown has no series, so that it cannot be taken for zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    pub is_ready: Option<bool>,
    pub has_requeue_loop: Option<bool>,
    pub counts: Counts,
}

pub struct Metrics {
    registry: Registry,
    topologies: Topologies,
    reconciles: Counters<1>,
    repairs: Counters<1>,
    requests: Counters<2>,
    pub leader: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let (reconciles, repairs, requests) = (Counters::default(), Counters::default(), Counters::default());
        let (topologies, leader) = (Topologies::default(), Gauge::default());
        let mut registry = Registry::with_prefix("retrytopology");
        registry.register(
            "reconciles",
            "Passes over a resource, by the reason that they ended with",
            reconciles.clone(),
        );
        registry.register("drift_repairs", "Objects restored, and stuck messages sent on", repairs.clone());
        registry.register("broker_requests", "Requests to the management API", requests.clone());
        registry.register("leader", "Whether this replica is the one that reconciles", leader.clone());
        registry.register_collector(Box::new(topologies.clone()));
        Self { registry, topologies, reconciles, repairs, requests, leader }
    }
}

impl Metrics {
    pub fn reconciled(&self, reason: Reason) {
        self.reconciles.get_or_create(&[("reason", reason.into())]).inc();
    }

    pub fn repaired(&self, kind: &'static str, count: u64) {
        self.repairs.get_or_create(&[("kind", kind)]).inc_by(count);
    }

    pub fn requested(&self, method: &Method, outcome: Outcome) {
        let method = ["GET", "PUT", "POST", "DELETE"].into_iter().find(|name| method == name).unwrap_or("other");
        self.requests.get_or_create(&[("method", method), ("outcome", outcome.into())]).inc();
    }

    pub fn sample(&self, owner: Owner, sample: Sample) {
        self.topologies.0.lock().unwrap().insert(owner, sample);
    }

    pub fn retain(&self, exists: impl Fn(&Owner) -> bool) {
        self.topologies.0.lock().unwrap().retain(|owner, _| exists(owner));
    }

    pub fn encode(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.registry).expect("writing to a String cannot fail");
        page
    }
}

#[derive(Clone, Debug, Default)]
struct Topologies(Arc<Mutex<BTreeMap<Owner, Sample>>>);

impl Collector for Topologies {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        type Series = fn(&Sample) -> Vec<(Option<&'static str>, Option<u64>)>;
        let gauges: [(&str, &str, Series); 4] = [
            ("ready", "Whether the topology is Ready.", |s| vec![(None, s.is_ready.map(u64::from))]),
            ("messages", "Messages in the topology, by state.", |s| {
                vec![
                    (Some("ready"), s.counts.ready),
                    (Some("waiting"), s.counts.waiting),
                    (Some("parked"), s.counts.parked),
                    (Some("held"), s.counts.held),
                ]
            }),
            ("requeue_loop", "Whether consumers put messages back for ever.", |s| {
                vec![(None, s.has_requeue_loop.map(u64::from))]
            }),
            ("consumers", "Consumers of the work queue.", |s| vec![(None, s.counts.consumers)]),
        ];
        let samples = self.0.lock().unwrap();
        for (name, help, series) in gauges {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (owner, sample) in samples.iter() {
                for (state, value) in series(sample) {
                    let Some(value) = value else { continue };
                    let mut labels = vec![("namespace", owner.namespace.as_str()), ("name", &owner.name)];
                    labels.extend(state.map(|state| ("state", state)));
                    family.encode_family(&labels)?.encode_gauge(&value)?;
                }
            }
        }
        Ok(())
    }
}
