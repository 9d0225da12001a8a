//! From a spec to a `Topology`, which later stages can trust.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{
    FieldError, Names, Table,
    delays::{delays, duration},
    field_error::Checked,
    objects::MESSAGE_TTL,
};
use crate::api::{
    BindingSpec, ConnectionKind, ConnectionSpec, ExchangeType, HeaderMatch, Millis, QueueSpec, QueueType,
    RetryTopologySpec, Trigger, parsed_size, rules,
};

pub(super) const DEFAULT_DELIVERY_LIMIT: i64 = 20;
/// The broker takes 5,000 bytes for a whole binding.
const MAX_HEADER_BYTES: usize = 4_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Topology {
    pub vhost: String,
    pub names: Names,
    pub queue_type: QueueType,
    pub arguments: Table,
    /// The keys of the work queue's policy that come from the spec.
    pub settings: Table,
    /// Whether the delivery limit among them is the spec's own, and not the default.
    pub sets_delivery_limit: bool,
    pub dropped_keys: Vec<String>,
    pub delays: Vec<Millis>,
    pub trigger: Trigger,
    pub sources: Vec<Source>,
}

/// An exchange that feeds the topology.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub exchange: String,
    pub type_: Option<ExchangeType>,
    pub filter: Filter,
    pub keep_unroutable: bool,
    /// Whether it carries retries, rather than new messages.
    pub retries: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    Everything,
    Keys(Vec<String>),
    Headers(HeaderMatch, Table),
}

impl Filter {
    pub(super) fn suits(&self, type_: ExchangeType) -> bool {
        match self {
            Self::Everything => type_ == ExchangeType::Fanout,
            Self::Keys(_) => matches!(type_, ExchangeType::Direct | ExchangeType::Topic),
            Self::Headers(..) => type_ == ExchangeType::Headers,
        }
    }
}

/// `resource` is the name in the metadata.
pub fn validate(resource: &str, spec: &RetryTopologySpec) -> Checked<Topology> {
    size(spec)?;
    connection(&spec.connection)?;
    usable_name("spec.vhost", &spec.vhost, rules::MAX_NAME)?;
    let names = Names::of(resource, spec);
    let named_at = if spec.queue.name.is_some() { "spec.queue.name" } else { "metadata.name" };
    queue_name(named_at, &names.queue, rules::MAX_QUEUE_NAME)?;
    queue_name("spec.parking.name", &names.parked, rules::MAX_PARKING_NAME)?;
    FieldError::unless(names.parked != names.queue, "spec.parking.name", rules::SAME_QUEUE)?;
    let is_free = names.wait_rung(&names.parked).is_none();
    FieldError::unless(is_free, "spec.parking.name", "is the name of a wait queue; choose another name")?;

    let retry = &spec.retry;
    let may_bind = retry.trigger == Trigger::Republish || retry.bindings.is_empty();
    FieldError::unless(may_bind, "spec.retry.bindings", rules::RETRY_BINDINGS)?;
    let mut sources = Vec::new();
    add_sources(&mut sources, "spec.bindings", &spec.bindings, false, &names)?;
    add_sources(&mut sources, "spec.retry.bindings", &retry.bindings, true, &names)?;

    Ok(Topology {
        vhost: spec.vhost.clone(),
        queue_type: spec.queue.type_,
        arguments: arguments(&spec.queue)?,
        settings: settings(&spec.queue)?,
        sets_delivery_limit: spec.queue.delivery_limit.is_some(),
        dropped_keys: spec.queue.drop_policy_keys.clone(),
        delays: delays(retry)?,
        trigger: retry.trigger,
        names,
        sources,
    })
}

/// Refuses an edit that would strand messages.
pub fn check_unchanged(resource: &str, old: &RetryTopologySpec, new: &RetryTopologySpec) -> Checked {
    let (old_names, new_names) = (Names::of(resource, old), Names::of(resource, new));
    let fields = [
        ("vhost", old.vhost == new.vhost),
        ("queue.name", old_names.queue == new_names.queue),
        ("queue.type", old.queue.type_ == new.queue.type_),
        ("queue.arguments", old.queue.arguments == new.queue.arguments),
        ("parking.name", old_names.parked == new_names.parked),
    ];
    fields
        .into_iter()
        .try_for_each(|(field, same)| FieldError::unless(same, &format!("spec.{field}"), rules::is_immutable(field)))
}

fn size(spec: &RetryTopologySpec) -> Checked {
    if let Some(refusal) = spec.refusal {
        return Err(FieldError::new(refusal.field, refusal.message));
    }
    let json = serde_json::to_string(spec).unwrap_or_default();
    FieldError::unless(parsed_size(&json) <= rules::MAX_SPEC_SIZE, "spec", rules::SPEC_TOO_LARGE)
}

