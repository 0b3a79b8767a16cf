//! The engine's state as plain values that can be stored, and back.
//!
//! [`Totals`] are small and must agree with the ledger to the sample. What was [`Learned`] is large,
//! and losing its last minutes does no harm. Both are stored field by field, without names: a change
//! to any type in them needs a new format number in the store.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Engine;
use super::accounts::Entry;
use super::fleet::Fleet;
use super::learn::{Classes, Forecasters};
use super::node::{Energy, NodeState, Resident, Split};
use super::owners::Owners;
use super::track::Track;
use crate::cluster::{Name, Workload};
use crate::units::{Cores, Hardware, Joules, Scope, Timestamp};

/// The energy counters, and the samples that they count.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals(BTreeMap<Name, NodeTotals>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct NodeTotals {
    through: Timestamp,
    energy: Energy,
    /// Sorted by the id that samples use.
    workloads: Vec<(Name, Joules)>,
}

impl Totals {
    pub fn node(&self, name: &str) -> Option<Energy> {
        Some(self.0.get(name)?.energy)
    }

    pub fn workload(&self, node: &str, workload: &Workload) -> Option<Joules> {
        let id = workload.measured_id();
        let workloads = &self.0.get(node)?.workloads;
        let at = workloads.binary_search_by_key(&id, |(id, _)| id).ok()?;
        Some(workloads[at].1)
    }

    fn of(fleet: &Fleet) -> Self {
        let nodes = fleet.nodes.iter().filter_map(|(name, node)| {
            let workloads = node.residents.iter();
            let totals = NodeTotals {
                through: node.through?,
                energy: node.energy,
                workloads: workloads.map(|(id, r)| (id.clone(), r.joules)).collect(),
            };
            Some((name.clone(), totals))
        });
        Self(nodes.collect())
    }
}

/// The totals at one moment, and the ledger's entries from the previous checkpoint up to it.
pub struct Checkpoint {
    pub totals: Totals,
    pub entries: Vec<Entry>,
}

/// One part of the models and histories. They come in parts so that no copy of the whole is held.
#[derive(Serialize, Deserialize)]
pub struct Learned(Part);

#[derive(Serialize, Deserialize)]
enum Part {
    Classes(Classes),
    Forecasters(Box<Forecasters>),
    Owners(Owners),
    Timeline(Vec<(Timestamp, Split)>),
    Node(Box<LearnedNode>),
}

#[derive(Serialize, Deserialize)]
struct LearnedNode {
    name: Name,
    hardware: Hardware,
    meter_scope: Option<Scope>,
    system: Cores,
    cpu: Track,
    memory: Track,
}

impl LearnedNode {
    fn of(node: &NodeState) -> Self {
        Self {
            name: node.description.name.clone(),
            hardware: node.hardware.clone(),
            meter_scope: node.meter_scope,
            system: node.system,
            cpu: node.cpu.clone(),
            memory: node.memory.clone(),
        }
    }

    fn restore(self, fleet: &mut Fleet) {
        let _ = fleet.with_node(&self.name, |fleet, node| {
            node.equip(self.hardware, &fleet.settings);
            (node.meter_scope, node.system) = (self.meter_scope, self.system);
            (node.cpu, node.memory) = (self.cpu, self.memory);
        });
    }
}

impl Engine {
    pub fn totals(&self) -> Totals {
        Totals::of(&self.fleet.lock())
    }

    /// `None` if no sample has come since the last one.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        let mut fleet = self.fleet.lock();
        let entries = fleet.accounts.drain();
        (!entries.is_empty()).then(|| Checkpoint {
            totals: Totals::of(&fleet),
            entries,
        })
    }

    /// Each part is copied when it is asked for, so samples get in between them.
    pub fn learned(&self) -> impl Iterator<Item = Learned> {
        let shared: [fn(&Fleet) -> Part; 4] = [
            |fleet| Part::Classes(fleet.classes.clone()),
            |fleet| Part::Forecasters(fleet.forecasters.clone().into()),
            |fleet| Part::Owners(fleet.owners.clone()),
            |fleet| Part::Timeline(fleet.timeline.iter().copied().collect()),
        ];
        let mut after = Bound::<Name>::Unbounded;
        let nodes = std::iter::from_fn(move || {
            let fleet = self.fleet.lock();
            let mut rest = (fleet.nodes).range::<Name, _>((after.clone(), Bound::Unbounded));
            let (name, node) = rest.find(|(_, node)| node.hardware.threads > Cores::ZERO)?;
            after = Bound::Excluded(name.clone());
            Some(Part::Node(LearnedNode::of(node).into()))
        });
        let shared = shared.into_iter().map(|part| part(&self.fleet.lock()));
        shared.chain(nodes).map(Learned)
    }

    /// Takes up where an earlier engine stopped. This one must not have heard of anything yet.
    pub fn restore(&self, totals: &Totals, learned: Vec<Learned>, now: Timestamp) {
        let mut fleet = self.fleet.lock();
        for Learned(part) in learned {
            match part {
                Part::Classes(classes) => fleet.classes = classes,
                Part::Forecasters(forecasters) => fleet.forecasters = *forecasters,
                Part::Owners(owners) => fleet.owners = owners,
                Part::Timeline(timeline) => fleet.timeline = timeline.into(),
                Part::Node(node) => node.restore(&mut fleet),
            }
        }
        // A workload counts as ended until a sample or the orchestrator names it. It then goes on
        // from its total, and otherwise is forgotten like any other.
        let unknown = Arc::new(Workload::default());
        let resident = |joules| Resident {
            workload: unknown.clone(),
            bound: false,
            arrived: None,
            ended: Some(now),
            measured: None,
            joules,
        };
        for (name, saved) in &totals.0 {
            let _ = fleet.with_node(name, |_, node| {
                (node.through, node.energy) = (Some(saved.through), saved.energy);
                let workloads = saved.workloads.iter();
                node.residents = workloads
                    .map(|(id, j)| (id.clone(), resident(*j)))
                    .collect();
            });
        }
    }
}
