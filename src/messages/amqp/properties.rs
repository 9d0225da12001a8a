//! A message's properties, kept as the bytes that the broker sent.

use strum::IntoEnumIterator;

use super::table::{Table, put_long, put_short, take_array, take_long, take_short};

/// In their order on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::Display)]
#[strum(serialize_all = "camelCase")]
pub enum Property {
    ContentType,
    ContentEncoding,
    Headers,
    DeliveryMode,
    Priority,
    CorrelationId,
    ReplyTo,
    Expiration,
    MessageId,
    Timestamp,
    Type,
    UserId,
    AppId,
    ClusterId,
}

impl Property {
    fn flag(self) -> u16 {
        0x8000 >> self as u16
    }

    /// The width of a property that is a number.
    pub fn width(self) -> Option<usize> {
        match self {
            Self::DeliveryMode | Self::Priority => Some(1),
            Self::Timestamp => Some(8),
            _ => None,
        }
    }
}

/// Two bytes of flags that say which properties are set, then the value of each.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Properties(Vec<u8>);

impl Default for Properties {
    fn default() -> Self {
        Self(vec![0, 0])
    }
}

impl Properties {
    /// `None` unless every property that the flags announce is there.
    pub(super) fn parse(bytes: &[u8]) -> Option<Self> {
        let flags = u16::from_be_bytes(*bytes.first_chunk()?);
        Some(Self(bytes.into())).filter(|properties| properties.iter().count() == flags.count_ones() as usize)
    }

    pub fn encoded(&self) -> &[u8] {
        &self.0
    }

    /// Those that are set. Strings and the headers come without their lengths.
    pub fn iter(&self) -> impl Iterator<Item = (Property, &[u8])> {
        let mut rest = self.0.as_slice();
        let flags = take_array(&mut rest).map_or(0, u16::from_be_bytes);
        Property::iter().filter(move |property| flags & property.flag() != 0).map_while(move |property| {
            let value = match property.width() {
                Some(width) => rest.split_off(..width),
                None if property == Property::Headers => take_long(&mut rest),
                None => take_short(&mut rest),
            };
            Some((property, value?))
        })
    }

    pub fn get(&self, wanted: Property) -> Option<&[u8]> {
        self.iter().find(|(property, _)| *property == wanted).map(|(_, value)| value)
    }

    pub fn headers(&self) -> Table<'_> {
        Table(self.get(Property::Headers).unwrap_or_default())
    }

    pub fn without(&self, property: Property) -> Self {
        Self::encode(self.iter().filter(|(own, _)| *own != property))
    }

    pub fn without_headers(&self, is_unwanted: impl Fn(&[u8]) -> bool) -> Self {
        if self.get(Property::Headers).is_none() {
            return self.clone();
        }
        self.with_headers(&self.headers().without(is_unwanted))
    }

    /// Sets a header to a value that is encoded already.
    pub fn with_header(&self, name: &'static str, value: &[u8]) -> Self {
        let mut headers = Vec::new();
        put_short(&mut headers, name.as_bytes());
        headers.extend_from_slice(value);
        headers.extend(self.headers().without(|other| other == name.as_bytes()));
        self.with_headers(&headers)
    }

    fn with_headers(&self, headers: &[u8]) -> Self {
        let mut all: Vec<_> = self.iter().filter(|(property, _)| *property != Property::Headers).collect();
        all.push((Property::Headers, headers));
        all.sort_by_key(|(property, _)| *property as u8);
        Self::encode(all)
    }

    fn encode<'a>(properties: impl IntoIterator<Item = (Property, &'a [u8])>) -> Self {
        let (mut flags, mut out) = (0, vec![0, 0]);
        for (property, value) in properties {
            flags |= property.flag();
            match property.width() {
                Some(_) => out.extend_from_slice(value),
                None if property == Property::Headers => put_long(&mut out, value),
                None => put_short(&mut out, value),
            }
        }
        out[..2].copy_from_slice(&flags.to_be_bytes());
        Self(out)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{super::table::Field, *};

    proptest! {
        #![proptest_config(crate::seed::config(256))]

        #[test]
        fn a_header_comes_and_goes_and_leaves_every_other_byte(
            headers in prop::collection::vec(prop::sample::select(b"\0\x01\x02\xffAFSVtl".to_vec()), 0..40),
            id in prop::collection::vec(any::<u8>(), 0..=255),
        ) {
            let original = Properties::encode([(Property::Headers, &*headers), (Property::CorrelationId, &*id)]);
            prop_assert_eq!(Properties::parse(original.encoded()), Some(original.clone()));

            let changed = original.with_header("added", &Field::encode_string(b"value"));
            prop_assert_eq!(changed.headers().get("added").and_then(Field::as_str), Some("value"));
            prop_assert_eq!(changed.without_headers(|name| name == b"added"), original);
        }
    }

    #[test]
    fn properties_that_are_cut_short_are_refused() {
        let whole = Properties::encode([(Property::Priority, &[9][..]), (Property::MessageId, b"id")]);
        assert!((0..whole.0.len()).all(|length| Properties::parse(&whole.0[..length]).is_none()));
    }
}
