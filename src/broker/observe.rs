//! Reading a vhost, in the same few requests however much it holds.

use std::collections::HashMap;

use reqwest::{Method, header::CONNECTION};
use serde::Deserialize;

use super::{Broker, BrokerError, client::LIST_REPLY, lists::Room, replies::Reply};
use crate::{
    api::{Problem, Reason, one_line},
    topology::{Listing, QueueState, Snapshot, Version},
};

/// Unlike the default list, this one is live, and works with statistics off. A GET of a single queue
/// is no substitute: on a follower it reports zero messages.
const LIVE_QUEUES: &str = "disable_stats=true&enable_queue_totals=true&columns=name,type,durable,auto_delete,exclusive,\
                           arguments,policy,operator_policy,state,leader,messages,messages_ready,messages_unacknowledged";
const QUEUE_STATISTICS: &str =
    "columns=name,consumers,messages_dlx,message_bytes_ready,message_stats.redeliver,message_stats.ack";
const EXCHANGES: &str = "disable_stats=true&columns=name,type,durable,auto_delete,internal,arguments,policy";
/// The same words for every list, so that the status does not depend on which one fails first.
const READ: &str = "read the vhost";

/// What holds for the whole broker, which is known to be one that we support.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Facts {
    pub version: Version,
    pub cluster_name: String,
}

impl Broker {
    /// `known` spares the check of feature flags, which cannot be switched off again.
    pub async fn facts(&self, known: Option<&Facts>) -> Result<Facts, Problem> {
        self.turns.take(1, self.read_facts(known)).await
    }

    async fn read_facts(&self, known: Option<&Facts>) -> Result<Facts, Problem> {
        #[derive(Deserialize)]
        struct Overview {
            rabbitmq_version: String,
            cluster_name: String,
        }
        let request = self.request(Method::GET, &["overview"], "disable_stats=true");
        let overview: Overview = self.json("read the overview", request).await.map_err(|error| match error {
            BrokerError::NotFound(_) => self.endpoint.not_the_api("404 Not Found"),
            other => other.into(),
        })?;
        let version = Version::parse(&overview.rabbitmq_version);
        let shown =
            version.map_or_else(|| self.endpoint.quote(&overview.rabbitmq_version), |version| version.to_string());
        let facts =
            Facts { version: Version::supported(&shown)?, cluster_name: one_line(&overview.cluster_name, 1_024) };
        if known != Some(&facts) && facts.version < Version::FLAGS_REQUIRED {
            self.check_feature_flags(facts.version).await?;
        }
        Ok(facts)
    }

    async fn check_feature_flags(&self, version: Version) -> Result<(), Problem> {
        #[derive(Deserialize)]
        struct Flag {
            name: String,
            state: String,
        }
        let request = self.request(Method::GET, &["feature-flags"], "");
        let flags: Vec<Flag> = self.json("list the feature flags", request).await?;
        match flags.iter().find(|flag| Version::FEATURE_FLAGS.contains(&flag.name.as_str()) && flag.state != "enabled")
        {
            None => Ok(()),
            Some(Flag { name, .. }) => Err(Reason::BrokerUnsupported.because(format!(
                "RabbitMQ {version} can drop a retried message, or retry it for ever, while the feature flag {name} \
                 is off. Run `rabbitmqctl enable_feature_flag {name}`."
            ))),
        }
    }

    /// Five reads, and a sixth `with_statistics`, which adds consumer counts where the broker has them.
    pub async fn observe(&self, version: Version, with_statistics: bool) -> Result<Snapshot, Problem> {
        // Nothing is taken for granted without statistics, so their failure need not stop the rest.
        let statistics =
            async { Ok(if with_statistics { self.list("queues", QUEUE_STATISTICS).await.ok() } else { None }) };
        let bindings = async {
            match self.list("bindings", "").await {
                Err(problem) if problem.reason != Reason::BrokerError => Err(problem),
                listed => Ok(listed),
            }
        };
        let lists = async {
            tokio::try_join!(
                self.list("queues", LIVE_QUEUES),
                self.list("exchanges", EXCHANGES),
                bindings,
                self.list("policies", ""),
                self.list("operator-policies", ""),
                statistics,
            )
        };
        let (queues, exchanges, bindings, policies, operator_policies, statistics) = self.turns.take(6, lists).await?;

        // Parsed only once all are here. Until then they count as replies, which a server that stalls cannot pile up.
        let room = &mut Room::default();
        let mut queues: Vec<QueueState> = self.items(READ, queues, room)?;
        let exchanges = self.items(READ, exchanges, room)?;
        let (bindings, unlisted_bindings) = match bindings {
            Ok(list) => (self.items(READ, list, room)?, None),
            Err(failure) => (Vec::new(), Some(self.unlisted_bindings(&failure))),
        };
        let (policies, operator_policies) =
            (self.items(READ, policies, room)?, self.items(READ, operator_policies, room)?);
        let statistics: Vec<QueueState> =
            statistics.and_then(|list| self.items(READ, list, room).ok()).unwrap_or_default();
        let statistics: HashMap<&str, &QueueState> =
            statistics.iter().map(|queue| (queue.name.as_str(), queue)).collect();
        for queue in &mut queues {
            let known = statistics.get(queue.name.as_str());
            queue.consumers = known.and_then(|known| known.consumers);
            queue.messages_dlx = known.and_then(|known| known.messages_dlx);
            queue.message_bytes_ready = known.and_then(|known| known.message_bytes_ready);
            queue.message_stats = known.and_then(|known| known.message_stats);
        }
        let mut snapshot = Snapshot::new(version, Listing { queues, exchanges, bindings, policies, operator_policies });
        snapshot.unlisted_bindings = unlisted_bindings;
        Ok(snapshot)
    }

    /// The broker gives no reason when it cannot describe a binding.
    fn unlisted_bindings(&self, failure: &Problem) -> Problem {
        Reason::BrokerError.because(format!(
            "The broker cannot list the bindings of vhost {:?}, so queues and policies are repaired, but nothing is \
             added or removed. One binding with both arguments and a '~' in its routing key causes this. Find it with \
             `rabbitmqctl list_bindings --vhost VHOST`, and have its application unbind it over AMQP. {failure}",
            self.vhost
        ))
    }

    async fn list(&self, kind: &str, query: &str) -> Result<Reply<'static>, Problem> {
        // A connection that has read a long list keeps a buffer of up to 400 KiB for as long as it is pooled.
        let request = self.request(Method::GET, &[kind, &self.vhost], query).header(CONNECTION, "close");
        self.send(READ, request, LIST_REPLY).await.map_err(|error| match error {
            BrokerError::NotFound(_) => Reason::VhostNotFound.because(format!(
                "Waiting for vhost {:?} at {}. Create it, and give the user permissions on it.",
                self.vhost, self.endpoint.url
            )),
            other => other.into(),
        })
    }
}
