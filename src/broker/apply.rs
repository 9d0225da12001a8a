//! Carrying out one step.

use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use super::{Broker, BrokerError, client::SMALL_REPLY};
use crate::topology::{Binding, Destination, Peeked, Policy, Step};

impl Broker {
    /// Returns the messages that the step looked at or released.
    pub async fn apply(&self, step: &Step) -> Result<Vec<Peeked>, BrokerError> {
        self.turns.take(1, self.carry_out(step)).await
    }

    async fn carry_out(&self, step: &Step) -> Result<Vec<Peeked>, BrokerError> {
        let vhost = self.vhost.as_str();
        let done = match step {
            Step::Look(queue, count) => return self.look(queue, *count).await,
            Step::Release(queue, count) => return self.release(queue, *count).await,
            Step::PutPolicy(policy) => self.put(step, "policies", &policy.name, policy).await,
            Step::RefreshPolicy(policy) => {
                let nudged = Policy { priority: (Policy::PRIORITY + 1).into(), ..policy.clone() };
                self.put(step, "policies", &policy.name, &nudged).await?;
                self.put(step, "policies", &policy.name, policy).await
            }
            Step::DeclareExchange(exchange) => self.put(step, "exchanges", &exchange.name, exchange).await,
            Step::DeclareQueue(queue) => self.put(step, "queues", &queue.name, queue).await,
            Step::Bind(binding) => {
                let body = json!({"routing_key": binding.routing_key, "arguments": binding.arguments});
                self.write(step, self.request(Method::POST, &binding_path(vhost, binding), "").json(&body)).await
            }
            Step::Unbind(state) => {
                self.delete(step, &[&binding_path(vhost, &state.binding)[..], &[&state.properties_key]].concat()).await
            }
            Step::ExpectEmpty(queue) => self.expect_empty(queue).await,
            Step::DeleteEmptyQueue(queue) => {
                // Quorum queues refuse `if-empty`.
                self.expect_empty(queue).await?;
                self.delete(step, &["queues", vhost, queue]).await
            }
            Step::DeleteQueue(name) => self.delete(step, &["queues", vhost, name]).await,
            Step::DeleteExchange(name) => self.delete(step, &["exchanges", vhost, name]).await,
            Step::DeletePolicy(name) => self.delete(step, &["policies", vhost, name]).await,
        };
        done.map(|()| Vec::new())
    }

    async fn expect_empty(&self, queue: &str) -> Result<(), BrokerError> {
        self.look(queue, 1).await?.pop().map_or(Ok(()), |_| Err(BrokerError::NotEmpty(queue.into())))
    }

    async fn put(&self, step: &Step, kind: &str, name: &str, body: &impl Serialize) -> Result<(), BrokerError> {
        self.write(step, self.request(Method::PUT, &[kind, &self.vhost, name], "").json(body)).await
    }

    async fn delete(&self, step: &Step, path: &[&str]) -> Result<(), BrokerError> {
        match self.write(step, self.request(Method::DELETE, path, "")).await {
            Err(BrokerError::NotFound(_)) => Ok(()),
            other => other,
        }
    }

    async fn write(&self, step: &Step, request: reqwest::RequestBuilder) -> Result<(), BrokerError> {
        self.send(&step.to_string(), request, SMALL_REPLY).await.map(drop)
    }
}

fn binding_path<'a>(vhost: &'a str, binding: &'a Binding) -> [&'a str; 6] {
    let kind = if binding.destination_type == Destination::Queue { "q" } else { "e" };
    ["bindings", vhost, "e", &binding.source, kind, &binding.destination]
}
