//! `secretRef`.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Client, Resource};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Reference,
    annotations::{Metadata, PASSWORD_KEY, URI, USERNAME, USERNAME_KEY},
    found::Found,
    grant::Grant,
    kubernetes,
};
use crate::{
    api::{ConnectionKind as Kind, Problem, Reason, only_keys},
    broker::{Endpoint, EndpointParts, TlsParts},
};

/// No other key is read, unless an annotation names it.
const KEYS: [&str; 11] =
    ["uri", "username", "password", "serverName", "amqpUri", "ca.crt", "tls.crt", "tls.key", "type", "host", "port"];
/// For each key but `ca.crt`, which may be a bundle of every public authority.
const MAX_VALUE: usize = 64 << 10;

pub(super) async fn fetch(client: &Client, reference: &Reference) -> Result<Found, Problem> {
    let secret = Keys::fetch(client, &reference.namespace, &reference.name).await?;
    let endpoint = secret.parts().and_then(Endpoint::new).map_err(|fault| secret.invalid(&fault));
    Ok(Found { grant: Grant::read(Kind::Secret, &secret.metadata.annotations), secrets: Vec::new(), endpoint })
}

/// A Secret's keys, as text. It is not `Debug`, so that it cannot be logged.
#[derive(Deserialize)]
#[serde(try_from = "Unread")]
pub(super) struct Keys {
    shown: String,
    metadata: Metadata,
    data: BTreeMap<String, ByteString>,
}

/// Which keys are worth keeping is known only once the annotations have been read.
#[derive(Deserialize)]
struct Unread {
    metadata: Metadata,
    data: Option<Box<RawValue>>,
}

impl TryFrom<Unread> for Keys {
    type Error = serde_json::Error;

    fn try_from(Unread { metadata, data }: Unread) -> Result<Self, Self::Error> {
        let named = [USERNAME_KEY, PASSWORD_KEY].into_iter().filter_map(|annotation| metadata.get(annotation));
        let wanted: Vec<&str> = KEYS.into_iter().chain(named).collect();
        let data: BTreeMap<String, Option<ByteString>> =
            data.map_or_else(|| Ok(BTreeMap::new()), |data| only_keys(&*data, &wanted))?;
        let data = data.into_iter().filter_map(|(key, value)| Some((key, value?))).collect();
        Ok(Self { shown: String::new(), metadata, data })
    }
}

impl Keys {
    pub async fn fetch(client: &Client, namespace: &str, name: &str) -> Result<Self, Problem> {
        let shown = format!("Secret {namespace}/{name}");
        match kubernetes::get(client, Secret::url_path(&(), Some(namespace)), name, &shown).await? {
            Some(keys) => Ok(Self { shown, ..keys }),
            None => {
                Err(Reason::SecretNotFound
                    .because(format!("Waiting for {shown}. Create it, or correct the reference.")))
            }
        }
    }

    pub fn invalid(&self, fault: &str) -> Problem {
        Reason::InvalidConnection.because(format!("In {}, {fault}.", self.shown))
    }

    /// Without the byte-order mark and the line ending that editors and `echo` add. An empty key counts as absent.
    pub fn optional(&self, key: &str) -> Result<Option<&str>, String> {
        let Some(bytes) = self.data.get(key) else { return Ok(None) };
        if key != "ca.crt" && bytes.0.len() > MAX_VALUE {
            return Err(format!("{key} is longer than {} KiB; shorten it", MAX_VALUE >> 10));
        }
        let text = str::from_utf8(&bytes.0).map_err(|_| format!("{key} is not UTF-8 text"))?;
        Ok(Some(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n'])).filter(|text| !text.is_empty()))
    }

    /// The key itself if the Secret has it, or else the one that the annotation names.
    fn own_or_named(&self, key: &str, annotation: &str) -> Result<Option<&str>, String> {
        match (self.optional(key)?, self.metadata.get(annotation)) {
            // The annotation is not quoted, in case somebody has put the password itself there.
            (None, Some(other)) => self.optional(other)?.map(Some).ok_or_else(|| {
                format!("the key that the annotation {annotation} names is missing or empty; name one that it has")
            }),
            (own, _) => Ok(own),
        }
    }

    /// The username and the password.
    pub fn login(&self) -> Result<EndpointParts, String> {
        let username = self.own_or_named("username", USERNAME_KEY)?.or(self.metadata.get(USERNAME));
        let username = username.ok_or_else(|| missing("username", &format!("give it in the annotation {USERNAME}")))?;
        let password = self.own_or_named("password", PASSWORD_KEY)?;
        let password = password
            .ok_or_else(|| missing("password", &format!("name another key in the annotation {PASSWORD_KEY}")))?;
        Ok(EndpointParts { username: username.into(), password: password.into(), ..EndpointParts::default() })
    }

    fn uri(&self) -> Result<String, String> {
        match self.optional("uri")?.or(self.metadata.get(URI)) {
            Some(uri) => Ok(uri.into()),
            None => {
                self.service_binding_uri()?.ok_or_else(|| missing("uri", &format!("give it in the annotation {URI}")))
            }
        }
    }

    /// A cluster's `NAME-default-user` gives the AMQP address, and the management API has its usual port beside that.
    /// Other services' Secrets have a `host` too, and their passwords are not ours to send.
    fn service_binding_uri(&self) -> Result<Option<String>, String> {
        if self.optional("type")? != Some("rabbitmq") {
            return Ok(None);
        }
        let (scheme, port) = if self.optional("port")? == Some("5671") { ("https", 15671) } else { ("http", 15672) };
        Ok(self.optional("host")?.map(|host| format!("{scheme}://{host}:{port}")))
    }

    fn parts(&self) -> Result<EndpointParts, String> {
        Ok(EndpointParts {
            uri: self.uri()?.into(),
            server_name: self.optional("serverName")?.map(|name| name.trim().into()),
            amqp_uri: self.optional("amqpUri")?.map(Into::into),
            tls: TlsParts {
                ca: self.optional("ca.crt")?.map(Into::into),
                extends_system_roots: false,
                certificate: self.optional("tls.crt")?.map(Into::into),
                key: self.optional("tls.key")?.map(Into::into),
            },
            ..self.login()?
        })
    }
}

fn missing(key: &str, other_way: &str) -> String {
    format!("the key {key} is missing or empty; add it, or {other_way}")
}
