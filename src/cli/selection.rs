//! The flags that choose among parked messages.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use jiff::Timestamp;
use strum::{EnumMessage, IntoEnumIterator};

use crate::{
    api::DurationText,
    messages::{Reason, Selection},
};

/// A message must match every flag. A flag that is repeated matches any of its values.
#[derive(clap::Args)]
#[command(next_help_heading = "Which messages")]
pub struct SelectionFlags {
    /// At most this many, from the front of the queue
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    limit: Option<u64>,
    /// With this routing key, where * stands for one word and # for any number
    #[arg(long = "routing-key", value_name = "PATTERN")]
    routing_keys: Vec<String>,
    /// Parked for this reason
    #[arg(long = "reason", value_name = "REASON", value_delimiter = ',', value_parser = reason())]
    reasons: Vec<Reason>,
    /// With this message id
    #[arg(long = "message-id", value_name = "ID")]
    message_ids: Vec<String>,
    /// That first failed within this time, such as 2h, or after this moment, such as 2027-01-31T08:00:00Z
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
}

impl From<SelectionFlags> for Selection {
    fn from(SelectionFlags { limit, routing_keys, reasons, message_ids, since }: SelectionFlags) -> Self {
        Self { limit, routing_keys, reasons, message_ids, since, ..Self::default() }
    }
}

fn reason() -> impl TypedValueParser<Value = Reason> {
    let values = Reason::iter().map(|reason| {
        let value = PossibleValue::new(<&str>::from(reason)).help(reason.get_documentation());
        value.aliases((reason == Reason::DeliveryLimit).then_some("delivery-limit"))
    });
    PossibleValuesParser::new(values).try_map(|name| name.replace('-', "_").parse())
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    let moment = match DurationText::Text(text.into()).parse() {
        Ok(ago) => Ok(Timestamp::now() - std::time::Duration::from(ago)),
        Err(_) => text.parse(),
    };
    // The broker keeps whole seconds.
    moment
        .and_then(|moment: Timestamp| Timestamp::from_second(moment.as_second()))
        .map_err(|_| "write a duration such as 30m or 2d, or a time with its offset, such as 2027-01-31T08:00:00Z")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_without_an_offset_is_not_guessed() {
        assert_eq!(moment("2027-01-31T09:00:00.5+01:00"), Ok("2027-01-31T08:00:00Z".parse().unwrap()));
        assert!(moment("2027-01-31T08:00:00").is_err() && moment("90").is_err());
    }
}
