//! Answers Score and Filter from the snapshot and the pending load.

use std::borrow::Cow;
use std::sync::Arc;

use super::Engine;
use super::claims::Host;
use super::decisions::Decision;
use super::fleet::MAX_NODES;
use super::pending::{Pending, RESERVATION, Reservation};
use super::snapshot::Snapshot;
use crate::cluster::{Invalid, Name, Workload};
use crate::placement::{
    Candidate, Crowding, Demand, Policy, Reason, Scored, Standing, Tally, over_cap, rank,
};
use crate::units::{Cores, Timestamp};

pub struct Query<'a> {
    pub workload: Workload,
    pub candidates: Candidates<'a>,
    /// Reserves nothing, and logs no decision.
    pub explain: bool,
}

#[derive(Clone, Copy)]
pub enum Candidates<'a> {
    Named(&'a [String]),
    Hosts(&'a [Host]),
    /// Every open node with room for the requests.
    All,
}

pub struct Ranking {
    /// In the candidates' order.
    pub scores: Vec<Scored>,
    /// The candidates, if the query left it to the engine to find them.
    pub names: Vec<Name>,
    pub demand: Demand,
    /// Whether the scheduler may pass over even the best nodes, since it avoids some of the fleet.
    pub any_discouraged: bool,
}

/// The domains that hold all of an owner's replicas.
#[derive(Default)]
struct Shared<'a> {
    node: Option<usize>,
    host: Option<usize>,
    zone: Option<Zone<'a>>,
}

/// A zone that the orchestrator's labels name, or one that a caller does.
#[derive(Clone, Copy, PartialEq)]
enum Zone<'a> {
    Labelled(u32),
    Claimed(&'a str),
}

impl Engine {
    pub fn score(&self, query: Query<'_>, now: Timestamp) -> Result<Ranking, Invalid> {
        query.workload.check()?;
        match query.candidates {
            Candidates::Named(names) => check_count("nodes", names.len())?,
            Candidates::Hosts(hosts) => check_count("hosts", hosts.len())?,
            Candidates::All => {}
        }
        Ok(self.pending.lock().score(query, self.is_neutral(), now))
    }

    pub fn is_capped(&self) -> bool {
        !self.settings.placement.power_caps.is_empty()
    }

    /// The positions in `nodes` that a power cap rules out, and why. A pod left with no node would
    /// wait until something else woke the scheduler, so that is never all of them.
    pub fn filter(
        &self,
        workload: &Workload,
        nodes: &[String],
        now: Timestamp,
    ) -> Result<Vec<(usize, String)>, Invalid> {
        workload.check()?;
        check_count("nodes", nodes.len())?;
        if self.is_neutral() || workload.daemon || !self.is_capped() {
            return Ok(Vec::new());
        }
        let mut pending = self.pending.lock();
        pending.cancel(&workload.id);
        let snapshot = &pending.snapshot;
        let over = over_cap(&snapshot.caps, &snapshot.demand(workload), |at| Standing {
            outlook: &snapshot.outlooks[at],
            tally: &pending.tallies[at],
        });
        let reasons = nodes.iter().map(|name| {
            let at = snapshot.position(name)?;
            snapshot
                .doubt(at, now)
                .is_none()
                .then(|| over.get(&at).cloned())?
        });
        let mut excluded: Vec<_> = (reasons.enumerate())
            .filter_map(|(index, reason)| Some((index, reason?)))
            .collect();
        if excluded.len() == nodes.len() {
            excluded.clear();
        }
        Ok(excluded)
    }
}

fn check_count(field: &str, count: usize) -> Result<(), Invalid> {
    match count {
        0 => Err(Invalid::new(field, "is empty: name at least one candidate")),
        1..=MAX_NODES => Ok(()),
        _ => Err(Invalid::new(
            field,
            format!("lists {count} candidates; the limit is {MAX_NODES}"),
        )),
    }
}

impl Snapshot {
    /// Why a node cannot be priced, if it cannot.
    pub fn doubt(&self, at: usize, now: Timestamp) -> Option<Reason> {
        match self.outlooks[at].fresh_until {
            None => Some(Reason::NoData),
            Some(until) => (now > until).then_some(Reason::Stale),
        }
    }

    pub fn candidate<'a>(
        &'a self,
        at: usize,
        tally: &'a Tally,
        tallies: &'a [Tally],
    ) -> Candidate<'a> {
        let standing = |at: usize, tally| Standing {
            outlook: &self.outlooks[at],
            tally,
        };
        Candidate {
            node: standing(at, tally),
            host: self.places[at]
                .host
                .map(|host| standing(host, &tallies[host])),
        }
    }
}

