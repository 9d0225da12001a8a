//! A definitions file, as RabbitMQ exports it and as people write it.
//!
//! Users, permissions and the URIs of shovels are never parsed, so no note or error can quote them.

use std::collections::{BTreeSet, HashSet};

use serde::Deserialize;
use serde_json::{Value, error::Category};

use super::{
    Vhost,
    draft::some_of,
    entries::{BindingEntry, ExchangeEntry, Parameter, PolicyEntry, QueueEntry},
    policies,
};
use crate::{
    api::{ExchangeType, parsed_size, pruned},
    topology::{BindingState, Exchange, ExchangeState, Listing, Policy, QueueState, Snapshot, Version},
};

pub const MAX_DEFINITIONS_BYTES: usize = 32 << 20;
/// By `parsed_size`. No export within the limit on bytes comes near it.
const MAX_PARSED: usize = 1 << 30;
/// Every vhost has these, so no file lists them.
const BUILT_IN: [(&str, ExchangeType); 5] = [
    ("amq.direct", ExchangeType::Direct),
    ("amq.fanout", ExchangeType::Fanout),
    ("amq.headers", ExchangeType::Headers),
    ("amq.match", ExchangeType::Headers),
    ("amq.topic", ExchangeType::Topic),
];

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum DefinitionsError {
    #[error("it is larger than {} MiB, or would take over 1 GiB of memory; export only one vhost", MAX_DEFINITIONS_BYTES >> 20)]
    TooLarge,
    #[error("it is not JSON: {0}")]
    NotJson(String),
    #[error("{0}")]
    Malformed(String),
    #[error("it declares no queue; give a file that `rabbitmqctl export_definitions` wrote, or one of that form")]
    NoQueues,
    #[error("its queues are in {others}, and none is in vhost {vhost:?}; choose one with --vhost")]
    OtherVhosts { vhost: String, others: String },
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct File {
    rabbit_version: Option<String>,
    rabbitmq_version: Option<String>,
    /// This and `metadata` are in the export of a single vhost.
    original_vhost_name: Option<String>,
    metadata: Option<Metadata>,
    vhosts: Option<Vec<VhostEntry>>,
    queues: Option<Vec<QueueEntry>>,
    exchanges: Option<Vec<ExchangeEntry>>,
    bindings: Option<Vec<BindingEntry>>,
    policies: Option<Vec<PolicyEntry>>,
    parameters: Option<Vec<Parameter>>,
}

#[derive(Deserialize)]
struct Metadata {
    default_queue_type: Option<String>,
}

#[derive(Deserialize)]
struct VhostEntry {
    name: String,
    default_queue_type: Option<String>,
    metadata: Option<Value>,
}

/// `vhost` and `version` are what the user gave, which beats what the file says.
pub fn read_definitions(json: &str, vhost: Option<&str>, version: Option<Version>) -> Result<Vhost, DefinitionsError> {
    let file = parse(json)?;
    let (name, notes) = file.choose_vhost(vhost)?;
    let written = file.rabbitmq_version.as_ref().or(file.rabbit_version.as_ref());
    let version = version.or_else(|| Version::parse(written?));
    let default_type = file.default_queue_type(&name);
    let is_here = |vhost: &Option<String>| vhost.as_ref().is_none_or(|vhost| *vhost == name);

    // Of two declarations the broker keeps the first, and of two policies the last.
    let mut seen = HashSet::new();
    let queues = file.queues.into_iter().flatten().filter(|it| is_here(&it.vhost) && seen.insert(it.name.clone()));
    let mut queues: Vec<QueueState> = queues.map(|entry| entry.state(&default_type)).collect();
    let declared = file.exchanges.into_iter().flatten().rev().filter(|it| is_here(&it.vhost)).map(Exchange::from);
    let exchanges = declared.chain(BUILT_IN.map(|(name, type_)| Exchange::shared(name, type_)));
    let bindings = file.bindings.into_iter().flatten().filter(|it| is_here(&it.vhost) && !it.source.is_empty());
    let mut seen = HashSet::new();
    let policies = file.policies.into_iter().flatten().rev().filter(|it| is_here(&it.vhost));
    let policies: Vec<Policy> = policies.map(Policy::from).filter(|it| seen.insert(it.name.clone())).collect();
    let parameters = file.parameters.into_iter().flatten().filter(|it| is_here(&it.vhost));
    let operator_policies = parameters.filter_map(Parameter::operator_policy).collect::<Result<_, _>>();
    let operator_policies = operator_policies.map_err(DefinitionsError::Malformed)?;

    let queue_notes = policies::assign(&mut queues, &policies);
    let listing = Listing {
        queues,
        exchanges: exchanges.map(|exchange| ExchangeState { exchange, policy: None }).collect(),
        bindings: bindings.map(BindingState::from).collect(),
        policies,
        operator_policies,
    };
    let snapshot = Snapshot::new(version.unwrap_or(Version::OLDEST), listing);
    Ok(Vhost { name, snapshot, is_version_known: version.is_some(), notes, queue_notes })
}

fn parse(json: &str) -> Result<File, DefinitionsError> {
    if json.len() > MAX_DEFINITIONS_BYTES || parsed_size(json) > MAX_PARSED {
        return Err(DefinitionsError::TooLarge);
    }
    let json = pruned(json.trim_start_matches('\u{feff}'));
    let mut parser = serde_json::Deserializer::from_str(&json);
    let file = serde_path_to_error::deserialize(&mut parser).map_err(|error| {
        let (path, error) = (error.path().to_string(), error.into_inner());
        let may_quote = ["queues[", "exchanges[", "bindings[", "policies["].iter().any(|list| path.starts_with(list));
        match error.classify() {
            Category::Data if may_quote => DefinitionsError::Malformed(format!("{path}: {error}")),
            Category::Data => DefinitionsError::Malformed(format!(
                "line {} column {} has a repeated key, or a value of the wrong kind for a definitions file",
                error.line(),
                error.column()
            )),
            _ => DefinitionsError::NotJson(error.to_string()),
        }
    })?;
    parser.end().map_err(|error| DefinitionsError::NotJson(error.to_string()))?;
    Ok(file)
}

impl File {
    /// With a note, if the choice was not plain.
    fn choose_vhost(&self, asked: Option<&str>) -> Result<(String, Vec<String>), DefinitionsError> {
        let queues = self.queues.as_deref().filter(|queues| !queues.is_empty()).ok_or(DefinitionsError::NoQueues)?;
        let mut vhosts: BTreeSet<&str> = queues.iter().filter_map(|queue| queue.vhost.as_deref()).collect();
        let only = match self.vhosts.as_deref() {
            _ if !vhosts.is_empty() => vhosts.first().copied().filter(|_| vhosts.len() == 1),
            Some([only]) => Some(only.name.as_str()),
            _ => self.original_vhost_name.as_deref(),
        };
        let vhost = asked.or(only).unwrap_or("/").to_owned();
        if !vhosts.remove(vhost.as_str()) && queues.iter().all(|queue| queue.vhost.is_some()) {
            return Err(DefinitionsError::OtherVhosts { vhost, others: some_of(vhosts) });
        }
        let note = match asked.or(only) {
            Some(_) => None,
            None if vhosts.is_empty() => Some("The file names no vhost, so \"/\" is assumed. See --vhost.".into()),
            None => Some(format!("This is vhost \"/\". For the queues in {}, give --vhost.", some_of(vhosts))),
        };
        Ok((vhost, note.into_iter().collect()))
    }

    fn default_queue_type(&self, vhost: &str) -> String {
        let entry = self.vhosts.iter().flatten().find(|entry| entry.name == vhost);
        let given = [
            entry.and_then(|entry| entry.default_queue_type.as_deref()),
            entry.and_then(|entry| entry.metadata.as_ref()?["default_queue_type"].as_str()),
            self.metadata.as_ref().and_then(|metadata| metadata.default_queue_type.as_deref()),
        ];
        given.into_iter().flatten().find(|type_| *type_ != "undefined").unwrap_or("classic").into()
    }
}
