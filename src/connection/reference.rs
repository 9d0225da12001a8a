//! Which Secret or cluster a resource names.

use std::fmt;

use crate::api::{ConnectionKind as Kind, ConnectionSpec, Problem, Reason};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

impl Reference {
    /// `namespace` is the resource's own.
    pub fn of(spec: &ConnectionSpec, namespace: &str) -> Result<Self, Problem> {
        let (kind, object) =
            spec.reference().map_err(|fault| Reason::InvalidSpec.because(format!("spec.connection: {fault}")))?;
        Ok(Self { kind, namespace: object.namespace.as_deref().unwrap_or(namespace).into(), name: object.name.clone() })
    }
}
