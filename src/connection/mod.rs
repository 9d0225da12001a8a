//! From `spec.connection` to a broker's endpoint.
//!
//! The URL comes only from the Secret or the cluster. Were it in the spec, whoever may create a
//! `RetryTopology` could send any Secret's password to a host of their own.

mod annotations;
mod cache;
mod cluster;
mod found;
mod grant;
mod kubernetes;
mod reference;
mod secret;
mod target;

pub use self::{
    cache::{Connection, Connections},
    kubernetes::{KubernetesError, call, call_within},
    reference::Reference,
    target::Target,
};
