//! A message's headers, decoded only as far as they are looked at.

use amq_protocol::types::{AMQPValue, parsing::parse_value};

/// Splits off a value that starts with its length in one byte, and returns it without that byte.
pub(super) fn take_short<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = *bytes.split_off_first()?;
    bytes.split_off(..length.into())
}

/// The same, for a length in four bytes.
pub(super) fn take_long<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_be_bytes(take_array(bytes)?);
    bytes.split_off(..length as usize)
}

pub(super) fn take_array<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// The value must have been read by `take_short`, or be known to have at most 255 bytes.
pub(super) fn put_short(out: &mut Vec<u8>, value: &[u8]) {
    out.push(value.len() as u8);
    out.extend_from_slice(value);
}

pub(super) fn put_long(out: &mut Vec<u8>, value: &[u8]) {
    out.extend((value.len() as u32).to_be_bytes());
    out.extend_from_slice(value);
}

/// Names and values, as they are on the wire.
#[derive(Clone, Copy, Default)]
pub struct Table<'a>(pub(super) &'a [u8]);

/// One value as it is on the wire, starting with the letter of its type.
#[derive(Clone, Copy)]
pub struct Field<'a>(&'a [u8]);

impl<'a> Table<'a> {
    pub fn iter(mut self) -> impl Iterator<Item = (&'a [u8], Field<'a>)> {
        std::iter::from_fn(move || self.take_entry())
    }

    pub fn get(self, name: &str) -> Option<Field<'a>> {
        self.iter().find(|(found, _)| *found == name.as_bytes()).map(|(_, value)| value)
    }

    /// The table without some of its entries. Whatever cannot be read is kept.
    pub(super) fn without(mut self, is_unwanted: impl Fn(&[u8]) -> bool) -> Vec<u8> {
        let mut kept = Vec::with_capacity(self.0.len());
        while let Some((name, value)) = self.take_entry() {
            if !is_unwanted(name) {
                put_short(&mut kept, name);
                kept.extend_from_slice(value.0);
            }
        }
        kept.extend_from_slice(self.0);
        kept
    }

    fn take_entry(&mut self) -> Option<(&'a [u8], Field<'a>)> {
        let mut rest = self.0;
        let entry = (take_short(&mut rest)?, Field::take(&mut rest)?);
        self.0 = rest;
        Some(entry)
    }
}

impl<'a> Field<'a> {
    fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (type_, mut value) = bytes.split_first()?;
        let length = match type_ {
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'u' | b'U' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            b'S' | b'x' | b'A' | b'F' => 4 + take_long(&mut value)?.len(),
            _ => return None,
        };
        bytes.split_off(..1 + length).map(Self)
    }

    /// A string, as it is on the wire.
    pub fn encode_string(value: &[u8]) -> Vec<u8> {
        let mut encoded = vec![b'S'];
        put_long(&mut encoded, value);
        encoded
    }

    pub fn encoded(self) -> &'a [u8] {
        self.0
    }

    fn contents(self, type_: u8) -> Option<&'a [u8]> {
        self.0.get(5..).filter(|_| self.0[0] == type_)
    }

    pub fn as_str(self) -> Option<&'a str> {
        str::from_utf8(self.as_bytes()?).ok()
    }

    /// A string, which need not be UTF-8.
    pub fn as_bytes(self) -> Option<&'a [u8]> {
        self.contents(b'S')
    }

    pub fn as_table(self) -> Option<Table<'a>> {
        self.contents(b'F').map(Table)
    }

    pub fn as_array(self) -> Option<impl Iterator<Item = Self>> {
        let mut rest = self.contents(b'A')?;
        Some(std::iter::from_fn(move || Self::take(&mut rest)))
    }

    /// `None` for a table or an array.
    pub fn as_scalar(self) -> Option<AMQPValue> {
        let is_nested = matches!(self.0[0], b'A' | b'F');
        if is_nested { None } else { parse_value(self.0).ok().map(|(_, value)| value) }
    }

    /// A timestamp, or an integer of any width that is not negative.
    pub fn as_u64(self) -> Option<u64> {
        match self.as_scalar()? {
            AMQPValue::ShortShortInt(number) => number.try_into().ok(),
            AMQPValue::ShortInt(number) => number.try_into().ok(),
            AMQPValue::LongInt(number) => number.try_into().ok(),
            AMQPValue::LongLongInt(number) => number.try_into().ok(),
            AMQPValue::ShortShortUInt(number) => Some(number.into()),
            AMQPValue::ShortUInt(number) => Some(number.into()),
            AMQPValue::LongUInt(number) => Some(number.into()),
            AMQPValue::Timestamp(seconds) => Some(seconds),
            _ => None,
        }
    }
}
