//! Boils the fleet down to what scoring needs: a few figures per node and a demand per owner.

use std::time::Duration;

use foldhash::HashMap;
use string_interner::{DefaultStringInterner, Symbol};

use super::fleet::Fleet;
use super::load::Load;
use super::node::{Latest, NodeState, Split};
use crate::cluster::{Name, Resources, Workload};
use crate::placement::{CapGroup, Demand, Market, Mix, Outlook, Standing, Tally, cap_groups};
use crate::units::{Bytes, Cores, Source, Timestamp};

const TIMELINE: Duration = Duration::from_hours(24);

/// Nodes are known by their position in it.
#[derive(Default)]
pub(super) struct Snapshot {
    /// The last move that it holds.
    pub moved: u64,
    pub outlooks: Vec<Outlook>,
    pub places: Vec<Place>,
    /// Side by side in one buffer, so that finding thousands of candidates stays in the cache.
    names: DefaultStringInterner,
    /// A number for each zone's name.
    pub zones: HashMap<String, u32>,
    pub demands: HashMap<Name, Demand>,
    pub mix: Mix,
    pub market: Market,
    pub caps: Vec<CapGroup>,
    pub any_discouraged: bool,
}

/// A node's failure domains.
#[derive(Clone, Copy)]
pub(super) struct Place {
    pub host: Option<usize>,
    pub zone: Option<u32>,
}

impl Snapshot {
    pub fn position(&self, node: &str) -> Option<usize> {
        self.names.get(node).map(Symbol::to_usize)
    }

    pub fn demand(&self, workload: &Workload) -> Demand {
        Demand::of(
            self.demands.get(&workload.owner),
            workload.steady_requests(),
            self.mix,
        )
    }
}

impl Fleet {
    pub fn snapshot(&mut self, now: Timestamp) -> (Snapshot, Vec<Tally>) {
        self.extend_timeline(now);
        let labels: Vec<_> = self
            .nodes
            .values()
            .map(|node| &node.description.labels)
            .collect();
        let mut snapshot = Snapshot {
            moved: self.moved,
            names: self.nodes.keys().collect(),
            demands: self
                .owners
                .demands(now, !self.settings.ablation.no_profiles),
            caps: cap_groups(&self.settings.placement.power_caps, &labels),
            any_discouraged: self.nodes.values().any(|node| node.description.discouraged),
            ..Snapshot::default()
        };
        snapshot.mix = self.mix(&snapshot.demands);
        let mut tallies = Vec::with_capacity(self.nodes.len());
        for node in self.nodes.values() {
            let (outlook, tally) = self.assess(node, &snapshot, now);
            let host = self
                .host_of(node, now)
                .map(|(host, _)| &host.description.name);
            let next = snapshot.zones.len() as u32;
            let zone = Some(node.zone()).filter(|zone| !zone.is_empty());
            snapshot.places.push(Place {
                host: host.and_then(|name| snapshot.position(name)),
                zone: zone.map(|zone| *snapshot.zones.entry(zone.to_owned()).or_insert(next)),
            });
            snapshot.outlooks.push(outlook);
            tallies.push(tally);
        }
        // What is on its way to a guest is on its way to the host.
        for (guest, place) in snapshot.places.iter().enumerate() {
            if let Some(host) = place.host {
                let (pending, upper) = (tallies[guest].pending, tallies[guest].pending_upper);
                tallies[host].pending += pending;
                tallies[host].pending_upper += upper;
            }
        }
        for (tally, outlook) in tallies.iter_mut().zip(&snapshot.outlooks) {
            tally.prepare(outlook, &self.settings.placement, snapshot.mix);
        }
        let open = (snapshot.outlooks.iter().zip(&tallies).enumerate())
            .filter(|(at, (outlook, _))| snapshot.doubt(*at, now).is_none() && !outlook.closed)
            .map(|(_, (outlook, tally))| Standing { outlook, tally });
        snapshot.market = Market::of(&self.settings.placement, snapshot.mix, open);
        (snapshot, tallies)
    }

    fn mix(&self, demands: &HashMap<Name, Demand>) -> Mix {
        let (mut used, mut requested) = (Resources::default(), Resources::default());
        for resident in self.nodes.values().flat_map(NodeState::living) {
            let (workload, Some(measured)) = (&resident.workload, &resident.measured) else {
                continue;
            };
            let requests = workload.steady_requests();
            if !workload.daemon && requests.cpu > Cores::ZERO {
                let usual = demands.get(&workload.owner).map(|demand| demand.mean);
                used.cpu += usual.unwrap_or(measured.usage.cpu);
                if requests.memory > Bytes::ZERO {
                    used.memory += measured.usage.memory;
                }
                requested += requests;
            }
        }
        Mix::of(used, requested)
    }

    fn assess(&self, node: &NodeState, snapshot: &Snapshot, now: Timestamp) -> (Outlook, Tally) {
        let (capacity, basis) = (node.capacity(), self.classes.basis(node));
        let metered = (node.latest.as_ref()).is_some_and(|latest| latest.source == Source::Metered);
        let mut outlook = Outlook {
            name: node.description.name.clone(),
            capacity,
            curve: basis.estimator.curve.to_wall(basis.scope, &node.hardware),
            source: match basis.source {
                Source::Modelled if metered => Source::Metered,
                source => source,
            },
            load: Cores::ZERO,
            upper: Cores::ZERO,
            memory: Bytes::ZERO,
            learned: false,
            fresh_until: node.latest.as_ref().map(Latest::fresh_until),
            closed: node.description.closed,
            leaving: node.description.leaving,
        };
        let allocatable = if node.described {
            node.description.allocatable
        } else {
            Resources::default()
        };
        let mut tally = Tally::new(allocatable, node.system);
        for resident in node.living() {
            tally.claim(resident.workload.requests, resident.workload.daemon, 1.0);
        }
        if let Some(latest) = &node.latest {
            let load = Load {
                node,
                latest,
                snapshot,
                now,
                counts_placed: self.settings.placement.reservations,
            };
            load.project(&mut outlook, &mut tally);
        }
        (outlook, tally)
    }

    /// The sum over the nodes with fresh data. A guest's figure is part of its host's.
    pub fn power(&self, now: Timestamp) -> Split {
        let mut sum = Split::default();
        for latest in self.nodes.values().filter_map(|node| node.fresh(now)) {
            if latest.host.is_none() {
                sum += latest.power;
            }
        }
        sum
    }

    fn extend_timeline(&mut self, now: Timestamp) {
        let power = self.power(now);
        let minute = |time: Timestamp| time.secs() / 60;
        if self
            .timeline
            .back()
            .is_some_and(|(at, _)| minute(*at) >= minute(now))
        {
            self.timeline.pop_back();
        }
        if power != Split::default() {
            self.timeline.push_back((now, power));
        }
        while self
            .timeline
            .front()
            .is_some_and(|(at, _)| now.since(*at) > TIMELINE)
        {
            self.timeline.pop_front();
        }
    }
}
