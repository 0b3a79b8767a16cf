//! A node's coming load: its forecast, mended for the arrivals and departures that we know of.

use std::time::Duration;

use super::node::{Latest, NodeState, Resident};
use super::snapshot::Snapshot;
use crate::forecast::STEP;
use crate::placement::{Demand, Outlook, Tally};
use crate::units::{Cores, Timestamp};

/// How long a placed workload that no sample shows counts as load to come. After that it either
/// never started, or its node reports no figures per workload and the node's load holds it.
const UNMEASURED: Duration = Duration::from_mins(15);
/// About how long a forecast takes to believe in a new level.
const SETTLING: Duration = Duration::from_hours(3);

/// The share of a change of level that a forecast may still take for a passing one.
pub(super) fn unsettled(age: Duration) -> f64 {
    (-age.div_duration_f64(SETTLING)).exp()
}

pub(super) struct Load<'a> {
    pub node: &'a NodeState,
    pub latest: &'a Latest,
    pub snapshot: &'a Snapshot,
    pub now: Timestamp,
    /// Whether workloads count before a sample shows them.
    pub counts_placed: bool,
}

/// The last interval that a forecast has seen, and the load in it.
struct Seen {
    from: Timestamp,
    to: Timestamp,
    load: Cores,
}

impl Seen {
    /// How much of it a workload was there for.
    fn share_of(&self, resident: &Resident) -> f64 {
        let from = resident.arrived.map_or(self.from, |at| at.max(self.from));
        let to = resident.ended.map_or(self.to, |at| at.min(self.to));
        to.since(from).div_duration_f64(self.to.since(self.from))
    }
}

impl Load<'_> {
    pub fn project(&self, outlook: &mut Outlook, tally: &mut Tally) {
        let seen = self.forecast(outlook);
        // What the node would use if nothing changed but for what has been placed or has ended.
        let (mut cpu, mut memory) = (self.latest.usage.cpu, self.latest.usage.memory);
        // The recent change of level that the forecast has seen, and that moves account for.
        let mut shift = Cores::ZERO - self.node.departed;
        for resident in self.node.residents.values() {
            let share = seen.share_of(resident);
            let Some(measured) = &resident.measured else {
                let awaited = resident
                    .arrived
                    .is_some_and(|at| self.now < at + UNMEASURED);
                if awaited && self.counts_placed && resident.ended.is_none() {
                    let demand = self.snapshot.demand(&resident.workload);
                    tally.expect(&demand, 1.0);
                    tally.house(&demand, 1.0);
                    cpu += demand.upper;
                    memory += demand.memory;
                }
                continue;
            };
            let usage = measured.usage;
            if resident.ended.is_some() {
                tally.lose(usage.cpu * share);
                if measured.end == self.latest.end {
                    cpu -= usage.cpu;
                }
                continue;
            }
            let demand = if resident.workload.owner.is_empty() {
                Demand::learned(usage.cpu, usage.cpu, None, usage.memory)
            } else {
                self.snapshot.demand(&resident.workload)
            };
            tally.expect(&demand, 1.0 - share);
            tally.house(&demand, 1.0);
            if let Some(arrived) = resident.arrived {
                shift += usage.cpu * (share * unsettled(self.now.since(arrived)));
            }
        }
        // A forecast fades a jump back toward the old level. As far as moves explain it, it stays.
        let faded = (seen.load - outlook.load).0;
        let restored = Cores(faded.clamp(shift.0.min(0.0), shift.0.max(0.0)));
        outlook.load += restored;
        outlook.upper = (outlook.upper + restored).max(cpu - tally.pending_upper);
        outlook.memory = outlook.memory.max(memory - tally.pending_memory);
    }

    /// Puts the node's forecasts into its outlook, or its last sample while it has none.
    fn forecast(&self, outlook: &mut Outlook) -> Seen {
        let (latest, capacity) = (self.latest, outlook.capacity);
        if let Some(memory) = self.node.memory.current(latest.end) {
            let highest = memory.forecast.upper.into_iter().fold(0.0, f32::max);
            outlook.memory = capacity.memory * f64::from(highest);
        }
        let Some(cpu) = self.node.cpu.current(latest.end) else {
            (outlook.load, outlook.upper) = (latest.usage.cpu, latest.usage.cpu);
            return Seen {
                from: latest.end - latest.span,
                to: latest.end,
                load: latest.usage.cpu,
            };
        };
        let mean = |path: &[f32]| f64::from(path.iter().sum::<f32>()) / path.len() as f64;
        outlook.load = capacity.cpu * mean(&cpu.forecast.mean);
        outlook.upper = capacity.cpu * mean(&cpu.forecast.upper);
        outlook.learned = cpu.forecast.learned;
        Seen {
            from: cpu.origin - STEP,
            to: cpu.origin,
            load: (cpu.last).map_or(outlook.load, |last| capacity.cpu * f64::from(last)),
        }
    }
}
