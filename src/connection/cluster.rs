//! `clusterRef`: a `RabbitmqCluster` of the RabbitMQ cluster operator, whose CRD may be absent.

use k8s_openapi::api::core::v1 as core;
use kube::{Client, Resource};
use serde::Deserialize;

use super::{
    Reference,
    annotations::{CLUSTER_URI, Metadata},
    found::Found,
    grant::Grant,
    kubernetes,
    secret::Keys,
};
use crate::{
    api::{ConnectionKind as Kind, Problem, Reason},
    broker::{Endpoint, EndpointParts, TlsParts},
};

/// The fields of a `RabbitmqCluster` that we read.
#[derive(Deserialize)]
struct RabbitmqCluster {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    tls: Tls,
    rabbitmq: Settings,
    secret_backend: SecretBackend,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Tls {
    secret_name: String,
    /// Meant for verifying clients, but often the same authority.
    ca_secret_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    additional_config: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SecretBackend {
    vault: Vault,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Vault {
    default_user_path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    binding: Named,
    default_user: DefaultUser,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DefaultUser {
    service_reference: Named,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Deserialize)]
struct Service {
    spec: ServiceSpec,
}

#[derive(Deserialize)]
struct ServiceSpec {
    ports: Option<Vec<Port>>,
}

#[derive(Deserialize)]
struct Port {
    name: Option<String>,
    port: u16,
}

pub(super) async fn fetch(client: &Client, reference: &Reference) -> Result<Found, Problem> {
    let collection = format!("/apis/rabbitmq.com/v1beta1/namespaces/{}/rabbitmqclusters", reference.namespace);
    let object = kubernetes::get(client, collection, &reference.name, reference).await?;
    let RabbitmqCluster { metadata, spec, status } = object.ok_or_else(|| {
        Reason::ClusterNotReady.because(format!(
            "Waiting for {reference}. Create it, and check that the RabbitMQ cluster operator is installed."
        ))
    })?;
    let cluster = Cluster { client, reference, uri: metadata.get(CLUSTER_URI), spec, status };
    Ok(Found {
        grant: Grant::read(Kind::RabbitmqCluster, &metadata.annotations),
        secrets: cluster.ca_secrets().chain(given(&cluster.status.binding.name)).map(String::from).collect(),
        endpoint: cluster.endpoint().await,
    })
}

fn given(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

struct Cluster<'a> {
    client: &'a Client,
    reference: &'a Reference,
    /// The management URL, if an annotation gives it.
    uri: Option<&'a str>,
    spec: Spec,
    status: Status,
}

impl Cluster<'_> {
    fn ca_secrets(&self) -> impl Iterator<Item = &str> {
        given(&self.spec.tls.secret_name).into_iter().chain(given(&self.spec.tls.ca_secret_name))
    }

    fn waiting_for(&self, what: &str) -> Problem {
        Reason::ClusterNotReady.because(format!("Waiting for {} to have {what}. See its status.", self.reference))
    }

    fn invalid(&self, fault: &str) -> Problem {
        Reason::InvalidConnection
            .because(format!("{} cannot be used: {fault}. Use a secretRef instead.", self.reference))
    }

    async fn endpoint(&self) -> Result<Endpoint, Problem> {
        let namespace = &self.reference.namespace;
        let binding = match given(&self.status.binding.name) {
            Some(binding) => binding,
            None if !self.spec.secret_backend.vault.default_user_path.is_empty() => {
                return Err(self.invalid("its default user is kept in Vault, so no Secret holds the credentials"));
            }
            None => return Err(self.waiting_for("status.binding")),
        };
        let service = self.service().await?;
        let origin = |choices: [(&str, &str); 2]| {
            let (name, ports) = service.as_ref()?;
            choices.into_iter().find_map(|(port_name, scheme)| {
                let port = ports.iter().find(|port| port.name.as_deref() == Some(port_name))?.port;
                Some(format!("{scheme}://{name}.{namespace}.svc:{port}"))
            })
        };
        let uri = match self.uri {
            Some(uri) => uri.to_owned(),
            None if service.is_none() => return Err(self.waiting_for("a Service")),
            None => {
                let management = origin([("management-tls", "https"), ("management", "http")])
                    .ok_or_else(|| self.invalid("its Service has no port named management-tls or management"))?;
                format!("{management}/{}", path_prefix(&self.spec.rabbitmq.additional_config).unwrap_or_default())
            }
        };

        let secret = Keys::fetch(self.client, namespace, binding).await?;
        let parts = EndpointParts {
            uri: uri.into(),
            amqp_uri: origin([("amqps", "amqps"), ("amqp", "amqp")]).map(Into::into),
            tls: TlsParts { ca: self.authorities().await?, extends_system_roots: true, ..TlsParts::default() },
            ..secret.login().map_err(|fault| secret.invalid(&fault))?
        };
        Endpoint::new(parts).map_err(|fault| match self.uri {
            Some(_) => self.invalid(&format!("with the annotation {CLUSTER_URI} as its uri, {fault}")),
            None => self.invalid(&fault),
        })
    }

    /// Its name and ports. It is taken to be beside the cluster, so that the status cannot lead credentials elsewhere.
    async fn service(&self) -> Result<Option<(&str, Vec<Port>)>, Problem> {
        let Some(name) = given(&self.status.default_user.service_reference.name) else { return Ok(None) };
        let namespace = &self.reference.namespace;
        let services = core::Service::url_path(&(), Some(namespace));
        let service: Option<Service> =
            kubernetes::get(self.client, services, name, format!("Service {namespace}/{name}")).await?;
        Ok(service.and_then(|service| Some((name, service.spec.ports?))))
    }

    async fn authorities(&self) -> Result<Option<String>, Problem> {
        let mut pems = Vec::new();
        for name in self.ca_secrets() {
            let secret = Keys::fetch(self.client, &self.reference.namespace, name).await?;
            pems.extend(secret.optional("ca.crt").map_err(|fault| secret.invalid(&fault))?.map(String::from));
        }
        Ok(Some(pems.join("\n")).filter(|pem| !pem.is_empty()))
    }
}

/// From rabbitmq.conf, where the last setting wins.
fn path_prefix(config: &str) -> Option<&str> {
    let mut settings = config.lines().rev().filter_map(|line| line.split('#').next()?.split_once('='));
    let (_, value) = settings.find(|(key, _)| key.trim() == "management.path_prefix")?;
    Some(value.trim().trim_matches(['\'', '"']).trim_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_prefix_is_read_as_the_broker_reads_it() {
        assert_eq!(path_prefix("log.console = true\r\n  management.path_prefix=/a/b  # ingress\r\n"), Some("a/b"));
        assert_eq!(path_prefix("management.path_prefix = /old\nmanagement.path_prefix = '/new'"), Some("new"));
        assert_eq!(path_prefix("# management.path_prefix = /off"), None);
    }
}
