//! The one engine behind the server, the demo and the simulator.
//!
//! ```text
//! samples, nodes, workloads ─► Fleet ── train, refresh ──► Snapshot ─┐
//!                                └─── arrivals and departures ───► Pending ◄─ score
//! ```
//!
//! [`Fleet`] holds history and models, and [`Pending`] what scoring needs. Scoring locks only the
//! latter, so it never waits for ingestion or training. Whoever needs both locks `Fleet` first.
//! The engine knows nodes and workloads, not pods or flavors, and it reads no clock.

mod accounts;
mod attribute;
mod claims;
mod decisions;
mod drain;
mod fleet;
mod ingest;
mod learn;
mod load;
mod node;
mod owners;
mod pending;
mod saved;
mod scoring;
mod settings;
mod snapshot;
mod track;
mod view;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use crate::cluster::{Invalid, Name, Node, Overlay, Sample, Workload};
use crate::units::Timestamp;
use fleet::Fleet;
use pending::Pending;

pub use accounts::{Account, Basis, Hour, Sums};
pub use claims::Host;
pub use decisions::Decision;
pub use node::{Energy, Split};
pub use saved::{Checkpoint, Learned, Totals};
pub use scoring::{Candidates, Query};
pub use settings::{Ablation, OwnCurve, PowerSettings, Settings};
pub use view::{FleetView, NodeView, SeriesView, WorkloadView};

pub struct Engine {
    settings: Arc<Settings>,
    neutral: AtomicBool,
    fleet: Mutex<Fleet>,
    pending: Mutex<Pending>,
    /// Keeps two refreshes from publishing out of order.
    refreshing: Mutex<()>,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        let settings = Arc::new(settings);
        Self {
            neutral: AtomicBool::new(false),
            fleet: Mutex::new(Fleet::new(settings.clone())),
            pending: Mutex::new(Pending::new(settings.clone())),
            refreshing: Mutex::new(()),
            settings,
        }
    }

    /// While neutral, every node gets the same score and none is filtered out.
    pub fn set_neutral(&self, neutral: bool) {
        self.neutral.store(neutral, Ordering::Relaxed);
    }

    fn is_neutral(&self) -> bool {
        self.neutral.load(Ordering::Relaxed)
    }

    /// Takes a sample, unless it has a bad value or ends no later than its node's last.
    pub fn ingest(&self, sample: Sample, now: Timestamp) -> Result<(), Invalid> {
        sample.check()?;
        self.change(now, |fleet| fleet.ingest(sample, now))
    }

    /// Learns from old history, which adds nothing to energy totals.
    pub fn backfill(&self, sample: &Sample) -> Result<(), Invalid> {
        sample.check()?;
        self.fleet.lock().backfill(sample)
    }

    /// The end of the last sample taken from a node.
    pub fn last_sample(&self, node: &str) -> Option<Timestamp> {
        self.fleet.lock().nodes.get(node)?.through
    }

    /// Notes power that another source measured, for a known node's next samples.
    pub fn overlay(&self, node: &str, overlay: Overlay) {
        if let Some(node) = self.fleet.lock().nodes.get_mut(node) {
            node.overlay = Some(overlay);
        }
    }

    pub fn set_node(&self, node: Node) {
        self.fleet.lock().describe(node);
    }

    pub fn remove_node(&self, name: &str, now: Timestamp) {
        self.change(now, |fleet| fleet.remove_node(name));
    }

    /// Removes the nodes from [`Engine::set_node`] that `keep` does not name.
    pub fn retain_nodes(&self, keep: impl Fn(&str) -> bool, now: Timestamp) {
        self.change(now, |fleet| {
            let described = fleet.nodes.iter().filter(|(_, node)| node.described);
            let names: Vec<Name> = described.map(|(name, _)| name.clone()).collect();
            for name in names.iter().filter(|name| !keep(name)) {
                fleet.remove_node(name);
            }
        });
    }

    /// Notes that a workload has just been placed, or that its description has changed.
    pub fn bind(&self, workload: Workload, node: &str, now: Timestamp) {
        self.change(now, |fleet| fleet.bind(workload, node, Some(now), now));
    }

    /// As [`Engine::bind`], for a workload that was found running, so that the node's load holds it.
    pub fn adopt(&self, workload: Workload, node: &str, now: Timestamp) {
        self.change(now, |fleet| fleet.bind(workload, node, None, now));
    }

    /// Notes that a workload has ended, or will never be placed.
    pub fn release(&self, id: &str, now: Timestamp) {
        self.change(now, |fleet| fleet.release(id, now));
        self.pending.lock().cancel(id);
    }

    /// Releases the bound workloads that `keep` does not name.
    pub fn retain_bound(&self, keep: impl Fn(&str) -> bool, now: Timestamp) {
        self.change(now, |fleet| {
            let gone: Vec<Name> = fleet.bound.keys().filter(|id| !keep(id)).cloned().collect();
            for id in gone {
                fleet.release(&id, now);
            }
        });
    }

    /// Brings forecasts up to date and publishes a new snapshot for scoring.
    pub fn refresh(&self, now: Timestamp) {
        let _alone = self.refreshing.lock();
        self.forecast_nodes();
        let (snapshot, tallies) = self.change(now, |fleet| {
            fleet.forget_the_departed(now);
            fleet.snapshot(now)
        });
        let replaced = self.pending.lock().publish(snapshot, tallies, now);
        // Freeing it takes a while, so that happens outside the lock.
        drop(replaced);
    }

    /// Changes the fleet, and tells `Pending` of the workloads that came and went.
    fn change<T>(&self, now: Timestamp, change: impl FnOnce(&mut Fleet) -> T) -> T {
        let mut fleet = self.fleet.lock();
        let result = change(&mut fleet);
        let (moves, witness) = (std::mem::take(&mut fleet.moves), !self.is_neutral());
        for moved in moves {
            self.pending.lock().record(moved, witness, now);
        }
        result
    }
}

#[cfg(test)]
mod tests;
