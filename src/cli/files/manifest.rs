//! One RetryTopology from a file.

use anyhow::{Result, anyhow};
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use super::node::Node;
use crate::{
    api::{RetryTopology, RetryTopologySpec, pruned},
    topology::{FieldError, Topology, object_name, validate},
};

pub struct Manifest {
    pub name: String,
    pub namespace: Option<String>,
    pub spec: RetryTopologySpec,
    pub topology: Topology,
    file: String,
    written: Node,
}

#[derive(Deserialize)]
struct Written {
    metadata: ObjectMeta,
    spec: RetryTopologySpec,
}

impl Manifest {
    /// Either field is enough, so that a slip in the other is refused rather than skipped.
    pub(super) fn is_one(object: &Node) -> bool {
        object.texts("kind").any(|kind| kind == RetryTopology::kind(&()))
            || object.texts("apiVersion").any(|version| version.split('/').next() == Some(&RetryTopology::group(&())))
    }

    pub(super) fn read(file: &str, written: Node) -> Result<Self> {
        let (Written { metadata, spec }, topology) =
            written.to_json().and_then(check).map_err(|error| refusal(file, &written, &error))?;
        let name = metadata.name.unwrap_or_default();
        Ok(Self { name, namespace: metadata.namespace, spec, topology, file: file.into(), written })
    }

    pub fn place(&self, field: &str) -> String {
        format!("{}:{}", self.file, self.written.line_of(field))
    }

    pub fn refusal(&self, error: &FieldError) -> anyhow::Error {
        refusal(&self.file, &self.written, error)
    }
}

fn refusal(file: &str, written: &Node, error: &FieldError) -> anyhow::Error {
    anyhow!("{file}:{}: {error}", written.line_of(&error.field))
}

fn check(value: Value) -> Result<(Written, Topology), FieldError> {
    // As the operator would see it.
    let mut value: Value = serde_json::from_str(&pruned(&value.to_string())).unwrap_or_default();
    let mut take = |field: &str| value.as_object_mut().and_then(|object| object.remove(field)).unwrap_or_default();
    let (version, kind, _) = (take("apiVersion"), take("kind"), take("status"));
    for (field, written, ours) in
        [("apiVersion", version, RetryTopology::api_version(&())), ("kind", kind, RetryTopology::kind(&()))]
    {
        FieldError::unless(written == *ours, field, format!("must be {ours}"))?;
    }
    for field in ["metadata", "spec"] {
        FieldError::unless(value.get(field).is_some(), field, "is required")?;
    }
    let mut unknown = None;
    let mut note_unknown = |path: serde_ignored::Path| _ = unknown.get_or_insert_with(|| field(&path));
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(value, &mut note_unknown));
    // A misspelt field comes first, as it is often why another is missing.
    if let Some(field) = unknown {
        return Err(FieldError::new(&field, "is not a known field; `kubectl explain rt --recursive` lists them"));
    }
    let written: Written =
        parsed.map_err(|error| FieldError::new(&error.path().to_string(), error.inner().to_string()))?;
    let name = written.metadata.name.as_deref().unwrap_or_default();
    object_name("metadata.name", name, 253)?;
    written.metadata.namespace.iter().try_for_each(|namespace| object_name("metadata.namespace", namespace, 63))?;
    labels(&written.metadata)?;
    let topology = validate(name, &written.spec)?;
    Ok((written, topology))
}

fn labels(metadata: &ObjectMeta) -> Result<(), FieldError> {
    const WORD: &str = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
    let is_word = |text: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric();
        text.len() <= 63
            && text.starts_with(is_plain)
            && text.ends_with(is_plain)
            && text.chars().all(|c| is_plain(c) || "-_.".contains(c))
    };
    let key = |field: &str, key: &str| {
        let (prefix, name) = key.split_once('/').map_or((None, key), |(prefix, name)| (Some(prefix), name));
        let is_valid = is_word(name) && prefix.is_none_or(|prefix| object_name(field, prefix, 253).is_ok());
        FieldError::unless(is_valid, field, format!("the key {key:?} must be {WORD}, after an optional domain and '/'"))
    };
    for (name, value) in metadata.labels.iter().flatten() {
        key("metadata.labels", name)?;
        FieldError::unless(value.is_empty() || is_word(value), "metadata.labels", format!("{value:?} must be {WORD}"))?;
    }
    metadata
        .annotations
        .iter()
        .flatten()
        .try_for_each(|(name, _)| key("metadata.annotations", &name.to_ascii_lowercase()))
}

fn field(path: &serde_ignored::Path) -> String {
    use serde_ignored::Path::*;
    match path {
        Root => String::new(),
        Seq { parent, index } => format!("{}[{index}]", field(parent)),
        Map { parent: Root, key } => key.clone(),
        Map { parent, key } => format!("{}.{key}", field(parent)),
        Some { parent } | NewtypeStruct { parent } | NewtypeVariant { parent } => field(parent),
    }
}
