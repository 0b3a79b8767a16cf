//! The Kubernetes API.

pub mod forward;
pub mod lookup;
pub mod release;
