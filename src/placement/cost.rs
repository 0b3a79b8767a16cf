//! The price of one workload on one node. `docs/placement.md` derives the terms.

use super::Settings;
use super::demand::{Demand, HOURS, Mix};
use super::energy::{Filled, Limit, Market};
use super::standing::{Candidate, Standing};
use crate::cluster::Resources;
use crate::units::{Cores, Source, Watts};

/// How much of an efficient node's advantage is charged as the price of its scarce room. The rest
/// makes sure that it fills first.
const SCARCITY: f64 = 0.75;
/// The same where load runs out before requests do. A quiet workload takes little room there, so
/// there is little to gain from sending it elsewhere.
const LOAD_SCARCITY: f64 = 0.225;
/// How much dearer an all but empty node is than a full one of its kind.
const PACKING: f64 = 0.2;
/// The same for a node that is quite empty, on top of that.
const WAKING: f64 = 0.3;
/// The part of an empty node's idle power that its first workload pays at once, where empty nodes
/// are off. The rest is in the price of its room, and so shared with those that follow.
const IDLE_SHARE: f64 = 0.3;
/// What a core costs on a node that is `RISK_SPAN` past its safe load, in cores' worth of energy.
const RISK: f64 = 1.0;
const RISK_SPAN: f64 = 0.15;
/// The same for a core that the node is likely not to have.
const OVERLOAD: f64 = 50.0;
/// Where a likely load lies, from the forecast's mean to its bound.
const LIKELY: f64 = 0.5;
/// The same for a core on a node that is marked for scale-down.
const LEAVING: f64 = 10.0;
/// The weight of the forecast in the risk, against the residents' week.
const FORECAST_WEIGHT: f64 = 0.5;
/// Memory that runs out kills, where CPU only slows, so no setting gives this margin away.
const MEMORY_HEADROOM: f64 = 0.1;
/// Above any price of energy or risk.
const SPREAD: Watts = Watts(1e6);

/// Which of a candidate's failure domains hold all of the owner's replicas already.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Crowding {
    pub node: bool,
    pub host: bool,
    pub zone: bool,
}

/// A score's parts. The prices are in watts, and add up to [`Terms::cost`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Terms {
    pub energy: Watts,
    pub packing: Watts,
    pub wake: Watts,
    pub cpu_risk: Watts,
    pub memory_risk: Watts,
    pub spread: Watts,
    /// What the workload would add at the wall.
    pub added: Watts,
    /// The forecast without the workload, as a fraction of the machine.
    pub load: f64,
    /// The forecast's upper bounds with the workload, as fractions of the node.
    pub peak_load: f64,
    pub peak_memory: f64,
    pub pending: Cores,
    pub source: Source,
    pub learned: bool,
    pub crowding: Crowding,
    pub leaving: bool,
}

impl Terms {
    pub fn cost(&self) -> Watts {
        self.energy + self.packing + self.wake + self.cpu_risk + self.memory_risk + self.spread
    }

    pub fn overloads(&self) -> bool {
        self.peak_load > 1.0 || self.peak_memory > 1.0
    }
}

/// Prices one workload.
pub struct Policy<'a> {
    pub settings: &'a Settings,
    pub mix: Mix,
    pub market: Market,
    pub demand: &'a Demand,
    pub requests: Resources,
}

