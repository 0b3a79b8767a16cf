//! Divides a sample's power among host, workloads and containers, so that the parts add up.

use std::sync::Arc;

use super::fleet::Fleet;
use super::node::{NodeState, Split};
use crate::cluster::{GpuPower, Kind, Metered, Name, Sample, Workload, WorkloadSample};
use crate::power::{Curve, Share};
use crate::units::{Scope, Source, Usage, Watts};

/// What meters say of a sample.
pub(super) struct Reading<'a> {
    /// Without the GPUs, and only if it can be believed.
    pub power: Option<Metered>,
    pub gpus: Option<&'a GpuPower>,
}

pub(super) struct Attributed {
    pub power: Split,
    pub source: Source,
    pub scope: Scope,
    pub host: Option<Name>,
    /// One for each of the sample's workloads.
    pub parts: Vec<Part>,
}

pub(super) struct Part {
    pub watts: Watts,
    pub containers: Vec<Watts>,
    pub share: Option<Box<Share>>,
}

impl Fleet {
    pub fn attribute(
        &self,
        node: &NodeState,
        sample: &Sample,
        workloads: &[Arc<Workload>],
        reading: &Reading<'_>,
    ) -> Attributed {
        if let Some(nested) = self.attribute_guest(node, sample) {
            return nested;
        }
        let mut basis = self.classes.basis(node);
        if let Some(power) = reading.power {
            if basis.source == Source::Catalog || basis.scope != power.scope {
                let estimator = &mut basis.estimator;
                let load = sample.usage.cpu / estimator.threads;
                estimator.curve = through(&node.fallback, load, power.watts);
                estimator.model = None;
            }
            (basis.source, basis.scope) = (Source::Metered, power.scope);
        }
        let uses: Vec<(&str, Usage)> = (workloads.iter().zip(&sample.workloads))
            .map(|(workload, measured)| (&*workload.vm_type, measured.usage))
            .collect();
        let metered = reading.power.map(|power| power.watts);
        let divided = basis.estimator.attribute(sample.system(), &uses, metered);
        let parts = (divided
            .shares
            .into_iter()
            .zip(workloads)
            .zip(&sample.workloads))
        .map(|((share, workload), measured)| Part {
            watts: share.watts,
            containers: share.divide(&container_uses(measured).collect::<Vec<_>>()),
            share: (workload.kind == Kind::Vm).then(|| Box::new(share)),
        });
        let mut parts: Vec<Part> = parts.collect();
        let unowned =
            (reading.gpus).map_or(Watts::ZERO, |gpus| share_gpus(gpus, workloads, &mut parts));
        Attributed {
            power: Split {
                idle: divided.idle + unowned,
                workloads: parts.iter().map(|part| part.watts).sum(),
                system: divided.system,
            },
            source: basis.source,
            scope: basis.scope,
            host: None,
            parts,
        }
    }

    /// A node that is a VM has its host's figure for that VM to divide, and no idle power of its own.
    fn attribute_guest(&self, node: &NodeState, sample: &Sample) -> Option<Attributed> {
        let (host, vm) = self.host_of(node, sample.end)?;
        let (latest, share) = (host.latest.as_ref()?, vm.measured.as_ref()?.share.as_ref()?);
        // Each pod's containers and then its remainder; last, the guest's own processes.
        let uses = sample.workloads.iter().flat_map(|pod| {
            container_uses(pod).chain([pod.usage.without(container_uses(pod).sum())])
        });
        let uses: Vec<Usage> = uses.chain([sample.system()]).collect();
        let mut divided = share.divide(&uses).into_iter();
        let parts = sample.workloads.iter().map(|pod| {
            let containers: Vec<Watts> = divided.by_ref().take(pod.containers.len()).collect();
            Part {
                watts: containers.iter().copied().chain(divided.next()).sum(),
                containers,
                share: None,
            }
        });
        let parts: Vec<Part> = parts.collect();
        let workloads = parts.iter().map(|part| part.watts).sum();
        Some(Attributed {
            power: Split {
                idle: Watts::ZERO,
                workloads,
                system: (share.watts - workloads).max(Watts::ZERO),
            },
            source: match latest.source {
                Source::Metered | Source::Modelled => Source::Modelled,
                Source::Catalog => Source::Catalog,
            },
            scope: latest.scope,
            host: Some(host.description.name.clone()),
            parts,
        })
    }
}

fn container_uses(workload: &WorkloadSample) -> impl Iterator<Item = Usage> {
    workload.containers.iter().map(|container| container.usage)
}

/// The curve scaled to pass through a reading, to divide it by until there is a model.
fn through(curve: &Curve, load: f64, watts: Watts) -> Curve {
    let factor = watts / curve.at(load);
    let points: Vec<_> = curve
        .points()
        .map(|(load, watts)| (load, watts * factor))
        .collect();
    Curve::from_points(&points).unwrap_or_else(|_| curve.clone())
}

/// Gives each pod its cards' power, and returns that of the cards which no pod here owns.
fn share_gpus(gpus: &GpuPower, workloads: &[Arc<Workload>], parts: &mut [Part]) -> Watts {
    let mut left = gpus.total;
    for (namespace, name, watts) in &gpus.pods {
        let owns = |pod: &Arc<Workload>| pod.namespace == *namespace && pod.name == *name;
        if let Some(at) = workloads.iter().position(owns) {
            let watts = watts.min(left).max(Watts::ZERO);
            parts[at].watts += watts;
            left -= watts;
        }
    }
    left
}
