//! A resource in the making.

use crate::{
    api::RetryTopologySpec,
    topology::{FieldError, Names, validate},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    /// For `metadata.name`.
    pub name: String,
    pub spec: RetryTopologySpec,
    /// What will behave differently, what was guessed or left out, and what the application must change.
    pub notes: Vec<String>,
}

impl Draft {
    pub(super) fn names(&self) -> Names {
        Names::of(&self.name, &self.spec)
    }

    pub(super) fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }

    /// The spec with this edit, if that is valid.
    pub(super) fn with(&self, edit: impl FnOnce(&mut RetryTopologySpec)) -> Result<RetryTopologySpec, FieldError> {
        let mut spec = self.spec.clone();
        edit(&mut spec);
        validate(&self.name, &spec).map(|_| spec)
    }

    /// Makes the edit only if the spec stays valid, and says whether it did.
    pub(super) fn try_edit(&mut self, edit: impl FnOnce(&mut RetryTopologySpec)) -> bool {
        self.with(edit).map(|spec| self.spec = spec).is_ok()
    }
}

pub(super) fn all_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    names.into_iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ")
}

/// Names for a note, of which only the first few are spelled out.
pub(super) fn some_of<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown = all_of(names.by_ref().take(4));
    match names.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
