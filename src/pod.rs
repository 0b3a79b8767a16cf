//! Kubernetes' Pods and Nodes, as workloads and nodes.
//!
//! These types name only the fields that matter here, so reading an object allocates nothing for the
//! rest. They accept whatever the API server does; values are checked on conversion, so that one odd
//! pod cannot spoil the list that it came in.

pub mod annotation;
pub mod cgroup;
mod node;
mod owner;
mod quantity;
mod requests;

use std::sync::Arc;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use crate::cluster::{Invalid, Kind, Labels, Name, Workload};

pub use node::Node;
pub use owner::cron_job_of;
pub use quantity::quantity;
use quantity::{Amounts, Requirements};

/// The label that gives a pod a type of its own in the power model.
const TYPE_LABEL: &str = "wattsched.io/type";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    spec: Spec,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub deletion_timestamp: Option<IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    pub annotations: annotation::Annotations,
    #[serde(deserialize_with = "or_default")]
    labels: Labels,
    #[serde(deserialize_with = "or_default")]
    owner_references: Vec<owner::Reference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: String,
    #[serde(deserialize_with = "or_default")]
    containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    init_containers: Vec<Container>,
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
    #[serde(deserialize_with = "or_default")]
    overhead: Amounts,
    #[serde(deserialize_with = "or_default")]
    node_selector: Labels,
    #[serde(deserialize_with = "or_default")]
    affinity: Affinity,
    #[serde(deserialize_with = "or_default")]
    topology_spread_constraints: Vec<IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    volumes: Vec<Volume>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    restart_policy: String,
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
struct Affinity {
    #[serde(rename = "nodeAffinity")]
    nodes: Option<IgnoredAny>,
    #[serde(rename = "podAffinity")]
    near_pods: Option<IgnoredAny>,
    #[serde(rename = "podAntiAffinity")]
    away_from_pods: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    #[serde(deserialize_with = "or_default")]
    conditions: Vec<Condition>,
    #[serde(deserialize_with = "or_default")]
    container_statuses: Vec<ContainerStatus>,
    #[serde(deserialize_with = "or_default")]
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: String,
    #[serde(rename = "containerID")]
    container_id: String,
    #[serde(deserialize_with = "or_default")]
    allocated_resources: Amounts,
    #[serde(deserialize_with = "or_default")]
    resources: Requirements,
}

/// Go writes an empty list or map as `null`, and so does a YAML key without a value.
fn or_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

impl Pod {
    /// The node that it is bound to.
    pub fn node(&self) -> Option<&str> {
        Some(self.spec.node_name.as_str()).filter(|name| !name.is_empty())
    }

    pub fn workload(&self) -> Result<Workload, Invalid> {
        let metadata = &self.metadata;
        let (requests, running) = requests::effective(self)?;
        let owner = owner::of(self);
        let workload = Workload {
            id: metadata.uid.as_str().into(),
            measured_as: metadata.annotations.mirror.as_deref().map(Name::from),
            name: metadata.name.as_str().into(),
            namespace: metadata.namespace.as_str().into(),
            owner: owner.map_or_else(Name::default, |(kind, name)| {
                format!("{}/{kind}/{name}", metadata.namespace).into()
            }),
            kind: Kind::Pod,
            vm_type: (metadata.labels.get(TYPE_LABEL))
                .map_or_else(Name::default, |label| label.as_str().into()),
            requests,
            running_requests: (running != requests).then_some(running),
            daemon: matches!(owner, Some(("DaemonSet" | owner::STATIC, _))),
            constrained: self.is_constrained(),
            labels: Arc::new(metadata.labels.clone()),
            containers: self.container_statuses().filter_map(named_id).collect(),
        };
        workload.check()?;
        Ok(workload)
    }

    fn container_statuses(&self) -> impl Iterator<Item = &ContainerStatus> {
        (self.status.container_statuses.iter()).chain(&self.status.init_container_statuses)
    }

    fn is_constrained(&self) -> bool {
        let spec = &self.spec;
        // Nearly every chart selects Linux, which rules out no node that an agent runs on.
        let narrows = |(key, value): (&String, &String)| {
            !(key.ends_with("kubernetes.io/os") && value == "linux")
        };
        spec.node_selector.iter().any(narrows)
            || spec.affinity != Affinity::default()
            || !spec.topology_spread_constraints.is_empty()
            || (spec.volumes.iter()).any(|volume| volume.persistent_volume_claim.is_some())
            || (spec.containers.iter()).any(|container| container.resources.needs_devices())
    }
}

/// The id in `RUNTIME://ID` and the container's name, once it has started.
fn named_id(status: &ContainerStatus) -> Option<(Name, Name)> {
    let (_, id) = status.container_id.split_once("://")?;
    Some((id.into(), status.name.as_str().into()))
}

#[cfg(test)]
mod tests;
