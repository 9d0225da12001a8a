use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use kube::Resource;
use serde::Serialize;

use super::{
    access::{ClusterFlags, Link},
    output::{Format, inline, note, say},
};
use crate::{
    api::{
        BindingSpec, ConnectionSpec, ObjectReference, ParkingSpec, QueueSpec, RetrySpec, RetryTopology,
        RetryTopologySpec,
    },
    topology::{
        Version,
        import::{DefinitionsError, Draft, MAX_DEFINITIONS_BYTES, Vhost, import, read_definitions},
        object_name,
    },
};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("connection").required(true)))]
pub struct Import {
    /// By default every work queue of the vhost
    #[arg(value_name = "QUEUE")]
    queues: Vec<String>,
    /// The Secret that the resources connect with
    #[arg(long, value_name = "NAME", group = "connection", value_parser = kubernetes_name)]
    secret: Option<String>,
    /// The RabbitmqCluster that the resources connect to
    #[arg(long, value_name = "NAME", group = "connection", value_parser = kubernetes_name)]
    cluster: Option<String>,
    /// By default /, or the only one in the definitions
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    vhost: Option<String>,
    /// Read a RabbitMQ definitions file, or - for standard input, in place of the broker; needs no cluster
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    definitions: Option<PathBuf>,
    /// The RabbitMQ version that the definitions run on. By default the one that exported them
    #[arg(long, value_name = "VERSION", requires = "definitions", value_parser = Version::supported)]
    broker_version: Option<Version>,
}

fn kubernetes_name(name: &str) -> Result<String, String> {
    object_name("", name, 253).map(|()| name.into()).map_err(|error| error.message)
}

impl Import {
    pub async fn run(self, flags: &ClusterFlags) -> Result<()> {
        let reference = |name: &Option<String>| name.clone().map(|name| ObjectReference { name, namespace: None });
        let connection = ConnectionSpec { secret_ref: reference(&self.secret), cluster_ref: reference(&self.cluster) };
        let vhost = match &self.definitions {
            Some(path) => self.read_file(path).with_context(|| format!("could not use {}", path.display()))?,
            None => self.read_broker(&connection, flags).await?,
        };
        let import = import(&vhost, &connection, &self.queues)?;
        if import.resources.is_empty() {
            import.notes.iter().for_each(|text| note(inline(text)));
            bail!("vhost {:?} has no work queue to import", vhost.name);
        }
        comment(&import.notes)?;
        for draft in &import.resources {
            say("---")?;
            comment(&draft.notes)?;
            Format::Yaml.print(&Manifest::new(draft, flags.namespace.as_deref()))?;
        }
        Ok(())
    }

    fn read_file(&self, path: &Path) -> Result<Vhost> {
        let source: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut bytes = Vec::new();
        if source.take(MAX_DEFINITIONS_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_DEFINITIONS_BYTES {
            bail!(DefinitionsError::TooLarge);
        }
        let json = str::from_utf8(&bytes).context("it is not UTF-8 text; save it as that")?;
        Ok(read_definitions(json, self.vhost.as_deref(), self.broker_version)?)
    }

    async fn read_broker(&self, connection: &ConnectionSpec, flags: &ClusterFlags) -> Result<Vhost> {
        let spec = RetryTopologySpec::new(connection.clone(), self.vhost.as_deref().unwrap_or("/").into());
        let cluster = flags.connect().await?;
        let link = Link::open(&cluster, &cluster.namespace, &spec).await?;
        // With statistics, as a queue that has consumers is no wait queue.
        Ok(Vhost::live(spec.vhost, link.snapshot(true).await?))
    }
}

/// `inline` escapes every line break that YAML knows, so no name can end the comment.
fn comment(notes: &[String]) -> Result<()> {
    notes.iter().try_for_each(|text| say(format_args!("# {}", inline(text))))
}

/// A resource without the fields that an import leaves at their defaults.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Manifest<'a> {
    api_version: String,
    kind: String,
    metadata: Metadata<'a>,
    spec: Spec<'a>,
}

#[derive(Serialize)]
struct Metadata<'a> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<&'a str>,
}

#[derive(Serialize)]
struct Spec<'a> {
    connection: &'a ConnectionSpec,
    vhost: &'a str,
    queue: &'a QueueSpec,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    bindings: &'a [BindingSpec],
    retry: &'a RetrySpec,
    #[serde(skip_serializing_if = "Option::is_none")]
    parking: Option<&'a ParkingSpec>,
}

impl<'a> Manifest<'a> {
    fn new(Draft { name, spec, .. }: &'a Draft, namespace: Option<&'a str>) -> Self {
        let RetryTopologySpec { connection, vhost, queue, bindings, retry, parking, .. } = spec;
        let parking = parking.name.is_some().then_some(parking);
        Self {
            api_version: RetryTopology::api_version(&()).into(),
            kind: RetryTopology::kind(&()).into(),
            metadata: Metadata { name, namespace },
            spec: Spec { connection, vhost, queue, bindings, retry, parking },
        }
    }
}
