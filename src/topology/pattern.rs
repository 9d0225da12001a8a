//! Trying a policy's pattern on a queue's name, in a bounded number of steps.
//!
//! Anybody who may write a policy chooses the pattern. A regex engine can take megabytes to compile a short one, and
//! seconds to run it, and none has a limit that covers both. Names are short, so this compiles nothing: it walks the
//! parsed pattern, and keeps the set of positions in the name that a match can have reached.

use std::{
    collections::{BTreeSet, HashMap},
    iter,
};

use fancy_regex::{Assertion, Expr, LookAround};
use regex_syntax::{
    ParserBuilder,
    hir::{Class, HirKind},
};

type Positions = BTreeSet<usize>;

/// PCRE, matched byte by byte as the broker does.
#[derive(Debug)]
pub(super) struct Pattern {
    root: Expr,
    /// The bytes in each character class, by its text and whether case is ignored.
    classes: HashMap<(String, bool), Vec<(u8, u8)>>,
}

impl Pattern {
    /// `None` for syntax that is not understood here.
    pub fn parse(text: &str) -> Option<Self> {
        // No flags, so without Unicode.
        let root = Expr::parse_tree_with_flags(text, 0).ok()?.expr;
        let (mut classes, mut unvisited) = (HashMap::new(), vec![&root]);
        while let Some(expr) = unvisited.pop() {
            if let Expr::Delegate { inner, casei } = expr {
                classes.insert((inner.clone(), *casei), byte_ranges(inner, *casei)?);
            }
            unvisited.extend(expr.children_iter());
        }
        Some(Self { root, classes })
    }

    /// `None` if it cannot be told, or not within `steps`, which it uses up.
    pub fn matches(&self, name: &str, steps: &mut usize) -> Option<bool> {
        let mut search = Search { pattern: self, name: name.as_bytes(), steps, has_guessed: false };
        let is_anchored =
            matches!(&self.root, Expr::Concat(parts) if parts[0] == Expr::Assertion(Assertion::StartText));
        let starts = (0..=if is_anchored { 0 } else { name.len() }).collect();
        let is_found = !search.ends(&self.root, starts)?.is_empty();
        (!is_found || !search.has_guessed).then_some(is_found)
    }
}

fn byte_ranges(class: &str, ignores_case: bool) -> Option<Vec<(u8, u8)>> {
    let mut parser = ParserBuilder::new().unicode(false).utf8(false).case_insensitive(ignores_case).build();
    match parser.parse(class).ok()?.kind() {
        HirKind::Class(Class::Bytes(class)) => Some(class.iter().map(|range| (range.start(), range.end())).collect()),
        HirKind::Literal(literal) if literal.0.len() == 1 => Some(vec![(literal.0[0], literal.0[0])]),
        _ => None,
    }
}

struct Search<'a> {
    pattern: &'a Pattern,
    name: &'a [u8],
    steps: &'a mut usize,
    /// Whether some part was taken to match more than it may. A failure to match is then still certain.
    has_guessed: bool,
}

