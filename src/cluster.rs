//! Nodes, workloads and what was measured of them, in terms that suit Kubernetes and OpenStack alike.
//!
//! These are plain values. They know nothing of pods, flavors or wire formats.

mod sample;

use std::collections::BTreeMap;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::units::{Bytes, Cores};

pub use sample::{
    ContainerSample, GpuPower, Invalid, Metered, Overlay, Sample, WorkloadSample, check_name,
};

/// A name or an id, cheap to copy.
pub type Name = Arc<str>;
pub type Labels = BTreeMap<String, String>;

/// The label that names a node's failure zone.
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: Cores,
    pub memory: Bytes,
}

impl Resources {
    /// Whether `limit` covers this, allowing for the rounding of long sums.
    pub fn fits(self, limit: Self) -> bool {
        self.cpu.0 <= limit.cpu.0 + 1e-7 && self.memory.0 <= limit.memory.0 + 1.0
    }
}

impl Add for Resources {
    type Output = Self;
    fn add(mut self, other: Self) -> Self {
        self += other;
        self
    }
}

impl AddAssign for Resources {
    fn add_assign(&mut self, other: Self) {
        self.cpu += other.cpu;
        self.memory += other.memory;
    }
}

impl Sub for Resources {
    type Output = Self;
    fn sub(mut self, other: Self) -> Self {
        self -= other;
        self
    }
}

impl SubAssign for Resources {
    fn sub_assign(&mut self, other: Self) {
        self.cpu -= other.cpu;
        self.memory -= other.memory;
    }
}

/// A node as its orchestrator describes it. Its hardware comes with its samples.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct Node {
    pub name: Name,
    pub capacity: Resources,
    /// The most that its workloads' requests may add up to.
    pub allocatable: Resources,
    /// A cloud's instance type; empty if there is none.
    pub instance_type: String,
    /// The UUID of the VM that it is, by the orchestrator's word.
    pub instance_id: Option<Name>,
    pub labels: Labels,
    /// Whether ordinary workloads are kept off it: it is cordoned, tainted or not ready.
    pub closed: bool,
    /// Whether an autoscaler has marked it for scale-down.
    pub leaving: bool,
    /// Whether the scheduler avoids it while it can, for a reason that no price holds.
    pub discouraged: bool,
    pub has_gpus: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    #[default]
    Pod,
    Vm,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pod => "pod",
            Self::Vm => "vm",
        }
    }
}

/// A pod or a VM. An empty name means that it is not known.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// The pod's UID or the VM's UUID.
    pub id: Name,
    /// The id that samples use instead, as they do for a static pod.
    pub measured_as: Option<Name>,
    pub name: Name,
    /// The pod's namespace or the VM's project.
    pub namespace: Name,
    /// What its replicas have in common: `NAMESPACE/KIND/NAME`, or `PROJECT/FLAVOR`.
    pub owner: Name,
    pub kind: Kind,
    /// The power model's VM type: a flavor, or for a pod empty unless a label gives one.
    pub vm_type: Name,
    /// What it takes of a node's allocatable resources.
    pub requests: Resources,
    /// Its requests once it runs, if an init container asks for more than that.
    pub running_requests: Option<Resources>,
    /// Whether it runs on every node, and so keeps no node from being empty.
    pub daemon: bool,
    /// Whether its own rules, such as a node selector, narrow where it may go.
    pub constrained: bool,
    pub labels: Arc<Labels>,
    /// The runtime's id and the name of each container.
    pub containers: Vec<(Name, Name)>,
}

impl Workload {
    /// The id that samples use.
    pub fn measured_id(&self) -> &Name {
        self.measured_as.as_ref().unwrap_or(&self.id)
    }

    /// The requests that say most about its use: an init container's are brief.
    pub fn steady_requests(&self) -> Resources {
        self.running_requests.unwrap_or(self.requests)
    }
}

/// Whether `labels` has every label of `selector`.
pub fn matches(labels: &Labels, selector: &Labels) -> bool {
    selector
        .iter()
        .all(|(key, value)| labels.get(key) == Some(value))
}
