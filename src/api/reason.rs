//! The one list of reasons that conditions, events, metrics and the troubleshooting page share.

use strum::{Display, EnumIter, IntoStaticStr};

#[derive(Clone, Copy, Debug, Display, EnumIter, IntoStaticStr, PartialEq, Eq, Hash)]
pub enum Reason {
    Reconciled,
    Draining,
    Suspended,

    Progressing,
    SecretNotFound,
    ClusterNotReady,
    BrokerUnreachable,
    Unauthorized,
    VhostNotFound,
    ExchangeNotFound,
    BrokerError,
    DeadLettersHeld,
    QueueUnavailable,
    KubernetesError,
    Deleting,

    InvalidSpec,
    InvalidConnection,
    ReferenceDenied,
    NotManagementApi,
    BrokerUnsupported,
    BrokerRefused,
    OwnedByAnother,
    QueueConflict,
    ExchangeConflict,
    PolicyDisplaced,
    PolicyOverridden,
    MigrationUnfinished,

    Applied,
    Adopted,
    Upgraded,
    DriftRepaired,
    NeedsAttention,
    Drained,
    Deleted,
    Retained,
    Abandoned,
}

/// What a reason means for the conditions, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Fine,
    Unknown,
    /// It may pass by itself.
    Reconciling,
    /// A person must act.
    Stalled,
}

impl Reason {
    pub fn severity(self) -> Severity {
        use Reason::*;
        match self {
            Reconciled | Draining | Applied | Adopted | Upgraded | Drained | Deleted => Severity::Fine,
            Suspended => Severity::Unknown,
            Progressing | SecretNotFound | ClusterNotReady | BrokerUnreachable | Unauthorized | VhostNotFound
            | ExchangeNotFound | BrokerError | DeadLettersHeld | QueueUnavailable | KubernetesError | Deleting
            | DriftRepaired | NeedsAttention => Severity::Reconciling,
            InvalidSpec | InvalidConnection | ReferenceDenied | NotManagementApi | BrokerUnsupported
            | BrokerRefused | OwnedByAnother | QueueConflict | ExchangeConflict | PolicyDisplaced
            | PolicyOverridden | MigrationUnfinished | Retained | Abandoned => Severity::Stalled,
        }
    }

    pub fn because(self, message: impl AsRef<str>) -> Problem {
        Problem { reason: self, message: one_line(message.as_ref(), MAX_MESSAGE) }
    }
}

/// Room for several problems at once.
const MAX_MESSAGE: usize = 4_000;

/// A reason with its message, for a condition or an event. That of a failure names the object, the cause and the fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub reason: Reason,
    pub message: String,
}

impl Problem {
    /// All of them as one, the gravest first and under its reason.
    pub fn together(mut problems: Vec<Problem>) -> Option<Problem> {
        problems.sort_by_key(|problem| std::cmp::Reverse(problem.reason.severity()));
        let messages: Vec<&str> = problems.iter().map(|problem| problem.message.as_str()).collect();
        Some(problems.first()?.reason.because(messages.join(" ")))
    }
}

/// Text from elsewhere, cut to `limit` bytes and with nothing in it that a terminal would obey.
pub fn one_line(text: &str, limit: usize) -> String {
    let kept = &text[..text.floor_char_boundary(limit)];
    let line = kept.replace(char::is_control, " ");
    if kept.len() < text.len() { line + "…" } else { line }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_is_one_short_harmless_line() {
        assert_eq!(one_line("a\x1b[2J\nb", 100), "a [2J b");
        assert_eq!(one_line("ééé", 3), "é…");
    }

    #[test]
    fn the_troubleshooting_page_has_every_reason() {
        let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/troubleshooting.md")).unwrap();
        for reason in <Reason as strum::IntoEnumIterator>::iter() {
            assert!(page.contains(&format!("\n| `{reason}` |")), "{reason}");
        }
    }

    #[test]
    fn what_needs_a_person_comes_before_what_may_pass() {
        let problems = [
            Reason::ExchangeNotFound.because("A."),
            Reason::PolicyOverridden.because("B."),
            Reason::ExchangeConflict.because("C."),
            Reason::PolicyOverridden.because("D."),
        ];
        assert_eq!(Problem::together(problems.into()), Some(Reason::PolicyOverridden.because("B. C. D. A.")));
        assert_eq!(Problem::together(Vec::new()), None);
    }
}
