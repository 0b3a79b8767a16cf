//! What the engine knows, as plain values for the API, the metrics and the controller.

use std::ops::Bound;
use std::sync::Arc;

use parking_lot::MutexGuard;

use super::Engine;
use super::decisions::{Decision, Shadow};
use super::fleet::Fleet;
use super::node::{Energy, NodeState, Split};
use super::track::Track;
use crate::cluster::{Name, Workload};
use crate::forecast::{DAY, Forecast};
use crate::units::{Hardware, Joules, Scope, Source, Timestamp, Usage, Watts};

/// How many nodes' workloads are visited between two chances for samples to get in.
const BATCH: usize = 64;
const READINGS: usize = 300;

#[derive(Clone, Debug)]
pub struct NodeView {
    pub name: Name,
    pub hardware: Hardware,
    pub class: Name,
    pub zone: String,
    /// `None` until a sample has come since the server started.
    pub power: Option<Split>,
    pub source: Source,
    pub scope: Scope,
    pub meter: String,
    /// Whether it has GPUs whose power is not known.
    pub incomplete: bool,
    pub energy: Energy,
    pub usage: Usage,
    pub workloads: usize,
    pub updated: Option<Timestamp>,
    pub stale: bool,
    pub model_error: Option<Watts>,
    /// The forecast's recent squared error over that of repeating the last value.
    pub forecast_error: Option<f64>,
    /// The physical host whose figures include these.
    pub host: Option<Name>,
}

pub struct NodeDetail {
    pub node: NodeView,
    pub curve: Vec<(f64, Watts)>,
    pub readings: Vec<(f64, Watts)>,
}

pub struct WorkloadView<'a> {
    pub workload: &'a Arc<Workload>,
    pub node: &'a Name,
    pub watts: Watts,
    pub joules: Joules,
    pub source: Source,
    pub scope: Scope,
    pub usage: Usage,
    pub updated: Timestamp,
    pub stale: bool,
    /// Whether it runs in a VM whose watts include its own.
    pub nested: bool,
    containers: &'a [(Name, Watts)],
}

impl WorkloadView<'_> {
    /// Watts by container name. Where the names are known, a container without one, such as the
    /// pod's sandbox, is left out.
    pub fn containers(&self) -> Vec<(Name, Watts)> {
        let known = &self.workload.containers;
        let mut named: Vec<(Name, Watts)> = Vec::new();
        for (id, watts) in self.containers {
            let found = known
                .iter()
                .find(|(runtime, name)| runtime == id || name == id);
            let Some(name) = found
                .map(|(_, name)| name)
                .or(known.is_empty().then_some(id))
            else {
                continue;
            };
            match named.iter_mut().find(|(other, _)| other == name) {
                Some((_, sum)) => *sum += *watts,
                None => named.push((name.clone(), *watts)),
            }
        }
        named
    }
}

pub struct ForecastView {
    pub origin: Timestamp,
    pub cpu: SeriesView,
    pub memory: Option<SeriesView>,
}

pub struct SeriesView {
    pub history: Vec<f32>,
    pub forecast: Forecast,
}

pub struct FleetView {
    pub neutral: bool,
    pub nodes: usize,
    pub stale_nodes: usize,
    pub workloads: usize,
    pub power: Split,
    pub timeline: Vec<(Timestamp, Split)>,
    pub last_scored: Option<Timestamp>,
    pub shadow: Shadow,
}

impl Engine {
    /// By name.
    pub fn nodes(&self, now: Timestamp) -> Vec<NodeView> {
        let fleet = self.fleet.lock();
        fleet
            .nodes
            .values()
            .map(|node| fleet.view(node, now))
            .collect()
    }

    pub fn node(&self, name: &str, now: Timestamp) -> Option<NodeDetail> {
        let fleet = self.fleet.lock();
        let node = fleet.nodes.get(name)?;
        let learner = fleet.classes.metering(node);
        Some(NodeDetail {
            node: fleet.view(node, now),
            curve: fleet.classes.basis(node).estimator.curve.points().collect(),
            readings: learner.map_or_else(Vec::new, |learner| learner.scatter(name, READINGS)),
        })
    }

