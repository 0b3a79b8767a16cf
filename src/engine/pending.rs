//! The snapshot, and all that has been reserved, has arrived or has left since it was taken.
//!
//! It sits behind one lock, which makes scoring and reserving a single step.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::claims::Claim;
use super::decisions::Decisions;
use super::fleet::{Move, Way};
use super::settings::Settings;
use super::snapshot::Snapshot;
use crate::cluster::{Name, Workload};
use crate::placement::{Demand, Tally};
use crate::units::Timestamp;

/// How long a scored workload may take to be seen on a node.
pub(super) const RESERVATION: Duration = Duration::from_mins(2);
/// Further workloads are scored, but not reserved.
const MAX_RESERVATIONS: usize = 20_000;

pub(super) struct Pending {
    pub settings: Arc<Settings>,
    pub snapshot: Arc<Snapshot>,
    /// The snapshot's, with `moves` and `reservations` counted in.
    pub tallies: Vec<Tally>,
    moves: VecDeque<Move>,
    pub reservations: BTreeMap<Name, Reservation>,
    /// How many replicas each owner has on each node, reserved ones included.
    pub replicas: HashMap<Name, Arc<BTreeMap<Name, u32>>>,
    /// What callers last said that they had handed out on each node.
    pub claims: HashMap<Name, Claim>,
    pub decisions: Decisions,
    pub last_scored: Option<Timestamp>,
}

pub(super) struct Reservation {
    pub node: Name,
    pub workload: Arc<Workload>,
    pub demand: Demand,
    pub expires: Timestamp,
    /// Whether a caller's figures have shown that it is on `node`.
    pub landed: bool,
}

impl Pending {
    /// A copy to try placements on.
    pub fn trial(&self) -> Self {
        Self {
            snapshot: self.snapshot.clone(),
            tallies: self.tallies.clone(),
            replicas: self.replicas.clone(),
            claims: self.claims.clone(),
            ..Self::new(self.settings.clone())
        }
    }

    pub fn new(settings: Arc<Settings>) -> Self {
        Self {
            settings,
            snapshot: Arc::default(),
            tallies: Vec::new(),
            moves: VecDeque::new(),
            reservations: BTreeMap::new(),
            replicas: HashMap::default(),
            claims: HashMap::default(),
            decisions: Decisions::default(),
            last_scored: None,
        }
    }

    /// Swaps a snapshot in, carries over what it does not hold, and returns the old one.
    pub fn publish(
        &mut self,
        snapshot: Snapshot,
        tallies: Vec<Tally>,
        now: Timestamp,
    ) -> (Arc<Snapshot>, Vec<Tally>) {
        let expired = self
            .reservations
            .iter()
            .filter(|(_, held)| held.expires <= now);
        for id in expired.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.cancel(&id);
        }
        let mut moves = std::mem::take(&mut self.moves);
        moves.retain(|moved| moved.number > snapshot.moved);
        let old = (
            std::mem::replace(&mut self.snapshot, Arc::new(snapshot)),
            std::mem::replace(&mut self.tallies, tallies),
        );
        for moved in &moves {
            self.count_move(moved);
        }
        self.moves = moves;
        let reservations = std::mem::take(&mut self.reservations);
        for held in reservations.values() {
            self.count_reservation(held, 1.0);
        }
        self.reservations = reservations;
        let snapshot = &self.snapshot;
        self.claims
            .retain(|node, _| snapshot.position(node).is_some());
        old
    }

    /// Notes a move. With `witness`, a placement that nobody asked about becomes a shadow decision.
    pub fn record(&mut self, moved: Move, witness: bool, now: Timestamp) {
        let arrives = moved.way.arrives();
        let id = &moved.workload.id;
        // A VM that is being migrated stays reserved on its target while its source describes it anew.
        let lands = |held: &Reservation| moved.way == Way::Placed || held.node == moved.node;
        if arrives && self.reservations.get(id).is_none_or(lands) {
            let asked = self.cancel(id).is_some();
            self.witness(&moved, witness && !asked, now);
        }
        self.count_replica(&moved.workload, &moved.node, arrives);
        self.count_move(&moved);
        self.moves.push_back(moved);
    }

    pub fn reserve(&mut self, held: Reservation) {
        if self.reservations.len() < MAX_RESERVATIONS {
            self.count_replica(&held.workload, &held.node, true);
            self.count_reservation(&held, 1.0);
            self.reservations.insert(held.workload.id.clone(), held);
        }
    }

    pub fn cancel(&mut self, id: &str) -> Option<Reservation> {
        let held = self.reservations.remove(id)?;
        self.count_replica(&held.workload, &held.node, false);
        self.count_reservation(&held, -1.0);
        Some(held)
    }

    fn count_reservation(&mut self, held: &Reservation, sign: f64) {
        if let Some(at) = self.snapshot.position(&held.node) {
            self.tallies[at].claim(held.workload.requests, held.workload.daemon, sign);
            self.count_load(at, |tally| {
                tally.expect(&held.demand, sign);
                tally.house(&held.demand, sign);
            });
        }
    }

    fn count_move(&mut self, moved: &Move) {
        let Some(at) = self.snapshot.position(&moved.node) else {
            return;
        };
        let workload = &moved.workload;
        let sign = if moved.way.arrives() { 1.0 } else { -1.0 };
        self.tallies[at].claim(workload.requests, workload.daemon, sign);
        let demand = self.snapshot.demand(workload);
        match moved.way {
            Way::Placed => self.count_load(at, |tally| {
                tally.expect(&demand, 1.0);
                tally.house(&demand, 1.0);
            }),
            Way::Left => self.count_load(at, |tally| {
                tally.lose(demand.mean);
                tally.house(&demand, -1.0);
            }),
            Way::Found | Way::Withdrawn => {}
        }
    }

    /// Applies a change of load to a node and to its physical host.
    fn count_load(&mut self, at: usize, change: impl Fn(&mut Tally)) {
        if self.settings.placement.reservations {
            for at in std::iter::once(at).chain(self.snapshot.places[at].host) {
                change(&mut self.tallies[at]);
            }
        }
    }

    pub fn count_replica(&mut self, workload: &Workload, node: &Name, arrives: bool) {
        if workload.owner.is_empty() || workload.daemon {
            return;
        }
        let nodes = Arc::make_mut(self.replicas.entry(workload.owner.clone()).or_default());
        let count = nodes.entry(node.clone()).or_default();
        *count = if arrives {
            *count + 1
        } else {
            count.saturating_sub(1)
        };
        if *count == 0 {
            nodes.remove(node);
        }
        if nodes.is_empty() {
            self.replicas.remove(&workload.owner);
        }
    }
}
