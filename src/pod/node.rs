//! A Kubernetes Node, as a place for workloads.

use serde::Deserialize;

use super::{Amounts, Condition, Metadata, or_default};
use crate::cluster::{self, Invalid, Name, Resources};
use crate::units::{Bytes, Cores};

const INSTANCE_TYPE_LABEL: &str = "node.kubernetes.io/instance-type";

/// The taints by which Cluster Autoscaler and Karpenter mark a node that they mean to remove.
const SCALE_DOWN_TAINTS: [&str; 4] = [
    "DeletionCandidateOfClusterAutoscaler",
    "ToBeDeletedByClusterAutoscaler",
    "karpenter.sh/disrupted",
    "karpenter.sh/disruption",
];

/// How the names of GPU resources begin.
const GPU_RESOURCES: [&str; 4] = [
    "nvidia.com/gpu",
    "nvidia.com/mig-",
    "amd.com/gpu",
    "gpu.intel.com/",
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    unschedulable: bool,
    #[serde(deserialize_with = "or_default")]
    taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Taint {
    key: String,
    effect: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Status {
    #[serde(deserialize_with = "or_default")]
    capacity: Amounts,
    #[serde(deserialize_with = "or_default")]
    allocatable: Amounts,
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
}

impl TryFrom<Node> for cluster::Node {
    type Error = Invalid;

    fn try_from(node: Node) -> Result<Self, Invalid> {
        let (metadata, spec, status) = (node.metadata, node.spec, node.status);
        let ready = (status.conditions.iter()).any(|c| c.r#type == "Ready" && c.status == "True");
        let forbids = |taint: &Taint| taint.effect != "PreferNoSchedule";
        let dooms = |taint: &Taint| SCALE_DOWN_TAINTS.contains(&taint.key.as_str());
        let is_gpu = |name: &str| GPU_RESOURCES.iter().any(|gpu| name.starts_with(gpu));
        Ok(Self {
            name: metadata.name.into(),
            capacity: resources(&status.capacity).map_err(|e| e.within("capacity"))?,
            allocatable: resources(&status.allocatable).map_err(|e| e.within("allocatable"))?,
            instance_type: (metadata.labels.get(INSTANCE_TYPE_LABEL).cloned()).unwrap_or_default(),
            instance_id: instance_id(&spec.provider_id),
            labels: metadata.labels,
            closed: spec.unschedulable || !ready || spec.taints.iter().any(forbids),
            leaving: metadata.deletion_timestamp.is_some() || spec.taints.iter().any(dooms),
            discouraged: (spec.taints.iter()).any(|taint| !forbids(taint) && !dooms(taint)),
            has_gpus: status.capacity.present().any(is_gpu),
        })
    }
}

fn resources(amounts: &Amounts) -> Result<Resources, Invalid> {
    let resources = Resources {
        cpu: Cores(amounts.get("cpu")?.unwrap_or(0.0)),
        memory: Bytes(amounts.get("memory")?.unwrap_or(0.0)),
    };
    resources.check().map(|()| resources)
}

/// The VM in `openstack:///UUID` or `openstack://REGION/UUID`, spelled as libvirt spells it.
fn instance_id(provider_id: &str) -> Option<Name> {
    let (_, uuid) = provider_id.strip_prefix("openstack://")?.rsplit_once('/')?;
    (!uuid.is_empty()).then(|| uuid.to_ascii_lowercase().into())
}