fn connection(spec: &ConnectionSpec) -> Checked {
    let (kind, reference) = spec.reference().map_err(|fault| FieldError::new("spec.connection", fault))?;
    let field = if kind == ConnectionKind::Secret { "secretRef" } else { "clusterRef" };
    object_name(&format!("spec.connection.{field}.name"), &reference.name, 253)?;
    let namespace = reference.namespace.as_ref();
    namespace.map_or(Ok(()), |namespace| object_name(&format!("spec.connection.{field}.namespace"), namespace, 63))
}

/// The name of something in Kubernetes.
pub fn object_name(field: &str, name: &str, limit: usize) -> Checked {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_label =
        |label: &str| label.starts_with(plain) && label.ends_with(plain) && label.chars().all(|c| plain(c) || c == '-');
    let message = format!("must be 1 to {limit} lowercase letters and digits, with '-' and '.' only between them");
    FieldError::unless(name.len() <= limit && name.split('.').all(is_label), field, message)
}

fn usable_name(field: &str, name: &str, limit: usize) -> Checked {
    FieldError::unless(!name.is_empty(), field, "must not be empty")?;
    FieldError::unless(name.len() <= limit, field, rules::too_long(limit))?;
    FieldError::unless(name != "." && name != ".." && !name.contains(char::is_control), field, rules::UNUSABLE_NAME)
}

fn queue_name(field: &str, name: &str, limit: usize) -> Checked {
    usable_name(field, name, limit)?;
    FieldError::unless(!name.starts_with("amq.") && !name.ends_with(".unroutable"), field, rules::RESERVED_NAME)
}

/// Other values would not read back from the broker as they were written.
fn scalars(field: &str, entries: &BTreeMap<String, Value>) -> Checked<Table> {
    for (key, value) in entries {
        let plain = value.is_string() || value.is_i64() || value.is_boolean();
        FieldError::unless(plain, &format!("{field}.{key}"), "must be a string, a whole number or a boolean")?;
        FieldError::unless((1..=rules::MAX_NAME).contains(&key.len()), field, "each name must be 1 to 255 bytes")?;
    }
    Ok(entries.clone().into())
}

fn arguments(queue: &QueueSpec) -> Checked<Table> {
    let field = |key: &str| format!("spec.queue.arguments.{key}");
    for (key, message) in rules::refused_arguments() {
        FieldError::unless(!queue.arguments.contains_key(&key), &field(&key), message)?;
    }
    if let Some(priority) = queue.arguments.get("x-max-priority") {
        FieldError::unless(queue.type_ == QueueType::Classic, &field("x-max-priority"), rules::QUORUM_PRIORITY)?;
        let in_range = priority.as_i64().is_some_and(|priority| (1..=255).contains(&priority));
        FieldError::unless(in_range, &field("x-max-priority"), "must be a number from 1 to 255")?;
    }
    let is_flag = queue.arguments.get("x-single-active-consumer").is_none_or(Value::is_boolean);
    FieldError::unless(is_flag, &field("x-single-active-consumer"), "must be true or false")?;
    scalars("spec.queue.arguments", &queue.arguments)
}

fn settings(queue: &QueueSpec) -> Checked<Table> {
    let field = |name: &str| format!("spec.queue.{name}");
    let mut table = extra_policy(queue)?;
    let delivery_limit = match queue.type_ {
        QueueType::Quorum => queue.delivery_limit.or(Some(DEFAULT_DELIVERY_LIMIT)),
        QueueType::Classic => {
            FieldError::unless(queue.delivery_limit.is_none(), &field("deliveryLimit"), rules::CLASSIC_DELIVERY_LIMIT)?;
            None
        }
    };
    for (name, key, value, range) in [
        ("deliveryLimit", "delivery-limit", delivery_limit, 0..=rules::MAX_DELIVERY_LIMIT),
        ("maxLength", "max-length", queue.max_length, 1..=i64::MAX),
        ("maxLengthBytes", "max-length-bytes", queue.max_length_bytes, 1..=i64::MAX),
    ] {
        if let Some(value) = value {
            FieldError::unless_within(&field(name), value, range)?;
            table = table.with(key, value);
        }
    }
    for (name, key, text) in [
        ("messageTtl", MESSAGE_TTL, &queue.message_ttl),
        ("consumerTimeout", "consumer-timeout", &queue.consumer_timeout),
    ] {
        if let Some(text) = text {
            table = table.with(key, duration(&field(name), text)?.0);
        }
    }
    Ok(table)
}

