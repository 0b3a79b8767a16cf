//! The price of a node's room, from what the node would draw once the usual workloads filled it.

use super::Settings;
use super::demand::Mix;
use super::standing::{Candidate, Standing};
use crate::cluster::Resources;
use crate::units::{Cores, Watts};

/// The half-width over which a curve's slope is taken, as a share of the machine.
const REACH: f64 = 0.1;

/// A node once the fleet's average workloads have filled it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Filled {
    /// The machine's load then.
    pub load: Cores,
    /// What runs out first.
    pub limit: Limit,
    /// How far it has got there now, from 0 to 1.
    pub progress: f64,
    /// The watts that could be avoided, per core of that load.
    pub per_core: f64,
    /// The watts that one more core would add then.
    pub slope: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Limit {
    Load,
    CpuRequests,
    MemoryRequests,
}

impl Filled {
    #[inline]
    pub fn of(candidate: Candidate<'_>, settings: &Settings, mix: Mix) -> Self {
        let work_out = || Self::work_out(candidate, settings, mix);
        // A guest's depends on its host's tally too.
        let known = (candidate.node.tally.filled).filter(|_| candidate.host.is_none());
        debug_assert!(known.is_none_or(|known| known == work_out()));
        known.unwrap_or_else(work_out)
    }

    pub fn work_out(candidate: Candidate<'_>, settings: &Settings, mix: Mix) -> Self {
        let Standing { outlook, tally } = candidate.node;
        let safe = settings.safe_load(candidate.node);
        let (allocatable, requested) = (tally.allocatable, tally.requested);
        let (mut load, mut limit, mut progress) = (safe, Limit::Load, candidate.node.load() / safe);
        let cpu = (
            allocatable.cpu.0,
            requested.cpu.0,
            mix.cpu_per_core,
            Limit::CpuRequests,
        );
        let memory = (
            allocatable.memory.0,
            requested.memory.0,
            mix.cpu_per_byte,
            Limit::MemoryRequests,
        );
        for (most, taken, ratio, resource) in [cpu, memory] {
            if most > 0.0 {
                progress = progress.max(taken / most);
                if most * ratio < load.0 {
                    (load, limit) = (Cores(most * ratio), resource);
                }
            }
        }
        let progress = progress.clamp(0.0, 1.0);
        // Its present residents stay as they are, and the usual workloads take the rest of its room.
        let around = candidate.machine().load() + load * (1.0 - progress);
        if let Some(host) = candidate.host {
            load = around.min(settings.safe_load(host));
        }
        let load = load.max(outlook.capacity.cpu * 1e-3);
        let machine = candidate.machine().outlook;
        let reach = machine.capacity.cpu * REACH;
        let low = (around - reach).max(around * 0.5);
        let high = (around + reach).min(around * 1.5) + Cores(1e-3);
        Self {
            load,
            limit,
            progress,
            per_core: (machine.watts(load) - machine.curve.idle() + settings.avoidable(candidate))
                .0
                / load.0,
            slope: (machine.watts(high) - machine.watts(low)).0 / (high - low).0,
        }
    }

    /// The average load that would have the room which a workload takes.
    pub fn displaced(&self, requests: Resources, mean: Cores, mix: Mix) -> Cores {
        match self.limit {
            Limit::CpuRequests if requests.cpu.0 > 0.0 => requests.cpu * mix.cpu_per_core,
            Limit::MemoryRequests if requests.memory.0 > 0.0 => {
                Cores(requests.memory.0 * mix.cpu_per_byte)
            }
            _ => mean,
        }
    }
}

/// The watts per core of the dearest node that the fleet needs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Market {
    pub per_core: f64,
}

impl Market {
    pub fn of<'a>(
        settings: &Settings,
        mix: Mix,
        nodes: impl Iterator<Item = Standing<'a>>,
    ) -> Self {
        let filled = |node| Filled::of(Candidate { node, host: None }, settings, mix);
        let mut nodes: Vec<_> = nodes.map(filled).collect();
        nodes.sort_by(|a, b| a.per_core.total_cmp(&b.per_core));
        let mut wanted: Cores = nodes
            .iter()
            .map(|node| node.load * node.progress)
            .sum::<Cores>();
        let last = nodes.iter().find(|node| {
            wanted -= node.load;
            wanted <= Cores::ZERO
        });
        Self {
            per_core: last.or(nodes.last()).map_or(0.0, |node| node.per_core),
        }
    }
}

impl Settings {
    pub(super) fn safe_load(&self, at: Standing<'_>) -> Cores {
        at.outlook.capacity.cpu * (1.0 - self.headroom)
    }

    /// The idle power that an empty node would not draw. A guest that goes leaves its host on.
    pub(super) fn avoidable(&self, candidate: Candidate<'_>) -> Watts {
        if self.empty_nodes_off && candidate.host.is_none() {
            candidate.node.outlook.curve.idle()
        } else {
            Watts::ZERO
        }
    }
}
