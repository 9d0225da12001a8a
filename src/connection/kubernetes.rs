//! Calls to the API server, each with a deadline, which kube does not set.

use std::time::Duration;

use kube::{Client, api::GetParams, core::Request};
use serde::de::DeserializeOwned;

use crate::api::{Problem, Reason};

const DEADLINE: Duration = Duration::from_secs(15);

#[derive(Debug, thiserror::Error)]
pub enum KubernetesError {
    #[error("{}", .0.message)]
    Refused(Box<kube::core::Status>),
    // The error of a failed parse can quote the object, which may be a Secret.
    #[error("the API server's reply could not be read")]
    Unreadable,
    #[error("{0}")]
    Failed(String),
}

impl KubernetesError {
    pub fn code(&self) -> Option<u16> {
        if let Self::Refused(status) = self { Some(status.code) } else { None }
    }

    /// `action` completes "could not …".
    pub fn problem(&self, action: impl std::fmt::Display) -> Problem {
        Reason::KubernetesError.because(format!("Could not {action}: {self}."))
    }
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, KubernetesError> {
    call_within(DEADLINE, request).await
}

/// A request that is given up closes its connection, so the next one does not meet the same silence.
pub async fn call_within<T>(
    deadline: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, KubernetesError> {
    // kube's futures are large. Unboxed, each would be part of every reconcile for as long as that waits for a broker.
    match tokio::time::timeout(deadline, Box::pin(request)).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(kube::Error::Api(status))) => Err(KubernetesError::Refused(status)),
        Ok(Err(kube::Error::SerdeError(_))) => Err(KubernetesError::Unreadable),
        Ok(Err(error)) => Err(KubernetesError::Failed(error.to_string())),
        Err(_) => Err(KubernetesError::Failed("the API server did not answer in time".into())),
    }
}

/// `None` if the object, or its whole kind, does not exist. `collection` is the path of its kind in its namespace.
///
/// `T` should have only the fields that are needed, as a tenant can make the rest too large or too deep to parse.
pub(super) async fn get<T: DeserializeOwned>(
    client: &Client,
    collection: String,
    name: &str,
    shown: impl std::fmt::Display,
) -> Result<Option<T>, Problem> {
    let request = Request::new(collection).get(name, &GetParams::default()).map_err(kube::Error::BuildRequest);
    match call(async { client.request(request?).await }).await {
        Ok(object) => Ok(Some(object)),
        Err(error) if error.code() == Some(404) => Ok(None),
        Err(error) => Err(error.problem(format_args!("read {shown}"))),
    }
}
