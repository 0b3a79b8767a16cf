//! All that the engine holds of one node and of the workloads on it.

use std::collections::BTreeMap;
use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::settings::{STALE_AFTER, Settings};
use super::track::Track;
use crate::cluster::{Name, Node, Overlay, Resources, Workload, ZONE_LABEL};
use crate::power::{Curve, Share, catalog};
use crate::units::{Cores, Hardware, Joules, Scope, Source, Timestamp, Usage, Watts};

/// A power figure's three parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub idle: Watts,
    pub workloads: Watts,
    pub system: Watts,
}

impl Split {
    pub fn total(self) -> Watts {
        self.idle + self.workloads + self.system
    }
}

impl AddAssign for Split {
    fn add_assign(&mut self, other: Self) {
        self.idle += other.idle;
        self.workloads += other.workloads;
        self.system += other.system;
    }
}

/// A [`Split`] summed over time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Energy {
    pub idle: Joules,
    pub workloads: Joules,
    pub system: Joules,
}

impl Energy {
    pub fn total(self) -> Joules {
        self.idle + self.workloads + self.system
    }

    pub(super) fn add(&mut self, power: Split, span: Duration) {
        self.idle += power.idle * span;
        self.workloads += power.workloads * span;
        self.system += power.system * span;
    }
}

pub(super) struct NodeState {
    pub description: Node,
    /// Whether an orchestrator gave the description, or only its name is known.
    pub described: bool,
    pub hardware: Hardware,
    pub class: Name,
    /// The operator's or the catalog's wall curve.
    pub fallback: Curve,
    /// The scope of its meter, if it has had one.
    pub meter_scope: Option<Scope>,
    /// The end of the last sample that `energy` counts.
    pub through: Option<Timestamp>,
    pub energy: Energy,
    /// When it last reported, by the server's clock.
    pub heard: Option<Timestamp>,
    pub latest: Option<Latest>,
    pub overlay: Option<Overlay>,
    /// The smoothed CPU use of what is in no workload.
    pub system: Cores,
    /// What its recently departed workloads used, fading with the time since.
    pub departed: Cores,
    pub cpu: Track,
    pub memory: Track,
    /// By the id that samples use.
    pub residents: BTreeMap<Name, Resident>,
}

/// What came of a node's last sample.
pub(super) struct Latest {
    pub end: Timestamp,
    pub span: Duration,
    pub usage: Usage,
    pub power: Split,
    pub source: Source,
    pub scope: Scope,
    pub meter: String,
    pub incomplete: bool,
    /// The physical host whose figures include these.
    pub host: Option<Name>,
}

pub(super) struct Resident {
    pub workload: Arc<Workload>,
    /// Whether an orchestrator says that it is here. Otherwise only samples do.
    pub bound: bool,
    /// When its load began here; `None` if it was found running.
    pub arrived: Option<Timestamp>,
    /// It stays a while after it ends, for its last sample and for the forecast that still holds it.
    pub ended: Option<Timestamp>,
    pub measured: Option<Measured>,
    pub joules: Joules,
}

pub(super) struct Measured {
    pub end: Timestamp,
    pub usage: Usage,
    pub watts: Watts,
    pub containers: Vec<(Name, Watts)>,
    /// A VM's, for dividing among the pods in it.
    pub share: Option<Box<Share>>,
}

impl Latest {
    pub fn fresh_until(&self) -> Timestamp {
        self.end + STALE_AFTER.max((3 * self.span).min(Duration::from_mins(30)))
    }
}

impl NodeState {
    pub fn new(name: Name) -> Self {
        Self {
            description: Node {
                name,
                ..Node::default()
            },
            described: false,
            hardware: Hardware::default(),
            class: Name::default(),
            fallback: catalog(&Hardware::default()),
            meter_scope: None,
            through: None,
            energy: Energy::default(),
            heard: None,
            latest: None,
            overlay: None,
            system: Cores::ZERO,
            departed: Cores::ZERO,
            cpu: Track::default(),
            memory: Track::default(),
            residents: BTreeMap::new(),
        }
    }

    /// Sets its hardware, and what follows from that and from its description.
    pub fn equip(&mut self, mut hardware: Hardware, settings: &Settings) {
        if !self.description.instance_type.is_empty() {
            (hardware.instance_type).clone_from(&self.description.instance_type);
        }
        self.class = hardware.class().into();
        let own = settings.power.curve_for(&self.description.labels);
        self.fallback = own.unwrap_or_else(|| catalog(&hardware));
        self.hardware = hardware;
    }

    /// Whether a sample's hardware is what it has. Only the orchestrator may know the instance type.
    pub fn is_equipped_with(&self, hardware: &Hardware) -> bool {
        let own = &self.hardware;
        (&own.cpu_model, own.threads, own.memory, own.virtualized)
            == (
                &hardware.cpu_model,
                hardware.threads,
                hardware.memory,
                hardware.virtualized,
            )
            && (own.instance_type == hardware.instance_type
                || !self.description.instance_type.is_empty())
    }

    /// What its loads are fractions of.
    pub fn capacity(&self) -> Resources {
        if self.hardware.threads > Cores::ZERO {
            return Resources {
                cpu: self.hardware.threads,
                memory: self.hardware.memory,
            };
        }
        let mut capacity = self.description.capacity;
        capacity.cpu = capacity.cpu.max(Cores(1.0));
        capacity
    }

    pub fn zone(&self) -> &str {
        (self.description.labels.get(ZONE_LABEL)).map_or("", String::as_str)
    }

    /// Its last sample, unless that is stale.
    pub fn fresh(&self, now: Timestamp) -> Option<&Latest> {
        (self.latest.as_ref()).filter(|latest| now <= latest.fresh_until())
    }

    pub fn living(&self) -> impl Iterator<Item = &Resident> {
        (self.residents.values()).filter(|resident| resident.ended.is_none())
    }
}
