//! What the policy knows of a node: a learned part that is fixed, and a count that placements move.

use super::Settings;
use super::demand::{Demand, HOURS, Mix, Week, highest};
use super::energy::Filled;
use crate::cluster::{Name, Resources};
use crate::power::Curve;
use crate::units::{Bytes, Cores, Source, Timestamp, Watts};

#[derive(Clone, Debug)]
pub struct Outlook {
    pub name: Name,
    pub capacity: Resources,
    /// Wall power.
    pub curve: Curve,
    pub source: Source,
    /// The forecast's mean over its horizon.
    pub load: Cores,
    /// The forecast's upper bound.
    pub upper: Cores,
    /// The upper bound of memory use.
    pub memory: Bytes,
    /// Whether the network took part in the forecast.
    pub learned: bool,
    /// When its data turns stale; `None` if it has none.
    pub fresh_until: Option<Timestamp>,
    pub closed: bool,
    pub leaving: bool,
}

impl Outlook {
    pub fn watts(&self, load: Cores) -> Watts {
        self.curve.at(load / self.capacity.cpu)
    }
}

/// What a node's workloads add up to.
#[derive(Clone, Debug)]
pub struct Tally {
    pub allocatable: Resources,
    pub requested: Resources,
    /// Daemons aside.
    pub workloads: i32,
    /// What arrived, less what left, since the data behind the forecast.
    pub pending: Cores,
    pub pending_upper: Cores,
    pub pending_memory: Bytes,
    /// The week that the present residents would make together, above `level`. The node's own past
    /// would not do: it describes tenants who have left.
    pub(super) week: Week,
    pub(super) level: Cores,
    /// No hour of `week` is above this.
    pub(super) ceiling: Cores,
    /// From [`Tally::prepare`], until the next change.
    pub(super) filled: Option<Filled>,
}

impl Tally {
    /// An empty node, whose own processes use `system`.
    pub fn new(allocatable: Resources, system: Cores) -> Self {
        Self {
            allocatable,
            requested: Resources::default(),
            workloads: 0,
            pending: Cores::ZERO,
            pending_upper: Cores::ZERO,
            pending_memory: Bytes::ZERO,
            week: [0.0; HOURS],
            level: system,
            ceiling: Cores::ZERO,
            filled: None,
        }
    }

    /// Counts a workload's requests in, or with a `sign` of -1 out.
    pub fn claim(&mut self, requests: Resources, daemon: bool, sign: f64) {
        self.requested.cpu += requests.cpu * sign;
        self.requested.memory += requests.memory * sign;
        self.workloads += i32::from(!daemon) * sign as i32;
        self.filled = None;
    }

    /// Takes a caller's word for what the node may hand out, and for what it has.
    pub fn restate(&mut self, allocatable: Option<Resources>, allocated: Option<Resources>) {
        self.allocatable = allocatable.unwrap_or(self.allocatable);
        if let Some(allocated) = allocated {
            self.requested = allocated;
            self.workloads = self.workloads.max(i32::from(allocated.cpu > Cores::ZERO));
        }
        self.filled = None;
    }

    /// Adds `share` of a demand to the load that the forecast lacks.
    pub fn expect(&mut self, demand: &Demand, share: f64) {
        self.pending += demand.mean * share;
        self.pending_upper += demand.upper * share;
        self.pending_memory += demand.memory * share;
        self.filled = None;
    }

    /// Takes out load that the forecast still holds, though its workload has left.
    pub fn lose(&mut self, load: Cores) {
        self.pending -= load;
        self.pending_upper -= load;
        self.filled = None;
    }

    /// Adds a demand to the residents' week, or with a `sign` of -1 takes it out.
    pub fn house(&mut self, demand: &Demand, sign: f64) {
        let Some(week) = &demand.week else {
            self.level += demand.peak * sign;
            return;
        };
        for (sum, hour) in self.week.iter_mut().zip(week.iter()) {
            *sum += sign as f32 * hour;
        }
        self.level += demand.margin * sign;
        self.ceiling += (demand.peak - demand.margin) * sign.max(0.0);
    }

    /// Works out once what does not depend on the workload to be priced. An exact `ceiling` lets
    /// pricing skip the week more often.
    pub fn prepare(&mut self, outlook: &Outlook, settings: &Settings, mix: Mix) {
        self.ceiling = highest(&self.week);
        let node = Standing {
            outlook,
            tally: self,
        };
        self.filled = Some(Filled::work_out(
            Candidate { node, host: None },
            settings,
            mix,
        ));
    }

    pub fn has_room(&self, requests: Resources) -> bool {
        (self.requested + requests).fits(self.allocatable)
    }
}

#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub outlook: &'a Outlook,
    pub tally: &'a Tally,
}

impl Standing<'_> {
    pub fn load(self) -> Cores {
        (self.outlook.load + self.tally.pending).max(Cores::ZERO)
    }

    pub fn upper(self) -> Cores {
        (self.outlook.upper + self.tally.pending_upper).max(self.load())
    }
}

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub node: Standing<'a>,
    /// The physical host, if the node is a VM on one that reports.
    pub host: Option<Standing<'a>>,
}

impl<'a> Candidate<'a> {
    /// The machine that draws the power.
    pub fn machine(self) -> Standing<'a> {
        self.host.unwrap_or(self.node)
    }
}