impl Pending {
    fn score(&mut self, query: Query<'_>, neutral: bool, now: Timestamp) -> Ranking {
        let workload = Arc::new(query.workload);
        let mut reserving = !query.explain && !workload.id.is_empty();
        if !query.explain {
            self.last_scored = Some(now);
            // Nova asks once more about the last VM of a request, for alternates, after it has landed.
            if let Candidates::Hosts(hosts) = query.candidates {
                reserving &= !self.settle(hosts, now).contains(&workload.id);
            }
        }
        if reserving {
            self.cancel(&workload.id);
        }
        let snapshot = self.snapshot.clone();
        let positions: Vec<Option<usize>> = match query.candidates {
            Candidates::Named(names) => {
                (names.iter()).map(|name| snapshot.position(name)).collect()
            }
            Candidates::Hosts(hosts) => hosts.iter().map(|host| self.locate(host)).collect(),
            Candidates::All => self.open_to(&workload).map(Some).collect(),
        };
        let name = |index: usize| positions[index].map(|at| snapshot.outlooks[at].name.clone());
        let demand = snapshot.demand(&workload);
        let mut scores = if neutral {
            vec![Scored::neutral(Reason::SwitchedOff); positions.len()]
        } else {
            self.price(&workload, &demand, &positions, now)
        };
        let winner = rank(&mut scores).and_then(name);
        if reserving {
            let given = |index: usize| match query.candidates {
                Candidates::Named(names) => names[index].as_str().into(),
                Candidates::Hosts(hosts) => hosts[index].name.as_str().into(),
                Candidates::All => Name::default(),
            };
            let name = |index| name(index).unwrap_or_else(|| given(index));
            self.decisions
                .log(Decision::new(now, &workload, &demand, &scores, name));
            if let Some(node) = winner {
                self.reserve(Reservation {
                    node,
                    workload,
                    demand: demand.clone(),
                    expires: now + RESERVATION,
                    landed: false,
                });
            }
        }
        let names = match query.candidates {
            Candidates::All => (0..positions.len()).filter_map(name).collect(),
            _ => Vec::new(),
        };
        Ranking {
            scores,
            names,
            demand,
            any_discouraged: snapshot.any_discouraged,
        }
    }

    /// The nodes that a scheduler would consider. Where nobody says what a node may hand out, any fits.
    pub fn open_to(&self, workload: &Workload) -> impl Iterator<Item = usize> {
        (0..self.tallies.len()).filter(move |&at| {
            let tally = self.tally(at);
            !self.snapshot.outlooks[at].closed
                && (tally.allocatable.cpu <= Cores::ZERO || tally.has_room(workload.requests))
        })
    }

    /// A node's tally, with what a caller says that it has handed out there.
    fn tally(&self, at: usize) -> Cow<'_, Tally> {
        let mut tally = Cow::Borrowed(&self.tallies[at]);
        if let Some(claim) = self.claims.get(&self.snapshot.outlooks[at].name) {
            tally.to_mut().restate(claim.allocatable, claim.allocated);
        }
        tally
    }

    pub fn price(
        &self,
        workload: &Workload,
        demand: &Demand,
        positions: &[Option<usize>],
        now: Timestamp,
    ) -> Vec<Scored> {
        let snapshot = &*self.snapshot;
        let policy = Policy {
            settings: &self.settings.placement,
            mix: snapshot.mix,
            market: snapshot.market,
            demand,
            requests: workload.requests,
        };
        let shared = self.shared_by(&workload.owner);
        let price = |at: &Option<usize>| {
            let Some(at) = *at else {
                return Scored::neutral(Reason::NoData);
            };
            if let Some(reason) = snapshot.doubt(at, now) {
                return Scored::neutral(reason);
            }
            let crowding = Crowding {
                node: shared.node == Some(at),
                host: shared.host == Some(snapshot.places[at].host.unwrap_or(at)),
                zone: shared.zone.is_some() && shared.zone == self.zone(at),
            };
            let tally = self.tally(at);
            Scored::priced(policy.price(snapshot.candidate(at, &tally, &self.tallies), crowding))
        };
        positions.iter().map(price).collect()
    }

    fn zone(&self, at: usize) -> Option<Zone<'_>> {
        self.snapshot.places[at]
            .zone
            .map(Zone::Labelled)
            .or_else(|| {
                let claim = self.claims.get(&self.snapshot.outlooks[at].name)?;
                (!claim.zone.is_empty()).then_some(Zone::Claimed(&claim.zone))
            })
    }

    fn shared_by(&self, owner: &str) -> Shared<'_> {
        let nodes = self
            .replicas
            .get(owner)
            .into_iter()
            .flat_map(|nodes| nodes.keys());
        let mut shared: Option<Shared<'_>> = None;
        for at in nodes.filter_map(|node| self.snapshot.position(node)) {
            let (host, zone) = (self.snapshot.places[at].host.unwrap_or(at), self.zone(at));
            let so_far = shared.get_or_insert(Shared {
                node: Some(at),
                host: Some(host),
                zone,
            });
            so_far.node.take_if(|node| *node != at);
            so_far.host.take_if(|first| *first != host);
            so_far.zone.take_if(|first| Some(*first) != zone);
            if so_far.host.is_none() && so_far.zone.is_none() {
                break;
            }
        }
        shared.unwrap_or_default()
    }
}
