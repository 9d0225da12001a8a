//! From bindings on the broker to entries of `bindings` or `retry.bindings`.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Draft;
use crate::{
    api::{BindingSpec, ExchangeType, HeaderMatch, rules},
    topology::{Binding, Exchange, Snapshot},
};

/// For one list, as JSON. `kubectl apply` keeps a copy of the resource in an annotation, which has 256 KiB.
const MAX_BYTES: usize = 48 << 10;

/// The entries, and a note for what they leave out.
pub(super) fn express<'a>(
    draft: &Draft,
    snapshot: &Snapshot,
    bindings: impl Iterator<Item = &'a Binding>,
) -> (Vec<BindingSpec>, Vec<String>) {
    let (mut singles, mut notes, mut bytes, mut excess) = (Vec::new(), Vec::new(), 0, 0);
    for binding in bindings {
        let checked = entry(binding, snapshot).and_then(|entry| {
            let alone = draft.with(|spec| spec.bindings = vec![entry.clone()]);
            alone.map(|_| entry).map_err(|error| format!("a spec cannot hold it ({})", error.message))
        });
        match checked {
            Err(why) => notes.push(format!("The binding {binding} stays on the broker, but not in the spec: {why}.")),
            Ok(entry) if singles.contains(&entry) => {}
            Ok(entry) => {
                bytes += serde_json::json!(entry).to_string().len();
                if singles.len() < rules::MAX_BINDINGS && bytes <= MAX_BYTES {
                    singles.push(entry)
                } else {
                    excess += 1
                }
            }
        }
    }
    if excess > 0 {
        notes.push(format!("A spec has no room for {excess} more of its bindings. They stay on the broker."));
    }
    (merged(singles), notes)
}

/// One entry for all the keys of an exchange.
fn merged(singles: Vec<BindingSpec>) -> Vec<BindingSpec> {
    let mut entries: Vec<BindingSpec> = Vec::new();
    for single in singles {
        let same_exchange = entries.iter_mut().filter(|entry| entry.exchange == single.exchange);
        match (same_exchange.filter_map(|entry| entry.routing_keys.as_mut()).next(), &single.routing_keys) {
            (Some(keys), Some(more)) => keys.extend_from_slice(more),
            _ => entries.push(single),
        }
    }
    entries
}

fn entry(binding: &Binding, snapshot: &Snapshot) -> Result<BindingSpec, String> {
    let type_ = snapshot.exchange(&binding.source).and_then(|state| plain_type(&state.exchange));
    let entry = BindingSpec { exchange: binding.source.clone(), type_, ..BindingSpec::default() };
    // A file need not declare the exchange. The type is then empty, and the binding's own form has to tell.
    match snapshot.routing_type(&binding.source) {
        "fanout" => Ok(entry),
        "headers" => by_headers(binding, entry),
        "" if binding.matches_headers() => by_headers(binding, entry),
        "direct" | "topic" | "" => Ok(BindingSpec { routing_keys: Some(vec![binding.routing_key.clone()]), ..entry }),
        other => Err(format!("on an exchange of type {other:?}, a second binding can change the queue's share")),
    }
}

/// The type, if the operator would create the exchange just as it is.
fn plain_type(exchange: &Exchange) -> Option<ExchangeType> {
    let type_ = serde_json::from_value(exchange.type_.as_str().into()).ok()?;
    (*exchange == Exchange::shared(&exchange.name, type_) && !exchange.name.starts_with("amq.")).then_some(type_)
}

fn by_headers(binding: &Binding, entry: BindingSpec) -> Result<BindingSpec, String> {
    let mode = binding.arguments.text("x-match").unwrap_or("all");
    let counts = |name: &str| name != "x-match" && (mode.ends_with("-with-x") || !name.starts_with("x-"));
    let headers: BTreeMap<String, Value> =
        binding.arguments.iter().filter(|(name, _)| counts(name)).map(|(name, it)| (name.into(), it.clone())).collect();
    if headers.is_empty() {
        return Err("it names no header that the broker looks at".into());
    }
    Ok(BindingSpec { headers: Some(headers), match_: mode.starts_with("any").then_some(HeaderMatch::Any), ..entry })
}
