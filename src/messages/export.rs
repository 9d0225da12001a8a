//! A message as data, with nothing left out.

use std::borrow::Cow;

use amq_protocol::types::AMQPValue;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    amqp::{Field, Message, Property, Table, text},
    history::History,
};

/// Tables and arrays below this depth are given as their bytes, as readers of JSON refuse deep nesting.
const MAX_DEPTH: usize = 32;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Export<'a> {
    pub id: Option<Cow<'a, str>>,
    pub routing_key: Cow<'a, str>,
    exchange: Cow<'a, str>,
    #[serde(flatten)]
    pub history: History,
    pub properties: Map<String, Value>,
    pub headers: Map<String, Value>,
    /// The AMQP type of each header, which JSON alone cannot tell.
    header_types: Map<String, Value>,
    /// Only if the fields above had to escape a byte that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    raw: Option<Raw>,
    pub body_encoding: &'static str,
    pub body: Cow<'a, str>,
}

/// The bytes on the wire, in base64.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Raw {
    routing_key: String,
    properties: String,
}

impl<'a> Export<'a> {
    pub fn new(message: &'a Message, history: History) -> Self {
        let (body_encoding, body) = match str::from_utf8(&message.body) {
            Ok(text) => ("utf8", text.into()),
            Err(_) => ("base64", BASE64_STANDARD.encode(&message.body).into()),
        };
        let mut decoder = Decoder::default();
        let routing_key = decoder.text(&message.routing_key);
        let properties = message.properties.iter().filter(|(property, _)| *property != Property::Headers);
        let properties = properties.map(|(property, value)| (property.to_string(), decoder.property(property, value)));
        let properties = properties.collect();
        let (header_types, headers) = decoder.table(message.properties.headers(), 0);
        Self {
            id: message.properties.get(Property::MessageId).map(text),
            routing_key,
            exchange: text(&message.exchange),
            history,
            properties,
            headers,
            header_types,
            raw: decoder.has_escaped.then(|| Raw {
                routing_key: BASE64_STANDARD.encode(&message.routing_key),
                properties: BASE64_STANDARD.encode(message.properties.encoded()),
            }),
            body_encoding,
            body,
        }
    }
}

#[derive(Default)]
struct Decoder {
    has_escaped: bool,
}

impl Decoder {
    fn text<'a>(&mut self, bytes: &'a [u8]) -> Cow<'a, str> {
        self.has_escaped |= str::from_utf8(bytes).is_err();
        text(bytes)
    }

    fn property(&mut self, property: Property, value: &[u8]) -> Value {
        match property.width() {
            Some(_) => value.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)).into(),
            None => self.text(value).into(),
        }
    }

    /// The types and the values.
    fn table(&mut self, table: Table, depth: usize) -> (Map<String, Value>, Map<String, Value>) {
        let entries = table.iter().map(|(name, field)| {
            let (name, (type_, value)) = (self.text(name).into_owned(), self.field(field, depth + 1));
            ((name.clone(), type_), (name, value))
        });
        entries.unzip()
    }

    /// Its type and its value.
    fn field(&mut self, field: Field, depth: usize) -> (Value, Value) {
        if let Some(table) = field.as_table().filter(|_| depth < MAX_DEPTH) {
            let (types, values) = self.table(table, depth);
            (types.into(), values.into())
        } else if let Some(items) = field.as_array().filter(|_| depth < MAX_DEPTH) {
            let (types, values): (Vec<_>, Vec<_>) = items.map(|item| self.field(item, depth + 1)).unzip();
            (types.into(), values.into())
        } else {
            let (type_, value) =
                scalar(field).unwrap_or_else(|| ("field-base64", json!(BASE64_STANDARD.encode(field.encoded()))));
            (type_.into(), value)
        }
    }
}

fn scalar(field: Field) -> Option<(&'static str, Value)> {
    let float = |number: f64| if number.is_finite() { json!(number) } else { json!(number.to_string()) };
    Some(match &field.as_scalar()? {
        AMQPValue::Void => ("void", Value::Null),
        AMQPValue::Boolean(flag) => ("bool", json!(flag)),
        AMQPValue::ShortShortInt(number) => ("int8", json!(number)),
        AMQPValue::ShortShortUInt(number) => ("uint8", json!(number)),
        AMQPValue::ShortInt(number) => ("int16", json!(number)),
        AMQPValue::ShortUInt(number) => ("uint16", json!(number)),
        AMQPValue::LongInt(number) => ("int32", json!(number)),
        AMQPValue::LongUInt(number) => ("uint32", json!(number)),
        AMQPValue::LongLongInt(number) => ("int64", json!(number)),
        AMQPValue::Timestamp(seconds) => ("timestamp", json!(seconds)),
        AMQPValue::Float(number) => ("float", float(f64::from(*number))),
        AMQPValue::Double(number) => ("double", float(*number)),
        AMQPValue::DecimalValue(decimal) => ("decimal", json!(format!("{}e-{}", decimal.value, decimal.scale))),
        AMQPValue::ShortString(text) => ("string", json!(text)),
        AMQPValue::LongString(text) => match str::from_utf8(text.as_bytes()) {
            Ok(text) => ("string", json!(text)),
            Err(_) => ("string-base64", json!(BASE64_STANDARD.encode(text.as_bytes()))),
        },
        AMQPValue::ByteArray(bytes) => ("bytes-base64", json!(BASE64_STANDARD.encode(bytes.as_slice()))),
        AMQPValue::FieldArray(_) | AMQPValue::FieldTable(_) => return None,
    })
}
