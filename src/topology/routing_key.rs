//! Sets of routing keys, as a binding or a topic pattern gives them.

use super::Binding;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Keys(Vec<Word>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Word {
    Literal(String),
    /// `*`
    One,
    /// `#`
    AnyNumber,
}

impl Keys {
    pub fn any() -> Self {
        Self(vec![Word::AnyNumber])
    }

    pub fn exactly(key: &str) -> Self {
        Self(words(key).map(|word| Word::Literal(word.into())).collect())
    }

    /// As a topic exchange reads it.
    pub fn pattern(pattern: &str) -> Self {
        let word = |word| match word {
            "*" => Word::One,
            "#" => Word::AnyNumber,
            _ => Word::Literal(word.into()),
        };
        Self(words(pattern).map(word).collect())
    }

    /// Exchanges of other types do not choose by the key.
    pub(super) fn taken_by(binding: &Binding, exchange_type: &str) -> Self {
        match exchange_type {
            "direct" => Self::exactly(&binding.routing_key),
            "topic" => Self::pattern(&binding.routing_key),
            _ => Self::any(),
        }
    }

    /// The key, if the set has only one.
    pub(super) fn literal(&self) -> Option<String> {
        let words = self.0.iter().map(|word| if let Word::Literal(text) = word { Some(text.as_str()) } else { None });
        Some(words.collect::<Option<Vec<_>>>()?.join("."))
    }

    /// A key or a pattern that overlaps this set starts with one of these texts, so the others need not be tried.
    pub(super) fn starts_of_overlaps(&self) -> Vec<String> {
        let (mut starts, mut fixed) = (Vec::new(), String::new());
        for word in &self.0 {
            let Word::Literal(text) = word else { break };
            starts.extend([format!("{fixed}*"), format!("{fixed}#")]);
            fixed.extend([text, "."]);
        }
        fixed.pop();
        starts.push(fixed);
        starts
    }

    pub fn matches(&self, key: &str) -> bool {
        self.overlap(&Self::exactly(key))
    }

    /// Whether some key is in both sets.
    pub fn overlap(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.0, &other.0);
        // `agree[i][j]`: some key matches both our words from `i` on and theirs from `j` on.
        let mut agree = vec![vec![false; theirs.len() + 2]; ours.len() + 2];
        for i in (0..=ours.len()).rev() {
            for j in (0..=theirs.len()).rev() {
                agree[i][j] = match (ours.get(i), theirs.get(j)) {
                    (None, None) => true,
                    // A `#` ends here, or takes in the other side's word.
                    (Some(Word::AnyNumber), _) | (_, Some(Word::AnyNumber)) => agree[i + 1][j] || agree[i][j + 1],
                    (None, _) | (_, None) => false,
                    (Some(Word::Literal(a)), Some(Word::Literal(b))) if a != b => false,
                    _ => agree[i + 1][j + 1],
                };
            }
        }
        agree[0][0]
    }
}

/// The empty key has no words.
fn words(key: &str) -> impl Iterator<Item = &str> {
    key.split('.').filter(move |_| !key.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_as_on_a_topic_exchange() {
        let matching = [("a.*", "a.b"), ("a.#", "a"), ("#", ""), ("", ""), ("#.c.#", "a.b.c"), ("a.*.c", "a..c")];
        for (pattern, key) in matching {
            assert!(Keys::pattern(pattern).matches(key), "{pattern} {key}");
        }
        let others = [("a.*", "a"), ("a.*", "a.b.c"), ("*", ""), ("a*", "ab"), ("a.b", "aXb"), ("", "a"), ("a", "#")];
        for (pattern, key) in others {
            assert!(!Keys::pattern(pattern).matches(key), "{pattern} {key}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seed::config(2_000))]

        #[test]
        fn no_overlap_is_missed_by_its_start(a in r"([ab*#]?\.){0,3}[ab*#]?", b in r"([ab*#]?\.){0,3}[ab*#]?") {
            let is_near = Keys::pattern(&a).starts_of_overlaps().iter().any(|start| b.starts_with(start));
            assert!(is_near || !Keys::pattern(&a).overlap(&Keys::pattern(&b)));
        }
    }

    #[test]
    fn two_patterns_overlap_if_one_key_matches_both() {
        let cases = [("a.*", "*.b", true), ("a.#", "#.b", true), ("a.#", "b.#", false), ("*.*", "#.a.b.c", false)];
        for (a, b, expected) in cases {
            let (a, b) = (Keys::pattern(a), Keys::pattern(b));
            assert_eq!((a.overlap(&b), b.overlap(&a)), (expected, expected), "{a:?} {b:?}");
        }
    }
}
