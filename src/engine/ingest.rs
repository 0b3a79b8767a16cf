//! Takes a sample: learns from it, divides its power among its workloads, and counts the energy.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::accounts::Charge;
use super::attribute::{Attributed, Reading};
use super::fleet::Fleet;
use super::load::unsettled;
use super::node::{Latest, Measured, NodeState};
use crate::cluster::{GpuPower, Invalid, Metered, Name, Sample, Workload, WorkloadSample};
use crate::power::{self, Load};
use crate::units::{Bytes, Scope, Timestamp, Usage, Watts};

/// How far a node's clock may run ahead of the server's.
const CLOCK_SKEW: Duration = Duration::from_mins(5);
/// How long another source's reading stands for. Some BMCs report once a minute.
const OVERLAY_LIFE: Duration = Duration::from_mins(3);
/// The time over which a node's own use is smoothed.
const SYSTEM_MEMORY: Duration = Duration::from_mins(10);

impl Fleet {
    pub fn ingest(&mut self, sample: Sample, now: Timestamp) -> Result<(), Invalid> {
        if sample.end > now + CLOCK_SKEW {
            let problem = format!("is {}, but the server's clock says {now}", sample.end);
            return Err(Invalid::new("end", problem));
        }
        let through = self.nodes.get(&sample.node).and_then(|node| node.through);
        if let Some(through) = through.filter(|through| sample.end <= *through) {
            let problem = format!(
                "is {}, not after the node's last sample at {through}",
                sample.end
            );
            return Err(Invalid::new("end", problem));
        }
        self.with_node(&sample.node.clone(), |fleet, node| {
            node.heard = Some(now);
            fleet.take(node, sample);
        })
    }

    pub fn backfill(&mut self, sample: &Sample) -> Result<(), Invalid> {
        self.with_node(&sample.node, |fleet, node| {
            if node.latest.is_none() && !node.is_equipped_with(&sample.hardware) {
                node.equip(sample.hardware.clone(), &fleet.settings);
            }
            let workloads = sample.workloads.iter().map(|measured| {
                let resident = node.residents.get(&measured.id).map(|r| r.workload.clone());
                let described = || measured.description.as_deref().cloned().map(Arc::new);
                resident.or_else(described).unwrap_or_default()
            });
            let workloads: Vec<_> = workloads.collect();
            // Old samples come with no word of what the GPUs drew.
            let power = sample.power.filter(|_| !node.description.has_gpus);
            fleet.learn(node, sample, &workloads, power);
        })
    }

    fn take(&mut self, node: &mut NodeState, mut sample: Sample) {
        if !node.is_equipped_with(&sample.hardware) {
            self.classes.forget(&node.class, &sample.node);
            node.equip(sample.hardware.clone(), &self.settings);
        }
        // An interval that overlaps the last one counts only from where that ended.
        if let Some(through) = node.through {
            sample.span = sample.span.min(sample.end.since(through));
        }
        let workloads = self.meet(node, &mut sample);
        let gpus = apply_overlay(node, &mut sample);
        let incomplete = node.description.has_gpus && gpus.is_none();
        let power = sample.power.map(|mut power| {
            if let (Scope::Wall, Some(gpus)) = (power.scope, &gpus) {
                power.watts = (power.watts - gpus.total).max(Watts::ZERO);
            }
            power
        });
        let verdict = self.learn(node, &sample, &workloads, power.filter(|_| !incomplete));
        let doubt = match verdict {
            power::Reading::Plausible => None,
            power::Reading::Implausible => Some("an implausible reading was ignored"),
            power::Reading::Stuck => Some("stuck on one reading, and ignored"),
        };
        if let Some(doubt) = doubt {
            sample.meter = format!("{}: {doubt}", sample.meter);
        }
        let reading = Reading {
            power: power.filter(|_| doubt.is_none()),
            gpus: gpus.as_ref(),
        };
        let attributed = self.attribute(node, &sample, &workloads, &reading);
        self.count(node, sample, workloads, attributed, incomplete);
    }

    /// Matches the sample's workloads to residents, who come and go with it unless they are bound.
    /// What is bound to another node, or listed twice, is left to count as the node's own use.
    fn meet(&mut self, node: &mut NodeState, sample: &mut Sample) -> Vec<Arc<Workload>> {
        sample.workloads.sort_by(|a, b| a.id.cmp(&b.id));
        sample.workloads.dedup_by(|a, b| a.id == b.id);
        sample.workloads.retain(|measured| {
            node.residents.contains_key(&measured.id) || !self.bound.contains_key(&measured.id)
        });
        let start = sample.end - sample.span;
        for (id, resident) in &mut node.residents {
            if !resident.bound && sample.workloads.binary_search_by(|w| w.id.cmp(id)).is_err() {
                self.end(&sample.node, resident, start);
            }
        }
        if node.residents.len() > 2 * Sample::MAX_WORKLOADS {
            node.residents
                .retain(|_, resident| resident.ended.is_none());
        }
        let arrived = node.latest.as_ref().map(|_| start);
        let meet = |measured: &mut WorkloadSample| {
            let described = measured.description.take().map(|described| Workload {
                id: measured.id.clone(),
                ..*described
            });
            let known = node.residents.get_mut(&measured.id);
            if let Some(resident) = known {
                if resident.measured.is_none() {
                    resident.arrived = resident.arrived.and(arrived);
                }
                let same = described
                    .as_ref()
                    .is_none_or(|new| *new == *resident.workload);
                if resident.bound || (same && resident.ended.is_none()) {
                    return resident.workload.clone();
                }
            }
            let workload = described.unwrap_or_else(|| Workload {
                id: measured.id.clone(),
                ..Workload::default()
            });
            (self
                .admit(node, measured.id.clone(), workload, arrived)
                .workload)
                .clone()
        };
        sample.workloads.iter_mut().map(meet).collect()
    }