impl Policy<'_> {
    pub fn price(&self, candidate: Candidate<'_>, crowding: Crowding) -> Terms {
        let (node, machine) = (candidate.node, candidate.machine());
        let (curve, load, mean) = (machine.outlook, machine.load(), self.demand.mean);
        let empty = node.tally.workloads <= 0;
        // The least marginal watts would be short-sighted, because curves are steep at first and a
        // node's room is finite. So the room costs the node's watts per core once it is full, and
        // only the use above or below the average costs the curve's slope.
        let filled = Filled::of(candidate, self.settings, self.mix);
        let displaced = filled.displaced(self.requests, mean, self.mix);
        let scarcity = if filled.limit == Limit::Load {
            LOAD_SCARCITY
        } else {
            SCARCITY
        };
        let scarce = (self.market.per_core - filled.per_core).max(0.0);
        let per_core = filled.per_core + scarce * scarcity;
        let room = Watts(per_core * displaced.0);
        let energy = room + Watts(filled.slope * (mean - displaced).0);
        let (idle, avoidable) = (curve.curve.idle(), self.settings.avoidable(candidate));

        // Other prices are multiples of this, so that they weigh the same on any hardware.
        let worth = Watts(self.market.per_core.max(filled.per_core).max(0.1));

        let mut wake = Watts::ZERO;
        if empty {
            wake += room * WAKING + avoidable * IDLE_SHARE;
        }
        if node.outlook.leaving {
            wake += idle + worth * (LEAVING * mean.max(displaced).0);
        }
        let woken = if empty { avoidable } else { Watts::ZERO };

        let on_host = |risk: &dyn Fn(Standing<'_>) -> f64| candidate.host.map_or(0.0, risk);
        let upper = |at: Standing<'_>| (at.upper() + self.demand.upper) / at.outlook.capacity.cpu;
        let (peak_memory, memory_risk) = self.memory_risk(node);
        let domains = [crowding.node, crowding.host, crowding.zone];
        Terms {
            energy,
            packing: room * (PACKING * (1.0 - filled.progress)),
            wake,
            cpu_risk: worth * (self.cpu_risk(node) + on_host(&|host| self.cpu_risk(host))),
            memory_risk: worth * memory_risk,
            spread: SPREAD * f64::from(domains.map(u8::from).iter().sum::<u8>()),
            added: curve.watts(load + mean) - curve.watts(load) + woken,
            load: load / curve.capacity.cpu,
            peak_load: upper(node).max(on_host(&upper)),
            peak_memory,
            pending: machine.tally.pending,
            source: curve.source,
            learned: curve.learned,
            crowding,
            leaving: node.outlook.leaving,
        }
    }

    /// The rise in the mean squared excess over the safe load, were the coming hours like the
    /// forecast's bound or like any hour of the residents' week. In cores' worth of energy.
    fn cpu_risk(&self, at: Standing<'_>) -> f64 {
        let (demand, tally) = (self.demand, at.tally);
        let safe = self.settings.safe_load(at);
        let soon = excess((at.upper() - safe).0 as f32, demand.upper.0 as f32);
        let base = (tally.level - safe).0 as f32;
        let weekly = if tally.level + tally.ceiling + demand.peak <= safe {
            0.0
        } else {
            let (week, margin) = match &demand.week {
                Some(week) => (&**week, demand.margin.0 as f32),
                None => (&[0.0; HOURS], demand.peak.0 as f32),
            };
            // Eight sums side by side, which the compiler turns into vector instructions.
            let mut sums = [0.0; 8];
            for (there, added) in tally.week.chunks_exact(8).zip(week.chunks_exact(8)) {
                for lane in 0..8 {
                    sums[lane] += excess(there[lane] + base, added[lane] + margin);
                }
            }
            sums.iter().sum::<f32>() / HOURS as f32
        };
        let mean = FORECAST_WEIGHT * f64::from(soon) + (1.0 - FORECAST_WEIGHT) * f64::from(weekly);
        let threads = at.outlook.capacity.cpu;
        let likely = |mean: Cores, upper: Cores| mean + (upper - mean) * LIKELY;
        let added = likely(demand.mean, demand.upper);
        let missing = (likely(at.load(), at.upper()) + added - threads).min(added);
        RISK * mean / (2.0 * RISK_SPAN * threads.0) + OVERLOAD * missing.0.max(0.0)
    }

    /// The peak as a fraction of the node's memory, and its price.
    fn memory_risk(&self, at: Standing<'_>) -> (f64, f64) {
        let capacity = at.outlook.capacity;
        if capacity.memory.0 <= 0.0 {
            return (0.0, 0.0);
        }
        let before = ((at.outlook.memory + at.tally.pending_memory) / capacity.memory).max(0.0);
        let added = self.demand.memory / capacity.memory;
        let rise = excess((before - 1.0 + MEMORY_HEADROOM) as f32, added as f32);
        // A share of the node's memory is priced as the same share of its CPU.
        let cores = f64::from(rise) / (2.0 * MEMORY_HEADROOM) * capacity.cpu.0;
        (before + added, OVERLOAD * cores)
    }
}

/// max(over + added, 0)² − max(over, 0)², in a form that keeps a small `added` from cancelling.
fn excess(over: f32, added: f32) -> f32 {
    let after = (over + added).max(0.0);
    // Unlike `min`, which looks out for NaN, this is one vector instruction.
    let rise = if added < after { added } else { after };
    rise * (after + over.max(0.0))
}
