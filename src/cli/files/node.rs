//! YAML as a tree that knows the line of each field, and becomes the JSON that kubectl would send.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

use crate::topology::FieldError;

/// What a key or a value counts for in `size`, beside its text.
const VALUE_BYTES: usize = 64;

pub struct Node {
    /// For a field, that of its key.
    pub line: u64,
    content: Content,
}

enum Content {
    Scalar(Value),
    List(Box<[Node]>),
    /// A key may be repeated.
    Map(Box<[(String, Node)]>),
}

impl Node {
    fn fields(&self) -> &[(String, Self)] {
        if let Content::Map(fields) = &self.content { fields } else { &[] }
    }

    fn items(&self) -> &[Self] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    /// Each string that is given for this key.
    pub fn texts<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.fields().iter().filter(move |(name, _)| name == key).filter_map(|(_, node)| match &node.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        })
    }

    /// Takes the items out of the lists under this key.
    pub fn take_items(&mut self, key: &str) -> Vec<Self> {
        let Content::Map(fields) = &mut self.content else { return Vec::new() };
        let lists = fields.iter_mut().filter_map(|(name, node)| match &mut node.content {
            Content::List(items) if name == key => Some(std::mem::take(items)),
            _ => None,
        });
        lists.flatten().collect()
    }

    /// Roughly its bytes in memory, with every alias written out.
    pub fn size(&self) -> usize {
        VALUE_BYTES
            + match &self.content {
                Content::Scalar(value) => value.as_str().map_or(0, str::len),
                Content::List(items) => items.iter().map(Self::size).sum(),
                Content::Map(fields) => fields.iter().map(|(key, node)| VALUE_BYTES + key.len() + node.size()).sum(),
            }
    }

    /// The line of a field such as `spec.retry.delays[0]`, or of the nearest one around it that was written.
    pub fn line_of(&self, field: &str) -> u64 {
        let item = || {
            let (index, rest) = field.strip_prefix('[')?.split_once(']')?;
            Some((self.items().get(index.parse::<usize>().ok()?)?, rest))
        };
        let name = field.strip_prefix('.').unwrap_or(field);
        let named = self.fields().iter().rev().filter_map(|(key, node)| Some((node, name.strip_prefix(key.as_str())?)));
        // A key may have dots in it, so the longest that fits is meant.
        let named = named.filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']));
        item().or_else(|| named.min_by_key(|(_, rest)| rest.len())).map_or(self.line, |(node, rest)| node.line_of(rest))
    }

    /// The field of an error is relative to this node.
    pub fn to_json(&self) -> Result<Value, FieldError> {
        self.json_under("").map_err(|error| FieldError { field: error.field.trim_start_matches('.').into(), ..error })
    }

    fn json_under(&self, own_key: &str) -> Result<Value, FieldError> {
        let inside = |step: String, error: FieldError| FieldError { field: step + &error.field, ..error };
        match &self.content {
            Content::Scalar(value) => Ok(value.clone()),
            Content::List(items) => (items.iter().enumerate())
                .map(|(i, item)| item.json_under("").map_err(|error| inside(format!("[{i}]"), error)))
                .collect(),
            Content::Map(fields) => {
                let mut map = Map::new();
                for (key, node) in fields {
                    let value = node.json_under(key).map_err(|error| inside(format!(".{key}"), error))?;
                    if map.insert(key.clone(), value).is_some() {
                        return Err(FieldError::new(
                            &format!(".{key}"),
                            "is given twice; remove one, or put --- between two resources",
                        ));
                    }
                }
                // The API server drops a field that was left blank, but keeps what its schema does not describe.
                map.retain(|_, value| !value.is_null() || own_key == "headers");
                Ok(map.into())
            }
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Spanned::deserialize(deserializer)
            .map(|spanned| Self { line: spanned.referenced.line(), content: spanned.value })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value")
    }

    fn visit_unit<E: Error>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Content, E> {
        Ok(Content::Scalar(flag.into()))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Content, E> {
        Ok(Content::Scalar(number.into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Content, E> {
        Ok(Content::Scalar(number.into()))
    }

    /// kubectl sends `3.0` and `1e6` as whole numbers.
    fn visit_f64<E: Error>(self, number: f64) -> Result<Content, E> {
        Ok(Content::Scalar(if number as i64 as f64 == number { (number as i64).into() } else { number.into() }))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Content, E> {
        Ok(Content::Scalar(text.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Content, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Content, A::Error> {
        let field = |(key, content): (Spanned<String>, _)| (key.value, Node { line: key.referenced.line(), content });
        let fields = std::iter::from_fn(|| fields.next_entry().transpose()).map(|entry| entry.map(field));
        fields.collect::<Result<_, _>>().map(Content::Map)
    }
}
