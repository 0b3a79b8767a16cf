//! The annotations that show a pod's power.

use serde::Deserialize;

pub const WATTS: &str = "wattsched.io/watts";
pub const CONTAINER_WATTS: &str = "wattsched.io/container-watts";
pub const SOURCE: &str = "wattsched.io/source";
pub const SCOPE: &str = "wattsched.io/scope";
pub const UPDATED: &str = "wattsched.io/updated";
pub const ALL: [&str; 5] = [WATTS, CONTAINER_WATTS, SOURCE, SCOPE, UPDATED];

/// The annotations that are read back. The others, which can be large, are passed over.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "wattsched.io/watts")]
    pub watts: Option<String>,
    #[serde(rename = "wattsched.io/source")]
    pub source: Option<String>,
    #[serde(rename = "wattsched.io/scope")]
    pub scope: Option<String>,
    /// On a static pod's mirror, the UID by which the kubelet knows the pod and names its cgroup.
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub(super) mirror: Option<String>,
}
