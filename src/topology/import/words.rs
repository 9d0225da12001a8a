//! What a name says of its object. It decides only where the wiring could be read either way.

const WAITING: [&str; 9] = ["retry", "retries", "wait", "waiting", "delay", "delayed", "backoff", "requeue", "ttl"];
const DEAD: [&str; 11] =
    ["dlq", "dlx", "dl", "dead", "deadletter", "deadletters", "park", "parked", "parking", "parkinglot", "poison"];
/// Work queues have these too, as in `payment.failed`, so they count only after the name of another queue.
const FAILED: [&str; 5] = ["error", "errors", "failed", "failures", "skipped"];

/// How many words of a name speak of waiting, and how many of dead letters. Counts, so that `retry-service.wait` says
/// more than `retry-service`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Hints {
    pub waiting: usize,
    pub dead: usize,
}

impl Hints {
    pub fn of(name: &str) -> Self {
        let mut spaced = String::with_capacity(name.len());
        let mut after_lowercase = false;
        for c in name.chars() {
            if after_lowercase && c.is_ascii_uppercase() {
                spaced.push(' ');
            }
            after_lowercase = c.is_ascii_lowercase();
            spaced.push(if c.is_ascii_alphabetic() { c.to_ascii_lowercase() } else { ' ' });
        }
        let count = |words: &[&str]| spaced.split(' ').filter(|word| words.contains(word)).count();
        Self { waiting: count(&WAITING), dead: count(&DEAD) }
    }
}

/// `orders`, for a name such as `orders_error`.
pub(super) fn before_failure_word(name: &str) -> Option<&str> {
    let (stem, last) = name.rsplit_once(['.', '_', '-', ':'])?;
    FAILED.contains(&last.to_ascii_lowercase().as_str()).then_some(stem)
}
