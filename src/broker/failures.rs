//! What a failed request means, and what to tell the user.

use std::{error::Error, iter};

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::StatusCode;
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    Endpoint,
    lists::{MAX_PARSED, ParseError},
    replies::MAX_UNPARSED,
};
use crate::api::{Problem, Reason, one_line};

#[derive(Clone, Debug, thiserror::Error)]
pub enum BrokerError {
    /// The management API itself said so, rather than whatever stands at a wrong URL.
    #[error(transparent)]
    NotFound(Problem),
    #[error("queue {0:?} holds a message")]
    NotEmpty(String),
    #[error(transparent)]
    Other(#[from] Problem),
}

impl From<BrokerError> for Problem {
    fn from(error: BrokerError) -> Self {
        match error {
            BrokerError::NotFound(problem) | BrokerError::Other(problem) => problem,
            BrokerError::NotEmpty(_) => Reason::BrokerError.because(error.to_string()),
        }
    }
}

/// The `reason` of the management API's own errors.
fn reason(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Explanation<'a> {
        #[serde(borrow)]
        reason: &'a RawValue,
    }
    let json = serde_json::from_slice::<Explanation>(body).ok()?.reason.get();
    Some(serde_json::from_str(json).unwrap_or_else(|_| json.into()))
}

/// Whether a 400 is about what we sent. The broker also answers 400 for a node that is down, a timeout, a limit or a
/// crash, in words of no fixed form, so only the refusals that it is known to make count.
fn blames_the_request(reason: &str) -> bool {
    const REFUSALS: [&str; 11] = [
        "Validation failed",
        "inequivalent arg",
        "invalid arg",
        "invalid property",
        "invalid exchange type",
        "unknown exchange type",
        "Invalid x-match",
        "The binding key must be",
        "Non empty binding",
        "Payload size limit",
        "Exceeded HTTP request body size limit",
    ];
    REFUSALS.iter().any(|words| reason.starts_with(words))
}

impl Endpoint {
    pub(super) fn refusal(&self, vhost: &str, action: &str, status: StatusCode, body: &[u8]) -> BrokerError {
        let said = reason(body).map(|reason| self.quote(&reason));
        let cause = said.clone().unwrap_or_else(|| status.to_string());
        let url = &self.url;
        let problem = match (status.as_u16(), &said) {
            (401 | 403, _) => Reason::Unauthorized.because(format!(
                "The broker at {url} would not let us {action} ({cause}). Check the username and password, and that \
                 the user has the tag policymaker and configure, write and read permission on vhost {vhost:?}."
            )),
            (404, Some(_)) => {
                return BrokerError::NotFound(Reason::BrokerError.because(format!("Could not {action}: {cause}.")));
            }
            (400, Some(said)) if blames_the_request(said) => {
                Reason::BrokerRefused.because(format!("The broker refused to {action}: {said}. Correct the spec."))
            }
            (502..=504, None) => Reason::BrokerUnreachable
                .because(format!("Could not {action}: {url} answered {status}. Check that the broker is running.")),
            (400, Some(_)) | (408 | 429 | 500.., _) => {
                Reason::BrokerError.because(format!("The broker failed to {action}: {cause}. See the broker's log."))
            }
            (300..400, _) => self.not_the_api(&format!("a redirect ({status}), which is never followed")),
            _ => self.not_the_api(&status.to_string()),
        };
        problem.into()
    }

    pub(super) fn out_of_room(&self, action: &str) -> Problem {
        Reason::BrokerError.because(format!(
            "Could not {action}: the replies under way came to more than {} MiB, and those from {} took the most. If \
             this lasts, check that it is RabbitMQ's management API, or split the vhost.",
            MAX_UNPARSED >> 20,
            self.url
        ))
    }

    /// The parser's own message is left out, as it can quote the body, which is anybody's text.
    pub(super) fn unparsable(&self, action: &str, error: ParseError) -> Problem {
        match error {
            ParseError::Malformed => self.not_the_api("something other than the expected JSON"),
            ParseError::TooLarge => Reason::BrokerError.because(format!(
                "Could not {action}: what {} listed would take more than {} MiB of memory. Check that it is \
                 RabbitMQ's management API, and move some queues and bindings to another vhost.",
                self.url,
                MAX_PARSED >> 20
            )),
        }
    }

    /// The server's words, short, and without our credentials should it echo them.
    pub(super) fn quote(&self, text: &str) -> String {
        let password = self.password.expose_secret();
        let token = BASE64_STANDARD.encode(format!("{}:{password}", self.username));
        let secrets = [token.as_str(), password].into_iter().filter(|secret| !secret.is_empty());
        let scrubbed = secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "***"));
        one_line(scrubbed.trim().trim_end_matches('.'), 300)
    }

    pub(super) fn not_the_api(&self, answer: &str) -> Problem {
        Reason::NotManagementApi.because(format!(
            "{} answered with {answer}. Set uri to the root of RabbitMQ's management UI, with its path prefix if it \
             has one, and without /api.",
            self.url
        ))
    }

    pub(super) fn unreachable(&self, action: &str, error: reqwest::Error) -> Problem {
        let root = iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
        let cause = match root {
            Some(root) if !error.is_timeout() => self.quote(&root.to_string()),
            _ => "no answer in time".into(),
        };
        let advice = if cause.contains("ertificate") {
            "Check ca.crt and serverName, and tls.crt if the broker wants a client certificate."
        } else {
            "Check that the broker is running, and that this is its management port."
        };
        Reason::BrokerUnreachable.because(format!("Could not {action} at {}: {cause}. {advice}", self.url))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::{api::odd, broker::EndpointParts};

    fn refusal(status: u16, reason: Value) -> Problem {
        let parts = EndpointParts { uri: "http://mq".into(), password: "hunter2".into(), ..EndpointParts::default() };
        let (status, body) = (StatusCode::from_u16(status).unwrap(), json!({"reason": reason}).to_string());
        Endpoint::new(parts).unwrap().refusal("/", "declare a queue", status, body.as_bytes()).into()
    }

    #[test]
    fn only_a_400_about_the_request_blames_the_spec() {
        let cases = [
            ("Validation failed\n\n[{<<\"max-lenght\">>,5}] are not recognised policy settings", Reason::BrokerRefused),
            ("invalid arg 'x-a' for queue 'timed out' in vhost '/'", Reason::BrokerRefused),
            ("Node rabbit@b could not be contacted", Reason::BrokerError),
            ("Request to node rabbit@a failed with {'EXIT',{noproc,{gen_server,call}}}", Reason::BrokerError),
            (
                "Could not declare queue 'invalid arg' because the metadata store operation timed out",
                Reason::BrokerError,
            ),
            ("541 INTERNAL_ERROR", Reason::BrokerError),
        ];
        for (said, reason) in cases {
            assert_eq!(refusal(400, said.into()).reason, reason, "{said}");
        }
    }

    proptest! {
        #![proptest_config(crate::seed::config(256))]

        #[test]
        fn any_error_becomes_one_short_line_without_the_password(status in 300..600u16, value in odd::value()) {
            let Problem { message, .. } = refusal(status, json!(["hunter2", value]));
            prop_assert!(message.len() < 700 && !message.contains(char::is_control) && !message.contains("hunter2"));
        }
    }
}
