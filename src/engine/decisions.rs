//! A bounded log of why workloads went where they did, and of what shadow mode would have done.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use super::fleet::{Move, Way};
use super::pending::Pending;
use crate::cluster::{Name, Workload};
use crate::placement::{Demand, Scored, best_first, rank};
use crate::units::{Timestamp, Watts};

const MAX_DECISIONS: usize = 10_000;
/// How many of the best candidates a decision keeps.
const KEPT: usize = 5;

#[derive(Clone, Debug)]
pub struct Decision {
    pub time: Timestamp,
    pub workload: Arc<Workload>,
    pub demand: Demand,
    pub candidates: usize,
    /// The best few, and then the node that it went to if that is none of them.
    pub ranking: Vec<(Name, Scored)>,
    /// Where it went, once that is known.
    pub node: Option<Name>,
    /// Whether someone placed it without asking.
    pub shadow: bool,
}

/// Sums over the shadow decisions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shadow {
    pub placements: u32,
    pub agreed: u32,
    pub difference: Watts,
}

#[derive(Default)]
pub(super) struct Decisions {
    entries: VecDeque<Decision>,
    /// How many have fallen off the front.
    dropped: usize,
    /// For each workload that has yet to land, its last decision, counted from the very first.
    open: HashMap<Name, usize>,
    pub shadow: Shadow,
}

impl Decision {
    pub(super) fn new(
        time: Timestamp,
        workload: &Arc<Workload>,
        demand: &Demand,
        scores: &[Scored],
        name: impl Fn(usize) -> Name,
    ) -> Self {
        let mut order: Vec<usize> = Vec::with_capacity(KEPT + 1);
        for (at, scored) in scores.iter().enumerate() {
            let ahead = |kept: &usize| best_first(&scores[*kept], scored).is_le();
            if !order.get(KEPT - 1).is_some_and(ahead) {
                order.insert(order.partition_point(ahead), at);
                order.truncate(KEPT);
            }
        }
        Self {
            time,
            workload: workload.clone(),
            demand: Demand {
                week: None,
                ..demand.clone()
            },
            candidates: scores.len(),
            ranking: order.iter().map(|&at| (name(at), scores[at])).collect(),
            node: None,
            shadow: false,
        }
    }

    /// The watts that it adds where it went, less those that it would add on the best node.
    pub fn difference(&self) -> Option<Watts> {
        let node = self.node.as_ref()?;
        let (_, chosen) = self.ranking.iter().find(|(name, _)| name == node)?;
        Some(chosen.terms?.added - self.ranking.first()?.1.terms?.added)
    }

    fn land(&mut self, node: &Name, score: impl FnOnce(&Self) -> Option<Scored>) {
        if self.ranking.iter().all(|(name, _)| name != node) {
            let scored = score(self).map(|scored| (node.clone(), scored));
            self.ranking.extend(scored);
        }
        self.node = Some(node.clone());
    }
}

impl Decisions {
    pub fn log(&mut self, decision: Decision) {
        if self.entries.len() == MAX_DECISIONS
            && let Some(oldest) = self.entries.pop_front()
        {
            if self.open.get(&oldest.workload.id) == Some(&self.dropped) {
                self.open.remove(&oldest.workload.id);
            }
            self.dropped += 1;
        }
        if decision.node.is_none() {
            let number = self.dropped + self.entries.len();
            self.open.insert(decision.workload.id.clone(), number);
        }
        self.entries.push_back(decision);
    }

    /// Completes a workload's open decision, if it has one.
    pub fn land(&mut self, id: &str, node: &Name, score: impl FnOnce(&Decision) -> Option<Scored>) {
        if let Some(number) = self.open.remove(id) {
            self.entries[number - self.dropped].land(node, score);
        }
    }

    pub fn latest_first(&self) -> impl Iterator<Item = &Decision> {
        self.entries.iter().rev()
    }
}

impl Pending {
    /// Completes the decision on a workload that has arrived, or makes one in its shadow.
    pub fn witness(&mut self, moved: &Move, shadow: bool, now: Timestamp) {
        let workload = &moved.workload;
        let went = self.snapshot.position(&moved.node);
        if self.decisions.open.contains_key(&workload.id) {
            let demand = self.snapshot.demand(workload);
            let there = self.price(workload, &demand, &[went], now)[0];
            self.decisions.land(&workload.id, &moved.node, |decision| {
                let mut pair = [decision.ranking.first()?.1, there];
                rank(&mut pair);
                Some(pair[1])
            });
            return;
        }
        // Only the scheduler knows where a constrained workload could have gone.
        let free = !workload.daemon && !workload.constrained && !workload.name.is_empty();
        let Some(went) = went.filter(|_| shadow && free && moved.way == Way::Placed) else {
            return;
        };
        let others = self.open_to(workload).filter(|at| *at != went);
        let positions: Vec<_> = std::iter::once(went).chain(others).map(Some).collect();
        let demand = self.snapshot.demand(workload);
        let mut scores = self.price(workload, &demand, &positions, now);
        let winner = rank(&mut scores);
        let name = |index: usize| {
            self.snapshot.outlooks[positions[index].unwrap_or(went)]
                .name
                .clone()
        };
        let mut decision = Decision::new(now, workload, &demand, &scores, name);
        decision.shadow = true;
        decision.land(&moved.node, |_| Some(scores[0]));
        if let Some(difference) = decision.difference() {
            let shadow = &mut self.decisions.shadow;
            shadow.placements = shadow.placements.saturating_add(1);
            shadow.agreed = shadow.agreed.saturating_add(u32::from(winner == Some(0)));
            shadow.difference += difference;
            self.decisions.log(decision);
        }
    }
}
