//! The broker's version, and what depends on it.

use std::fmt;

use crate::api::{Problem, Reason};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Version {
    /// Earlier brokers can take a retry for a dead-letter loop, and drop it.
    pub const OLDEST: Self = Self(3, 13, 3);
    /// From here on a quorum queue has a delivery limit even if nobody sets one.
    pub const DEFAULT_DELIVERY_LIMIT: Self = Self(4, 0, 0);
    /// From here on a classic queue has no mirrors, and the broker refuses their policy keys.
    pub const NO_MIRRORS: Self = Self(4, 0, 0);
    /// From here on the live list of queues names the operator policy of each.
    pub const LISTS_OPERATOR_POLICY: Self = Self(4, 2, 5);
    /// From here on `basic.nack` and a consumer timeout do not count against the delivery limit, a classic queue has no
    /// consumer timeout, and a quorum queue can delay a message that is put back.
    pub const UNCOUNTED_NACKS: Self = Self(4, 3, 0);
    /// From here on a nack that requeues can be slowed down. Earlier brokers refuse the keys.
    pub const DELAYED_RETRY: Self = Self(4, 3, 1);
    /// Without these the broker writes no `x-last-death-*` headers, or misjudges loops.
    pub const FEATURE_FLAGS: [&str; 2] = ["message_containers", "message_containers_deaths_v2"];
    /// From here on a broker cannot start without them.
    pub const FLAGS_REQUIRED: Self = Self(4, 3, 0);

    /// The first `x.y.z` in the text, as builds add prefixes and suffixes.
    pub fn parse(text: &str) -> Option<Self> {
        text.split(|c: char| !c.is_ascii_digit() && c != '.').find_map(|word| {
            let mut numbers = word.split('.').map(|number| number.parse().ok());
            Some(Self(numbers.next()??, numbers.next()??, numbers.next()??))
        })
    }

    /// The version in the text, if the ladder is safe on it.
    pub fn supported(text: &str) -> Result<Self, Problem> {
        Self::parse(text).filter(|version| *version >= Self::OLDEST).ok_or_else(|| {
            Reason::BrokerUnsupported.because(format!(
                "The broker is RabbitMQ {text}, which can drop a retried message. Upgrade it to {} or later.",
                Self::OLDEST
            ))
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.0, self.1, self.2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_version_in_any_build() {
        for text in ["4.1.0", "4.1.0-rc.2", "4.1.0+12.g1a2b3c", "vendor+rabbitmq.v4.1.0"] {
            assert_eq!(Version::supported(text), Ok(Version(4, 1, 0)), "{text}");
        }
    }

    #[test]
    fn an_old_broker_is_refused_by_its_version() {
        assert!(Version::supported("3.13.3").is_ok());
        for text in ["3.13.2", "3.9.29", "unknown"] {
            let problem = Version::supported(text).unwrap_err();
            assert_eq!(problem.reason, Reason::BrokerUnsupported);
            assert!(problem.message.contains(text) && problem.message.contains("3.13.3"), "{problem}");
        }
    }
}