fn extra_policy(queue: &QueueSpec) -> Checked<Table> {
    for (field, count) in [("extraPolicy", queue.extra_policy.len()), ("dropPolicyKeys", queue.drop_policy_keys.len())]
    {
        let message = format!("at most {} keys are allowed", rules::MAX_POLICY_KEYS);
        FieldError::unless(count <= rules::MAX_POLICY_KEYS, &format!("spec.queue.{field}"), message)?;
    }
    for (key, value) in &queue.extra_policy {
        let field = format!("spec.queue.extraPolicy.{key}");
        if let Some((_, fix)) = rules::MANAGED_KEYS.iter().find(|(managed, _)| managed == key) {
            return Err(FieldError::new(&field, rules::managed_key(key, fix)));
        }
        let supported = !rules::unsupported_keys(queue.type_).contains(&key.as_str());
        FieldError::unless(supported, &field, rules::unsupported_key(key, queue.type_))?;
        FieldError::unless(value.is_string() || value.is_i64(), &field, "must be a string or a whole number")?;
    }
    Ok(queue.extra_policy.clone().into())
}

fn add_sources(sources: &mut Vec<Source>, field: &str, specs: &[BindingSpec], retries: bool, names: &Names) -> Checked {
    let count: usize = specs.iter().map(|spec| spec.routing_keys.as_ref().map_or(1, Vec::len)).sum();
    FieldError::unless(count <= rules::MAX_BINDINGS, field, rules::TOO_MANY_BINDINGS)?;
    for (i, spec) in specs.iter().enumerate() {
        let field = format!("{field}[{i}]");
        let exchange = format!("{field}.exchange");
        let limit = if spec.keep_unroutable { rules::MAX_UNROUTABLE_NAME } else { rules::MAX_NAME };
        usable_name(&exchange, &spec.exchange, limit)?;
        let message = "is one of this topology's own exchanges, which need no binding; remove it";
        FieldError::unless(!names.has_exchange(&spec.exchange), &exchange, message)?;
        let message = "the broker reserves 'amq.', so there can be no queue for this exchange; remove keepUnroutable";
        FieldError::unless(!(spec.keep_unroutable && spec.exchange.starts_with("amq.")), &exchange, message)?;
        let mut types = sources.iter().filter(|other| other.exchange == spec.exchange).filter_map(|other| other.type_);
        let agrees = types.all(|other| spec.type_.is_none_or(|type_| type_ == other));
        FieldError::unless(agrees, &format!("{field}.type"), "another binding gives this exchange another type")?;
        sources.push(Source {
            exchange: spec.exchange.clone(),
            type_: spec.type_,
            filter: filter(&field, spec)?,
            keep_unroutable: spec.keep_unroutable,
            retries,
        });
    }
    Ok(())
}

fn filter(field: &str, spec: &BindingSpec) -> Checked<Filter> {
    FieldError::unless(spec.match_.is_none() || spec.headers.is_some(), field, rules::MATCH_NEEDS_HEADERS)?;
    let filter = match (&spec.routing_keys, &spec.headers) {
        (Some(_), Some(_)) => return Err(FieldError::new(field, rules::KEYS_OR_HEADERS)),
        (None, None) => Filter::Everything,
        (Some(keys), None) => {
            FieldError::unless(!keys.is_empty(), &format!("{field}.routingKeys"), "must not be empty")?;
            for (i, key) in keys.iter().enumerate() {
                let field = format!("{field}.routingKeys[{i}]");
                FieldError::unless(key.len() <= rules::MAX_NAME, &field, "must be at most 255 bytes")?;
                FieldError::unless(!key.contains('~'), &field, rules::TILDE_IN_KEY)?;
            }
            Filter::Keys(keys.clone())
        }
        (None, Some(headers)) => {
            let field = format!("{field}.headers");
            FieldError::unless(!headers.is_empty(), &field, "must not be empty")?;
            FieldError::unless(!headers.contains_key("x-match"), &field, "set match: all or any in place of x-match")?;
            let fits = serde_json::json!(headers).to_string().len() <= MAX_HEADER_BYTES;
            FieldError::unless(fits, &field, format!("must be at most {MAX_HEADER_BYTES} bytes as JSON"))?;
            Filter::Headers(spec.match_.unwrap_or_default(), scalars(&field, headers)?)
        }
    };
    FieldError::unless(spec.type_.is_none_or(|type_| filter.suits(type_)), field, rules::BINDING_FILTER)?;
    Ok(filter)
}