    /// Feeds the node's histories, its workloads' owners and its class's power model.
    fn learn(
        &mut self,
        node: &mut NodeState,
        sample: &Sample,
        workloads: &[Arc<Workload>],
        power: Option<Metered>,
    ) -> power::Reading {
        let (end, span, hardware) = (sample.end, sample.span, &sample.hardware);
        (node.cpu.history).record(end, span, sample.usage.cpu / hardware.threads);
        if sample.usage.memory > Bytes::ZERO && hardware.memory > Bytes::ZERO {
            (node.memory.history).record(end, span, sample.usage.memory / hardware.memory);
        }
        let mut kinds = BTreeMap::<&Name, Usage>::new();
        for (workload, measured) in workloads.iter().zip(&sample.workloads) {
            self.owners
                .record(&workload.owner, end, span, measured.usage);
            let sum = kinds.entry(&workload.vm_type).or_default();
            *sum = *sum + measured.usage;
        }
        let Some(power) = power else {
            return power::Reading::Plausible;
        };
        let load = Load {
            system: sample.system(),
            kinds: kinds
                .into_iter()
                .map(|(kind, sum)| (kind.clone(), sum))
                .collect(),
        };
        node.meter_scope = Some(power.scope);
        let learner = self.classes.learner(node, power.scope, self.settings.seed);
        learner.observe(&sample.node, end, span, &load, power.watts)
    }

    fn count(
        &mut self,
        node: &mut NodeState,
        sample: Sample,
        workloads: Vec<Arc<Workload>>,
        attributed: Attributed,
        incomplete: bool,
    ) {
        let (end, span, power) = (sample.end, sample.span, attributed.power);
        let charged: Vec<_> = (workloads.into_iter())
            .zip(attributed.parts.iter().map(|part| part.watts))
            .collect();
        self.accounts.charge(&Charge {
            node: &sample.node,
            node_labels: &node.description.labels,
            end,
            span,
            source: attributed.source,
            scope: attributed.scope,
            idle: power.idle,
            system: power.system,
            nested: attributed.host.is_some(),
            workloads: &charged,
        });
        for (measured, part) in sample.workloads.iter().zip(attributed.parts) {
            if let Some(resident) = node.residents.get_mut(&measured.id) {
                resident.joules += part.watts * span;
                let ids = measured
                    .containers
                    .iter()
                    .map(|container| container.id.clone());
                resident.measured = Some(Measured {
                    end,
                    usage: measured.usage,
                    watts: part.watts,
                    containers: ids.zip(part.containers).collect(),
                    share: part.share,
                });
            }
        }
        let weight = (node.latest.as_ref()).map_or(1.0, |_| span.div_duration_f64(SYSTEM_MEMORY));
        node.system += (sample.system().cpu - node.system) * weight.min(1.0);
        let last_time = node
            .residents
            .values()
            .filter_map(|resident| resident.measured.as_ref());
        let gone = last_time.filter(|measured| Some(measured.end) == node.through);
        node.departed =
            node.departed * unsettled(span) + gone.map(|measured| measured.usage.cpu).sum();
        node.energy.add(power, span);
        node.through = Some(end);
        node.latest = Some(Latest {
            end,
            span,
            usage: sample.usage,
            power,
            source: attributed.source,
            scope: attributed.scope,
            meter: sample.meter,
            incomplete,
            host: attributed.host,
        });
    }
}

/// Gives the sample another source's reading if that covers more, and returns the GPUs' power.
fn apply_overlay(node: &NodeState, sample: &mut Sample) -> Option<GpuPower> {
    let near = |at: Timestamp| sample.end.since(at).max(at.since(sample.end)) <= OVERLAY_LIFE;
    let overlay = node.overlay.as_ref().filter(|overlay| near(overlay.at))?;
    let wider = |other: Metered| {
        (sample.power).is_none_or(|own| own.scope == Scope::Cpu && other.scope == Scope::Wall)
    };
    if overlay.power.is_some_and(wider) {
        sample.power = overlay.power;
        sample.meter.clone_from(&overlay.meter);
    }
    overlay.gpus.clone()
}
