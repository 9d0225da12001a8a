//! A fault in a spec, with the field that it is in.

use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {message}")]
pub struct FieldError {
    /// A path such as `spec.retry.delays[0]`.
    pub field: String,
    pub message: String,
}

pub(super) type Checked<T = ()> = Result<T, FieldError>;

impl FieldError {
    pub fn new(field: &str, message: impl Into<String>) -> Self {
        Self { field: field.into(), message: message.into() }
    }

    pub fn unless(holds: bool, field: &str, message: impl Into<String>) -> Checked {
        if holds { Ok(()) } else { Err(Self::new(field, message)) }
    }

    pub(super) fn unless_within(field: &str, value: i64, range: RangeInclusive<i64>) -> Checked {
        Self::unless(value >= *range.start(), field, format!("must be at least {}", range.start()))?;
        Self::unless(value <= *range.end(), field, format!("must be at most {}", range.end()))
    }
}
