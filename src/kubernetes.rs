//! The Kubernetes API.

mod certificates;
pub mod forward;
pub mod lookup;
pub mod release;
mod tokens;

pub use certificates::{SecretSettings, ServingPair, follow_certificate};
pub use tokens::TokenReviews;