impl Search<'_> {
    /// Where a match of `expr` can end, if it begins at any of `starts`.
    fn ends(&mut self, expr: &Expr, starts: Positions) -> Option<Positions> {
        *self.steps = self.steps.checked_sub(1 + starts.len())?;
        let Some(&first) = starts.first() else { return Some(starts) };
        let name = self.name;
        let over_byte = |fits: &dyn Fn(u8) -> bool| {
            starts.iter().filter(|&&at| name.get(at).is_some_and(|&byte| fits(byte))).map(|at| at + 1).collect()
        };
        Some(match expr {
            Expr::Empty | Expr::KeepOut => starts,
            Expr::Any { newline, .. } => over_byte(&|byte| *newline || byte != b'\n'),
            Expr::Delegate { inner, casei } => {
                let ranges = &self.pattern.classes[&(inner.clone(), *casei)];
                over_byte(&|byte| ranges.iter().any(|(low, high)| (low..=high).contains(&&byte)))
            }
            Expr::Literal { val, casei } => {
                let is_same =
                    |part: &[u8]| part == val.as_bytes() || (*casei && part.eq_ignore_ascii_case(val.as_bytes()));
                let fits = |at: &usize| name.get(*at..at + val.len()).is_some_and(is_same);
                starts.into_iter().filter(fits).map(|at| at + val.len()).collect()
            }
            Expr::Assertion(assertion) => self.filter(starts, |search, at| search.holds(assertion, at))?,
            Expr::Group(inner) => self.ends(inner, starts)?,
            Expr::Concat(parts) => self.sequence(parts, starts)?,
            Expr::Alt(choices) => choices.iter().try_fold(Positions::new(), |mut reached, choice| {
                reached.extend(self.ends(choice, starts.clone())?);
                Some(reached)
            })?,
            // The broker repeats only the last byte of a longer character.
            Expr::Repeat { child, .. } if matches!(&**child, Expr::Literal { val, .. } if !val.is_ascii()) => {
                return None;
            }
            Expr::Repeat { child, lo, hi, .. } => self.repeat(child, *lo, *hi, starts)?,
            Expr::LookAround(inner, kind) => self.filter(starts, |search, at| search.looks(inner, *kind, at))?,
            // What these match depends on the way that the match took, which is not kept.
            Expr::AtomicGroup(inner) => {
                self.has_guessed = true;
                self.ends(inner, starts)?
            }
            Expr::Backref { .. } | Expr::SubroutineCall(_) => {
                self.has_guessed = true;
                *self.steps = self.steps.checked_sub(name.len())?;
                (first..=name.len()).collect()
            }
            _ => return None,
        })
    }

    fn sequence<'e>(&mut self, parts: impl IntoIterator<Item = &'e Expr>, mut reached: Positions) -> Option<Positions> {
        for part in parts {
            reached = self.ends(part, reached)?;
            if reached.is_empty() {
                break;
            }
        }
        Some(reached)
    }

    fn filter(&mut self, starts: Positions, test: impl Fn(&mut Self, usize) -> Option<bool>) -> Option<Positions> {
        let mut passed = Positions::new();
        for at in starts {
            passed.extend(test(self, at)?.then_some(at));
        }
        Some(passed)
    }

    fn repeat(&mut self, child: &Expr, min: usize, max: usize, starts: Positions) -> Option<Positions> {
        let mut reached = self.sequence(iter::repeat_n(child, min), starts)?;
        let mut newest = reached.clone();
        for _ in min..max {
            newest = self.ends(child, newest)?;
            newest.retain(|at| reached.insert(*at));
            if newest.is_empty() {
                break;
            }
        }
        Some(reached)
    }

    fn looks(&mut self, inner: &Expr, kind: LookAround, at: usize) -> Option<bool> {
        let had_guessed = std::mem::take(&mut self.has_guessed);
        let is_found = match kind {
            LookAround::LookAhead | LookAround::LookAheadNeg => !self.ends(inner, [at].into())?.is_empty(),
            LookAround::LookBehind | LookAround::LookBehindNeg => self.ends(inner, (0..=at).collect())?.contains(&at),
        };
        let is_unsure = is_found && self.has_guessed;
        self.has_guessed = had_guessed || is_unsure;
        Some(is_unsure || is_found == matches!(kind, LookAround::LookAhead | LookAround::LookBehind))
    }

    /// Our names hold no line break, so a line is the whole name.
    fn holds(&self, assertion: &Assertion, at: usize) -> Option<bool> {
        let is_word = |at: usize| self.name.get(at).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        let is_boundary = is_word(at) != at.checked_sub(1).is_some_and(is_word);
        match assertion {
            Assertion::StartText | Assertion::StartLine { .. } => Some(at == 0),
            Assertion::EndText | Assertion::EndLine { .. } | Assertion::EndTextIgnoreTrailingNewlines { .. } => {
                Some(at == self.name.len())
            }
            Assertion::WordBoundary => Some(is_boundary),
            Assertion::NotWordBoundary => Some(!is_boundary),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn matches(pattern: &str, name: &str) -> Option<bool> {
        Pattern::parse(pattern)?.matches(name, &mut 100_000)
    }

    #[test]
    fn the_patterns_that_people_write_are_decided() {
        let cases = [
            ("", "orders", true),
            (r"^(?!amq\.).*", "orders", true),
            (r"^(?!amq\.).*", "amq.gen-1", false),
            (r"^team7\.\w{1,200}$", "team7.orders", true),
            (r"^team7\.\w{1,200}$", "team7.orders.parked", false),
            (r"(?<!\.parked)$", "orders.parked", false),
            (r"(?i)^ORDERS[[:punct:]][a-z]+", "orders.Wait", true),
            (r"^other\.(\w+)\1", "orders", false),
            (r"^(?:(?=\w)\w+)+!", &"a".repeat(100), false),
            // The broker sees two bytes in this letter.
            (r"^.$", "é", false),
            (r"^é\W*$", "éé", true),
        ];
        for (pattern, name, expected) in cases {
            assert_eq!(matches(pattern, name), Some(expected), "{pattern} on {name}");
        }
    }

    #[test]
    fn what_cannot_be_told_is_not_guessed() {
        for pattern in [r"^(o)\1", r"^(?!(o)\1)", r"^\w++s", r"(*UTF8)^o", "(((a?){999}){999}){999}"] {
            assert_eq!(matches(pattern, "orders"), None, "{pattern}");
        }
    }

    fn pattern() -> impl Strategy<Value = String> {
        let atoms =
            ["a", "b", r"\.", ".", "[ab]", "[^a]", r"\w", "(?i:B)", "^", "$", r"\b", "(?<=a)", "(?<!b)", r"(.)\1"];
        let forms = ["XY", "(?:X|Y)", "(?:aX)*", "(?:X.)+?", "(?:X.)?Y", "(?:.X){2,3}", "(?=X)Y", "(?!X)Y", "(?>X)Y"];
        prop::sample::select(atoms.to_vec()).prop_map(String::from).prop_recursive(4, 16, 2, move |inner| {
            (prop::sample::select(forms.to_vec()), inner.clone(), inner)
                .prop_map(|(form, x, y)| form.replace('X', &x).replace('Y', &y))
        })
    }

    proptest! {
        #![proptest_config(crate::seed::config(256))]

        #[test]
        fn every_answer_is_that_of_a_regex_engine(pattern in pattern(), name in "[abB.]{0,8}") {
            let expected = fancy_regex::Regex::new(&pattern).and_then(|regex| regex.is_match(name.as_str()));
            match (matches(&pattern, &name), expected) {
                (Some(answer), Ok(expected)) => prop_assert_eq!(answer, expected),
                (None, Ok(_)) => prop_assert!(pattern.contains(r"\1") || pattern.contains("(?>")),
                (_, Err(_)) => return Err(TestCaseError::reject("the engine does not take it")),
            }
        }
    }
}
