//! `secretRef`.

use std::collections::BTreeMap;

use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{Client, Resource};
use serde::{Deserialize, Deserializer};

use super::{Found, Grant, Kind, Reference, grant::Metadata, kubernetes};
use crate::{
    api::{Problem, Reason, only_keys},
    broker::{Endpoint, EndpointParts, TlsParts},
};

/// No other key is read.
const KEYS: [&str; 8] = ["uri", "username", "password", "serverName", "amqpUri", "ca.crt", "tls.crt", "tls.key"];
/// For each key but `ca.crt`, which may be a bundle of every public authority.
const MAX_VALUE: usize = 64 << 10;

pub(super) async fn fetch(client: &Client, reference: &Reference) -> Result<Found, Problem> {
    let secret = Keys::fetch(client, &reference.namespace, &reference.name).await?;
    let endpoint = secret.parts().and_then(Endpoint::new).map_err(|fault| secret.invalid(&fault));
    Ok(Found { grant: Grant::read(Kind::Secret, &secret.metadata.annotations), secrets: Vec::new(), endpoint })
}

/// A Secret's keys, as text. It is not `Debug`, so that it cannot be logged.
#[derive(Deserialize)]
pub(super) struct Keys {
    #[serde(skip)]
    shown: String,
    metadata: Metadata,
    #[serde(default, deserialize_with = "known_keys")]
    data: BTreeMap<String, ByteString>,
}

fn known_keys<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, ByteString>, D::Error> {
    let keys: BTreeMap<String, Option<ByteString>> = only_keys(from, &KEYS)?;
    Ok(keys.into_iter().filter_map(|(key, value)| Some((key, value?))).collect())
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

    fn required(&self, key: &str) -> Result<&str, String> {
        self.optional(key)?.ok_or_else(|| format!("the key {key} is missing or empty; add it"))
    }

    /// The username and the password.
    pub fn login(&self) -> Result<EndpointParts, String> {
        let (username, password) = (self.required("username")?.into(), self.required("password")?.into());
        Ok(EndpointParts { username, password, ..EndpointParts::default() })
    }

    fn parts(&self) -> Result<EndpointParts, String> {
        Ok(EndpointParts {
            uri: self.required("uri")?.into(),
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
