//! What a worker needs of the management API, so that tests can put a model in its place.

use crate::{
    api::Problem,
    broker::{Broker, BrokerError, Facts},
    topology::{Peeked, Snapshot, Step, Version},
};

pub trait Management: Send + Sync + 'static {
    fn facts(&self, known: Option<&Facts>) -> impl Future<Output = Result<Facts, Problem>> + Send;

    fn observe(
        &self,
        version: Version,
        with_statistics: bool,
    ) -> impl Future<Output = Result<Snapshot, Problem>> + Send;

    fn apply(&self, step: &Step) -> impl Future<Output = Result<Vec<Peeked>, BrokerError>> + Send;
}

impl Management for Broker {
    async fn facts(&self, known: Option<&Facts>) -> Result<Facts, Problem> {
        self.facts(known).await
    }

    async fn observe(&self, version: Version, with_statistics: bool) -> Result<Snapshot, Problem> {
        self.observe(version, with_statistics).await
    }

    async fn apply(&self, step: &Step) -> Result<Vec<Peeked>, BrokerError> {
        self.apply(step).await
    }
}
