//! Odd JSON for the parsers' property tests.

use proptest::{collection, prelude::*, sample::Index};
use serde_json::{Value, json};

/// Any value. It may be nested deeper than serde_json parses, or be a long list.
pub fn value() -> impl Strategy<Value = Value> {
    const TEXT: &str = r#"[a-c\[\]{},:"\\~é\x00\n]{0,6}"#;
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        prop_oneof![Just(i64::MIN), -1..3i64, Just(i64::MAX)].prop_map(Value::from),
        Just(json!(u64::MAX)),
        Just(json!(0.5)),
        TEXT.prop_map(Value::from),
    ];
    let tree = scalar.prop_recursive(3, 12, 4, |inner| {
        prop_oneof![
            collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            collection::btree_map(TEXT, inner, 0..4).prop_map(Value::from_iter),
        ]
    });
    let nest = |value, level| if level % 2 == 0 { Value::from(vec![value]) } else { Value::from_iter([("a", value)]) };
    prop_oneof![
        20 => tree.clone(),
        10 => (tree, 10..200).prop_map(move |(value, depth)| (0..depth).fold(value, nest)),
        1 => Just(Value::from(vec![0; 40_000])),
    ]
}

/// `sound`, with an odd value in place of one of its own, at any level below the top.
pub fn variant_of(sound: Value) -> impl Strategy<Value = Value> {
    let places = pointers(&sound, "");
    (any::<Index>(), value()).prop_map(move |(place, odd)| {
        let mut variant = sound.clone();
        *variant.pointer_mut(place.get::<String>(&places)).unwrap() = odd;
        variant
    })
}

fn pointers(value: &Value, at: &str) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Array(items) => items.iter().enumerate().map(|(i, item)| (format!("{at}/{i}"), item)).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (format!("{at}/{key}"), item)).collect(),
        _ => Vec::new(),
    };
    children.into_iter().flat_map(|(at, child)| [pointers(child, &at), vec![at]].concat()).collect()
}
