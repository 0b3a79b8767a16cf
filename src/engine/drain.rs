//! Finds nodes whose workloads would fit safely elsewhere. It only tries this on a copy.

use std::sync::Arc;

use super::Engine;
use super::pending::{Pending, Reservation};
use crate::cluster::{Name, Workload};
use crate::placement::best;
use crate::units::{Timestamp, Watts};

/// Only this many of the least loaded nodes are tried, which bounds the work on a large fleet.
const TRIED: usize = 50;

#[derive(Clone, Debug, PartialEq)]
pub struct Drainable {
    pub node: Name,
    pub workloads: usize,
    /// Its wall power, less what its workloads would add elsewhere.
    pub saved: Watts,
}

impl Engine {
    /// Nodes that could all be drained together and switched off.
    pub fn drainable(&self, now: Timestamp) -> Vec<Drainable> {
        let mut trial = self.pending.lock().trial();
        let snapshot = trial.snapshot.clone();
        let usable =
            |at: &usize| snapshot.doubt(*at, now).is_none() && !snapshot.outlooks[*at].closed;
        let mut staying: Vec<usize> = (0..snapshot.outlooks.len()).filter(usable).collect();
        let load = |at: &usize| {
            let outlook = &snapshot.outlooks[*at];
            (
                trial.tallies[*at].workloads > 0,
                outlook.load / outlook.capacity.cpu,
            )
        };
        let mut order = staying.clone();
        order.sort_by(|a, b| {
            load(a)
                .0
                .cmp(&load(b).0)
                .then(load(a).1.total_cmp(&load(b).1))
        });
        let mut drainable = Vec::new();
        for at in order.into_iter().take(TRIED) {
            let outlook = &snapshot.outlooks[at];
            let receives = trial
                .reservations
                .values()
                .any(|held| held.node == outlook.name);
            let Some(workloads) = self.movable(&outlook.name).filter(|_| !receives) else {
                continue;
            };
            let others: Vec<usize> = staying
                .iter()
                .copied()
                .filter(|other| *other != at)
                .collect();
            // A guest's host stays on, and saves only what the guest's load cost it.
            let drawn = match snapshot.places[at]
                .host
                .map(|host| &snapshot.outlooks[host])
            {
                Some(host) => host.watts(host.load) - host.watts(host.load - outlook.load),
                None => outlook.watts(outlook.load),
            };
            if !others.is_empty()
                && let Some(added) = trial.rehouse(&workloads, &outlook.name, &others, drawn, now)
            {
                staying = others;
                drainable.push(Drainable {
                    node: outlook.name.clone(),
                    workloads: workloads.len(),
                    saved: drawn - added,
                });
            }
        }
        drainable
    }

    /// What would have to leave a node, largest first, unless some of it may not be free to.
    fn movable(&self, node: &str) -> Option<Vec<Arc<Workload>>> {
        let fleet = self.fleet.lock();
        let residents = fleet
            .nodes
            .get(node)?
            .living()
            .map(|resident| &resident.workload);
        let mut workloads: Vec<_> = residents
            .filter(|workload| !workload.daemon)
            .cloned()
            .collect();
        workloads.sort_by(|a, b| b.requests.cpu.0.total_cmp(&a.requests.cpu.0));
        let free = |workload: &Arc<Workload>| !workload.constrained && !workload.name.is_empty();
        workloads.iter().all(free).then_some(workloads)
    }
}

impl Pending {
    /// Places all of the workloads on `others` and returns the watts that this adds, or places none
    /// if any finds no safe place or they would add `limit`.
    fn rehouse(
        &mut self,
        workloads: &[Arc<Workload>],
        from: &Name,
        others: &[usize],
        limit: Watts,
        now: Timestamp,
    ) -> Option<Watts> {
        let mut added = Watts::ZERO;
        for (done, workload) in workloads.iter().enumerate() {
            self.count_replica(workload, from, false);
            let open = self
                .open_to(workload)
                .filter(|at| others.binary_search(at).is_ok());
            let positions: Vec<_> = open.map(Some).collect();
            let demand = self.snapshot.demand(workload);
            let scores = self.price(workload, &demand, &positions, now);
            let safe = 1.0 - self.settings.placement.headroom;
            let found = best(&scores).and_then(|index| positions[index].zip(scores[index].terms));
            let found = found.filter(|(_, terms)| {
                let crowded = terms.crowding.node || terms.crowding.host;
                terms.peak_load <= safe
                    && !terms.overloads()
                    && !crowded
                    && added + terms.added < limit
            });
            let Some((at, terms)) = found else {
                for workload in &workloads[..=done] {
                    self.cancel(&workload.id);
                    self.count_replica(workload, from, true);
                }
                return None;
            };
            added += terms.added;
            self.reserve(Reservation {
                node: self.snapshot.outlooks[at].name.clone(),
                workload: workload.clone(),
                demand,
                expires: now,
                landed: true,
            });
        }
        Some(added)
    }
}
