//! Looking at somebody else's JSON before it is parsed.
//!
//! A limit on bytes is not enough: `{"a":1}` takes ninety times its length once parsed, and serde_json fails on
//! anything nested 128 deep.

use std::borrow::Cow;

use serde::Deserialize;

/// Deeper than any spec, and than any part of a broker's reply that we read.
const MAX_DEPTH: usize = 16;
/// serde_json parses the string under this key as JSON, which would get round both limits.
const RESERVED_KEY: &str = "$serde_json::private::RawValue";
/// A key or a value, with its slot in a list or a map.
const VALUE_BYTES: usize = 64;
/// The first node of a map.
const OBJECT_BYTES: usize = 640;
/// The outermost keys and values become the fields of a struct, which is far smaller than a map.
const STRUCT_BYTES: usize = 32 * VALUE_BYTES + 2 * OBJECT_BYTES;

/// Roughly how many bytes of memory `json` takes once it is parsed into a struct.
pub fn parsed_size(json: &str) -> usize {
    let overhead = punctuation(json).map(|(_, mark)| match mark {
        b'{' => OBJECT_BYTES + VALUE_BYTES,
        b'[' | b',' | b':' => VALUE_BYTES,
        _ => 0,
    });
    json.len() + overhead.sum::<usize>().saturating_sub(STRUCT_BYTES)
}

/// `json`, with null in place of each list and object that is not safe to parse.
pub fn pruned(json: &str) -> Cow<'_, str> {
    let (mut kept, mut copied_to, mut depth) = (String::new(), 0, 0usize);
    let mut cut_at_depth = None;
    for (at, mark) in punctuation(json) {
        match mark {
            b'{' | b'[' => {
                if cut_at_depth.is_none() && (depth == MAX_DEPTH || has_reserved_key(&json[at..])) {
                    kept.extend([&json[copied_to..at], "null"]);
                    (copied_to, cut_at_depth) = (json.len(), Some(depth));
                }
                depth += 1;
            }
            b'}' | b']' => {
                depth = depth.saturating_sub(1);
                if cut_at_depth == Some(depth) {
                    (copied_to, cut_at_depth) = (at + 1, None);
                }
            }
            _ => {}
        }
    }
    if kept.is_empty() { json.into() } else { (kept + &json[copied_to..]).into() }
}

fn has_reserved_key(json: &str) -> bool {
    let first_key = |rest| String::deserialize(&mut serde_json::Deserializer::from_str(rest)).ok();
    json.strip_prefix('{').and_then(first_key).is_some_and(|key| key == RESERVED_KEY)
}

/// The brackets, commas and colons that are outside strings, with their positions.
fn punctuation(json: &str) -> impl Iterator<Item = (usize, u8)> {
    let (mut in_string, mut is_escaped) = (false, false);
    json.bytes().enumerate().filter(move |&(_, byte)| {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' => is_escaped = true,
            b'"' => in_string = !in_string,
            b'{' | b'}' | b'[' | b']' | b',' | b':' => return !in_string,
            _ => {}
        }
        false
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::api::odd;

    fn cut(value: Value, levels: usize) -> Value {
        match value {
            Value::Array(_) | Value::Object(_) if levels == 0 => Value::Null,
            Value::Array(items) => items.into_iter().map(|item| cut(item, levels - 1)).collect(),
            Value::Object(map) => map.into_iter().map(|(key, item)| (key, cut(item, levels - 1))).collect(),
            scalar => scalar,
        }
    }

    proptest! {
        #![proptest_config(crate::seed::config(256))]

        #[test]
        fn only_what_is_too_deep_is_cut(value in odd::value()) {
            let parsed: Value = serde_json::from_str(&pruned(&value.to_string())).unwrap();
            prop_assert_eq!(parsed, cut(value, MAX_DEPTH));
        }

        #[test]
        fn punctuation_in_a_string_costs_only_its_bytes(text in r#"[\[\]{},:"\\é]{0,300}"#) {
            let json = Value::from(text).to_string();
            prop_assert_eq!(parsed_size(&json), json.len());
            prop_assert_eq!(pruned(&json), json.as_str());
        }
    }

    #[test]
    fn json_inside_a_string_stays_unparsed() {
        let hidden = r#"{"$serde_json::private::RawValue": "[1]"}"#;
        assert_eq!(serde_json::from_str::<Value>(hidden).unwrap()[0], 1, "serde_json no longer reserves this key");
        let escaped = hidden.replace('$', r"\u0024").replace('{', "{ ");
        assert_eq!(pruned(&format!("[{hidden},{escaped},{{}}]")), "[null,null,{}]");
    }

    #[test]
    fn many_small_values_count_for_what_they_grow_into() {
        let list = |item: &str| format!("[{}]", [item; 10_000].join(","));
        assert!(parsed_size(&list("0")) > 10_000 * size_of::<Value>());
        assert!(parsed_size(&list(r#"{"a":1}"#)) > 10_000 * 11 * size_of::<(String, Value)>());
    }
}
