//! For `deserialize_with`, where one odd field must not spoil a whole object or list.

use std::{collections::BTreeMap, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor},
};
use serde_json::Value;

pub fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(from: D) -> Result<T, D::Error> {
    Ok(serde_json::from_value(Value::deserialize(from)?).unwrap_or_default())
}

/// The entries of a map that have one of these keys. The others take no memory, however many there are.
pub fn only_keys<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
    keys: &[&str],
) -> Result<BTreeMap<String, T>, D::Error> {
    struct Entries<'a, T>(&'a [&'a str], PhantomData<T>);

    impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<'_, T> {
        type Value = BTreeMap<String, T>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a map")
        }

        fn visit_map<M: MapAccess<'de>>(self, mut entries: M) -> Result<Self::Value, M::Error> {
            let mut kept = BTreeMap::new();
            while let Some(key) = entries.next_key::<String>()? {
                if self.0.contains(&key.as_str()) {
                    kept.insert(key, entries.next_value()?);
                } else {
                    entries.next_value::<IgnoredAny>()?;
                }
            }
            Ok(kept)
        }
    }

    from.deserialize_map(Entries(keys, PhantomData))
}