    /// `None` for an unknown node, and for one that has yet to finish its first five minutes.
    pub fn forecast(&self, name: &str) -> Option<ForecastView> {
        let series = |track: &Track| {
            let forecast = track.issued.as_ref()?.forecast;
            Some(SeriesView {
                history: track.history.recent(DAY.min(track.history.steps())),
                forecast,
            })
        };
        let fleet = self.fleet.lock();
        let node = fleet.nodes.get(name)?;
        Some(ForecastView {
            origin: node.cpu.issued.as_ref()?.origin,
            cpu: series(&node.cpu)?,
            memory: series(&node.memory),
        })
    }

    pub fn fleet(&self, now: Timestamp) -> FleetView {
        let (last_scored, shadow) = {
            let pending = self.pending.lock();
            (pending.last_scored, pending.decisions.shadow)
        };
        let fleet = self.fleet.lock();
        let nodes = || fleet.nodes.values();
        FleetView {
            neutral: self.is_neutral(),
            nodes: fleet.nodes.len(),
            stale_nodes: nodes().filter(|node| node.fresh(now).is_none()).count(),
            workloads: nodes().map(|node| node.living().count()).sum(),
            power: fleet.power(now),
            timeline: fleet.timeline.iter().copied().collect(),
            last_scored,
            shadow,
        }
    }

    /// The latest decisions on the workloads that `wanted` picks.
    pub fn decisions(&self, wanted: impl Fn(&Workload) -> bool, limit: usize) -> Vec<Decision> {
        let pending = self.pending.lock();
        let all = pending.decisions.latest_first();
        all.filter(|decision| wanted(&decision.workload))
            .take(limit)
            .cloned()
            .collect()
    }

    /// Visits every running workload that has been measured. `visit` must not call the engine.
    pub fn for_each_workload(&self, now: Timestamp, mut visit: impl FnMut(WorkloadView<'_>)) {
        let mut fleet = self.fleet.lock();
        let mut after = Bound::<Name>::Unbounded;
        loop {
            let mut last = None;
            for (name, node) in fleet
                .nodes
                .range::<Name, _>((after, Bound::Unbounded))
                .take(BATCH)
            {
                workloads_of(node, now).for_each(&mut visit);
                last = Some(name);
            }
            let Some(last) = last else { return };
            after = Bound::Excluded(last.clone());
            MutexGuard::bump(&mut fleet);
        }
    }
}

fn workloads_of(node: &NodeState, now: Timestamp) -> impl Iterator<Item = WorkloadView<'_>> {
    node.living().filter_map(move |resident| {
        let (latest, measured) = (node.latest.as_ref()?, resident.measured.as_ref()?);
        let patience = latest.fresh_until().since(latest.end);
        Some(WorkloadView {
            workload: &resident.workload,
            node: &node.description.name,
            watts: measured.watts,
            joules: resident.joules,
            source: latest.source,
            scope: latest.scope,
            usage: measured.usage,
            updated: measured.end,
            stale: now > measured.end + patience,
            nested: latest.host.is_some(),
            containers: &measured.containers,
        })
    })
}

impl Fleet {
    fn view(&self, node: &NodeState, now: Timestamp) -> NodeView {
        let (name, latest) = (&node.description.name, node.latest.as_ref());
        let learner = self.classes.metering(node);
        NodeView {
            name: name.clone(),
            hardware: node.hardware.clone(),
            class: node.class.clone(),
            zone: node.zone().to_owned(),
            power: latest.map(|latest| latest.power),
            source: latest.map_or(Source::Catalog, |latest| latest.source),
            scope: latest.map_or(Scope::Wall, |latest| latest.scope),
            meter: latest
                .map(|latest| latest.meter.clone())
                .unwrap_or_default(),
            incomplete: latest.is_some_and(|latest| latest.incomplete),
            energy: node.energy,
            usage: latest.map(|latest| latest.usage).unwrap_or_default(),
            workloads: node.living().count(),
            updated: node.through,
            stale: node.fresh(now).is_none(),
            model_error: learner.and_then(|learner| learner.error(name)),
            forecast_error: node.cpu.skill.ratio(),
            host: latest.and_then(|latest| latest.host.clone()),
        }
    }
}
