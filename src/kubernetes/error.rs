//! A failed use of the Kubernetes API: what was tried, and why it failed.

use crate::telemetry::causes;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot use the kubeconfig: {0}")]
    Config(String),
    #[error("cannot {0}: {reason}", reason = reason(.1))]
    Api(String, Box<kube::Error>),
}

impl Error {
    pub(super) fn during(action: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        |error| Self::Api(action.into(), error.into())
    }

    pub fn is_forbidden(&self) -> bool {
        matches!(self, Self::Api(_, error) if matches!(&**error, kube::Error::Api(status) if status.code == 403))
    }
}

/// The API server's own words, or else the innermost cause: kube's wrappers repeat each other.
fn reason(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return status.message.clone();
    }
    causes(error).last().unwrap_or(error).to_string()
}
